"""Complex numbers as pairs of IR values."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from clcore import ir


class Complex(NamedTuple):
    re: ir.Value
    im: ir.Value


COMPLEX: dict[str, Callable[..., ir.Value | Complex]] = {
    "add": lambda a, b: Complex(a.re + b.re, a.im + b.im),
    "multiply": lambda a, b: Complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re),
}
