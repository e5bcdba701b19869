"""The model file: its types, its migrations, and writing and reading it."""
