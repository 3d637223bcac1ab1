"""The kernels of the decompositions have no races and stay within their memory, in the IR's interpreter."""

import math
from dataclasses import replace

import numpy as np
import pytest

from clcore import ir
from clcore.schedule.graph import Edge, Graph, Node
from clcore.schedule.kernels.decomposition import divide, householder, mail, methods, stacks, tridiagonal
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Machine, Plan
from tests.array.test_decompositions import assert_orthonormal, assert_small
from tests.array.test_linalg import matrix
from tests.schedule.reference import interpret_plan

GPU = Machine(is_gpu=True, compute_units=4, local_mem_size=2048, max_work_group_size=16)


@pytest.fixture(params=["a launch for each step", "teams that wait", "teams that never meet"])
def blocked(request, monkeypatch):
    """A machine on which tiny matrices take several panels, blocks, teams and levels."""
    for module, settings in {
        methods: {"SMALL_SIDE": 0, "PANEL": 8},
        householder: {"PANEL": 4, "_BLOCK": 8, "_LARGE": 400, "_HELD": (1, 1), "_BATCH": (1, 1)},
        tridiagonal: {"_TAIL": 8, "_SHAPES": ((2, 1, 0), (4, 1, 1))},
        divide: {"_SMALL_LEAF": 5},
        mail: {"_START_PATIENCE": 2, "_PATIENCE": 2},
    }.items():
        for name, value in settings.items():
            monkeypatch.setattr(module, name, value)
    if "never" in request.param:
        monkeypatch.setattr("clcore.ir.interpreter._ITEMS_AT_ONCE", 1)
    return replace(GPU, ptx=90 if "teams" in request.param else 0)


def planned(op, shape, dtype, results, machine):
    """The plan for one matrix, given the dtype and shape of each result."""
    nodes = [Node("buffer", dtype)]
    for number, (own_dtype, own) in enumerate(results):
        edge = Edge(0, (0,) * (len(own) + 1) + (shape[1], 1))
        nodes.append(Node(op, own_dtype, own, (edge,), (1, *shape), number))
    plan = Plan(Graph(tuple(nodes), tuple(range(1, len(nodes)))), machine)
    schedule(plan)
    return plan


def interpreted(machine, op, a, *results):
    plan = planned(op, a.shape, a.dtype.name, results, machine)
    found = interpret_plan(plan, {0: a.ravel()})
    return [found[number] for number in plan.graph.outputs]


def check_eigh(a, machine):
    values, vectors = interpreted(machine, "eigh", a, ("float32", a.shape[1:]), (a.dtype.name, a.shape))
    assert_orthonormal(vectors)
    assert_small(a @ vectors - vectors * values, a, len(a), a.dtype)


def check_svd(a, machine):
    dtype, n = a.dtype.name, a.shape[1]
    u, values, vh = interpreted(machine, "svd", a, (dtype, a.shape), ("float32", (n,)), (dtype, (n, n)))
    assert_orthonormal(u)
    assert_small(u * values @ vh - a, a, len(a), dtype)


def test_jacobi_s_methods_in_a_team(monkeypatch):
    monkeypatch.setattr(methods, "_TINY", 0)
    a = matrix(5, 5, dtype="complex64")
    check_eigh(a + a.conj().T, GPU)
    check_svd(a[:, :4].copy(), GPU)


def test_blocked_qr(blocked):
    a = matrix(37, 13, dtype="complex64")
    found = interpreted(blocked, "qr", a, ("complex64", (37, 13)), ("complex64", (13, 13)))
    for ours, theirs in zip(found, np.linalg.qr(a), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_blocked_eigh_with_deflation(blocked):
    q = np.linalg.qr(matrix(19, 19))[0]
    check_eigh((q * (np.arange(19) % 7) @ q.T).astype("float32"), blocked)


@pytest.mark.parametrize("blocked", ["teams that wait"], indirect=True)
def test_the_padding_has_more_rows_than_the_waiting_teams_hold(blocked, monkeypatch):
    """A stack leaves each matrix few teams, as do two compute units."""
    monkeypatch.setattr(methods, "PANEL", 16)
    a = matrix(5, 5, dtype="float32")
    check_eigh(a + a.T, replace(blocked, compute_units=2))


@pytest.mark.parametrize("blocked", ["a launch for each step"], indirect=True)
def test_blocked_svd(blocked):
    check_svd(matrix(6, 3, dtype="float32"), blocked)


@pytest.mark.parametrize("blocked", ["teams that wait"], indirect=True)
def test_a_message_that_never_comes_gives_nans(blocked, monkeypatch):
    monkeypatch.setattr(mail.Mail, "post", lambda *_: None)
    (q,) = interpreted(blocked, "qr", matrix(8, 4, dtype="float32"), ("float32", (8, 4)))
    (values,) = interpreted(blocked, "eigh", matrix(5, 5, dtype="float32"), ("float32", (5,)))
    assert np.isnan(q).all()
    assert np.isnan(values).all()


@pytest.mark.parametrize("blocked", ["teams that wait"], indirect=True)
def test_a_team_reads_no_message_after_its_last_post_of_a_step(blocked, monkeypatch):
    """The other teams are then free to overwrite it. The interpreter runs them in step, which hides that."""

    class Strict(mail.Mail):
        def __init__(self, team, *rest):
            super().__init__(team, *rest)
            self.is_watched = team.member == 3  # It posts the last row of each strip.
            self.unanswered = team.build.variable(99, "int64")

        def post(self, *arguments):
            super().post(*arguments)
            self.unanswered.value = 99

        def collect(self, step, wanted):
            is_lost = self.is_watched & (self.unanswered.value < step)
            self.unanswered.value = step
            return [ir.select(is_lost, math.nan, x) for x in super().collect(step, wanted)]

    monkeypatch.setattr(tridiagonal, "Mail", Strict)
    monkeypatch.setattr(tridiagonal, "_SHAPES", ((4, 1, 0),))
    a = matrix(19, 19, dtype="float32")
    (values,) = interpreted(blocked, "eigh", a, ("float32", (19,)))
    np.testing.assert_allclose(values, np.linalg.eigvalsh(a), atol=1e-4)


def test_the_kernels_do_not_depend_on_the_size():
    def own_kernels(n):
        results = ("float32", (2 * n, n)), ("float32", (n,)), ("float32", (n, n))
        plan = planned("svd", (2 * n, n), "float32", results, Machine(is_gpu=True, compute_units=24))
        assert len(plan.launches) < 6 * n + 200
        assert len({each.spec for each in plan.launches}) <= 36
        return {each.spec for each in plan.launches if isinstance(each.spec, stacks.MatrixKernel)}

    assert own_kernels(100) == own_kernels(257)
