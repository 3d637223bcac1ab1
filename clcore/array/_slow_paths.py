"""The Python functions that the compiled operators and ufuncs call for anything but the usual operands."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from clcore.array import _ufunc_calls, creation, indexing, ufunc_methods
from clcore.array._protocols import callers, dispatch
from clcore.array._protocols.deferral import deferring
from clcore.array._protocols.host_calls import on_host
from clcore.array._protocols.host_copies import check_allowed
from clcore.array.core.foreign import is_labelled
from clcore.array.core.hooks import slow_paths
from clcore.array.core.ndarray import Array
from clcore.array.core.ufunc import Ufunc


@cache
def _general_call(function: Ufunc) -> Callable[..., Any]:
    def call(*operands: Any, out: Any = None, **options: Any) -> Array:
        return _ufunc_calls.apply_generally(function, operands, out, options)

    return deferring(call, lambda: getattr(np, function.__name__))


def call_ufunc(function: Ufunc, operands: tuple[Any, ...], out: Any, options: dict[str, Any]) -> Any:
    return _general_call(function)(*operands, **(options if out is None else options | {"out": out}))


def call_method(function: Ufunc, name: str, /, *arguments: Any, **options: Any) -> Any:
    return _method(function, name)(*arguments, **options)


@cache
def _method(function: Ufunc, name: str) -> Callable[..., Any]:
    theirs = getattr(getattr(np, function.__name__), name)
    return deferring(ufunc_methods.ufunc_method(function, name), lambda: theirs)


@cache
def ufunc_attribute(function: Ufunc, name: str) -> Any:
    """A ufunc's method or attribute. A method is a partial, so that it can be pickled."""
    found = ufunc_methods.ufunc_method(function, name)
    if not isinstance(found, partial):
        return found
    method = partial(call_method, function, name)
    method.__doc__, method.__signature__ = found.__doc__, inspect.signature(found)  # type: ignore[attr-defined]
    return method


def updates_in_place(other: object) -> bool:
    """Whether `array += other` writes to the array, as for a Series. Dask makes a new array instead."""
    is_dask = type(other).__module__.startswith("dask")
    return is_labelled(other) and hasattr(other, "__array__") and not is_dask


def compare_with_object(array: Array, other: object, is_equal: bool) -> Any:
    """`==` or `!=` with an operand that is no number and no array of numbers."""
    kind = type(other)
    if is_labelled(other) or kind is indexing.FlatView:
        return NotImplemented
    if other is None or kind in (str, bytes) or kind.__eq__ is object.__eq__:
        return creation.full_like(array, not is_equal, bool)[()]
    function = operator.eq if is_equal else operator.ne
    return on_host(function, f"comparing with {kind.__name__}", (array, other), {}, array._engine)


vars(slow_paths).update(
    apparent_type=callers.apparent_type,
    apply_out_of_range=_ufunc_calls.apply_out_of_range,
    apply_ufunc=dispatch.apply_ufunc,
    as_assigned=indexing.as_assigned,
    call_ufunc=call_ufunc,
    check_allowed=check_allowed,
    compare_with_object=compare_with_object,
    deliver=_ufunc_calls.deliver,
    empty=creation.empty,
    get_advanced=indexing.get_advanced,
    resolve=_ufunc_calls.resolve,
    set_advanced=indexing.set_advanced,
    ufunc_method=ufunc_attribute,
    updates_in_place=updates_in_place,
)
