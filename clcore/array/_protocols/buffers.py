"""Arrays over the user's Buffers, and the Buffers of arrays. Nothing is copied in either direction.

An array and the user hold separate handles to the memory, so neither can free it from under the other.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from clcore.array._support.dtype_rules import KIND
from clcore.array.core.exchange import export_buffer, import_buffer, is_in_place
from clcore.array.core.primitives import allocate
from clcore.runtime.enums import MemFlags
from clcore.runtime.memory import Buffer

if TYPE_CHECKING:
    from clcore.array.core.engine import Engine
    from clcore.array.core.ndarray import Array

# The array that owns each shared OpenCL buffer on an engine. Every other array over that buffer is a view of
# it, since only then can a write tell that it overlaps its operands.
_owners: WeakValueDictionary[tuple[Engine, int], Array] = WeakValueDictionary()


def _element_count(nbytes: int, itemsize: int, count: int, offset: int) -> int:
    if not 0 <= offset <= nbytes or offset % itemsize:
        raise ValueError(f"offset must be a multiple of {itemsize} from 0 to {nbytes}; got {offset}")
    available, spare = divmod(nbytes - offset, itemsize)
    if count < 0 and spare:
        raise ValueError(f"{nbytes - offset} bytes are not a multiple of {itemsize}; give a count")
    if count > available:
        raise ValueError(f"the buffer has room for {available} elements from byte {offset}; got {count}")
    return available if count < 0 else count


def wrap_buffer(engine: Engine, buffer: Buffer, dtype: Any, count: int, offset: int) -> Array:
    """A 1-D array over `count` elements of a Buffer, or all the rest, from a byte offset."""
    dtype, offset = np.dtype(dtype), operator.index(offset)
    if dtype not in KIND:
        raise TypeError(f"an array over a Buffer holds numbers in the host's byte order; got dtype {dtype}")
    if buffer.context != engine.queue.context:
        raise ValueError(
            "the buffer belongs to another context than the array would; "
            "pass device=, with a Queue of the buffer's own context"
        )
    count = _element_count(buffer.nbytes, dtype.itemsize, operator.index(count), offset)
    if not count:
        return allocate(engine, (0,), dtype)
    flags = buffer.flags
    if flags & MemFlags.WRITE_ONLY:
        raise ValueError("an array's kernels must be able to read its buffer, but this one is WRITE_ONLY")
    whole = buffer._share_root(engine.queue)
    alignment = max(engine.planner.machine.alignment_bytes, dtype.alignment)
    if flags & MemFlags.USE_HOST_PTR and whole.host_ptr % alignment:
        raise ValueError(
            f"the buffer's host memory must start at a multiple of {alignment} bytes; "
            "allocate it with pinned_empty(), or make the buffer with copy=True"
        )
    owner = _owners.get((engine, whole._root))
    if owner is None:
        owner = import_buffer(engine, whole, dtype, buffer)
        owner._writeable = not whole.flags & MemFlags.READ_ONLY
        owner = _owners.setdefault((engine, whole._root), owner)
    start = (buffer._origin + offset) // dtype.itemsize
    return owner._view((count,), (1,), start, dtype, not flags & MemFlags.READ_ONLY)


def buffer_of(array: Array) -> Buffer:
    """A Buffer over exactly the elements of an array."""
    if not array.size:
        return Buffer(array.queue.context, 0)
    start = array._offset * array.itemsize
    if not array._writeable:
        raise ValueError("a Buffer could write to this read-only array; use array.copy().to_buffer()")
    if not is_in_place(array):
        raise ValueError(
            f"a Buffer can share only a C-contiguous array that starts at the device's alignment; got shape "
            f"{array.shape} and strides {array.strides} at byte {start}. Pass the array itself to kernels "
            "and transfers, or use array.copy().to_buffer()"
        )
    buffer = export_buffer(array)
    owner = array if array.base is None else array.base
    owner._is_scalar = False  # It can now change in place, and its views must not be copies.
    if buffer._root != buffer.int_ptr:  # Another library gave the array a sub-buffer.
        return buffer.sub_buffer(start, array.nbytes)
    _owners.setdefault((array._engine, buffer._root), owner)
    is_whole = array.nbytes == buffer.nbytes
    return buffer._share_root(array.queue) if is_whole else buffer.sub_buffer(start, array.nbytes)
