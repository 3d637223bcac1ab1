from clcore.runtime.cl cimport cl_event, cl_int, clcore_api
from clcore.runtime.handle cimport Handle
from clcore.runtime.sync.event_ref cimport EventRef

ctypedef unsigned long long Position


cdef class Ledger:
    cdef Position position  # How many commands have been enqueued.
    cdef Position settled  # How many of them are known to be over.
    cdef bint in_order, on_host
    cdef bint exposed  # Other code has the queue's handle, and may enqueue anything.
    cdef bint watches_launches
    cdef object suspects
    cdef list failures
    cdef Position period, next_checkpoint
    cdef EventRef checkpoint
    cdef bint stalled
    cdef EventRef probe  # The latest marker that tells whether the queue is idle.
    cdef Position probed

    cdef int add_gate(self, EventRef ticket) except -1
    cdef int add_launch(self, const clcore_api *api, cl_event event, str name) except -1
    cdef int follow(self, Ledger other, Position position) except -1
    cdef bint reap(self, Position position) except -1
    cdef int conclude(self, Position position, cl_int status, str call) except -1
    cdef int wait(self, const clcore_api *api, cl_event event, void *queue, Position position) except -1


cdef class Stream(Handle):
    cdef Ledger ledger

    cdef int open(self, bint is_shallow) except -1
    cdef void retire(self) noexcept
    cdef EventRef pending(self)
    cdef int pace(self) except -1
    cdef cl_int drain(self) except? 1


cdef object unknown_gate()
cdef list open_streams()
cdef EventRef mark(Stream queue)


cdef inline int admit(Stream queue, Position count) except -1:
    """Before commands are enqueued. It may wait, so check afterwards that their handles are still live."""
    if queue.ledger.position >= queue.ledger.next_checkpoint:
        queue.pace()
    queue.ledger.position += count
    return 0
