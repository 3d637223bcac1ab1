"""Linear filters along an axis, forwards or in both directions."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import NDArray

import clcore.array as xp
from clcore.array import Array
from clcore.array._sliding import sliding_sums
from clcore.array._support.operands import as_array
from clcore.scipy.signal._arguments import as_rows, beside, filter_dtype, from_rows, on_host
from clcore.scipy.signal._recursion import run_sections

_MOST_SECTIONS = 8  # Of one kernel.
_LONG_NUMERATOR = 16  # One that is this much longer than the denominator is applied as a convolution.
_MOST_ROOTS, _MOST_CHANGE = 64, 0.01  # For the warning that rounding changes a filter's gain.


def _polynomials(b: Any, a: Any) -> list[NDArray[Any]]:
    pair = [np.atleast_1d(on_host(each)) for each in (b, a)]
    if any(each.ndim != 1 or not each.size for each in pair):
        raise ValueError(f"b and a must be vectors that are not empty; got shapes {[x.shape for x in pair]}")
    if pair[1][0] == 0:
        raise ValueError("a[0] must not be zero")
    return pair


def _warn_of_rounding(a: NDArray[Any], x: Array) -> None:
    """Compare the denominator with its single precision beside each pole, where it is the most sensitive."""
    if x._engine.float64 or not 3 < len(a) <= _MOST_ROOTS or not np.isfinite(a).all():
        return
    a = a / a[0]
    points = np.exp(1j * np.angle(np.roots(a)))
    change = abs(np.polyval(a.astype("complex64") - a, points))
    if (change > _MOST_CHANGE * abs(np.polyval(a, points))).any():
        warnings.warn(
            "this device has no float64, and rounding the coefficients to float32 changes the filter; design "
            'it with output="sos", and use sosfilt or sosfiltfilt',
            RuntimeWarning,
            stacklevel=3,
        )


def _as_section(b: NDArray[Any], a: NDArray[Any]) -> NDArray[Any]:
    length = max(len(b), len(a))
    section: NDArray[Any] = np.array([[np.pad(each, (0, length - len(each))) for each in (b, a)]]) / a[0]
    return section


def _sections(sos: Any) -> NDArray[Any]:
    taps = np.atleast_2d(on_host(sos))
    if taps.ndim != 2 or taps.shape[1] != 6 or not taps.size:
        raise ValueError(f"sos must have the shape (n_sections, 6); got {taps.shape}")
    if (taps[:, 3] != 1).any():
        raise ValueError("sos[:, 3] must be all ones")
    return taps.reshape(-1, 2, 3)


def _signal(x: Any, axis: int) -> tuple[Array, int]:
    signal = as_array(x)
    if not signal.ndim:
        raise ValueError("x must have at least one axis")
    return signal, normalize_axis_index(axis, signal.ndim)


def _convolved(rows: Array, taps: NDArray[Any], length: int) -> Array:
    """The full convolution of each row, padded with zeros to a length."""
    full = sliding_sums(rows, beside(rows, taps[None, ::-1]), [(0, 0), (len(taps) - 1,) * 2])
    return xp.pad(full, {1: (0, length - full.shape[1])})


def _run_polynomials(b: NDArray[Any], a: NDArray[Any], rows: Array, state: Array) -> tuple[Array, Array]:
    """Filter rows from a state of shape (channels, 1, order), and return the result and the final state."""
    length, order = rows.shape[1], state.shape[2]
    if not rows.size or 1 < len(a) > len(b) - _LONG_NUMERATOR:
        return run_sections(_as_section(b, a), rows, state)
    sums = _convolved(rows.astype(state.dtype, copy=False), b / a[0], length + order) + xp.pad(
        state[:, 0], {1: (0, length)}
    )
    y, final = sums[:, :length], sums[:, None, length:]
    if len(a) > 1:
        y, feedback = run_sections(_as_section(a[:1], a), y, xp.zeros_like(state[..., : len(a) - 1]))
        final = final + xp.pad(feedback, {2: (0, order + 1 - len(a))})
    return y, final


def _run_cascade(taps: NDArray[Any], rows: Array, state: Array) -> tuple[Array, Array]:
    finals = []
    for at in range(0, len(taps), _MOST_SECTIONS):
        rows, final = run_sections(taps[at : at + _MOST_SECTIONS], rows, state[:, at : at + _MOST_SECTIONS])
        finals.append(final)
    return rows, xp.concatenate(finals, 1)


def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Array | tuple[Array, Array]:
    """Filter along an axis by the transfer function b / a. Given a first state `zi`, also return the last."""
    (b, a), (x, axis) = _polynomials(b, a), _signal(x, axis)
    zi = None if zi is None else as_array(zi, x._engine)
    shape = (*x.shape[:axis], max(len(b), len(a)) - 1, *x.shape[axis + 1 :])
    if zi is not None and (
        zi.ndim != x.ndim
        or zi.shape[axis] != shape[axis]
        or any(n not in (1, m) for n, m in zip(zi.shape, shape, strict=True))
    ):
        raise ValueError(f"zi must have the shape {shape}; got {zi.shape}")
    _warn_of_rounding(a, x)
    dtype = filter_dtype(x, b, a, zi)
    state = (
        xp.zeros(shape, dtype, device=x.device) if zi is None else xp.broadcast_to(zi.astype(dtype), shape)
    )
    y, final = _run_polynomials(b, a, as_rows(x, axis), as_rows(state, axis)[:, None])
    y = from_rows(y, x.shape, axis)
    return y if zi is None else (y, from_rows(final[:, 0], x.shape, axis))


def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Array | tuple[Array, Array]:
    """Filter along an axis by second-order sections. Given a first state `zi`, also return the last."""
    taps, (x, axis) = _sections(sos), _signal(x, axis)
    zi = None if zi is None else as_array(zi, x._engine)
    shape = (len(taps), *x.shape[:axis], 2, *x.shape[axis + 1 :])
    if zi is not None and zi.shape != shape:
        raise ValueError(f"zi must have the shape {shape}; got {zi.shape}")
    dtype = filter_dtype(x, taps, zi)
    rows = as_rows(x, axis)
    state = xp.zeros(shape, dtype, device=x.device) if zi is None else zi.astype(dtype)
    y, final = _run_cascade(
        taps, rows, as_rows(state, axis + 1).reshape(len(taps), len(rows), 2).swapaxes(0, 1)
    )
    y = from_rows(y, x.shape, axis)
    return y if zi is None else (y, from_rows(final.swapaxes(0, 1).reshape(-1, 2), shape, axis + 1))


def _steady_state(taps: NDArray[Any]) -> NDArray[Any]:
    """The state in which an input that has always been 1 leaves the sections."""
    states, level = [], 1
    for b, a in taps.astype(np.result_type(taps, float)):
        if a.sum() == 0:
            raise ValueError("the filter has a pole at 1, so it has no steady state to start from")
        gain = b.sum() / a.sum()
        states.append(level * np.cumsum((b - gain * a)[:0:-1])[::-1])
        level *= gain
    return np.array(states)


def _both_ways(
    run: Callable[[Array, Array], tuple[Array, Array]],
    taps: NDArray[Any],
    x: Any,
    axis: int,
    padtype: Any,
    padlen: int,
) -> Array:
    x, axis = _signal(x, axis)
    if padtype not in ("odd", "even", "constant", None):
        raise ValueError(f'padtype must be "odd", "even", "constant" or None; got {padtype!r}')
    edge, length = 0 if padtype is None else padlen, x.shape[axis]
    if not 0 <= edge < length:
        raise ValueError(f"padlen must be from 0 to less than the signal's length, {length}; got {edge}")
    rows = as_rows(x.astype(filter_dtype(x, taps), copy=False), axis)
    options = {"reflect_type": "odd"} if padtype == "odd" else {}
    rows = xp.pad(rows, {1: edge}, "edge" if padtype == "constant" else "reflect", **options)
    steady = beside(rows, _steady_state(taps.astype(rows.dtype)))
    for _ in range(2):
        rows = run(rows, steady * rows[:, :1, None])[0][:, ::-1]
    return from_rows(rows[:, edge : edge + length], x.shape, axis)


def filtfilt(
    b: Any,
    a: Any,
    x: Any,
    axis: int = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
    method: str = "pad",
    irlen: int | None = None,
) -> Array:
    """Apply `lfilter` forwards and then backwards, which shifts no phase. The ends are padded first."""
    if method != "pad":
        raise NotImplementedError(f'filtfilt has only the method "pad"; got {method!r}')
    (b, a), x = _polynomials(b, a), as_array(x)
    _warn_of_rounding(a, x)
    padlen = 3 * max(len(b), len(a)) if padlen is None else padlen
    return _both_ways(
        lambda *given: _run_polynomials(b, a, *given), _as_section(b, a), x, axis, padtype, padlen
    )


def sosfiltfilt(
    sos: Any, x: Any, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None
) -> Array:
    """Apply `sosfilt` forwards and then backwards, which shifts no phase. The ends are padded first."""
    taps = _sections(sos)
    if padlen is None:
        padlen = 3 * (2 * len(taps) + 1 - int((taps[:, :, 2] == 0).sum(0).min()))
    return _both_ways(lambda *given: _run_cascade(taps, *given), taps, x, axis, padtype, padlen)
