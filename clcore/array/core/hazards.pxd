from clcore.array.core.nodes cimport Link, Node
from clcore.array.core.strided cimport Strided


cdef bint is_same_view(const Link *link, Strided target) noexcept
cdef list hazards(Strided target, Node value)
cdef Node fusable_hazard(Strided target, Node value, list readers)
