cimport cython

from clcore.array.core.engine cimport Engine
from clcore.array.core.executable cimport Executable
from clcore.array.core.walker cimport Walker


@cython.final
@cython.no_gc
cdef class Binding:
    cdef Executable executable
    cdef bytes key, values


@cython.final
cdef class Family:
    cdef list executables
    cdef object cuts  # Where to cut the graph if it is a long chain, or None.


@cython.final
cdef class PlanCache:
    cdef dict exact, families
    cdef list exact_keys, family_keys
    cdef unsigned long long state

    cdef Py_ssize_t random_index(self, Py_ssize_t count) noexcept
    cdef int insert(self, dict table, list keys, key, value) except -1
    cdef Binding find(self, Walker walker)
    cdef Family family(self, Engine engine, Walker walker)
    cdef Binding bind(self, Engine engine, Walker walker, Family family)
