"""Writes, joins, stencils and long formulas take few launches, and give NumPy's answers."""

import itertools

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from tests.array.comparing import INPUTS, agree, launches, narrowed

pytestmark = pytest.mark.device_only

ONE_LAUNCH = """
    m[:, 2] = m[:, 1] * 2 + m[:, 0]; m
    m[1, 1:] += 2 * m[0, 1:]; m
    m[:, -1] = m[:, -2]; m
    v[::2] = v[1:2] * 3; v
    v[1:] += v[1:] * w[1:] * 2; v
    m[:, 1] = m[:, 1] * 2 - m[:, 0]; m
    np.stack([v, w * 2, v[::-1]], axis=1)
    np.concatenate([m, m + 1])
    np.concatenate([v[2:], w * 2, v[:1]])
    np.hstack([m, m[:, :1] + 1, m[::-1, 1:]])
    np.array([v[0] * 2, w[1]])
    np.roll(m, 2, axis=1)
    np.pad(m, 1, "wrap")
    np.pad(m, 2)
""".strip().split("\n    ")


@pytest.mark.parametrize("line", ONE_LAUNCH)
def test_one_launch(line):
    names = {"np": xp} | {name: xp.asarray(narrowed(INPUTS[name])) for name in "vwm"}
    statements, _, expression = line.rpartition("; ")
    assert launches(lambda: (exec(statements, names), xp.evaluate(eval(expression, names)))) == 1


def test_those_lines_give_numpy_s_answers():
    agree(ONE_LAUNCH)


def test_an_operand_that_shares_a_write_s_kernel_keeps_the_old_values():
    agree("""
        x = v[1:] * 2; v[1:] += x; v, x
        x = v[1:] * 2; y = x + 1; v[1:] += y; v, x, y
        x = v[1:] * 2; y = v[1:] + 1; v[1:] += x; v, x, y
        x = v[1:] * 2; v[1:] += x[::-1]; v, x
        v[1:] += (v[1:] * 2)[::-1] + 1; v
        v[1:] += v[1:] * v[:-1]; v
        v[1:] -= v[1:] * v[1:].max(); v
    """)


@pytest.mark.thorough
def test_a_write_evaluates_every_reader_of_its_elements_and_few_others():
    random, host = np.random.default_rng(0), np.arange(120, dtype="int32").reshape(4, 5, 6)

    def key():
        ends = [sorted(random.choice(extent + 1, 2, replace=False).tolist()) for extent in host.shape]
        return tuple(slice(low, high, int(random.choice([1, 1, 2]))) for low, high in ends)

    apart = spared = 0
    for _ in range(400):
        x, read, written = xp.asarray(host), key(), key()
        reader = x[read].T[::-1] + 1
        x[written] = -1
        if np.shares_memory(host[read], host[written]):
            np.testing.assert_array_equal(reader, host[read].T[::-1] + 1)
        else:
            apart, spared = apart + 1, spared + reader._is_pending
    assert spared > 0.9 * apart > 200


def test_many_pieces_are_stacked_a_few_to_a_kernel():
    hosts = [np.arange(3, dtype="int32") + step for step in range(40)]
    pieces = list(map(xp.asarray, hosts))
    assert launches(lambda: np.testing.assert_array_equal(xp.stack(pieces[:16]), hosts[:16])) == 2
    np.testing.assert_array_equal(xp.stack(pieces), hosts)


def test_pieces_of_any_lengths_share_one_kernel():
    host, random = np.arange(40, dtype="int32"), np.random.default_rng(0)
    x, builds = xp.asarray(host), cl.stats().builds
    for _ in range(20):
        keys = [slice(10 * at, 10 * at + int(random.integers(2, 6))) for at in range(4)] + [slice(33, 40)]
        expected = np.concatenate([host[key] for key in keys])
        np.testing.assert_array_equal(xp.concatenate([x[key] for key in keys]), expected)
    assert cl.stats().builds <= builds + 1


def test_pieces_may_be_on_either_side_and_of_any_size():
    with xp.device_only(False):
        large, small = np.arange(1 << 19, dtype="int32"), np.arange(3, dtype="int8")
        x, y = xp.asarray(large), xp.asarray(small)
        np.testing.assert_array_equal(xp.hstack([y, x, x[:0], x[:5]]), np.hstack([small, large, large[:5]]))
        np.testing.assert_array_equal(xp.hstack([y, x[7:9], y, x.max()]), [*small, 7, 8, *small, large[-1]])
        assert launches(lambda: xp.hstack([y, y[1:]]).tolist()) == 0


def formula(x, y, count):
    """Ops in an order that never repeats."""
    for choice in np.random.default_rng(0).integers(4, size=count):
        x = [np.add, np.bitwise_xor, np.subtract, np.multiply][choice](x, y)
    return x


def test_a_formula_of_a_thousand_ops_is_one_kernel():
    x, y = np.arange(50, dtype="int32"), np.arange(1, 101, 2, dtype="int32")
    ours, expected = (xp.asarray(x), xp.asarray(y)), formula(x, y, 1000)
    assert launches(lambda: np.testing.assert_array_equal(formula(*ours, 1000), expected)) == 1


@pytest.mark.thorough
def test_a_longer_formula_is_cut_and_one_with_many_scalars_fits_the_arguments():
    x, y = np.arange(50, dtype="int32"), np.arange(1, 101, 2, dtype="int32")
    ours, expected = (xp.asarray(x), xp.asarray(y)), formula(x, y, 3000)
    assert launches(lambda: np.testing.assert_array_equal(formula(*ours, 3000), expected)) == 3
    np.testing.assert_array_equal(formula(ours[0], 3, 1000), formula(x, 3, 1000))


@pytest.mark.thorough
def test_a_loop_is_cut_into_pieces_that_share_a_few_kernels():
    def loop(x, y, steps):
        for _ in itertools.repeat(None, steps):
            x = formula(x, y, 5)
        return x

    x, y = np.arange(50, dtype="int32"), np.arange(1, 101, 2, dtype="int32")
    builds = cl.stats().builds
    np.testing.assert_array_equal(loop(xp.asarray(x), xp.asarray(y), 1000), loop(x, y, 1000))
    assert cl.stats().builds <= builds + 8


def test_a_costly_value_that_is_written_twice_is_computed_once():
    host = np.arange(300 * 400, dtype="int32").reshape(300, 400) % 7
    m, out = xp.asarray(host), xp.asarray(np.zeros((2, 300), "int32"))
    with cl.profile(quiet=True) as profile:
        out[0] = out[1] = m @ m[0] + 1
    assert sum(launch.nbytes for launch in profile.launches) < 1.1 * host.nbytes
    np.testing.assert_array_equal(out, [host @ host[0] + 1] * 2)
