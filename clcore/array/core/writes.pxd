from clcore.array.core.nodes cimport Node
from clcore.array.core.strided cimport Strided


cdef int check_writeable(Strided target) except -1
cdef int store(Strided target, Node value) except -1
cdef int assign_array(Strided target, Strided value) except -1
cdef Node exclusive_storage(Strided array)
