from clcore.array.core.engine cimport Engine

cdef enum:
    KEY_BYTES = 4096
    NARROW_BOUND = 1 << 30

# What decides a function's code: the types of its arguments, and never their sizes.
ctypedef struct Key:
    Py_ssize_t size
    bint is_narrow  # No extent or stride is large.
    char[KEY_BYTES] data


cdef class Guards:
    cdef tuple entries

    cdef bint hold(self) except -1


cpdef fetch(holder, name)
cdef int append(Key *key, const void *data, Py_ssize_t size) except -1
cdef object flatten(tuple values, Key *key)
cdef Engine describe(leaves, Key *key)
