"""Builds a kernel from ordinary Python: each operator and call appends an op."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from types import FrameType
from typing import Any

from clcore.ir.dtypes import BOOL, FLOAT32, INT64, DTypeLike, Number, as_dtype
from clcore.ir.emitter import Emitter, common_dtype
from clcore.ir.fragments import fragment_layout
from clcore.ir.kernel import Declaration, Kernel, Op, VerifyError, reorder
from clcore.ir.memory import Array, Variable
from clcore.ir.traps import WatchedBlock
from clcore.ir.uniformity import check_uniformity
from clcore.ir.values import Operand, Value, require_value
from clcore.ir.verifier import WMMA_WIDTH, check_loops_end


def three_axes(size: int | Sequence[int], what: str, least: int = 1) -> tuple[int, int, int]:
    """Check a size of one to three axes, and pad it to three with ones."""
    sizes = [operator.index(extent) for extent in (size if isinstance(size, Sequence) else [size])]
    if not 1 <= len(sizes) <= 3 or min(sizes) < least:
        raise ValueError(f"{what} must be one to three integers of at least {least}; got {size!r}")
    x, y, z = [*sizes, 1, 1][:3]
    return x, y, z


def _name(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a name is a str; got {type(name).__name__}")
    return name


class Builder(Emitter):
    """Collects the ops of one kernel. `local_size` fixes the work-group size, which sub-group ops need.

    Parameters, local arrays, constants and indices may be made at any point and used anywhere after it.
    Every other value belongs to the block it was made in.
    """

    _warns_of_exits = True  # Whether a Python jump out of a block, or a name rebound in one, warns.

    def __init__(self, name: str, *, local_size: int | Sequence[int] | None = None) -> None:
        super().__init__(_name(name), None if local_size is None else three_axes(local_size, "local_size"))
        self._loop_frames: list[FrameType] = []

    def finish(self) -> Kernel:
        """Verify the ops that have been added, and return them as an immutable `Kernel`."""
        verifier = self._verifier
        if verifier.blocks:
            raise VerifyError(
                f"kernel {verifier.name!r}: finish() was called inside an open {verifier.blocks[-1][0]}; "
                "every block needs a `with`, and finish() comes after them all"
            )
        declared = set(self._declared)
        order = self._declared + [at for at in range(len(verifier.ops)) if at not in declared]
        kernel = Kernel(verifier.name, tuple(reorder(verifier.ops, order)), verifier.local_size)
        check_loops_end(kernel)
        check_uniformity(kernel)
        return kernel

    # Parameters, memory and constants

    def buffer(self, name: str, dtype: DTypeLike, *, readonly: bool = False, restrict: bool = False) -> Array:
        """Declare the kernel's next parameter as an array in global memory.

        `restrict` promises that no other parameter accesses what it writes, or writes what it reads.
        """
        declaration = Declaration(_name(name), readonly=bool(readonly), restrict=bool(restrict))
        return Array(self._declare(Op("buffer", as_dtype(dtype), 1, (), declaration), share=False))

    def scalar(self, name: str, dtype: DTypeLike, *, bounds: tuple[int, int] | None = None) -> Value:
        """Declare the next parameter as one value. `bounds` promises an integer's minimum and maximum."""
        if bounds is not None:
            low, high = map(operator.index, bounds)
            bounds = low, high
        declaration = Declaration(_name(name), bounds=bounds)
        return self._declare(Op("scalar", as_dtype(dtype), 1, (), declaration), share=False)

    def local(self, name: str, dtype: DTypeLike, size: int) -> Array:
        """Declare an array of `size` elements in local memory, which the work-group shares."""
        declaration = Declaration(_name(name), operator.index(size))
        return Array(self._declare(Op("local", as_dtype(dtype), 1, (), declaration), share=False))

    def register(self, name: str, dtype: DTypeLike, size: int) -> Array:
        """Declare a private array. It stays in registers if every index is constant after unrolling."""
        declaration = Declaration(_name(name), operator.index(size))
        return Array(self._emit("register", as_dtype(dtype), 1, (), declaration))

    def variable(
        self, value: Operand, dtype: DTypeLike | None = None, lanes: int = 1, *, name: str = "var"
    ) -> Variable:
        """Declare a variable that starts as `value`, to carry a result around a loop or out of a block."""
        dtype = common_dtype([value]) if dtype is None else as_dtype(dtype)
        lanes = operator.index(lanes)
        value = self._coerce(value, dtype, lanes)
        lanes = value.lanes if lanes == 1 else lanes
        return Variable(self._emit("variable", dtype, lanes, (value,), Declaration(_name(name))))

    def const(
        self, number: Number | Sequence[Number], dtype: DTypeLike | None = None, lanes: int = 1
    ) -> Value:
        """Return a constant scalar or vector. Without a dtype, an int is int64 and a float is float32."""
        numbers = number if isinstance(number, Sequence) else [number]
        lanes = operator.index(lanes)
        if len(numbers) != 1 and lanes not in (1, len(numbers)):
            raise ValueError(f"{len(numbers)} numbers do not make {lanes} lanes")
        dtype = common_dtype(numbers) if dtype is None else as_dtype(dtype)
        if len(numbers) == 1:
            return self._coerce(numbers[0], dtype, lanes)
        return self._vectorize(numbers, dtype)

    # Indices, all int64

    def _index(self, code: str, axis: int) -> Value:
        return self._declare(Op(code, INT64, 1, (), operator.index(axis)))

    def local_id(self, axis: int = 0) -> Value:
        """Return the work-item's index in its work-group along `axis`, as an int64."""
        return self._index("local_id", axis)

    def local_size(self, axis: int = 0) -> Value:
        """Return the number of work-items in a work-group along `axis`, as an int64."""
        return self._index("local_size", axis)

    def group_id(self, axis: int = 0) -> Value:
        """Return the work-group's index along `axis`, as an int64."""
        return self._index("group_id", axis)

    def group_count(self, axis: int = 0) -> Value:
        """Return the number of work-groups along `axis`, as an int64."""
        return self._index("group_count", axis)

    def global_id(self, axis: int = 0) -> Value:
        """Return the work-item's index in the whole launch along `axis`, as an int64."""
        return self._index("global_id", axis)

    def global_size(self, axis: int = 0) -> Value:
        """Return the number of work-items in the whole launch along `axis`, as an int64."""
        return self._index("global_size", axis)

    def flat_local_id(self) -> Value:
        """Return the work-item's linear index in its work-group, with axis 0 varying fastest."""
        row = self.local_id(2) * self.local_size(1) + self.local_id(1)
        return row * self.local_size(0) + self.local_id(0)

    # Control

    def _watched(self, block: AbstractContextManager[Value], method: str) -> AbstractContextManager[Value]:
        # clcore's own kernels are spared the cost of reading their bytecode.
        if not self._warns_of_exits or sys._getframe(2).f_globals.get("__name__", "").startswith("clcore."):
            return block
        return WatchedBlock(block, method, self._loop_frames)

    def loop(
        self,
        start: Operand,
        stop: Operand | None = None,
        step: Operand = 1,
        *,
        unroll: bool | int | None = None,
    ) -> AbstractContextManager[Value]:
        """Open a loop that counts like `range`, as in `with build.loop(n) as i:`.

        A step that is not a constant must be positive. `unroll=True` unrolls the loop fully. A count, or
        False for no unrolling, is passed to the device's compiler as a hint.
        """
        bounds = (0, start, step) if stop is None else (start, stop, step)
        dtype = common_dtype(bounds)
        hint = "full" if unroll is True else 1 if unroll is False else unroll
        counter = self._emit("loop", dtype, 1, [self._coerce(x, dtype) for x in bounds], hint)
        return self._watched(self._block(counter), "loop")

    def forever(self) -> AbstractContextManager[Any]:
        """Open a loop that only `break_if` ends, as in `with build.forever():`."""
        return self._watched(self._block(self._emit("forever", BOOL, 0)), "forever")

    def break_if(self, condition: Operand) -> None:
        """Leave the innermost loop where `condition` is true."""
        self._statement("break_if", (self._value(condition, BOOL),))

    def when(self, condition: Operand) -> AbstractContextManager[Any]:
        """Open a block that runs if the scalar bool `condition` is true, as in `with build.when(i < n):`."""
        return self._watched(self._when(condition), "when")

    def otherwise(self) -> AbstractContextManager[Any]:
        """Open the `else` block of the `when` block that has just ended."""
        self._verifier.reopen_if()
        return self._watched(self._block(self._emit("else", BOOL, 0)), "otherwise")

    def barrier(self, memory: str = "all") -> None:
        """Wait for the work-group, and make its stores visible: "all" of them, or those to "local" arrays."""
        self._statement("barrier", attr=memory)

    def fence(self) -> None:
        """Order this work-item's global accesses, as it must before it sets a flag for another group."""
        self._statement("fence")

    # A sub-group is `width` consecutive work-items by flat_local_id. The whole work-group must reach its ops.

    def subgroup_lane(self, width: int = 32) -> Value:
        """Return the work-item's index in its sub-group of `width` consecutive work-items."""
        if operator.index(width).bit_count() != 1 or width < 0:
            raise ValueError(f"the width must be a power of two, not {width}")
        return self.flat_local_id() % width

    def shuffle(self, value: Value, source: Operand, width: int = 32) -> Value:
        """Return `value` from the work-item at index `source % width` of this sub-group."""
        require_value("shuffle", value)
        args = (value, self._value(source, INT64))
        return self._emit("shuffle", value.dtype, value.lanes, args, operator.index(width))

    def subgroup_reduce(self, op: str, value: Value, width: int = 32) -> Value:
        """Reduce `value` over the sub-group with an op such as "add". Every work-item gets the result."""
        require_value("subgroup_reduce", value)
        return self._emit("subgroup_reduce", value.dtype, value.lanes, (value,), (op, operator.index(width)))

    def _unordered_reduce(self, op: str, value: Value, width: int) -> Value:
        return self._emit("unordered_reduce", value.dtype, value.lanes, (value,), (op, width))

    def _match(self, value: Value, bits: int) -> Value:
        return self._emit("match", value.dtype, 1, (value,), bits)

    def wmma(self, a: Value, b: Value, c: Operand = 0) -> Value:
        """Return this work-item's fragment of A (16 x 16) @ B (16 x 8) + C, given its fragments of each."""
        require_value("wmma", a, b)
        return self._emit("wmma", FLOAT32, 4, (a, b, self._coerce(c, FLOAT32, 4)))

    def _wmma_float64(self, a: Value, b: Value, c: Value) -> Value:
        """A (16 x 4) @ B (4 x 8) + C. A loop must add to at least two separate fragments of C.

        With only one, the assembler of CUDA 13.0 starts an iteration before the last one's sum is ready.
        """
        return self._emit("wmma", c.dtype, 4, (a, b, c))

    def _fragment_indices(self, tile: str, start: Operand, strides: tuple[Operand, Operand]) -> list[Value]:
        layout = fragment_layout(tile, self.subgroup_lane(WMMA_WIDTH))
        return [row * strides[0] + column * strides[1] + start for row, column in layout]

    def load_fragment(
        self,
        tile: str,
        array: Array,
        start: Operand,
        strides: tuple[Operand, Operand],
        *,
        aligned: bool = False,
    ) -> Value:
        """Load this work-item's fragment of tile "a", "b" or "c" for `wmma`.

        Element (row, column) is at start + row * strides[0] + column * strides[1]. `aligned` promises that
        the stride along k (along a row, for "c") is 1, and that `start` and the other stride are even.
        """
        indices = self._fragment_indices(tile, start, strides)
        lanes = 2 if aligned else 1
        parts = [array.load(at, lanes, aligned=aligned) for at in indices[::lanes]]
        return self._vectorize(parts, array.dtype)

    def store_fragment(
        self,
        array: Array,
        start: Operand,
        strides: tuple[Operand, Operand],
        value: Value,
        *,
        aligned: bool = False,
    ) -> None:
        """Store this work-item's fragment of a result tile. The arguments are as for `load_fragment`."""
        require_value("store_fragment", value)
        if value.lanes != 4:
            raise ValueError(f"a result fragment has 4 lanes, not {value.lanes}")
        indices = self._fragment_indices("c", start, strides)
        lanes = 2 if aligned else 1
        for lane in range(0, 4, lanes):
            array.store(indices[lane], value[lane : lane + lanes], aligned=aligned)
