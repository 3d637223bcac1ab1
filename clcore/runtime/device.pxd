from clcore.runtime.handle cimport Handle


cdef class Device(Handle):
    cdef object known_summary
