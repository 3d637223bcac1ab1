"""The copies that numpy.asarray() makes of an array, watched so that a write to one is never lost unnoticed.

Code that is written for NumPy takes such a copy for the array itself. So each copy's memory is handed to an
allocator of ours, which hears when NumPy drops it, and a checksum tells whether it was changed. A change then
either goes back to the device before the array's next use, or is reported in a warning.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from clcore.array.core.checksum cimport checksum_of
from clcore.array.core.engine cimport DTYPES
from clcore.array.core.foreign cimport calling_module
from clcore.array.core.strided cimport Strided, as_tuple, holder, storage, take_back_host_writes
from clcore.array.core.writes cimport assign_array

import atexit
import threading
import warnings
from weakref import ref

import numpy as np

from clcore.array.core.exchange import download, upload
from clcore.array.core.hooks import slow_paths


cdef extern from *:
    """
    #define NPY_TARGET_VERSION NPY_2_0_API_VERSION
    #define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
    #include <numpy/ndarrayobject.h>
    """
    ctypedef struct PyDataMemAllocator:
        void *ctx
        void *(*malloc)(void *ctx, size_t size) noexcept
        void *(*calloc)(void *ctx, size_t count, size_t itemsize) noexcept
        void *(*realloc)(void *ctx, void *data, size_t size) noexcept
        void (*free)(void *ctx, void *data, size_t size) noexcept

    ctypedef struct PyDataMem_Handler:
        PyDataMemAllocator allocator

    ctypedef struct PyArrayObject

    ctypedef struct PyArrayObject_fields:
        PyObject *mem_handler

    int PyArray_ImportNumPyAPI() except -1
    void *PyArray_DATA(PyArrayObject *array)
    PyObject *PyArray_HANDLER(PyArrayObject *array)
    size_t PyArray_NBYTES(PyArrayObject *array)
    void PyErr_Fetch(PyObject **kind, PyObject **value, PyObject **traceback)
    void PyErr_Restore(PyObject *kind, PyObject *value, PyObject *traceback)

PyArray_ImportNumPyAPI()
cdef const char *HANDLER = "mem_handler"  # The name that NumPy asks of an allocator's capsule.

# Each use of an array costs a pass over the copies that it takes back. A copy that many uses in a row have
# found unchanged is evidently an input, and from then on a change to it is only reported.
cdef enum:
    FEWEST_IDLE_CHECKS = 8
    MOST_IDLE_CHECKS = 1024
    IDLE_BYTES = 64 << 20  # What the checks of one small copy may read in all.
# These fill arrays through numpy.asarray(), as with `output=`. What they write is always taken back.
cdef tuple WRITING_LIBRARIES = ("scipy.ndimage.", "skimage.")
cdef set live = set()  # The copies that NumPy still has.
cdef object lock = threading.RLock()


@cython.final
@cython.no_gc
cdef class Snapshot:
    """One copy on the host. Its memory outlives the NumPy array until its changes have been taken back."""

    cdef PyDataMem_Handler handler
    cdef object first_handler  # The capsule of the allocator that gave the memory. Ours passes calls to it.
    cdef PyDataMemAllocator *first
    cdef char *data
    cdef size_t nbytes
    cdef uint64_t checksum
    cdef object owner  # A weak reference to the array that has the storage. None if nothing is watched.
    cdef tuple view  # The arguments of _view() for the part that was copied.
    cdef int checks_left  # 0 if a change is only reported.
    cdef bint is_dropped
    cdef object original  # The values as they were last seen, once the array too has been written.

    def __dealloc__(self):
        if self.data != NULL:
            self.first.free(self.first.ctx, self.data, self.nbytes)

    cdef bint has_changed(self) noexcept:
        return checksum_of(self.data, self.nbytes) != self.checksum

    cdef void renew_checks(self) noexcept:
        cdef size_t checks = FEWEST_IDLE_CHECKS + IDLE_BYTES // (self.nbytes + 1)
        self.checks_left = <int>min(checks, <size_t>MOST_IDLE_CHECKS)

    cdef object values(self):
        """A new NumPy array with what the memory holds now."""
        host = np.empty(self.view[0], self.view[3])
        memcpy(PyArray_DATA(<PyArrayObject *>host), self.data, self.nbytes)
        return host

    cdef void on_drop(self) noexcept:
        if self not in live:
            return
        live.remove(self)
        cdef Strided owner = None if self.owner is None else self.owner()
        if owner is None or not self.has_changed():
            self.owner = None
            if self.checks_left and owner is not None and owner._host_copies is not None:
                (<Snapshots>owner._host_copies).discard(self, owner)
        elif not self.checks_left:
            self.owner = None
            warnings.warn(
                f"a NumPy copy of a clcore array of shape {self.view[0]} was changed and then dropped, so "
                "the array did not change. numpy.asarray() of a device array is a copy: assign it back with "
                "`array[...] = copy`, or give the library a NumPy array to write to. For a private copy, use "
                "clcore.array.to_numpy() or numpy.array()", stacklevel=1)
        self.is_dropped = True

    cdef int take_back(self, Strided owner) except -1:
        cdef Strided target = owner._view(*self.view)
        values = merged = self.values()
        if self.original is not None:  # Only the changed elements may replace what the array has now.
            raw = f"V{target.itemsize}"
            merged = download(target)
            np.copyto(merged, values, where=values.view(raw) != self.original.view(raw))
            self.original = values
        assign_array(target, upload(storage(owner).engine, merged))
        self.checksum = checksum_of(<char *>PyArray_DATA(<PyArrayObject *>values), self.nbytes)
        return 0


@cython.final
cdef class Snapshots:
    """The copies whose changes an array takes back. The array calls this before each use."""

    cdef list copies
    cdef bint is_busy  # Taking a copy back is itself a use of the array.

    cdef void discard(self, Snapshot copy, Strided owner) noexcept:
        self.copies = [each for each in self.copies if each is not copy]
        if not self.copies and owner._host_copies is self:
            owner._host_copies = None

    cdef int update(self, Snapshot copy, bint will_write) except -1:
        cdef Strided owner = None if copy.owner is None else copy.owner()
        cdef bint was_dropped = copy.is_dropped
        if owner is None:
            return 0
        if copy.has_changed():
            self.keep_originals(copy)
            stays_blank = owner._is_blank and copy.nbytes < owner.nbytes  # It is being filled piece by piece.
            copy.take_back(owner)
            owner._is_blank = stays_blank
            copy.renew_checks()
        elif not copy.is_dropped:
            copy.checks_left -= 1
        if was_dropped or not copy.checks_left:
            self.discard(copy, owner)
        elif will_write and copy.original is None:
            copy.original = copy.values()
        return 0

    cdef int keep_originals(self, Snapshot writer) except -1:
        """Before one copy is taken back, note what the others were made from."""
        cdef Snapshot copy
        for copy in self.copies:
            if copy is not writer and copy.original is None and copy.owner is not None:
                copy.original = download(copy.owner()._view(*copy.view))
        return 0

    def __call__(self, bint will_write):
        with lock:
            if self.is_busy:
                return
            self.is_busy = True
            try:
                for copy in self.copies:
                    self.update(copy, will_write)
            finally:
                self.is_busy = False


cdef void *allocate(void *context, size_t size) noexcept:
    return (<Snapshot>context).first.malloc((<Snapshot>context).first.ctx, size)


cdef void *allocate_zeros(void *context, size_t count, size_t itemsize) noexcept:
    return (<Snapshot>context).first.calloc((<Snapshot>context).first.ctx, count, itemsize)


cdef void *reallocate(void *context, void *data, size_t size) noexcept:
    cdef Snapshot copy = <Snapshot>context
    if data == copy.data:  # A resized copy no longer stands for the array.
        copy.owner, copy.data = None, NULL
    return copy.first.realloc(copy.first.ctx, data, size)


cdef void release(void *context, void *data, size_t size) noexcept:
    cdef PyObject *kind
    cdef PyObject *value
    cdef PyObject *traceback
    if data != (<Snapshot>context).data:
        (<Snapshot>context).first.free((<Snapshot>context).first.ctx, data, size)
        return
    PyErr_Fetch(&kind, &value, &traceback)  # An exception that is on its way up may be what drops the copy.
    (<Snapshot>context).on_drop()
    PyErr_Restore(kind, value, traceback)


cdef Snapshot snapshot_in(capsule):
    return <Snapshot>(<PyDataMem_Handler *>PyCapsule_GetPointer(capsule, HANDLER)).allocator.ctx


cdef void drop_capsule(capsule) noexcept:
    Py_DECREF(snapshot_in(capsule))


cpdef snapshot(Strided array, bint takes_back, bint if_blank=False):
    """A new NumPy array with the values. Changes to it are taken back by the array, or else reported.

    With `if_blank`, they are taken back if the array is still waiting to be filled.
    """
    cdef Snapshot copy = Snapshot.__new__(Snapshot)
    cdef Strided owner = holder(array)
    cdef Snapshots watched
    dtype = DTYPES[array.code]
    copy.view = as_tuple(array.rank, array.extents), as_tuple(array.rank, array.steps), array._offset, dtype
    host = download(array)
    # Setting NumPy's current allocator for one array would cost more than all the rest of a small copy.
    cdef PyArrayObject_fields *fields = <PyArrayObject_fields *>host
    copy.first_handler = <object>fields.mem_handler
    cdef PyDataMem_Handler *first = <PyDataMem_Handler *>PyCapsule_GetPointer(copy.first_handler, HANDLER)
    copy.handler, copy.first = first[0], &first.allocator
    copy.handler.allocator = PyDataMemAllocator(<void *>copy, allocate, allocate_zeros, reallocate, release)
    capsule = PyCapsule_New(&copy.handler, HANDLER, drop_capsule)
    Py_INCREF(copy)
    Py_INCREF(capsule)
    fields.mem_handler = <PyObject *>capsule
    Py_DECREF(copy.first_handler)
    copy.data = <char *>PyArray_DATA(<PyArrayObject *>host)
    copy.nbytes = PyArray_NBYTES(<PyArrayObject *>host)
    copy.checksum = checksum_of(copy.data, copy.nbytes)
    copy.owner = ref(owner)
    live.add(copy)
    if not (takes_back or owner._is_blank or owner._host_copies) or not array._writeable & owner._writeable:
        return host
    with lock:
        if not (takes_back or (if_blank and owner._is_blank)):
            return host
        copy.renew_checks()
        watched = Snapshots.__new__(Snapshots)
        watched.copies = []
        if owner._host_copies is None:
            owner._host_copies = watched
        watched = <Snapshots>owner._host_copies
        watched.copies = watched.copies + [copy]
    return host


def as_numpy(Strided array not None, dtype=None, copy=None):
    """The copy for numpy.asarray() and numpy.array(). It is watched where NumPy would have made no copy."""
    if copy is False:
        raise ValueError("an array on an OpenCL device reaches NumPy only as a copy, but copy=False")
    slow_paths.check_allowed(array, "converting to NumPy")
    if copy or array._is_scalar or not (dtype is None or np.dtype(dtype) == array.dtype):
        return np.asarray(download(array), dtype)
    # f2py names a dtype, and uses the copy as scratch memory. That must not reach a blank array.
    return snapshot(array, calling_module().startswith(WRITING_LIBRARIES), dtype is None)


def buffer_for(Strided array not None, bint is_writable):
    """The copy that stands for an array in the buffer protocol, as for Cython's typed memoryviews."""
    slow_paths.check_allowed(array, "a buffer on the host")
    if array._is_scalar:
        return download(array)
    host = snapshot(array, is_writable or calling_module().startswith(WRITING_LIBRARIES))
    host.flags.writeable = array._writeable
    return host


