cdef class HostView:
    cdef Py_buffer view
    cdef object source
    cdef bint is_target  # The device is to write to it.

    cdef bint may_overlap(self, HostView other) noexcept


cdef HostView view_host(host, bint writable, bint contiguous=*)
