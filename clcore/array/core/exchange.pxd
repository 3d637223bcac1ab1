from clcore.array.core.engine cimport Engine
from clcore.array.core.strided cimport Strided


cpdef upload(Engine engine, host)
cpdef download(Strided array)
cpdef read_number(Strided array)
