from clcore.runtime.cl cimport cl_int, clcore_api
from clcore.runtime.handle cimport Handle
from clcore.runtime.host cimport HostView


cdef bint is_guarded(const clcore_api *api) noexcept
cdef int await_lull(const clcore_api *api, void *context) except -1
cdef int make_room(const clcore_api *api, void *context) except -1
cdef int free_all(const clcore_api *api) except -1
cdef void free_svm(const clcore_api *api, void *context, void *address, size_t nbytes) noexcept nogil
cdef cl_int upload(Handle memory, Handle device, HostView data) except? 1
