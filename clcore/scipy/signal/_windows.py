"""The common windows, by SciPy's names. They are made on the host."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Vector = NDArray[np.float64]


def _cosines(*weights: float) -> Callable[[int], Any]:
    return lambda n: np.cos(np.outer(np.linspace(-np.pi, np.pi, n), range(len(weights)))) @ weights


def _tukey(n: int, alpha: float = 0.5) -> Any:
    from_end = 1 - abs(np.linspace(-1, 1, n))
    return np.sin(np.pi / 2 * np.minimum(from_end / min(alpha, 1), 1)) ** 2 if alpha > 0 else np.ones(n)


_WINDOWS: dict[str, Callable[..., _Vector]] = {
    "bartlett": np.bartlett,
    "blackman": np.blackman,
    "blackmanharris": _cosines(0.35875, 0.48829, 0.14128, 0.01168),
    "boxcar": _cosines(1),
    "flattop": _cosines(0.21557895, 0.41663158, 0.277263158, 0.083578947, 0.006947368),
    "gaussian": lambda n, std: np.exp(-0.5 * ((np.arange(n) - (n - 1) / 2) / std) ** 2),
    "hamming": np.hamming,
    "hann": np.hanning,
    "kaiser": np.kaiser,
    "nuttall": _cosines(0.3635819, 0.4891775, 0.1365995, 0.0106411),
    "tukey": _tukey,
}


def named_window(window: Any, length: int, is_periodic: bool) -> _Vector:
    """A window from its name, a tuple of its name and parameters, or the `beta` of a Kaiser window."""
    given = (
        (window,) if isinstance(window, str) else window if isinstance(window, tuple) else ("kaiser", window)
    )
    name, _, suffix = str(given[0]).partition("_")
    if name not in _WINDOWS or suffix not in ("", "periodic", "symmetric"):
        raise ValueError(
            f"the window {given[0]!r} is not one of {', '.join(_WINDOWS)}; pass an array of its values, or "
            "of the filter's"
        )
    is_periodic = suffix == "periodic" if suffix else is_periodic
    try:
        values = _WINDOWS[name](length + is_periodic, *given[1:])
    except TypeError:
        raise ValueError(f"the window {window!r} has the wrong parameters") from None
    return values[:length] if length > 1 else np.ones(length)
