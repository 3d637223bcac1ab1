cimport cython
from cpython.object cimport PyObject

from clcore.array.core.engine cimport Engine
from clcore.array.core.nodes cimport Link, Node

# A numbered node of a graph. A leaf has one slot for each dtype and offset at which it is read.
ctypedef struct Slot:
    PyObject *node
    Py_ssize_t offset
    int dtype
    bint is_needed  # Scratch for an executable: whether something can ask for the value after the run.

ctypedef struct Frame:
    PyObject *node
    int next_link


@cython.final
cdef class Walker:
    cdef Py_ssize_t *words
    cdef Py_ssize_t *sources  # The numbers of the inputs of the node that is being written.
    cdef Py_ssize_t *sizes  # What structure() took out of the key.
    cdef Slot *slots
    cdef Frame *stack
    cdef Py_ssize_t length, word_room, count, room, alignment_bytes
    cdef Py_ssize_t shared  # How many of the nodes are shared temporaries.
    cdef unsigned long long mark

    cdef inline int reserve(self, Py_ssize_t words, Py_ssize_t nodes) except -1
    cdef int grow(self, Py_ssize_t words, Py_ssize_t nodes) except -1
    cdef inline void put(self, Py_ssize_t word) noexcept
    cdef inline Py_ssize_t begin(self, Node node, int dtype, Py_ssize_t offset, Py_ssize_t flag) noexcept
    cdef inline Py_ssize_t leaf(self, const Link *link) noexcept
    cdef int emit(self, Node node) except -1
    cdef int walk(self, Node root) except -1
    cdef size_t measure(self, Node node) except? 0
    cdef size_t digest(self) noexcept
    cdef int add_output(self, Node node) except -1
    cdef bytes structure(self)
    cdef object decode(self)
    cdef dict leaves(self)


cdef Walker fresh_walker(Engine engine)
