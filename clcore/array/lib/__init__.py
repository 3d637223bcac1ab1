"""numpy.lib. The modules that do no array work are NumPy's own."""

from typing import Any

import numpy as np

from clcore.array.lib import array_utils, scimath, stride_tricks

__all__ = ["array_utils", "scimath", "stride_tricks"]


def __getattr__(name: str) -> Any:
    if name not in np.lib.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(np.lib, name)
