cdef bint is_called_from(tuple prefixes) except -1
cpdef str calling_module(int skipped=*)
