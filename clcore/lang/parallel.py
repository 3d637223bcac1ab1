"""Spreads the turns of a `prange` over the device."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

import clcore.array as xp
from clcore import ir
from clcore.ir.dtypes import part_dtypes
from clcore.lang.analysis.formulas import Formula, formula
from clcore.lang.analysis.liveness import assigned_in, contains, read_in
from clcore.lang.analysis.reductions import reduction_of
from clcore.lang.analysis.source import CompileError
from clcore.lang.core.keys import NARROW
from clcore.lang.emit.code import Code, Target
from clcore.lang.emit.iteration import Grid, Items
from clcore.lang.emit.numbers import Number, convert, is_number, python_int, select
from clcore.lang.emit.tensors import leaves
from clcore.lang.launch.programs import checked
from clcore.lang.launch.results import Results
from clcore.lang.translation.statements import Statements
from clcore.schedule.emit.monoids import Monoid
from clcore.schedule.math import elements

_SCRATCH_BYTES = 256 << 20  # For all workers together, unless one needs more.
_EXTREMES = {"minimum": (min, np.minimum, xp.minimum), "maximum": (max, np.maximum, xp.maximum)}
_IDENTITIES = {"add": 0, "multiply": 1, "bitwise_xor": 0}  # With the others, all can start from one value.


def _reduction(translator: Statements, node: ast.For, name: str) -> str:
    """The op that combines the workers' values of a name that lasts longer than a turn."""

    def extreme(function: ast.expr) -> str | None:
        called = translator.translate(function) if read_in(function).isdisjoint(assigned_in(node)) else None
        return next((op for op, known in _EXTREMES.items() if any(called is each for each in known)), None)

    found = reduction_of(node, name, extreme)
    if not isinstance(found, str) or not is_number(translator.frame.names.get(name)):
        with translator.at(found if isinstance(found, ast.Name) else node):
            raise CompileError(
                f"{name!r} carries a value out of a turn of a prange, whose turns run in any order. That "
                "works for a number that the loop only updates, with one of +=, *=, &=, |=, ^=, min and max. "
                "If it is not meant to, give it a value at the start of each turn, and do not read it after "
                "the loop. Otherwise use range()"
            )
    return found


def _extents(code: Code, items: Items) -> list[tuple[ir.Value, Formula | None]]:
    values = items.extents[::-1] if isinstance(items, Grid) and not code.machine.is_gpu else [items.count]
    return [(value, code.facts.host_formula(value._position)) for value in values]


def emit(
    translator: Statements, node: ast.For, outputs: Sequence[str]
) -> tuple[list[Formula], Results | None]:
    """Emit the loop. Gives the launch's size, and the results if it has any."""
    code, frame = translator.code, translator.frame
    for kind in (ast.Break, ast.Return):
        if node.orelse or any(contains(each, kind) for each in node.body):
            raise CompileError(
                "the turns of a prange run in any order, so it has no `break`, `return` or `else`"
            )
    carried = translator.changed_by(node) & (frame.liveness.head[node] | frame.liveness.after[node])
    reductions = {name: _reduction(translator, node, name) for name in sorted(carried)}
    totals: dict[str, Any] = {}
    size: list[Formula] = [1]
    with checked(code):
        items = translator.translate(node.iter)
        extents = _extents(code, items)
        is_direct = (
            not reductions and 0 < len(extents) <= 3 and all(known is not None for _, known in extents)
        )
        has_slices = not code.machine.is_gpu and any(
            isinstance(key, tuple) and key[0] == "has slices" for key in code.hints
        )
        if not is_direct or has_slices or code.parameters.scratch_bytes() != 0:
            code.decide("workers")
        size = (_on_workers if code.hints.get("workers") else _one_each)(translator, node, items, reductions)
        for name in reductions:
            number = replace(
                convert(code, frame.names[name]), is_weak=getattr(frame.names[name], "is_weak", True)
            )
            totals[name] = number, [code.slot(name, part) for part in part_dtypes(number.dtype)]
            for variable, part in zip(totals[name][1], elements.parts(number.element), strict=True):
                variable.value = part
    if not totals:
        return size, None
    values, group = [], code._verifier.local_size[0] if code._verifier.local_size else 1
    for name in outputs:
        if name in totals:
            (number, variables), op = totals[name], reductions[name]
            monoid = Monoid(op, number.dtype)
            state = monoid.lift(elements.join([variable.value for variable in variables]))
            element = monoid.lower(code.combine_over_group(monoid, state) if group > 1 else state)
            values.append(replace(number, element=element))
        else:
            values.append(frame.names[name])
    results = Results(
        code, code.group_id(), formula("floor_divide", formula("add", size[0], group - 1), group)
    )
    results.store_parts(values, [reductions.get(name) for name in outputs])
    return size, results


