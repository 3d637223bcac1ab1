"""When a function of the namespace leaves a call to NumPy's function of the same name.

It does so for an operand that means more than its elements, such as a Series or a masked array, so that NumPy
can follow that operand's protocols. It also does so for data that no device can hold, such as strings.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import cache, update_wrapper
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np

from clcore.array._protocols import dispatch
from clcore.array._protocols.host_calls import on_host
from clcore.array._protocols.host_copies import copies_are_forbidden
from clcore.array._support.operands import engine_of
from clcore.array.core.foreign import with_fallbacks
from clcore.array.core.plain_calls import PLAIN_CALLS

Function = Callable[..., Any]

# Their purpose is to take the bare elements to a device.
_STRIPPING = ("array", "asarray", "ascontiguousarray", "asfortranarray", "from_dlpack")
_WITH_PLAIN_CALLS = ("clcore.array.products", "clcore.array.reductions")


def _accepts(theirs: Function, arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    try:
        inspect.signature(theirs).bind(*arguments, **options)
    except TypeError:
        return False
    except ValueError:  # Older NumPy describes none of its C functions.
        pass
    return options.get("device") is None


def deferring(ours: Function, find_theirs: Callable[[], Function | None], strips: bool = False) -> Function:
    """Our function, made to defer to NumPy's, which is looked up when it is first needed."""

    def defer(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        theirs = find_theirs()
        if theirs is None or not _accepts(theirs, arguments, options):
            return NotImplemented
        engine = engine_of(*arguments, *options.values())
        return on_host(theirs, f"{theirs.__name__}()", arguments, options, engine)

    def if_labelled(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        result = defer(arguments, options)
        if result is NotImplemented and any(
            isinstance(each, np.ndarray) and np.ma.is_masked(each) for each in arguments
        ):
            raise TypeError("NumPy has no such call, and a device would ignore the mask; use filled()")
        return result

    def if_host_only(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        # An iterator or an open file may be used up by now, so it cannot be read again.
        if copies_are_forbidden() or any(isinstance(each, Iterator) for each in arguments):
            return NotImplemented
        return defer(arguments, options)

    if_plain = PLAIN_CALLS.get(ours.__name__) if ours.__module__ in _WITH_PLAIN_CALLS else None
    return update_wrapper(with_fallbacks(ours, None if strips else if_labelled, if_host_only, if_plain), ours)


def _finder(module: str, name: str) -> Callable[[], Function | None]:
    @cache
    def find() -> Function | None:
        if name == "astype":  # NumPy's function takes only its own arrays.
            return lambda x, dtype, /, *, copy=True: x.astype(dtype)
        try:
            return getattr(import_module(module), name, None)
        except ImportError:  # SciPy is optional.
            return None

    return find


def mirror(namespace: dict[str, Any], module: str, names: list[str]) -> None:
    """Pair some of a namespace's functions with those of the same names in a module of NumPy's or SciPy's.

    Theirs then call ours when they are given an Array, and ours defer to theirs.
    """
    public: dict[tuple[Function, bool], Function] = {}  # Two names for one function stay one function.
    for name in names:
        ours = namespace.get(name)
        if not callable(ours) or not getattr(ours, "__module__", type(ours).__module__).startswith("clcore"):
            continue
        dispatch.OURS[module, name] = ours
        if isinstance(ours, FunctionType):
            key = ours, name in _STRIPPING
            if key not in public:
                function = public[key] = deferring(ours, _finder(module, name), name in _STRIPPING)
                function.__module__, function.__qualname__ = namespace["__name__"], name
            namespace[name] = public[key]
