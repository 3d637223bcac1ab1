cimport cython

from clcore.array.core.engine cimport MAX_DTYPES
from clcore.array.core.loops cimport Loop
from clcore.array.core.nodes cimport Node

cdef enum Route:
    UFUNC, CAST, SELECT, SAMPLE, PART, COMPLEX, GATHER, REDUCE, CONTRACT, OTHER

cdef enum:
    MOST_VISITS = 96  # How far a graph of small pending ops is searched. That also bounds the recursion.


@cython.final
cdef class HostOp:
    cdef str name
    cdef object attribute, ufunc, function
    cdef Route route
    cdef bint is_elementwise, is_possible
    cdef int first_direct, end_direct
    cdef Py_ssize_t part  # For the route PART: 0 for the real part, and 1 for the imaginary.
    # For each dtype of the first input: the dtypes that were last met with it, and NumPy's loop for them.
    cdef int[<int>MAX_DTYPES] signatures
    cdef Loop[<int>MAX_DTYPES] loops


cdef HostOp host_op(int op)
cdef Loop ufunc_loop(HostOp op, int first, int second, int result) except *
cdef bint has_host_inputs(Node node) noexcept
cdef bint compute_inputs(Node node) except -1
cdef bint compute(Node node) except -1
cdef bint compute_into(Node node, char *data, const Py_ssize_t *steps) except -1
