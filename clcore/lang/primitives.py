"""The functions that compiled code has beside Python's and NumPy's. Their bodies say what Python does."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from clcore import ir
from clcore.schedule.math.sampling import SAMPLERS


def prange(start: Any, stop: SupportsIndex | None = None, step: SupportsIndex = 1, /) -> Iterable[Any]:
    """A range whose turns are independent, so that `jit` spreads them over the device.

    Given a shape, it gives each index of that shape as a tuple. Python runs the turns in order.
    """
    if isinstance(start, tuple | list):
        return itertools.product(*map(range, start))
    return range(start) if stop is None else range(start, stop, step)


def _only_in_kernels(name: str) -> NoReturn:
    raise RuntimeError(
        f"lang.{name}() has a meaning only in a running clcore.kernel. To debug one, give it interpret=True"
    )


def _index_function(name: str, meaning: str) -> Callable[..., int]:
    def function(axis: int = 0) -> int:
        _only_in_kernels(name)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{meaning}, along an axis."
    return function


global_id = _index_function("global_id", "The work-item's index in the launch")
global_size = _index_function("global_size", "The number of work-items in the launch")
local_id = _index_function("local_id", "The work-item's index in its work-group")
local_size = _index_function("local_size", "The number of work-items in a work-group")
group_id = _index_function("group_id", "The work-group's index")
group_count = _index_function("group_count", "The number of work-groups")


def barrier() -> None:
    """Wait for the whole work-group, and see all that it has stored. Every work-item must reach it."""
    _only_in_kernels("barrier")


def local_array(shape: int | Sequence[int], dtype: DTypeLike) -> Any:
    """An array that a work-group shares. Its shape is a constant, and it starts with undefined contents."""
    _only_in_kernels("local_array")


def private_array(shape: int | Sequence[int], dtype: DTypeLike) -> Any:
    """An array in a work-item's own memory. Its shape is a constant, and its contents start undefined."""
    return np.empty(shape, dtype)


def subgroup_lane(width: int = 32) -> int:
    """The work-item's index in its sub-group, which is `width` consecutive work-items."""
    _only_in_kernels("subgroup_lane")


def shuffle(value: Any, source: int, width: int = 32) -> Any:
    """The value of work-item `source % width` of the sub-group. The whole work-group must reach it."""
    _only_in_kernels("shuffle")


def _subgroup_function(name: str, meaning: str) -> Callable[..., Any]:
    def function(value: Any, width: int = 32) -> Any:
        _only_in_kernels(name)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The {meaning} of a value over the sub-group. The whole work-group must reach it."
    return function


subgroup_sum = _subgroup_function("subgroup_sum", "sum")
subgroup_min = _subgroup_function("subgroup_min", "minimum")
subgroup_max = _subgroup_function("subgroup_max", "maximum")


def _atomic_function(name: str, meaning: str, combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def function(array: Any, index: Any, value: Any) -> Any:
        old = array[index]
        array[index] = combine(old, value)
        return old

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Replace `array[index]` by {meaning} in one step, and return the old element."
    return function


atomic_add = _atomic_function("atomic_add", "its sum with `value`", operator.add)
atomic_min = _atomic_function("atomic_min", "its minimum with `value`", np.minimum)
atomic_max = _atomic_function("atomic_max", "its maximum with `value`", np.maximum)
atomic_and = _atomic_function("atomic_and", "`array[index] & value`", operator.and_)
atomic_or = _atomic_function("atomic_or", "`array[index] | value`", operator.or_)
atomic_xor = _atomic_function("atomic_xor", "`array[index] ^ value`", operator.xor)
atomic_exchange = _atomic_function("atomic_exchange", "`value`", lambda old, value: value)


def atomic_load(array: Any, index: Any) -> Any:
    """Read `array[index]`, which other work-items may be updating with atomics."""
    return array[index]


def atomic_compare_exchange(array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Replace `array[index]` by `value` if it has the bits of `expected`. Return the old element."""
    old = array[index]
    if old.tobytes() == array.dtype.type(expected).tobytes():
        array[index] = value
    return old


@cache
def _sampler(name: str, count: int) -> tuple[ir.Kernel, str]:
    build = ir.Builder("sample")
    operands = [build.scalar("operand", dtype) for dtype in ("int64", "uint64", "uint64")[:count]]
    value = SAMPLERS[name](*operands)
    build.buffer("out", value.dtype)[0] = value
    return build.finish(), value.dtype


def _sample(name: str, seed: SupportsIndex, counter: SupportsIndex, *span: int) -> Any:
    kernel, dtype = _sampler(name, 2 + len(span))
    out, position = np.empty(1, dtype), (operator.index(counter) + (1 << 63)) % (1 << 64) - (1 << 63)
    ir.interpret(kernel, 1, None, position, operator.index(seed) % (1 << 64), *span, out)
    return out[0]


def float_bits(dtype: DTypeLike) -> int:
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise TypeError(f"random numbers are float32 or float64; got {np.dtype(dtype)}")
    return 8 * np.dtype(dtype).itemsize


def random(seed: SupportsIndex, counter: SupportsIndex, dtype: DTypeLike = float) -> Any:
    """A number that is uniform in [0, 1), and depends only on two integers. Each draw needs a new counter."""
    return _sample(f"random_uniform{float_bits(dtype)}", seed, counter)


def standard_normal(seed: SupportsIndex, counter: SupportsIndex, dtype: DTypeLike = float) -> Any:
    """As `random`, from the normal distribution of mean 0 and variance 1."""
    return _sample(f"random_normal{float_bits(dtype)}", seed, counter)


def integers(seed: SupportsIndex, counter: SupportsIndex, low: SupportsIndex, high: SupportsIndex) -> int:
    """As `random`, an int from `low` up to but without `high`."""
    if (span := operator.index(high) - operator.index(low)) <= 0:
        raise ValueError("low >= high")
    return operator.index(low) + int(_sample("random_below", seed, counter, span))
