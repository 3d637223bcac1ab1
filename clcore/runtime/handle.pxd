from cpython.object cimport PyObject

from clcore.runtime.cl cimport cl_int, cl_uint, clcore_api
from clcore.runtime.driver cimport process

ctypedef cl_int (*InfoCall)(void *, cl_uint, size_t, void *, size_t *) noexcept nogil

# The rows of KINDS in handle.pyx.
cdef enum Kind:
    PLATFORM, DEVICE, CONTEXT, QUEUE, BUFFER, IMAGE, PIPE, SAMPLER, PROGRAM, KERNEL, EVENT
    SVM_BLOCK, MAPPING, POOL, RECORDING, KIND_COUNT

ctypedef struct Counters:
    Py_ssize_t live[<int>KIND_COUNT]
    unsigned long long launches, builds, host_copies, host_ops, device_ops

cdef Counters counters
# The classes that an info query may return, by name. Their modules import this one, so they register here.
cdef dict wrapper_classes


cdef class Handle:
    cdef void *ptr
    cdef const clcore_api *api
    cdef void *context_ptr
    cdef Kind kind
    cdef bint live  # It has been made, and not yet released.
    cdef bint permanent  # A platform or a whole device, which OpenCL never frees.
    cdef int in_use  # How many calls and dependent objects need the driver's handle to stay valid.
    cdef bint release_pending  # It was released while in use, so the last end_use() drops it.
    cdef Handle owner
    # The owner's list of children, in borrowed references, so that it keeps none of them alive.
    cdef PyObject *parent
    cdef PyObject *newest_child
    cdef PyObject *older
    cdef PyObject *newer
    cdef object __weakref__

    cdef int adopt(self, void *ptr, Handle owner) except -1
    cdef int attach(self) except -1
    cdef void close(self) noexcept
    cdef void drop(self) noexcept
    cdef int refuse(self) except -1
    cdef str describe(self)


cdef inline int alive(Handle handle) except -1:
    if not handle.live or process.forked:
        handle.refuse()
    return 0


cdef inline void end_use(Handle handle) noexcept:
    handle.in_use -= 1
    if handle.in_use == 0 and handle.release_pending and not process.detached:
        handle.release_pending = False
        handle.drop()


cdef size_t to_size(value, str what) except? 0
cdef int same_context(Handle handle, Handle other, str role) except -1
