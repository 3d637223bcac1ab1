"""The result of an op, which has NumPy's operators."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from clcore.ir.dtypes import DType, DTypeLike, as_dtype
from clcore.ir.kernel import Op

if TYPE_CHECKING:
    from clcore.ir.emitter import Emitter

Operand: TypeAlias = "Value | bool | int | float | np.generic"

PLAIN_PYTHON = "Or write the kernel with @clcore.kernel, which takes plain Python"
# The method that stands for each ufunc of an operator, when the value is on the right.
_REFLECTED = {
    "add": "radd", "subtract": "rsub", "multiply": "rmul", "divide": "rtruediv", "floor_divide": "rfloordiv",
    "remainder": "rmod", "power": "rpow", "bitwise_and": "rand", "bitwise_or": "ror", "bitwise_xor": "rxor",
    "left_shift": "rlshift", "right_shift": "rrshift", "less": "gt", "less_equal": "ge", "greater": "lt",
    "greater_equal": "le", "equal": "eq", "not_equal": "ne",
}  # fmt: skip


def _unknown(remedy: str) -> TypeError:
    return TypeError(f"an IR value is not known until the kernel runs: use {remedy}. {PLAIN_PYTHON}")


def _forward(name: str) -> Callable[[Value, Operand], Value]:
    return lambda self, other: self._builder._apply(name, self, other)


def _reflected(name: str) -> Callable[[Value, Operand], Value]:
    return lambda self, other: self._builder._apply(name, other, self)


def _unary(name: str) -> Callable[[Value], Value]:
    return lambda self: self._builder._apply(name, self)


def require_value(function: str, *values: object) -> None:
    for value in values:
        if not isinstance(value, Value):
            raise TypeError(f"{function}() needs an IR value, such as a build.const(); got {value!r}")


class Value:
    """An immutable scalar or vector that a kernel computes. It is usable until the end of its block."""

    __slots__ = ("_builder", "_position", "dtype", "lanes")

    def __init__(self, builder: Emitter, position: int, dtype: DType, lanes: int) -> None:
        self._builder, self._position, self.dtype, self.lanes = builder, position, dtype, lanes

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _forward("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _forward("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _forward("power"), _reflected("power")
    __and__, __rand__ = _forward("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _forward("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _forward("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _forward("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _forward("right_shift"), _reflected("right_shift")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __neg__, __invert__, __abs__ = _unary("negative"), _unary("bitwise_not"), _unary("abs")

    def __eq__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._builder._apply("equal", self, other)

    def __ne__(self, other: Operand) -> Value:  # type: ignore[override]
        return self._builder._apply("not_equal", self, other)

    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise _unknown(
            "build.when() or ir.select() for `if`, &, | and ~ for `and`, `or` and `not`, "
            "and ir.minimum() and ir.maximum() for min() and max()"
        )

    def __index__(self) -> NoReturn:
        raise _unknown("`with build.loop(n) as i:` for range(n), and .astype() for int()")

    def __float__(self) -> NoReturn:
        raise _unknown("ir.sqrt() and the like for the functions of math, and .astype() for float()")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """NumPy calls this for an operator with one of its scalars on the left, too."""
        reflected = _REFLECTED.get(ufunc.__name__) if method == "__call__" and not options else None
        if reflected is None or not isinstance(inputs[0], np.generic | np.ndarray):
            raise _unknown(f"a function of clcore.ir, such as ir.sqrt(), for numpy.{ufunc.__name__}()")
        number = np.asarray(inputs[0])[()]  # A comparison has made the scalar an array.
        return getattr(self, f"__{reflected}__")(number)

    def __repr__(self) -> str:
        return f"<ir.Value %{self._position} = {self._builder._verifier.ops[self._position]}>"

    def astype(self, dtype: DTypeLike) -> Value:
        """Convert to `dtype`. A float becomes an integer by truncating and saturating, and NaN gives 0."""
        dtype = as_dtype(dtype)
        return self if dtype is self.dtype else self._builder._emit("cast", dtype, self.lanes, (self,))

    def bitcast(self, dtype: DTypeLike) -> Value:
        """Reinterpret the bytes as `dtype`. The number of lanes changes if the element size does."""
        dtype = as_dtype(dtype)
        if dtype is self.dtype:
            return self
        return self._builder._emit(
            "bitcast", dtype, max(self.lanes * self.dtype.bits // dtype.bits, 1), (self,)
        )

    def broadcast(self, lanes: int) -> Value:
        """Return a vector with this scalar in every lane."""
        lanes = operator.index(lanes)
        if lanes == self.lanes:
            return self
        op: Op = self._builder._verifier.ops[self._position]
        if op.code == "const" and self.lanes == 1:
            return self._builder._declare(op._replace(lanes=lanes))
        return self._builder._emit("vectorize", self.dtype, lanes, (self,) * lanes)

    def __getitem__(self, lanes: int | slice | Sequence[int]) -> Value:
        """Return one lane, or a vector of the lanes in a slice or a list."""
        if isinstance(lanes, slice):
            lanes = range(self.lanes)[lanes]
        if isinstance(lanes, Sequence):
            return self._builder._vectorize([self[lane] for lane in lanes], self.dtype)
        lane = operator.index(lanes)
        if not -self.lanes <= lane < self.lanes:
            raise IndexError(f"lane {lane} is out of range for a value of {self.lanes} lanes")
        if self.lanes == 1:
            return self
        return self._builder._emit("devectorize", self.dtype, 1, (self,), lane % self.lanes)

    def __iter__(self) -> Iterator[Value]:
        return (self[lane] for lane in range(self.lanes))
