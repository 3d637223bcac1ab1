from clcore.array.core.host_ufuncs cimport Rule
from clcore.array.core.strided cimport Strided


cdef class Ufunc:
    cdef readonly str __name__
    cdef readonly int nin
    cdef Rule *rules
    cdef dict composites
    cdef dict __dict__

    cdef object apply(self, first, second, Strided out)


cdef int kind_of(value) noexcept
