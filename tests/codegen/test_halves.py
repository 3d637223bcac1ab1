"""float16 and bfloat16 convert exactly as NumPy and ml_dtypes do, with or without the device's help."""

import dataclasses

import numpy as np
import pytest

from clcore import ir
from clcore.compiler import target_of
from tests.codegen.running import assert_same, checked


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_value_and_every_tie(queue, name, lanes):
    dtype = ir.as_dtype(name)
    build = ir.Builder("convert")
    start = build.global_id(0) * lanes
    for source, result in ((dtype, "float32"), ("float32", dtype), ("float64", dtype)):
        value = build.buffer("x", source, readonly=True).load(start, lanes)
        build.buffer("out", result)[start] = value.astype(result)

    with np.errstate(all="ignore"):
        every = np.arange(2**16, dtype="uint16").view(dtype.numpy)
        ties = (every.astype("f8") + np.roll(every, -1).astype("f8")) / 2
        sources = [np.tile(every, 3)] + [
            np.concatenate([near, np.nextafter(near, 0), np.nextafter(near, near * 2)])
            for near in (ties.astype("f4"), ties)
        ]
        # A float64 just off a tie must round the same way as a float32 just off it.
        expected = [sources[0].astype("f4"), *[sources[1].astype(dtype.numpy)] * 2]
    args = [array for pair in zip(sources, map(np.zeros_like, expected), strict=True) for array in pair]
    own = target_of(queue.device)
    for target in {own, dataclasses.replace(own, native_half=False, ptx=0)}:
        got = checked(queue, build.finish(), 3 * 2**16 // lanes, 64, *args, target=target)
        assert_same(got[1::2], expected)


@pytest.mark.parametrize("name", ["int32", "uint32", "int64", "uint64"])
def test_an_integer_beside_a_tie_rounds_once(queue, name):
    build = ir.Builder("convert")
    x, out = build.buffer("x", name, readonly=True), build.buffer("out", "bfloat16")
    out[build.global_id(0)] = x[build.global_id(0)].astype("bfloat16")
    pairs = [
        (sign * ((odd << shift) + nudge), sign * (nearest << shift))
        for odd, nudge, nearest in (
            (257, -1, 256),
            (257, 0, 256),
            (257, 1, 258),
            (259, -1, 258),
            (259, 0, 260),
        )
        for shift in range(1, x.dtype.bits - 9)
        for sign in ((1, -1) if x.dtype.kind == "i" else (1,))
    ]
    given, rounded = zip(*pairs, strict=True)
    got = checked(
        queue, build.finish(), len(pairs), 1, np.array(given, name), np.zeros(len(pairs), "bfloat16")
    )[1]
    assert got.astype("f8").tolist() == list(rounded)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_each_step_of_a_chain_rounds(queue, name):
    build = ir.Builder("chain")
    x, factor = build.buffer("x", name), build.scalar("factor", name)
    value = x[build.global_id(0)]
    x[build.global_id(0)] = (value * factor + value) * value - 0.1
    data = np.random.default_rng(0).standard_normal(512).astype(name)
    number = data.dtype.type
    got = checked(queue, build.finish(), 512, 64, data, 1.7)[0]
    assert_same([got], [(data * number(1.7) + data) * data - number(0.1)])
