from cpython.object cimport PyObject

from clcore.array.core.engine cimport Engine

# What a run puts in a graph's slot: its node and, for a leaf, the view's dtype and offset.
ctypedef struct Slot:
    PyObject *node
    Py_ssize_t offset
    int dtype


cdef class Plan:
    cdef list steps
    cdef Py_ssize_t node_count, slot_count

    cdef int run(self, Engine engine, const Slot *slots) except -1
