from clcore.runtime.handle cimport Handle


cdef class Platform(Handle):
    pass
