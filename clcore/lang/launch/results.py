"""How a lifted loop gives values back to Python: as 64-bit words in a buffer, which the host decodes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clcore import ir
from clcore.array.core.engine import Engine
from clcore.array.core.exchange import download
from clcore.array.core.kernel_errors import raise_kernel_error
from clcore.array.core.ndarray import Array
from clcore.ir.dtypes import part_dtype
from clcore.lang.analysis.formulas import Formula, formula
from clcore.lang.analysis.source import CompileError
from clcore.lang.core.launcher import array_over
from clcore.lang.emit.code import Code
from clcore.lang.emit.joins import UNBOUND, Maybe
from clcore.lang.emit.numbers import Number, describe
from clcore.lang.emit.parameters import Source
from clcore.lang.emit.sweeps import in_memory
from clcore.lang.emit.tensors import FrozenList, Memory, View
from clcore.lang.launch.staging import host_view
from clcore.lang.translation.expressions import is_static
from clcore.schedule.math import elements


class Launched(NamedTuple):
    words: np.ndarray[Any, Any]  # A row for each work-group that stores results.
    arrays: Callable[[Memory], tuple[Any, Any]]  # A memory's array on the device, and the caller's.
    is_on_host: bool  # Whether all of the caller's arrays are NumPy's.


Decoder: TypeAlias = Callable[[Launched], Any]


class Results:
    """The ways out of a loop, each with its own values."""

    def __init__(self, code: Code, row: ir.Value | int = 0, rows: Formula = 1) -> None:
        self._code, self._width = code, code.hints.get("result words", 1)
        source = Source("scratch", formula("multiply", rows, 8 * self._width), "results")
        self._words, self._start = (
            code.parameters.buffer("results", "uint64", source),
            code.integer(row) * self._width,
        )
        self._exits: list[Decoder] = []
        self._values: list[ir.Value] = []

    def store(self, value: Any) -> None:
        """Emit one way out."""
        value = in_memory(self._code, value)
        self._values = [self._code.integer(len(self._exits))]
        self._store(self._encode(value))

    def store_parts(self, outputs: Sequence[Any], ops: Sequence[str | None]) -> None:
        """Emit the only way out of a `prange`. Each row has a part of every output that has an op."""
        self._values = [self._code.integer(0)]
        parts = [self._number(x, op) if op else self._encode(x) for x, op in zip(outputs, ops, strict=True)]
        self._store(lambda launched: ((), tuple([part(launched) for part in parts])))

    def _store(self, decoder: Decoder) -> None:
        code = self._code
        self._exits.append(decoder)
        if len(self._values) > self._width:
            code.decide("result words", max(len(self._values), code.hints.get("result words", 1)))
        with code.when(code.local_id() == 0):
            for at, part in enumerate(self._values):
                bits = part if part.dtype.kind != "f" else part.bitcast(f"uint{part.dtype.bits}")
                self._words[self._start + at] = bits.astype("uint64")

    def _add(self, *values: ir.Value) -> slice:
        self._values += values
        return slice(len(self._values) - len(values), len(self._values))

    def _number(self, number: Number, combine: str = "add") -> Decoder:
        where, dtype, is_weak = self._add(*elements.parts(number.element)), number.dtype, number.is_weak

        def decode(launched: Launched) -> Any:
            column = launched.words[:, where].astype(f"uint{part_dtype(dtype).bits}").view(dtype)[:, 0]
            with np.errstate(all="ignore"):
                value = getattr(np, combine).reduce(column, dtype=dtype) if len(column) > 1 else column[0]
            return value.item() if is_weak else value

        return decode

    def _encode(self, value: Any) -> Decoder:
        if isinstance(value, Number):
            return self._number(value)
        if isinstance(value, Maybe):
            flag, inner = self._add(value.is_bound).start, self._encode(value.bound_value)
            return lambda launched: inner(launched) if launched.words[0, flag] else UNBOUND
        if isinstance(value, tuple):
            items, kind = [self._encode(each) for each in value], type(value)
            if kind is FrozenList:
                return lambda launched: [item(launched) for item in items]
            return lambda launched: tuple.__new__(kind, [item(launched) for item in items])
        if isinstance(value, View):
            return self._view(value)
        if not is_static(value):
            raise CompileError(f"{describe(value)} cannot leave a compiled loop; keep its bounds instead")
        return lambda launched: value

    def _view(self, view: View) -> Decoder:
        for memory in view.memories:
            if memory.site:
                self._code.decide(("escapes", memory.site))
                self._code.parameters.escaping.add(memory)
        where, dtype, rank = (
            self._add(view.number, view.offset, *view.shape, *view.strides),
            view.dtype,
            len(view.shape),
        )
        memories = {memory.number: memory for memory in view.memories}

        def decode(launched: Launched) -> Any:
            number, offset, *axes = launched.words[0, where].astype(np.int64).tolist()
            (array, original), shape, strides = launched.arrays(memories[number]), axes[:rank], axes[rank:]
            found = array._view(shape, strides, offset, dtype)
            is_whole = (found.shape, found._offset, found.dtype) == (array.shape, array._offset, array.dtype)
            is_whole &= all(n < 2 or a == b for n, a, b in zip(shape, strides, array._strides, strict=False))
            if is_whole and (original is not array or not launched.is_on_host):
                return original
            if original is not array:
                return host_view(original, array, found)
            return download(found) if launched.is_on_host else found

        return decode

    def collector(self, sources: Callable[[], Sequence[Source]]) -> Callable[..., Any]:
        """What waits for a launch, and gives the values of the loop's way out."""
        engine, exits, width = self._code.engine, self._exits, self._width
        return lambda *launch: _collect(engine, exits, width, sources(), *launch)


def _collect(
    engine: Engine,
    exits: Sequence[Decoder],
    width: int,
    sources: Sequence[Source],
    leaves: Sequence[Any],
    originals: Sequence[Any],
    buffers: Sequence[Any],
) -> Any:
    scratch = {x.second: buffer for x, buffer in zip(sources, buffers, strict=True) if x.role == "scratch"}
    raise_kernel_error(engine)
    words = np.empty((scratch["results"].nbytes // (8 * width), width), np.uint64)
    engine.queue.read(scratch["results"], words, offset=0)
    made: dict[Memory, Any] = {}

    def arrays(memory: Memory) -> tuple[Any, Any]:
        if memory.space == "argument":
            return leaves[memory.argument], originals[memory.argument]
        if memory not in made:
            made[memory] = array_over(engine, scratch[memory])
        return made[memory], made[memory]

    arrays_given = [
        type(x) is Array for x, leaf in zip(originals, leaves, strict=True) if type(leaf) is Array
    ]
    return exits[words[0, 0]](Launched(words, arrays, bool(arrays_given) and not any(arrays_given)))
