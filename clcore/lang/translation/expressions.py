"""Translates Python's expressions."""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager, suppress
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from clcore.ir.dtypes import BOOL
from clcore.ir.kernel import Op
from clcore.lang import library
from clcore.lang.analysis.source import CompileError, error_at
from clcore.lang.core.keys import MISSING
from clcore.lang.emit.code import Code, Unreachable
from clcore.lang.emit.frames import Frame
from clcore.lang.emit.indexing import checked_index, is_element, subscript
from clcore.lang.emit.iteration import Items
from clcore.lang.emit.joins import UNBOUND, Maybe, branch, choose
from clcore.lang.emit.numbers import Number, apply_operator, convert, describe, index, is_number, truth
from clcore.lang.emit.sweeps import in_memory
from clcore.lang.emit.tensors import Computed, FrozenList, Tensor, elementwise, leaves, operand
from clcore.lang.library import arrays
from clcore.lang.translation import outside

# For each operator, its ufunc and what computes it for constants.
OPERATORS: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("add", operator.add),
    ast.Sub: ("subtract", operator.sub),
    ast.Mult: ("multiply", operator.mul),
    ast.Div: ("divide", operator.truediv),
    ast.FloorDiv: ("floor_divide", operator.floordiv),
    ast.Mod: ("remainder", operator.mod),
    ast.Pow: ("power", operator.pow),
    ast.LShift: ("left_shift", operator.lshift),
    ast.RShift: ("right_shift", operator.rshift),
    ast.BitAnd: ("bitwise_and", operator.and_),
    ast.BitOr: ("bitwise_or", operator.or_),
    ast.BitXor: ("bitwise_xor", operator.xor),
    ast.MatMult: ("matmul", operator.matmul),
    ast.USub: ("negative", operator.neg),
    ast.UAdd: ("positive", operator.pos),
    ast.Invert: ("invert", operator.invert),
    ast.Eq: ("equal", operator.eq),
    ast.NotEq: ("not_equal", operator.ne),
    ast.Lt: ("less", operator.lt),
    ast.LtE: ("less_equal", operator.le),
    ast.Gt: ("greater", operator.gt),
    ast.GtE: ("greater_equal", operator.ge),
}
_UNSUPPORTED = {
    (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp): "a comprehension; write a `for` loop",
    (ast.Dict, ast.Set): "a dict or a set; use an array or a tuple",
    (ast.Lambda, ast.FunctionDef, ast.ClassDef): "a definition; move it out of the loop or the function",
    (ast.NamedExpr,): "`:=`; assign the name in a statement of its own",
    (ast.JoinedStr,): "an f-string; format the results after the loop",
    (ast.Yield, ast.YieldFrom, ast.Await): "`yield` or `await`; store the values in an array",
    (ast.Try, ast.TryStar): "`try`; test the condition with `if`, or put the `try` around the loop",
    (ast.With,): "`with`; put it around the loop",
    (ast.Match,): "`match`; use `if` and `elif`",
    (ast.Import, ast.ImportFrom): "`import`; import at the top of the module",
    (ast.Global, ast.Nonlocal): "`global` or `nonlocal`; store the value in an array",
    (ast.Delete,): "`del`; leave it out",
}
# The Python inside these is not meant to be compiled, so an error should name the call.
_LIBRARIES = ("numpy.", "scipy.", "clcore.array.", "numba.", "random.", "statistics.")
_MODULAR = (ast.Add, ast.Sub, ast.Mult, ast.LShift, ast.Pow, ast.BitXor, ast.BitOr)
_USER_ERRORS = (TypeError, ValueError, ArithmeticError, LookupError)


def is_static(value: Any) -> bool:
    """Whether a value is known at compile time."""
    parts = [
        x
        for each in leaves(value)
        for x in ((each.start, each.stop, each.step) if isinstance(each, slice) else (each,))
    ]
    return not any(isinstance(x, Number | Tensor | Items) for x in parts)


@contextmanager
def _folding() -> Iterator[None]:
    """Compute with constants. An error is left to the device, since its line may never run."""
    with np.errstate(all="ignore"), suppress(ArithmeticError, ValueError):
        yield


