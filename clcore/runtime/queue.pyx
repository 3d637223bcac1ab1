"""Command queues."""

cimport cython

from clcore.runtime.cl cimport (
    CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, CL_MIGRATE_MEM_OBJECT_HOST,
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE, cl_int, cl_mem, cl_uint, cl_ulong,
)
from clcore.runtime.command cimport Command, begin
from clcore.runtime.context cimport Context, as_context, children_of, pack_handles
from clcore.runtime.driver cimport check, process
from clcore.runtime.handle cimport BUFFER, QUEUE, alive, end_use, wrapper_classes
from clcore.runtime.host cimport HostView, view_host
from clcore.runtime.memory cimport Memory, Storage
from clcore.runtime.sync.backpressure cimport limit_depth
from clcore.runtime.sync.failures cimport Position, assume_user_event
from clcore.runtime.sync.keepalive cimport release_finished
from clcore.runtime.sync.queue_uses cimport QueueUses
from clcore.runtime.transfer cimport (
    Span, as_linear, copy_call, copy_span, enqueue_copy, enqueue_fill, enqueue_transfer, fill_call, fill_span,
    host_span, transfer_call,
)

import numpy as np

from clcore.runtime.enums import DeviceType
from clcore.runtime.errors import UnsupportedError
from clcore.runtime.info import QueueInfo
from clcore.runtime.sync import held_launches
from clcore.runtime.sync import shutdown  # no-cython-lint: it registers itself to run at exit.

cdef dict held = held_launches.by_queue
cdef size_t STAGING_THRESHOLD = 16 << 20


