from clcore.array.core.strided cimport Strided

# What a ufunc does with some kinds of operand.
ctypedef struct Rule:
    int op  # 0 until it is known, and -1 where Python code does the work.
    signed char[2] inputs
    signed char output


cdef class Ufunc:
    cdef readonly str __name__
    cdef readonly int nin
    cdef Rule *rules
    cdef dict composites
    cdef dict __dict__

    cdef object apply(self, first, second, Strided out)


cdef int kind_of(value) noexcept
