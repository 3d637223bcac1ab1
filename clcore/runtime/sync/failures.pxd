from clcore.runtime.cl cimport cl_int
from clcore.runtime.sync.event_ref cimport EventRef

# The number of a command in its queue, counted from 1.
ctypedef unsigned long long Position


cdef class FailureTracker:
    cdef Position position  # That of the latest command.
    cdef bint watches_launches  # Each launch gets an event, since the driver may skip it silently.
    cdef object checks
    cdef list failures
    cdef Position reported_at  # What `position` was when a failure was last raised, or 0.

    cdef int add_external_event(self, EventRef event) except -1
    cdef int add_launch(self, EventRef event, str name) except -1
    cdef int add_dependency(self, FailureTracker other, Position position) except -1
    cdef bint waits_for_external_event(self) except -1
    cdef bint run_checks(self, Position position) except -1
    cdef int raise_failures(self, Position position, cl_int status, str call) except -1


cdef object assume_user_event()