class Expressions:
    def __init__(self, code: Code) -> None:
        self.code = code
        self._modular: set[ast.AST] = set()

    @property
    def frame(self) -> Frame:
        return self.code.frames[-1]

    def inline(self, function: FunctionType, arguments: dict[str, Any]) -> Any:
        raise NotImplementedError

    @contextmanager
    def at(self, node: ast.stmt | ast.expr) -> Iterator[None]:
        """Translate a node. An error gets the line of the innermost one."""
        frame = self.frame
        outer, frame.node = frame.node, node
        try:
            yield
        except _USER_ERRORS as error:
            if getattr(error, "has_place", False):
                raise
            raise error_at(str(error), self.code.places()) from (
                None if isinstance(error, CompileError) else error
            )
        finally:
            frame.node = outer

    def translate(self, node: ast.stmt | ast.expr) -> Any:
        with self.at(node):
            if not (method := getattr(self, f"_{type(node).__name__}", None)):
                what = next((text for kinds, text in _UNSUPPORTED.items() if isinstance(node, kinds)), "this")
                raise CompileError(f"compiled code cannot have {what}")
            value = method(node)
            if isinstance(value, Computed):
                value.origin = self.code.key("stored")
                return in_memory(self.code, value) if self.code.hints.get(value.origin) else value
            return value

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        code, frame, name = self.code, self.frame, node.id
        if name not in frame.locals:
            return outside.read_name(code, frame.function, name)
        value = frame.names.get(name, UNBOUND)
        message = f"cannot access local variable {name!r} where it is not associated with a value"
        if value is UNBOUND:  # An earlier turn of a loop may bind it, which the next pass will know.
            code.unbound = code.unbound or error_at(message, code.places())
            raise Unreachable
        if isinstance(value, Maybe):
            mask = code.require(value.is_bound, UnboundLocalError, message)
            value = value.bound_value
            return value.masked(mask) if hasattr(value, "masked") else value
        return value

    def sequence(self, nodes: Sequence[ast.expr]) -> tuple[Any, ...]:
        values: list[Any] = []
        for node in nodes:
            value = self.translate(node.value if isinstance(node, ast.Starred) else node)
            if isinstance(node, ast.Starred) and not isinstance(value, tuple):
                raise CompileError(f"`*` takes a tuple here; got {describe(value)}")
            values += value if isinstance(node, ast.Starred) else [value]
        return tuple(values)

    def _Tuple(self, node: ast.Tuple) -> Any:
        return self.sequence(node.elts)

    def _List(self, node: ast.List) -> Any:
        return FrozenList(self.sequence(node.elts))

    def _Slice(self, node: ast.Slice) -> Any:
        return slice(*[part and self.translate(part) for part in (node.lower, node.upper, node.step)])

    # Operators

    def operate(self, op: ast.AST, *operands: Any) -> Any:
        (name, function), may_wrap = OPERATORS[type(op)], self.frame.node in self._modular
        has_tensor = any(isinstance(x, Tensor) for x in operands)
        is_sequence = (
            name in ("add", "multiply") and any(isinstance(x, tuple) for x in operands) and not has_tensor
        )
        if is_static(operands) or (is_sequence and all(isinstance(x, tuple | int) for x in operands)):
            with _folding():
                return function(*operands)
        if name == "matmul":
            return arrays.matmul(self.code, *operands)
        if has_tensor and any(isinstance(x, tuple) for x in operands):
            return arrays.ufunc(name, self.code, *operands)
        if name in ("equal", "not_equal") and all(isinstance(x, tuple) for x in operands):
            pairs = [partial(self.operate, ast.Eq(), *pair) for pair in zip(*operands, strict=False)]
            is_same = self._junction(True, [lambda: len(operands[0]) == len(operands[1]), *pairs], True)
            return is_same if name == "equal" else self._not(is_same)
        return elementwise(self.code, partial(apply_operator, self.code, name, may_wrap=may_wrap), *operands)

    def _BinOp(self, node: ast.BinOp) -> Any:
        if isinstance(node.op, ast.BitAnd) or (
            isinstance(node.op, ast.Mod) and self._is_power_of_two(node.right)
        ):
            self._mark_modular(node.left)
            self._mark_modular(node.right)
        return self.operate(node.op, self.translate(node.left), self.translate(node.right))

    def _is_power_of_two(self, node: ast.expr) -> bool:
        is_plain = not any(isinstance(each, ast.Call | ast.Subscript) for each in ast.walk(node))
        return (
            is_plain
            and isinstance(value := self.translate(node), int)
            and value > 0
            and value.bit_count() == 1
        )

    def _mark_modular(self, node: ast.expr) -> None:
        """Only the low bits of this node are used, and so only those of its operands, for some operators."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, _MODULAR):
            self._modular.add(node)
            self._mark_modular(node.left)
            if not isinstance(node.op, ast.LShift | ast.Pow):
                self._mark_modular(node.right)

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return self._not(self.condition(node.operand))
        return self.operate(node.op, self.translate(node.operand))

    def _truth(self, value: Any) -> Any:
        """A Python bool: a constant, or a Number."""
        if isinstance(value := operand(value), Tensor):
            raise CompileError(f"the truth value of {value.description} is ambiguous; use .any() or .all()")
        if isinstance(value, Sized) and not isinstance(value, tuple | str | np.dtype):
            raise CompileError(f"the truth of {describe(value)} may change; test it before the loop")
        if isinstance(value, Items):
            return Number(value.count > 0, "bool", True)
        return Number(truth(self.code, value), "bool", True) if isinstance(value, Number) else bool(value)

    def _not(self, value: Any) -> Any:
        value = self._truth(value)
        return Number(~value.value, "bool", True) if isinstance(value, Number) else not value

    def condition(self, node: ast.expr) -> Any:
        """An expression of which only the truth matters, so that its parts may differ in type."""
        with self.at(node):
            if isinstance(node, ast.Compare):
                return self._truth(self._Compare(node, is_test=True))
            if not isinstance(node, ast.BoolOp):
                return self._truth(self.translate(node))
            parts = [partial(self.condition, each) for each in node.values]
            return self._junction(isinstance(node.op, ast.And), parts, True)

    def _junction(self, is_and: bool, parts: Sequence[Callable[[], Any]], is_test: bool = False) -> Any:
        """`and` or `or`, which evaluates each part only if it must."""
        code, value = self.code, parts[0]()
        value = self._truth(value) if is_test else value
        if len(parts) == 1:
            return value
        test, later = self._truth(value), []

        def rest() -> list[Any]:
            later.append(self._junction(is_and, parts[1:], is_test))
            return later

        if isinstance(test, bool):
            return rest()[0] if test == is_and else value
        if is_test and not code.hints.get(key := code.key("short circuit")):
            with code.expecting_pure_ops(key):
                other = truth(code, rest()[0])
            return Number(test.value & other if is_and else test.value | other, "bool", True)
        arms = (rest, lambda: [value])[:: 1 if is_and else -1]
        (found,) = branch(code, test.value, ["the result"], *arms)
        if later and all(isinstance(x, Number) and x.dtype == "bool" for x in (value, later[0], found)):
            operands = test.value._position, later[0].value._position
            code.facts.junctions[found.value._position] = Op(
                "logical_and" if is_and else "logical_or", BOOL, 1, operands
            )
        return found

    def _BoolOp(self, node: ast.BoolOp) -> Any:
        return self._junction(isinstance(node.op, ast.And), [partial(self.translate, x) for x in node.values])

    def _Compare(self, node: ast.Compare, is_test: bool = False) -> Any:
        values = [self.translate(node.left)]

        def link(op: ast.cmpop, right: ast.expr) -> Any:
            values.append(self.translate(right))
            return self._compare(op, *values[-2:])

        return self._junction(
            True, [partial(link, *pair) for pair in zip(node.ops, node.comparators, strict=True)], is_test
        )

    def _compare(self, op: ast.cmpop, a: Any, b: Any) -> Any:
        if isinstance(op, ast.Is | ast.IsNot):
            if not any(is_static(x) and not is_number(x) for x in (a, b)):
                raise CompileError("`is` compares only with a constant such as None here; use == for numbers")
            return (a is b) == isinstance(op, ast.Is)
        if not isinstance(op, ast.In | ast.NotIn):
            return self.operate(op, a, b)
        if isinstance(b, Tensor):
            found = self._truth(arrays.FUNCTIONS["any"](self.code, self.operate(ast.Eq(), b, a)))
        elif isinstance(b, tuple):
            found = self._junction(
                False, [lambda: False, *[partial(self.operate, ast.Eq(), a, x) for x in b]], True
            )
        else:
            raise CompileError(
                f"`in` takes a tuple or an array; got {describe(b)}. Compare with the bounds instead"
            )
        return found if isinstance(op, ast.In) else self._not(found)

    def _IfExp(self, node: ast.IfExp) -> Any:
        if isinstance(test := self.condition(node.test), bool):
            return self.translate(node.body if test else node.orelse)
        arms = (lambda: [self.translate(node.body)], lambda: [self.translate(node.orelse)])
        return branch(self.code, test.value, ["the result"], *arms)[0]

    # Attributes, subscripts and calls

    def _Attribute(self, node: ast.Attribute) -> Any:
        holder = self.translate(node.value)
        if isinstance(holder, Tensor) or is_number(holder):
            value = MISSING if (found := arrays.attribute(self.code, holder, node.attr)) is None else found
        else:
            value = (
                outside.read_attribute(self.code, holder, node.attr)
                if not isinstance(holder, Items)
                else MISSING
            )
        if value is MISSING:
            what = f"{describe(holder)} has no attribute {node.attr!r} in compiled code"
            raise CompileError(f"{what}. {library.advice_for(node.attr)}")
        return value

    def _Subscript(self, node: ast.Subscript) -> Any:
        code, container, key = self.code, self.translate(node.value), self.translate(node.slice)
        if isinstance(container, Tensor):
            part = self.select(container, key)
            return (operand(part) if is_element(key) else part) if hasattr(part, "masked") else _lazily(part)
        if type(container) is dict and is_static(key):
            if (value := outside.read(code, container, key, is_variable=True)) is MISSING:
                raise CompileError(f"the dict has no key {key!r}")
            return value
        if not isinstance(container, tuple):
            raise CompileError(f"cannot index {describe(container)} here; use an array or a tuple")
        if is_static(key) and (
            not isinstance(key, int) or not container or -len(container) <= key < len(container)
        ):
            return container[key]
        length = code.integer(len(container))
        position = checked_index(code, index(code, operand(key)), length, "a tuple")[0]
        return choose(code, position, in_memory(code, container))

    def select(self, array: Tensor, key: Any) -> Any:
        def as_array(part: Any) -> Any:
            return arrays.FUNCTIONS["array"](self.code, part) if isinstance(part, tuple) else part

        is_list = isinstance(key, FrozenList) or not isinstance(key, tuple)
        return subscript(self.code, array, tuple(map(as_array, (key,) if is_list else key)))

    def _Call(self, node: ast.Call) -> Any:
        code, function, arguments = self.code, self.translate(node.func), self.sequence(node.args)
        if any(each.arg is None for each in node.keywords):
            raise CompileError("compiled code cannot have `**`; name each argument")
        keywords = {str(each.arg): self.translate(each.value) for each in node.keywords}
        name = ast.unparse(node.func)
        if isinstance(function, MethodType):
            arguments, function = (function.__self__, *arguments), function.__func__
        if isinstance(function, arrays.Method):
            return self._emit_call(name, function, arguments, keywords)
        if library.is_foldable(function) and is_static((arguments, *keywords.values())):
            with _folding():
                if not isinstance(value := function(*arguments, **keywords), np.ndarray):
                    return value
        if emitter := library.emitter_of(function):
            return self._emit_call(name, partial(emitter, code), arguments, keywords)
        inner = getattr(function, "py_func", function)
        if not isinstance(inner, FunctionType) or f"{inner.__module__}.".startswith(_LIBRARIES):
            raise CompileError(f"{name}() cannot be compiled. {library.advice_for(name)}")
        if not hasattr(function, "nin"):
            return self._call(inner, arguments, keywords)
        return elementwise(
            code,
            lambda *numbers: convert(code, self._call(inner, numbers, keywords)),
            *arguments,
            is_plain=False,
        )

    def _emit_call(
        self, name: str, emitter: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        try:
            return emitter(*arguments, **keywords)
        except TypeError as error:
            if error.__traceback__ and error.__traceback__.tb_next:  # It is not about the call's form.
                raise
            detail = f": it {str(error).partition('() ')[2]}" if "keyword" in str(error) else ""
            raise CompileError(f"compiled code's {name}() does not take these arguments{detail}") from None

    def _call(self, function: FunctionType, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if any(frame.function is function for frame in self.code.frames):
            raise CompileError(f"{function.__name__}() calls itself, which a device cannot do; write a loop")
        bound = inspect.signature(function, follow_wrapped=False).bind(*arguments, **keywords)
        given = dict(bound.arguments)
        bound.apply_defaults()
        if len(given) < len(bound.arguments):  # A default may be an array, which must be captured.
            names = function.__code__.co_varnames[: function.__code__.co_argcount]
            defaults = outside.read(self.code, function, "__defaults__") or ()
            given = dict(zip(reversed(names), reversed(defaults), strict=False)) | given
        return self.inline(function, dict(bound.arguments) | given)


def _lazily(selection: Tensor) -> Computed:
    return Computed(
        code=selection.code,
        dtype=selection.dtype,
        shape=selection.shape,
        conditions=selection.conditions,
        has_lanes=False,
        compute=selection.at,
        sources=selection.reads,
    )
