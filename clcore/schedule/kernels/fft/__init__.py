"""Fourier transforms whose length has no prime factor above 7, as a few Stockham passes of large radix.

The first pass computes the operand's expression as it reads, and the last computes the epilogue as it writes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from clcore.ir.dtypes import PARTS, part_dtype
from clcore.schedule.expression import NARROW_LIMIT, Epilogue, FusedLoop, Term
from clcore.schedule.graph import Node
from clcore.schedule.kernels.fft import cpu, gpu, ports
from clcore.schedule.kernels.fft.butterflies import Ends, Geometry
from clcore.schedule.kernels.fft.factoring import Transform
from clcore.schedule.kernels.heuristics import group_size
from clcore.schedule.kernels.maps import schedule_map
from clcore.schedule.plans import Memory, Plan, Scalar, View
from clcore.schedule.sizes import size_class

_COMPLEX = {str(part): dtype for dtype, part in PARTS.items()}
_LEAST_COPIED = 1 << 18  # A smaller operand stays in the cache, in whatever order it is read.


@dataclass(frozen=True)
class FftSchedule:
    width: int  # The lanes of a CPU's vectors, or the work-items of a GPU's group.
    items: int  # On a CPU, the work-items for each compute unit.


def schedule_fft(plan: Plan, number: int, x: FusedLoop, scale: View, roots: View, *others: Any) -> None:
    """`others` are two tables for each pass, and then any Epilogue."""
    node, machine = plan.graph.nodes[number], plan.machine
    transform, part = node.attribute, part_dtype(node.dtype)
    assert isinstance(transform, Transform)
    axis, n, rank, dtype = transform.axis, transform.length, len(node.shape), _COMPLEX[str(part)]
    outer, inner = math.prod(node.shape[:axis]), math.prod(node.shape[axis + 1 :])
    shape = (*node.shape[:axis], n, *node.shape[axis + 1 :])
    if node.reduced:
        x = x.with_axes([rank if at == axis else at for at in range(rank)])
    after = others[-1] if len(others) % 2 else Epilogue(number, _given(node.dtype, node.shape))
    stored = View.dense(plan.store(after.number), plan.graph.nodes[after.number].dtype, node.shape)
    loops = [_in_order(plan, x)]
    for _ in transform.passes[1:]:
        scratch = plan.scratch_view(dtype, shape)
        loops += [_given(dtype, shape).stored_to(scratch), FusedLoop.of(scratch, shape)]
    loops.append(after.fused.stored_to(stored))

    widest = group_size(machine) if machine.is_gpu else cpu.lane_count(machine, part.itemsize)
    chosen = plan.choose(
        f"fft {dtype} {'x'.join([size_class(extent) for extent in (outer, n, inner)])}",
        FftSchedule(widest, 4),
        lambda: [
            FftSchedule(width, items)
            for width in (widest, widest // 2, widest // 4)
            for items in ([4] if machine.is_gpu else [1, 4, 16])
            if width > 1
        ],
    )
    is_narrow, done = 4 * math.prod(shape) < NARROW_LIMIT, 1
    for at, radices in enumerate(transform.passes):
        points, is_last = math.prod(radices), at == len(transform.passes) - 1
        repeats = is_last and node.dtype == dtype and node.shape[axis] > n
        geometry = Geometry(radices, outer, n // (done * points), done, inner, repeats)
        # Only a kernel that is built for its length can know that a side has exactly that length.
        lengths = (n, n + transform.untangles) if transform.is_fixed else (0, 0)
        (source, arguments), (target, more) = (
            ports.describe(plan, loop, axis, length, is_narrow)
            for loop, length in zip(loops[2 * at :], lengths, strict=False)
        )
        ends = Ends(str(part), source, target, transform.untangles)
        arguments += [*more, *[Memory(view.slot) for view in (*others[2 * at : 2 * at + 2], roots)]]
        arguments += [
            *geometry.arguments(is_narrow, transform.is_fixed),
            Scalar(scale.slot) if is_last else 1.0,
        ]
        if transform.is_fixed:
            gpu.launch_fixed(plan, ends, geometry, arguments, chosen.width, transform.inverse)
        elif machine.is_gpu:
            gpu.launch(plan, ends, geometry, arguments, chosen.width)
        else:
            cpu.launch(plan, ends, geometry, arguments, chosen.width, chosen.items)
        done *= points


def _given(dtype: str, shape: tuple[int, ...]) -> FusedLoop:
    return FusedLoop(shape, (Term("given", dtype),), (0,), (), ())


def _in_order(plan: Plan, x: FusedLoop) -> FusedLoop:
    """A large operand that is transposed is first copied, since a map reads that much faster than a pass."""
    whole = x.collapsed()
    is_transposed = any(
        abs(view.strides[-1]) > 1 and 1 in map(abs, view.strides[:-1]) for view in whole.memory_views()
    )
    if not is_transposed or x.size < _LEAST_COPIED:
        return x
    copy = plan.scratch_view(x.terms[x.results[0]].dtype, x.shape)
    schedule_map(plan, x.stored_to(copy).collapsed())
    return FusedLoop.of(copy, x.shape)


def reference(node: Node, x: Any, scale: Any, *_: Any) -> Any:
    transform = node.attribute
    assert isinstance(transform, Transform)
    axis, n = transform.axis, transform.length
    x = (x.swapaxes(axis, -1)[..., 0] if node.reduced else x).swapaxes(axis, -1)
    if transform.untangles:
        return (np.fft.rfft(x, 2 * n) * (2 * scale)).swapaxes(axis, -1)
    if x.dtype.kind == "f":
        samples = np.zeros((*x.shape[:-1], 2 * n), x.dtype)
        samples[..., : x.shape[-1]] = x
        x = samples.view(_COMPLEX[x.dtype.name])
    found = scale * (np.fft.ifft(x, n, norm="forward") if transform.inverse else np.fft.fft(x, n))
    if node.dtype not in PARTS:
        found = np.ascontiguousarray(found).view(found.real.dtype)
    elif node.shape[axis] != n:
        found = found.take(np.arange(node.shape[axis]), -1, mode="wrap")
    return found.swapaxes(axis, -1)
