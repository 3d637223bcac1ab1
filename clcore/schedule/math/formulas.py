"""A few elementwise ops as plain data, which a kernel applies wherever it combines two elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from clcore import ir
from clcore.schedule.math import elements
from clcore.schedule.math.calls import call
from clcore.schedule.math.elements import Element

# Steps of (op, dtype, inputs, the bytes of a "scalar" or else the op's attribute). The operands are inputs 0
# and 1, and the steps' own results follow. The last of all these is the result.
Formula = tuple[tuple[str, str, tuple[int, ...], Any], ...]


def describe(formula: Formula) -> str:
    return " ".join(str(detail) if op == "call" else op for op, _, _, detail in formula if op != "cast")


def apply(formula: Formula, operands: Sequence[Element], *, is_gpu: bool) -> Element:
    known, build = list(operands), elements.real(operands[0])._builder
    assert isinstance(build, ir.Builder)
    for step in formula:
        op, _, inputs, detail = step
        if op == "call":
            known.append(call(build, detail, [known[at] for at in inputs], is_gpu=is_gpu))
        else:
            known.append(elements.apply_formula(build, (step,), known, is_gpu=is_gpu))
    return known[-1]
