"""Elements as unsigned words, and the keys that order them as NumPy does.

Most kernels move the words and work out keys afresh, since a key forgets a zero's sign and a NaN's payload.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from clcore import ir
from clcore.ir.dtypes import encode, part_count, part_dtype
from clcore.schedule.emit.loops import MAX_COUNT
from clcore.schedule.plans import Argument, Memory, Offset, Plan, View
from clcore.schedule.sizes import size_class


@dataclass(frozen=True)
class Keys:
    """All that a kernel knows of a dtype. Signedness and direction are an argument, `flip`."""

    bits: int  # The width of a word.
    words: int  # 2 for a complex number.
    infinity: int  # The bit pattern of infinity, or 0 for integers.

    @classmethod
    def of(cls, dtype: str) -> Keys:
        part = part_dtype(dtype)
        return cls(part.bits, part_count(dtype), encode(part, float("inf")) if part.kind == "f" else 0)

    def __str__(self) -> str:
        return f"{self.words * self.bits}-bit {'float' if self.infinity else 'integer'} keys"

    @property
    def dtype(self) -> str:
        return f"uint{self.bits}"

    @property
    def greatest(self) -> int:
        return (1 << self.bits) - 1

    @property
    def sign(self) -> int:
        return 1 << self.bits - 1

    def flip(self, dtype: str, descending: bool) -> int:
        """The bits to invert in each key."""
        return (dtype.startswith("int") << self.bits - 1) ^ (self.greatest if descending else 0)

    def load(self, array: ir.Array, index: ir.Value, where: ir.Value | None = None) -> list[ir.Value]:
        return list(array.load(index * self.words, self.words, aligned=True, where=where))

    def store(self, array: ir.Array, index: ir.Value, words: list[ir.Value]) -> None:
        array.store(index * self.words, ir.vectorize(*words), aligned=True)

    def key(self, words: list[ir.Value], flip: ir.Value) -> list[ir.Value]:
        """Unsigned words to compare, the more significant first."""
        key = [self._float_key(word, flip) if self.infinity else word ^ flip for word in words]
        if self.words == 2:
            # NumPy puts x + yj first, then x + nanj by x, then nan + yj by y, then nan + nanj.
            real, imaginary = key
            second = (imaginary == self.greatest) & (real != self.greatest)
            key = [ir.select(second, self.greatest - 1, real), ir.select(second, real, imaginary)]
        return key

    def _float_key(self, word: ir.Value, flip: ir.Value) -> ir.Value:
        """NaN is last in either direction."""
        sign = self.sign
        magnitude = word & sign - 1
        return ir.select(
            magnitude > self.infinity, self.greatest, ir.select(word >= sign, -word, word | sign) ^ flip
        )

    def encoded(self, word: ir.Value, flip: ir.Value) -> ir.Value:
        """A real number's key that forgets nothing, and so has no ties: -0.0 counts as less than 0.0."""
        if not self.infinity:
            return word ^ flip
        word ^= flip & self.sign
        # The subtraction makes the negative NaNs wrap around to the end.
        return (word ^ (-(word >> self.bits - 1) | self.sign)) - (self.sign - 1 - self.infinity)

    def decoded(self, key: ir.Value, flip: ir.Value) -> ir.Value:
        """The inverse of `encoded`."""
        if not self.infinity:
            return key ^ flip
        key += self.sign - 1 - self.infinity
        return key ^ ((key >> self.bits - 1) - 1 | self.sign) ^ (flip & self.sign)

    def digit(self, words: list[ir.Value], flip: ir.Value, shift: ir.Value, bits: int) -> ir.Value:
        """A digit of the key as uint32. It starts at bit number `shift`, and does not cross a word."""
        key = self.key(words, flip)
        word = ir.select(shift >= self.bits, key[0], key[1]) if self.words == 2 else key[0]
        return (word >> (shift % self.bits).astype(self.dtype)).astype("uint32") & (1 << bits) - 1

    def shifts(self, bits: int) -> list[int]:
        """Where each pass's digit starts."""
        return [word * self.bits + at for word in range(self.words) for at in range(0, self.bits, bits)]


