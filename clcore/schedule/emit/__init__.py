"""The pieces of op IR that the kernels share: grids, loops, expressions and reductions."""
