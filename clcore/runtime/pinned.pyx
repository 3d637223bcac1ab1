"""Pinned host arrays, which a GPU reads and writes directly, at the full speed of its link."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo

from clcore.runtime.cl cimport (
    CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, cl_int, clcore_api,
)
from clcore.runtime.context cimport Context, as_context
from clcore.runtime.driver cimport check, process
from clcore.runtime.handle cimport alive, to_size
from clcore.runtime.memory cimport create_buffer
from clcore.runtime.sync.event_ref cimport EventRef, own_event
from clcore.runtime.sync.waiting cimport await_event

import math

import numpy as np

from clcore.runtime.geometry import as_extent


@cython.final
@cython.internal
cdef class PinnedBlock:
    """A buffer that stays mapped until its last NumPy view is gone, even if its context is released first."""

    cdef const clcore_api *api
    cdef void *queue  # It has a queue of its own, so that mapping waits for no other work.
    cdef void *memory
    cdef void *address
    cdef size_t nbytes

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, self.address, self.nbytes, False, flags)

    def __dealloc__(self):
        if process.detached:
            return
        with nogil:
            if self.address != NULL:
                self.api.clEnqueueUnmapMemObject(self.queue, self.memory, self.address, 0, NULL, NULL)
            if self.memory != NULL:
                self.api.clReleaseMemObject(self.memory)
            if self.queue != NULL:
                self.api.clReleaseCommandQueue(self.queue)


def pinned_empty(context, shape, dtype="float64"):
    """Like np.empty, in pinned memory. Allocating is slow, so keep the array and use it again."""
    cdef Context owner = as_context(context)
    cdef PinnedBlock block = PinnedBlock.__new__(PinnedBlock)
    cdef cl_int status
    shape, dtype = as_extent(shape, "shape"), np.dtype(dtype)
    if dtype.hasobject:
        raise TypeError(f"pinned memory cannot hold Python objects; got dtype {dtype}")
    cdef EventRef mapping = own_event(owner.api, NULL)
    block.api = owner.api
    block.nbytes = to_size(max(math.prod(shape) * dtype.itemsize, 1), "the size in bytes")
    cdef void *device = <void *><size_t>owner.members[0].int_ptr
    alive(owner)
    block.queue = owner.api.clCreateCommandQueue(owner.ptr, device, 0, &status)
    check(status, "clCreateCommandQueue")
    block.memory = create_buffer(owner, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, block.nbytes, NULL)
    with nogil:
        block.address = block.api.clEnqueueMapBuffer(
            block.queue, block.memory, False, CL_MAP_READ | CL_MAP_WRITE, 0, block.nbytes,
            0, NULL, &mapping.event, &status)
    check(status, "clEnqueueMapBuffer")
    check(await_event(block.api, mapping.event, block.queue, True), "clWaitForEvents")
    return np.ndarray(shape, dtype, block)


def is_pinned(host):
    while isinstance(host, np.ndarray):
        host = host.base
    return isinstance(host, PinnedBlock)
