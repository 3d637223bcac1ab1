"""`kernel`: a function that each work-item of a launch runs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from types import FunctionType
from typing import Any, NoReturn, overload

from clcore import ir
from clcore.array.core.engine import Engine
from clcore.array.core.kernel_errors import raise_kernel_error
from clcore.ir.builder import three_axes
from clcore.lang.analysis.formulas import Formula, formula
from clcore.lang.analysis.source import CompileError
from clcore.lang.core.dispatch import KernelDispatcher
from clcore.lang.emit.code import Code
from clcore.lang.launch.programs import Compiled, Program, checked
from clcore.lang.translation.statements import Statements, analysis_of


class KernelFunction(Compiled, KernelDispatcher):
    """What `kernel` gives. `function[size](*arguments)` launches it, and does not wait."""

    __name__: str
    __qualname__: str

    def __init__(self, function: Any, local_size: Any, boundscheck: bool, interpret: bool) -> None:
        analysis_of(function)
        functools.update_wrapper(self, function)
        self.py_func: FunctionType = function
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._names = list(self._signature.parameters)
        is_plain = all(
            each.kind <= each.POSITIONAL_OR_KEYWORD for each in self._signature.parameters.values()
        )
        self._arity = len(self._names) if is_plain else -1
        self._group = None if local_size is None else three_axes(local_size, "local_size")
        self._boundscheck, self._is_interpreted = boundscheck, interpret

    @property
    def source(self) -> str:
        """The OpenCL C for the latest call's arguments. It is empty before the first call."""
        return self._latest.source if self._latest else ""

    def __call__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError(f"a kernel needs the number of its work-items: call it as {self.__name__}[size](...)")

    def __repr__(self) -> str:
        return f"<clcore kernel {self.__qualname__}>"

    def __reduce__(self) -> str:
        return self.__qualname__

    def _bind(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        try:
            bound = self._signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise TypeError(f"{self.__name__}(): {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _start(self, engine: Engine, hints: dict[Hashable, Any]) -> Code:
        return Code(self.__name__, engine, hints, self._group)

    def _emit(self, code: Code, arguments: dict[str, Any], rank: int) -> Program:
        parameters, group = code.parameters, self._group or (1, 1, 1)
        if any(extent > 1 for extent in group[rank:]):
            raise ValueError(
                f"{self.__name__}() has the local size {group}, but was given a size of {rank} axes"
            )
        sizes: list[Formula] = [("size", axis) if axis < rank else 1 for axis in range(3)]
        counts = [
            n if each == 1 else formula("floor_divide", formula("add", n, each - 1), each)
            for n, each in zip(sizes, group, strict=True)
        ]
        totals = [formula("multiply", *pair) for pair in zip(counts, group, strict=True)]

        def bounded(value: ir.Value, axis: int, scale: int = 1) -> ir.Value:
            return ir.assume(value, 0, parameters.most // scale) if axis < rank else code.integer(0)

        ids = code.ids = {
            "global_id": [bounded(code.global_id(axis), axis) for axis in range(3)],
            "global_size": [parameters.integer(f"size{axis}", n, 1) for axis, n in enumerate(totals)],
            "group_id": [bounded(code.group_id(axis), axis, group[axis]) for axis in range(3)],
            "group_count": [parameters.integer(f"groups{axis}", n, 1) for axis, n in enumerate(counts)],
            "local_id": [code.local_id(axis) for axis in range(3)],
            "local_size": list(map(code.integer, group)),
        }
        for scope, count in (
            (("global_id", "global_size"), ("group_id", "group_count")) if self._group else ()
        ):
            for axis in range(rank):
                code.learn_order(ids[scope][axis], ids[count][axis], 1)
        (x, y, z), (width, height, _) = ids["global_id"], ids["global_size"]
        parameters.worker, parameters.workers = (z * height + y) * width + x, formula("multiply", *totals)
        with ExitStack() as blocks:
            for axis in range(
                0 if self._group else rank
            ):  # The launch is rounded up to groups of our choice.
                blocks.enter_context(code.when(ids["global_id"][axis] < ids["global_size"][axis]))
            with checked(code):
                if Statements(code).inline(self.py_func, arguments) is not None:
                    raise CompileError(
                        f"the kernel {self.__name__}() returns a value; store it in an array instead"
                    )
        if rank > 1 and rank - 1 not in code.hints.get("axes", ()) and code.is_settled and not code.unbound:
            raise ValueError(
                f"{self.__name__}[...] was given {rank} sizes, but never asks for an id on axis {rank - 1}. "
                "The brackets take the work-items on each axis, and not (blocks, threads) as in CUDA"
            )
        engine = code.engine
        collect = (lambda *_: raise_kernel_error(engine)) if self._is_interpreted else None
        return Program(engine, size=sizes[:rank], is_interpreted=self._is_interpreted, collect=collect)


@overload
def kernel(function: Callable[..., Any], /) -> KernelFunction: ...
@overload
def kernel(
    *, local_size: int | Sequence[int] | None = None, boundscheck: bool = True, interpret: bool = False
) -> Callable[[Callable[..., Any]], KernelFunction]: ...
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    local_size: int | Sequence[int] | None = None,
    boundscheck: bool = True,
    interpret: bool = False,
) -> Any:
    """Compile a function that describes one work-item. `function[size](*arguments)` launches it.

    With a `local_size` it may use barriers and local arrays, and the size is rounded up to whole groups.
    `boundscheck=False` removes the checks that cannot be proved needless. `interpret=True` runs it in NumPy,
    which also finds missing barriers.
    """
    make = functools.partial(
        KernelFunction, local_size=local_size, boundscheck=boundscheck, interpret=interpret
    )
    return make if function is None else make(function)
