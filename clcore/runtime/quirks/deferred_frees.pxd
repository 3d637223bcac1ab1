from clcore.runtime.cl cimport cl_int, clcore_api
from clcore.runtime.handle cimport Handle
from clcore.runtime.host cimport HostView


cdef int wait_until_idle(const clcore_api *api, void *context) except -1
cdef int limit_deferred_frees(const clcore_api *api, void *context) except -1
cdef int flush_deferred_frees(const clcore_api *api) except -1
cdef void free_svm(const clcore_api *api, void *context, void *address, size_t nbytes) noexcept nogil
cdef cl_int upload(Handle memory, Handle device, HostView data) except? 1
