"""A vectorized function as a ufunc, with bodies that are written in op IR."""

import pickle

import numpy as np
import pytest

import clcore.array as xp
from clcore import ir
from clcore.lang.ufunc import Vectorized
from clcore.schedule.math import elements
from tests.array.comparing import launches
from tests.schedule import functions
from tests.schedule.functions import composed, function_of, maps


def vectorized(write, nin, identity=None, dtypes=None, is_current=lambda: True):
    """Unless `dtypes` gives them, the inputs have the dtype that the operands promote to."""

    def specialize(kinds, engine):
        made.kinds.append(kinds)
        common = np.result_type(*[kind(0) if isinstance(kind, type) else kind for kind in kinds])
        return function_of(write, *dtypes or [common] * nin), is_current

    made = Vectorized(write, nin, specialize, identity)
    made.kinds = []
    return made


def _blend(build, a, b, t):
    """Between a and b."""
    return a + (b - a) * t


blend = vectorized(_blend, 3)
blend.__qualname__ = "blend"
escape = vectorized(functions.escape, 2, dtypes=["complex64", "int32"])
collatz = vectorized(functions.collatz, 1)
compose = vectorized(functions.compose, 2, identity=1 << 16)
norm = vectorized(lambda build, a, b: ir.hypot(a.astype("float32"), b.astype("float32")), 2, identity=0.0)


def equal(found, expected):
    assert type(found) is xp.Array
    np.testing.assert_array_equal(xp.to_numpy(found), expected, strict=True)


def steps_of(numbers):
    n, steps = numbers.copy(), np.zeros_like(numbers)
    while (going := n > 1).any():
        n, steps = np.where(going, np.where(n & 1, 3 * n + 1, n >> 1), n), steps + going
    return steps


def test_a_loop_with_an_early_exit_fuses_into_a_reduction():
    c = (np.arange(-64, 37) / 32 + 1j * np.arange(-33, 34)[:, None] / 32).astype("complex64")
    z, expected = np.zeros_like(c), np.full(c.shape, 6, "int32")
    for n in range(6):
        z = np.where(expected == 6, z * z + c, 0)
        expected[abs(z) > 2] = n
    counts, inside = escape(c, 6), (escape(c, 6) == 6).sum(axis=1)
    assert xp.explain(inside, source=False).startswith("1 launch")
    assert " escape " in xp.explain(inside, source=False)
    equal(inside, (expected == 6).sum(axis=1))
    equal(counts, expected)
    assert "escape(" in escape.source
    assert "found" in escape.source


@pytest.mark.parametrize("schedules", [None, "gpu_schedules"])
def test_a_loop_runs_only_for_the_elements_that_it_is_given(schedules, request):
    schedules and request.getfixturevalue(schedules)
    host = np.arange(1037, dtype="int32") % 50
    x, expected = xp.asarray(host), steps_of(host)
    found = collatz(x, where=x > 0), collatz(x[x > 0]).max(), collatz(x + 1).reshape(17, 61).max(axis=1)
    equal(found[0], expected)
    equal(found[1], expected.max())
    equal(found[2], steps_of(host + 1).reshape(17, 61).max(axis=1))


@pytest.mark.device_only
def test_it_is_an_epilogue_and_the_operand_of_a_scan():
    a, b = (np.arange(size, dtype="float32").reshape(-1, 37) % 3 for size in (45 * 37, 39 * 37))
    product, sums = (
        collatz((xp.asarray(a) @ xp.asarray(b).T).astype("int32") + 1),
        xp.cumsum(blend(a, 1, 2), 1),
    )
    assert "map" not in xp.explain(product, sums, source=False)
    equal(product, steps_of((a @ b.T).astype("int32") + 1))
    equal(sums, np.cumsum(2 - a, 1))


def test_a_loop_is_spread_over_threads_and_computed_once():
    counts = collatz(xp.arange(1, 20_000))
    assert "over (1, 1)" not in xp.explain(counts, source=False)
    assert xp.explain(counts[:, None] * xp.arange(500), source=False).startswith("2 launches")


