"""Linear algebra."""

from clcore.array.linalg.norms import matrix_norm, norm, vector_norm

__all__ = ["matrix_norm", "norm", "vector_norm"]
