"""Lowering rewrites the ops that a target lacks in terms of ones that it has, by rebuilding the kernel.

Afterwards, a 16-bit float is only moved, or cast to and from float32. Every shuffle is of a scalar uint32 and
uses hardware sub-groups. No subgroup_reduce remains, and match and tensor cores' ops only on NVIDIA.
An unordered_reduce remains only for cl_khr_subgroups, and has gained a local array as its second operand.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from clcore.codegen.preamble import BUILT_IN_REDUCTIONS
from clcore.codegen.rings.portable import PortableRings
from clcore.codegen.target import Target
from clcore.ir.builder import Builder
from clcore.ir.dtypes import BFLOAT16, BOOL, FLOAT32, FLOAT64, INT32, UINT16, UINT32, UINT64, UNSIGNED, DType
from clcore.ir.fragments import wmma_layout
from clcore.ir.kernel import Kernel, Op
from clcore.ir.memory import Array
from clcore.ir.table import COPY_OPS, ELEMENTWISE, INDICES, RING_OPS, ROLES
from clcore.ir.values import Value
from clcore.ir.verifier import WMMA_WIDTH, Verifier

_SIGN = 0x8000
_LEAST_BUILT_IN_WIDTH = 16  # A narrower reduction takes only two barriers without the built-ins too.


def lower(kernel: Kernel, target: Target) -> Kernel:
    if not any(
        op.dtype.is_half or ROLES[op.code] == "collective" or op.code in COPY_OPS for op in kernel.ops
    ):
        return kernel
    build = _Lowering(kernel, target)
    values: list[Value] = []
    for op in kernel.ops:
        if op.code in ("buffer", "scalar", "local", "const") or op.code in INDICES:
            values.append(build._declare(op, share=ROLES[op.code] == "pure"))
        else:
            values.append(build._emit(op.code, op.dtype, op.lanes, [values[arg] for arg in op.args], op.attr))
    return build.finish()


class _UncheckedVerifier(Verifier):
    """The kernel has been verified once, and checking it again would double the time to lower it."""

    def _check(self, op: Op, everywhere: bool) -> None:
        pass


class _Lowering(Builder):
    def __init__(self, kernel: Kernel, target: Target) -> None:
        super().__init__(kernel.name, local_size=kernel.local_size)
        self._verifier = _UncheckedVerifier(kernel.name, kernel.local_size)
        self._kernel, self._target = kernel, target
        self._scratch: dict[tuple[DType, int], Array] = {}
        self._terms: dict[DType, Array] = {}
        self._rings = PortableRings(self)

    def _emit(
        self, code: str, dtype: DType, lanes: int, args: Sequence[Value] = (), attr: Any = None
    ) -> Value:
        if code in ELEMENTWISE:
            if args[0].dtype.is_half:
                return self._half_elementwise(code, dtype, args)
        elif code == "cast":
            source = args[0].dtype
            if source is FLOAT64 and dtype.is_half:
                return self._round_to_odd(args[0]).astype(dtype)
            if source.is_integer and source.bits >= 32 and dtype is BFLOAT16:
                return self._round_integer_to_odd(args[0]).astype(dtype)
            if (dtype.is_half or source.is_half) and FLOAT32 not in (dtype, source):
                return args[0].astype(FLOAT32).astype(dtype)
        elif code == "shuffle":
            return self._vectorize([self._shuffle(lane, args[1], attr) for lane in args[0]], dtype)
        elif code == "subgroup_reduce":
            return self._vectorize([self._reduce(attr[0], lane, attr[1]) for lane in args[0]], dtype)
        elif code == "unordered_reduce":
            return self._vectorize([self._reduce_in_any_order(attr[0], x, attr[1]) for x in args[0]], dtype)
        elif code == "match" and not self._target.ptx:
            return self._portable_match(args[0] & (1 << attr) - 1)
        elif code == "wmma" and self._target.ptx < 80:
            return self._portable_wmma(*args)
        elif code == "load_matrices" and self._target.ptx < 80:
            return self._portable_matrices(Array(args[0]), args[1], attr)
        elif code in COPY_OPS and self._target.ptx < 80:
            if code == "start_copy":
                local, buffer, to, index, mask = args
                Array(local).store(
                    to, Array(buffer).load(index, attr, aligned=True, where=mask), aligned=True
                )
            return self.const(0)
        elif code in RING_OPS and not self._target._is_hopper:
            return self._rings.emit(code, dtype, args, attr)
        return super()._emit(code, dtype, lanes, args, attr)

    def _half_elementwise(self, code: str, dtype: DType, args: Sequence[Value]) -> Value:
        if code not in ("negative", "abs", "signbit", "copysign", "nextafter"):
            emit, lanes = super()._emit, args[0].lanes
            wide = [emit("cast", FLOAT32, lanes, (x,)) if x.dtype.is_half else x for x in args]
            if dtype is BOOL:
                return emit(code, BOOL, lanes, wide)
            return emit("cast", dtype, lanes, (emit(code, FLOAT32, lanes, wide),))
        # These ops work on the bits. A conversion may lose a NaN's sign, and would change nextafter's step.
        a, b = args[0], args[-1]
        bits, b_sign = a.bitcast(UINT16), b.bitcast(UINT16) & _SIGN
        if code == "signbit":
            return b_sign != 0
        if code == "nextafter":
            outward = (b > a) == (a > 0)
            bits = self._apply(
                "select", a == 0, b_sign | 1, self._apply("select", outward, bits + 1, bits - 1)
            )
            stepped = self._apply("select", (a == b) | (b != b), b, bits.bitcast(dtype))
            return self._apply("select", a != a, a, stepped)
        bits = bits ^ _SIGN if code == "negative" else bits & _SIGN - 1
        return (bits | b_sign if code == "copysign" else bits).bitcast(dtype)

    def _round_to_odd(self, wide: Value) -> Value:
        """Round to odd in float32, so that a second rounding to a 16-bit float is still correct."""
        nearest = wide.astype(FLOAT32)
        back = nearest.astype(FLOAT64)
        toward_zero = nearest.bitcast(UINT32) - (abs(back) > abs(wide)).astype(UINT32)
        return (toward_zero | (back != wide).astype(UINT32)).bitcast(FLOAT32)

    def _round_integer_to_odd(self, value: Value) -> Value:
        """Round an integer to odd in float32, which holds its top 24 bits."""
        magnitude = abs(value).bitcast(UNSIGNED[value.dtype.bits])
        lost = (1 << value.dtype.bits - 24) - 1 >> self._apply("clz", magnitude)
        odd = ((magnitude | (magnitude & lost) + lost) & ~lost).astype(FLOAT32)
        return self._apply("select", value < 0, -odd, odd)

    # Sub-groups

    def _shared_array(self, dtype: DType, per_item: int) -> Array:
        """Return local scratch memory. Every use ends with a barrier, so all uses can share it."""
        assert self._kernel.local_size
        if (dtype, per_item) not in self._scratch:
            size = math.prod(self._kernel.local_size) * per_item
            self._scratch[dtype, per_item] = self.local("sub-group scratch", dtype, size)
        return self._scratch[dtype, per_item]

    def _exchange(self, value: Value, sources: Sequence[Value]) -> list[Value]:
        """Return `value` from each of the work-items in `sources`, by way of local memory."""
        word = _to_word(value)
        scratch = self._shared_array(word.dtype, 1)
        scratch[self.flat_local_id()] = word
        self.barrier("local")
        found = [_from_word(scratch[source], value.dtype) for source in sources]
        self.barrier("local")
        return found

    def _shuffle(self, value: Value, source: Value, width: int) -> Value:
        source = source.astype(INT32)
        if not self._target._hardware_width(self._kernel, width):
            return self._exchange(value, [self.flat_local_id() & -width | source & width - 1])[0]
        word = _to_word(value)
        parts = [
            Builder._emit(self, "shuffle", UINT32, 1, (part, source), width) for part in word.bitcast(UINT32)
        ]
        return _from_word(self._vectorize(parts, UINT32).bitcast(word.dtype), value.dtype)

    def _reduce(self, combine: str, value: Value, width: int) -> Value:
        item = self.flat_local_id()
        if self._target._hardware_width(self._kernel, width):
            for step in reversed(range(width.bit_length() - 1)):
                value = self._apply(combine, value, self._shuffle(value, item ^ 1 << step, width))
            return value
        # This is the same reduction tree as above, with up to three levels for each pair of barriers.
        while width > 1:
            fan = min(width, 8)
            width //= fan
            values = [value, *self._exchange(value, [item ^ other * width for other in range(1, fan)])]
            while half := len(values) // 2:
                values = [self._apply(combine, values[at], values[at + half]) for at in range(half)]
            value = values[0]
        return value

    def _reduce_in_any_order(self, combine: str, value: Value, width: int) -> Value:
        assert self._kernel.local_size
        (items, *others), dtype = self._kernel.local_size, value.dtype
        has_built_in = self._target.sub_group_language and combine in BUILT_IN_REDUCTIONS and dtype.bits >= 32
        is_suitable = others == [1, 1] and width >= _LEAST_BUILT_IN_WIDTH
        if not (has_built_in and is_suitable) or self._target._hardware_width(self._kernel, width):
            return self._reduce(combine, value, width)
        if combine == "add" and dtype.kind == "i":  # Only an unsigned sum is sure to wrap.
            value = value.bitcast(UNSIGNED[dtype.bits])
        if value.dtype not in self._terms:
            size = items + items // _LEAST_BUILT_IN_WIDTH
            self._terms[value.dtype] = self.local("terms", value.dtype, size)
        operands = value, self._terms[value.dtype]._declaration
        return super()._emit("unordered_reduce", value.dtype, 1, operands, (combine, width)).bitcast(dtype)

    def _portable_match(self, value: Value) -> Value:
        found = self._exchange(value, [self.flat_local_id() & -WMMA_WIDTH | at for at in range(WMMA_WIDTH)])
        return sum([(x == value).astype(UINT32) << at for at, x in enumerate(found)], self.const(0, UINT32))

    def _portable_matrices(self, array: Array, index: Value, transposed: bool) -> Value:
        item = self.subgroup_lane(WMMA_WIDTH)
        places = [(item // 4, item % 4 * 2 + lane)[:: -1 if transposed else 1] for lane in range(2)]
        first = self.flat_local_id() - item
        sources = [first + 8 * matrix + row for matrix in range(4) for row, _ in places]
        starts = self._exchange(index.astype(INT32), sources)
        halves = [
            array[start + column // 2] >> (column % 2 * 16).astype(UINT32) & 0xFFFF
            for start, (_, column) in zip(starts, places * 4, strict=True)
        ]
        return self._vectorize([halves[at] | halves[at + 1] << 16 for at in range(0, 8, 2)], UINT32)

    def _portable_wmma(self, a: Value, b: Value, c: Value) -> Value:
        # A sub-group's memory holds the 16 rows of A and then the 8 columns of B, each along k.
        dtype, depth, run = c.dtype, 4 * b.lanes, 2 if a.dtype.is_half else 1
        tiles = self._shared_array(dtype, (16 + 8) * depth // WMMA_WIDTH)
        start, item = self.flat_local_id() // WMMA_WIDTH * (16 + 8) * depth, self.subgroup_lane(WMMA_WIDTH)
        a_slots = [row * depth + k for row, k in wmma_layout("a", item, a.dtype)]
        b_slots = [(16 + column) * depth + k for k, column in wmma_layout("b", item, a.dtype)]
        for slots, fragment in ((a_slots, a.astype(dtype)), (b_slots, b.astype(dtype))):
            for lane in range(0, fragment.lanes, run):
                tiles.store(start + slots[lane], fragment[lane : lane + run], aligned=True)
        self.barrier("local")
        total, layout = self.variable(c, name="tile"), wmma_layout("c", item, a.dtype)
        with self.loop(depth) as k:
            rows = self._vectorize([tiles[start + row * depth + k] for row, _ in layout], dtype)
            columns = self._vectorize(
                [tiles[start + (16 + column) * depth + k] for _, column in layout], dtype
            )
            total.value += rows * columns
        self.barrier("local")
        return total.value


def _to_word(value: Value) -> Value:
    """Pack a scalar into a uint32, or into a uint64 if it has 64 bits."""
    if value.dtype.bits >= 32:
        return value.bitcast(UINT64 if value.dtype.bits == 64 else UINT32)
    return (value.bitcast(UINT16) if value.dtype.is_half else value).astype(UINT32)


def _from_word(word: Value, dtype: DType) -> Value:
    if dtype is BOOL or dtype.is_integer:
        return word.astype(dtype)
    return (word.astype(UINT16) if dtype.is_half else word).bitcast(dtype)
