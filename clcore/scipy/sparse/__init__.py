"""Sparse arrays in the CSR, CSC and COO formats, on the device."""

from functools import partial

from clcore.scipy._missing import missing
from clcore.scipy.sparse import linalg
from clcore.scipy.sparse._construction import diags_array, eye_array
from clcore.scipy.sparse._formats import (
    coo_array,
    coo_matrix,
    csc_array,
    csc_matrix,
    csr_array,
    csr_matrix,
    issparse,
)

__all__ = [
    "coo_array", "coo_matrix", "csc_array", "csc_matrix", "csr_array", "csr_matrix", "diags_array",
    "eye_array", "issparse", "linalg",
]  # fmt: skip
__getattr__ = partial(missing, __name__)
