"""When work runs, and how many kernels and builds it takes."""

import functools
import sys

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore.array.core.chains import Chains
from clcore.array.core.primitives import graphs_of
from tests.array.comparing import launches

RANDOM = np.random.default_rng(0)


def softmax(np, x):
    e = np.exp(x - np.max(x, axis=1, keepdims=True))
    return e / np.sum(e, axis=1, keepdims=True)


def layer_norm(np, x):
    mean = x.mean(axis=-1, keepdims=True)
    variance = ((x - mean) ** 2).mean(axis=-1, keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-5) * x[0] + x[1]


ONE_LAUNCH = {
    "chain": lambda np, x: (x * x[::-1] + x) * 2 - np.exp(-x),
    "stencil": lambda np, x: x[2:, 1:-1] + x[:-2, 1:-1] + x[1:-1, 2:] + x[1:-1, :-2] - 4 * x[1:-1, 1:-1],
    "stencil of a pending array": lambda np, x: (y := x * 2)[1:] - y[:-1],
    "views of a pending array": lambda np, x: (x + 1).T[::-1, 3:].reshape(10, 10, -1)[None] * 3,
    "pad": lambda np, x: np.pad(x, ((1, 2), (3, 0))) + 1,
    "pairwise distances": lambda np, x: ((x[:, None] - x[None, :7]) ** 2).sum(-1),
    "softmax": softmax,
    "layer norm": layer_norm,
}


@pytest.mark.parametrize("name", ONE_LAUNCH)
def test_expression_waits_and_then_takes_one_launch(name):
    host = RANDOM.random((300, 100), "float32")
    x, results = xp.asarray(host), []
    assert launches(lambda: results.append(ONE_LAUNCH[name](xp, x))) == 0
    assert xp.explain(results[0], source=False).startswith("1 launch\n")
    assert launches(lambda: xp.evaluate(results[0])) == 1
    assert launches(lambda: np.asarray(results[0])) == 0
    np.testing.assert_allclose(results[0], ONE_LAUNCH[name](np, host), rtol=2e-5, atol=2e-6)


def test_pairwise_distances_do_not_store_the_differences():
    x, centers = (
        xp.asarray(RANDOM.random((2000, 64), "float32")),
        xp.asarray(RANDOM.random((50, 64), "float32")),
    )
    pool = xp.get_pool()
    pool.trim()
    before = pool.used_bytes
    distances = ((x[:, None] - centers[None]) ** 2).sum(-1)
    xp.evaluate(distances)
    assert pool.used_bytes + pool.cached_bytes - before < 2 * distances.nbytes


def test_new_scalars_lengths_and_offsets_build_nothing():
    host = RANDOM.random(5000, "float32")
    x = xp.asarray(host)

    def step(start, length, scale):
        part = slice(start, start + length)
        np.testing.assert_array_equal(x[part] * scale + 1, host[part] * scale + 1)
        np.testing.assert_allclose((x[part] * scale).sum(), (host[part] * scale).sum(), rtol=1e-5)

    for start in range(4):  # A GPU has a kernel for aligned starts, and another for the rest.
        step(start, 1000 + start, 0.5)
        step(start, 1200, 0.5)
    builds = cl.stats().builds
    for length in range(1010, 1500, 7):
        step(length % 97, length, length / 3)
    assert cl.stats().builds == builds


def test_a_cached_op_runs_no_python():
    u = xp.asarray(np.ones(64, "float32"))
    xp.evaluate((u * u + u) * 2)
    calls = []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        xp.evaluate((u * u + u) * 3)
    finally:
        sys.setprofile(None)
    assert calls == []


@pytest.mark.device_only
def test_an_intermediate_is_inlined_once_and_stored_when_needed_again():
    x = xp.asarray(np.arange(100, dtype="float32"))
    shared = xp.sqrt(x)
    xp.evaluate(shared + 1)
    assert xp.explain(shared).startswith("1 launch")
    xp.evaluate(shared * 2)
    assert xp.explain(shared) == "0 launches"
    np.testing.assert_array_equal(shared, np.sqrt(np.arange(100, dtype="float32")))


@pytest.mark.device_only
def test_explain_shows_source_and_runs_nothing():
    y = xp.asarray(np.ones(10, "float32")) + 1
    before = cl.stats()
    assert "kernel void" in xp.explain(y)
    assert (cl.stats().launches, cl.stats().builds) == (before.launches, before.builds)


