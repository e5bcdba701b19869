"""The run store: finished fits on disk, found again by their content."""
