"""Discrete Fourier transforms of any length, on the device, with NumPy's arguments."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

import clcore.array as xp
from clcore.array._support.dtype_rules import (
    COMPLEX64,
    COMPLEX128,
    KIND,
    PARTS,
    DType,
    default_float,
    working_dtype,
)
from clcore.array._support.operands import Shape, as_array, as_dtype
from clcore.array._support.results import filled, into
from clcore.array.core.engine import engine_for
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import iota
from clcore.array.fft import transforms
from clcore.array.views import reshape

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
_Ints: TypeAlias = Sequence[int] | None
_Out: TypeAlias = Array | None

# The forward transform is divided by n ** power, and the inverse by n ** (1 - power).
_POWERS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
_MOST_AXES = 31  # An op may need one more than its operand has, and an array can have 32.


def _power(norm: _Norm, inverse: bool) -> float:
    if norm not in _POWERS:
        raise ValueError(f'norm must be "backward", "ortho" or "forward"; got {norm!r}')
    return 1 - _POWERS[norm] if inverse else _POWERS[norm]


@lru_cache(256)
def _layout(
    shape: Shape, given: DType, float64: bool, n: int | None, axis: int, inverse: bool, real: bool
) -> tuple[int, int, int, DType, Shape, DType, int]:
    """The axis and the length; the most input that is read, and its dtype; and the result, with its bytes."""
    axis = normalize_axis_index(axis, len(shape))
    n = n if n is not None else 2 * (shape[axis] - 1) if real and inverse else shape[axis]
    if n < 1:
        raise ValueError(f"Invalid number of FFT data points ({n}) specified.")
    if real and not inverse and given.kind == "c":
        raise TypeError(f"a real transform cannot take {given}; use fft(), or pass the real part")
    if KIND[given] in "fc":
        spectral = np.result_type(working_dtype(given), COMPLEX64)
    else:
        spectral = COMPLEX128 if float64 else COMPLEX64
    # The length and dtype of the signal, then of its spectrum.
    sides = [(n, PARTS[spectral]), (n // 2 + 1, spectral)] if real else [(n, spectral)] * 2
    (count, dtype), (result_count, result_dtype) = sides[::-1] if inverse else sides
    result_shape = transforms.with_length(shape, axis, result_count)
    return axis, n, count, dtype, result_shape, result_dtype, math.prod(result_shape) * result_dtype.itemsize


def _transform(x: Any, n: int | None, axis: int, power: float, inverse: bool, real: bool = False) -> Array:
    """Transform one axis. `real` means a real input for a forward transform, or a real inverse."""
    x, n = as_array(x), None if n is None else operator.index(n)
    given, engine = x.shape, x._engine
    axis, n, count, dtype, shape, result_dtype, nbytes = _layout(
        given, x.dtype, engine.float64, n, operator.index(axis), inverse, real
    )
    if 0 in given or nbytes > engine.max_bytes:  # The second raises an error, before any table is made.
        return filled(engine, shape, 0, result_dtype)
    if len(given) > _MOST_AXES:
        lines = reshape(x, (math.prod(given[:axis]), given[axis], -1))
        return reshape(_transform(lines, n, 1, power, inverse, real), shape)
    x = as_dtype(transforms.cut(x, axis, count) if count < given[axis] else x, dtype)
    if not real:
        return transforms.complex_to_complex(x, axis, n, n, inverse, n**-power)
    return (transforms.complex_to_real if inverse else transforms.real_to_complex)(x, axis, n, n**-power)


def _transform_axes(x: Any, s: _Ints, axes: _Ints, norm: _Norm, inverse: bool, real: bool = False) -> Array:
    array, power = as_array(x), _power(norm, inverse)
    if axes is None:
        axes = range(array.ndim) if s is None else range(-len(s), 0)
    axes = [normalize_axis_index(axis, array.ndim) for axis in axes]
    if s is not None and len(s) != len(axes):
        raise ValueError(f"s and axes have different lengths: {len(s)} and {len(axes)}")
    if real and not axes:
        raise ValueError("a real transform needs at least one axis")
    if not axes:
        return array
    lengths = [array.shape[axis] if s is None or s[at] == -1 else s[at] for at, axis in enumerate(axes)]
    if s is None and real and inverse:
        lengths[-1] = 2 * (lengths[-1] - 1)
    for at in range(len(axes)) if real and inverse else reversed(range(len(axes))):
        array = _transform(array, lengths[at], axes[at], power, inverse, real and at == len(axes) - 1)
    return array


def fft(a: Any, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: _Out = None) -> Array:
    """The transform along an axis, which is first cut or padded with zeros to length n."""
    return into(out, _transform(a, n, axis, _power(norm, False), False), "same_kind")


def ifft(a: Any, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: _Out = None) -> Array:
    """The inverse of fft()."""
    return into(out, _transform(a, n, axis, _power(norm, True), True), "same_kind")


def rfft(a: Any, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: _Out = None) -> Array:
    """The first n // 2 + 1 frequencies of a real signal."""
    return into(out, _transform(a, n, axis, _power(norm, False), False, real=True), "same_kind")


