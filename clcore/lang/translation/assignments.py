"""Translates assignments to names, elements and slices."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import Any

from clcore.ir.dtypes import part_dtype
from clcore.lang.analysis.source import CompileError
from clcore.lang.emit import sweeps
from clcore.lang.emit.indexing import is_element
from clcore.lang.emit.iteration import Items, Range, unpacked
from clcore.lang.emit.numbers import Number, convert, is_number
from clcore.lang.emit.tensors import Point, Tensor, View, operand
from clcore.lang.library import arrays
from clcore.lang.translation.expressions import OPERATORS, Expressions
from clcore.schedule.math import elements

_ATOMIC = {"add": "add", "subtract": "add", "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor"}


class Assignments(Expressions):
    def assign(self, target: ast.expr, value: Any) -> None:
        code = self.code
        if isinstance(target, ast.Name):
            value = sweeps.in_memory(code, value)
            if isinstance(value, Number) and not code.hints.get("cannot raise"):
                parts = [code.named(target.id, part) for part in elements.parts(value.element)]
                value = replace(value, element=elements.join(parts))
            elif isinstance(value, Items) and not isinstance(value, Range):
                raise CompileError("an iterator cannot have a name here; write it in the `for` statement")
            elif isinstance(value, View) and value.memories[0].name in ("temporary", "local array"):
                value.memories[0].name = target.id
            self.frame.names[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List) and not any(
            isinstance(x, ast.Starred) for x in target.elts
        ):
            for each, item in zip(
                target.elts, sweeps.in_memory(code, unpacked(code, value, len(target.elts))), strict=True
            ):
                self.assign(each, item)
        else:
            array, key = self._target(target)
            is_mask = isinstance(key, Tensor) and key.dtype == "bool" and len(key.shape) == len(array.shape)
            if is_mask and is_number(value := operand(value)):
                return sweeps.assign(code, array, value, mask=key)
            if isinstance(value, tuple):
                value = arrays.FUNCTIONS["array"](code, value, array.dtype)
            sweeps.assign(code, self.select(array, key), value)

    def _target(self, target: ast.expr) -> tuple[Tensor, Any]:
        array = self.translate(target.value) if isinstance(target, ast.Subscript) else None
        if not isinstance(target, ast.Subscript) or not isinstance(array, View):
            raise CompileError(
                f"cannot assign to {ast.unparse(target)}; compiled code can change only names and arrays. "
                "Keep the values in an array, and index it once, as in a[i, j]"
            )
        return array, self.translate(target.slice)

    def _Assign(self, node: ast.Assign) -> None:
        value = self.translate(node.value)
        value = sweeps.in_memory(self.code, value) if len(node.targets) > 1 else value
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.translate(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        code, name, key = self.code, OPERATORS[type(node.op)][0], ...
        if isinstance(node.target, ast.Name):
            target = self._Name(node.target)
            if not isinstance(target, View):
                return self.assign(node.target, self.operate(node.op, target, self.translate(node.value)))
        else:
            array, key = self._target(node.target)
            target = self.select(array, key)
        is_one = not target.shape and is_element(key)
        if self._needs_atomic(target, name):
            value = self.translate(node.value)
            if is_one and isinstance(value, float) and value.is_integer():
                value = int(value)
            arrays.check_result(
                code, name, target, self.operate(node.op, convert(code, 1, target.dtype), value)
            )
            value = arrays.FUNCTIONS["astype"](code, value, target.dtype)
            value = self.operate(ast.USub(), value) if name == "subtract" else value
            return sweeps.assign(code, target, value, f"atomic_{_ATOMIC[name]}")
        old = target.at(Point(())) if is_one else target
        result = self.operate(node.op, old, self.translate(node.value))
        if not is_one:
            arrays.check_result(code, name, target, result)
        sweeps.assign(code, target, result)

    def _needs_atomic(self, target: Any, op: str) -> bool:
        """Whether two turns of a `prange` may update the same element."""
        view, counters = getattr(target, "view", target), set(self.code.turns)
        if not counters or all(memory.space != "argument" for memory in view.memories):
            return False
        how = frozenset(each for each in view.turns if each[0] in counters)
        is_apart = len({counter for counter, _ in how}) == len(counters)
        is_possible = op in _ATOMIC and part_dtype(target.dtype).bits >= 32 and view is target
        if not (is_apart or is_possible):
            raise CompileError(
                "several turns of the prange may update one element here. That is safe for +=, -=, &=, |= "
                "and ^= on 32 or 64 bits, with no array as an index. Otherwise write a[k] = a[k] * x, "
                "if they never meet"
            )
        return self.code.decide_atomic(view.groups, how if is_apart else None) and is_possible
