from clcore.runtime.loans cimport Visitors
from clcore.runtime.memory cimport Storage


cdef class SVM(Storage):
    cdef readonly bint fine_grain
    cdef object block
    cdef Visitors visitors