def _run(
    translator: Statements, node: ast.For, open_loop: Callable[[], AbstractContextManager[Target]], item: Any
) -> None:
    code = translator.code

    def start_turn(target: Target) -> bool:
        value = item(target)
        code.turns = [code.facts.last_atom(each.value._position) for each in leaves(value)]
        translator.assign(node.target, value)
        return True

    translator.loop(node, open_loop, start_turn)
    code.turns = []


def _one_each(translator: Statements, node: ast.For, items: Items, reductions: Any) -> list[Formula]:
    """Each work-item takes one turn, so that a CPU's driver can run several in one vector."""
    code = translator.code
    extents = _extents(code, items)

    ids = [code.global_id(axis) for axis in range(len(extents))]

    def item(target: Target) -> Any:
        inside = [
            ir.assume(at, 0, max(code.facts.bounds(n._position)[1], 0))
            for at, (n, _) in zip(ids, extents, strict=True)
        ]
        if isinstance(items, Grid) and not code.machine.is_gpu:
            return tuple(map(python_int, reversed(inside)))
        return items.item(inside[0])

    with ExitStack() as blocks:
        for at, (extent, _) in zip(ids, extents, strict=True):
            blocks.enter_context(code.when(at < extent))
        _run(translator, node, code.once, item)
    # A check before the loop must run even if the loop has no turn.
    return [formula("maximum", known, 1) for _, known in extents if known is not None]


def _on_workers(
    translator: Statements, node: ast.For, items: Items, reductions: dict[str, str]
) -> list[Formula]:
    """Each worker takes many turns: neighbouring ones on a CPU, and every so many on a GPU."""
    code, names, machine = translator.code, translator.frame.names, translator.code.machine
    parameters, most = code.parameters, code.most(items.count)
    limits = [machine.compute_units * (1024 if machine.is_gpu else 32), *[most] * (most is not None)]
    if (each := parameters.scratch_bytes()) != 0:
        limits.append(formula("floor_divide", _SCRATCH_BYTES, formula("maximum", each, 1)))
    parameters.workers = formula("maximum", formula("minimum", *limits), 1)  # type: ignore[arg-type]
    workers = parameters.integer("workers", parameters.workers, 1, NARROW)
    worker = parameters.worker = ir.assume(code.global_id(), 0, NARROW)
    for name, op in reductions.items():
        if op in _IDENTITIES:
            start = names[name]
            dtype, is_weak = (
                convert(code, start).dtype,
                start.is_weak if isinstance(start, Number) else not isinstance(start, np.generic),
            )
            chosen = select(code, worker == 0, start, _IDENTITIES[op], dtype)
            names[name] = replace(chosen, is_weak=is_weak, fits=getattr(start, "fits", None))
            code.parameters.depend_on(start)
    if machine.is_gpu:
        bounds = worker, ir.select(worker < workers, items.count, 0), workers
    else:
        share = (items.count + workers - 1) // workers
        first = code.greater(worker * share, 0)
        bounds = first, ir.minimum(first + share, items.count), code.integer(1)
    code.has_vectors = not machine.is_gpu

    def item(target: Target) -> Any:
        code.learn_order(target.value, items.count, 1)
        return items.item(target.value)

    _run(translator, node, lambda: code.breakable(code.loop(*bounds)), item)
    return [parameters.workers]
