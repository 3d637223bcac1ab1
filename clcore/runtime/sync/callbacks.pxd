from clcore.runtime.sync.event_ref cimport EventRef


cdef int call_when_ended(EventRef ref, function) except -1
