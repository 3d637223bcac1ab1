"""Gathers, scatters and advanced indexing, which the public functions share. Nothing here is public."""
