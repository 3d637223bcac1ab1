"""The common functions of scipy.special, for real arguments. They fuse like any elementwise function."""

from __future__ import annotations

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any, Literal, TypeAlias, overload

import numpy as np

import clcore.array as xp
from clcore.array._support.dtype_rules import wide_dtype
from clcore.array._support.operands import as_array
from clcore.array._support.results import into
from clcore.array.core.engine import engine_for
from clcore.array.core.errors import HostOnlyError
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import record

__all__ = [
    "digamma",
    "entr",
    "erf",
    "erfc",
    "erfcinv",
    "erfcx",
    "erfinv",
    "expit",
    "exprel",
    "gamma",
    "gammaln",
    "gammasgn",
    "kl_div",
    "log_expit",
    "log_ndtr",
    "log_softmax",
    "logit",
    "logsumexp",
    "ndtr",
    "ndtri",
    "psi",
    "rel_entr",
    "softmax",
    "softplus",
    "xlog1py",
    "xlogy",
]

_Axes: TypeAlias = int | tuple[int, ...] | None


def _floats(name: str, *operands: Any) -> tuple[list[Any], np.dtype[Any]]:
    """The operands in the dtype to compute in, and the result's, which may be a 16-bit float."""
    device = next((x.device for x in operands if isinstance(x, Array)), None)
    is_number = [type(x) in (bool, int, float) for x in operands]
    is_weak = is_number if not all(is_number) else [False] * len(operands)
    values = [
        x if weak or isinstance(x, Array) else as_array(x, engine_for(device))
        for x, weak in zip(operands, is_weak, strict=True)
    ]
    arrays = [x for x in values if isinstance(x, Array)]
    working = wide_dtype(*arrays)
    if working.kind == "c":
        raise HostOnlyError(f"special.{name}() takes real numbers; got {working}")
    dtype = arrays[0].dtype
    is_half = dtype.kind not in "iu" and dtype.itemsize == 2 and all(x.dtype == dtype for x in arrays)
    converted = [x.astype(working, copy=False) if isinstance(x, Array) else working.type(x) for x in values]
    return converted, dtype if is_half else working


def _function(name: str, count: int, meaning: str, op: str | None = None) -> Callable[..., Array]:
    def function(*operands: Any, out: Array | None = None, **options: Any) -> Array:
        if options:
            raise HostOnlyError(f"special.{name}() takes no {', '.join(options)} on a device")
        if len(operands) == count + 1 and out is None:
            operands, out = operands[:count], operands[count]
        if len(operands) != count:
            raise TypeError(
                f"special.{name}() takes {count} argument{'s' * (count > 1)}; got {len(operands)}"
            )
        inputs, dtype = _floats(name, *operands)
        array = next(x for x in inputs if isinstance(x, Array))
        shape = array.shape if count == 1 else np.broadcast_shapes(*[x.shape for x in inputs])
        result = record(array._engine, op or name, array.dtype, shape, inputs)
        return into(out, result.astype(dtype, copy=False), "same_kind")

    function.__name__ = function.__qualname__ = name
    function.__doc__ = meaning
    function.__signature__ = Signature(  # type: ignore[attr-defined]
        [Parameter(each, Parameter.POSITIONAL_ONLY) for each in "xy"[:count]]
        + [Parameter("out", Parameter.POSITIONAL_OR_KEYWORD, default=None)]
    )
    return function


erf = _function("erf", 1, "The error function.")
erfc = _function("erfc", 1, "1 - erf(x), accurate for large x.")
erfcx = _function("erfcx", 1, "exp(x**2) * erfc(x), which does not underflow.")
erfinv = _function("erfinv", 1, "The inverse of erf().")
erfcinv = _function("erfcinv", 1, "The inverse of erfc().")
ndtr = _function("ndtr", 1, "The standard normal distribution function.")
ndtri = _function("ndtri", 1, "The inverse of ndtr().")
log_ndtr = _function("log_ndtr", 1, "log(ndtr(x)), accurate in both tails.")
gamma = _function("gamma", 1, "The gamma function.", op="tgamma")
gammaln = _function("gammaln", 1, "log(abs(gamma(x))).")
gammasgn = _function("gammasgn", 1, "The sign of gamma(x).")
psi = digamma = _function("digamma", 1, "The derivative of gammaln().")
expit = _function("expit", 1, "The logistic function, 1 / (1 + exp(-x)).")
logit = _function("logit", 1, "The inverse of expit().")
log_expit = _function("log_expit", 1, "log(expit(x)), accurate in both tails.")
softplus = _function("softplus", 1, "log(1 + exp(x)), without overflow.")
exprel = _function("exprel", 1, "(exp(x) - 1) / x, and 1 at 0.")
xlogy = _function("xlogy", 2, "x * log(y), and 0 where x is 0.")
xlog1py = _function("xlog1py", 2, "x * log1p(y), and 0 where x is 0.")
entr = _function("entr", 1, "-x * log(x); 0 at 0, and -inf below.")
rel_entr = _function("rel_entr", 2, "x * log(x / y); 0 where x is 0, and inf outside the domain.")
kl_div = _function("kl_div", 2, "rel_entr(x, y) - x + y.")


def _finite_peak(x: Array, axis: _Axes) -> Array:
    peak = xp.max(x, axis=axis, keepdims=True)
    return xp.where(xp.isfinite(peak), peak, 0)


def softmax(x: Any, axis: _Axes = None) -> Array:
    """exp(x) / sum(exp(x)) over the axes, by default all, without overflow."""
    (values,), dtype = _floats("softmax", x)
    powers = xp.exp(values - xp.max(values, axis=axis, keepdims=True))
    return (powers / xp.sum(powers, axis=axis, keepdims=True)).astype(dtype, copy=False)


def log_softmax(x: Any, axis: _Axes = None) -> Array:
    """log(softmax(x)), which does not underflow."""
    (values,), dtype = _floats("log_softmax", x)
    shifted: Array = values - _finite_peak(values, axis)
    return (shifted - xp.log(xp.sum(xp.exp(shifted), axis=axis, keepdims=True))).astype(dtype, copy=False)


@overload
def logsumexp(
    a: Any, axis: _Axes = None, b: Any = None, keepdims: bool = False, return_sign: Literal[False] = False
) -> Array: ...
@overload
def logsumexp(
    a: Any, axis: _Axes = None, b: Any = None, keepdims: bool = False, *, return_sign: Literal[True]
) -> tuple[Array, Array]: ...
def logsumexp(
    a: Any, axis: _Axes = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Array | tuple[Array, Array]:
    """log(sum(b * exp(a))), without overflow. `return_sign` gives log(abs(sum)) and the sum's sign."""
    (a, *weights), dtype = _floats("logsumexp", *((a,) if b is None else (a, b)))
    if weights:
        a = xp.where(weights[0] == 0, -np.inf, a)
    peak = _finite_peak(a, axis) if a.size else 0
    terms = xp.exp(a - peak)
    total = xp.sum(terms * weights[0] if weights else terms, axis=axis, keepdims=True)
    value, sign = (
        (each if keepdims else xp.squeeze(each, axis=axis)).astype(dtype, copy=False)
        for each in (xp.log(abs(total) if return_sign else total) + peak, xp.sign(total))
    )
    return (value, sign) if return_sign else value
