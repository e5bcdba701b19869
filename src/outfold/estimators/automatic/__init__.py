"""Automatic stacks: a search, and the model that it leaves."""
