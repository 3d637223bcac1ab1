"""NumPy's arrays on any OpenCL device. Operations are recorded, fused, and run when a value is needed."""

# ruff: noqa: F403
from clcore.array import (
    calculus,
    creation,
    dtypes,
    elementwise,
    fft,
    histograms,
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
    subscripts,
    ufuncs,
    utility,
    views,
)
from clcore.array.calculus import *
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
from clcore.array.dlpack import from_dlpack
from clcore.array.dtypes import *
from clcore.array.elementwise import *
from clcore.array.files import load, save
from clcore.array.histograms import *
from clcore.array.host import forbid_host_copies, to_numpy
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
from clcore.array.subscripts import *
from clcore.array.tuning import tune
from clcore.array.ufuncs import *
from clcore.array.utility import *
from clcore.array.views import *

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
    "load",
    "random",
    "save",
    "set_default_device",
    "special",
    "synchronize",
    "to_numpy",
    "tune",
]
__all__ += calculus.__all__
__all__ += creation.__all__
__all__ += dtypes.__all__
__all__ += elementwise.__all__
__all__ += histograms.__all__
__all__ += indexing.__all__
__all__ += inspection.__all__
__all__ += manipulation.__all__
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
__all__ += subscripts.__all__
__all__ += ufuncs.__all__
__all__ += utility.__all__
__all__ += views.__all__
