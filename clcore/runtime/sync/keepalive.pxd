from clcore.runtime.handle cimport Handle
from clcore.runtime.host cimport HostView
from clcore.runtime.sync.event_ref cimport EventRef

cdef int keep_until(void *queue, EventRef ref, held) except -1
cdef int keep_with_memory(Handle memory, held) except -1
cdef bint may_be_filling(HostView data, bint may_guess) except -1
cdef list latest_events()
cdef list private_list()
cdef void set_release_hook(int (*hook)() except -1) noexcept
cdef int release_finished() except -1
