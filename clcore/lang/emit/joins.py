"""Where paths of control meet, the values that arrive pass through variables, and must agree on a type."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from clcore import ir
from clcore.ir.dtypes import part_dtype, part_dtypes
from clcore.lang.analysis.formulas import Formula, formula
from clcore.lang.analysis.source import CompileError
from clcore.lang.emit.code import Code, Unreachable
from clcore.lang.emit.numbers import (
    INTEGERS,
    Number,
    bounds_of,
    convert,
    describe,
    fitting_dtypes,
    is_number,
    kind_of,
    promoted,
)
from clcore.lang.emit.sweeps import in_memory
from clcore.lang.emit.tensors import Memory, View
from clcore.schedule.math import elements


class _Unbound(enum.Enum):
    UNBOUND = enum.auto()


UNBOUND: Any = _Unbound.UNBOUND  # The value of a name that has none.
_MOST_WIDENINGS = 4  # An extent whose bound has grown so often has none.


@dataclass(eq=False)
class Maybe:
    """A name that is bound only if a flag is set."""

    bound_value: Any
    is_bound: ir.Value


@dataclass
class _Numbers:
    kinds: frozenset[Any] = frozenset()
    fits: frozenset[str] = INTEGERS  # The dtypes that hold each Python int that has arrived.

    def dtype(self, code: Code) -> str:
        dtype = promoted(code, list(self.kinds))
        return "int64" if dtype in INTEGERS - self.fits - {"uint64"} else dtype

    @property
    def is_weak(self) -> bool:
        return all(isinstance(kind, type) for kind in self.kinds)


@dataclass
class _Views:
    dtype: str
    memories: tuple[Memory, ...]
    strides: tuple[int | None, ...]  # Those that are constants.
    extents: tuple[int | None, ...]
    limits: tuple[Formula | None, ...]
    guesses: tuple[Formula, ...]
    is_masked: bool
    widenings: int = field(default=0, compare=False)


def _agreed(a: Sequence[Any], b: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([x if x == y else None for x, y in zip(a, b, strict=True)])


def _fits(code: Code, x: Any, is_entry: bool) -> frozenset[str]:
    """The dtypes that a Python int may take. On its way into a loop, that is any which might hold it."""
    low, high = bounds_of(code, x)
    if code.hints.get("cannot raise"):
        return getattr(x, "fits", None) or fitting_dtypes(low, high)
    code.parameters.depend_on(x)
    return getattr(x, "fits", None) or (fitting_dtypes(high, low) if is_entry else fitting_dtypes(low, high))


def _converted(code: Code, name: str, x: Any, kind: _Numbers) -> Number:
    dtype = kind.dtype(code)
    if int in kind.kinds and (met := promoted(code, list(kind.kinds))) in INTEGERS:
        code.met.add(met)
    if not isinstance(x, Number) or kind_of(x) is not int or dtype not in INTEGERS:
        return convert(code, x, dtype)
    if not code.hints.get("cannot raise") and not (dtype in (x.fits or ()) and code.parameters.depend_on(x)):
        low, high = part_dtype(dtype).limits
        message = f"{name} is {dtype} on another path, which cannot hold {{}}; convert that with int()"
        is_inside = (x.value >= low) & (x.value <= min(high, (1 << 63) - 1))
        code.require(is_inside, OverflowError, message, x.value, always=True)
    return Number(x.value.astype(dtype), dtype)


def _merged(code: Code, name: str, old: Any, value: Any, is_entry: bool) -> Any:
    """The type that holds both a value and the `old` type, which is UNBOUND at first.

    A type is a _Numbers, a _Views, a tuple of types, or else a list of the one constant.
    """
    if is_number(value) and (old is UNBOUND or isinstance(old, _Numbers)):
        old, kind = _Numbers() if old is UNBOUND else old, kind_of(value)
        kind = np.dtype(kind.name) if not isinstance(kind, type) else kind
        return _Numbers(
            old.kinds | {kind}, old.fits & (_fits(code, value, is_entry) if kind is int else INTEGERS)
        )
    if isinstance(value, tuple) and (old is UNBOUND or (isinstance(old, tuple) and len(old) == len(value))):
        olds = [UNBOUND] * len(value) if old is UNBOUND else old
        return tuple.__new__(
            type(value), [_merged(code, name, *pair, is_entry) for pair in zip(olds, value, strict=True)]
        )
    if isinstance(value, View):
        strides, extents = (tuple(map(code.constant, each)) for each in (value.strides, value.shape))
        limits, guesses = tuple(map(code.most, value.shape)), tuple(map(code.guess, value.shape))
        if old is UNBOUND:
            return _Views(
                value.dtype, value.memories, strides, extents, limits, guesses, value.which is not None
            )
        if isinstance(old, _Views) and (old.dtype, len(old.strides)) == (value.dtype, len(strides)):
            limits = tuple(
                [
                    None
                    if None in pair or (old.widenings > _MOST_WIDENINGS and pair[0] != pair[1])
                    else formula("maximum", *pair)  # type: ignore[arg-type]
                    for pair in zip(old.limits, limits, strict=True)
                ]
            )
            memories = tuple(dict.fromkeys(old.memories + value.memories))
            return _Views(
                old.dtype,
                memories,
                _agreed(old.strides, strides),
                _agreed(old.extents, extents),
                limits,
                old.guesses,
                old.is_masked or value.which is not None or len(memories) > 1,
                old.widenings + (limits != old.limits),
            )
    elif old is UNBOUND and not isinstance(value, slice) and not hasattr(value, "code"):
        return [value]
    elif isinstance(old, list) and (
        old[0] is value or (isinstance(value, str | np.dtype) and old[0] == value)
    ):
        return old
    if old is UNBOUND:
        raise CompileError(
            f"{name} cannot be {describe(value)} that depends on a branch or a loop; keep its bounds"
        )
    raise CompileError(
        f"{name} is {_described(code, old)} on one path and {describe(value)} on another. "
        "Where paths meet, a value must have one type: convert it, or use two names"
    )


def _described(code: Code, kind: Any) -> str:
    if isinstance(kind, _Views):
        return f"a {len(kind.strides)}-dimensional array of {kind.dtype}"
    if isinstance(kind, tuple):
        return f"a tuple of {len(kind)}"
    return kind.dtype(code) if isinstance(kind, _Numbers) else describe(kind[0])


class Join:
    """One meeting of paths. Its types are hints, since the first path needs those of the last."""

    def __init__(self, code: Code) -> None:
        self._code, self._key = code, code.key("join")
        code.joined.add(self._key)
        self._types: dict[str, Any] = code.hints.setdefault("joins", {}).setdefault(self._key, {})
        self._variables: dict[Hashable, ir.Variable] = {}
        self._seen: set[str] = set()  # The names whose variables have been written or read.
        self._has_changed = self.is_reached = False

    def _variable(self, path: tuple[Any, ...], dtype: str) -> ir.Variable:
        if (path, dtype) not in self._variables:
            self._variables[path, dtype] = self._code.slot(path[0].strip("'"), dtype)
        return self._variables[path, dtype]

    def arrive(self, values: Mapping[str, Any], is_entry: bool = False) -> None:
        """Pass some values, by the names that messages call them. `is_entry` is for the way into a loop."""
        code, self.is_reached = self._code, True
        writes: list[tuple[ir.Variable, ir.Value]] = []
        for name, value in {name: in_memory(code, value) for name, value in values.items()}.items():
            is_bound = value.is_bound if isinstance(value, Maybe) else code.const(value is not UNBOUND)
            if isinstance(value, Maybe) or value is UNBOUND:
                self._update(f"{name} may be unbound", True, name)
            if self._types.get(f"{name} may be unbound"):
                writes.append((self._variable((f"{name}_is_bound",), "bool"), is_bound))
            if (value := getattr(value, "bound_value", value)) is not UNBOUND:
                self._update(name, _merged(code, name, self._types.get(name, UNBOUND), value, is_entry), name)
                self._write((name,), self._types[name], value, writes)
            self._seen.add(name)
        for variable, value in writes:
            variable.value = value
        if code.hints.get("team"):
            code.decide(
                ("accesses", self._key), code.accesses | code.hints.get(("accesses", self._key), set())
            )

    def _update(self, entry: str, kind: Any, name: str) -> None:
        old = self._types.get(entry, UNBOUND)
        self._types[entry] = kind
        if name in self._seen and (old is UNBOUND or old != kind):
            self._code.is_settled = False
            self._has_changed |= old is not UNBOUND and self._signature(old) != self._signature(kind)

    def _signature(self, kind: Any) -> Any:
        if isinstance(kind, tuple):
            return list(map(self._signature, kind))
        return (kind.dtype(self._code), kind.is_weak) if isinstance(kind, _Numbers) else None

    def _write(self, path: tuple[Any, ...], kind: Any, value: Any, writes: list[Any]) -> None:
        parts: Iterable[ir.Value] = ()
        if isinstance(kind, _Numbers):
            parts = elements.parts(_converted(self._code, path[0], value, kind).element)
        elif isinstance(kind, _Views):
            parts = (value.number, value.offset, *value.shape, *value.strides)
        elif isinstance(kind, tuple):
            for at, pair in enumerate(zip(kind, value, strict=True)):
                self._write((*path, at), *pair, writes)
        writes += [(self._variable((*path, at), part.dtype), part) for at, part in enumerate(parts)]

    def leave(self, names: Iterable[str]) -> dict[str, Any]:
        """The values after the meeting."""
        code, found = self._code, {}
        for name in names:
            self._seen.add(name)
            found[name] = self._read((name,), self._types[name]) if name in self._types else UNBOUND
            if found[name] is not UNBOUND and self._types.get(f"{name} may be unbound"):
                found[name] = Maybe(found[name], self._variable((f"{name}_is_bound",), "bool").value)
        code.accesses = set(code.hints.get(("accesses", self._key), ()))
        return found

    def _read(self, path: tuple[Any, ...], kind: Any) -> Any:
        code = self._code
        if isinstance(kind, _Numbers):
            dtype = kind.dtype(code)
            parts = [self._variable((*path, at), part).value for at, part in enumerate(part_dtypes(dtype))]
            return Number(elements.join(parts), dtype, kind.is_weak, kind.fits)
        if isinstance(kind, tuple):
            return tuple.__new__(type(kind), [self._read((*path, at), each) for at, each in enumerate(kind)])
        if not isinstance(kind, _Views):
            return kind[0]
        which, offset, *axes = (
            self._variable((*path, at), "int64").value if known is None else code.integer(known)
            for at, known in enumerate((None, None, *kind.extents, *kind.strides))
        )
        shape, strides = tuple(axes[: len(kind.strides)]), tuple(axes[len(kind.strides) :])
        for extent, most, guess in zip(shape, kind.limits, kind.guesses, strict=True):
            if code.constant(extent) is None:
                code.learn_order(code.integer(0), extent)
                code.facts.limit(extent._position, most)
                code.typical[extent._position] = guess
        return View(
            code=code,
            dtype=kind.dtype,
            shape=shape,
            strides=strides,
            offset=offset,
            memories=kind.memories,
            which=which if kind.is_masked else None,
            starts=None,
        )

    def forget_later_joins(self, before: set[Hashable]) -> None:
        """At the end of a loop whose types have changed, drop those that its body got from the old ones."""
        if self._has_changed:
            joins = self._code.hints["joins"]
            for key in self._code.joined - before - {self._key}:
                joins.pop(key, None)


def branch(
    code: Code, condition: ir.Value, names: Sequence[str], *arms: Callable[[], Sequence[Any]]
) -> list[Any]:
    """Emit an `if` with its two arms, each of which gives a value for each name. Gives the joined values."""
    join, accesses = Join(code), set(code.accesses)
    for block, arm in zip((partial(code.when, condition), partial(code.otherwise)), arms, strict=True):
        code.accesses = set(accesses)
        with block(), suppress(Unreachable):
            join.arrive(dict(zip(names, arm(), strict=True)))
    if not join.is_reached:
        raise Unreachable
    return list(join.leave(names).values())


def choose(code: Code, position: ir.Value, items: Sequence[Any], first: int = 0) -> Any:
    """The item at a position that is in bounds, by binary search."""
    if len(items) == 1 or (known := code.constant(position)) in range(first, first + len(items)):
        return items[0 if len(items) == 1 else (known or 0) - first]
    half = len(items) // 2
    arms = (
        lambda: [choose(code, position, items[:half], first)],
        lambda: [choose(code, position, items[half:], first + half)],
    )
    return branch(code, position < first + half, ["an item"], *arms)[0]
