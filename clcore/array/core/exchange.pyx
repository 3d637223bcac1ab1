"""An array's memory, as others see it: the host, the user's own kernels, and other libraries."""

cimport numpy as cnp
from libc.string cimport memcpy

from clcore.array.core.engine cimport DTYPES, ITEMSIZES, MAX_RANK, Engine
from clcore.array.core.evaluation cimport await_other_queues, evaluate_node, run_to_device
from clcore.array.core.loops cimport python_number
from clcore.array.core.nodes cimport BUFFER_OP, Node, buffer_node
from clcore.array.core.placement cimport UNUSED, is_small_storage, place_read
from clcore.array.core.residence cimport copy_to_host, host_array, is_private, written_on_device
from clcore.array.core.strided cimport (
    Strided,
    as_tuple,
    copy_of,
    dense_array,
    empty_array,
    holder,
    is_dense,
    parse_shape,
    size_of,
    storage,
    take_back_host_writes,
)
from clcore.array.core.writes cimport check_writeable, exclusive_storage
from clcore.runtime.command cimport Command, begin
from clcore.runtime.driver cimport process
from clcore.runtime.handle cimport alive, counters, same_context
from clcore.runtime.sync.queue_uses cimport QueueUses
from clcore.runtime.memory cimport Buffer
from clcore.runtime.queue cimport Queue

import weakref

import numpy as np

from clcore.array.core import kernel_errors
from clcore.array.core.precision import narrow
from clcore.runtime import causes
from clcore.runtime.errors import NotInPlaceError
from clcore.runtime.mapping import write_converted
from clcore.runtime.sync import held_launches

cnp.import_array()

cdef list profiles = causes.listeners
cdef dict unchecked = kernel_errors.unchecked

# Up to this size, copying a host array is cheaper than waiting for the queue to reach it.
cdef size_t SNAPSHOT_BYTES = 64 << 10


cpdef upload(Engine engine, host):
    """A new array with a NumPy array's shape, dtype and present values."""
    cdef Py_ssize_t[MAX_RANK] extents
    host = host if engine.float64 else narrow(engine, host)
    cdef int code = engine.code_of(host.dtype)
    cdef Strided array = empty_array(engine, code, parse_shape(host.shape, extents), extents)
    if array.node.data != NULL:
        dense = np.asarray(host, DTYPES[code], "C")
        memcpy(array.node.data, cnp.PyArray_DATA(dense), array.node.nbytes)
    elif array.node.nbytes > SNAPSHOT_BYTES:
        write_converted(engine.queue, array.node.buffer, host, DTYPES[code])
    elif array.node.nbytes:
        dense = np.array(host, DTYPES[code], order="C")
        engine.queue.transfer(array.node.buffer, dense, True, None, False, None)
    if array.node.data == NULL:
        array.node.debt = UNUSED
    return array


cdef Node readable_storage(Strided array):
    """An array's storage, evaluated unless the array needs a dense copy. A small one comes to the host."""
    take_back_host_writes(array, False)
    cdef Node node = storage(array)
    alive(node.engine.queue)
    if node.data == NULL and not (node.op == BUFFER_OP and is_small_storage(node)):
        place_read(node, size_of(array), 1)
    if node.data == NULL and (is_dense(array) or is_small_storage(node)):
        evaluate_node(node)
        await_other_queues(node)
        if node.data == NULL and is_small_storage(node) and is_private(node):
            copy_to_host(node)
    return node


cpdef download(Strided array):
    """A new NumPy array with the values. Waits for them."""
    if unchecked:
        kernel_errors.raise_kernel_error(storage(array).engine)
    if size_of(array) == 0:
        return np.empty(as_tuple(array.rank, array.extents), DTYPES[array.code])
    cdef Node node = readable_storage(array)
    if node.data == NULL and not is_dense(array):
        return download(copy_of(array, array.code))
    cdef size_t start = array._offset * ITEMSIZES[array.code]
    counters.host_copies += 1
    if profiles:
        causes.note("host copies", size_of(array) * ITEMSIZES[array.code])
    if node.data != NULL:
        view = host_array(node, node.data + start, array.code, array.rank, array.extents, array.steps)
        return cnp.PyArray_NewCopy(view, cnp.NPY_CORDER)
    buffer, host = node.buffer, np.empty(as_tuple(array.rank, array.extents), DTYPES[array.code])
    node.engine.queue.transfer(buffer, host, False, start, True, None)
    return host


