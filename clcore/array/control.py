"""Inspecting and controlling when and where arrays are evaluated, and what stands in for float64."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias

from clcore.array._support.settings import Setting
from clcore.array.core import precision
from clcore.array.core.engine import all_engines, engine_for, set_default_engine, set_device_only, set_eager
from clcore.array.core.kernel_errors import raise_kernel_error
from clcore.array.core.primitives import evaluate, graphs_of

if TYPE_CHECKING:
    from clcore.array.core.ndarray import Array
    from clcore.runtime.device import Device
    from clcore.runtime.pool import Pool
    from clcore.runtime.queue import Queue

__all__ = [
    "allow_narrowing",
    "device_only",
    "eager",
    "evaluate",
    "explain",
    "get_pool",
    "get_queue",
    "set_default_device",
    "synchronize",
]

DeviceLike: TypeAlias = "Device | Queue | str | None"

# The compiled core has read the environment, and each setter gives the value that it replaces.
eager_setting = Setting(set_eager(False), set_eager)
set_eager(eager_setting.value)
device_only_setting = Setting(set_device_only(False), set_device_only)
set_device_only(device_only_setting.value)
_narrowing = Setting(precision.is_allowed, precision.set_allowed)


def synchronize(device: DeviceLike = None) -> None:
    """Wait for the work that has been enqueued on a device, or on all. Pending arrays stay pending."""
    for engine in all_engines() if device is None else [engine_for(device)]:
        engine.queue.finish()
        raise_kernel_error(engine)


def explain(*arrays: Array, source: bool = True) -> str:
    """The kernels that evaluating these arrays would launch, with schedules and source. Runs nothing."""
    parts: list[str] = []
    for engine, graph in graphs_of(*arrays):
        for launch in engine.planner.plan(graph).launches:
            text = f"kernel {len(parts) + 1}: {launch.spec}\n"
            text += f"  over {launch.global_size} in groups of {launch.local_size}\n"
            parts.append(text + (f"\n{engine.planner.source(launch.spec)}" if source else ""))
    summary = f"{len(parts)} launch{'' if len(parts) == 1 else 'es'}"
    if count := sum(x._is_on_host for x in arrays):
        which = (
            "the array is" if len(arrays) == 1 else f"{count} of the arrays {'is' if count == 1 else 'are'}"
        )
        parts.insert(0, f"{which} on the host, where small ops run at once; device_only() turns that off")
    return "\n".join([summary, *parts])


@contextmanager
def eager(enabled: bool = True) -> Iterator[None]:
    """Within this block, and in every thread, each op runs at once as a kernel of its own. For debugging.

    `eager(False)` lifts that for a block. Where blocks overlap, the newest one that is still open decides.
    """
    with eager_setting.override(bool(enabled)):
        yield


@contextmanager
def allow_narrowing(enabled: bool = True) -> Iterator[None]:
    """Within this block, and in every thread, a device without float64 uses float32 in its place.

    An explicit float64 or complex128 is then no error, and host doubles give no PrecisionWarning. A loss
    beyond rounding is still reported. A device that has float64 is not affected.
    """
    with _narrowing.override(bool(enabled)):
        yield


@contextmanager
def device_only(enabled: bool = True) -> Iterator[None]:
    """Within this block, and in every thread, small ops run on the device too, and not on the host.

    `device_only(False)` lifts that for a block. Where blocks overlap, the newest open one decides.
    """
    with device_only_setting.override(bool(enabled)):
        yield


def set_default_device(device: DeviceLike) -> None:
    """Choose where arrays go when no `device=` is given. None leaves it to CLCORE_DEVICE again."""
    set_default_engine(None if device is None else engine_for(device))


def get_queue(device: DeviceLike = None) -> Queue:
    """The queue of a device's arrays. Kernels that take them must be built in its context."""
    return engine_for(device).queue


def get_pool(device: DeviceLike = None) -> Pool:
    """The pool of a device's arrays, to see its sizes, set its limit or trim it."""
    return engine_for(device).pool
