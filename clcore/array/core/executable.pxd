cimport cython

from clcore.array.core.engine cimport Engine
from clcore.array.core.size_formulas cimport Formulas
from clcore.array.core.walker cimport Slot

# A number in a step that one of the formulas gives.
ctypedef struct Field:
    void *address
    size_t nbytes  # 4 or 8.


@cython.final
cdef class Executable:
    cdef list steps
    cdef bint lacks_kernels  # Some of the steps' kernels were not built when it last looked.
    cdef Py_ssize_t node_count, slot_count
    cdef bytearray stored  # For each node, whether the plan stores it. None if it stores only a few.
    cdef object first_write  # The first step that has the target of a write, or None.
    cdef bint has_written  # The latest run got past that step, so it cannot be repeated after a failure.
    cdef Formulas formulas
    cdef Field *fields  # One for each of their results.
    cdef bytes values  # The results that the fields now hold.

    cdef void mark_needed(self, Slot *slots) noexcept
    cdef bint must_hold(self, Engine engine, const Slot *slots) except -1
    cdef int run(self, Engine engine, Slot *slots, bytes values) except -1
