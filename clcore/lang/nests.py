"""A nest of loops that `jit` has lifted out of its function, to run as one kernel."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

from clcore.array.core.engine import Engine
from clcore.array.core.kernel_errors import raise_kernel_error
from clcore.lang import parallel
from clcore.lang.analysis.formulas import formula
from clcore.lang.analysis.liveness import Liveness, Loop, assigned_in, contains, read_in
from clcore.lang.analysis.source import CompileError
from clcore.lang.core.dispatch import KernelDispatcher, LoopDispatcher
from clcore.lang.core.keys import MISSING
from clcore.lang.emit.code import Code, Unreachable
from clcore.lang.emit.joins import UNBOUND
from clcore.lang.launch.programs import Compiled, Program, checked
from clcore.lang.launch.results import Results
from clcore.lang.primitives import prange
from clcore.lang.translation import outside
from clcore.lang.translation.statements import Statements, analysis_of, frame_for

# A statement of so many elements is faster as a launch of its own, by whether the device is a GPU.
_FILLS_DEVICE = {False: 1 << 17, True: 1 << 15}
_GROUP = 256


class Nest(Compiled, LoopDispatcher):
    """Called with its `inputs`, it gives None, launcher.ON_HOST, or two tuples.

    The first has the value that the loop returned, if it did. The second has its `outputs`.
    """

    def __init__(
        self,
        function: FunctionType,
        tree: ast.FunctionDef,
        liveness: Liveness,
        node: Loop,
        boundscheck: bool,
        must_wait: bool,
    ) -> None:
        self._arguments = function, tree, liveness, node, boundscheck, must_wait
        self._function, self._node, self._boundscheck, self._must_wait = (
            function,
            node,
            boundscheck,
            must_wait,
        )
        self._new_frame = partial(frame_for, function, tree, liveness)
        local, used = self._new_frame().locals, read_in(node) | assigned_in(node)
        before = liveness.head[node] | (read_in(node.iter) if isinstance(node, ast.For) else frozenset())
        self.inputs = self._names = sorted(local & used & before)
        self.outputs = sorted(assigned_in(node) & liveness.after[node])
        self._most_items = _GROUP
        self.on_build: Callable[[str], None] = lambda source: None

    def __reduce__(self) -> tuple[Any, ...]:
        return Nest, self._arguments

    def _start(self, engine: Engine, hints: dict[Hashable, Any]) -> Code:
        machine = engine.planner.machine
        group = min(self._most_items, machine.max_work_group_size) if machine.is_gpu else 1
        size = (
            None
            if hints.get("parallel") and not hints.get("workers")
            else group
            if hints.get("team") or hints.get("workers")
            else 1
        )
        return Code(self._function.__name__, engine, hints, size and [size])  # type: ignore[arg-type]

    def _fits(self, items: int) -> bool:
        self._most_items = 1 << items.bit_length() - 1
        return False

    def _emit(self, code: Code, arguments: dict[str, Any], rank: int) -> Program:
        code.frames.append(frame := self._new_frame())
        frame.names, node, translator = arguments, self._node, Statements(code)
        own = self._function.__code__
        code.shared_names = translator.changed_by(node) & {*own.co_cellvars, *frame.liveness.declared}
        first = node.iter if isinstance(node, ast.For) and isinstance(node.iter, ast.Call) else None
        is_parallel = first is not None and _resolved(code, self._function, first.func, arguments) is prange
        if not is_parallel and any(
            _launches(code, self._function, each, arguments, set()) for each in node.body
        ):
            return Program(code.engine, excess_work=1)
        program = Program(code.engine, size=[1], fits=self._fits, on_build=self.on_build)
        with translator.at(node):
            if is_parallel:
                code.decide("parallel")
                program.size, results = parallel.emit(translator, node, self.outputs)  # type: ignore[arg-type]
            else:
                results = self._in_order(translator, program)
        if results:
            program.collect = results.collector(lambda: program.sources)
        elif self._must_wait or code.hints.get("raises"):
            program.collect = lambda *_: raise_kernel_error(program.engine)
        return program

    def _in_order(self, translator: Statements, program: Program) -> Results | None:
        """One work-item runs the nest, or on a GPU a team of them that shares its statements on slices."""
        code, frame, node = translator.code, translator.frame, self._node
        if code.hints.get("team"):
            assert code._verifier.local_size
            program.size = [code._verifier.local_size[0]]
            code.team = code._verifier.local_size[0]
        code.has_vectors = not code.machine.is_gpu
        has_results = contains(node, ast.Return) or translator.changed_by(node) & set(self.outputs)
        results = Results(code) if has_results else None

        def leave(names: frozenset[str], *returned: Any) -> None:
            assert results
            results.store(
                (
                    returned,
                    tuple([frame.names.get(x, UNBOUND) if x in names else UNBOUND for x in self.outputs]),
                )
            )

        with checked(code), ExitStack() as blocks, suppress(Unreachable):
            if contains(node, ast.Return):
                frame.exits[ast.Return] = (
                    partial(leave, frame.liveness.leaving[node]),
                    blocks.enter_context(code.once()),
                )
            translator.translate(node)
            if results:
                leave(frozenset(self.outputs))
        if code.machine.is_gpu and any(
            isinstance(key, tuple) and key[0] == "has slices" for key in code.hints
        ):
            code.decide("team")
        program.excess_work = formula(
            "add", formula("maximum", 0, *code.work), -_FILLS_DEVICE[code.machine.is_gpu]
        )
        return results


def _resolved(code: Code, function: FunctionType, node: ast.expr, arguments: dict[str, Any]) -> Any:
    """The function that a name or a module's attribute stands for, or MISSING."""
    with suppress(CompileError):
        if isinstance(node, ast.Subscript):
            return _resolved(code, function, node.value, arguments)
        if isinstance(node, ast.Name):
            is_local = node.id in (*function.__code__.co_varnames, *function.__code__.co_cellvars)
            return arguments.get(node.id, MISSING) if is_local else outside.read_name(code, function, node.id)
        if isinstance(node, ast.Attribute):
            holder = _resolved(code, function, node.value, arguments)
            if isinstance(holder, ModuleType):
                return outside.read_attribute(code, holder, node.attr)
    return MISSING


def _calls(node: ast.AST) -> Iterator[ast.expr]:
    return (each.func for each in ast.walk(node) if isinstance(each, ast.Call))


def _launches(
    code: Code, function: FunctionType, node: ast.AST, arguments: dict[str, Any], seen: set[Any]
) -> bool:
    """Whether some code has a `prange` or launches a kernel, itself or in a `jit` function that it calls."""
    for called in [_resolved(code, function, each, arguments) for each in _calls(node)]:
        if called is prange or isinstance(called, KernelDispatcher):
            return True
        if isinstance(called, FunctionType) and hasattr(called, "py_func") and called not in seen:
            seen.add(called)
            if _launches(code, called.py_func, analysis_of(called.py_func)[0], {}, seen):
                return True
    return False
