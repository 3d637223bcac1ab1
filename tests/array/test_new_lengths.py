"""A new length reuses a plan: it gives NumPy's answer, and the same bits, without running the planner."""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore.array.core.engine import engine_for
from clcore.array.core.primitives import iota
from clcore.compiler.planner import Planner

RANDOM = np.random.default_rng(0)
VECTOR, MATRIX = RANDOM.random(6000, "float32"), RANDOM.random((200, 200), "float32")


def write(np, v, a, n):
    target = np.array(v)
    target[n : 3 * n : 2] = v[:n] * 2
    return target


def scatter(np, v, a, n):
    target = np.array(v)
    target[: 2 * n][np.arange(n) * 2] = v[:n]
    return target


PROGRAMS = {
    "map": lambda np, v, a, n: v[:n] * 2,
    "strides and offsets": lambda np, v, a, n: (
        (v[: 4 * n].reshape(4, n) + 1)[1:, n // 2 :] * v[::n][:3, None]
    ),
    "sum": lambda np, v, a, n: v[:n].sum(),
    "column means": lambda np, v, a, n: a[:n, :n].mean(0),
    "dot": lambda np, v, a, n: v[:n] @ v[1 : n + 1],
    "matvec": lambda np, v, a, n: a[:n, :n] @ v[:n],
    "matmul": lambda np, v, a, n: a[:n, :20] @ a[:20, :24],
    "cumsum": lambda np, v, a, n: v[:n].cumsum(),
    "write": write,
    "scatter": scatter,
}


@pytest.fixture
def planned(monkeypatch):
    """The graphs that the planner is run on."""
    graphs, real = [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda *given: graphs.append(given[1]) or real(*given))
    engine_for().forget_plans()
    return graphs


@pytest.mark.parametrize("name", PROGRAMS)
def test_new_lengths_need_no_planning_and_give_the_bits_of_a_fresh_plan(name, planned):
    program, v, a = PROGRAMS[name], xp.asarray(VECTOR), xp.asarray(MATRIX)
    for length in range(130, 200, 9):  # A GPU's matrix product has classes of size and of alignment.
        xp.evaluate(program(xp, v, a, length))
    planned.clear()
    results = {length: np.asarray(program(xp, v, a, length)) for length in range(131, 193)}
    assert not planned
    for length, result in results.items():
        np.testing.assert_allclose(result, program(np, VECTOR, MATRIX, length), rtol=1e-5)
        if length % 10 == 0:
            engine_for().forget_plans()
            np.testing.assert_array_equal(program(xp, v, a, length), result)


def test_a_cycle_through_more_lengths_than_the_cache_holds_plans_nothing(planned):
    v = xp.asarray(VECTOR)
    for _ in range(2):
        planned.clear()
        results = [v[:length] * 2 for length in range(1, 6000)]
        for result in results:
            xp.evaluate(result)
    assert not planned
    for result in results[::499]:
        np.testing.assert_array_equal(result, VECTOR[: result.size] * 2)


@pytest.mark.device_only
def test_a_profile_shows_the_bytes_of_each_length():
    v = xp.asarray(VECTOR)
    with cl.profile() as profile:
        for length in (1000, 2000, 1000):
            xp.evaluate(v[:length] * 2)
    assert [launch.nbytes for launch in profile.launches] == [8000, 16000, 8000]


def test_sizes_too_large_for_the_formulas_are_planned_on_their_own():
    for step in (1 << 20, (1 << 62) + 5, (1 << 62) + 6, 1 << 21):
        assert iota(engine_for(), (2,), (step,)).tolist() == [0, step]
