from clcore.array.core.strided cimport Strided


cdef bint is_selection(Strided array) except -1
