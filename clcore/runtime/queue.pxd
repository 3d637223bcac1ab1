from clcore.runtime.handle cimport Handle
from clcore.runtime.sync.queue_state cimport QueueBase


cdef class Queue(QueueBase):
    cdef Handle target
    cdef readonly bint profiling, out_of_order
    cdef public bint _on_host  # The device works in the host's own memory.
    cdef public size_t _staging_threshold  # Blocking transfers from this size up are staged, unless it is 0.

    cdef object transfer(self, memory, host, bint to_device, offset, bint blocking, wait_for)


cdef Queue as_queue(value)
