"""A GPU's LU and Cholesky kernels have no races and stay within their memory, in the IR's interpreter and
under Oclgrind. The machines are so small that tiny matrices take several blocks, panels and work-groups."""

import dataclasses

import numpy as np
import pytest
import scipy.linalg

import clcore as cl
import clcore.array as xp
from clcore.array.core.engine import engine_for
from clcore.schedule.graph import Edge, Graph, Node
from clcore.schedule.kernels.factorization import FAILED
from clcore.schedule.kernels.factorization.lu import LuPanel
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Machine, Plan
from tests.array.test_linalg import check_factorisations, matrix, positive
from tests.oclgrind import findings
from tests.schedule.reference import interpret_plan

GPU = Machine(is_gpu=True, compute_units=1, local_mem_size=2048, max_work_group_size=8, registers=16)


def planned(op, n, dtype, machine=GPU):
    """The plan for all the results of "lu" or "cholesky", for one matrix."""
    if op == "lu":
        domain, edge, results = (n, n), Edge(0, (n, 1)), [(dtype, 2), ("int64", 1), ("int32", 0)]
    else:
        domain, edge, results = (n, n, n), Edge(0, (n, 0, 1)), [(dtype, 2), ("int32", 0)]
    nodes = [
        Node(op, own, domain[:rank], (edge,), domain[rank:], at) for at, (own, rank) in enumerate(results)
    ]
    plan = Plan(Graph((Node("buffer", dtype), *nodes), tuple(range(1, len(nodes) + 1))), machine)
    schedule(plan)
    return plan


def interpreted(op, a, machine=GPU):
    plan = planned(op, len(a), a.dtype.name, machine)
    found = interpret_plan(plan, {0: a.ravel()})
    return [found[number] for number in plan.graph.outputs]


def check_lu(a, machine=GPU):
    (factors, pivots, status), expected = interpreted("lu", a, machine), scipy.linalg.lu_factor(a)
    np.testing.assert_array_equal(pivots, expected[1])
    np.testing.assert_allclose(factors, expected[0], 0, 100 * len(a) * np.finfo(a.dtype).eps)
    assert status == np.count_nonzero(pivots != np.arange(len(a))) % 2


def test_lu_has_lapack_s_factors():
    check_lu(matrix(19, 19, dtype="complex64"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_of_equal_pivots_lu_takes_the_one_that_swaps_have_left_first(dtype):
    # Elimination is exact for this matrix, and has ties in most columns.
    check_lu(np.random.default_rng(0).permutation(scipy.linalg.hadamard(16, dtype)))


def test_the_last_bit_decides_a_pivot():
    a = matrix(10, 10)
    a[:, 0], a[9, 0] = 1, np.nextafter(-1, -2)
    check_lu(a)


@pytest.mark.thorough
def test_a_work_item_holds_more_rows_than_a_word_has_bits():
    check_lu(matrix(131, 131), dataclasses.replace(GPU, max_work_group_size=4))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_cholesky_reads_one_triangle(dtype):
    a = positive(19, 19, dtype=dtype)
    lower, status = interpreted("cholesky", np.where(np.tri(19), a, np.nan))
    np.testing.assert_allclose(lower, np.linalg.cholesky(a), 0, 1e-4)
    assert not status & FAILED


def test_a_large_gpu_factors_several_columns_in_each_launch_with_few_kernels():
    machine = Machine(
        is_gpu=True, compute_units=132, max_work_group_size=1024, local_mem_size=48 << 10, ptx=90
    )
    launches = planned("lu", 4000, "float64", machine).launches
    assert len(launches) < 4000 / 5
    assert len({launch.spec for launch in launches if isinstance(launch.spec, LuPanel)}) <= 5
    assert len(planned("cholesky", 4000, "float64", machine).launches) < 4000 / 20


@pytest.mark.oclgrind
def test_the_kernels_run_clean(tmp_path):
    assert findings(tmp_path, __name__) == ""


if __name__ == "__main__":
    print(cl.default_device().name)
    engine_for().planner.machine = GPU
    check_factorisations((2, 19, 19), "float32")
    check_factorisations((3, 3, 3), "float32")
    assert xp.allclose(xp.linalg.inv(xp.eye(3, dtype="float32") * 2), xp.eye(3) / 2)