def test_eager_mode_runs_each_op_at_once():
    x = xp.asarray(np.ones(10, "float32"))
    with xp.eager():
        assert launches(lambda: (x + 1) + 1) == 2
    assert launches(lambda: (x + 1) + 1) == 0


def test_a_thousand_operands_are_split_into_kernels():
    total = sum(xp.asarray(np.ones(4, "float32")) for _ in range(1000))
    np.testing.assert_array_equal(total, [1000] * 4)


def test_a_long_chain_needs_no_recursion_and_a_shared_one_stays_small():
    x = xp.asarray(np.zeros(4, "int32"))
    for _ in range(20_000):
        x = x + 1
    np.testing.assert_array_equal(x, [20_000] * 4)
    for _ in range(40):
        x = x ^ (x + x)
    expected = np.full(4, 20_000, "int32")
    for _ in range(40):
        expected = expected ^ (expected + expected)
    assert launches(lambda: np.testing.assert_array_equal(x, expected)) <= 2


@pytest.mark.device_only
def test_a_long_formula_is_cut_later_if_its_arrays_are_large():
    def formula(x):
        for _ in range(25):
            x = x * 3 + 1
        return x

    small, large = (xp.asarray(np.ones(size, "int32")) for size in (4, 1 << 20))
    assert launches(lambda: formula(small)) == 1
    assert launches(lambda: np.testing.assert_array_equal(formula(large), formula(np.ones(1, "i4"))[0])) == 1
    assert launches(lambda: functools.reduce(lambda x, _: formula(x), range(20), large)) == 0


@pytest.mark.device_only
def test_a_long_loop_keeps_memory_flat(run_python):
    run_python("""
        import numpy as np, psutil, clcore as cl, clcore.array as xp

        def peak_kib():
            if psutil.WINDOWS:
                return psutil.Process().memory_info().peak_wset >> 10
            import resource
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        a, b = xp.asarray(np.zeros(4, "int32")), xp.asarray(np.zeros(4, "int32"))
        def steps(count):
            global a, b
            for _ in range(count):
                a += 1
                b = b + 2
            return np.asarray(a), np.asarray(b), peak_kib()
        *_, before = steps(10_000)
        first, second, after = steps(100_000)
        assert first.tolist() == [110_000] * 4 and second.tolist() == [220_000] * 4
        assert after - before < 30 << 10, (before, after)
        assert cl.stats().live["Buffer"] == 2 and cl.stats().live["Event"] == 0
    """)


def test_inputs_that_only_pending_work_holds_are_freed_within_a_budget(run_python):
    run_python("""
        import numpy as np, clcore.array as xp

        pool, total = xp.get_pool(), 0
        block = np.ones(4 << 20, "uint8")
        pool.limit = 16 * block.nbytes
        for _ in range(50):
            total = total + xp.asarray(block)
        assert (np.asarray(total) == 50).all()
    """)


@pytest.mark.device_only
def test_builds_level_off_as_a_chain_grows_and_its_bits_stay():
    hosts = list(
        RANDOM.random((200, 50), "float32") * 10 ** RANDOM.uniform(-3, 3, (200, 1)).astype("float32")
    )
    queue = cl.Queue(xp.get_queue().context)  # Its engine has seen no chains.
    arrays, builds = [xp.asarray(host, device=queue) for host in hosts], [cl.stats().builds]
    for count in range(1, 201):
        np.testing.assert_array_equal(sum(arrays[:count]), sum(hosts[:count]))
        builds.append(cl.stats().builds)
    assert builds[16] == builds[200] <= builds[0] + 14

    # A length that a program settles on is worth a kernel after all.
    for _ in range(5000):
        xp.evaluate(sum(arrays[:20]))
    assert launches(lambda: np.testing.assert_array_equal(sum(arrays[:20]), sum(hosts[:20]))) == 1


@pytest.mark.device_only
def test_a_chain_with_a_longer_step_is_cut_into_equal_pieces():
    def horner(x, degree):
        value = x
        for power in range(degree):
            value = abs(value * x) - power
        return value

    chains, x = Chains(), xp.asarray(np.ones(4, "float32"))
    found = [chains.cuts(graphs_of(horner(x, degree))[0][1]) for degree in [*range(1, 15), 6]]
    assert [len(cuts.numbers) if cuts else 0 for cuts in found] == [0] * 8 + [2] * 4 + [3, 3, 0]
    assert len(set(np.diff(found[13].numbers))) == 1
