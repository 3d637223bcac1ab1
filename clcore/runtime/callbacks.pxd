from clcore.runtime.loans cimport Ticket


cdef int call_when_over(Ticket ticket, function) except -1
