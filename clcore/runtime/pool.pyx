"""A cache of device memory for one in-order queue, where the order of commands makes reuse safe."""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF

from clcore.runtime.cl cimport CL_MEM_READ_WRITE, cl_event, cl_int
from clcore.runtime.context cimport Context
from clcore.runtime.driver cimport check, process
from clcore.runtime.handle cimport POOL, alive, end_use, to_size
from clcore.runtime.memory cimport create_buffer
from clcore.runtime.queue cimport as_queue
from clcore.runtime.quirks.deferred_frees cimport flush_deferred_frees
from clcore.runtime.sync.event_ref cimport EventRef
from clcore.runtime.sync.keepalive cimport private_list
from clcore.runtime.sync.queue_uses cimport QueueUses

from clcore.runtime import log
from clcore.runtime.errors import OutOfMemoryError
from clcore.runtime.sync import held_launches


cdef extern from "clcore_python.h":
    ctypedef void (*destructor)(PyObject *) noexcept
    destructor clcore_replace_destructor(object type, destructor replacement)
    bint clcore_has_weak_references(PyObject *)
    int clcore_bit_length(size_t)
    void PyObject_GC_UnTrack(void *)
    void Py_SET_REFCNT(PyObject *, Py_ssize_t)

cdef dict held = held_launches.by_queue

# Eight bins for each power of two, so that at most an eighth of a block is wasted.
cdef enum:
    BIN_BITS = 3
    SMALLEST_BLOCK = 256
    UNLIMITED = 0
    SPARE_WRAPPERS = 64


cdef inline int bin_index(size_t nbytes) noexcept:
    cdef size_t last = max(nbytes, <size_t>SMALLEST_BLOCK) - 1
    cdef int shift = clcore_bit_length(last) - (BIN_BITS + 1)
    return (shift << BIN_BITS) + (last >> shift) - (1 << BIN_BITS)


cdef size_t checked_limit(value) except 0:
    cdef size_t limit = to_size(value, "limit")
    if limit == 0:
        raise ValueError("limit must be positive, or None")
    return limit


@cython.final
@cython.no_gc_clear
cdef class PooledBuffer(Buffer):
    """A Buffer whose memory returns to its pool."""

    cdef Pool pool
    cdef int index
    cdef bint reused
    cdef QueueUses queue_uses

    def __dealloc__(self):
        self.close()

    cdef inline bint is_plain(self) noexcept:
        """Whether closing it needs no driver, and so can neither raise nor let another thread in."""
        return self.queue_uses is None and (self.pool is None or self.pool.live)

    cdef int record_use(self, Handle queue) except -1:
        cdef cl_event marker = NULL
        cdef cl_int status
        cdef Queue home = self.pool.queue
        if self.queue_uses is None:
            self.queue_uses = QueueUses()
        if self.reused and home is not None and <size_t>queue.ptr not in self.queue_uses.queues:
            # The pool's own queue may still be working on the block's previous contents.
            held_launches.submit(home.state)
            check(self.api.clEnqueueMarkerWithWaitList(home.ptr, 0, NULL, &marker),
                  "clEnqueueMarkerWithWaitList")
            status = self.api.clFlush(home.ptr)
            status = status or self.api.clEnqueueBarrierWithWaitList(queue.ptr, 1, &marker, NULL)
            self.api.clReleaseEvent(marker)
            check(status, "clEnqueueBarrierWithWaitList")
            # The barrier gets a position of its own, or two queues' positions could depend on each other.
            (<Queue>queue).state.position += 1
            (<Queue>queue).state.add_dependency(home.state, home.state.position)
        self.queue_uses.note(queue)
        return 0

    cdef void drop(self) noexcept:
        cdef Pool pool = self.pool
        cdef size_t size = pool.bin_size(self.index)
        pool.used_bytes -= size
        pool.cached_bytes += size
        if self.aliased or not pool.live:
            pool.free_block(self.index, self.ptr)
        elif self.queue_uses is None:
            pool.store(self.index, self.ptr)
        else:
            try:
                pool.held_back.append((self.index, <size_t>self.ptr, self.queue_uses.markers()))
            except Exception:  # Without markers the block cannot be reused, but the driver can free it.
                pool.free_block(self.index, self.ptr)
            self.queue_uses = None
        if not self.aliased:  # A sub-buffer may yet call record_use().
            self.pool = None


