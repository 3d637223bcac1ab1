"""What a stencil computes from the elements of one window: as a description, in IR, and in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clcore import ir
from clcore.schedule.graph import Node

# Each boundary mode, with the name that numpy.pad has for it.
PADDINGS = {
    "constant": "constant",
    "nearest": "edge",
    "wrap": "wrap",
    "reflect": "symmetric",
    "mirror": "reflect",
}
MOST_SORTED = 128  # The taps of the largest sorting network.

Taps: TypeAlias = tuple[tuple[int, ...], ...]


class Window(NamedTuple):
    """The attribute of a `stencil` op. A tap is an element of the window that takes part.

    The op's `taps` input has a row of int32 coordinates for each, on those axes where the window is longer
    than 1. They are combined in their order, by one of these:

    add, minimum, maximum   That op. If the window is weighted, each element is first added to its weight.
    dot                     The sum of the products with the weights.
    sparse                  The same, but an element whose weight is 0 is left out, even if it is NaN.
    even, odd               The first tap is the centre. Each other stands for its sum with the tap opposite,
                            or for its difference from that. Then as `dot`.
    rank                    The element that has `rank` others before it in sorted order, where NaN is last.
    """

    combine: str
    shape: tuple[int, ...]
    before: tuple[int, ...]  # On each axis, how many of its elements lie before the result's.
    mode: str
    tap_count: int
    weighted: bool = False
    rank: int = 0
    taps: Taps = ()  # For a rank, a copy of the taps if they are few enough for a sorting network.


class Reader(NamedTuple):
    """How a kernel reaches the windows of the several results that a work-item computes together."""

    offset: Callable[[ir.Value | int], ir.Value]  # From a tap's number to its distance in the tile.
    load: Callable[[ir.Value], list[ir.Value]]  # From a distance to that element of each window.
    weights: Callable[[ir.Value | int], ir.Value] | None
    tap_count: ir.Value


def to_tile(x: ir.Value, combine: str) -> ir.Value:
    """An element as a tile holds it. For a rank, that is an unsigned integer which sorts as it does."""
    if x.dtype.kind == "b":
        return x.astype("uint8")
    if combine != "rank" or x.dtype.kind == "u":
        return x
    sign, bits = 1 << x.dtype.bits - 1, x.bitcast(f"uint{x.dtype.bits}")
    if x.dtype.kind == "i":
        return bits ^ sign
    return ir.select(x != x, 2 * sign - 1, ir.select(bits >= sign, ~bits, bits | sign))


def from_tile(x: ir.Value, combine: str, dtype: str) -> ir.Value:
    kind, sign = ir.as_dtype(dtype).kind, 1 << x.dtype.bits - 1
    if combine != "rank" or kind in "bu":
        return x.astype(dtype)
    return (x ^ sign if kind == "i" else ir.select(x >= sign, x ^ sign, ~x)).bitcast(dtype)


def folded(build: ir.Builder, combine: str, reader: Reader) -> list[ir.Value]:
    """The results of any way of combining but a rank."""
    weights, centre = reader.weights, reader.offset(0)
    is_sum = combine in ("dot", "sparse", "even", "odd")

    def weighed(values: list[ir.Value], tap: ir.Value | int) -> list[ir.Value]:
        if weights is None:
            return values
        weight = weights(tap)
        if combine == "sparse":
            return [ir.select(weight == 0, 0, x * weight) for x in values]
        return [x * weight if is_sum else x + weight for x in values]

    totals = [build.variable(x, lanes=x.lanes, name="total") for x in weighed(reader.load(centre), 0)]
    with build.loop(1, reader.tap_count) as tap:
        offset = reader.offset(tap)
        values = reader.load(offset)
        if combine in ("even", "odd"):
            pairs = zip(values, reader.load(2 * centre - offset), strict=True)
            values = [a + b if combine == "even" else a - b for a, b in pairs]
        for total, x in zip(totals, weighed(values, tap), strict=True):
            total.value = ir.apply("add" if is_sum else combine, total.value, x)
    return [total.value for total in totals]


def bisected(build: ir.Builder, reader: Reader, rank: ir.Value) -> list[ir.Value]:
    """Ranks, found a bit at a time: each is the greatest number that at most `rank` elements are below."""
    firsts = reader.load(reader.offset(0))
    dtype, lanes = firsts[0].dtype, firsts[0].lanes
    found = [build.variable(0, dtype, lanes, name="found") for _ in firsts]
    with build.loop(dtype.bits, unroll=False) as turn:
        bit = build.const(1, dtype) << (dtype.bits - 1 - turn).astype(dtype)
        trials = [each.value | bit for each in found]
        counts = [build.variable(0, rank.dtype, lanes, name="below") for _ in firsts]
        with build.loop(reader.tap_count) as tap:
            for count, x, trial in zip(counts, reader.load(reader.offset(tap)), trials, strict=True):
                count.value += (x < trial).astype(rank.dtype)
        for each, count, trial in zip(found, counts, trials, strict=True):
            each.value = ir.select(count.value <= rank, trial, each.value)
    return [each.value for each in found]


def selected(values: Sequence[ir.Value], rank: int) -> ir.Value:
    """A rank, by a sorting network. The compiler drops the comparisons that it does not depend on."""
    wires = list(values)
    for a, b in _sorting(list(range(1 << (len(wires) - 1).bit_length()))):
        if b < len(wires):
            wires[a], wires[b] = ir.minimum(wires[a], wires[b]), ir.maximum(wires[a], wires[b])
    return wires[rank]


def _sorting(wires: list[int]) -> Iterator[tuple[int, int]]:
    """The comparisons of Batcher's odd-even merge sort, on a power of two of wires."""
    if len(wires) > 1:
        yield from _sorting(wires[: len(wires) // 2])
        yield from _sorting(wires[len(wires) // 2 :])
        yield from _merging(wires)


def _merging(wires: list[int]) -> Iterator[tuple[int, int]]:
    if len(wires) == 2:
        yield wires[0], wires[1]
        return
    yield from _merging(wires[::2])
    yield from _merging(wires[1::2])
    yield from zip(wires[1:-1:2], wires[2::2], strict=True)


def reference(node: Node, x: Any, fill: Any, taps: Any, weights: Any) -> Any:
    window = node.attribute
    assert isinstance(window, Window)
    combine, count = window.combine, window.tap_count
    widths = [(before, size - 1 - before) for size, before in zip(window.shape, window.before, strict=True)]
    options = {"constant_values": fill} if window.mode == "constant" else {}
    padded = np.pad(x, widths, PADDINGS[window.mode], **options)  # type: ignore[call-overload]
    shifted = np.lib.stride_tricks.sliding_window_view(padded, x.shape)
    places, is_long = np.zeros((x.ndim, count), int), np.greater(window.shape, 1)
    places[is_long] = taps[: count * is_long.sum()].reshape(count, -1).T
    values = np.moveaxis(shifted[tuple(places)], 0, -1)
    if combine == "rank":
        return np.sort(values)[..., window.rank]
    if combine in ("add", "minimum", "maximum"):
        return getattr(np, combine).reduce(values + weights[:count] if window.weighted else values, -1)
    if combine in ("even", "odd"):
        opposite = np.moveaxis(shifted[tuple(2 * places[:, :1] - places[:, 1:])], 0, -1)
        values[..., 1:] += opposite if combine == "even" else -opposite
    return np.sum(values * weights[:count], -1, where=(weights[:count] != 0) | (combine != "sparse"))
