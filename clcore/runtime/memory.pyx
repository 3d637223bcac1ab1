"""Buffers, sub-buffers and pipes."""

cimport cython

from clcore.runtime.cl cimport (
    CL_BUFFER_CREATE_TYPE_REGION, CL_INVALID_BUFFER_SIZE, CL_MEM_COPY_HOST_PTR,
    CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_MEM_READ_ONLY, CL_MEM_USE_HOST_PTR, CL_OUT_OF_HOST_MEMORY,
    CL_OUT_OF_RESOURCES, cl_int, cl_mem, clcore_api,
)
from clcore.runtime.context cimport as_context, children_of, should_try
from clcore.runtime.driver cimport check, failure, is_out_of_memory, process
from clcore.runtime.handle cimport BUFFER, IMAGE, PIPE, POOL, alive, end_use, to_size, wrapper_classes
from clcore.runtime.host cimport HostView, view_host
from clcore.runtime.quirks.deferred_frees cimport limit_deferred_frees, upload
from clcore.runtime.sync.keepalive cimport keep_with_memory, release_finished

from clcore.runtime import log
from clcore.runtime.enums import MemFlags, MemObjectType
from clcore.runtime.errors import OutOfMemoryError, UnsupportedError
from clcore.runtime.info import MemoryInfo, PipeInfo
from clcore.runtime.quirks import large_buffers
from clcore.runtime.status import Status

cdef cl_ulong HOST_CANNOT_WRITE = MemFlags.HOST_READ_ONLY | MemFlags.HOST_NO_ACCESS


@cython.no_gc_clear
cdef class Storage(Handle):
    """Memory that commands use: an OpenCL memory object, or shared virtual memory."""

    cdef int record_use(self, Handle queue) except -1:
        return 0

    @property
    def _root(self):
        """What identifies the memory, whichever part of it this is."""
        return self.int_ptr

    cdef str describe(self):
        return f"of {self.nbytes} bytes"


@cython.no_gc_clear
cdef class Memory(Storage, MemoryInfo):
    """A buffer, an image or a pipe."""

    def __cinit__(self):
        self.kind = BUFFER

    cdef int attach(self) except -1:
        found = self.type
        kind = BUFFER if found == MemObjectType.BUFFER else PIPE if found == MemObjectType.PIPE else IMAGE
        if kind != self.kind and type(self) is not Memory:
            raise TypeError(f"this is the handle of a {found.name}, not of a {type(self).__name__}")
        self.nbytes = self.size
        return 0

    @classmethod
    def _wrapping(cls, address):
        with Memory.from_int_ptr(address) as memory:
            if memory.type == MemObjectType.BUFFER:
                return Buffer.from_int_ptr(address)
        return wrapper_classes["Image"].from_int_ptr(address)

    def _query(self, str call, cl_uint code, Handle device=None, cl_uint index=0):
        if self.live and self.ptr == NULL:
            raise UnsupportedError("an empty buffer has no OpenCL object to ask")
        return Handle._query(self, call, code, device, index)


wrapper_classes["Memory"] = Memory


@cython.final
@cython.internal
cdef class Reference:
    """A reference to a memory object, which is released when this is destroyed."""

    cdef const clcore_api *api
    cdef cl_mem memory

    def __dealloc__(self):
        if not process.detached:
            with nogil:
                self.api.clReleaseMemObject(self.memory)


