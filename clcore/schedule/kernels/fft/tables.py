"""The constants of a transform, worked out on the host in double precision. So a device needs none."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def roots(numbers: NDArray[np.int64], n: int) -> NDArray[np.complex128]:
    """exp(-2 pi i numbers / n). Whole quarter turns are taken out exactly, so every root is as good."""
    quarters = (8 * numbers + n) // (2 * n)
    rest = np.exp(-0.5j * np.pi * ((4 * numbers - quarters * n) / n))
    turned: NDArray[np.complex128] = rest * np.array([1, -1j, -1, 1j])[quarters % 4]
    return turned


def twiddles(radices: tuple[int, ...]) -> NDArray[Any]:
    """For each stage in turn, a row for each output of a butterfly but the first."""
    rows = []
    for stage, radix in enumerate(radices):
        length = math.prod(radices[stage:])
        rows.append(roots(np.outer(np.arange(1, radix), np.arange(length // radix)).ravel(), length))
    return np.concatenate([*rows, [1 + 0j]])


def order(radices: tuple[int, ...], inverse: bool) -> NDArray[Any]:
    """Where the stages leave each frequency: at its number with the digits reversed. The first repeats."""
    places = np.arange(math.prod(radices), dtype=np.int32).reshape(radices).T.ravel()
    return places[np.arange(places.size + 1) * (-1 if inverse else 1) % places.size]


def root_bits(n: int) -> int:
    return n.bit_length() // 2


def split_roots(n: int, inverse: bool) -> NDArray[Any]:
    """All n roots, in the two short tables that Pass.root reads."""
    count = 1 << root_bits(n)
    table = np.concatenate([np.expm1(-2j * np.pi / n * np.arange(count)), roots(np.arange(0, n, count), n)])
    return table.conj() if inverse else table


def chirp(n: int, inverse: bool) -> NDArray[Any]:
    """exp(-pi i k^2 / n) for k <= n, for Bluestein's algorithm."""
    k = np.arange(n + 1, dtype=np.uint64)
    table = roots((k * k % np.uint64(2 * n)).astype(np.int64), 2 * n)
    return table.conj() if inverse else table


def chirp_spectrum(n: int, m: int, inverse: bool) -> NDArray[Any]:
    """The transform of the opposite chirp, wrapped round m points, and divided by m."""
    opposite, wrapped = chirp(n, not inverse), np.zeros(m, complex)
    wrapped[: n + 1], wrapped[:-n:-1] = opposite, opposite[1:n]
    return np.fft.fft(wrapped, norm="forward")


def untangling(n: int, inverse: bool) -> NDArray[Any]:
    """-i exp(-2 pi i k / n) for k <= n / 2, which joins the transforms of the even and the odd samples."""
    table = -1j * roots(np.arange(n // 2 + 1), n)
    return table.conj() if inverse else table


def is_real(n: int) -> NDArray[Any]:
    """Whether each frequency k <= n / 2 of a real signal is itself real."""
    return np.isin(2 * np.arange(n // 2 + 1), (0, n))
