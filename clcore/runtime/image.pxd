from clcore.runtime.handle cimport Handle
from clcore.runtime.memory cimport Memory


cdef class Image(Memory):
    cdef readonly tuple shape
    cdef size_t pixel_size


cdef class Sampler(Handle):
    pass