def irfft(a: Any, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: _Out = None) -> Array:
    """The inverse of rfft(): n real samples, by default an even number."""
    return into(out, _transform(a, n, axis, _power(norm, True), True, real=True), "same_kind")


def hfft(a: Any, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: _Out = None) -> Array:
    """The real spectrum of a signal with Hermitian symmetry, from its first half."""
    return into(
        out, _transform(xp.conj(as_array(a)), n, axis, _power(norm, False), True, real=True), "same_kind"
    )


def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: _Norm = "backward", out: _Out = None) -> Array:
    """The inverse of hfft()."""
    return into(out, xp.conj(_transform(a, n, axis, _power(norm, True), False, real=True)), "same_kind")


def fftn(a: Any, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward", out: _Out = None) -> Array:
    """The transform over several axes, by default all, with lengths s."""
    return into(out, _transform_axes(a, s, axes, norm, False), "same_kind")


def ifftn(a: Any, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward", out: _Out = None) -> Array:
    """The inverse of fftn()."""
    return into(out, _transform_axes(a, s, axes, norm, True), "same_kind")


def rfftn(a: Any, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward", out: _Out = None) -> Array:
    """rfft() along the last of the axes, then fft() along the others."""
    return into(out, _transform_axes(a, s, axes, norm, False, real=True), "same_kind")


def irfftn(a: Any, s: _Ints = None, axes: _Ints = None, norm: _Norm = "backward", out: _Out = None) -> Array:
    """The inverse of rfftn()."""
    return into(out, _transform_axes(a, s, axes, norm, True, real=True), "same_kind")


def fft2(
    a: Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward", out: _Out = None
) -> Array:
    """fftn(), by default over the last two axes."""
    return fftn(a, s, axes, norm, out)


def ifft2(
    a: Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward", out: _Out = None
) -> Array:
    """The inverse of fft2()."""
    return ifftn(a, s, axes, norm, out)


def rfft2(
    a: Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward", out: _Out = None
) -> Array:
    """rfftn(), by default over the last two axes."""
    return rfftn(a, s, axes, norm, out)


def irfft2(
    a: Any, s: _Ints = None, axes: _Ints = (-2, -1), norm: _Norm = "backward", out: _Out = None
) -> Array:
    """The inverse of rfft2()."""
    return irfftn(a, s, axes, norm, out)


def _frequencies(n: int, d: float, device: Any, dtype: DTypeLike | None, real: bool) -> Array:
    if not isinstance(n, int | np.integer) or n < 1:
        raise ValueError(f"n must be a positive integer; got {n!r}")
    engine, n = engine_for(device), int(n)
    dtype = default_float(engine) if dtype is None else engine.dtype(dtype)
    if not xp.isdtype(dtype, "real floating"):
        raise TypeError(f"frequencies are real floating-point numbers; got dtype {dtype}")
    k = iota(engine, (n // 2 + 1 if real else n,), (1,))
    if not real:
        k = xp.where(k < (n + 1) // 2, k, k - n)
    return (k.astype(default_float(engine)) * (1 / (n * float(d)))).astype(dtype, copy=False)


def fftfreq(n: int, d: float = 1.0, device: Any = None, *, dtype: DTypeLike | None = None) -> Array:
    """The frequencies of fft()'s results, for n samples that are d apart."""
    return _frequencies(n, d, device, dtype, real=False)


def rfftfreq(n: int, d: float = 1.0, device: Any = None, *, dtype: DTypeLike | None = None) -> Array:
    """The frequencies of rfft()'s results."""
    return _frequencies(n, d, device, dtype, real=True)


def _shift(x: Any, axes: int | _Ints, direction: int) -> Array:
    array = as_array(x)
    chosen = range(array.ndim) if axes is None else np.atleast_1d(axes).tolist()
    shifts = [direction * (array.shape[normalize_axis_index(axis, array.ndim)] // 2) for axis in chosen]
    return xp.roll(array, tuple(shifts), axis=tuple(chosen)) if shifts else array.copy()


def fftshift(x: Any, axes: int | _Ints = None) -> Array:
    """Move frequency 0 to the middle of the axes, by default all."""
    return _shift(x, axes, 1)


def ifftshift(x: Any, axes: int | _Ints = None) -> Array:
    """The inverse of fftshift()."""
    return _shift(x, axes, -1)
