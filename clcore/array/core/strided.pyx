"""An array's data: a dtype, a shape, strides and an offset over a storage that its views share."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from clcore.array.core cimport engine as settings
from clcore.array.core.engine cimport DTYPES, ITEMSIZES, MAX_RANK
from clcore.array.core.evaluation cimport evaluate_node, is_for_host, keep_within_bounds, take_buffer
from clcore.array.core.nodes cimport (
    BUFFER_OP,
    CAST_OP,
    Link,
    buffer_node,
    checked_bytes,
    pending_node,
    same_engine,
    set_owned,
)
from clcore.array.core.placement cimport place
from clcore.array.core.residence cimport host_array, host_node


cdef extern from *:
    """
    #define clcore_instance(type, empty) ((type)->tp_new((type), (empty), NULL))
    """
    object clcore_instance(PyTypeObject *type, object empty)

# The public subclass, which adds the operators and methods.
cdef object array_type = None


def set_array_type(subclass):
    global array_type
    array_type = subclass


@cython.no_gc_clear
cdef class Strided:
    def __dealloc__(self):
        if self.node is not None:
            set_owned(self.node, False)
        if self.extents != self.inline_axes:
            PyMem_Free(self.extents)

    cdef void hold(self, Node node) noexcept:
        if self.node is not None:
            set_owned(self.node, False)
        set_owned(node, True)
        self.node = node

    @property
    def shape(self):
        """The length of each axis. Assigning to it reshapes the array in place, if that needs no copy."""
        return as_tuple(self.rank, self.extents)

    @shape.setter
    def shape(self, shape):
        cdef Strided view = self.reshape(shape)
        if holder(view) is not holder(self):
            raise AttributeError("this shape needs a copy, so it cannot be set in place; use reshape()")
        set_rank(self, view.rank)
        for axis in range(view.rank):
            self.extents[axis], self.steps[axis] = view.extents[axis], view.steps[axis]
        self._is_scalar = False

    @property
    def ndim(self):
        """The number of axes."""
        return self.rank

    @property
    def size(self):
        """The number of elements."""
        return size_of(self)

    @property
    def dtype(self):
        """The NumPy dtype of the elements."""
        return DTYPES[self.code]

    @property
    def itemsize(self):
        """The bytes of one element."""
        return ITEMSIZES[self.code]

    @property
    def nbytes(self):
        """The bytes of all the elements. A view or a pending array may take less memory."""
        return size_of(self) * ITEMSIZES[self.code]

    @property
    def strides(self):
        """The step along each axis, in bytes, as in NumPy."""
        return tuple([step * ITEMSIZES[self.code] for step in self._strides])

    @property
    def base(self):
        """The array whose memory this one views, or None."""
        return self.owner

    @property
    def device(self):
        """The Device, or the Queue if one was given as `device=`."""
        return storage(self).engine.device

    @property
    def queue(self):
        """The queue that this array's work goes to. Launch your own kernels on it, in its context."""
        return storage(self).engine.queue

    @property
    def _engine(self):
        return storage(self).engine

    @property
    def _strides(self):
        return as_tuple(self.rank, self.steps)

    @property
    def _is_dense(self):
        """Whether it is contiguous in C order."""
        return is_dense(self)

    @property
    def _is_pending(self):
        return storage(self).op != BUFFER_OP

    @property
    def _is_on_host(self):
        """Whether the host has the values, so that reading them needs neither a launch nor a wait."""
        cdef Node node = storage(self)
        return node.data != NULL or (node.op != BUFFER_OP and is_for_host(node))

    def _view(self, shape, strides, Py_ssize_t offset, dtype=None, bint writeable=True):
        """A view of the same storage. Strides and offset count elements of the view's dtype."""
        cdef Py_ssize_t[MAX_RANK] extents
        cdef int axis, rank = parse_shape(shape, extents)
        cdef Strided view = new_view(self, rank)
        cdef Node node = storage(self)
        if dtype is not None:
            view.code = node.engine.code_of(dtype)
        if len(strides) != rank:
            raise ValueError(f"strides {strides} do not match shape {shape}")
        cdef bint is_empty = checked_bytes(rank, extents, view.code) == 0
        for axis in range(rank):
            view.extents[axis], view.steps[axis] = extents[axis], strides[axis]
        if not is_empty and not fits(view, offset, node.nbytes // ITEMSIZES[view.code]):
            raise ValueError(f"shape {shape}, strides {strides} and offset {offset} reach outside the array")
        view._offset = 0 if is_empty else offset
        view._writeable &= writeable
        return view


cdef bint fits(Strided view, Py_ssize_t offset, Py_ssize_t count) noexcept:
    """Whether a view that is not empty stays within `count` elements. No step here can overflow."""
    cdef size_t[2] room = [<size_t>count - 1 - <size_t>offset, offset]  # After the first element, and before.
    cdef size_t steps, step
    cdef bint is_backward
    cdef int axis
    for axis in range(view.rank):
        steps, step, is_backward = view.extents[axis] - 1, view.steps[axis], view.steps[axis] < 0
        if is_backward:
            step = 0 - step
        if steps and step > room[is_backward] // steps:
            return False
        room[is_backward] -= steps * step
    return 0 <= offset < count


cdef tuple as_tuple(int rank, const Py_ssize_t *values):
    cdef tuple numbers = PyTuple_New(rank)
    cdef int axis
    for axis in range(rank):
        number = <object>values[axis]
        Py_INCREF(number)
        PyTuple_SET_ITEM(numbers, axis, number)
    return numbers


cdef int parse_shape(shape, Py_ssize_t *extents) except -1:
    """Check a shape and copy it to `extents`. Returns the rank."""
    cdef int axis
    if len(shape) > MAX_RANK:
        raise ValueError(f"an array has at most {MAX_RANK} axes; got {len(shape)}")
    for axis in range(len(shape)):
        try:
            extents[axis] = shape[axis]
        except OverflowError:
            raise ValueError(f"array is too big: shape {tuple(shape)}") from None
        if extents[axis] < 0:
            raise ValueError("negative dimensions are not allowed")
    return len(shape)


cdef bint is_dense(Strided array) noexcept:
    cdef Py_ssize_t expected = 1
    cdef bint dense = True
    cdef int axis
    for axis in reversed(range(array.rank)):
        dense &= array.extents[axis] == 1 or array.steps[axis] == expected
        expected *= array.extents[axis]
    return dense or expected == 0


cdef object host_view(Strided array):
    """A NumPy view of an array that is on the host."""
    cdef Node node = storage(array)
    cdef char *start = node.data + array._offset * ITEMSIZES[array.code]
    return host_array(node, start, array.code, array.rank, array.extents, array.steps)


cdef inline int set_rank(Strided array, int rank) except -1:
    """The caller fills in the shape and strides."""
    cdef Py_ssize_t *axes = array.inline_axes
    if 2 * rank * sizeof(Py_ssize_t) > sizeof(array.inline_axes):
        axes = <Py_ssize_t *>PyMem_Malloc(2 * rank * sizeof(Py_ssize_t))
        if axes == NULL:
            raise MemoryError()
    if array.extents != NULL and array.extents != array.inline_axes:
        PyMem_Free(array.extents)
    array.extents, array.steps, array.rank = axes, axes + rank, rank
    return 0


cdef inline Strided blank(int code, int rank):
    cdef Strided array = <Strided>clcore_instance(<PyTypeObject *>array_type, ())
    array.code = code
    set_rank(array, rank)
    return array


cdef Strided dense_array(Node node, int rank, const Py_ssize_t *extents):
    cdef Strided array = blank(node.dtype, rank)
    cdef Py_ssize_t step = 1
    cdef int axis
    for axis in reversed(range(rank)):
        array.extents[axis], array.steps[axis] = extents[axis], step
        step *= extents[axis] or 1
    array._writeable = True
    array.hold(node)
    return array


cdef Strided new_view(Strided source, int rank):
    """The caller fills in the shape, strides and offset."""
    if rank > MAX_RANK:
        raise IndexError(f"an array has at most {MAX_RANK} axes; got {rank}")
    if source._is_scalar and source.owner is None:  # A NumPy scalar never changes, so its view is of a copy.
        source = copy_of(source, source.code)
        source._is_scalar = False
    cdef Strided view = blank(source.code, rank)
    view.owner = holder(source)
    view._writeable = source._writeable
    return view


cdef Strided empty_array(Engine engine, int code, int rank, const Py_ssize_t *extents):
    cdef size_t nbytes = checked_bytes(rank, extents, code)
    if <Py_ssize_t>nbytes <= settings.host_limit * ITEMSIZES[code]:
        return dense_array(host_node(engine, code, nbytes, NULL), rank, extents)
    return dense_array(buffer_node(engine, code, take_buffer(engine, nbytes)), rank, extents)


cdef int link_array(Node node, Strided array) except -1:
    """Make an array, broadcast to a node's domain, its next input."""
    take_back_host_writes(array, False)
    cdef Node source = storage(array)
    cdef int axis, missing = node.rank - array.rank
    cdef Py_ssize_t extent
    same_engine(node, source)
    for axis in range(array.rank):
        extent = array.extents[axis]
        if extent != 1 and (axis + missing < 0 or extent != node.domain[axis + missing]):
            raise ValueError(
                f"could not broadcast input array from shape {array.shape} into shape "
                f"{as_tuple(node.rank, node.domain)}")
    if array.code != source.dtype:  # Only memory can be read as another dtype.
        evaluate_node(source)
    cdef Link *link = node.link(source, array.code, array._offset)
    for axis in range(node.rank):
        extent = 1 if axis < missing else array.extents[axis - missing]
        link.strides[axis] = 0 if extent == 1 else array.steps[axis - missing]
    return 0


cdef int link_scalar(Node node, Node scalar) except -1:
    cdef Link *link = node.link(scalar, scalar.dtype, 0)
    cdef int axis
    for axis in range(node.rank):
        link.strides[axis] = 0
    return 0


cdef Node cast_node(Strided array, int code, int rank, const Py_ssize_t *domain):
    cdef Node node = pending_node(storage(array).engine, CAST_OP, code, rank, rank, domain, 1)
    link_array(node, array)
    return node


cdef Strided publish(Node node):
    """The array for a new pending node."""
    if node.nbytes == 0:
        return empty_array(node.engine, node.dtype, node.kept, node.domain)
    cdef Strided array = dense_array(node, node.kept, node.domain)
    array._is_scalar = node.kept == 0
    if not place(node):
        keep_within_bounds(node)
    return array


cdef Strided copy_of(Strided array, int code):
    return publish(cast_node(array, code, array.rank, array.extents))
