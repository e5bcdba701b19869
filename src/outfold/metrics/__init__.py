"""Metrics over prediction matrices: one column per class, or one column of values."""
