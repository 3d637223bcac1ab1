cimport cython

from clcore.runtime.pool cimport Pool
from clcore.runtime.queue cimport Queue

# The rows of DTYPES in engine.pyx. Python's int, float and complex follow, as weak kinds of operand.
cdef enum:
    BOOL_CODE = 0
    INT64_CODE = 4
    FLOAT64_CODE = 12
    COMPLEX64_CODE = 13
    COMPLEX128_CODE = 14
    DTYPE_COUNT = 15
    KIND_COUNT = 18
    MAX_RANK = 32

cdef tuple DTYPES
cdef int[15] ITEMSIZES
cdef bint eager


cdef class Engine:
    cdef readonly Queue queue
    cdef readonly Pool pool
    cdef readonly object device, planner
    cdef readonly bint float64
    cdef readonly size_t max_bytes
    cdef Py_ssize_t alignment_bytes
    cdef dict plans
    cdef object walker
    cdef cython.pymutex mutex
    cdef unsigned long holder

    cdef int lock(self) except -1
    cdef void unlock(self) noexcept
    cdef int code_of(self, dtype) except -1
