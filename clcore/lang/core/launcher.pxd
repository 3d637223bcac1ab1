from clcore.array.core.engine cimport Engine
from clcore.lang.core.keys cimport Guards
from clcore.runtime.arguments cimport Grid
from clcore.runtime.kernel cimport Kernel

# One operation of the formulas. Its operands are earlier steps, or else an argument and an axis.
ctypedef struct Step:
    int operation
    long long first, second

# Where one of the kernel's parameters comes from.
ctypedef struct Slot:
    int role, first, second


cdef class Launcher:
    cdef object program
    cdef Engine engine
    cdef Guards guards
    cdef Kernel kernel
    cdef tuple captures, written
    cdef Step *steps
    cdef Slot *slots
    cdef int step_count, slot_count, rank, work, misfit, precondition, most_items, compute_units
    cdef int[3] sizes, group
    cdef bint is_gpu, is_interpreted, has_loops
    cdef object status, check, collect

    cdef object run(self, leaves, const long long *size, originals)
    cdef int choose_grid(self, const long long *values, Grid *grid) except -1
    cdef list memory_for(self, leaves, const long long *values)
    cdef object argument(self, int index, leaves, list memory, const long long *values)
    cdef int enqueue(self, leaves, list memory, long long *values, Grid *grid) except -1
