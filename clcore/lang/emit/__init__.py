"""The values of compiled code, and the op IR that operations on them become."""
