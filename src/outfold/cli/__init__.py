"""The `outfold` command."""
