"""Scalar mathematics in op IR: what each elementwise op of the graph computes."""
