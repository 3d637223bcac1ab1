from clcore.array.core.strided cimport Strided


cdef Strided basic_view(Strided array, key, bint *is_element)
