from clcore.runtime.cl cimport clcore_api
from clcore.runtime.handle cimport Handle


cdef class QueueUses:
    cdef const clcore_api *api
    cdef list queues

    cdef bint note(self, Handle queue) except -1
    cdef list markers(self)
    cdef void hold(self, held) noexcept
