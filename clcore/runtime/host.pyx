"""Access to the memory of a host array, through the buffer protocol."""

cimport cython
from cpython.buffer cimport (
    PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer,
)

from numpy import ndarray


@cython.final
@cython.no_gc_clear
cdef class HostView:
    """While this lives, the array can neither be freed nor resized."""

    def __dealloc__(self):
        if self.source is not None:
            PyBuffer_Release(&self.view)

    cdef bint may_overlap(self, HostView other) noexcept:
        return edge(&self.view, -1) < edge(&other.view, 1) and edge(&other.view, -1) < edge(&self.view, 1)


cdef size_t edge(const Py_buffer *view, int direction) noexcept:
    """The address of a view's lowest byte or, going up, of the one after its highest."""
    cdef size_t address = <size_t>view.buf + view.itemsize * (direction > 0)
    if view.strides == NULL:
        return <size_t>view.buf + view.len * (direction > 0)
    for axis in range(view.ndim):
        if view.strides[axis] * direction > 0:
            address += (view.shape[axis] - 1) * view.strides[axis]
    return address


cdef HostView view_host(host, bint writable, bint contiguous=True):
    if not PyObject_CheckBuffer(host):
        raise TypeError(f"host data must be a NumPy array or a bytes-like object; got {type(host).__name__}")
    if isinstance(host, ndarray) and host.dtype.hasobject:
        raise TypeError(f"an array of Python objects cannot go to a device; got dtype {host.dtype}")
    cdef HostView self = HostView.__new__(HostView)
    # No format is asked for, since NumPy has none for bfloat16 or datetimes.
    PyObject_GetBuffer(host, &self.view, PyBUF_STRIDES)
    self.source, self.is_target = host, writable
    if writable and self.view.readonly:
        raise ValueError(f"the device must write to this {type(host).__name__}, but it is read-only")
    if contiguous and not PyBuffer_IsContiguous(&self.view, b"C"):
        shape = tuple([self.view.shape[axis] for axis in range(self.view.ndim)])
        strides = tuple([self.view.strides[axis] for axis in range(self.view.ndim)])
        raise ValueError(
            f"device memory is contiguous, in C order, but the host array has shape {shape} and strides "
            f"{strides}; use np.ascontiguousarray(), or write_rect() and read_rect()")
    return self
