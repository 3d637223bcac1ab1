"""What all of a Generator's methods share: checking parameters, drawing, and filling `out`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

import clcore.array as xp
from clcore.array._support.dtype_rules import default_float
from clcore.array.core.engine import Engine, engine_for
from clcore.array.core.exchange import download, upload
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import iota, record
from clcore.array.random.bits import Philox, reserve
from clcore.array.views import dense_strides

Size: TypeAlias = int | Sequence[int] | None
Out: TypeAlias = Array | NDArray[Any] | None

# Where a parameter is out of range. As in NumPy, NaN is let through unless the result is an integer.
_OUT_OF_RANGE: dict[str, Callable[[Any], Any]] = {
    "a number": lambda x: False,
    "at least 0": lambda x: x < 0,
    "above 0": lambda x: x <= 0,
    "above 1": lambda x: (x <= 1) | (x != x),
    "finite and above 0": lambda x: (x <= 0) | (x == math.inf) | (x != x),
    "at least 0 and fit in int64": lambda x: (x < 0) | (x != x) | (x.dtype.kind not in "bi" and x >= 2**63),
    "from 0 to 1": lambda x: (x < 0) | (x > 1) | (x != x),
    "above 0 and at most 1": lambda x: (x <= 0) | (x > 1) | (x != x),
    "at least 0 and below 1": lambda x: (x < 0) | (x >= 1) | (x != x),
    "from 0 to 9.2e18": lambda x: (x < 0) | (x > 9.2e18) | (x != x),
}


def anywhere(condition: Any) -> bool:
    return bool(condition if isinstance(condition, bool | np.bool_) else condition.any())


def checked(name: str, value: Any, rule: str = "a number") -> Any:
    """Check a parameter against a rule. Return it as an Array or a NumPy array, in its own precision."""
    value = value if isinstance(value, Array) else np.asarray(value)
    if value.dtype.kind in "cSU":
        raise TypeError(f"{name} must be real; got {value.dtype}")
    with np.errstate(over="ignore"):  # A bound may not fit in float16.
        if anywhere(_OUT_OF_RANGE[rule](value)):
            raise ValueError(f"{name} must be {rule}")
    return value


def check_option(name: str, value: str, *options: str) -> None:
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}; got {value!r}")


def check_out(out: Out) -> None:
    if not isinstance(out, Array | np.ndarray | None):
        raise TypeError(f"out must be a clcore or NumPy array; got {type(out).__name__}")


def write_out(out: Any, values: Any) -> Array:
    """`out` with the values written to it, or the values if there is no `out`."""
    if out is not None:
        out[...] = download(values) if isinstance(out, np.ndarray) and isinstance(values, Array) else values
    return cast(Array, values if out is None else out)


def result_shape(size: Size, *parameters: Any) -> tuple[int, ...]:
    shapes = [getattr(each, "shape", ()) for each in parameters]
    if size is None:
        return np.broadcast_shapes(*shapes)
    shape = tuple(map(operator.index, size)) if np.iterable(size) else (operator.index(size),)
    if any(shapes) and np.broadcast_shapes(shape, *shapes) != shape:
        raise ValueError(f"parameters of shapes {shapes} do not broadcast to size {shape}")
    return shape


class Draws:
    bit_generator: Philox | np.random.BitGenerator
    _device: Any

    @property
    def _engine(self) -> Engine:
        return engine_for(self._device)

    def _draw(self, op: str, dtype: DTypeLike, shape: tuple[int, ...], *parameters: Any) -> Array:
        """A pending array of one of the ops in schedule/math/sampling.py."""
        engine, strides = self._engine, dense_strides(shape)
        with reserve(self.bit_generator, math.prod(shape)) as (key, position):
            inputs: list[Any] = [iota(engine, shape, strides, position), np.uint64(key), *parameters]
            return record(engine, f"random_{op}", dtype, shape, inputs)

    def _float(self, dtype: DTypeLike | None = None) -> np.dtype[Any]:
        chosen = default_float(self._engine) if dtype is None else self._engine.dtype(dtype)
        if chosen.char not in "fd":
            raise TypeError(f"random floats are float32 or float64; got {chosen}")
        return chosen

    def _array(self, x: Any) -> Array:
        return x if isinstance(x, Array) else xp.asarray(x, device=self._engine.device)

    def _as_input(self, value: Any, dtype: np.dtype[Any]) -> Any:
        """Convert a parameter to an Array, or to a NumPy scalar that becomes a kernel argument."""
        if isinstance(value, Array):
            return value.astype(dtype, copy=False)
        host = np.asarray(value).astype(dtype)
        return upload(self._engine, host) if host.ndim else host[()]

    def _parameter(
        self, name: str, value: Any, rule: str = "a number", dtype: DTypeLike | None = None
    ) -> Any:
        return self._as_input(checked(name, value, rule), self._float() if dtype is None else np.dtype(dtype))

    def _precise(self, *values: Any) -> list[Any]:
        """Floats for arithmetic on parameters. Unless one is an Array, they stay on the host, in float64."""
        if any(isinstance(value, Array) for value in values):
            return [self._as_input(value, self._float()) for value in values]
        return [value.astype(np.float64) for value in values]

    def _layout(
        self, size: Size, dtype: DTypeLike | None, out: Out, *parameters: Any
    ) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """The shape and dtype of a result of floats. Those that are not given are taken from `out`."""
        check_out(out)
        dtype = self._float(out.dtype if dtype is None and out is not None else dtype)
        shape = result_shape(out.shape if size is None and out is not None else size, *parameters)
        if out is not None and (out.shape, out.dtype) != (shape, dtype):
            raise ValueError(
                f"out must have shape {shape} and dtype {dtype}; got {out.shape} and {out.dtype}"
            )
        return shape, dtype

    def _standard(self, op: str, size: Size, dtype: DTypeLike | None = None, out: Out = None) -> Array:
        shape, dtype = self._layout(size, dtype, out)
        return write_out(out, self._draw(f"{op}{8 * dtype.itemsize}", dtype, shape))
