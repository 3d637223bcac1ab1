cimport cython
from cpython.object cimport PyObject

from clcore.runtime.pool cimport Pool
from clcore.runtime.queue cimport Queue

cdef enum:
    MAX_RANK = 32
    MAX_DTYPES = 32

# A dtype's code is its position in DTYPES: the IR's dtypes, and then the complex ones.
cdef tuple DTYPES
cdef int[<int>MAX_DTYPES] ITEMSIZES
cdef char[<int>MAX_DTYPES] KINDS  # As NumPy's dtype.kind, but 0 for a 16-bit float.
cdef int BOOL_CODE, INT64_CODE, FLOAT64_CODE, COMPLEX64_CODE, COMPLEX128_CODE, DTYPE_COUNT
cdef int KIND_COUNT  # The kinds of operand: the dtypes, and then Python's int, float and complex.
cdef bint eager
cdef Py_ssize_t host_limit  # The most elements that an op may have on the host, or -1 if none may run there.


cdef inline bint is_integer(int dtype) noexcept:
    return KINDS[dtype] == b"i" or KINDS[dtype] == b"u"


cdef class Engine:
    cdef readonly Queue queue
    cdef readonly Pool pool
    cdef readonly object device, planner
    cdef readonly bint float64
    cdef readonly size_t max_bytes
    cdef Py_ssize_t alignment_bytes
    cdef object walker, plans  # A Walker and a PlanCache, or None until they are needed.
    cdef object chains
    cdef unsigned long long serial  # How many ops have been recorded.
    cdef PyObject *orphans  # The first node of the list that retention.pyx describes.
    cdef size_t orphan_bytes, orphan_limit
    cdef bint is_freeing  # Work is being evaluated to free memory, which must not start more of the same.
    cdef cython.pymutex mutex
    cdef unsigned long holder

    cdef int lock(self) except -1
    cdef void unlock(self) noexcept
    cdef int code_of(self, dtype) except -1
