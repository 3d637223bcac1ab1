"""The kernels of the decompositions have no races and stay within their memory, in the IR's interpreter."""

import numpy as np
import pytest

from clcore.schedule.graph import Edge, Graph, Node
from clcore.schedule.kernels.decomposition import divide, householder, methods, stacks, tridiagonal
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Machine, Plan
from tests.array.test_decompositions import assert_orthonormal, assert_small
from tests.array.test_linalg import matrix
from tests.schedule.reference import interpret_plan

GPU = Machine(is_gpu=True, compute_units=4, local_mem_size=512, max_work_group_size=16)


@pytest.fixture
def blocked(monkeypatch):
    """Tiny matrices take several panels, teams and levels."""
    monkeypatch.setattr(methods, "SMALL_SIDE", 0)
    monkeypatch.setattr(householder, "PANEL", 4)
    monkeypatch.setattr(householder, "_ROWS_PER_ITEM", 1)
    monkeypatch.setattr(tridiagonal, "_TAIL", 4)
    monkeypatch.setattr(divide, "LEAF", 5)


def planned(op, shape, dtype, results, machine=GPU):
    """The plan for one matrix, given the dtype and shape of each result."""
    nodes = [Node("buffer", dtype)]
    for number, (own_dtype, own) in enumerate(results):
        edge = Edge(0, (0,) * (len(own) + 1) + (shape[1], 1))
        nodes.append(Node(op, own_dtype, own, (edge,), (1, *shape), number))
    plan = Plan(Graph(tuple(nodes), tuple(range(1, len(nodes)))), machine)
    schedule(plan)
    return plan


def interpreted(op, a, *results):
    plan = planned(op, a.shape, a.dtype.name, results)
    found = interpret_plan(plan, {0: a.ravel()})
    return [found[number] for number in plan.graph.outputs]


def check_eigh(a):
    values, vectors = interpreted("eigh", a, ("float32", a.shape[1:]), (a.dtype.name, a.shape))
    assert_orthonormal(vectors)
    assert_small(a @ vectors - vectors * values, a, len(a), a.dtype)


def check_svd(a):
    dtype, n = a.dtype.name, a.shape[1]
    u, values, vh = interpreted("svd", a, (dtype, a.shape), ("float32", (n,)), (dtype, (n, n)))
    assert_orthonormal(u)
    assert_small(u * values @ vh - a, a, len(a), dtype)


def test_jacobi_s_methods_in_a_team(monkeypatch):
    monkeypatch.setattr(methods, "_TINY", 0)
    a = matrix(5, 5, dtype="complex64")
    check_eigh(a + a.conj().T)
    check_svd(a[:, :4].copy())


def test_blocked_qr(blocked):
    a = matrix(11, 7, dtype="complex64")
    found = interpreted("qr", a, ("complex64", (11, 7)), ("complex64", (7, 7)))
    for ours, theirs in zip(found, np.linalg.qr(a), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_blocked_eigh_with_deflation(blocked):
    q = np.linalg.qr(matrix(19, 19))[0]
    check_eigh((q * (np.arange(19) % 7) @ q.T).astype("float32"))


def test_blocked_svd(blocked):
    check_svd(matrix(6, 3, dtype="float32"))


def test_the_kernels_do_not_depend_on_the_size():
    def own_kernels(n):
        results = ("float32", (2 * n, n)), ("float32", (n,)), ("float32", (n, n))
        plan = planned("svd", (2 * n, n), "float32", results, Machine(is_gpu=True, compute_units=24))
        assert len(plan.launches) < 6 * n + 200
        assert len({each.spec for each in plan.launches}) <= 36
        return {each.spec for each in plan.launches if isinstance(each.spec, stacks.MatrixKernel)}

    assert own_kernels(100) == own_kernels(257)
