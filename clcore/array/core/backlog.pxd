from clcore.array.core.engine cimport Engine
from clcore.array.core.walker cimport Slot
from clcore.runtime.arguments cimport Argument, Grid
from clcore.runtime.kernel cimport Kernel

cdef int awaited  # How many evaluations are in progress whose caller needs them to be enqueued.

cdef bint may_hold(Engine engine, const Slot *slots, Py_ssize_t count) except -1
cdef int hold(Engine engine, spec, Kernel kernel, const Grid *grid, Argument *frame, int count) except -1
cdef bint hold_upload(Engine engine, void *block, bytes data) except -1
