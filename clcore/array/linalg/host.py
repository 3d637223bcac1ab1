"""The rule for which matrices go to NumPy's LAPACK, and the calls of it. The rule looks only at sizes."""

from __future__ import annotations

import math
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clcore.array._support.dtype_rules import wide_dtype
from clcore.array.control import device_only_setting, eager_setting
from clcore.array.core.exchange import download, transfer_argument, upload
from clcore.array.core.ndarray import Array
from clcore.runtime.mapping import map_memory

# On a GPU, two transfers and LAPACK beat the kernels for so few matrices with so few multiply-adds in all.
_FEW_MATRICES, _LITTLE_WORK = 16, 1 << 21
# On a CPU, the orders at which LAPACK's LU and Cholesky are faster than the kernels.
_MIDDLING, _MIDDLING_INVERSE = range(33, 1024), range(91, 448)
# On a CPU, the kernels decompose a long stack of tiny matrices faster than LAPACK.
_MANY_MATRICES, _TINY_SIDE = 4096, 6
_ROOM = 6  # A decomposition's largest buffer may be about so many times the size of its operand.


def _may_use_host() -> bool:
    return not (device_only_setting.value or eager_setting.value)


def factors_on_host(name: str, a: Array) -> bool:
    """Whether LAPACK should take a function that uses an LU or Cholesky factorisation."""
    orders = _MIDDLING_INVERSE if name == "inv" else _MIDDLING
    return _may_use_host() and not a._engine.planner.machine.is_gpu and a.shape[-1] in orders


def decomposes_on_host(a: Array) -> bool:
    """Whether LAPACK should take a QR, eigenvalue or singular value decomposition."""
    *batch, m, n = a.shape
    count = math.prod(batch)
    if not a.size or not _may_use_host():
        return not a.size
    if _ROOM * a.size * wide_dtype(a).itemsize > a._engine.max_bytes:
        return True
    if a._engine.planner.machine.is_gpu:
        return count <= _FEW_MATRICES and a.size * min(m, n) <= _LITTLE_WORK
    return count < _MANY_MATRICES or max(m, n) > _TINY_SIDE


def _readable(x: Array, mappings: ExitStack) -> NDArray[Any]:
    """The values, in the device's own memory if the host shares that."""
    queue = x.queue
    if x._is_on_host or not (x.size and queue._on_host and queue.context._quirks.maps_in_place):
        return download(x)
    buffer = transfer_argument(x, queue, False, False)
    return mappings.enter_context(map_memory(queue, buffer, x.dtype, x.shape, "r", 0, None, True, True))


def _refuse_endless(name: str, a: NDArray[Any], options: dict[str, Any]) -> None:
    """Given an infinity, LAPACK's iteration for singular vectors may never end, and cannot be interrupted."""
    finds_vectors = name in ("svd", "pinv", "lstsq") and options.get("compute_uv", True)
    if finds_vectors and not options.get("hermitian") and not np.isfinite(a).all():
        raise np.linalg.LinAlgError("SVD did not converge, since the matrix has an infinity or a NaN")


def lapack(name: str, *arrays: Array, is_copy: bool = False, **options: Any) -> list[Array]:
    """The results of NumPy's function of that name, as arrays of the operands' device.

    If it `is_copy`, the operands are copied and counted on every device.
    """
    dtype = wide_dtype(*arrays)
    with ExitStack() as mappings, np.errstate(all="ignore"):
        hosts = [
            (download(x) if is_copy else _readable(x, mappings)).astype(dtype, copy=False) for x in arrays
        ]
        _refuse_endless(name, hosts[0], options)
        found = getattr(np.linalg, name)(*hosts, **options)
    results = found if isinstance(found, tuple) else [found]
    return [_uploaded(arrays[0], x) for x in results]


def _uploaded(like: Array, result: Any) -> Array:
    array = upload(like._engine, np.asarray(result))
    array._is_scalar = isinstance(result, np.generic)
    return array
