"""Arrays and variables, which are the mutable state of a kernel."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, NoReturn

from clcore.ir.dtypes import BOOL, INT64, DType
from clcore.ir.values import PLAIN_PYTHON, Operand, Value

if TYPE_CHECKING:
    from clcore.ir.builder import Builder


def _lanes(*operands: Operand | None) -> int:
    return max(operand.lanes if isinstance(operand, Value) else 1 for operand in operands)


def _flat(index: Operand) -> Operand:
    if isinstance(index, tuple):
        raise TypeError(f"an IR array has one axis: use a[i * columns + j] for a[i, j]. {PLAIN_PYTHON}")
    return index


class Array:
    """A buffer, local array or register array. `array[i]` loads, and `array[i] = value` stores."""

    __iter__ = None  # Python would otherwise iterate by indexing, which never raises IndexError.

    def __init__(self, declaration: Value) -> None:
        self._declaration = declaration
        self._builder = declaration._builder
        self.dtype: DType = declaration.dtype

    def __repr__(self) -> str:
        return f"<ir.Array {self._builder._verifier.ops[self._declaration._position]}; index it for a value>"

    if not TYPE_CHECKING:  # A type checker would accept any name.

        def __getattr__(self, name: str) -> NoReturn:
            remedy = f": pass its lengths with build.scalar(). {PLAIN_PYTHON}" * (name in ("shape", "size"))
            raise AttributeError(f"an IR array has no attribute {name!r}{remedy}")

    def load(
        self,
        index: Operand,
        lanes: int = 1,
        *,
        aligned: bool = False,
        where: Operand | None = None,
        other: Operand = 0,
    ) -> Value:
        """Load `lanes` consecutive elements from `index`, or gather one element for each of a vector of
        indices.

        `aligned` promises that `index` is a multiple of `lanes`, which lets a GPU use its widest loads. If
        the mask `where` is false, nothing is read and the result is `other`. A vector mask applies per lane.
        """
        builder, lanes = self._builder, operator.index(lanes)
        index = builder._value(index, INT64)
        if _lanes(index, where) > 1:
            lanes = max(lanes, _lanes(index, where))
            others = builder._coerce(other, self.dtype, lanes)
            parts = [
                self.load(at, where=mask, other=fallback)
                for (at, mask), fallback in zip(self._each_lane(index, where, lanes), others, strict=True)
            ]
            return builder._vectorize(parts, self.dtype)
        args = [self._declaration, index]
        if where is not None:
            args += [builder._value(where, BOOL), builder._coerce(other, self.dtype, lanes)]
        return builder._emit("load", self.dtype, lanes, args, bool(aligned))

    def store(
        self, index: Operand, value: Operand, *, aligned: bool = False, where: Operand | None = None
    ) -> None:
        """Store the lanes of `value` consecutively from `index`, or scatter them to a vector of indices.

        `aligned` and `where` are as for `load`.
        """
        builder = self._builder
        index = builder._value(index, INT64)
        value = builder._coerce(value, self.dtype, _lanes(index, where))
        if _lanes(index, where) > 1:
            for (at, mask), lane in zip(self._each_lane(index, where, value.lanes), value, strict=True):
                self.store(at, lane, where=mask)
        elif where is None:
            builder._statement("store", (self._declaration, index, value), bool(aligned))
        else:
            with builder._when(where):
                self.store(index, value, aligned=aligned)
            builder._verifier.forbid_else()  # The user did not write this `if`, so no else may follow it.

    def _each_lane(
        self, index: Value, where: Operand | None, lanes: int
    ) -> list[tuple[Value, Operand | None]]:
        if not {_lanes(index), _lanes(where)} <= {1, lanes}:
            raise ValueError(f"{_lanes(index)} indices and {_lanes(where)} masks do not fit {lanes} lanes")
        if index.lanes == 1 and index.dtype.is_integer:
            index = index.astype(INT64)  # In a narrower type, the next lane's index could wrap.
        masks = list(where) if isinstance(where, Value) and where.lanes > 1 else [where] * lanes
        return [(index[lane] if index.lanes > 1 else index + lane, masks[lane]) for lane in range(lanes)]

    def __getitem__(self, index: Operand) -> Value:
        return self.load(_flat(index))

    def __setitem__(self, index: Operand, value: Operand) -> None:
        self.store(_flat(index), value)

    def _atomic(self, code: str, index: Operand, *values: Operand) -> Value:
        builder = self._builder
        args = [
            self._declaration,
            builder._value(index, INT64),
            *(builder._coerce(x, self.dtype) for x in values),
        ]
        return builder._emit(code, self.dtype, 1, args)

    def atomic_add(self, index: Operand, value: Operand) -> Value:
        """Atomically add `value` to an element, and return the old element."""
        return self._atomic("atomic_add", index, value)

    def atomic_max(self, index: Operand, value: Operand) -> Value:
        """Atomically replace an element by its maximum with `value`, and return the old element."""
        return self._atomic("atomic_max", index, value)

    def atomic_min(self, index: Operand, value: Operand) -> Value:
        """Atomically replace an element by its minimum with `value`, and return the old element."""
        return self._atomic("atomic_min", index, value)

    def atomic_and(self, index: Operand, value: Operand) -> Value:
        """Atomically replace an integer element by `element & value`, and return the old element."""
        return self._atomic("atomic_and", index, value)

    def atomic_or(self, index: Operand, value: Operand) -> Value:
        """Atomically replace an integer element by `element | value`, and return the old element."""
        return self._atomic("atomic_or", index, value)

    def atomic_xor(self, index: Operand, value: Operand) -> Value:
        """Atomically replace an integer element by `element ^ value`, and return the old element."""
        return self._atomic("atomic_xor", index, value)

    def atomic_exchange(self, index: Operand, value: Operand) -> Value:
        """Atomically replace an element by `value`, and return the old element."""
        return self._atomic("atomic_exchange", index, value)

    def atomic_compare_exchange(self, index: Operand, expected: Operand, value: Operand) -> Value:
        """Atomically store `value` if the element has the bits of `expected`. Return the old element."""
        return self._atomic("atomic_compare_exchange", index, expected, value)

    def atomic_load(self, index: Operand) -> Value:
        """Read an element, bypassing any cache that would hide another work-group's atomic update."""
        return self._atomic("atomic_load", index)


