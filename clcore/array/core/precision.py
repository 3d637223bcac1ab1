"""What becomes of double precision on a device that has none."""

from __future__ import annotations

import os
import sys
import warnings
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Where doubles come from, which decides whether narrowing them gives a PrecisionWarning.
Origin: TypeAlias = Literal[
    "array",  # The user's NumPy array. Only the first one warns.
    "stored",  # A binary file or a pickle. Each one warns, since saving it again would lose digits for good.
    "default",  # NumPy chose float64 on our behalf, as in reading text. None warns.
    "literal",  # A number or a list of numbers. None warns.
]

SINGLES: dict[np.dtype[Any], np.dtype[Any]] = {
    np.dtype("f8"): np.dtype("f4"),
    np.dtype("c16"): np.dtype("c8"),
}
REMEDY = "set CLCORE_ALLOW_NARROWING=1 or use `with clcore.array.allow_narrowing():`"

is_allowed = os.environ.get("CLCORE_ALLOW_NARROWING", "") not in ("", "0")
_has_warned = False
_SINGLE = np.finfo(np.float32)


class PrecisionWarning(UserWarning):
    """Doubles were rounded to single precision, because the device has no float64."""

    __module__ = "clcore.array"


def set_allowed(value: bool) -> None:
    global is_allowed
    is_allowed = value


def is_double(dtype: np.dtype[Any]) -> bool:
    """Whether a dtype is float64 or complex128, in either byte order."""
    return dtype.char in "dD"


def means_default(dtype: object) -> bool:
    """Whether a dtype is Python's `float` or `complex`, or the name of one."""
    return dtype is float or dtype is complex or (isinstance(dtype, str) and dtype in ("float", "complex"))


def _caller() -> tuple[str, int]:
    """Return the package that called us, perhaps through NumPy, and its stacklevel for a warning."""
    frame, level = sys._getframe(1), 1
    while True:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("clcore", "numpy", "toolz") or frame.f_back is None:
            return package, level
        frame, level = frame.f_back, level + 1


def _warn(engine: Any, is_repeated: bool = False) -> None:
    global _has_warned
    if not is_allowed and (is_repeated or not _has_warned):
        warnings.warn(
            f"{engine.queue.device.name} has no double precision, so float64 and complex128 data are "
            f"narrowed to float32 and complex64. To silence this, convert them yourself, or {REMEDY}",
            PrecisionWarning,
            stacklevel=_caller()[1],
        )
        _has_warned = True


def may_narrow(engine: Any, dtype: object) -> bool:
    """Whether a request for a double dtype gets single precision, as opposed to an error."""
    if means_default(dtype) or is_allowed:
        return True
    # Dask names float64 wherever NumPy's default is meant, as in ones() and the mean of integers.
    is_dask = _caller()[0] == "dask"
    if is_dask:
        _warn(engine)
    return is_dask


def _loss(doubles: NDArray[Any], singles: NDArray[Any], is_literal: bool) -> str | None:
    """Describe what narrowing did to real values, if it did more than round them."""
    largest = max(doubles.max(initial=0), -doubles.min(initial=0))
    if not largest < _SINGLE.max:  # There may be an infinity or a NaN, which narrowing keeps.
        is_finite = np.isfinite(doubles)
        if (is_finite & np.isinf(singles)).any():
            return "overflow: values beyond 3.4e38 became infinite"
        doubles, singles = doubles[is_finite], singles[is_finite]
        largest = np.abs(doubles).max(initial=0)
    # Beside a larger value, an underflow is smaller than that value's rounding error.
    if 0 < largest < _SINGLE.smallest_normal and (singles != doubles).any():
        return "underflow: values below 1.2e-38 lost digits or became zero"
    # Beyond 2**53 every double is whole, so it does not stand for an integer.
    may_be_integers = 2**24 < largest <= 2**53 and not is_literal
    if may_be_integers and (singles != doubles).any() and (doubles == np.rint(doubles)).all():
        return "rounding of whole numbers beyond 2**24, which an integer dtype would keep"
    return None


def narrow(engine: Any, host: NDArray[Any], origin: Origin = "array") -> NDArray[Any]:
    """Round host data to single precision, if they are doubles and the device has none.

    A loss beyond rounding gives a RuntimeWarning each time, even where narrowing is allowed.
    """
    if engine.float64 or not is_double(host.dtype):
        return host
    if origin in ("array", "stored"):
        _warn(engine, origin == "stored")
    with np.errstate(all="ignore"):
        single = host.astype(SINGLES[host.dtype.newbyteorder("=")])
        pair = [np.stack([x.real, x.imag]) if x.dtype.kind == "c" else x for x in (host, single)]
        loss = _loss(pair[0], pair[1], origin == "literal")
    if loss:
        message = f"narrowing to {single.dtype} for {engine.queue.device.name} caused {loss}"
        warnings.warn(message, RuntimeWarning, stacklevel=_caller()[1])
    return single