# Creating and destroying the Python object is most of the cost of a cached allocation. So a freed buffer's
# object is kept, with one reference, and used again. The garbage collector does not track it, which is safe
# because it refers only to its pool and its context.
cdef PyObject *spare_wrappers[SPARE_WRAPPERS]
cdef int spare_count = 0


cdef void recycle(PyObject *wrapper) noexcept:
    global spare_count
    PyObject_GC_UnTrack(wrapper)
    if not ((<PooledBuffer>wrapper).aliased or clcore_has_weak_references(wrapper) or process.detached):
        Py_SET_REFCNT(wrapper, 1)
        if (<PooledBuffer>wrapper).is_plain():
            (<PooledBuffer>wrapper).close()
            if spare_count < SPARE_WRAPPERS:
                spare_wrappers[spare_count] = wrapper
                spare_count += 1
                return
        Py_SET_REFCNT(wrapper, 0)
    destroy(wrapper)


cdef destructor destroy = clcore_replace_destructor(PooledBuffer, recycle)


cdef inline PooledBuffer new_wrapper():
    global spare_count
    if spare_count == 0:
        return PooledBuffer.__new__(PooledBuffer)
    spare_count -= 1
    cdef PooledBuffer wrapper = <PooledBuffer>spare_wrappers[spare_count]
    Py_DECREF(wrapper)
    wrapper.reused = False
    return wrapper


