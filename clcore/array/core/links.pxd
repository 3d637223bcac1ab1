from clcore.array.core.nodes cimport Link, Node


cdef bint is_dense_link(const Link *link) noexcept
cdef str kind_of(Node node)
cdef int cost_of(Node node) except -1
