"""Dask: arrays as chunks, and a plugin that gives each worker of a cluster its own device."""

from __future__ import annotations

import itertools
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import locket
from dask.utils import parse_bytes
from distributed import WorkerPlugin
from distributed.spill import SpillBuffer

import clcore as cl
import clcore.array as xp
import clcore.interop.dask_chunks
from clcore.runtime.device_selection import choose_device

__all__ = ["DevicePlugin"]


class DevicePlugin(WorkerPlugin):  # type: ignore[misc]
    """Give each worker process its own device, and have it spill chunks before the device is full.

    `devices` are names such as CLCORE_DEVICE takes. They default to the GPUs of the default device's platform
    or, without any, to that device. A machine's workers take them in turn, and share if they are too few.
    `pool_limit`, such as "8GB", caps the device memory of each worker.
    """

    name = "clcore-device"

    def __init__(self, devices: Sequence[str] | None = None, *, pool_limit: int | str | None = None) -> None:
        if devices is not None and (isinstance(devices, str) or not all(isinstance(x, str) for x in devices)):
            raise TypeError(f"devices must be a list of names, such as ['0:0', '0:1']; got {devices!r}")
        if devices is not None and not devices:
            raise ValueError("devices must name at least one device, or be None")
        self._devices = None if devices is None else list(devices)
        self._pool_limit = None if pool_limit is None else parse_bytes(pool_limit)
        if self._pool_limit is not None and self._pool_limit <= 0:
            raise ValueError(f"pool_limit must be positive, or None; got {pool_limit!r}")
        self._identity = uuid.uuid4().hex

    def setup(self, worker: Any) -> None:
        """Choose this worker's device, and lower its memory limits to fit. Dask calls this."""
        can_spill = isinstance(worker.data, SpillBuffer)
        if self._pool_limit is not None and not can_spill:
            raise ValueError("pool_limit needs a worker that spills, so one that has a memory limit")
        devices = self._candidates()
        with ExitStack() as undo:
            self._slot = self._claim_slot(undo)
            xp.set_default_device(devices[self._slot % len(devices)])
            undo.callback(xp.set_default_device, None)
            pool = xp.get_pool()
            _change(undo, pool, "limit", self._pool_limit or pool.limit)
            # The other half is for running tasks, and for chunks on their way to and from other workers.
            if can_spill:
                _change(undo, worker.data, "n", min(worker.data.n, pool.total_bytes // 2))
            for name in ("transfer_message_bytes_limit", "transfer_incoming_bytes_limit"):
                _change(undo, worker.state, name, min(getattr(worker.state, name), pool.total_bytes // 16))
            self._undo = undo.pop_all()

    def teardown(self, worker: Any) -> None:
        """Restore the worker's default device and memory limits. Dask calls this."""
        if hasattr(self, "_undo"):
            self._undo.close()

    def _candidates(self) -> list[cl.Device]:
        if self._devices is not None:
            return [choose_device(name) for name in self._devices]
        default = cl.default_device()
        return cl.devices("gpu", platform=default.platform) if default.summary.is_gpu else [default]

    def _claim_slot(self, undo: ExitStack) -> int:
        """Lock and return the lowest number that no local worker holds. A killed worker loses its lock."""
        for slot in itertools.count():
            path = Path(tempfile.gettempdir(), f"clcore-dask-{self._identity}-{slot}.lock")
            with suppress(locket.LockError):
                undo.enter_context(locket.lock_file(path, timeout=0))
                undo.callback(_remove, path)
                break
        return slot


def _change(undo: ExitStack, target: object, name: str, value: object) -> None:
    undo.callback(setattr, target, name, getattr(target, name))
    setattr(target, name, value)


def _remove(path: Path) -> None:
    with suppress(OSError):  # Windows cannot delete a file that is open.
        path.unlink()