@cython.final
@cython.no_gc_clear
cdef class Pool(Handle):
    """Pool(queue, limit=None)

    Hands out buffers, and keeps their memory when they are released. `limit` caps used plus cached bytes.
    """

    def __cinit__(self):
        self.kind = POOL
        self.held_back = private_list()

    def __init__(self, queue, limit=None):
        cdef Queue home = as_queue(queue)
        if home.out_of_order:
            raise ValueError("a Pool needs an in-order queue, since the order is what makes reuse safe")
        if limit is not None:
            self.ceiling = checked_limit(limit)
        self.capacity = home.device.global_mem_size
        self.max_block = (<Context>home.owner).max_alloc
        self.adopt(NULL, home.owner)
        self.queue = home
        home.in_use += 1

    def __dealloc__(self):
        self.close()

    @cython.binding(False)  # The interpreter calls a built-in method more directly.
    def allocate(self, nbytes, /):
        """allocate($self, nbytes, /)\n--\n\nA Buffer with undefined contents, from a cached block if any."""
        return self.take(to_size(nbytes, "nbytes"))

    cdef Buffer take(self, size_t nbytes):
        cdef PooledBuffer buffer = new_wrapper()
        alive(self)
        if nbytes == 0 or nbytes > self.max_block:
            return Buffer(self.owner, nbytes)  # This either needs no memory or raises.
        cdef int index = bin_index(nbytes)
        cdef size_t size = self.bin_size(index)
        cdef Bin *cached = &self.bins[index]
        cdef Handle owner = self.owner
        cdef void *block
        buffer.home_queue = self.queue.ptr
        if cached.count:
            cached.count -= 1
            block = cached.blocks[cached.count]
            self.cached_bytes -= size
            buffer.reused = True
        else:
            block = self.miss(index, size, &buffer.reused)
        self.used_bytes += size
        buffer.pool = self
        buffer.index = index
        buffer.nbytes = nbytes
        buffer.adopt(block, owner)
        return buffer

    cdef void *miss(self, int index, size_t size, bint *reused) except NULL:
        for position, (bin_number, block, markers) in enumerate(self.held_back):
            if bin_number == index and all([(<EventRef>ref).is_complete() for _, ref in markers]):
                del self.held_back[position]
                self.cached_bytes -= size
                reused[0] = True
                return <void *><size_t>block
        cdef size_t taken = self.used_bytes + self.reserved
        if self.ceiling != UNLIMITED and taken + size > self.ceiling:
            self.shrink(0)
            raise OutOfMemoryError(
                f"cannot allocate a block of {size} bytes: the pool's limit is {self.ceiling} bytes, "
                f"and {taken} are in use")
        cdef Context context = self.owner
        self.reserved += size
        self.in_use += 1
        try:
            if self.ceiling != UNLIMITED:
                self.shrink(self.ceiling - taken - size)
            alive(self)
            return create_buffer(context, CL_MEM_READ_WRITE | context.buffer_flags, size, NULL)
        finally:
            self.reserved -= size
            end_use(self)

    cdef size_t bin_size(self, int index) noexcept:
        cdef size_t leading = (1 << BIN_BITS) + (index & ((1 << BIN_BITS) - 1)) + 1
        return min(leading << (index >> BIN_BITS), self.max_block)

    cdef void store(self, int index, void *block) noexcept:
        cdef Bin *cached = &self.bins[index]
        cdef void **larger
        if cached.count == cached.room:
            larger = <void **>PyMem_Realloc(cached.blocks, (2 * cached.room + 8) * sizeof(void *))
            if larger == NULL:
                self.free_block(index, block)
                return
            cached.blocks, cached.room = larger, 2 * cached.room + 8
        cached.blocks[cached.count] = block
        cached.count += 1

    cdef void free_block(self, int index, void *block) noexcept:
        self.cached_bytes -= self.bin_size(index)
        if held and self.queue is not None and self.queue.state in held:
            held[self.queue.state].blocks.append(<size_t>block)
            return
        with nogil:
            self.api.clReleaseMemObject(block)

    cdef size_t shrink(self, size_t keep) noexcept:
        """Free cached blocks, the largest first, down to `keep` bytes. Returns the bytes freed."""
        cdef size_t freed = 0
        cdef int index
        cdef Bin *cached
        while self.held_back and self.cached_bytes > keep:
            index, block, _ = self.held_back.pop()
            freed += self.bin_size(index)
            self.free_block(index, <void *><size_t>block)
        for index in reversed(range(BIN_COUNT)):
            cached = &self.bins[index]
            while cached.count and self.cached_bytes > keep:
                cached.count -= 1
                freed += self.bin_size(index)
                self.free_block(index, cached.blocks[cached.count])
        if freed and process.log_memory:
            log.debug("memory", "a pool freed %d bytes", freed)
        return freed

    def trim(self, keep=0):
        """Give cached memory back to the driver, down to `keep` bytes. Returns the bytes freed."""
        alive(self)
        held_launches.submit(self.queue.state)
        cdef size_t freed = self.shrink(to_size(keep, "keep"))
        flush_deferred_frees(self.api)
        return freed

    def _reclaim(self):
        # The driver frees a block only once the commands that use it are complete.
        cdef Queue queue = self.queue
        if self.live and self.shrink(0) and queue.live and not process.pending_user_events:
            queue.drain()

    @property
    def limit(self):
        """The cap on used plus cached bytes, or None. Lowering it frees cached blocks."""
        return None if self.ceiling == UNLIMITED else self.ceiling

    @limit.setter
    def limit(self, value):
        alive(self)
        self.ceiling = UNLIMITED if value is None else checked_limit(value)
        if value is not None:
            self.shrink(self.ceiling - min(self.used_bytes, self.ceiling))

    @property
    def total_bytes(self):
        """The limit or, without one, the size of the device's memory."""
        return self.capacity if self.ceiling == UNLIMITED else self.ceiling

    @property
    def free_bytes(self):
        """What is left of total_bytes after used_bytes and cached_bytes."""
        return max(self.total_bytes - <object>self.used_bytes - <object>self.cached_bytes, 0)

    cdef void drop(self) noexcept:
        self.shrink(0)
        for index in range(BIN_COUNT):
            PyMem_Free(self.bins[index].blocks)
            self.bins[index] = Bin(NULL, 0, 0)
        if self.queue is not None:
            end_use(self.queue)
        self.queue = None

    cdef str describe(self):
        return f"with {self.used_bytes} bytes used and {self.cached_bytes} cached, of {self.total_bytes}"
