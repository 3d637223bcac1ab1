from clcore.runtime.memory cimport Storage
from clcore.runtime.sync.queue_uses cimport QueueUses


cdef class SVM(Storage):
    cdef readonly bint fine_grain
    cdef object block
    cdef QueueUses queue_uses
