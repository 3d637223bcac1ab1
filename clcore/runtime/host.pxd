cdef class HostView:
    cdef Py_buffer view
    cdef object source


cdef HostView view_host(host, bint writable, bint contiguous=*)