@dataclass(frozen=True)
class Job:
    """A sort or a selection that is to be added to a plan."""

    plan: Plan
    dtype: str
    keys: Keys
    positions: bool
    rows: int
    length: int
    flip: int
    source: list[Argument]  # For the parameters that `Source` declares.
    result: int  # A slot.

    @classmethod
    def of(cls, plan: Plan, number: int, x: View) -> Job:
        """For a node that orders the packed rows `x`."""
        node, keys = plan.graph.nodes[number], Keys.of(x.dtype)
        rows, length = math.prod(node.shape[:-1]), node.domain[-1]
        flip = keys.flip(x.dtype, node.op != "ranked" and bool(node.attribute))
        source: list[Argument] = [Memory(x.slot), Offset(x.slot, x.offset), x.strides[0], length, flip]
        return cls(plan, x.dtype, keys, node.op == "argsort", rows, length, flip, source, plan.store(number))

    @property
    def index(self) -> str:
        return "uint32" if self.length < 1 << 32 else "int64"

    @property
    def problem(self) -> str:
        name = "argsort" if self.positions else "sort"
        return f"{name} {self.dtype} {size_class(self.rows)} rows of {size_class(self.length)}"


def precedes(a: list[ir.Value], b: list[ir.Value]) -> ir.Value:
    """Whether `a` is the lesser, by the first word in which they differ."""
    less = a[0] < b[0]
    return less | (a[0] == b[0]) & precedes(a[1:], b[1:]) if len(a) > 1 else less


class Source(NamedTuple):
    """The first parameters of every sorting kernel: rows of neighbouring elements, `pitch` apart."""

    array: ir.Array
    offset: ir.Value
    pitch: ir.Value
    length: ir.Value
    flip: ir.Value

    @classmethod
    def declare(cls, build: ir.Builder, keys: Keys) -> Source:
        return cls(
            build.buffer("source", keys.dtype, readonly=True, restrict=True),
            build.scalar("offset", "int64"),
            build.scalar("pitch", "int64"),
            build.scalar("length", "int64", bounds=(1, MAX_COUNT)),
            build.scalar("flip", keys.dtype),
        )

    def start(self, row: ir.Value) -> ir.Value:
        return self.offset + row * self.pitch


class Destination:
    """Where a radix pass puts elements and, for argsort, the positions that they first had.

    Flags tell the first pass and the last from the others, so that one kernel serves them all.
    """

    def __init__(self, build: ir.Builder, keys: Keys, index: str, positions: bool) -> None:
        self._build, self._keys, self._index, self._positions = build, keys, index, positions
        self._target = build.buffer("target", keys.dtype)
        if positions:
            self._before = build.buffer("before", index, readonly=True)
            self._after = build.buffer("after", index)
            self._result = build.buffer("result", "int64")
            self._first, self._last = (build.scalar(name, "int32") != 0 for name in ("first", "last"))

    def position(
        self, row_start: ir.Value, column: ir.Value, where: ir.Value | None = None
    ) -> list[ir.Value]:
        """For argsort, where an element of the source was at first; otherwise nothing."""
        if not self._positions:
            return []
        wanted = ~self._first if where is None else ~self._first & where
        return [self._before.load(row_start + column, where=wanted, other=column.astype(self._index))]

    def store(self, at: ir.Value, words: ir.Value, position: list[ir.Value]) -> None:
        """One element or a run of them, whose words are the lanes of `words`."""
        whole = words.lanes == self._keys.words
        if not self._positions:
            return self._target.store(at * self._keys.words, words, aligned=whole)
        with self._build.when(self._last):
            self._result.store(at, position[0].astype("int64"))
        with self._build.otherwise():
            self._target.store(at * self._keys.words, words, aligned=whole)
            self._after.store(at, position[0])
