"""The ops that feed tensor cores. The op table gives their meaning. They serve matmul, and are not public.

A ring is a pipeline in local memory. Turn t uses stage t % stages, which holds some blocks of 64 x 64 16-bit
floats in a layout that only the device knows. A turn fetches every block, waits for them and multiplies them.
Its stage may be fetched into again once its products have been waited for, and then a barrier has passed.
"""

from __future__ import annotations

from clcore.ir.builder import Builder
from clcore.ir.dtypes import INT32, INT64, UINT32, DType, DTypeLike, as_dtype
from clcore.ir.kernel import RingShape
from clcore.ir.memory import Array
from clcore.ir.values import Operand, Value


def _converted(build: Builder, dtype: DType, *operands: Operand) -> list[Value]:
    return [build._value(operand, INT64).astype(dtype) for operand in operands]


def load_matrices(array: Array, index: Value, *, transposed: bool = False) -> Value:
    """A pair of elements of each of four 8 x 8 matrices, whose rows the work-items of a sub-group point to.

    Pairs are uint32, since NVIDIA's compiler splits any vector of 16-bit elements into single ones.
    """
    return array._builder._emit("load_matrices", array.dtype, 4, (array._declaration, index), transposed)


class Tensor:
    """Three axes of a buffer, the last of them contiguous, from which blocks can be fetched.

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
        """`a` is a block's number, and `b` that of the first of as many as `sums` has 32 elements for."""
        numbers = _converted(self._build, UINT32, turn, a, b)
        self._build._statement("wgmma", (sums._declaration, self._value, *numbers), transposed)

    def wait_wgmma(self, sums: Array, pending: int = 0) -> None:
        self._build._statement("wait_wgmma", (sums._declaration,), pending)
