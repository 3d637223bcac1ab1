"""Device memory as a NumPy array.

A NumPy view cannot be invalidated, so the memory under one must stay valid after the unmapping. Where the
mapped address is known to be the memory's own (a buffer over a host array, fine-grain SVM, some CPU
runtimes), views keep that memory alive. Elsewhere a driver may map a temporary copy and then free it, so
clcore makes that copy.
"""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo

from clcore.runtime.cl cimport (
    CL_MAP_READ, CL_MAP_WRITE, CL_MAP_WRITE_INVALIDATE_REGION, CL_MEM_USE_HOST_PTR, cl_event, cl_int,
    cl_ulong,
)
from clcore.runtime.command cimport Command, begin
from clcore.runtime.driver cimport check, process
from clcore.runtime.handle cimport MAPPING, SVM_BLOCK, Handle, alive, to_size
from clcore.runtime.host cimport HostView, view_host
from clcore.runtime.memory cimport Buffer, Storage
from clcore.runtime.svm cimport SVM
from clcore.runtime.sync.event_ref cimport EventRef, own_event
from clcore.runtime.sync.keepalive cimport keep_until
from clcore.runtime.sync.queue_state cimport QueueBase, QueueState
from clcore.runtime.transfer cimport as_linear, enqueue_transfer, host_span, transfer_call

import math
import weakref

import numpy as np

from clcore.runtime.errors import Error
from clcore.runtime.geometry import as_extent

cdef dict MODES = {"r": CL_MAP_READ, "rw": CL_MAP_READ | CL_MAP_WRITE, "w": CL_MAP_WRITE_INVALIDATE_REGION}


@cython.final
@cython.no_gc_clear
cdef class Mapping(Handle):
    """The result of Queue.map(). A `with` block gives its array, and hands the memory back at its end."""

    cdef Command command  # Keeps the queue and the memory usable until the unmapping.
    cdef Storage memory
    cdef size_t offset, nbytes
    cdef bint writable, mapped
    cdef bint is_private  # No view outlives the mapping.
    cdef object shape, dtype, latest_array
    # What keeps `ptr` valid: one of these, or nothing if there are no bytes.
    cdef HostView copy
    cdef void *retained
    cdef object svm_block

    def __cinit__(self):
        self.kind = MAPPING

    def __dealloc__(self):
        self.close()
        if self.retained != NULL and not process.detached:
            self.api.clReleaseMemObject(self.retained)

    def __getbuffer__(self, Py_buffer *view, int flags):
        PyBuffer_FillInfo(view, self, self.ptr, self.nbytes, not (self.writable and self.live), flags)

    @property
    def array(self):
        """The memory. It turns read-only at release(), and then no longer follows the device."""
        alive(self)
        array = self.latest_array() if self.latest_array is not None else None
        if array is None:
            array = np.ndarray(self.shape, self.dtype, self)
            self.latest_array = weakref.ref(array)
        return array

    def __enter__(self):
        return self.array

    def release(self):
        """Hand the memory back to the device, and wait until it has it."""
        cdef QueueState state = self.command.queue.state if self.live else None
        cdef EventRef ref
        try:
            ref = self.unmap() if self.live and not process.forked else None
        finally:
            self.close()
        if ref is not None:
            state.wait(ref.api, ref.event, NULL, state.position)

    cdef void drop(self) noexcept:
        array = self.latest_array() if self.latest_array is not None else None
        if array is not None:
            array.flags.writeable = False
        try:
            self.unmap()
        except Error:  # It has been logged, and a destructor cannot raise.
            pass
        self.command = self.memory = None

    cdef EventRef unmap(self):
        if not self.mapped:
            return None
        self.mapped = False
        cdef QueueBase queue = self.command.queue
        cdef Storage memory = self.memory
        cdef Command _held = self.command  # Another thread may release the mapping during the calls below.
        queue.state.position += 1
        cdef EventRef ref = own_event(self.api, NULL)
        cdef cl_event *event = &ref.event
        if self.copy is not None:
            check(enqueue_transfer(queue, memory, True, self.offset, self.nbytes, self.ptr, 0, NULL, event),
                  transfer_call(memory, True))
            keep_until(queue.ptr, ref, self.copy)
        elif self.memory.kind == SVM_BLOCK:
            check(self.api.clEnqueueSVMUnmap(queue.ptr, self.ptr, 0, NULL, event), "clEnqueueSVMUnmap")
        else:
            check(self.api.clEnqueueUnmapMemObject(queue.ptr, self.memory.ptr, self.ptr, 0, NULL, event),
                  "clEnqueueUnmapMemObject")
        check(self.api.clFlush(queue.ptr), "clFlush")
        return ref

    cdef void *map_in_place(self, cl_ulong flags) except NULL:
        cdef Command command = self.command
        cdef void *address = <char *>self.memory.ptr + self.offset
        cdef cl_int status = 0
        if self.memory.kind == SVM_BLOCK:
            self.svm_block = (<SVM>self.memory).block
            status = self.api.clEnqueueSVMMap(
                command.queue.ptr, False, flags, address, self.nbytes,
                command.count, command.waits, &command.event)
            check(status, "clEnqueueSVMMap")
        else:
            if not self.is_private:
                (<Buffer>self.memory).mark_aliased()
            check(self.api.clRetainMemObject(self.memory.ptr), "clRetainMemObject")
            self.retained = self.memory.ptr
            while command.tries(status):
                address = self.api.clEnqueueMapBuffer(
                    command.queue.ptr, self.memory.ptr, False, flags, self.offset, self.nbytes,
                    command.count, command.waits, &command.event, &status)
            check(status, "clEnqueueMapBuffer")
        self.mapped = True
        return address

    cdef str describe(self):
        return f"of {self.dtype} {self.shape}"


