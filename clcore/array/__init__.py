"""NumPy's arrays on any OpenCL device. Operations are recorded, fused, and run when a value is needed."""

# ruff: noqa: F403
from typing import TYPE_CHECKING as _TYPE_CHECKING

import numpy as _numpy

from clcore import __version__ as __version__
from clcore.array import (
    bits,
    calculus,
    contractions,
    creation,
    dtypes,
    elementwise,
    fft,
    files,
    histograms,
    host_functions,
    indexing,
    inspection,
    lib,
    linalg,
    manipulation,
    nans,
    padding,
    products,
    quantiles,
    random,
    ranges,
    reductions,
    searching,
    sets,
    sorting,
    special,
    statistics,
    testing,
    ufuncs,
    utility,
    views,
    windows,
)
from clcore.array._protocols.dlpack import from_dlpack
from clcore.array._protocols.host_copies import forbid_host_copies, to_numpy
from clcore.array.bits import *
from clcore.array.calculus import *
from clcore.array.contractions import *
from clcore.array.control import (
    eager,
    evaluate,
    explain,
    get_pool,
    get_queue,
    set_default_device,
    synchronize,
)
from clcore.array.core.ndarray import Array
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
from clcore.array.padding import *
from clcore.array.products import *
from clcore.array.quantiles import *
from clcore.array.ranges import *
from clcore.array.reductions import *
from clcore.array.searching import *
from clcore.array.sets import *
from clcore.array.sorting import *
from clcore.array.statistics import *
from clcore.array.tuning import tune
from clcore.array.ufuncs import *
from clcore.array.utility import *
from clcore.array.views import *
from clcore.array.windows import *

__all__ = [
    "Array",
    "eager",
    "evaluate",
    "explain",
    "fft",
    "forbid_host_copies",
    "from_dlpack",
    "get_pool",
    "get_queue",
    "lib",
    "linalg",
    "random",
    "set_default_device",
    "special",
    "synchronize",
    "testing",
    "to_numpy",
    "tune",
]
__all__ += bits.__all__
__all__ += calculus.__all__
__all__ += creation.__all__
__all__ += dtypes.__all__
__all__ += elementwise.__all__
__all__ += files.__all__
__all__ += histograms.__all__
__all__ += indexing.__all__
__all__ += inspection.__all__
__all__ += manipulation.__all__
__all__ += host_functions.__all__
__all__ += nans.__all__
__all__ += padding.__all__
__all__ += products.__all__
__all__ += quantiles.__all__
__all__ += ranges.__all__
__all__ += reductions.__all__
__all__ += searching.__all__
__all__ += sets.__all__
__all__ += sorting.__all__
__all__ += statistics.__all__
__all__ += contractions.__all__
__all__ += ufuncs.__all__
__all__ += utility.__all__
__all__ += views.__all__
__all__ += windows.__all__


def __dir__() -> list[str]:
    """The modules that the functions come from are not public."""
    return list(__all__)


if not _TYPE_CHECKING:  # Or a checker would accept any name.

    def __getattr__(name: str) -> object:
        message = f"module 'clcore.array' has no attribute {name!r}"
        if name in _numpy.__all__:
            message += f". Use numpy.{name}, which works on the host"
        raise AttributeError(message)
