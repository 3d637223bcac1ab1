from clcore.array.core.engine cimport Engine
from clcore.array.core.nodes cimport Node
from clcore.array.core.strided cimport Strided


cpdef upload(Engine engine, host)
cpdef download(Strided array)
cpdef read_number(Strided array)
cdef Node device_storage(Strided array, bint writes)