class Variable:
    """A scalar or vector that a work-item can change, through `variable.value`."""

    __slots__ = ("_declaration", "dtype", "lanes")

    def __init__(self, declaration: Value) -> None:
        self._declaration = declaration
        self.dtype: DType = declaration.dtype
        self.lanes: int = declaration.lanes

    def __repr__(self) -> str:
        return f"<ir.Variable %{self._declaration._position}; use its .value>"

    @property
    def value(self) -> Value:
        """The value at this point of the kernel. Later assignments do not change a value that was read."""
        return self._declaration._builder._emit("read", self.dtype, self.lanes, (self._declaration,))

    @value.setter
    def value(self, value: Operand) -> None:
        builder = self._declaration._builder
        builder._statement("write", (self._declaration, builder._coerce(value, self.dtype, self.lanes)))


def load_matrices(array: Array, index: Value, *, transposed: bool = False) -> Value:
    """Load two elements from each of four 8 x 8 matrices. Each work-item of a sub-group addresses a row.

    This internal op feeds `wmma`. The pairs are uint32, because NVIDIA's compiler splits any vector of 16-bit
    elements into scalars.
    """
    return array._builder._emit("load_matrices", array.dtype, 4, (array._declaration, index), transposed)


def start_copy(target: Array, to: Value, source: Array, index: Value, lanes: int, where: Value) -> None:
    """Start an asynchronous copy of an aligned vector from a buffer to a local array. This op is internal.

    Other work-items may read the copy after this one's `wait_copies` and then a barrier.
    """
    operands = target._declaration, source._declaration, to, index, where
    target._builder._statement("start_copy", operands, lanes)


def wait_copies(build: Builder, pending: int = 0) -> None:
    """End a batch of copies, and wait until no more than `pending` batches are unfinished."""
    build._statement("wait_copies", (), pending)
