"""NumPy's functions on our arrays: by ours of the same name, or else by NumPy itself on a copy."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from inspect import Parameter
from itertools import permutations, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcore.array._protocols.callers import needs_host_scratch
from clcore.array._protocols.host_calls import on_host, replace
from clcore.array._protocols.host_copies import copies_are_forbidden
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.foreign import has_labels, is_labelled
from clcore.array.core.ndarray import Array
from clcore.array.core.snapshots import is_copy_of

Function = Callable[..., Any]
Call = tuple[list[Any], dict[str, Any]]

# Our functions, by the module and the name of NumPy's or SciPy's. deferral.mirror() fills this in.
OURS: dict[tuple[str, str], Function] = {}
# These look only at shapes and dtypes.
_DESCRIPTIVE = {
    np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.result_type, np.can_cast, np.common_type,
}  # fmt: skip
# Libraries make their outputs with these, and may fill them through numpy.asarray().
_ALLOCATING = {np.empty_like, np.zeros_like, np.ones_like, np.full_like}
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


def apply_ufunc(
    array: Array, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    """Array.__array_ufunc__."""
    outputs = options.get("out", ())
    labelled = [each for each in (*inputs, *outputs) if is_labelled(each)]
    for other in labelled:
        protocol: Any = getattr(type(other), "__array_ufunc__", np.ndarray.__array_ufunc__)
        if protocol is None:
            return NotImplemented
        # Dask and xarray take our arrays as they are. pandas declines, and then gets NumPy's.
        if not isinstance(other, np.ndarray) and protocol is not np.ndarray.__array_ufunc__:
            result = protocol(other, ufunc, method, *inputs, **options)
            if result is not NotImplemented:
                return result
    ours = _our_ufunc(ufunc)
    if method != "__call__":
        ours = getattr(ours, method, None)
    written = inputs[:1] if method == "at" else outputs
    if ours is not None and not labelled and not any(isinstance(each, np.ndarray) for each in written):
        ours_options = options | {"out": outputs[0]} if len(outputs) == 1 else options
        if _takes(ours, ours_options):
            try:
                return ours(*inputs, **ours_options)
            except HostOnlyError:
                if copies_are_forbidden():
                    raise
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    return on_host(getattr(ufunc, method), f"the ufunc {name}", inputs, options, array._engine)


def _takes(function: Function, options: dict[str, Any]) -> bool:
    """Whether ours has each of the options. Some of NumPy's ufuncs are plain functions here."""
    return not options or (names := _option_names(function)) is None or options.keys() <= names


@lru_cache(256)
def _option_names(function: Function) -> set[str] | None:
    parameters = inspect.signature(function).parameters
    return None if any(each.kind is each.VAR_KEYWORD for each in parameters.values()) else set(parameters)


@cache
def _our_ufunc(ufunc: np.ufunc) -> Function | None:
    # A name alone proves nothing: anyone can make a ufunc.
    for module in ("numpy", "scipy.special"):
        if getattr(sys.modules.get(module), ufunc.__name__, None) is ufunc:
            return OURS.get((module, ufunc.__name__))
    return None


def apply_function(
    array: Array,
    function: Function,
    types: Iterable[type],
    arguments: tuple[Any, ...],
    options: dict[str, Any],
) -> Any:
    """Array.__array_function__."""
    if not all(issubclass(each, (Array, np.ndarray)) for each in types):
        return NotImplemented
    if function in _DESCRIPTIVE or (function is np.zeros_like and needs_host_scratch()):
        return function(*replace(arguments, Array, _stand_in), **replace(options, Array, _stand_in))
    if function is np.may_share_memory and any(starmap(is_copy_of, permutations(arguments, 2))):
        return True  # The caller, such as scikit-learn, then makes a copy of its own before it writes.
    translation = _translation(function)
    call = translation.translate(arguments, options) if translation else None
    if translation and call and not has_labels(arguments, options):
        if "device" in translation.our_names and not any(isinstance(each, Array) for each in arguments):
            call[1].setdefault("device", array.device)  # It came as like=, which NumPy has taken out.
        try:
            result = translation.ours(*call[0], **call[1])
        except HostOnlyError:
            # Dask keeps a chunk on its device only if empty_like() refuses a dtype that the device lacks.
            if copies_are_forbidden() or function is np.empty_like:
                raise
        else:
            if function in _ALLOCATING:
                (result if result.base is None else result.base)._is_blank = True
            return result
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
    ours = OURS.get((function.__module__, function.__name__))
    return _Translation(function, ours) if ours else None


def _stand_in(array: Array) -> NDArray[Any]:
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)
