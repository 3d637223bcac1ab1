from clcore.array.core.loops cimport Loop


cdef Loop sampling_loop(str op) except *
