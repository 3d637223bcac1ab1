"""An engine's plans, in two levels, of which neither runs Python on a hit.

A graph that has been seen with its exact sizes has a binding. Otherwise its structure has a family of
executables, each for some ranges of sizes, and the one whose formulas accept the sizes is bound to them.
Every plan is made in the same way, so what the cache happens to hold never changes a result.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.string cimport memcmp

from clcore.array.core.backlog cimport may_hold

cdef enum:
    MOST_KEYS = 4096
    MOST_EXECUTABLES = 128  # In one family.


@cython.final
@cython.no_gc
cdef class Binding:
    """An executable, with the values of its formulas for one graph."""


@cython.final
cdef class Family:
    """The executables for one structure of graph, the most recently used first."""


@cython.final
cdef class PlanCache:
    def __cinit__(self):
        self.exact, self.families, self.exact_keys, self.family_keys = {}, {}, [], []

    cdef Py_ssize_t random_index(self, Py_ssize_t count) noexcept:
        """What to evict. If the oldest went, a cycle through slightly too many keys would never hit."""
        self.state = self.state * 6364136223846793005ULL + 1
        return (self.state >> 33) % count

    cdef int insert(self, dict table, list keys, key, value) except -1:
        cdef Py_ssize_t index
        if len(keys) < MOST_KEYS:
            keys.append(key)
        else:
            index = self.random_index(MOST_KEYS)
            table.pop(keys[index], None)
            keys[index] = key
        table[key] = value
        return 0

    cdef Binding find(self, Walker walker):
        """The binding for the walker's exact key, or None. Of two keys with one digest, the later is kept."""
        cdef Binding binding = <Binding>self.exact.get(walker.digest())
        cdef Py_ssize_t nbytes = walker.length * sizeof(Py_ssize_t)
        if binding is None or len(binding.key) != nbytes:
            return None
        return None if memcmp(PyBytes_AS_STRING(binding.key), walker.words, nbytes) else binding

    cdef Family family(self, Engine engine, Walker walker):
        key = walker.structure()
        cdef Family family = <Family>self.families.get(key)
        if family is None:
            family = Family.__new__(Family)
            family.executables, family.cuts = [], engine.chains.cuts(walker.decode())
            self.insert(self.families, self.family_keys, key, family)
        return family

    cdef Binding bind(self, Engine engine, Walker walker, Family family):
        """The binding for a graph whose family has just been looked up. It is kept under the exact key."""
        cdef Binding binding = Binding.__new__(Binding)
        cdef list executables = family.executables
        cdef Py_ssize_t index
        binding.key = PyBytes_FromStringAndSize(<char *>walker.words, walker.length * sizeof(Py_ssize_t))
        for index in range(len(executables)):
            binding.executable = <Executable>executables[index]
            binding.values = binding.executable.formulas.evaluate(walker.sizes)
            if binding.values is not None:
                if index:
                    executables.insert(0, executables.pop(index))
                break
        else:
            may_wait = may_hold(engine, walker.slots, walker.count)
            prepared = engine.planner.prepare(walker.decode(), walker.leaves(), may_wait)
            binding.executable = Executable(engine, *prepared)
            binding.values = binding.executable.formulas.evaluate(walker.sizes)
            if binding.values is not None:  # Otherwise its formulas overflow, and it serves this graph alone.
                if len(executables) == MOST_EXECUTABLES:
                    del executables[self.random_index(MOST_EXECUTABLES)]
                executables.insert(0, binding.executable)
        self.insert(self.exact, self.exact_keys, walker.digest(), binding)
        return binding
