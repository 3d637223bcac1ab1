from clcore.runtime.handle cimport Handle
from clcore.runtime.host cimport HostView
from clcore.runtime.sync.event_ref cimport EventRef

cdef int lend(void *queue, EventRef ticket, held) except -1
cdef int lend_to_memory(Handle memory, held) except -1
cdef bint may_be_filling(HostView data, bint may_guess) except -1
cdef list latest_tickets()
cdef list private_list()
cdef void after_collecting(int (*chore)() except -1) noexcept
cdef int collect() except -1
