"""Blends of predictions that were made elsewhere."""
