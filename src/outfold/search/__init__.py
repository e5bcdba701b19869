"""The policy that picks the next candidate of an automatic stack."""