cpdef read_number(Strided array):
    """The only element of an array, as a Python number. Waits for it."""
    cdef Node node = storage(array)
    if node.data == NULL or holder(array)._host_copies is not None or unchecked:
        return download(array).item()
    alive(node.engine.queue)
    counters.host_copies += 1
    return python_number(node.data + array._offset * ITEMSIZES[array.code], array.code)


def prepare_iteration(Strided array not None):
    """Evaluate an array whose items will all be used. If they are many and small, it moves to the host."""
    if size_of(array):
        place_read(storage(array), size_of(array) // array.extents[0], array.extents[0])
    evaluate_node(storage(array))


cdef Node device_storage(Strided array, bint writes):
    """An array's storage with a buffer, which no pending node reads if it `writes`. Needs the lock."""
    cdef Node node = exclusive_storage(array) if writes else storage(array)
    run_to_device(node)
    if writes:
        written_on_device(node)
    node.debt = 0
    return node


cdef bint lies_in_place(Strided array) except -1:
    """Whether a buffer can stand for an array: it is dense, and starts where a sub-buffer may."""
    cdef size_t start = array._offset * ITEMSIZES[array.code]
    if not is_dense(array):
        return False
    if not start:
        return True
    devices = storage(array).engine.queue.context.devices
    return start % (max([each.mem_base_addr_align for each in devices]) // 8) == 0


def is_in_place(Strided array not None):
    return lies_in_place(array)


cdef inline int before_use(Strided array, bint writes) except -1:
    return check_writeable(array) if writes else take_back_host_writes(array, False)


def device_buffer(Strided array not None, bint writes):
    """The Buffer of an array's whole storage. While the reference lasts, the array stays with it."""
    before_use(array, writes)
    cdef Engine engine = storage(array).engine
    engine.lock()
    try:
        return device_storage(array, writes).buffer
    finally:
        engine.unlock()


def kernel_argument(Strided array not None, Queue queue not None, bint writes):
    """The Buffer that stands for an array in one launch, which is kept in order with the array's own work."""
    cdef Queue home = storage(array).engine.queue
    if queue.context_ptr != home.context_ptr:
        raise ValueError(
            "the array belongs to another context: make the queue and build the kernel in "
            "array.queue.context")
    cdef size_t start = array._offset * ITEMSIZES[array.code]
    before_use(array, writes)
    if not lies_in_place(array):
        if writes and size_of(array):
            raise NotInPlaceError(
                f"only a C-contiguous array that starts at the device's alignment can be written in place; "
                f"got shape {array.shape} and strides {array.strides} at byte {start}")
        array, start = copy_of(array, array.code), 0
    cdef Engine engine = storage(array).engine
    engine.lock()
    try:
        node = device_storage(array, writes)
        buffer = node.buffer  # While this reference lasts, the array stays with the buffer.
    finally:
        engine.unlock()
    await_other_queues(node)
    if queue.ptr != home.ptr:
        queue.barrier(wait_for=[home.marker()])
        if node.queue_uses is None:
            node.queue_uses = QueueUses()
        node.queue_uses.note(queue)
    return buffer.sub_buffer(start, array.nbytes) if start else buffer


def transfer_argument(Strided array not None, Queue queue not None, bint writes, bint to_host):
    """kernel_argument(), for a transfer, copy or fill. The Buffer has exactly the array's size."""
    buffer, nbytes = kernel_argument(array, queue, writes), array.nbytes
    if not writes:
        kernel_errors.raise_kernel_error(storage(array).engine)
    if to_host:
        counters.host_copies += 1
        if profiles:
            causes.note("host copies", nbytes)
    return buffer if buffer.nbytes == nbytes else buffer.sub_buffer(0, nbytes)


def export_buffer(Strided array not None):
    """The Buffer of an array's whole storage, for another library. Work on it is eager from now on."""
    take_back_host_writes(array, True)
    cdef Engine engine = storage(array).engine
    engine.lock()
    try:
        node = device_storage(array, True)
        held_launches.submit(engine.queue.state)
        node.exported = True
    finally:
        engine.unlock()
    await_other_queues(node)
    kernel_errors.raise_kernel_error(engine)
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
