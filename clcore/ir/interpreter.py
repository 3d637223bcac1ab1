"""Runs a kernel in NumPy. Its results are the reference for every device.

Work-items run in lockstep, one op at a time, under a mask of the active ones. A value is an array of shape
(work-items, lanes), or (1, lanes) if it is the same for all. Lockstep would hide a missing barrier, so local
memory records which work-item has read or written each element since the last barrier.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clcore.ir.builder import three_axes
from clcore.ir.dtypes import BOOL, decode, encode
from clcore.ir.fragments import wmma_layout
from clcore.ir.kernel import PARAMETERS, Kernel, Op, block_ends, require_kernel
from clcore.ir.pure_ops import compute_elementwise, compute_op
from clcore.ir.reference import NDArray
from clcore.ir.rings.interpreter import RingOps
from clcore.ir.table import ATOMICS, INDICES, ROLES
from clcore.ir.verifier import WMMA_WIDTH

_ITEMS_AT_ONCE = 1 << 15
_NOBODY, _SEVERAL = -1, -2


class InterpretError(RuntimeError):
    """The interpreted kernel did something that is undefined on a device, such as a data race."""


class OutOfBoundsError(InterpretError, IndexError):
    """The interpreted kernel used an index outside an array."""


@dataclass
class _Memory:
    data: NDArray
    size: int  # The number of elements that the kernel sees.
    base: NDArray  # Where each work-item's elements start in `data`.
    writer: NDArray | None = None
    reader: NDArray | None = None
    last_product: NDArray | None = None  # For each work-group, the latest wgmma that adds to this memory.


@dataclass
class _Block:
    opener: int
    outside: NDArray  # The mask of the work-items that continue after the block.


def _argument(kernel: Kernel, number: int, op: Op, given: Any) -> NDArray:
    where = f"{kernel.name}() argument {number} {op.attr.name!r}"
    if op.code == "scalar":
        try:
            stored = encode(op.dtype, given)
        except (TypeError, OverflowError) as error:
            raise type(error)(f"{where}: {error}") from None
        if op.attr.bounds and not op.attr.bounds[0] <= stored <= op.attr.bounds[1]:
            raise ValueError(f"{where} is {stored}, outside its bounds {op.attr.bounds}")
        return decode(op.dtype, stored).reshape(1, 1)
    if not isinstance(given, np.ndarray) or given.dtype != op.dtype.numpy:
        got = f"an array of {given.dtype}" if isinstance(given, np.ndarray) else type(given).__name__
        raise TypeError(f"{where} must be a NumPy array of {op.dtype}; got {got}")
    if not given.flags.c_contiguous or not (op.attr.readonly or given.flags.writeable):
        raise ValueError(f"{where} must be C-contiguous, and writable unless the buffer is read-only")
    return given.reshape(-1)


def interpret(
    kernel: Kernel, global_size: int | Sequence[int], local_size: int | Sequence[int] | None, *arguments: Any
) -> None:
    """Run `kernel` in NumPy as a launch would. Buffers are NumPy arrays, which it modifies in place."""
    require_kernel(kernel)
    total = three_axes(global_size, "global_size", least=0)
    local = (kernel.local_size or (1, 1, 1)) if local_size is None else three_axes(local_size, "local_size")
    if kernel.local_size not in (None, local):
        raise ValueError(f"{kernel.name}() was built for local size {kernel.local_size}; got {local}")
    if any(extent % size for extent, size in zip(total, local, strict=True)):
        raise ValueError(f"global size {total} is not a multiple of local size {local}")
    positions = [position for position, op in enumerate(kernel.ops) if op.code in PARAMETERS]
    if len(arguments) != len(positions):
        raise TypeError(f"{kernel.name}() takes {len(positions)} arguments; got {len(arguments)}")
    given = {
        position: _argument(kernel, number, kernel.ops[position], argument)
        for number, (position, argument) in enumerate(zip(positions, arguments, strict=True), 1)
    }
    counts = [extent // size for extent, size in zip(total, local, strict=True)]
    batch = max(_ITEMS_AT_ONCE // math.prod(local), 1)
    with np.errstate(all="ignore"):
        for first in range(0, math.prod(counts), batch):
            _Batch(kernel, counts, local, range(first, min(first + batch, math.prod(counts))), given).run()


class _Batch(RingOps):
    """The state of several whole work-groups that are interpreted together."""

    def __init__(
        self,
        kernel: Kernel,
        counts: Sequence[int],
        local: Sequence[int],
        groups: range,
        given: dict[int, NDArray],
    ) -> None:
        self.kernel, self.given, self.groups = kernel, given, len(groups)
        self.items = np.arange(len(groups) * math.prod(local))
        self.group, flat_local = np.divmod(self.items, math.prod(local))
        local_id = np.unravel_index(flat_local, local, order="F")
        group_id = np.unravel_index(self.group + groups.start, counts, order="F")
        self.indices: dict[str, Any] = {
            "local_id": local_id,
            "local_size": local,
            "group_id": group_id,
            "group_count": counts,
            "global_id": [group_id[axis] * local[axis] + local_id[axis] for axis in range(3)],
            "global_size": [counts[axis] * local[axis] for axis in range(3)],
        }
        self.values: list[Any] = [None] * len(kernel.ops)
        self.active: NDArray = np.ones(len(self.items), bool)
        self.blocks: list[_Block] = []
        self.locals: list[_Memory] = []
        # Batches of unfinished copies. Each has its local array, its work-items, their indices and the data.
        self.copies: list[list[tuple[Op, _Memory, NDArray, NDArray, NDArray]]] = [[]]
        self.ends = block_ends(kernel.ops)
        self.position = 0
        self._start_rings()

    def run(self) -> None:
        ops, values = self.kernel.ops, self.values
        while self.position < len(ops):
            position, op = self.position, ops[self.position]
            args = [values[arg] for arg in op.args]
            if op.code in INDICES:
                values[position] = np.array(self.indices[op.code][op.attr], op.dtype.numpy).reshape(-1, 1)
            elif ROLES[op.code] == "pure":
                values[position] = compute_op(op, args)
            else:
                method = getattr(self, "_atomic" if op.code in ATOMICS else f"_{op.code}")
                values[position] = method(op, *args)
            self.position += 1
        self._check_fetches_done()

    def _fail_where(self, bad: NDArray, message: str, detail: Any = 0, error: type = InterpretError) -> None:
        """Raise an error for the first active work-item that is `bad`. Its `detail` replaces "{}"."""
        bad = bad & self.active
        if bad.any():
            item = int(bad.argmax())
            who = tuple(int(axis[item]) for axis in self.indices["global_id"])
            message = message.replace("{}", str(np.broadcast_to(detail, bad.shape)[item]), 1)
            raise error(f"{self.kernel._describe(self.position)}: {message}, in work-item {who}")

    def _for_all(self, value: NDArray) -> NDArray:
        return np.broadcast_to(value, (len(self.items), value.shape[1]))

    # Memory

    def _scalar(self, op: Op) -> NDArray:
        return self.given[self.position]

    def _buffer(self, op: Op) -> _Memory:
        data = self.given[self.position]
        return _Memory(data, len(data), np.zeros_like(self.items))

    def _allocate(self, op: Op, copies: int, owner: NDArray) -> _Memory:
        # A float with all bits set is NaN, so a read of uninitialised memory shows in the result.
        data = np.full(copies * op.attr.size * op.dtype.itemsize, 0xFF, np.uint8).view(op.dtype.numpy)
        return _Memory(data, op.attr.size, owner * op.attr.size)

    def _register(self, op: Op) -> _Memory:
        return self._allocate(op, len(self.items), self.items)

    def _local(self, op: Op) -> _Memory:
        memory = self._allocate(op, self.groups, self.group)
        memory.writer, memory.reader = np.full((2, len(memory.data)), _NOBODY)
        self.locals.append(memory)
        return memory

    def _slots(self, op: Op, memory: _Memory, index: NDArray, lanes: int) -> NDArray:
        """Return the index in `memory.data` of each lane of each active work-item."""
        index = self._for_all(index)[:, 0]
        name = self.kernel.ops[op.args[0]].attr.name
        access = "index {}" + (f" with {lanes} lanes" if lanes > 1 else "")
        message = f"{access} is out of bounds for {name!r}, of {memory.size} elements"
        self._fail_where((index < 0) | (index > memory.size - lanes), message, index, OutOfBoundsError)
        self._check_products_done(memory.last_product)
        if op.attr:
            self._fail_where(index % lanes != 0, f"{access} is not aligned", index)
        first: NDArray = (memory.base + index.astype(np.int64))[self.active]
        return first[:, None] + np.arange(lanes)

    def _check_race(self, memory: _Memory, slots: NDArray, touched: NDArray | None, verb: str) -> None:
        if touched is not None:
            clash = (touched[slots] != _NOBODY) & (touched[slots] != self.items[self.active, None])
            bad, index = np.zeros_like(self.active), np.zeros_like(self.items)
            bad[self.active], index[self.active] = clash.any(axis=1), slots[:, 0] % memory.size
            self._fail_where(bad, f"another work-item {verb} index {{}} with no barrier in between", index)

    def _load(
        self,
        op: Op,
        memory: _Memory,
        index: NDArray,
        mask: NDArray | None = None,
        other: NDArray | None = None,
    ) -> NDArray:
        active = self.active
        result: NDArray = np.zeros((len(self.items), op.lanes), op.dtype.numpy)
        if mask is not None:
            self.active, result[:] = active & mask[:, 0], other
        slots = self._slots(op, memory, index, op.lanes)
        self._check_race(memory, slots, memory.writer, "stores to")
        if memory.reader is not None:
            who, before = self.items[self.active, None], memory.reader[slots]
            memory.reader[slots] = who
            is_shared = (memory.reader[slots] != who) | ((before != _NOBODY) & (before != who))
            memory.reader[slots[is_shared]] = _SEVERAL
        found = memory.data[slots]
        result[self.active] = found.view(np.uint8) != 0 if op.dtype is BOOL else found
        self.active = active
        return result

    def _store(self, op: Op, memory: _Memory, index: NDArray, value: NDArray) -> None:
        slots = self._slots(op, memory, index, value.shape[1])
        if memory.writer is not None:
            self._check_race(memory, slots, memory.reader, "loads from")
            self._check_race(memory, slots, memory.writer, "stores to")
            memory.writer[slots] = self.items[self.active, None]
            self._check_race(memory, slots, memory.writer, "stores to")
        memory.data[slots] = self._for_all(value)[self.active]

    def _start_copy(
        self, op: Op, target: _Memory, source: _Memory, to: NDArray, index: NDArray, mask: NDArray
    ) -> None:
        dtype = self.kernel.ops[op.args[0]].dtype
        load = Op("load", dtype, op.attr, op.args[1:], True)
        data = self._load(load, source, index, mask, np.zeros(1, dtype.numpy))
        # Until the wait, the target holds what uninitialised memory does.
        self._store(op, target, to, np.full_like(data.view(np.uint8), 0xFF).view(data.dtype))
        self.copies[-1].append((op, target, self.active, to, data))

    def _wait_copies(self, op: Op) -> None:
        active, due = self.active, max(len(self.copies) - op.attr, 0)
        for batch in self.copies[:due]:
            for start, target, self.active, to, data in batch:
                self._store(start, target, to, data)
        self.active, self.copies = active, [*self.copies[due:], []]

    def _atomic(self, op: Op, memory: _Memory, index: NDArray, *operands: NDArray) -> NDArray:
        slots = self._slots(op, memory, index, 1)
        self._check_race(memory, slots, memory.writer, "stores to")
        old: NDArray = np.zeros((len(self.items), 1), op.dtype.numpy)
        values, combine = [self._for_all(operand) for operand in operands], ATOMICS[op.code].combine
        for item, slot in zip(self.items[self.active], slots, strict=True):
            old[item] = memory.data[slot]
            if combine:
                memory.data[slot] = compute_elementwise(combine, op.dtype, [old[item], values[0][item]])
            elif len(values) == 1 or (values and old[item].tobytes() == values[0][item].tobytes()):
                memory.data[slot] = values[-1][item]
        return old

    def _variable(self, op: Op, value: NDArray) -> NDArray:
        return value

    _read = _variable

    def _write(self, op: Op, old: NDArray, new: NDArray) -> None:
        self.values[op.args[0]] = np.where(self.active[:, None], new, old)

    def _assume(self, op: Op, value: NDArray) -> NDArray:
        for lane in value.T:
            self._fail_where(
                (lane < op.attr[0]) | (lane > op.attr[1]), "{} is outside the promised bounds", lane
            )
        return value

    def _barrier(self, op: Op) -> None:
        arrived = np.zeros(self.groups, bool)
        arrived[self.group[self.active]] = True
        self._release_stages(arrived)
        for memory in self.locals:
            for touched in (memory.writer, memory.reader):
                assert touched is not None
                touched.reshape(self.groups, -1)[arrived] = _NOBODY

    def _fence(self, op: Op) -> None:
        pass

    # Control

    def _enter(self, condition: NDArray) -> None:
        """Keep active the work-items that meet `condition`. If none does, skip to the end of the block."""
        self.active = self.active & condition[:, 0]
        if not self.active.any():
            self.position = self.ends[self.blocks[-1].opener] - 1

    def _if(self, op: Op, condition: NDArray) -> NDArray:
        self.blocks.append(_Block(self.position, self.active))
        self._enter(condition)
        return condition

    def _else(self, op: Op) -> None:
        block = self.blocks[-1]
        condition = self.values[block.opener]
        block.opener, self.active = self.position, block.outside
        self._enter(~condition)

    def _forever(self, op: Op) -> None:
        self.blocks.append(_Block(self.position, self.active))

    def _counting(self, op: Op, counter: NDArray) -> Any:
        stop, step = self.values[op.args[1]], self.values[op.args[2]]
        return np.where(step < 0, counter > stop, counter < stop)

    def _loop(self, op: Op, start: NDArray, stop: NDArray, step: NDArray) -> NDArray:
        if self.kernel.ops[op.args[2]].code != "const":
            self._fail_where(
                step[:, 0] <= 0, "a step that is not a constant must be positive, not {}", step[:, 0]
            )
        self._forever(op)
        self._enter(self._counting(op, start))
        return start

    def _break_if(self, op: Op, condition: NDArray) -> None:
        leaving = self.active & condition[:, 0]
        for block in reversed(self.blocks):
            if self.kernel.ops[block.opener].code not in ("if", "else"):
                break
            block.outside = block.outside & ~leaving
        self._enter(~condition)

    def _end(self, op: Op) -> None:
        block = self.blocks[-1]
        opener = self.kernel.ops[block.opener]
        if opener.code == "loop":
            counter, step = self.values[block.opener], self.values[opener.args[2]]
            following = self.values[block.opener] = counter + step
            self._fail_where(
                ((following < counter) != (step < 0))[:, 0], f"the counter overflows {opener.dtype}"
            )
            self.active = self.active & self._counting(opener, following)[:, 0]
        if opener.code in ("loop", "forever") and self.active.any():
            self.position = block.opener
        else:
            self.active = self.blocks.pop().outside

    # Sub-groups

    def _shuffle(self, op: Op, value: NDArray, source: NDArray) -> Any:
        first = self.items - self.items % op.attr
        return self._for_all(value)[first + source[:, 0].astype(np.int64) % op.attr]

    def _subgroup_reduce(self, op: Op, value: NDArray) -> NDArray:
        combine, distance = op.attr
        while distance := distance // 2:
            value = compute_elementwise(
                combine, op.dtype, [value, self._for_all(value)[self.items ^ distance]]
            )
        return value

    _unordered_reduce = _subgroup_reduce

    def _match(self, op: Op, value: NDArray) -> Any:
        low = self._for_all(value).reshape(-1, 1, WMMA_WIDTH) & (1 << op.attr) - 1
        return np.packbits(low == low.swapaxes(1, 2), -1, "little").view("<u4").reshape(-1, 1)

    def _load_matrices(self, op: Op, memory: _Memory, index: NDArray) -> Any:
        matrices = self._load(op._replace(attr=True), memory, index).view(np.uint16).reshape(-1, 4, 8, 8)
        if memory.reader is not None:  # Other work-items receive the row that this one addresses.
            memory.reader[self._slots(op, memory, index, 4)] = _SEVERAL
        matrices = matrices.swapaxes(2, 3) if op.attr else matrices
        return matrices.reshape(-1, 4, WMMA_WIDTH, 2).swapaxes(1, 2).reshape(-1, 8).view(np.uint32)

    def _wmma(self, op: Op, *fragments: NDArray) -> Any:
        subgroup, item = np.divmod(self.items, WMMA_WIDTH)
        a, b, c = tiles = np.zeros((3, subgroup[-1] + 1, 16, 16), op.dtype.numpy)
        dtype = self.kernel.ops[op.args[0]].dtype
        for name, tile, fragment in zip("abc", tiles, fragments, strict=True):
            for lane, (row, column) in enumerate(wmma_layout(name, item, dtype)):
                tile[subgroup, row, column] = fragment[:, lane]
        for k in range(4 * fragments[1].shape[1]):
            c += a[:, :, k, None] * b[:, None, k, :]
        return np.stack([c[subgroup, row, column] for row, column in wmma_layout("c", item, dtype)], axis=1)
