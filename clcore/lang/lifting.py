"""`jit`: rewrites a function so that each nest of loops is a call of a kernel, and the rest stays Python."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any, TypeVar, overload

from clcore.lang.analysis.liveness import SCOPES, Liveness, Loop, contains
from clcore.lang.analysis.source import nested_code
from clcore.lang.core.launcher import ON_HOST
from clcore.lang.emit.joins import UNBOUND
from clcore.lang.nests import Nest
from clcore.lang.translation.statements import analysis_of

Function = TypeVar("Function", bound=Callable[..., Any])

_PREFIX = "_clcore_"
_MAYBE_UNBOUND = "try:\n    {0}{1} = {1}\nexcept {0}error:\n    {0}{1} = {0}unbound\n"
_UNBIND = "        if {1} is {0}unbound:\n            del {1}\n"
# After an error, a number that the loop assigned has no value that Python would know.
_FORGET = "    if not {0}is_array({0}{1}):\n        {1} = None\n        del {1}\n"
# A loop that Python should run takes the place of the `pass`.
_CALL = """
try:
    {0}result = {0}nest{number}({inputs})
except {0}failure:
{forget}    raise
if {0}result is not None:
    if {0}result is {0}on_host:
        pass
    else:
        [{outputs}] = {0}result[1]
