"""A user's function gives in each lane of a vector what it gives for that element alone."""

import random

import numpy as np
import pytest

from clcore import ir
from clcore.compiler.recipes import _described
from clcore.schedule.graph import Node
from clcore.schedule.math.calls import call
from clcore.schedule.math.functions import guarded, has_loops, interpreted, measure
from tests.schedule.functions import collatz, compose, escape, function_of


def random_program(seed):
    """Nested branches, loops, blocks and breaks, in which some variables depend on one input or on none."""
    pick = random.Random(seed).choice

    def program(build, *inputs):
        variables = [build.variable(value, "int32") for value in (*inputs, 1, 2, 3)]

        def value(counters):
            a, b = (pick([each.value for each in variables[pick([0, 1, 2]) :]] + counters) for _ in range(2))
            return pick([a + b, a * 3 + 1, a ^ b >> 1, build.const(pick(range(9)), "int32")])

        def block(depth, counters, may_break):
            for _ in range(pick([1, 2, 3])):
                kinds = (
                    ["write"] * 2 + ["break"] * may_break + ["if", "if", "for", "once", "while"] * (depth < 3)
                )
                kind, condition = pick(kinds), value(counters) & 3 < pick([1, 2, 3])
                if kind == "write":
                    pick(variables).value = value(counters)
                elif kind == "break":
                    build.break_if(pick([condition, True]))
                elif kind == "if":
                    with build.when(condition):
                        block(depth + 1, counters, may_break)
                    if pick([True, False]):
                        with build.otherwise():
                            block(depth + 1, counters, may_break)
                elif kind == "for":
                    low, high, step = value(counters) & 1, value(counters) & 3, (value(counters) & 1) + 1
                    with build.loop(*pick([(high,), (low, high, step), (high, low, -2)])) as counter:
                        block(depth + 1, [*counters, counter], True)
                else:
                    fuel = build.variable(value(counters) & 3)
                    with build.forever():
                        block(depth + 1, counters, True)
                        fuel.value -= 1
                        build.break_if(True if kind == "once" else fuel.value < 0)

        for _ in range(2):
            block(0, [], False)
        return variables[0].value + pick(variables).value * 7 + pick(variables).value * 49

    return function_of(program, "int32", "int32")


def in_lanes(function, lanes, *inputs):
    """A kernel that calls a function on vectors of the arrays and on the scalars, and its result."""
    build = ir.Builder("lanes")
    at = build.global_id() * lanes
    values = [
        build.buffer("x", x.dtype).load(at, lanes) if x.ndim else build.scalar("s", x.dtype) for x in inputs
    ]
    build.buffer("out", function.result).store(at, call(build, function, values, is_gpu=False))
    kernel, out = build.finish(), np.zeros(max(x.size for x in inputs), function.result)
    ir.interpret(kernel, out.size // lanes, 1, *inputs, out)
    return kernel, out


def one_by_one(function, *inputs):
    return interpreted(Node("call", function.result, attribute=function), *inputs)


@pytest.mark.parametrize("seeds", [range(40), pytest.param(range(40, 1000), marks=pytest.mark.thorough)])
def test_random_control_flow(seeds):
    for seed in seeds:
        function, (x, y) = (
            random_program(seed),
            np.random.default_rng(seed).integers(99, size=(2, 16), dtype="i"),
        )
        y, lanes = y[0] if seed % 3 else y, (2, 4, 8, 16)[seed % 4]
        expected = one_by_one(function, x, y)
        np.testing.assert_array_equal(in_lanes(function, lanes, x, y)[1], expected, str(seed))
        if seed % 5 == 0:
            found = in_lanes(guarded(function), lanes, x > 40, x, y)[1]
            np.testing.assert_array_equal(found, np.where(x > 40, expected, 0), str(seed))


def test_a_counter_stops_at_the_end_of_its_dtype():
    def turns(build, start):
        count = build.variable(0, "int8")
        with build.loop(start, 127, 100):
            count.value += 1
        return count.value

    starts = np.array([-128, 0, 126, 127], "int8")
    assert in_lanes(function_of(turns, "int8"), 4, starts)[1].tolist() == [3, 2, 1, 0]


def test_loops_stay_counted_if_their_bounds_are_the_same_in_all_lanes():
    def nested(build, x, limit):
        outer, found = build.variable(0, "int32"), build.variable(x)
        with build.loop(limit) as counter:
            outer.value = counter
            with build.loop(outer.value):
                found.value += 1
            build.break_if(found.value > 5)
        return found.value

    kernel, out = in_lanes(function_of(nested, "int32", "int32"), 4, np.arange(0, 8, 2, "int32"), np.int32(9))
    assert out.tolist() == [6, 8, 7, 6]
    assert [op.code for op in kernel.ops if op.code in ("loop", "forever")] == ["loop", "loop"]


def test_only_real_loops_make_a_function_costly():
    def returns_early(build, x):
        with build.forever():
            build.break_if(x > 0)
            build.break_if(True)
        return x

    cheap, costly = function_of(returns_early, "int32"), function_of(escape, "complex64", "int64")
    assert measure(cheap)[0] < 8 < 1000 < measure(costly)[0]
    assert (has_loops(cheap), has_loops(costly)) == (False, True)


def test_a_recipe_holds_the_whole_function():
    first, second = (
        function_of(each, *["uint32"] * count, name="f") for each, count in ((collatz, 1), (compose, 2))
    )
    shifted = [function_of(lambda _, x, by=by: x + by, "float32", name="f") for by in (0.0, -0.0)]
    assert len({_described(each) for each in (first, second, *shifted)}) == 4
    assert _described(first) == _described(function_of(collatz, "uint32", name="f"))
