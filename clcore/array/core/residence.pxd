from cpython.object cimport PyObject
from cpython.ref cimport _Py_REFCNT

from clcore.array.core.engine cimport Engine
from clcore.array.core.nodes cimport Node
from clcore.runtime.memory cimport Buffer


cdef inline bint is_private(Node node) noexcept:
    """Whether only arrays can reach a node's memory, so that it may be moved or mirrored.

    That is not so while something else refers to the buffer and may write to it: another library, or a launch
    of the user's that another thread has prepared and not yet enqueued.
    """
    return not node.exported and (node.buffer is None or _Py_REFCNT(<PyObject *>node.buffer) == 1)


cdef inline void written_on_device(Node node) noexcept:
    node.data, node.host_memory, node.facts = NULL, None, None
    node.device_writes += 1


cdef inline void written_on_host(Node node) noexcept:
    node.buffer, node.facts = None, None


cdef int allocate_on_host(Node node) except -1
cdef Node host_node(Engine engine, int dtype, size_t nbytes, const void *data)
cdef object host_array(Node node, char *data, int dtype, int rank, const Py_ssize_t *shape,
                       const Py_ssize_t *steps)
cdef bint can_map(Node node) noexcept
cdef int copy_to_host(Node node) except -1
cdef int map_to_host(Node node) except -1
cdef int copy_to_device(Node node, Buffer buffer) except -1
cdef bint unmap(Node node) except -1