"""
_RETURN = "        if {0}result[0]:\n            return {0}result[0][0]\n"
_ITERATORS = ("range", "prange", "enumerate", "zip", "reversed", "ndindex", "len")


def _is_array(value: Any) -> bool:
    return bool(getattr(value, "ndim", 0))


class _Hoister(ast.NodeTransformer):
    """Gives a name, before a loop, to each part of its iterable that is more than arithmetic on sizes.

    So Python evaluates such a part, once, and it may be any code.
    """

    def __init__(self) -> None:
        self.count = 0

    def visit(self, node: Any) -> Any:
        if not isinstance(node, ast.For):
            return node if isinstance(node, SCOPES) else self.generic_visit(node)
        before: list[ast.stmt] = []
        node.iter = self._simplified(node.iter, before)
        return [*before, self.generic_visit(node)]

    def _simplified(self, node: Any, before: list[ast.stmt]) -> Any:
        match node:
            case ast.Call(ast.Name(called) | ast.Attribute(_, called), given) if called in _ITERATORS:
                node.args = [self._simplified(each, before) for each in given]
            case ast.BinOp():
                node.left, node.right = (
                    self._simplified(node.left, before),
                    self._simplified(node.right, before),
                )
            case ast.Tuple(items) | ast.List(items):
                node.elts = [self._simplified(each, before) for each in items]
            case ast.UnaryOp(_, inner) | ast.Attribute(inner, "shape" | "size" | "ndim") | ast.Starred(inner):
                setattr(
                    node,
                    "operand" if isinstance(node, ast.UnaryOp) else "value",
                    self._simplified(inner, before),
                )
            case ast.Name() | ast.Constant() | ast.Subscript(ast.Attribute(ast.Name(), "shape")):
                pass
            case _:
                name, self.count = f"{_PREFIX}iterable{self.count}", self.count + 1
                before.append(ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], node), node))
                return ast.copy_location(ast.Name(name, ast.Load()), node)
        return node


class _Lifter:
    def __init__(self, function: FunctionType, boundscheck: bool) -> None:
        self.function, self.boundscheck, self.tree = (
            function,
            boundscheck,
            copy.deepcopy(analysis_of(function)[0]),
        )
        self.liveness = Liveness(ast.fix_missing_locations(_Hoister().generic_visit(self.tree)))  # type: ignore[arg-type]
        self.nests: list[Nest] = []

    def rewritten(self, node: Any, is_guarded: bool = False) -> Any:
        """A copy of a statement, or of a part of one, with its loops lifted."""
        made = copy.copy(node)
        is_guarded |= isinstance(node, ast.Try | ast.TryStar | ast.With)
        for name in ("body", "orelse", "finalbody", "handlers", "cases"):
            if hasattr(node, name) and (node is self.tree or not isinstance(node, SCOPES)):
                setattr(
                    made, name, [x for each in getattr(node, name) for x in self._lifted(each, is_guarded)]
                )
        return made

    def _lifted(self, node: Any, is_guarded: bool) -> list[Any]:
        if not isinstance(node, Loop):
            return [self.rewritten(node, is_guarded)]
        # Where the function may catch an error, the loop must raise it at once.
        nest = Nest(self.function, self.tree, self.liveness, node, self.boundscheck, is_guarded)
        self.nests.append(nest)
        text = "".join(_MAYBE_UNBOUND.format(_PREFIX, name) for name in nest.inputs)
        text += _CALL.format(
            _PREFIX,
            number=len(self.nests) - 1,
            inputs=", ".join(_PREFIX + name for name in nest.inputs),
            outputs=", ".join(nest.outputs),
            forget="".join(
                _FORGET.format(_PREFIX, name)
                for name in nest.outputs
                if name in nest.inputs and name not in self.liveness.declared
            ),
        )
        text += "".join(_UNBIND.format(_PREFIX, name) for name in nest.outputs)
        text += _RETURN.format(_PREFIX) * contains(node, ast.Return)
        text += "".join(f"{_PREFIX}{name} = " for name in nest.inputs) + f"{_PREFIX}result = None"
        statements: Any = ast.parse(text).body
        for each in ast.walk(ast.Module(statements, [])):
            ast.copy_location(each, node.iter if isinstance(node, ast.For) else node.test)
        statements[-2].body[0].body = [self.rewritten(node, is_guarded)]
        return statements  # type: ignore[no-any-return]

    def lift(self) -> FunctionType:
        function, tree = self.function, self.rewritten(self.tree)
        tree.decorator_list = []
        values = {
            "unbound": UNBOUND,
            "on_host": ON_HOST,
            "error": NameError,
            "failure": BaseException,
            "is_array": _is_array,
        }
        values |= {f"nest{number}": nest for number, nest in enumerate(self.nests)}
        cells = {_PREFIX + name: CellType(value) for name, value in values.items()}
        cells |= zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        # Within a function that has these parameters, the new one has them as its closure.
        module: Any = ast.parse(f"def outer({', '.join(cells)}):\n    pass")
        tree.name, module.body[0].body = f"{_PREFIX}function", [tree]
        flags = function.__code__.co_flags & __future__.annotations.compiler_flag
        compiled = compile(module, function.__code__.co_filename, "exec", flags, dont_inherit=True)
        code = next(each for each in nested_code(compiled) if each.co_name == tree.name)
        code = code.replace(co_name=function.__name__, co_qualname=function.__qualname__)
        closure = tuple([cells[name] for name in code.co_freevars])
        lifted = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
        lifted.__kwdefaults__ = function.__kwdefaults__
        return lifted


def _jit(function: Any, boundscheck: bool) -> Any:
    lifter = _Lifter(function := getattr(function, "py_func", function), boundscheck)
    lifted: Any = functools.update_wrapper(lifter.lift(), function)
    lifted.py_func, lifted.source, sources = function, "", {}

    def on_build(nest: Nest, source: str) -> None:
        sources[nest] = source
        lifted.source = "\n".join(sources[each] for each in lifter.nests if each in sources)

    for nest in lifter.nests:
        nest.on_build = functools.partial(on_build, nest)
    return lifted


@overload
def jit(function: Function, /) -> Function: ...
@overload
def jit(*, boundscheck: bool = True) -> Callable[[Function], Function]: ...
def jit(function: Any = None, /, *, boundscheck: bool = True) -> Any:
    """Run a function's loops on the device, with the meaning that Python gives them on NumPy's arrays.

    Statements outside loops stay Python. A loop over `prange` is spread over the device. The result has
    `py_func`, which is the original, and `source`, the OpenCL C of the loops that have run.
    `boundscheck=False` removes the checks that cannot be proved needless.
    """
    return (
        functools.partial(_jit, boundscheck=boundscheck) if function is None else _jit(function, boundscheck)
    )