@atexit.register
def report_at_exit():
    """A copy in a global variable is dropped too late for a warning."""
    for copy in list(live):
        (<Snapshot>copy).on_drop()


def take_back(Strided array not None):
    """Bring in the changes to an array's copies now, and not only at its next use."""
    take_back_host_writes(array, False)


cdef Snapshot copy_behind(host, Strided array):
    """The watched copy of an array's storage that a NumPy array is, or is a view of, or else None."""
    cdef PyObject *capsule = NULL
    cdef PyDataMem_Handler *handler
    host = host if host.base is None else host.base
    if type(host) is np.ndarray:
        capsule = PyArray_HANDLER(<PyArrayObject *>host)
    if capsule == NULL:
        return None
    handler = <PyDataMem_Handler *>PyCapsule_GetPointer(<object>capsule, HANDLER)
    cdef Snapshot copy = <Snapshot>handler.allocator.ctx if handler.allocator.free == release else None
    return copy if copy is not None and copy.owner is not None and copy.owner() is holder(array) else None


def is_copy_of(host, array):
    """Whether the one is NumPy's watched copy of the other, and so stands for it."""
    return type(host) is np.ndarray and isinstance(array, Strided) and copy_behind(host, array) is not None


def forget(Strided array not None, host):
    """The user assigns a NumPy array to a device array. If it is that array's copy, nothing is lost."""
    cdef Snapshot copy = copy_behind(host, array)
    if copy is not None and not copy.checks_left:
        copy.owner = None
