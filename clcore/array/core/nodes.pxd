from cpython.object cimport PyObject

from clcore.array.core.engine cimport Engine
from clcore.runtime.sync.queue_uses cimport QueueUses
from clcore.runtime.memory cimport Buffer

# The first rows of the table of operations.
cdef enum:
    BUFFER_OP, SCALAR_OP, INDEX_OP, CAST_OP, ASSIGN_OP, COMPRESS_OP

cdef enum:
    SMALL_ORPHANS = 64 << 10  # So many bytes in all are not worth an evaluation.

# One input of a pending node: a view of another node, and a member of that node's list of readers.
ctypedef struct Link:
    PyObject *source  # Owned.
    PyObject *reader  # Borrowed.
    Link *previous
    Link *next
    Py_ssize_t offset
    Py_ssize_t *strides
    int dtype


cdef class Node:
    cdef Engine engine
    # An evaluated node has one of these two, or both. See residence.pyx.
    cdef Buffer buffer
    cdef char *data
    cdef object host_memory  # What keeps `data` alive, unless that lies in `value`.
    cdef unsigned int device_writes
    cdef bint is_small  # A pending op that the host would compute, if it had the inputs.
    cdef Py_ssize_t debt  # See placement.pyx.
    cdef int op, dtype
    cdef int rank, kept  # The axes of the domain, and how many of them are not reduced.
    cdef int count
    cdef Link *links
    cdef Py_ssize_t *domain
    cdef Py_ssize_t extent  # As in schedule/graph.py.
    cdef Link *readers
    cdef size_t nbytes
    cdef double[2] value  # The bytes of a scalar.
    cdef int weight  # The nodes under this one, or more: a shared input counts twice.
    cdef unsigned long long serial  # The engine's count of ops when this was recorded, or became an orphan.
    # An orphan is a buffer that only pending nodes keep alive. Each engine has a list of them.
    cdef bint is_orphan
    cdef PyObject *previous_orphan
    cdef PyObject *next_orphan
    cdef bint owned  # An array has this as its storage.
    cdef bint inlined  # A kernel has computed this without storing it.
    cdef bint exported  # Another library may read or write the buffer at any time.
    cdef QueueUses queue_uses  # Other queues, on which the user's kernels have had the buffer.
    cdef dict facts  # None, or what has been learnt about the elements. Every write drops it.
    cdef unsigned long long unmeasured_until  # The serial before which the graph's size needs no check.
    cdef unsigned long long mark
    cdef Py_ssize_t number

    cdef Link *link(self, Node source, int dtype, Py_ssize_t offset) noexcept
    cdef void resolve(self, Buffer buffer) noexcept


cdef inline bint is_complete(Node node) noexcept:
    """Whether a pending node has all the inputs that it has room for."""
    return <void *>(node.links + node.count) == <void *>node.domain


cdef inline bint is_shared_temporary(Node node) noexcept:
    """Whether a pending node is of some size, and is read more than once, though its array has gone."""
    return (node.nbytes >= <size_t>SMALL_ORPHANS // 16 and not node.owned and node.op != BUFFER_OP
            and node.readers != NULL and node.readers.next != NULL)


cdef inline size_t orphan_size(Node node) noexcept:
    return max(node.nbytes, <size_t>256)  # The pool's smallest block.


cdef inline size_t next_orphan_limit(Engine engine) noexcept:
    """The budget is next checked at an eighth more bytes, so that orphans that must stay cost little time."""
    return max(engine.orphan_bytes + engine.orphan_bytes // 8, <size_t>SMALL_ORPHANS)


cdef void set_owned(Node node, bint owned) noexcept
cdef int replace_by_scalar(Node node, Link *link) except -1
cdef int operation_id(str name, attribute) except -1
cdef tuple operation(int op)
cdef Node pending_node(
    Engine engine, int op, int dtype, int rank, int kept, const Py_ssize_t *domain, int room,
)
cdef Node buffer_node(Engine engine, int dtype, Buffer buffer)
cdef Node leaf_node(Engine engine, int op, int dtype)
cdef Node scalar_node(Engine engine, value, int dtype)
cdef bint store_number(value, int dtype, char *target) except -1
cdef int same_engine(Node node, Node other) except -1
cdef size_t checked_bytes(int rank, const Py_ssize_t *shape, int dtype) except? 0
