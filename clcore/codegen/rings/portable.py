"""The ring ops on devices other than Hopper, as plain copies and loops over a local array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clcore.ir.builder import Builder
from clcore.ir.dtypes import FLOAT32, INT64, DType
from clcore.ir.fragments import BLOCK, WGMMA_WIDTH, wgmma_layout
from clcore.ir.kernel import RingShape
from clcore.ir.memory import Array
from clcore.ir.values import Value


class PortableRings:
    def __init__(self, build: Builder) -> None:
        self._build = build
        self._shapes: dict[Value, RingShape] = {}
        self._tensors: dict[Value, Sequence[Value]] = {}

    def emit(self, code: str, dtype: DType, args: Sequence[Value], attr: Any) -> Value:
        """Emit the replacement for an op. The result identifies a ring or a tensor, or is unused."""
        build = self._build
        key = build.const(0)
        if code == "ring":
            key = build.local(attr.name, dtype, attr.stages * attr.blocks * BLOCK * BLOCK)._declaration
            self._shapes[key] = attr
        elif code == "tensor":
            self._tensors[key] = args
        elif code == "fetch_block":
            self._fetch(attr, *args)
        elif code == "wait_blocks":
            build.barrier("local")
        elif code == "wgmma":
            self._multiply(attr, *args)
        return key

    def _start(self, ring: Value, turn: Value, block: Value | int) -> Value:
        shape = self._shapes[ring]
        return (turn.astype(INT64) % shape.stages * shape.blocks + block) * (BLOCK * BLOCK)

    def _fetch(self, block: int, ring: Value, tensor: Value, turn: Value, *corner: Value) -> None:
        build, (source, _, _, start, z_stride, y_stride, *sizes) = self._build, self._tensors[tensor]
        with build.loop(build.local_id(0), BLOCK * BLOCK, build.local_size(0)) as at:
            z, y, x = corner[0], corner[1] + at // BLOCK, corner[2] + at % BLOCK
            deep, high, wide = (
                (axis >= 0) & (axis < size) for axis, size in zip((z, y, x), sizes, strict=True)
            )
            element = Array(source).load(start + z * z_stride + y * y_stride + x, where=deep & high & wide)
            Array(ring)[self._start(ring, turn, block) + at] = element

    def _multiply(
        self, transposed: tuple[bool, bool], declaration: Value, ring: Value, turn: Value, a: Value, b: Value
    ) -> None:
        build, sums = self._build, Array(declaration)

        def factor(first: Value, outer: Value, k: Value, is_transposed: bool) -> Value:
            inside = k * BLOCK + outer % BLOCK if is_transposed else outer % BLOCK * BLOCK + k
            return Array(ring)[self._start(ring, turn, first + outer // BLOCK) + inside].astype(FLOAT32)

        with build.loop(build._verifier.ops[declaration._position].attr.size) as at:
            row, column = wgmma_layout(build.local_id(0) % WGMMA_WIDTH, at)
            total = build.variable(sums[at], name="total")
            with build.loop(BLOCK) as k:
                total.value += factor(a, row, k, transposed[0]) * factor(b, column, k, transposed[1])
            sums[at] = total.value
