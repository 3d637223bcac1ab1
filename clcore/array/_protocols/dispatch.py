"""NumPy's functions on our arrays: by ours of the same name, or else by NumPy itself on a copy."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from inspect import Parameter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcore.array._protocols.host_copies import copies_are_forbidden, implicit_copy
from clcore.array._support.operands import narrowed
from clcore.array.core.engine import Engine, all_dtypes
from clcore.array.core.errors import PrecisionError
from clcore.array.core.exchange import upload
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import assign

Function = Callable[..., Any]
Call = tuple[list[Any], dict[str, Any]]

_MODULES = {f"numpy{part}": f"clcore.array{part}" for part in ("", ".linalg", ".fft", ".lib.stride_tricks")}
# These look only at shapes and dtypes.
_DESCRIPTIVE = {
    np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.result_type, np.can_cast, np.common_type,
}  # fmt: skip
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def apply_ufunc(
    array: Array, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    outputs = options.get("out", ())
    if any(_overrides_ufuncs(each) for each in (*inputs, *outputs)):
        return NotImplemented
    ours = _our_ufunc(ufunc)
    if method != "__call__":
        ours = getattr(ours, method, None)
    written = inputs[:1] if method == "at" else outputs
    if ours is not None and not _needs_host(inputs, written):
        with _unless_refused():
            return ours(*inputs, **(options | {"out": outputs[0]} if len(outputs) == 1 else options))
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    return on_host(getattr(ufunc, method), f"the ufunc {name}", inputs, options, array._engine)


def _needs_host(read: Iterable[Any], written: Iterable[Any]) -> bool:
    """To write to a NumPy array, or to keep a masked array's mask."""
    masked = getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())
    return any(isinstance(x, masked) for x in read) or any(isinstance(x, np.ndarray) for x in written)


@contextmanager
def _unless_refused() -> Iterator[None]:
    """Ours raise TypeError, before they write, for operands such as strings and for options that they lack.

    NumPy then takes over, and either does the work or raises its own error.
    """
    try:
        yield
    except TypeError as error:
        if copies_are_forbidden() or isinstance(error, PrecisionError):  # Its result could not come back.
            raise


def _overrides_ufuncs(value: object) -> bool:
    known = (Array.__array_ufunc__, np.ndarray.__array_ufunc__)
    return getattr(type(value), "__array_ufunc__", known[0]) not in known


@cache
def _our_ufunc(ufunc: np.ufunc) -> Function | None:
    # A name alone proves nothing: anyone can make a ufunc.
    for theirs, ours in (("numpy", "clcore.array"), ("scipy.special", "clcore.array.special")):
        if getattr(sys.modules.get(theirs), ufunc.__name__, None) is ufunc:
            return _exported(ours, ufunc.__name__)
    return None


def _exported(module_name: str, name: str) -> Function | None:
    module = import_module(module_name)
    return getattr(module, name) if name in module.__all__ else None


