"""A loop that NumPy runs in flat memory stays within a dozen of its arrays."""

import gc
import operator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp

STEPS = 40


def logging(result, *, in_place):
    def loop(np, host):
        u, history = np.array(host), []
        for _ in range(STEPS):
            if in_place:
                u *= 0.99
            else:
                u = u * 0.99
            history.append(result(u))
        return history

    return loop


def accumulating(np, host):
    total = 0
    for step in range(STEPS):
        total = total + np.asarray(host + step)
    return [total]


def summing_products(np, host):
    total, w = 0, np.asarray(host)
    for step in range(STEPS):
        x = np.asarray(host + step)
        total += (x @ w).sum()
    return [total]


def adding_products(np, host):
    total, w = 0, np.asarray(host)
    for _ in range(STEPS // 2):
        total = w @ w + total
    return [total]


def two_at_once(np, host):
    u, v, history = np.array(host), np.array(host), []
    for _ in range(STEPS):
        u *= 0.99
        v *= 0.98
        history += [u.sum(), v.sum()]
    return history


def beside_a_large_array(np, host):
    large = np.asarray(host.repeat(3)).sum()
    return [large, *LOOPS["sum"](np, host)]


def powers(is_logged):
    def loop(np, host):
        u, w, history = np.array(host), np.asarray(host / host.sum(1, keepdims=True)), []
        for _ in range(STEPS):
            u = u @ w
            history += [u.sum()] if is_logged else []
        return [*history, u]

    return loop


def checked_now_and_then(np, host):
    u, history = np.array(host), []
    for step in range(STEPS):
        u = u * 0.99
        history.append(u.sum())
        assert step % 5 or float(u[5, 5]) >= 0
    return history


LOOPS = {
    "sum": logging(lambda u: u.sum(), in_place=True),
    "element": logging(lambda u: u[5, 5], in_place=True),
    "thumbnail": logging(lambda u: u[::64, ::64].copy(), in_place=True),
    "mean of a view": logging(lambda u: u[1:].T.mean(), in_place=True),
    "sum, rebinding": logging(lambda u: u.sum(), in_place=False),
    "element, rebinding": logging(lambda u: u[5, 5], in_place=False),
    "uploads": accumulating,
    "products of uploads": summing_products,
    "sum of products": adding_products,
    "two at once": two_at_once,
    "beside a large array": beside_a_large_array,
    "powers": powers(False),
    "sums of powers": powers(True),
    "checked now and then": checked_now_and_then,
}


def square(side):
    return np.random.default_rng(0).random((side, side), "float32")


@pytest.fixture
def pool():
    """The pool keeps every block that it has handed out, so what it holds in the end is the peak."""
    gc.collect()
    pool = xp.get_pool()
    pool.trim()
    yield pool
    pool.limit = None


def assert_same(results, expected):
    for found, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4)


def scratch_of_a_product(pool, host):
    """On a CPU, that is as large as several small arrays."""
    x = xp.asarray(host)
    xp.evaluate(x @ x)
    return pool.trim() - host.nbytes


@pytest.mark.parametrize(
    ("name", "side"),
    [*((name, 128) for name in LOOPS), ("element", 64), ("element", 1024), ("uploads", 1024)],
)
def test_a_loop_stays_within_a_dozen_arrays(pool, name, side):
    host = square(side)
    before = pool.used_bytes + (scratch_of_a_product(pool, host) if name == "products of uploads" else 0)
    pool.trim()
    results = LOOPS[name](xp, host)
    xp.evaluate(*results)
    assert pool.used_bytes + pool.cached_bytes - before <= 12 * host.nbytes + 256 * len(results)
    assert_same(results, LOOPS[name](np, host))


def test_loops_in_threads_share_the_budget(pool):
    host, before = square(128), pool.used_bytes
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(lambda _: LOOPS["sum"](xp, host), range(3)))
    assert pool.used_bytes + pool.cached_bytes - before <= 3 * 6 * host.nbytes
    for results in found:
        assert_same(results, LOOPS["sum"](np, host))


ALLOCATIONS = {
    "plan": lambda x, host: x * 0.99,
    "upload": lambda x, host: xp.asarray(host * np.float32(0.99)),
    "empty": lambda x, host: xp.multiply(x, 0.99, out=xp.empty_like(x)),
    "write": lambda x, host: operator.imul(x, 0.99),
}


@pytest.mark.parametrize("name", ALLOCATIONS)
def test_pending_work_gives_up_its_arrays_before_memory_runs_out(pool, name):
    host = square(128)
    x, total = xp.asarray(host), xp.asarray(host).sum()
    first = x[5, 5]
    pool.limit = pool.used_bytes + host.nbytes // 2
    assert_same([ALLOCATIONS[name](x, host), total, first], [host * 0.99, host.sum(), host[5, 5]])


def test_an_expression_whose_inputs_were_dropped_keeps_its_fusion():
    def product(*factors):
        return (factors[0] * factors[1] + factors[2] * factors[3]) * (factors[4] - factors[5] / factors[6])

    hosts, before = [square(128) + step for step in range(7)], cl.stats().launches
    result = product(*map(xp.asarray, hosts)) + 1
    np.testing.assert_allclose(result, product(*hosts) + 1, rtol=1e-5)
    assert cl.stats().launches == before + 1


def test_a_large_broadcast_is_not_stored_to_free_its_small_inputs(pool):
    hosts, before = [np.full(4096, step, "float32") for step in range(12)], pool.used_bytes
    tables = [xp.asarray(host)[:, None] * xp.asarray(host) for host in hosts]
    assert pool.used_bytes + pool.cached_bytes - before <= 24 * hosts[0].nbytes
    assert float(tables[3][5, 5]) == 9


def test_a_reused_intermediate_is_computed_again_if_there_is_no_room_to_store_it(pool):
    host = square(128)
    x = xp.asarray(host)
    shared = x * 0.99
    xp.evaluate(shared.sum())
    pool.limit = pool.used_bytes + host.nbytes // 2
    assert_same([shared.sum()], [(host * 0.99).sum()])


def test_small_results_are_evaluated_before_arrays_fill_the_pool_exactly(pool):
    host = square(256)
    pool.limit = pool.used_bytes + 3 * host.nbytes
    assert_same(LOOPS["element"](xp, host), LOOPS["element"](np, host))
