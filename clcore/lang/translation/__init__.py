"""The walk over a syntax tree, which emits each node."""