@cython.no_gc_clear
cdef class Buffer(Memory):
    """Buffer(context, nbytes, flags=MemFlags.READ_WRITE)

    Untyped device memory, with undefined contents at first. An empty one is a null pointer to a kernel.
    """

    def __init__(self, context, nbytes, flags=MemFlags.READ_WRITE):
        cdef Context owner = as_context(context)
        if type(nbytes) is MemFlags:  # In PyOpenCL's order the flags would pass for a small size.
            raise TypeError(f"Buffer() takes the size before the flags; got {nbytes!r} as the size")
        cdef cl_ulong bits = access_flags(flags) | owner.buffer_flags
        cdef size_t size = to_size(nbytes, "nbytes")
        self.adopt(create_buffer(owner, bits, size, NULL) if size else NULL, owner)
        self.nbytes = size

    def __dealloc__(self):
        self.close()

    @staticmethod
    def from_host(context, host, flags=MemFlags.READ_WRITE, *, bint copy=True):
        """A buffer that holds a copy of a host array or, with copy=False, uses the array's own memory."""
        cdef Context owner = as_context(context)
        cdef cl_ulong bits = access_flags(flags)
        cdef HostView data = view_host(host, not copy and not bits & CL_MEM_READ_ONLY)
        cdef Buffer self = Buffer.__new__(Buffer)
        self.nbytes = data.view.len
        if not self.nbytes:
            self.adopt(NULL, owner)
        elif not copy:
            self.adopt(create_buffer(owner, bits | CL_MEM_USE_HOST_PTR, self.nbytes, data.view.buf), owner)
            self.is_readonly = data.view.readonly
            keep_with_memory(self, data)
        elif owner._quirks.frees_synchronize and not bits & HOST_CANNOT_WRITE:
            create_and_upload(self, owner, bits | owner.buffer_flags, data)
        else:
            bits |= CL_MEM_COPY_HOST_PTR | owner.buffer_flags
            self.adopt(create_buffer(owner, bits, self.nbytes, data.view.buf), owner)
        return self

    @property
    def flags(self):
        """The MemFlags that the buffer was made with."""
        found = MemoryInfo.flags.__get__(self)
        return found | MemFlags.COPY_HOST_PTR if self.uploaded else found

    def sub_buffer(self, offset, nbytes=None):
        """A buffer over part of this one. The offset must be a multiple of the device's alignment."""
        alive(self)
        cdef size_t start = to_size(offset, "offset")
        cdef size_t rest = self.nbytes - min(start, self.nbytes)
        cdef size_t size = rest if nbytes is None else to_size(nbytes, "nbytes")
        if start + size > self.nbytes:
            raise ValueError(
                f"a sub-buffer of {size} bytes at offset {start} does not fit in {self.nbytes} bytes")
        alignment = max([device.mem_base_addr_align for device in self.context.devices]) // 8
        if start % alignment:
            raise ValueError(
                f"a sub-buffer's offset must be a multiple of the device's alignment, {alignment} bytes; "
                f"got {start}")
        cdef Buffer part = Buffer.__new__(Buffer)
        if size and self.context._quirks.frees_busy_sub_buffers:
            part.users = QueueUses()
        cdef void *created = NULL
        cdef cl_int status
        # OpenCL has no sub-buffer of a sub-buffer.
        cdef Buffer whole = self if self.whole is None else self.whole
        part.origin = self.origin + start
        part.nbytes = size
        cdef size_t[2] region = [part.origin, size]
        self.mark_aliased()  # From here on, no Python code may run, or a thread could release `whole`.
        part.home_queue, part.is_readonly, part.uploaded = whole.home_queue, whole.is_readonly, whole.uploaded
        if part.users is not None:
            part.home_queue = <void *>part  # No queue has this address, so every use is recorded.
        if size:
            created = self.api.clCreateSubBuffer(whole.ptr, 0, CL_BUFFER_CREATE_TYPE_REGION, region, &status)
            check(status, "clCreateSubBuffer")
        part.whole = whole
        whole.in_use += 1
        part.adopt(created, self.owner)
        return part

    cdef int attach(self) except -1:
        Memory.attach(self)
        self.whole = self.associated_memobject
        if self.whole is not None:
            self.whole.in_use += 1
        self.origin = self.offset
        return 0

    cdef int mark_aliased(self) except -1:
        alive(self)
        self.aliased = True
        return 0

    cdef int record_use(self, Handle queue) except -1:
        if self.users is not None:
            self.users.note(queue)
        return use_on(self.whole, queue) if self.whole is not None else 0

    cdef void drop(self) noexcept:
        cdef Reference last
        if self.users is None:
            Handle.drop(self)
        else:
            last = Reference.__new__(Reference)
            last.api, last.memory = self.api, self.ptr
            self.users.hold(last)
            self.users = None
        if self.whole is not None:
            end_use(self.whole)
            self.whole = None

    def release(self):
        """Free this object now. Commands that are already enqueued keep the memory until they end."""
        Handle.release(self)
        release_finished()

    @property
    def _root(self):
        alive(self)
        return <size_t>(self if self.whole is None else self.whole).ptr

    @property
    def _origin(self):
        """The byte of the root buffer at which this one starts."""
        return self.origin

    def _share_root(self, Handle queue not None):
        """A new handle to the root buffer, for use on a queue. It outlives the release of this one."""
        self.mark_aliased()
        use_on(self, queue)
        cdef Buffer root = self if self.whole is None else self.whole
        cdef Buffer shared = Buffer.from_int_ptr(self._root)
        shared.nbytes, shared.is_readonly, shared.uploaded = root.nbytes, root.is_readonly, root.uploaded
        return shared


