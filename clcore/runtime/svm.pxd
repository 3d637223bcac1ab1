from clcore.runtime.sync.queue_uses cimport QueueUses
from clcore.runtime.memory cimport Storage


cdef class SVM(Storage):
    cdef readonly bint fine_grain
    cdef object block
    cdef QueueUses queue_uses