@cython.no_gc_clear
cdef class Queue(QueueBase, QueueInfo):
    """Queue(context, device=None, *, profiling=False, out_of_order=False)

    Runs commands on one device, by default the context's first. Every command takes wait_for=[events].
    Transfers, copies and fills wait for their end; with blocking=False they return an Event instead.
    write(), read(), copy() and fill() take an Array wherever they take a Buffer.
    """

    def __cinit__(self):
        self.kind = QUEUE

    def __init__(self, context, device=None, *, bint profiling=False, bint out_of_order=False):
        cdef Context owner = as_context(context)
        if device is None:
            device = owner.members[0]
        if device not in owner.members:
            raise ValueError(f"{device!r} is not a device of {owner!r}")
        if out_of_order and not device.queue_on_host_properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise UnsupportedError(f"{device.name} does not support out-of-order queues")
        cdef cl_ulong properties = (
            profiling * CL_QUEUE_PROFILING_ENABLE | out_of_order * CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        cdef cl_int status
        alive(owner)
        cdef void *created = owner.api.clCreateCommandQueue(
            owner.ptr, <void *><size_t>device.int_ptr, properties, &status)
        check(status, "clCreateCommandQueue")
        self.adopt(created, owner)
        self.target = device
        configure(self)

    def __dealloc__(self):
        self.close()

    cdef int attach(self) except -1:
        self.target = QueueInfo.device.__get__(self)
        for wrapper in children_of(self.owner, QUEUE):  # Each can give commands that the others do not see.
            if (<Queue>wrapper).ptr == self.ptr:
                (<Queue>wrapper).state.is_shared = True
                submit_held(wrapper)
        configure(self)
        return 0

    @property
    def device(self):
        """The Device that runs the commands."""
        alive(self)
        return self.target

    @property
    def int_ptr(self):
        """The driver's handle, as an integer."""
        alive(self)
        self.state.is_shared = True
        submit_held(self)
        return <size_t>self.ptr

    cdef void drop(self) noexcept:
        cdef QueueUses keeper
        self.unregister()
        if self.state.position != self.state.completed:
            # A driver may wait for a queue's commands when it frees the queue, so that is deferred.
            try:
                keeper = QueueUses()
                keeper.note(self)
                keeper.hold((keeper, assume_user_event() if self.state.is_shared else None))
            except Exception:
                pass
        Handle.drop(self)

    def release(self):
        """Free this object now. The commands that it has still run."""
        held.pop(self.state, None)  # Nothing could read the results of these.
        if self.live and self.in_use and not process.detached:
            self.api.clFlush(self.ptr)  # The driver's release would flush, but it is deferred.
        Handle.release(self)
        release_finished()

    def flush(self):
        """Send the commands to the device, without waiting for them."""
        cdef cl_int status
        submit_held(self)
        alive(self)
        self.in_use += 1
        with nogil:
            status = self.api.clFlush(self.ptr)
        end_use(self)
        check(status, "clFlush")

    def finish(self):
        """Block until every command is complete. Raises Error if one has failed since the last wait."""
        submit_held(self)
        cdef Position position = self.state.position
        self.state.raise_failures(position, self.drain(), "clFinish")

    def write(self, buffer, host, *, offset=None, bint blocking=True, wait_for=None):
        """Copy a host array to the device. The sizes must agree, unless an offset in bytes is given."""
        if is_array(buffer):
            return transfer_array(self, buffer, host, True, offset, blocking, wait_for)
        return self.transfer(buffer, host, True, offset, blocking, wait_for)

    def read(self, buffer, host, *, offset=None, bint blocking=True, wait_for=None):
        """Copy from the device into a host array. The sizes must agree, unless an offset is given."""
        if is_array(buffer):
            return transfer_array(self, buffer, host, False, offset, blocking, wait_for)
        return self.transfer(buffer, host, False, offset, blocking, wait_for)

    cdef object transfer(self, memory, host, bint to_device, offset, bint blocking, wait_for):
        cdef Storage device = as_linear(memory, "the first argument")
        cdef HostView data = view_host(host, not to_device)
        cdef Command command = begin(self, wait_for)
        cdef cl_int status = 0
        command.use(device, "the buffer", to_device)
        cdef size_t size = data.view.len
        cdef size_t start = host_span(device, size, offset)
        if size == 0:
            return command.skip(blocking)
        if blocking and 0 < self._staging_threshold <= size and device.kind == BUFFER:
            from clcore.runtime import pinned, staged_transfer
            if not pinned.is_pinned(host):
                command.skip(True)  # An earlier command may still be using the host array.
                if staged_transfer.transfer(self, device, np.ndarray(size, np.uint8, host), start, to_device):
                    return None
                command = begin(self, None)
                command.use(device, "the buffer")
        if to_device:
            command.before_write(data)
        while command.tries(status):
            status = enqueue_transfer(
                self, device, to_device, start, size, data.view.buf,
                command.count, command.waits, &command.event)
        return command.end(status, transfer_call(device, to_device), blocking, data)

    def copy(
        self, source, target, *, source_offset=None, target_offset=None, nbytes=None, bint blocking=True,
        wait_for=None,
    ):
        """Copy on the device. The sizes must agree, unless nbytes or target_offset is given."""
        if is_array(source) or is_array(target):
            staging = (source if is_array(source) else target)._staging(self, [source, target], [False, True])
            event = self.copy(
                *staging.buffers(False), source_offset=source_offset, target_offset=target_offset,
                nbytes=nbytes, blocking=blocking, wait_for=wait_for)
            return staging.finish(event, blocking)
        cdef Storage first = as_linear(source, "the source")
        cdef Storage second = as_linear(target, "the target")
        cdef Command command = begin(self, wait_for)
        cdef Span span
        command.use(first, "the source")
        command.use(second, "the target", True)
        copy_span(first, second, source_offset, target_offset, nbytes, &span)
        if span.size == 0:
            return command.skip(blocking)
        cdef cl_int status = 0
        while command.tries(status):
            status = enqueue_copy(self, first, second, &span, command.count, command.waits, &command.event)
        return command.end(status, copy_call(first), blocking)

    def fill(self, buffer, pattern, *, offset=None, nbytes=None, bint blocking=True, wait_for=None):
        """Repeat a pattern through a buffer: a NumPy scalar, a small array, bytes, or 0."""
        if is_array(buffer):
            staging = buffer._staging(self, [buffer], [True])
            event = self.fill(
                *staging.buffers(False), pattern, offset=offset, nbytes=nbytes, blocking=blocking,
                wait_for=wait_for)
            return staging.finish(event, blocking)
        cdef Storage memory = as_linear(buffer, "the first argument")
        cdef Command command = begin(self, wait_for)
        cdef Span span
        command.use(memory, "the buffer", True)
        data = fill_span(memory, pattern, offset, nbytes, &span)
        if span.size == 0:
            return command.skip(blocking)
        cdef cl_int status = 0
        while command.tries(status):
            status = enqueue_fill(self, memory, data, &span, command.count, command.waits, &command.event)
        return command.end(status, fill_call(memory), blocking)

    def write_rect(self, buffer, host, shape, origin=None, *, bint blocking=True, wait_for=None):
        """Write `host` at `origin` of the array of this shape, and of host's dtype, that the buffer holds."""
        from clcore.runtime.rect import transfer_rect
        return transfer_rect(self, buffer, host, True, shape, origin, blocking, wait_for)

    def read_rect(self, buffer, host, shape, origin=None, *, bint blocking=True, wait_for=None):
        """Read into `host` from `origin` of the array of this shape that the buffer holds."""
        from clcore.runtime.rect import transfer_rect
        return transfer_rect(self, buffer, host, False, shape, origin, blocking, wait_for)

    def copy_rect(
        self, source, target, region, dtype, *, source_shape, target_shape, source_origin=None,
        target_origin=None, bint blocking=True, wait_for=None,
    ):
        """Copy a box of shape `region` between the arrays that two buffers hold."""
        from clcore.runtime.rect import copy_rect
        return copy_rect(self, source, target, region, dtype, source_shape, target_shape, source_origin,
                         target_origin, blocking, wait_for)

    def map(self, memory, dtype="uint8", shape=None, *, mode="rw", offset=0, wait_for=None):
        """Give the host a buffer or SVM as a NumPy array. Mode "r" only reads; "w" discards the contents."""
        from clcore.runtime.mapping import map_memory
        in_place = self._on_host and self.context._quirks.maps_in_place
        return map_memory(self, memory, dtype, shape, mode, offset, wait_for, in_place)

    def migrate(self, objects, *, bint to_host=False, bint discard=False, wait_for=None):
        """Start moving buffers and images to this queue's device, or to the host. Returns an Event."""
        cdef Command command = begin(self, wait_for)
        listed = list(objects) if isinstance(objects, (list, tuple)) else [objects]
        for each in listed:
            if not isinstance(each, Memory):
                raise TypeError(f"migrate() takes buffers and images; got {type(each).__name__}")
            command.use(each, "an object to migrate")
        packed = pack_handles([each for each in listed if each.nbytes])
        quirks = command.context._quirks
        if not packed or quirks.hangs_after_delayed_migration and process.pending_user_events:
            return command.skip(False)  # The driver moves the memory at its first use instead.
        cdef const cl_mem *handles = <const cl_mem *><char *>packed
        cdef cl_uint count = len(packed) // sizeof(cl_mem)
        discard = discard and not quirks.crashes_on_discarding_migration
        cdef cl_ulong flags = (
            to_host * CL_MIGRATE_MEM_OBJECT_HOST | discard * CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED)
        cdef cl_int status = 0
        while command.tries(status):
            with nogil:
                status = self.api.clEnqueueMigrateMemObjects(
                    self.ptr, count, handles, flags, command.count, command.waits, &command.event)
        return command.end(status, "clEnqueueMigrateMemObjects", False)

    def marker(self, *, wait_for=None):
        """An Event that completes after the given events or, without any, after all earlier commands."""
        return begin(self, wait_for).skip(False)

    def barrier(self, *, wait_for=None):
        """A marker that also holds back later commands, which matters on an out-of-order queue."""
        cdef Command command = begin(self, wait_for)
        cdef cl_int status
        with nogil:
            status = self.api.clEnqueueBarrierWithWaitList(
                self.ptr, command.count, command.waits, &command.event)
        return command.end(status, "clEnqueueBarrierWithWaitList", False)

    cdef str describe(self):
        traits = ", profiling" * self.profiling + ", out of order" * self.out_of_order
        return f"on {self.target.name!r}{traits}"


wrapper_classes["Queue"] = Queue


cdef inline bint is_array(value) except -1:
    """Whether a value is an Array, which the runtime knows only by the methods that it calls."""
    return not isinstance(value, Storage) and hasattr(type(value), "_staging")


cdef object transfer_array(Queue queue, array, host, bint to_device, offset, bint blocking, wait_for):
    staging = array._staging(queue, [array], [to_device])
    buffer, = staging.buffers(not to_device)
    return staging.finish(queue.transfer(buffer, host, to_device, offset, blocking, wait_for), blocking)


cdef inline int submit_held(Queue queue) except -1:
    if held:
        held_launches.submit(queue.state)
    return 0


cdef configure(Queue queue):
    quirks = queue.owner._quirks
    limit_depth(queue, quirks.shallow_queues)
    queue.register_open()
    queue.state.reads_host_data_early = quirks.reads_host_data_early
    queue.state.needs_flush = not quirks.needs_no_flush
    properties = queue.properties
    queue.profiling = properties & CL_QUEUE_PROFILING_ENABLE
    queue.out_of_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
    queue._on_host = queue.target.type & DeviceType.CPU
    queue._staging_threshold = 0 if queue.target._shares_memory else STAGING_THRESHOLD
    queue.state.in_order, queue.state.on_host = not queue.out_of_order, queue._on_host
    queue.state.watches_launches = quirks.skips_unlinked_kernels and queue._on_host


cdef Queue as_queue(value):
    if not isinstance(value, Queue):
        raise TypeError(f"queue must be a Queue; got {type(value).__name__}")
    alive(<Queue>value)
    return value
