from clcore.runtime.cl cimport cl_event, cl_int, clcore_api


cdef extern from "clcore_threads.h" nogil:
    double clcore_seconds()
    void clcore_yield()


cdef cl_int poll(const clcore_api *api, cl_event event, bint on_host) noexcept nogil
cdef cl_int await_event(const clcore_api *api, cl_event event, void *queue, bint on_host) except? 1
cdef bint await_briefly(const clcore_api *api, cl_event event, double seconds) except -1
