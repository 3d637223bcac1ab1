from clcore.runtime.cl cimport cl_event, cl_int, cl_uint, clcore_api


cdef class EventRef:
    cdef const clcore_api *api
    cdef cl_event event

    cdef bint is_complete(self) noexcept


cdef cl_int event_state(const clcore_api *api, cl_event event) noexcept nogil
cdef cl_int event_outcome(const clcore_api *api, cl_event event) noexcept nogil
cdef EventRef own_event(const clcore_api *api, cl_event event)
cdef EventRef event_ref_for(const clcore_api *api, cl_event event)
cdef EventRef enqueue_marker(const clcore_api *api, void *queue, cl_uint count, const cl_event *waits)
