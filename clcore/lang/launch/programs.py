"""One specialization of a kernel or a loop: its IR, and all that a launch needs to know."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clcore import codegen, ir
from clcore.array.core.engine import Engine
from clcore.array.core.strided import Strided
from clcore.compiler.build import compile_new
from clcore.lang.analysis.formulas import Formula, formula
from clcore.lang.analysis.source import CompileError
from clcore.lang.core.keys import Guards
from clcore.lang.emit.code import Code, Unreachable
from clcore.lang.emit.numbers import is_constant
from clcore.lang.emit.parameters import Parameters, Source
from clcore.lang.launch import failures
from clcore.lang.launch.staging import Staged
from clcore.lang.translation.outside import NewCapture
from clcore.lang.translation.passes import settled
from clcore.runtime.kernel import Kernel
from clcore.runtime.memory import Buffer


@dataclass
class Program:
    engine: Engine
    guards: Guards = field(default_factory=lambda: Guards(()))
    kernel: ir.Kernel | None = None
    sources: Sequence[Source] = ()
    size: Sequence[Formula] = ()
    written: tuple[int, ...] = ()  # The arguments that it writes to.
    excess_work: Formula = 0  # If this is positive, Python runs the loop instead.
    precondition: Formula = 0  # If this is negative, the call needs the specialization that has none.
    misfit: Formula = 0  # If this is positive, the call needs another specialization.
    captures: tuple[tuple[Any, Any], ...] = ()  # If there are any, the call starts again with them.
    constants: Sequence[Any] = ()  # The arguments that are compiled in. A key has their addresses.
    status: failures.Status | None = None
    collect: Callable[..., Any] | None = None  # Waits for the results, and gives them.
    is_interpreted: bool = False
    has_loops: bool = False
    fits: Callable[[int], bool] = lambda items: (
        True
    )  # Told the limit, if a group is too large for the kernel.
    on_build: Callable[[str], None] = lambda source: None
    _source: str = ""

    @property
    def _target(self) -> codegen.Target:
        """Where private arrays lie on a thread's stack, they limit the size of a group."""
        assert self.kernel
        target = self.engine.planner.target
        private = sum(op.attr.size * op.dtype.itemsize for op in self.kernel.ops if op.code == "register")
        if not (private and target.register_mem_size) or self.kernel.local_size:
            return target
        most = min(target.max_work_group_size, target.register_mem_size // private)
        return replace(target, max_work_group_size=max(most, 1))

    @property
    def source(self) -> str:
        if self.kernel and not self._source:
            self._source = codegen.render(self.kernel, self._target)
        return self._source

    def build(self) -> tuple[Kernel | None, int]:
        """The built kernel, unless it does not fit, and the most work-items that its groups may have."""
        assert self.kernel
        planner, queue = self.engine.planner, self.engine.queue

        def keep(source: codegen.Source, kernels: list[Kernel]) -> None:
            self._source = source.text

        (built,) = compile_new(queue.context, [self.kernel], self._target, False, keep)
        self.on_build(self.source)
        most = min(planner.machine.max_work_group_size, self._target.max_work_group_size)
        if not queue.context._quirks.understates_kernel_limits:
            most = min(most, built.limits(queue.device).work_group_size)
        return built if math.prod(self.kernel.local_size or ()) <= most or self.fits(most) else None, most

    def interpret(self, size: Sequence[int], group: Sequence[int], arguments: Sequence[Any]) -> None:
        assert self.kernel
        queue, given = self.engine.queue, list(arguments)
        pairs = [(at, op) for at, op in enumerate(self.kernel.parameters) if isinstance(given[at], Buffer)]
        for at, op in pairs:
            given[at] = np.empty(arguments[at].nbytes // op.dtype.itemsize, op.dtype.numpy)
            queue.read(arguments[at], given[at], offset=0)
        ir.interpret(self.kernel, size, self.kernel.local_size or group, *given)
        for at, op in pairs:
            if not op.attr.readonly:
                queue.write(arguments[at], given[at], offset=0)


@contextmanager
def checked(code: Code) -> Iterator[None]:
    """Open the code that a failed check leaves."""
    if code.hints.get("has checks") and not code.is_masked:
        with code.once() as code.abort, suppress(Unreachable):
            yield
    else:
        with suppress(Unreachable):
            yield
    code.abort = None


class Compiled:
    """What the dispatcher of a kernel or a loop calls to make a specialization."""

    _names: Sequence[str]  # Of the arguments.
    _boundscheck: bool
    _stage = Staged

    def _start(self, engine: Engine, hints: dict[Hashable, Any]) -> Code:
        raise NotImplementedError

    def _emit(self, code: Code, arguments: dict[str, Any], rank: int) -> Program:
        """Emit one pass. Gives the Program, of which it fills in what depends on the kind of function."""
        raise NotImplementedError

    def _specialize(
        self,
        values: Sequence[Any],
        leaves: Sequence[Any],
        captures: tuple[tuple[Any, Any], ...],
        engine: Engine,
        size: Sequence[int],
        is_narrow: bool,
        may_assume: bool,
    ) -> Program:
        latest: list[Code] = []

        def emit(code: Code) -> Program:
            latest[:], code.is_checked = [code], self._boundscheck
            parameters = Parameters(code, leaves, is_narrow)
            names = [*self._names, *[name if isinstance(name, str) else "item" for _, name in captures]]
            bound = [parameters.bind(*pair) for pair in zip(names, values, strict=True)]
            parameters.arguments = ()
            parameters.inputs |= {("size", axis): extent for axis, extent in enumerate(size)}
            code.facts.inputs = parameters.inputs if may_assume else None
            code.captured = {
                (id(x), name): bound[at] for at, (x, name) in enumerate(captures, len(self._names))
            }
            program = self._emit(code, dict(zip(self._names, bound, strict=False)), len(size))
            if code.checks:
                failures.report(code)
            return program

        try:
            code, program = settled(lambda hints: self._start(engine, hints), emit)
            if program.size:
                program.kernel, program.sources = code.parameters.finish()
                program.precondition = formula("minimum", 0, *code.facts.preconditions)
                program.has_loops = bool(code.while_loops) or any(
                    op.code == "loop" for op in program.kernel.ops
                )
                program.misfit = code.parameters.misfit()
                program.written = tuple(
                    {x.argument for x in code.parameters.written if x.space == "argument"}
                )
                if any(source.role == "status" for source in program.sources):
                    program.status = failures.status_of(engine)
        except NewCapture as capture:
            code, program = latest[0], Program(engine, captures=(*captures, capture.args))
        except ir.VerifyError as error:
            raise CompileError(str(error)) from None
        program.guards = Guards(code.guards.values())
        program.constants = [x for x in leaves if not (isinstance(x, Strided) or is_constant(x))]
        return program
