"""`fill` and `add` for plain buffers. Their kernels are built on first use, once for each context."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from clcore import ir
from clcore.compiler.build import compile
from clcore.ir.dtypes import MAX_LANES, DTypeLike, Number
from clcore.runtime.memory import Buffer
from clcore.runtime.queue import Queue
from clcore.schedule.sizes import ceil_div

if TYPE_CHECKING:
    from clcore.runtime.event import Event
    from clcore.runtime.info.summary import DeviceSummary

_GROUP = 256  # Larger work-groups gain nothing in a kernel that only streams memory.


@functools.cache
def _kernel(name: str, dtype: ir.DType, lanes: int, group: int, aligned: bool) -> ir.Kernel:
    build = ir.Builder(name, local_size=group)
    out = build.buffer("out", dtype)
    if name == "fill":
        value = build.scalar("value", dtype)
    else:
        a, b = (build.buffer(operand, dtype, readonly=True) for operand in "ab")
    count = build.scalar("count", "int64", bounds=(0, 1 << 62))

    def compute(at: ir.Value, lanes: int) -> None:
        if name == "fill":
            out.store(at, value.broadcast(lanes), aligned=aligned)
        else:
            total = a.load(at, lanes, aligned=aligned) + b.load(at, lanes, aligned=aligned)
            out.store(at, total, aligned=aligned)

    start = build.global_id(0) * lanes
    with build.when(start + lanes <= count):
        compute(start, lanes)
    with build.otherwise(), build.loop(start, count) as at:
        compute(at, 1)
    return build.finish()


def _group_size(device: DeviceSummary) -> int:
    return min(_GROUP, device.max_work_group_size, device.max_work_item_sizes[0])


def _launch(
    name: str,
    queue: Queue,
    buffers: dict[str, Buffer],
    scalars: Sequence[Number],
    dtype: ir.DType,
    count: int | None,
    **options: Any,
) -> Event | None:
    if not isinstance(queue, Queue):
        raise TypeError(f"{name}() needs a Queue first; got {type(queue).__name__}")
    for parameter, buffer in buffers.items():
        if not isinstance(buffer, Buffer):
            raise TypeError(f"{name}() argument {parameter!r} must be a Buffer; got {type(buffer).__name__}")
    if count is None:
        count, spare = divmod(buffers["out"].nbytes, dtype.itemsize)
        if spare:
            raise ValueError(
                f"{name}(): {buffers['out'].nbytes} bytes are not a whole number of {dtype}; give a count"
            )
    elif (count := operator.index(count)) < 0:
        raise ValueError(f"{name}(): the count must not be negative; got {count}")
    for parameter, buffer in buffers.items():
        if buffer.nbytes < count * dtype.itemsize:
            raise ValueError(
                f"{name}() argument {parameter!r} has {buffer.nbytes} bytes, too few for {count} of {dtype}"
            )

    device = queue.device.summary
    # A work-item takes 16 aligned bytes on a GPU. On a CPU it takes a cache line, which may be unaligned.
    lanes = min((16 if device.is_gpu else 64) // dtype.itemsize, MAX_LANES)
    group = min(_group_size(each.summary) for each in queue.context.devices)
    kernel = compile(queue.context, _kernel(name, dtype, lanes, group, device.is_gpu))
    groups = ceil_div(count, lanes * group)
    launched: Event | None = kernel(
        queue, groups * group, group, *buffers.values(), *scalars, count, **options
    )
    return launched


def fill(
    queue: Queue,
    out: Buffer,
    value: Number,
    dtype: DTypeLike,
    count: int | None = None,
    *,
    wait_for: Sequence[Event] | None = None,
    event: bool = False,
) -> Event | None:
    """Set the first `count` elements of `out`, or all of them, to `value` as a `dtype`.

    Like a kernel launch, it does not wait, starts after `wait_for`, and returns an Event if `event` is true.
    """
    return _launch(
        "fill", queue, {"out": out}, [value], ir.as_dtype(dtype), count, wait_for=wait_for, event=event
    )


def add(
    queue: Queue,
    out: Buffer,
    a: Buffer,
    b: Buffer,
    dtype: DTypeLike,
    count: int | None = None,
    *,
    wait_for: Sequence[Event] | None = None,
    event: bool = False,
) -> Event | None:
    """Compute `out = a + b` for the first `count` elements, or as many as `out` has. `out` may be `a` or `b`.

    Like a kernel launch, it does not wait, starts after `wait_for`, and returns an Event if `event` is true.
    """
    buffers = {"out": out, "a": a, "b": b}
    return _launch("add", queue, buffers, [], ir.as_dtype(dtype), count, wait_for=wait_for, event=event)
