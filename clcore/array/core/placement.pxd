from clcore.array.core cimport engine as settings
from clcore.array.core.engine cimport ITEMSIZES
from clcore.array.core.nodes cimport Node

cdef enum:
    UNUSED = -1  # The debt of an upload or a constant that no op has used yet.


cdef inline bint is_small_storage(Node node) noexcept:
    return <Py_ssize_t>node.nbytes <= settings.host_limit * ITEMSIZES[node.dtype]


cdef Py_ssize_t small_size(Node node) except -2
cdef bint place(Node node) except -1
cdef bint place_write(Node node, Node target) except -1
cdef int place_read(Node node, Py_ssize_t elements, Py_ssize_t times) except -1
