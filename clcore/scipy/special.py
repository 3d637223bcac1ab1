"""The special functions of `clcore.array.special`, under SciPy's name for the module."""

from functools import partial

from clcore.array import special as _ours
from clcore.array.special import *  # noqa: F403
from clcore.scipy._missing import missing

__all__ = list(_ours.__all__)
__getattr__ = partial(missing, __name__)
