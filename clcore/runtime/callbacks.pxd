from clcore.runtime.sync.event_ref cimport EventRef


cdef int call_when_over(EventRef ticket, function) except -1