def test_operands_and_options():
    a, t = np.arange(6, dtype="float32").reshape(2, 3), np.float32([0.5, 2, -1])
    x, out = xp.asarray(a), xp.full((2, 3), 7, "float32")
    for _ in range(2):  # The second call takes the compiled path.
        equal(blend(x, 1, xp.asarray(t)), _blend(None, a, 1, t))
        equal(blend(np.float32(2), x[:, :1], x[0]), _blend(None, 2, a[:, :1], a[0]))
        with pytest.raises(ValueError, match="could not be broadcast"):
            blend(x, 1, x[:, 0])
    equal(blend(a, 1, list(t)), _blend(None, a, 1, t))
    equal(blend(1, 3, 2), np.int64(5))
    assert blend(x, 1, t, out=out, where=t > 0) is out
    equal(out, np.where(t > 0, _blend(None, a, 1, t), 7))
    assert blend(x, 1, t, out) is out
    equal(out, _blend(None, a, 1, t))
    equal(blend(np.int8([100]), 0, np.int8(-2), dtype="int32"), np.int32([300]))
    assert blend(x[:0], 1, t).shape == (0, 3)
    equal(compose.outer(maps(3), maps(2)), functions.compose(None, maps(3)[:, None], maps(2)))
    for error, message, call in [
        (TypeError, "takes 3 operand", lambda: blend(x, 1)),
        (TypeError, "cannot cast", lambda: blend(x, 1, t, dtype="int32")),
        (TypeError, "cannot cast", lambda: blend(x, 1, t, out=xp.empty((2, 3), "int32"))),
        (TypeError, "mask", lambda: blend(x, 1, np.ma.array(t))),
        (TypeError, "unexpected keyword", lambda: blend(x, 1, t, axis=0)),
        (OverflowError, "300", lambda: [blend(x.astype("int8"), 1, number) for number in (3, 300)]),
        (ValueError, "needs an identity", lambda: escape.reduce(x)),
        (ValueError, "cannot hold", lambda: vectorized(lambda _, a, b: a + b, 2, 0.5).accumulate([1, 2])),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_it_is_specialized_once_for_each_kind_until_a_global_changes():
    scale, compiled = [2], []

    def scaled(build, x, y):
        compiled.append(scale[0])
        return x * scale[0] + y

    f, x = vectorized(scaled, 2, is_current=lambda: compiled[-1] == scale[0]), xp.ones(3, "int32")
    before, *_ = [f(x, other) for other in (1, 2, np.int64(1), True, np.True_, x, x)]
    assert [repr(second) for _, second in f.kinds] == [
        repr(kind) for kind in (int, np.dtype("int64"), bool, np.dtype(bool), x.dtype)
    ]
    scale[0] = 5
    equal(xp.stack([before, f(x, 1)]), np.int32([[3] * 3, [6] * 3]))


def test_it_stands_for_its_function():
    assert (blend.__name__, blend.__doc__, blend.nin, blend.nout) == ("_blend", "Between a and b.", 3, 1)
    assert blend.py_func is blend.__wrapped__ is _blend
    assert pickle.loads(pickle.dumps(blend)) is blend


def test_at_updates_in_order():
    expected, values, indices = maps(4), maps(9), np.array([1, 3, 1, 1, 0, 3, 1, 0, 0])
    a = xp.asarray(expected)
    compose.at(a, indices, values)
    for at, value in zip(indices, values[:, None], strict=True):
        expected[at] = functions.compose(None, expected[at, None], value)[0]
    equal(a, expected)


@pytest.mark.parametrize("schedules", [None, "gpu_schedules"])
@pytest.mark.parametrize(("shape", "axis"), [((300_007,), 0), ((70_001, 35), 0), ((3, 41, 7), 2)])
def test_elements_are_combined_in_order(shape, axis, schedules, request):
    schedules and request.getfixturevalue(schedules)
    host, length = maps(*shape), shape[axis]
    x, running = xp.asarray(host), composed(host, axis)
    starts = [length // 3, length - 1, 0, length - 2]
    found = compose.accumulate(x, axis), compose.reduce(x, axis), compose.reduceat(x, starts, axis)
    xp.evaluate(*found)
    equal(found[0], running)
    equal(found[1], running.take(-1, axis))
    bounds = zip(starts, [length - 1, length, length - 2, length], strict=True)
    pieces = [composed(host.take(range(*pair), axis), axis).take(-1, axis) for pair in bounds]
    equal(found[2], np.stack(pieces, axis))


def test_the_options_of_reduce():
    host = maps(3, 5, 4)
    x, mask, last = xp.asarray(host), host % 3 > 0, lambda each: composed(each, -1)[..., -1]
    found = compose.reduce(x, (2, 0), keepdims=True)
    equal(found, last(host.transpose(1, 0, 2).reshape(5, 12))[None, :, None])
    found = compose.reduce(x, None, where=mask, initial=5 << 16 | 9)
    equal(found, last(np.uint32([5 << 16 | 9, *host[mask]])))
    out = xp.empty((3, 4), "int64")
    assert compose.reduce(x[:, :0], 1, out=out) is out
    equal(out, np.full((3, 4), 1 << 16))


def test_the_running_dtype_and_the_first_element():
    x = xp.asarray(np.tile(np.int16([-3, 4, 12, 84]), 25))
    sizes = np.sqrt(np.cumsum(xp.to_numpy(x) ** 2.0))
    found = norm.accumulate(x)
    assert found.dtype == "float32"
    np.testing.assert_allclose(xp.to_numpy(found), [-3, *sizes[1:]], 1e-5)
    assert norm.reduce(x[:1]) == 3
    with pytest.raises(TypeError, match="cannot hold the elements"):
        vectorized(lambda build, a, b: (a > 0) | (b > 0), 2, identity=False).reduce(x)


def test_complex_work_fuses_into_a_reduction():
    product = vectorized(lambda build, a, b: elements.apply("multiply", [a, b]), 2, identity=1)
    turns = np.random.default_rng(0).integers(4, size=5003)
    found = product.reduce(xp.asarray(np.complex64([1, 1j, -1, -1j])[turns]) * 1j)
    assert "map" not in xp.explain(found, source=False)
    assert launches(lambda: xp.evaluate(found)) == 3
    assert found == 1j ** int((turns + 1).sum() % 4)
