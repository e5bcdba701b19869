"""Stacks and blends of the user's own estimators."""
