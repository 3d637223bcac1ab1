"""Sorts of which a graph reads only a few ranks."""

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore.schedule.graph import Edge, Graph, Node
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Plan
from tests.schedule.by_hand import CPU, GPU, SMALL_GPU, Case, on_device
from tests.schedule.test_sort import awkward

LONG = 40_003


def sliced(machine, x, start, stop, positions, descending):
    """A plan for a copy of some ranks of the rows of `x`."""
    (rows, length), dtype = x.shape, "int64" if positions else x.dtype.name
    nodes = (
        Node("buffer", x.dtype.name),
        Node(
            "argsort" if positions else "sort", dtype, x.shape, (Edge(0, (length, 1)),), attribute=descending
        ),
        Node("cast", dtype, (rows, stop - start), (Edge(1, (length, 1), start),)),
    )
    plan = Plan(Graph(nodes, (2,)), machine)
    schedule(plan)
    assert 1 not in plan.allocations
    return Case(plan, {0: x.reshape(-1)}, {}, 2)


def check(got, x, start, stop, positions, descending):
    order = np.argsort((~x if x.dtype.kind in "iu" else -x) if descending else x, kind="stable")[
        :, start:stop
    ]
    expected = order if positions else np.take_along_axis(x, order, 1)
    assert got.tobytes() == expected.tobytes(), (
        f"{x.dtype} {x.shape} {start}:{stop} {positions=} {descending=}"
    )


def jobs_for(x):
    n = x.shape[1]
    spans = [
        (0, 10),
        (3, 4),
        (n - 1, n),
        (n - n // 130, n - 2),
        (n // 2 - 1, n // 2 + 1),
        (n - n // 9, n - n // 9 + 1),
    ]
    return [
        (x, *span, positions, descending)
        for span in spans
        for positions, descending in [(0, 0), (1, 0), (0, 1), (1, 1)]
    ]


@pytest.mark.parametrize(
    "dtype", ["float32", *(pytest.param(each, marks=pytest.mark.thorough) for each in ("int8", "float64"))]
)
@pytest.mark.parametrize("machine", [CPU, GPU], ids=["cpu", "gpu"])
def test_selected_ranks_have_the_bits_and_the_order_of_a_stable_sort(queue, machine, dtype):
    rising = np.arange(LONG) // 400  # Its wanted ranks include the elements after the last whole block.
    zeros = np.random.default_rng(0).choice([0.0, -0.0], LONG)
    others = np.stack([rising, -rising, zeros, np.arange(LONG) == LONG - 2]).astype(dtype)
    jobs = jobs_for(np.concatenate([awkward(dtype, 2, LONG), others]))
    for got, job in zip(on_device(queue, [sliced(machine, *job) for job in jobs]), jobs, strict=True):
        check(got, *job)


@pytest.mark.parametrize("span", [(0, 2), (4195, 4201), (2000, 2001)])
def test_no_access_strays_or_races(span):
    job = awkward("float16", 1, 4201), *span, True, False
    check(sliced(SMALL_GPU, *job).interpreted(), *job)


def kernels_of(*arrays):
    with cl.profile(quiet=True) as found:
        xp.evaluate(*arrays)
        xp.synchronize()
    return " ".join(launch.name for launch in found.launches)


@pytest.mark.parametrize(
    ("selects", "read"),
    [
        (True, lambda m, a: m.sort(m.partition(a, 10, axis=1)[:, :10])),
        (True, lambda m, a: m.sort(a)[::-1, :-9:-2] + 1),
        (True, lambda m, a: (lambda s: s[1:, 3] - s[0, 7:9])(m.sort(a))),
        (True, lambda m, a: m.argsort(a.T, axis=0, stable=True)[2:5, 1:].copy()),
        (True, lambda m, a: m.sort(a.T, axis=0)[-1].copy()),
        (True, lambda m, a: m.partition(a, 20_000)[:, 20_000].copy()),
        (False, lambda m, a: (lambda s: s[:, 0] - s[:, -1])(m.sort(a))),
        (False, lambda m, a: m.sort(a).reshape(-1)[a.shape[1] - 2 : a.shape[1] + 2].copy()),
        (False, lambda m, a: m.sort(a).reshape(-1)[:: a.shape[1] - 1].copy()),
        (False, lambda m, a: m.sort(a[0])[m.asarray([30_000, 1])]),
    ],
)
def test_a_narrow_slice_is_selected(selects, read):
    for length in (LONG, LONG + 1000):  # The second takes the plan of the first, with other sizes.
        host = np.random.default_rng(0).integers(5000, size=(3, length)).astype("float32")
        found = read(xp, xp.asarray(host))
        assert ("reduce_blocks" in kernels_of(found)) == selects
        np.testing.assert_array_equal(xp.to_numpy(found), read(np, host))


def test_a_second_slice_sorts_once_for_all_that_follow():
    host = np.random.default_rng(0).standard_normal(LONG, "float32")
    a = xp.asarray(host)
    ordered = xp.sort(a)
    parts = [ordered[start : start + 3].copy() for start in (0, 5, 9)]
    first, second, third = (kernels_of(part) for part in parts)
    assert "reduce_blocks" in first
    assert "reduce_blocks" not in second
    assert len(third.split()) <= 1
    np.testing.assert_array_equal(
        [xp.to_numpy(part) for part in parts], np.sort(host)[np.c_[[0, 5, 9]] + range(3)]
    )


def test_a_sort_that_was_selected_from_keeps_its_value_when_its_input_changes():
    host = np.random.default_rng(0).standard_normal(LONG, "float32")
    a = xp.asarray(host)
    ordered = xp.partition(a, 3)
    assert "reduce_blocks" in kernels_of(ordered[:3] * 2)
    a[::2] = 0
    np.testing.assert_array_equal(xp.to_numpy(ordered), np.sort(host))


def test_top_k_selects_its_values_and_its_indices():
    host = np.random.default_rng(0).integers(5000, size=LONG).astype("float32")
    order = np.argsort(-host, kind="stable")[:20]
    for found, expected in zip(xp.top_k(xp.asarray(host), 20), (host[order], order), strict=True):
        assert "reduce_blocks" in kernels_of(found)
        np.testing.assert_array_equal(xp.to_numpy(found), expected)
