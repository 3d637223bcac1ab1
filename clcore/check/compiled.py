"""The checks of compiled Python. Each runs a function on the device, and in Python on NumPy's arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

import clcore.array as xp
from clcore import lang
from clcore.check.comparing import Check, WrongResult, compare, sample
from clcore.runtime.queue import Queue


def _recurrence(a: Any) -> None:
    for i in range(1, a.shape[0]):
        a[i, 1:] += a[i, :-1] ^ a[i - 1, 1:]
        for j in range(3):
            a[i, j] += a[i - 1, j:] @ a[i, j:]


def _parallel(a: Any) -> None:
    most = a[0, 0]
    for i in lang.prange(1, a.shape[0]):
        a[i] = a[i, ::-1] + i
        most = max(most, a[i].max())
    a[0, 0] = most


def _check_loop(function: Any) -> None:
    host = sample((67, 1031), "int32", 0)
    lang.jit(function)(found := xp.asarray(host))
    with np.errstate(over="ignore"):
        function(host)
    compare(found.to_numpy(), host, 0)


def _histogram(counts: Any, data: Any) -> None:
    bins, me = lang.local_array(32, "int32"), lang.local_id()
    bins[me] = 0
    lang.barrier()
    if lang.global_id() < data.size:
        lang.atomic_add(bins, data[lang.global_id()], 1)
    lang.barrier()
    lang.atomic_add(counts, me, bins[me])


def _check_kernel(queue: Queue) -> None:
    """One value is out of bounds, which must be reported."""
    host, function = sample(100_003, "int32", 0) % 32, lang.kernel(local_size=32)(_histogram)
    function[host.size](counts := xp.zeros(32, "int32"), xp.asarray(host))
    compare(counts.to_numpy(), np.bincount(host), 0)
    host[777] = 32
    function[host.size](counts, xp.asarray(host))
    try:
        xp.synchronize()
    except IndexError:
        return
    raise WrongResult("an index out of bounds was not reported")


CHECKS = [
    Check("python", "a loop with slices", lambda queue: _check_loop(_recurrence)),
    Check("python", "prange", lambda queue: _check_loop(_parallel)),
    Check("python", "a kernel with barriers", _check_kernel),
]