def map_memory(
    Handle queue, memory, dtype, shape, mode, offset, wait_for, bint in_place, bint is_private=False
):
    cdef Mapping self = Mapping.__new__(Mapping)
    self.is_private = is_private
    if mode not in MODES:
        raise ValueError(f"mode must be 'r', 'w' or 'rw'; got {mode!r}")
    self.dtype = np.dtype(dtype)
    if self.dtype.hasobject or not self.dtype.itemsize:
        raise TypeError(f"device memory cannot be viewed as dtype {self.dtype}")
    self.memory = as_linear(memory, "the memory to map")
    # Releasing the context from another thread clears the attribute, perhaps in the middle of the wait.
    cdef Command command = begin(queue, wait_for)
    self.command = command
    command.use(self.memory, "the memory to map", mode != "r")
    if shape is None:
        rest = self.memory.nbytes - min(to_size(offset, "offset"), self.memory.nbytes)
        shape, extra = divmod(rest, self.dtype.itemsize)
        if extra:
            raise ValueError(f"{rest} bytes are not a whole number of {self.dtype} items")
    self.shape = as_extent(shape, "shape")
    self.nbytes = to_size(math.prod(self.shape) * self.dtype.itemsize, "the size in bytes")
    self.offset = host_span(self.memory, self.nbytes, offset)
    self.writable = mode != "r"
    self.api = queue.api
    if self.nbytes and (in_place or is_host_memory(self.memory)):
        self.adopt(self.map_in_place(MODES[mode]), command.context)
        command.end(0, "clEnqueueMapBuffer", True)
        return self
    host = np.empty(self.nbytes, np.uint8)
    command.skip(True)
    if mode != "w":
        queue.read(memory, host, offset=self.offset)
    self.copy = view_host(host, True)
    self.mapped = self.writable and self.nbytes
    self.adopt(self.copy.view.buf, command.context)
    return self


def write_converted(Handle queue, Buffer buffer, host, dtype):
    """Fill a buffer with an array's values, in C order and in this dtype, and wait for that."""
    if (host.dtype == dtype and host.flags.c_contiguous) or not queue.device._shares_memory:
        queue.write(buffer, np.asarray(host, dtype, order="C"))
        return
    # Converting straight into the buffer saves a copy.
    with map_memory(queue, buffer, dtype, None, "w", 0, None, True, True) as target:
        np.copyto(target.reshape(host.shape), host, "unsafe")


cdef bint is_host_memory(Storage memory) except -1:
    return (<SVM>memory).fine_grain if memory.kind == SVM_BLOCK else bool(memory.flags & CL_MEM_USE_HOST_PTR)
