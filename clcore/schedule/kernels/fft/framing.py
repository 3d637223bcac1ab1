"""The ops around a transform: padding a signal, and untangling a real one. Each is two elementwise kernels.

The domain is (outer, the result's length, inner, the operand's length).
"""

from __future__ import annotations

from typing import Any

import numpy as np

from clcore.ir.dtypes import part_dtype
from clcore.schedule.expression import FusedLoop, Terms
from clcore.schedule.graph import Node
from clcore.schedule.kernels.maps import schedule_map
from clcore.schedule.plans import Plan

_OPERAND_AXES = (0, 3, 2)


def schedule_pad(plan: Plan, number: int, x: FusedLoop, fill: FusedLoop) -> None:
    target, (_, count, inner, length) = plan.result_view(number), x.shape
    schedule_map(plan, x.with_axes(_OPERAND_AXES).stored_to(target).collapsed())
    rest = fill.with_axes(range(3)).sliced(1, length, count - length)
    schedule_map(plan, rest.stored_to(target.moved(length * inner)).collapsed())


def schedule_untangle(plan: Plan, number: int, x: FusedLoop, turns: FusedLoop) -> None:
    node, target = plan.graph.nodes[number], plan.result_view(number)
    (outer, count, inner), part = node.shape, part_dtype(node.dtype)
    x, turns = x.with_axes(_OPERAND_AXES), turns.with_axes(range(3))
    half = count if node.attribute else count - 1
    if half > 1:
        terms = Terms((outer, half - 1, inner))
        a = terms.include(x.sliced(1, 1, half - 1))
        b = terms.apply("conj", terms.include(x.sliced(1, half - 1, half - 1, -1)))
        turn = terms.include(turns.sliced(1, 1, half - 1))
        turned = terms.apply("multiply", turn, terms.apply("subtract", a, b))
        middle = terms.apply("add", terms.apply("add", a, b), turned)
        schedule_map(plan, terms.stored(middle, target.moved(inner)))

    # Frequencies 0 and n / 2 are real, and share element 0 of the packed spectrum.
    terms = Terms((outer, 1 if node.attribute else 2, inner))
    first = terms.include(x.sliced(1, 0, terms.shape[1], 0))
    a = terms.apply("real", first, dtype=part)
    if node.attribute:
        b = terms.apply("real", terms.include(x.sliced(1, half, 1)), dtype=part)
        ends = terms.apply(
            "complex", terms.apply("add", a, b), terms.apply("subtract", a, b), dtype=node.dtype
        )
    else:
        sign = terms.apply("imag", terms.include(turns.sliced(1, 0, 2, half)), dtype=part)
        end = terms.apply(
            "subtract", a, terms.apply("multiply", terms.apply("imag", first, dtype=part), sign)
        )
        ends = terms.apply("cast", terms.apply("add", end, end), dtype=node.dtype)
    schedule_map(plan, terms.stored(ends, target.sliced(1, 0, half)))


# The references, in NumPy.


def padded(node: Node, x: Any, fill: Any) -> Any:
    return np.concatenate([x[:, 0].mT, fill[:, x.shape[-1] :, :, 0]], axis=1)


def untangled(node: Node, x: Any, turns: Any) -> Any:
    x, count = x[:, 0].mT, node.shape[1]
    if node.attribute:
        signal = np.fft.irfft(x, axis=1)
        return 2 * np.fft.fft(signal[:, ::2] + 1j * signal[:, 1::2], axis=1)
    pairs = np.fft.ifft(x, axis=1)
    return 2 * np.fft.rfft(np.stack([pairs.real, pairs.imag], 2).reshape(len(x), 2 * count - 2, -1), axis=1)
