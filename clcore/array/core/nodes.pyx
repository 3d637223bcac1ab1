"""The graph of pending work. A node is a value: a buffer, or an operation on views of other nodes.

A pending node's inputs never change before it runs. A write ensures that, by visiting its target's readers.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.string cimport memcpy

from clcore.array.core.engine cimport BOOL_CODE, COMPLEX64_CODE, DTYPES, ITEMSIZES, MAX_DTYPES
from clcore.runtime.values cimport CONVERTED, Element, element_named, store_scalar

# Each (name, attribute) pair that has been used, so that a node and a key need only its number.
cdef list operations = [
    ("buffer", None), ("scalar", None), ("index", None), ("cast", None), ("assign", None), ("compress", None)]
cdef dict operation_ids = {pair: number for number, pair in enumerate(operations)}


cdef Element element_of(dtype) except *:
    """The OpenCL type of a dtype or, for a complex one, of its parts."""
    name = dtype.type(0).real.dtype.name if dtype.kind == "c" else dtype.name
    if dtype.kind in "iu":
        name = "u" * (dtype.kind == "u") + {1: "char", 2: "short", 4: "int", 8: "long"}[dtype.itemsize]
    return element_named({"float16": "half", "float32": "float", "float64": "double"}.get(name, name))


cdef Element[<int>MAX_DTYPES] ELEMENTS
for _code, _dtype in enumerate(DTYPES):
    ELEMENTS[_code] = element_of(_dtype)


cdef int operation_id(str name, attribute) except -1:
    pair = (name, attribute)
    number = operation_ids.get(pair)
    if number is None:
        number = operation_ids[pair] = len(operations)
        operations.append(pair)
    return number


cdef tuple operation(int op):
    return operations[op]


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Node:
    def __dealloc__(self):
        if self.is_orphan:
            remove_orphan(self)
        # This recurses no deeper than the bound on a graph's nodes, since an evaluated node has no inputs.
        drop_links(self)

    cdef Link *link(self, Node source, int dtype, Py_ssize_t offset) noexcept:
        """Add an input. The caller fills in its strides."""
        cdef Link *link = &self.links[self.count]
        self.count += 1
        Py_INCREF(source)
        link.source, link.reader = <PyObject *>source, <PyObject *>self
        link.dtype, link.offset = dtype, offset
        link.previous, link.next = NULL, source.readers
        if source.readers != NULL:
            source.readers.previous = link
        source.readers = link
        self.weight += source.weight
        return link

    cdef void resolve(self, Buffer buffer) noexcept:
        """Become evaluated. The buffer is None if the value is on the host."""
        self.buffer = buffer
        self.op = BUFFER_OP
        self.weight = 1
        set_owned(self, self.owned)
        drop_links(self)


cdef void set_owned(Node node, bint owned) noexcept:
    node.owned = owned
    if not owned and node.facts is not None:
        node.facts.pop("while owned", None)  # See facts.pyx.
    cdef bint is_orphan = not owned and node.op == BUFFER_OP and node.readers != NULL
    if is_orphan != node.is_orphan:
        if is_orphan:
            add_orphan(node)
        else:
            remove_orphan(node)


cdef inline void add_orphan(Node node) noexcept:
    node.is_orphan, node.serial = True, node.engine.serial
    node.previous_orphan, node.next_orphan = NULL, node.engine.orphans
    if node.next_orphan != NULL:
        (<Node>node.next_orphan).previous_orphan = <PyObject *>node
    node.engine.orphans = <PyObject *>node
    node.engine.orphan_bytes += orphan_size(node)


cdef inline void remove_orphan(Node node) noexcept:
    cdef Engine engine = node.engine
    node.is_orphan = False
    if node.next_orphan != NULL:
        (<Node>node.next_orphan).previous_orphan = node.previous_orphan
    if node.previous_orphan != NULL:
        (<Node>node.previous_orphan).next_orphan = node.next_orphan
    else:
        engine.orphans = node.next_orphan
    engine.orphan_bytes -= orphan_size(node)
    engine.orphan_limit = min(engine.orphan_limit, next_orphan_limit(engine))


cdef inline void unlink(Link *link) noexcept:
    if link.next != NULL:
        link.next.previous = link.previous
    if link.previous != NULL:
        link.previous.next = link.next
    else:
        (<Node>link.source).readers = link.next


cdef int replace_by_scalar(Node node, Link *link) except -1:
    """Make an input that is one element on the host read a scalar of that value."""
    cdef Node scalar = leaf_node(node.engine, SCALAR_OP, link.dtype), source = <Node>link.source
    memcpy(scalar.value, source.data + link.offset * ITEMSIZES[link.dtype], ITEMSIZES[link.dtype])
    if link.dtype == BOOL_CODE:  # A view of another dtype may have stored any byte. A kernel needs 0 or 1.
        (<char *>scalar.value)[0] = (<char *>scalar.value)[0] != 0
    unlink(link)
    Py_XDECREF(link.source)
    Py_INCREF(scalar)
    link.source, link.offset, link.previous, link.next = <PyObject *>scalar, 0, NULL, NULL
    scalar.readers = link
    return 0


cdef inline void drop_links(Node node) noexcept:
    cdef Link *links = node.links
    cdef int index, count = node.count
    node.links, node.domain, node.count = NULL, NULL, 0
    # Dropping a source can let another thread run, which must not find this node among the readers.
    for index in range(count):
        unlink(&links[index])
    for index in range(count):
        Py_XDECREF(links[index].source)
    PyMem_Free(links)


cdef int same_engine(Node node, Node other) except -1:
    if node.engine is not other.engine:
        raise ValueError(
            f"arrays on different devices cannot be mixed: {node.engine.device!r} and "
            f"{other.engine.device!r}; move one with to_device()")
    return 0


cdef size_t checked_bytes(int rank, const Py_ssize_t *shape, int dtype) except? 0:
    cdef double estimate = ITEMSIZES[dtype]
    cdef size_t nbytes = ITEMSIZES[dtype]
    cdef int axis
    for axis in range(rank):
        estimate *= shape[axis] or 1
        nbytes *= shape[axis]
    if estimate >= <double>PY_SSIZE_T_MAX:
        raise ValueError(f"array is too big: shape {tuple([shape[axis] for axis in range(rank)])}")
    return nbytes


cdef Node leaf_node(Engine engine, int op, int dtype):
    cdef Node node = Node.__new__(Node)
    node.engine, node.op, node.dtype, node.weight = engine, op, dtype, 1
    return node


cdef Node pending_node(
    Engine engine, int op, int dtype, int rank, int kept, const Py_ssize_t *domain, int room,
):
    """A node with room for some links. One block holds them, their strides and the domain."""
    cdef Node node = leaf_node(engine, op, dtype)
    cdef int index
    node.nbytes = checked_bytes(kept, domain, dtype)
    node.rank, node.kept = rank, kept
    node.links = <Link *>PyMem_Malloc(room * sizeof(Link) + (room + 1) * rank * sizeof(Py_ssize_t))
    if node.links == NULL:
        raise MemoryError()
    node.domain = <Py_ssize_t *>(node.links + room)
    for index in range(rank):
        node.domain[index] = domain[index]
    for index in range(room):
        node.links[index].strides = node.domain + (index + 1) * rank
    return node


cdef Node buffer_node(Engine engine, int dtype, Buffer buffer):
    cdef Node node = leaf_node(engine, BUFFER_OP, dtype)
    node.buffer = buffer
    node.nbytes = buffer.nbytes
    return node


cdef Node scalar_node(Engine engine, value, int dtype):
    """Gives None if the dtype cannot take the number as it is."""
    cdef Node node = leaf_node(engine, SCALAR_OP, dtype)
    return node if store_number(value, dtype, <char *>node.value) else None


cdef bint store_number(value, int dtype, char *target) except -1:
    """Tells whether the dtype can take the number as it is."""
    cdef Element element = ELEMENTS[dtype]
    if dtype < COMPLEX64_CODE:
        return store_scalar(value, element, target) == CONVERTED
    return (store_scalar(value.real, element, target) == CONVERTED
            and store_scalar(value.imag, element, target + ITEMSIZES[dtype] // 2) == CONVERTED)
