cimport cython

from clcore.array.core.engine cimport Engine
from clcore.array.core.walker cimport Slot


@cython.final
cdef class Executable:
    cdef list steps
    cdef Py_ssize_t node_count, slot_count
    cdef bytearray stored  # For each node, whether the plan stores it. None if it stores only a few.
    cdef object first_write  # The first step that has the target of a write, or None.
    cdef bint has_written  # The latest run got past that step, so it cannot be repeated after a failure.

    cdef void mark_needed(self, Slot *slots) noexcept
    cdef int run(self, Engine engine, Slot *slots) except -1
