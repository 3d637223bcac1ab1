"""An array's memory, as others see it: the host, the user's own kernels, and other libraries."""

from clcore.array.core.engine cimport DTYPES, ITEMSIZES, MAX_RANK, Engine
from clcore.array.core.evaluation cimport await_other_queues, evaluate_node
from clcore.array.core.nodes cimport Node, buffer_node
from clcore.array.core.strided cimport (
    Strided,
    as_tuple,
    copy_of,
    dense_array,
    empty_array,
    is_dense,
    parse_shape,
    size_of,
    storage,
    take_back_host_writes,
)
from clcore.array.core.writes cimport check_writeable, exclusive_storage
from clcore.runtime.command cimport Command, begin
from clcore.runtime.driver cimport process
from clcore.runtime.handle cimport counters, same_context
from clcore.runtime.sync.queue_uses cimport QueueUses
from clcore.runtime.memory cimport Buffer
from clcore.runtime.queue cimport Queue

import weakref

import numpy as np

from clcore.array.core.precision import narrow
from clcore.runtime import causes
from clcore.runtime.mapping import write_converted

cdef list profiles = causes.listeners

# Up to this size, copying a host array is cheaper than waiting for the queue to reach it.
cdef Py_ssize_t SNAPSHOT_BYTES = 64 << 10


def upload(Engine engine not None, host):
    """A new array with a NumPy array's shape, dtype and present values."""
    cdef Py_ssize_t[MAX_RANK] extents
    host = host if engine.float64 else narrow(engine, host)
    cdef int code = engine.code_of(host.dtype)
    cdef Strided array = empty_array(engine, code, parse_shape(host.shape, extents), extents)
    if host.nbytes > SNAPSHOT_BYTES:
        write_converted(engine.queue, array.node.buffer, host, DTYPES[code])
    elif host.size:
        snapshot = np.array(host, DTYPES[code], order="C")
        engine.queue.transfer(array.node.buffer, snapshot, True, None, False, None)
    return array


def download(Strided array not None):
    """A new NumPy array with the values. Waits for them."""
    host = np.empty(as_tuple(array.rank, array.extents), DTYPES[array.code])
    if size_of(array) == 0:
        return host
    take_back_host_writes(array, False)
    if not is_dense(array):
        array = copy_of(array, array.code)
    cdef Node node = storage(array)
    evaluate_node(node)
    await_other_queues(node)
    counters.host_copies += 1
    if profiles:
        causes.note("host copies", host.nbytes)
    node.engine.queue.transfer(node.buffer, host, False, array._offset * ITEMSIZES[array.code], True, None)
    return host


cdef Node writable_storage(Strided array):
    cdef Engine engine = storage(array).engine
    engine.lock()
    try:
        return exclusive_storage(array)
    finally:
        engine.unlock()


def kernel_argument(Strided array not None, Queue queue not None, bint writes):
    """The Buffer that stands for an array in one launch, which is kept in order with the array's own work."""
    cdef Queue home = storage(array).engine.queue
    if queue.context_ptr != home.context_ptr:
        raise ValueError("the array belongs to another context: build the kernel in array.queue.context")
    cdef size_t start = array._offset * ITEMSIZES[array.code]
    alignment = max([each.mem_base_addr_align for each in home.context.devices]) // 8 if start else 1
    if writes:
        check_writeable(array)
    else:
        take_back_host_writes(array, False)
    if not is_dense(array) or start % alignment:
        if writes:
            raise ValueError(
                f"a kernel can write only to a C-contiguous array that starts at a multiple of "
                f"{alignment} bytes; got shape {array.shape} and strides {array.strides} at byte {start}. "
                "If the kernel only reads it, declare the parameter const")
        array, start = copy_of(array, array.code), 0
    cdef Node node = writable_storage(array) if writes else storage(array)
    evaluate_node(node)
    await_other_queues(node)
    if queue.ptr != home.ptr:
        queue.barrier(wait_for=[home.marker()])
        if node.queue_uses is None:
            node.queue_uses = QueueUses()
        node.queue_uses.note(queue)
    return node.buffer.sub_buffer(start, array.nbytes) if start else node.buffer


def export_buffer(Strided array not None):
    """The Buffer of an array's whole storage, for another library. Work on it is eager from now on."""
    take_back_host_writes(array, True)
    cdef Node node = writable_storage(array)
    await_other_queues(node)
    node.exported = True
    node.buffer.mark_aliased()
    return node.buffer


def import_buffer(Engine engine not None, Buffer buffer not None, dtype, owner=None):
    """A 1-D array over the whole of a Buffer that others may use too. Work on it is eager.

    `owner` is kept until the Buffer and its work have gone, since its library may then reuse the memory.
    """
    same_context(buffer, engine.queue, "the buffer")
    if owner is not None:
        weakref.finalize(buffer, keep_until_idle, engine.queue, owner).atexit = False
    cdef Node node = buffer_node(engine, engine.code_of(dtype), buffer)
    cdef Py_ssize_t size = buffer.nbytes // ITEMSIZES[node.dtype]
    node.exported = True
    return dense_array(node, 1, &size)


def keep_until_idle(Queue queue not None, held):
    cdef Command command
    if queue.live and not process.detached:
        command = begin(queue, None)
        command.end(command.mark(), "clEnqueueMarkerWithWaitList", False, held)
