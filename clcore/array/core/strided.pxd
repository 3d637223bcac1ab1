from clcore.array.core.engine cimport Engine
from clcore.array.core.nodes cimport Node


cdef class Strided:
    cdef Strided owner  # Of a view: the array that has the storage.
    cdef Node node  # Of an array that is no view: its storage. A write may put another node here.
    cdef int code, rank
    cdef Py_ssize_t *extents
    cdef Py_ssize_t *steps  # Strides, in elements, as is the offset.
    cdef readonly Py_ssize_t _offset
    cdef public bint _writeable
    cdef public bint _is_scalar  # Stands for a NumPy scalar, so `+=` makes a new array.
    cdef public bint _is_blank  # Nothing has been written to it yet.
    cdef public object _host_copies  # None, or a callable that takes back what was written to NumPy copies.
    cdef Py_ssize_t[8] inline_axes
    cdef object __weakref__

    cdef void hold(self, Node node) noexcept


cdef inline Strided holder(Strided array):
    return array if array.owner is None else array.owner


cdef inline Node storage(Strided array):
    return array.node if array.owner is None else array.owner.node


cdef inline int take_back_host_writes(Strided array, bint will_write) except -1:
    """Before an array is used, bring in what another library wrote to its copies on the host.

    This may assign to the array, so the caller must not hold the engine's lock.
    """
    cdef Strided owner = holder(array)
    if owner._host_copies is not None:
        owner._host_copies(will_write)
    if will_write:
        owner._is_blank = False
    return 0


cdef inline Py_ssize_t size_of(Strided array) noexcept:
    cdef Py_ssize_t size = 1
    cdef int axis
    for axis in range(array.rank):
        size *= array.extents[axis]
    return size


cdef tuple as_tuple(int rank, const Py_ssize_t *values)
cdef int parse_shape(shape, Py_ssize_t *extents) except -1
cdef bint is_dense(Strided array) noexcept
cdef object host_view(Strided array)
cdef Strided dense_array(Node node, int rank, const Py_ssize_t *extents)
cdef Strided new_view(Strided source, int rank)
cdef Strided empty_array(Engine engine, int code, int rank, const Py_ssize_t *extents)
cdef int link_array(Node node, Strided array) except -1
cdef int link_scalar(Node node, Node scalar) except -1
cdef Node cast_node(Strided array, int code, int rank, const Py_ssize_t *domain)
cdef Strided publish(Node node)
cdef Strided copy_of(Strided array, int code)