def apply_function(
    array: Array,
    function: Function,
    types: Iterable[type],
    arguments: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    if not all(issubclass(each, (Array, np.ndarray)) for each in types):
        return NotImplemented
    if function in _DESCRIPTIVE:
        return function(*_replace(arguments, Array, _stand_in), **_replace(options, Array, _stand_in))
    translation = _translation(function)
    call = translation.translate(arguments, options) if translation else None
    if translation and call and not _needs_host(arguments, [call[1].get("out")]):
        if "device" in translation.our_names and not any(isinstance(each, Array) for each in arguments):
            call[1].setdefault("device", array.device)  # It came as like=, which NumPy has taken out.
        # Dask keeps a chunk on its device only if empty_like() refuses a dtype that the device lacks.
        with nullcontext() if function is np.empty_like else _unless_refused():
            return translation.ours(*call[0], **call[1])
    return on_host(function, f"{function.__module__}.{function.__name__}", arguments, options, array._engine)


class _Translation:
    """How the arguments of one of NumPy's functions become those of ours, whose names may differ."""

    def __init__(self, theirs: Function, ours: Function) -> None:
        self.ours, self.signature = ours, inspect.signature(ours)
        self.our_names = self.signature.parameters
        self.our_order = [each for each in self.our_names.values() if each.kind in _POSITIONAL]
        try:
            self.their_names = dict(inspect.signature(theirs).parameters)
        except ValueError:  # Older NumPy describes none of its C functions.
            self.their_names = {}
        self.their_order = [each.name for each in self.their_names.values() if each.kind in _POSITIONAL]
        kinds = {each.kind for each in (*self.their_names.values(), *self.our_names.values())}
        self.by_position = not self.their_names or Parameter.VAR_POSITIONAL in kinds
        # Such as NumPy's `a` and the standard's `x`.
        self.renamed = {
            name: parameter.name
            for name, parameter in zip(self.their_order, self.our_order, strict=False)
            if name not in self.our_names and parameter.name not in self.their_names
        }

    def translate(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> Call | None:
        """Gives None if ours cannot take all that was asked for."""
        positional = list(arguments) if self.by_position else []
        given = (
            options if self.by_position else dict(zip(self.their_order, arguments, strict=False)) | options
        )
        named = {
            self.renamed.get(name, name): value for name, value in given.items() if self.matters(name, value)
        }
        for parameter in self.our_order[len(positional) :]:
            if parameter.name not in named:
                break
            positional.append(named.pop(parameter.name))
        try:
            self.signature.bind(*positional, **named)
        except TypeError:
            return None
        return positional, named

    def matters(self, name: str, value: object) -> bool:
        """A default of NumPy's can be left out, if we have no such parameter or it stands for "not given"."""
        if value is np._NoValue:
            return False
        if self.renamed.get(name, name) in self.our_names or name not in self.their_names:
            return True
        default = self.their_names[name].default
        return not (type(value) is type(default) and value == default)


@cache
def _translation(function: Function) -> _Translation | None:
    module = _MODULES.get(function.__module__)
    ours = _exported(module, function.__name__) if module else None
    return _Translation(function, ours) if ours else None


def _replace(value: Any, kind: type, change: Function) -> Any:
    """The same nest of lists, tuples and dicts, with each item of one kind changed."""
    if isinstance(value, kind):
        return change(value)
    if type(value) is dict:
        return {name: _replace(each, kind, change) for name, each in value.items()}
    if isinstance(value, (list, tuple)):
        return getattr(type(value), "_make", type(value))([_replace(each, kind, change) for each in value])
    return value


def on_host(function: Function, cause: str, arguments: Any, options: dict[str, Any], engine: Engine) -> Any:
    """Run NumPy's function on copies. What it writes to them goes back, and its results go to the device."""
    copies: dict[int, tuple[Array, NDArray[Any], bytes]] = {}
    originals: dict[int, Any] = {}

    def lend(value: Array | NDArray[Any]) -> NDArray[Any]:
        if isinstance(value, np.ndarray):
            originals[id(value)] = value
            return value
        if id(value) not in copies:
            host = implicit_copy(value, cause)
            host.flags.writeable = value._writeable
            copies[id(value)], originals[id(host)] = (value, host, host.tobytes()), value
        return copies[id(value)][1]

    def bring(host: NDArray[Any]) -> Any:
        if id(host) in originals:
            return originals[id(host)]
        if type(host) is not np.ndarray or host.dtype not in all_dtypes():
            return host
        return upload(engine, host.astype(narrowed(host.dtype, engine), copy=False))

    kinds: Any = (Array, np.ndarray)
    arguments, options = _replace(arguments, kinds, lend), _replace(options, kinds, lend)
    if not copies and any(_holds_arrays(each) for each in arguments):
        raise TypeError(f"{cause} takes clcore arrays in a list or a tuple")
    result = function(*arguments, **options)
    for array, host, before in copies.values():
        if host.tobytes() != before:
            assign(array, upload(array._engine, host))
    return _replace(result, np.ndarray, bring)


def _holds_arrays(value: Any) -> bool:
    """Arrays left in another kind of sequence would send the call straight back here, for ever."""
    return (
        isinstance(value, Iterable)
        and hasattr(value, "__len__")
        and not isinstance(value, np.ndarray)
        and any(isinstance(each, Array) for each in value)
    )


def _stand_in(array: Array) -> NDArray[Any]:
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)
