"""Finds the specialization for a call's arguments. Python runs only to make a new one."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.number cimport PyNumber_Index
from libc.string cimport memcmp

from clcore.array.core.engine cimport Engine
from clcore.lang.core.keys cimport NARROW_BOUND, Key, append, describe, fetch, flatten
from clcore.lang.core.launcher cimport Launcher

import numpy as np

from clcore.lang.core import launcher

cdef object REFUSED = launcher.REFUSED, UNMET = launcher.UNMET, ndarray = np.ndarray, memmap = np.memmap

cdef enum:
    MOST_SPECIALIZATIONS = 256


cdef class Dispatcher:
    """A subclass has the methods _specialize, _stage and _bind of programs.Compiled."""

    cdef dict table
    cdef bytes last_key
    cdef Launcher last
    cdef public Py_ssize_t _arity

    def __cinit__(self):
        self.table, self.last_key = {}, b""

    cdef object call(self, tuple arguments, int rank, const long long *size):
        cdef Key key
        cdef Launcher found
        cdef Engine engine
        cdef tuple values = arguments, captures = ()
        cdef bint may_assume = True
        cdef int axis
        while True:
            key.size, key.is_narrow = 0, True
            for axis in range(rank):
                key.is_narrow &= size[axis] < NARROW_BOUND // 2
            append(&key, &rank, sizeof(rank))
            append(&key, &may_assume, sizeof(may_assume))
            leaves = originals = flatten(values, &key)
            staged = None
            for leaf in originals:
                if type(leaf) is ndarray or type(leaf) is memmap:
                    staged = self._stage(originals)
                    leaves = staged.leaves
                    break
            engine = describe(leaves, &key)
            found = self.last
            if len(self.last_key) != key.size or memcmp(PyBytes_AS_STRING(self.last_key), key.data, key.size):
                found = self.table.get(key.data[:key.size])
            if found is None or not found.guards.hold():
                sizes = [size[axis] for axis in range(rank)]
                found = Launcher(
                    self._specialize(values, leaves, captures, engine, sizes, key.is_narrow, may_assume))
                if len(self.table) >= MOST_SPECIALIZATIONS:
                    self.table.clear()
                self.table[key.data[:key.size]] = found
            if found is not self.last:
                self.last_key, self.last = key.data[:key.size], found
            if found.captures:  # The function reads these values too, and their types are part of the key.
                captures = found.captures
                values = arguments + tuple([fetch(holder, name) for holder, name in captures])
                continue
            result = found.run(leaves, size, originals) if staged is None else run_staged(found, staged, size)
            if result is UNMET:
                may_assume = False
            elif result is REFUSED:
                self.table.pop(key.data[:key.size], None)
                self.last_key = b""
            else:
                return result

    @property
    def _latest(self):
        """The Program of the latest call, or None."""
        return None if self.last is None else self.last.program


cdef object run_staged(Launcher found, staged, const long long *size):
    result = None
    try:
        result = found.run(staged.leaves, size, staged.originals)
        return result
    finally:
        if result is not launcher.ON_HOST and result is not REFUSED and result is not UNMET:
            staged.write_back(found.engine, found.written)


cdef class LoopDispatcher(Dispatcher):
    def __call__(self, *arguments):
        return self.call(arguments, 0, NULL)


cdef class KernelDispatcher(Dispatcher):
    def __getitem__(self, size):
        cdef Launch launch = Launch.__new__(Launch)
        cdef int axis
        launch.kernel = self
        sizes = size if isinstance(size, (tuple, list)) else None
        launch.rank = 1 if sizes is None else min(len(sizes), 4)
        try:
            if not 1 <= launch.rank <= 3:
                raise TypeError
            for axis in range(launch.rank):
                launch.size[axis] = PyNumber_Index(size if sizes is None else sizes[axis])
                if launch.size[axis] < 0:
                    raise ValueError(f"the size of {self.__name__}[size] must not be negative; got {size!r}")
        except TypeError:
            raise TypeError(f"{self.__name__}[size] takes one to three integers; got {size!r}") from None
        return launch


@cython.final
@cython.freelist(4)
cdef class Launch:
    """A kernel with its size. Calling it enqueues the kernel, and does not wait."""

    cdef KernelDispatcher kernel
    cdef int rank
    cdef long long[3] size

    def __call__(self, *arguments, **keywords):
        if keywords or len(arguments) != self.kernel._arity:
            arguments = self.kernel._bind(arguments, keywords)
        self.kernel.call(arguments, self.rank, self.size)
