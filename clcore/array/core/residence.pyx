"""Where an evaluated node's elements are valid: on the device, on the host, or on both.

They are valid on the device if the node has a `buffer`, and on the host if it has `data`. A write leaves one
side valid, and frees the other. placement.pyx decides when a node moves.
"""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.string cimport memcpy

from clcore.array.core.backlog cimport hold_upload
from clcore.array.core.engine cimport DTYPES, ITEMSIZES, MAX_RANK
from clcore.array.core.nodes cimport BUFFER_OP, leaf_node
from clcore.runtime.handle cimport Handle

import numpy as np

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        PyTypeObject *, cnp.dtype, int, const Py_ssize_t *, const Py_ssize_t *, void *, int, void *)

cdef object ndarray = np.ndarray
cdef enum:
    SNAPSHOT_BYTES = 256 << 10  # Up to this size, an upload sends a copy, and so the host's side stays valid.


cdef int allocate_on_host(Node node) except -1:
    """Give a node uninitialized memory on the host. One number fits in the node itself."""
    if node.nbytes <= sizeof(node.value):
        node.data = <char *>node.value
    else:
        node.host_memory = PyBytes_FromStringAndSize(NULL, node.nbytes)
        node.data = PyBytes_AS_STRING(node.host_memory)
    return 0


cdef Node host_node(Engine engine, int dtype, size_t nbytes, const void *data):
    """An evaluated node on the host, with a copy of some bytes unless those are NULL."""
    cdef Node node = leaf_node(engine, BUFFER_OP, dtype)
    node.nbytes = nbytes
    allocate_on_host(node)
    if data != NULL:
        memcpy(node.data, data, nbytes)
    return node


cdef object host_array(Node node, char *data, int dtype, int rank, const Py_ssize_t *shape,
                       const Py_ssize_t *steps):
    """A NumPy view of a node's memory on the host. It keeps that memory alive, but not up to date."""
    cdef Py_ssize_t[<int>MAX_RANK] strides
    cdef int axis
    for axis in range(rank):
        strides[axis] = steps[axis] * ITEMSIZES[dtype]
    cdef cnp.dtype descriptor = DTYPES[dtype]
    Py_INCREF(descriptor)  # NumPy steals this reference.
    view = PyArray_NewFromDescr(
        <PyTypeObject *>ndarray, descriptor, rank, shape, strides, data, cnp.NPY_ARRAY_WRITEABLE, NULL)
    cnp.set_array_base(view, node if node.host_memory is None else node.host_memory)
    return view


cdef int copy_to_host(Node node) except -1:
    """Download a private buffer, which stays valid too. Waits for the device.

    Without the engine's lock, another thread may write to the node meanwhile. Then the copy is not kept.
    """
    cdef unsigned int writes = node.device_writes
    cdef cnp.ndarray memory = np.empty(node.nbytes, np.uint8)
    node.engine.queue.transfer(node.buffer, memory, False, 0, True, None)
    if node.device_writes == writes and node.data == NULL:
        node.host_memory, node.data = memory, <char *>cnp.PyArray_DATA(memory)
    return 0


cdef bint can_map(Node node) noexcept:
    """Whether the host can work in the buffer itself, and that is worth leaving the device without it."""
    return node.engine.queue._on_host and node.nbytes > SNAPSHOT_BYTES


cdef int map_to_host(Node node) except -1:
    """Map a private buffer, which the device cannot use until unmap(). The caller holds the engine's lock."""
    cdef Buffer buffer = node.buffer
    cdef bint was_aliased = buffer.aliased
    mapping = node.engine.queue.map(buffer)
    buffer.aliased = was_aliased  # No view outlives this mapping, so the pool may still reuse the block.
    node.host_memory, node.data, node.buffer = (mapping, buffer), <char *>(<Handle>mapping).ptr, None
    return 0


cdef bint unmap(Node node) except -1:
    """Give a mapped node back to the device. Tells whether it was mapped. The caller holds the lock."""
    if type(node.host_memory) is not tuple:
        return False
    mapping, buffer = node.host_memory
    node.data, node.host_memory, node.buffer = NULL, None, buffer
    (<Handle>mapping).close()
    return True


cdef int copy_to_device(Node node, Buffer buffer) except -1:
    """Upload to a new buffer, without waiting. The caller holds the engine's lock.

    The driver reads the memory later, so it gets either a copy or, from a large node, the memory itself.
    """
    cdef bint is_kept = node.nbytes <= SNAPSHOT_BYTES
    memory = node.data[:node.nbytes] if is_kept else node.host_memory
    if not (is_kept and node.nbytes and hold_upload(node.engine, buffer.ptr, memory)):
        node.engine.queue.transfer(buffer, memory, True, 0, False, None)
    node.buffer = buffer
    if not is_kept:
        node.data, node.host_memory = NULL, None
    return 0
