from clcore.runtime.handle cimport Handle
from clcore.runtime.memory cimport Buffer, Memory


cdef class Image(Memory):
    cdef readonly tuple shape
    cdef size_t pixel_size
    cdef Buffer buffer_root  # The whole buffer that it lies in, if any, which it pins.


cdef class Sampler(Handle):
    pass
