"""Walks the graph under some pending nodes, and writes the key under which its plan is kept."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.string cimport memcpy

from clcore.array.core.engine cimport DTYPES, ITEMSIZES
from clcore.array.core.nodes cimport BUFFER_OP, INDEX_OP, is_shared_temporary, operation

from clcore.schedule import graph as graphs

cdef list DTYPE_NAMES = [dtype.name for dtype in DTYPES]  # NumPy works out a name anew each time.


cdef void *enlarged(void *block, Py_ssize_t count, size_t itemsize) except NULL:
    block = PyMem_Realloc(block, count * itemsize)
    if block == NULL:
        raise MemoryError()
    return block


@cython.final
cdef class Walker:
    """Numbers the nodes under some roots, inputs first, and writes down all that a plan depends on.

    The key has, for each node, its op, its dtype, and its alignment or whether it is reused. Unless it is a
    leaf, there follow the rank and the kept axes in one word, the number of inputs, the extent, the domain,
    and each input's source, offset and strides. The outputs come last.
    """

    def __dealloc__(self):
        PyMem_Free(self.words)
        PyMem_Free(self.sizes)
        PyMem_Free(self.sources)
        PyMem_Free(self.slots)
        PyMem_Free(self.stack)

    cdef inline int reserve(self, Py_ssize_t words, Py_ssize_t nodes) except -1:
        return self.grow(words, nodes) if self.length + words > self.word_room or nodes > self.room else 0

    cdef int grow(self, Py_ssize_t words, Py_ssize_t nodes) except -1:
        if self.length + words > self.word_room:
            self.words = <Py_ssize_t *>enlarged(self.words, 2 * (self.length + words), sizeof(Py_ssize_t))
            self.sizes = <Py_ssize_t *>enlarged(self.sizes, 2 * (self.length + words), sizeof(Py_ssize_t))
            self.word_room = 2 * (self.length + words)
        if nodes > self.room:
            self.slots = <Slot *>enlarged(self.slots, 2 * nodes, sizeof(Slot))
            self.stack = <Frame *>enlarged(self.stack, 2 * nodes, sizeof(Frame))
            self.sources = <Py_ssize_t *>enlarged(self.sources, 2 * nodes, sizeof(Py_ssize_t))
            self.room = 2 * nodes
        return 0

    cdef inline void put(self, Py_ssize_t word) noexcept:
        self.words[self.length] = word
        self.length += 1

    cdef inline Py_ssize_t begin(self, Node node, int dtype, Py_ssize_t offset, Py_ssize_t flag) noexcept:
        self.slots[self.count] = Slot(<PyObject *>node, offset, dtype, False)
        self.count += 1
        self.put(node.op)
        self.put(dtype)
        self.put(flag)
        return self.count - 1

    cdef inline Py_ssize_t leaf(self, const Link *link) noexcept:
        cdef Node node = <Node>link.source
        cdef Py_ssize_t number, bits = 1
        if node.mark == self.mark:
            for number in range(node.number, self.count):
                if (self.slots[number].node == link.source and self.slots[number].offset == link.offset
                        and self.slots[number].dtype == link.dtype):
                    return number
        else:
            node.mark, node.number = self.mark, self.count
        if node.op == BUFFER_OP and self.alignment_bytes > 1:
            bits = link.offset | self.alignment_bytes // ITEMSIZES[link.dtype]
        return self.begin(node, link.dtype, link.offset, bits & -bits)

    cdef int emit(self, Node node) except -1:
        cdef const Link *link
        cdef int index, axis
        cdef bint is_leaf
        self.reserve(6 + node.rank + node.count * (5 + node.rank), self.count + node.count + 1)
        for index in range(node.count):
            link = &node.links[index]
            is_leaf = (<Node>link.source).op <= INDEX_OP
            self.sources[index] = self.leaf(link) if is_leaf else (<Node>link.source).number
        self.shared += is_shared_temporary(node)
        node.mark = self.mark
        node.number = self.begin(node, node.dtype, 0, node.inlined)
        self.put(node.rank << 8 | node.kept)
        self.put(node.count)
        self.put(node.extent)
        for axis in range(node.rank):
            self.put(node.domain[axis])
        for index in range(node.count):
            link = &node.links[index]
            self.put(self.sources[index])
            self.put(0 if (<Node>link.source).op <= INDEX_OP else link.offset)
            for axis in range(node.rank):
                self.put(link.strides[axis])
        return 0

    cdef int walk(self, Node root) except -1:
        cdef Py_ssize_t depth = 1
        cdef Frame *top
        cdef Node node, source
        if root.mark == self.mark:
            return 0
        self.reserve(0, 1)
        self.stack[0] = Frame(<PyObject *>root, 0)
        while depth:
            top = &self.stack[depth - 1]
            node = <Node>top.node
            if top.next_link == node.count:
                self.emit(node)
                depth -= 1
                continue
            source = <Node>node.links[top.next_link].source
            top.next_link += 1
            if source.op > INDEX_OP and source.mark != self.mark:
                self.reserve(0, depth + 1)
                self.stack[depth] = Frame(<PyObject *>source, 0)
                depth += 1
        return 0

    cdef size_t measure(self, Node node) except? 0:
        """Count the nodes that walk() would, but write no key. Gives the bytes of the largest buffer."""
        cdef size_t largest = 0
        cdef const Link *link
        cdef int index
        for index in range(node.count):
            link = &node.links[index]
            if (<Node>link.source).op <= INDEX_OP:
                self.reserve(3, self.count + 1)
                self.leaf(link)
                if (<Node>link.source).op == BUFFER_OP:
                    largest = max(largest, (<Node>link.source).nbytes)
            elif (<Node>link.source).mark != self.mark:
                largest = max(largest, self.measure(<Node>link.source))
        self.reserve(3, self.count + 1)
        node.mark, node.number = self.mark, self.begin(node, node.dtype, 0, 0)
        return largest

    cdef size_t digest(self) noexcept:
        """A hash of the key, which costs a fraction of Python's hash of bytes."""
        cdef unsigned long long state = 0
        cdef Py_ssize_t index
        for index in range(self.length):
            state = ((state << 23 | state >> 41) + <size_t>self.words[index] + 1) * 0x9E3779B97F4A7C15ULL
        return state >> 4

    cdef int add_output(self, Node node) except -1:
        self.reserve(2, 0)
        self.put(-1)
        self.put(node.number)
        return 0

    cdef bytes structure(self):
        """The key with each size clamped to between -2 and 2. Those that reach either end go to `sizes`."""
        cdef bytes key = PyBytes_FromStringAndSize(NULL, self.length * sizeof(Py_ssize_t))
        cdef Py_ssize_t *word = <Py_ssize_t *>PyBytes_AS_STRING(key)
        cdef Py_ssize_t *size = self.sizes
        cdef Py_ssize_t rank, count, _row, _index
        memcpy(word, self.words, self.length * sizeof(Py_ssize_t))
        while word[0] >= 0:
            if word[0] <= INDEX_OP:
                word += 3
                continue
            rank, count = word[3] >> 8, word[4]
            word += 4
            for _row in range(1 + count):  # The node's sizes, and each input's, follow one other word.
                word += 1
                for _index in range(1 + rank):
                    if not -1 <= word[0] <= 1:
                        size[0] = word[0]
                        size += 1
                        word[0] = 2 if word[0] > 0 else -2
                    word += 1
        return key

    cdef object decode(self):
        cdef Py_ssize_t at = 0
        words = [self.words[index] for index in range(self.length)]
        nodes = []
        while at < self.length and self.words[at] >= 0:
            op, dtype, flag = words[at], words[at + 1], words[at + 2]
            name, attribute = operation(op)
            dtype = DTYPE_NAMES[dtype]
            at += 3
            if op <= INDEX_OP:
                nodes.append(graphs.Node(name, dtype, alignment=flag))
                continue
            (rank, kept), count, extent = divmod(words[at], 256), words[at + 1], words[at + 2]
            domain = tuple(words[at + 3:at + 3 + rank])
            at += 3 + rank
            inputs = []
            for _ in range(count):
                inputs.append(graphs.Edge(words[at], tuple(words[at + 2:at + 2 + rank]), words[at + 1]))
                at += 2 + rank
            nodes.append(graphs.Node(
                name, dtype, domain[:kept], tuple(inputs), domain[kept:], attribute, reused=bool(flag),
                extent=extent))
        return graphs.Graph(tuple(nodes), tuple(words[at + 1::2]))

    cdef dict leaves(self):
        """Each leaf's buffer, offset and scalar bytes, for a tuner to copy."""
        cdef Py_ssize_t number
        cdef Node node
        found = {}
        for number in range(self.count):
            node = <Node>self.slots[number].node
            if node.op <= INDEX_OP:
                found[number] = node.buffer, self.slots[number].offset, (<char *>node.value)[:16]
        return found


cdef Walker fresh_walker(Engine engine):
    if engine.walker is None:
        engine.walker = Walker.__new__(Walker)
    cdef Walker walker = <Walker>engine.walker
    walker.length = walker.count = walker.shared = 0
    walker.mark += 1
    walker.alignment_bytes = engine.alignment_bytes
    return walker
