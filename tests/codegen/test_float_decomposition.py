"""The functions that take a float apart, on the device and in the interpreter, against NumPy."""

import numpy as np
import pytest

from clcore import ir
from tests.codegen.running import assert_same, checked
from tests.ir import cases


def answers(a):
    wide = a.astype("f8")
    mantissa, exponent = np.frexp(wide)
    exponent = np.where(np.isfinite(wide), exponent, 0)
    ilogb = np.select([wide == 0, np.isfinite(wide)], [-(2**31), exponent - 1], 2**31 - 1).astype("int32")
    below_one = np.nextafter(np.ones_like(a), np.zeros_like(a)).astype("f8")
    fraction = np.where(np.isinf(wide) | (wide == 0), np.copysign(0, wide), np.minimum(wide % 1, below_one))
    floats = [x.astype(a.dtype) for x in (mantissa, *np.modf(wide), fraction, np.floor(wide))]
    return [ilogb, floats[0], exponent, *floats[1:]]


@pytest.mark.parametrize(
    ("dtype", "lanes"), [("float16", 1), ("bfloat16", 2), ("float32", 4), ("float64", 1)]
)
def test_ilogb_frexp_modf_and_fract(queue, dtype, lanes):
    data = cases.inputs(ir.as_dtype(dtype))[0]
    build = ir.Builder("parts", local_size=1)
    start = build.global_id(0) * lanes
    a = build.buffer("x", dtype).load(start, lanes)
    for value in (ir.ilogb(a), *ir.frexp(a), *ir.modf(a), *ir.fract(a)):
        build.buffer("out", value.dtype)[start] = value
    with np.errstate(all="ignore"):
        expected = answers(data)
    got = checked(queue, build.finish(), len(data) // lanes, 1, data, *map(np.zeros_like, expected))
    assert_same(got[1:], expected)