@cython.no_gc_clear
cdef class Pipe(Memory, PipeInfo):
    """Pipe(context, packet_size, max_packets)

    A queue of packets from one kernel to another.
    """

    def __cinit__(self):
        self.kind = PIPE

    def __init__(self, context, packet_size, max_packets):
        cdef Context owner = as_context(context)
        cdef cl_int status
        for device in owner.members:
            if device._api_version < (2, 0) or not device.max_pipe_args:
                raise UnsupportedError(f"{device.name} does not support pipes")
        size, count = to_size(packet_size, "packet_size"), to_size(max_packets, "max_packets")
        if not (0 < size < 1 << 32 and 0 < count < 1 << 32):
            raise ValueError(f"a pipe cannot have {count} packets of {size} bytes")
        alive(owner)
        cdef void *created = owner.api.clCreatePipe(owner.ptr, 0, size, count, NULL, &status)
        check(status, "clCreatePipe")
        self.adopt(created, owner)
        self.nbytes = size * count

    cdef int attach(self) except -1:
        Memory.attach(self)
        self.nbytes = self.packet_size * self.max_packets
        return 0


cdef cl_ulong access_flags(flags) except? 0:
    cdef cl_ulong bits = to_size(flags, "flags")
    if bits & (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR):
        raise ValueError("flags must not hold USE_HOST_PTR or COPY_HOST_PTR; use from_host()")
    return bits


cdef void *create_buffer(Context context, cl_ulong flags, size_t nbytes, void *host) except NULL:
    """Every buffer is allocated here. A GPU's driver allocates at first use, so commands retry too."""
    if nbytes > context.max_alloc:
        raise OutOfMemoryError(
            f"cannot allocate {nbytes} bytes: the device's limit for one buffer is {context.max_alloc} bytes"
            f"{large_buffers.advice(context._quirks)}", CL_INVALID_BUFFER_SIZE, "clCreateBuffer")
    if context._quirks.uses_large_buffers:
        flags |= large_buffers.ALLOCATION_FLAG
    cdef cl_mem created = NULL
    limit_deferred_frees(context.api, context.ptr)
    cdef cl_int status = 0
    cdef int attempts = 0
    while should_try(&attempts, is_exhausted(status), context):
        alive(context)
        context.in_use += 1
        with nogil:
            created = context.api.clCreateBuffer(context.ptr, flags, nbytes, host, &status)
        end_use(context)
    if is_exhausted(status):
        pooled = sum([pool.used_bytes for pool in children_of(context, POOL)])
        error = OutOfMemoryError(
            f"cannot allocate {nbytes} bytes ({Status(status).name}): the device has "
            f"{context.members[0].global_mem_size} bytes, and {pooled} are in use from pools",
            status, "clCreateBuffer")
        log.logger().error("%s", str(error))
        raise error
    if status:
        raise failure(status, "clCreateBuffer", f"The size was {nbytes} and the flags {MemFlags(flags)!r}.")
    if process.log_memory:
        log.debug("memory", "allocated %d bytes", nbytes)
    return created


cdef create_and_upload(Buffer buffer, Context context, cl_ulong flags, HostView data):
    buffer.adopt(create_buffer(context, flags, buffer.nbytes, NULL), context)
    buffer.uploaded = True
    cdef cl_int status = 0
    cdef int attempts = 0
    while should_try(&attempts, is_out_of_memory(status), context):
        status = upload(buffer, context.members[0], data)
    if status:
        buffer.close()
        raise failure(status, "clEnqueueWriteBuffer", f"The buffer has {buffer.nbytes} bytes.")


cdef bint is_exhausted(cl_int status) noexcept:
    return status in (CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES, CL_OUT_OF_HOST_MEMORY)
