"""Each row's prediction as a sum of its columns' contributions."""
