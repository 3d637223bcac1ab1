cimport cython
from libc.stdint cimport int64_t

ctypedef struct Instruction:
    int operation, target, first, second
    int64_t low, high


@cython.final
cdef class Formulas:
    cdef Instruction *instructions
    cdef int64_t *registers
    cdef int *results
    cdef int count, result_count, input_count

    cdef bytes evaluate(self, const Py_ssize_t *inputs)
