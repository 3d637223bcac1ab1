"""Users' functions of scalars, written in op IR as the front end would give them."""

import numpy as np

from clcore import ir
from clcore.ir.dtypes import part_dtype, part_dtypes
from clcore.schedule.math import elements
from clcore.schedule.math.functions import Function


def function_of(write, *inputs, name=None):
    """The function that `write(build, *elements)` emits."""
    build, inputs = ir.Builder(name or write.__name__), tuple(np.dtype(each).name for each in inputs)
    operands = [elements.join([build.scalar("x", part) for part in part_dtypes(each)]) for each in inputs]
    parts = elements.parts(write(build, *operands))
    result = str(parts[0].dtype) if len(parts) == 1 else f"complex{2 * parts[0].dtype.bits}"
    out = build.buffer("result", part_dtype(result))
    for at, part in enumerate(parts):
        out[at] = part
    return Function(build.finish(), inputs, result)


def escape(build, c, limit):
    z, found = [build.variable(0, c.re.dtype, name="z") for _ in c], build.variable(limit, name="found")
    with build.loop(limit) as n:
        square = elements.apply("square", [elements.join([part.value for part in z])])
        z[0].value, z[1].value = elements.apply("add", [square, c])
        with build.when(ir.hypot(z[0].value, z[1].value) > 2):
            found.value = n
            build.break_if(True)
    return found.value


def collatz(build, start):
    """It never ends for 0, which is what a kernel reads past the end of an array."""
    n, steps = build.variable(start), build.variable(0, start.dtype)
    with build.forever():
        build.break_if(n.value == 1)
        with build.when(n.value & 1 == 1):
            n.value = 3 * n.value + 1
        with build.otherwise():
            n.value = n.value >> 1
        steps.value += 1
    return steps.value


def compose(build, f, g):
    """Maps x -> a * x + b modulo 2 ** 16, each packed into a uint32: f and then g. The identity is 1 << 16.

    With odd factors they form a group, so any element that is lost, repeated or out of order shows.
    """
    return (f >> 16) * (g >> 16) << 16 | ((g >> 16) * f + g) & 0xFFFF


def maps(*shape):
    return np.random.default_rng(shape).integers(1 << 32, size=shape, dtype="uint32") | 1 << 16


def composed(x, axis):
    """The running results of `compose`, by doubling."""
    x = np.moveaxis(x, axis, 0).copy()
    for step in (1 << power for power in range(len(x).bit_length())):
        x[step:] = compose(None, x[:-step], x[step:])
    return np.moveaxis(x, 0, axis)
