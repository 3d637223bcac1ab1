"""Shared virtual memory: an address that means the same to the host and to a kernel."""

cimport cython

from clcore.runtime.cl cimport (
    CL_MEM_READ_WRITE, CL_MEM_SVM_ATOMICS, CL_MEM_SVM_FINE_GRAIN_BUFFER, cl_ulong, clcore_api,
)
from clcore.runtime.context cimport Context, as_context, should_try
from clcore.runtime.driver cimport check, process
from clcore.runtime.handle cimport SVM_BLOCK, Handle, alive, to_size
from clcore.runtime.quirks.deferred_frees cimport free_svm, limit_deferred_frees

from clcore.runtime.enums import SvmCapabilities
from clcore.runtime.errors import OutOfMemoryError, UnsupportedError
from clcore.runtime.quirks import large_buffers


@cython.final
@cython.internal
cdef class Block:
    """The allocation itself. clSVMFree does not wait for commands, so commands and views hold this."""

    cdef const clcore_api *api
    cdef void *context
    cdef void *address
    cdef size_t nbytes

    def __dealloc__(self):
        if self.context != NULL and not process.detached:
            with nogil:
                free_svm(self.api, self.context, self.address, self.nbytes)


@cython.no_gc_clear
cdef class SVM(Storage):
    """SVM(context, nbytes, *, fine_grain=False, atomics=False)

    Shared virtual memory, whose address is `int_ptr`. Kernels and queues take it wherever they take a Buffer.
    """

    def __cinit__(self):
        self.kind = SVM_BLOCK

    def __init__(self, context, nbytes, *, bint fine_grain=False, bint atomics=False):
        cdef Context owner = as_context(context)
        cdef size_t size = to_size(nbytes, "nbytes")
        cdef cl_ulong flags = CL_MEM_READ_WRITE
        needed = SvmCapabilities.COARSE_GRAIN_BUFFER
        if fine_grain or atomics:
            flags, needed = flags | CL_MEM_SVM_FINE_GRAIN_BUFFER, SvmCapabilities.FINE_GRAIN_BUFFER
        if atomics:
            flags, needed = flags | CL_MEM_SVM_ATOMICS, SvmCapabilities.ATOMICS
        for device in owner.members:
            if device._api_version < (2, 0) or not device.svm_capabilities & needed:
                raise UnsupportedError(f"{device.name} does not support shared virtual memory: {needed.name}")
        if owner._quirks.uses_large_buffers:
            flags |= large_buffers.ALLOCATION_FLAG
        cdef Block block = Block.__new__(Block)
        limit_deferred_frees(owner.api, owner.ptr)
        alive(owner)
        check(owner.api.clRetainContext(owner.ptr), "clRetainContext")
        block.api, block.context, block.nbytes = owner.api, owner.ptr, size
        cdef int attempts = 0
        while 0 < size <= owner.max_alloc and should_try(&attempts, block.address == NULL, owner):
            block.address = owner.api.clSVMAlloc(owner.ptr, flags, size, 0)
        if size and block.address == NULL:
            raise OutOfMemoryError(
                f"cannot allocate {size} bytes of shared virtual memory; "
                f"the limit is {owner.max_alloc} bytes", None, "clSVMAlloc")
        self.adopt(block.address, owner)
        self.block = block
        self.nbytes = size
        self.fine_grain = fine_grain or atomics
        self.queue_uses = QueueUses()
        self.home_queue = <void *>self  # No queue has this address, so every use is recorded.

    def __dealloc__(self):
        self.close()

    cdef int record_use(self, Handle queue) except -1:
        self.queue_uses.note(queue)
        return 0

    cdef void drop(self) noexcept:
        if self.queue_uses is not None:
            self.queue_uses.hold(self.block)
        self.block = self.queue_uses = None
