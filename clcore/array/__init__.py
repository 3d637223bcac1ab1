"""NumPy's arrays on any OpenCL device. Operations are recorded, fused, and run when a value is needed."""

# ruff: noqa: F403
import typing as _typing
from types import ModuleType as _ModuleType

import numpy as _numpy

from clcore import __version__ as __version__
from clcore.array import fft as fft
from clcore.array import lib as lib
from clcore.array import linalg as linalg
from clcore.array import random as random
from clcore.array import special as special
from clcore.array import testing as testing
from clcore.array._protocols.deferral import mirror as _mirror
from clcore.array._protocols.dlpack import from_dlpack as from_dlpack
from clcore.array._protocols.host_copies import forbid_host_copies as forbid_host_copies
from clcore.array._protocols.host_copies import to_numpy as to_numpy
from clcore.array.bits import *
from clcore.array.calculus import *
from clcore.array.contractions import *
from clcore.array.control import allow_narrowing as allow_narrowing
from clcore.array.control import device_only as device_only
from clcore.array.control import eager as eager
from clcore.array.control import evaluate as evaluate
from clcore.array.control import explain as explain
from clcore.array.control import get_pool as get_pool
from clcore.array.control import get_queue as get_queue
from clcore.array.control import set_default_device as set_default_device
from clcore.array.control import synchronize as synchronize
from clcore.array.core.ndarray import Array as Array
from clcore.array.core.precision import PrecisionWarning as PrecisionWarning
from clcore.array.creation import *
from clcore.array.dtypes import *
from clcore.array.elementwise import *
from clcore.array.files import *
from clcore.array.histograms import *
from clcore.array.host_functions import *
from clcore.array.indexing import *
from clcore.array.inspection import *
from clcore.array.manipulation import *
from clcore.array.nans import *
from clcore.array.numpy_names import *
from clcore.array.padding import *
from clcore.array.products import *
from clcore.array.quantiles import *
from clcore.array.ranges import *
from clcore.array.reductions import *
from clcore.array.searching import *
from clcore.array.sets import *
from clcore.array.sorting import *
from clcore.array.statistics import *
from clcore.array.tuning import tune as tune
from clcore.array.ufuncs import *
from clcore.array.utility import *
from clcore.array.views import *
from clcore.array.windows import *

emath = lib.scimath

_mirror(vars(), "numpy", _numpy.__all__)
for _module, _theirs in (
    (fft, "numpy.fft"),
    (linalg, "numpy.linalg"),
    (lib.scimath, "numpy.lib.scimath"),
    (lib.stride_tricks, "numpy.lib.stride_tricks"),
    (special, "scipy.special"),
):
    _mirror(vars(_module), _theirs, _module.__all__)

from clcore.array import _slow_paths, methods  # noqa: E402, F401

# A type checker could not compute the list, and would accept any name from __getattr__.
if not _typing.TYPE_CHECKING:
    # Importing our module of this name hid numpy.dtypes.
    del dtypes  # noqa: F821
    # The modules that the functions come from are not public.
    __all__ = sorted(
        {name for name in _numpy.__all__ if not name.startswith("_")}
        | {name for name, value in vars().items() if name[0] != "_" and not isinstance(value, _ModuleType)}
        | {"__array_api_version__", "__array_namespace_info__", "special"}
    )

    def __dir__() -> list[str]:
        return list(__all__)

    def __getattr__(name: str) -> object:
        """A name that we do not define is NumPy's own, which may take an import to get."""
        if name not in __all__:
            raise AttributeError(f"module 'clcore.array' has no attribute {name!r}")
        return globals().setdefault(name, getattr(_numpy, name))
