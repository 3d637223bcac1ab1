"""The ring ops, which model the asynchronous copies and wgmma of NVIDIA's Hopper. Only matmul uses them.

A ring is a circular buffer of pipeline stages in local memory. A turn is one iteration of the pipeline, and
turn t uses stage t % stages. A stage holds blocks of 64 x 64 16-bit floats, in a layout that only the device
knows. Each turn fetches every block, waits for them and multiplies them. A stage may be reused after a wait
for its products and then a barrier. The op table defines each op, and clcore/codegen/rings implements them.
"""

from __future__ import annotations

from clcore.ir.builder import Builder
from clcore.ir.dtypes import INT32, INT64, UINT32, DType, DTypeLike, as_dtype
from clcore.ir.kernel import RingShape
from clcore.ir.memory import Array
from clcore.ir.values import Operand, Value


def _converted(build: Builder, dtype: DType, *operands: Operand) -> list[Value]:
    return [build._value(operand, INT64).astype(dtype) for operand in operands]


class Tensor:
    """A three-dimensional view of a buffer, contiguous along the last axis, from which blocks are fetched.

    `start` and the two strides are positive multiples of 8. The work-group needs the 16 elements of `scratch`
    from `at` on, a multiple of 16, for itself.
    """

    def __init__(
        self,
        build: Builder,
        source: Array,
        start: Operand,
        sizes: tuple[Operand, Operand, Operand],
        strides: tuple[Operand, Operand],
        scratch: Array,
        at: Operand,
    ) -> None:
        numbers = *_converted(build, INT64, at, start, *strides), *_converted(build, INT32, *sizes)
        self._value = build._emit(
            "tensor", source.dtype, 1, (source._declaration, scratch._declaration, *numbers)
        )


class Ring:
    def __init__(self, build: Builder, name: str, dtype: DTypeLike, stages: int, blocks: int) -> None:
        self._build = build
        self._value = build._emit("ring", as_dtype(dtype), 1, (), RingShape(name, stages, blocks))

    def fetch(
        self, turn: Operand, block: int, tensor: Tensor, corner: tuple[Operand, Operand, Operand]
    ) -> None:
        numbers = *_converted(self._build, UINT32, turn), *_converted(self._build, INT32, *corner)
        self._build._statement("fetch_block", (self._value, tensor._value, *numbers), block)

    def wait(self, turn: Operand) -> None:
        self._build._statement("wait_blocks", (self._value, *_converted(self._build, UINT32, turn)))

    def wgmma(
        self, sums: Array, turn: Operand, a: Operand, b: Operand, transposed: tuple[bool, bool]
    ) -> None:
        """Start adding a product to `sums`. `a` numbers one block, and `b` the first of len(sums) / 32."""
        numbers = _converted(self._build, UINT32, turn, a, b)
        self._build._statement("wgmma", (sums._declaration, self._value, *numbers), transposed)

    def wait_wgmma(self, sums: Array, pending: int = 0) -> None:
        self._build._statement("wait_wgmma", (sums._declaration,), pending)
