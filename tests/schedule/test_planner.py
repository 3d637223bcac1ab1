"""What is fused and what is stored. None of this needs a device."""

import dataclasses
import functools
import operator

import numpy as np
import pytest

from clcore import codegen
from clcore.schedule.graph import Edge, Graph, Node
from clcore.schedule.kernels.maps.tiles import TiledMap
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Plan
from tests.schedule import programs
from tests.schedule.programs import floats
from tests.schedule.reference import interpret_plan
from tests.schedule.traced import CPU, GPU, SMALL_GPU, Case

both = pytest.mark.parametrize("machine", [CPU, GPU], ids=["cpu", "gpu"])


def launches(machine, program, *hosts):
    return len(Case(machine, program, *hosts).plan.launches)


def stored(case):
    return [case.plan.graph.nodes[slot].op for slot in case.plan.allocations if slot < len(case.trace.nodes)]


@both
@pytest.mark.parametrize("shape", [(5, 7), (600, 520)])
def test_everyday_programs_are_one_launch_and_store_only_their_outputs(machine, shape):
    for program, *hosts in programs.one_launch(*shape):
        plan = Case(machine, program, *hosts).plan
        assert len(plan.launches) == 1, program.__name__
        assert plan.allocations.keys() <= set(plan.graph.outputs), program.__name__


@both
def test_short_axes_are_unrolled_so_that_nested_reductions_fuse(machine):
    assert launches(machine, programs.nearest, floats(2000, 3), floats(16, 3)) == 1
    assert launches(machine, lambda x: x.sum(1) + 1, floats(50000, 3)) == 1
    case = Case(machine, programs.gravity, floats(1024, 3), floats(1024))
    assert stored(case) == ["reduce"]
    assert [term.op for term in case.plan.launches[0].spec.expression.terms].count("sqrt") == 1


@both
def test_an_expensive_value_under_a_broadcast_is_stored_and_a_cheap_one_is_not(machine):
    row, column = floats(1024), floats(1024, 1)
    assert stored(Case(machine, lambda a, b: np.exp(a) * b, row, column)) == ["exp", "multiply"]
    assert stored(Case(machine, lambda a, b: (a + 1) * b, row, column)) == ["multiply"]


@both
def test_a_stencil_of_stencils_does_not_explode(machine):
    def steps(u):
        for _ in range(8):
            u = programs.stencil(u)
        return u

    plan = Case(machine, steps, floats(40, 40)).plan
    assert len(plan.launches) <= 8
    assert max(len(launch.spec.expression.terms) for launch in plan.launches) < 150


@both
def test_an_expensive_value_under_a_stencil_is_stored(machine):
    assert stored(Case(machine, lambda u: programs.stencil(np.exp(u)), floats(600, 520))) == ["exp", "add"]


@both
def test_reductions_in_different_directions_are_kept_apart(machine):
    plan = Case(machine, lambda a: a.sum(0) + a.sum(1), floats(512, 512)).plan
    for launch in plan.launches:
        assert [term.op for term in launch.spec.expression.terms].count("reduce") == 1


@both
def test_a_transposed_operand_of_a_reduction_goes_through_tiles(machine):
    first, *_ = Case(machine, lambda a, b: (a * b.T).sum(1), floats(600, 700), floats(700, 600)).plan.launches
    assert isinstance(first.spec, TiledMap)


@both
def test_a_long_total_is_kept_for_later(machine):
    assert sorted(stored(Case(machine, lambda a: a.sum() * 2, floats(5000)))) == ["multiply", "reduce"]


@both
def test_a_scatter_is_not_given_a_reduction(machine):
    def program(target, position, x, mask):
        value, start = x.sum(1), target[0]
        inputs = [start, position, value, mask]
        return x.trace.record("scatter", value.value, inputs, extent=8)

    case = Case(machine, program, floats(8), np.arange(8)[::-1], floats(8, 5), np.ones(8, bool))
    target = case.plan.graph.nodes[-1].inputs[0].source
    leaves = {slot: x.reshape(-1) for slot, x in case.trace.leaves.items()}
    interpret_plan(case.plan, leaves, case.trace.offsets)
    np.testing.assert_allclose(leaves[target], floats(8, 5).sum(1)[::-1], 1e-6)


@both
def test_one_long_row_is_split_among_work_groups(machine):
    first, *_ = Case(machine, programs.softmax, floats(1 << 20)).plan.launches
    assert np.prod(first.global_size) > np.prod(first.local_size)


def test_long_columns_that_half_fill_a_gpu_are_split_into_several_waves():
    a, x = floats(2100, 63), floats(2100, 1)
    case = Case(dataclasses.replace(GPU, compute_units=1), lambda a, x: (a * x).sum(0), a, x)
    first, _ = case.plan.launches
    assert first.global_size[0] >= 4 * 63 * first.spec.schedule.width
    (found,) = interpret_plan(
        case.plan, {slot: each.ravel() for slot, each in case.trace.leaves.items()}, case.trace.offsets
    ).values()
    np.testing.assert_allclose(found, (a * x).sum(0, "float64"), atol=1e-3)


@both
def test_a_reduction_that_two_kernels_need_is_computed_once(machine):
    def twice(a, b, c):
        total = a.sum(1)
        return total * b[:50], (total[:30] + c)[:, None] * b

    plan = Case(machine, twice, floats(50, 40), floats(60), floats(30)).plan
    assert sum(term.op == "reduce" for launch in plan.launches for term in launch.spec.expression.terms) == 1


@both
def test_only_the_reused_node_that_new_work_reads_is_stored(machine):
    case = Case(machine, lambda a: np.exp((a * 2).reused()).reused() + 1, floats(100))
    assert stored(case) == ["exp", "add"]
    assert len(case.plan.launches) == 1


@both
def test_a_reused_broadcast_is_recomputed(machine):
    case = Case(
        machine, lambda x, c: np.square((x[:, None] - c).reused()).sum(-1), floats(300, 9), floats(20, 9)
    )
    assert stored(case) == ["reduce"]


@both
def test_a_map_and_its_reduction_share_a_kernel(machine):
    assert launches(machine, programs.step_and_norm, floats(300), floats(300) * 2) == 1


@both
def test_products_and_scans_absorb_their_elementwise_neighbours(machine):
    a, bias = floats(64, 64), floats(64)
    case = Case(machine, lambda a, b, bias: np.maximum(a @ b + bias, 0), a, a * 2, bias)
    assert stored(case) == ["maximum"]
    assert len(case.plan.launches) == launches(machine, operator.matmul, a, a * 2)
    assert stored(Case(machine, lambda a: (a * 2).cumsum(), bias)) == ["scan"]


@both
@pytest.mark.parametrize("program", [lambda x: x * 2 + 1, lambda x: x.sum(), programs.softmax])
def test_lengths_share_their_kernels(machine, program):
    plans = [Case(machine, program, floats(length)).plan for length in range(1, 1001, 3)]
    assert len({launch.spec for plan in plans for launch in plan.launches}) <= 2


@both
def test_a_contiguous_map_takes_its_pointers_offsets_and_one_size(machine):
    (launch,) = Case(machine, operator.add, floats(8, 8), floats(8, 8)).plan.launches
    assert len(launch.arguments) == 3 + 2 + 1


def test_many_operands_are_split_by_the_parameter_limit():
    case = Case(
        SMALL_GPU, lambda *xs: functools.reduce(operator.add, xs), *[np.full(4, at) for at in range(150)]
    )
    assert 1 < len(case.plan.launches) < 12
    assert all(8 * len(launch.arguments) <= SMALL_GPU.max_parameter_size for launch in case.plan.launches)
    found = interpret_plan(case.plan, case.trace.leaves, case.trace.offsets)
    assert found[case.plan.graph.outputs[0]].tolist() == [sum(range(150))] * 4


@pytest.mark.parametrize(("size", "narrow"), [(1 << 30, True), (2**31 + 3, False), (2**32 + 5, False)])
def test_indices_are_narrow_only_where_sizes_allow(size, narrow):
    nodes = Node("buffer", "uint8"), Node("negative", "uint8", (size,), (Edge(0, (1,)),))
    plan = Plan(Graph(nodes, (1,)), GPU)
    schedule(plan)
    assert plan.launches[0].spec.expression.narrow == narrow


@both
def test_float32_kernels_need_no_double_and_fit_a_small_device(machine):
    machine = dataclasses.replace(machine, max_work_group_size=16, local_mem_size=1 << 10)
    target = codegen.Target(float64=False, max_work_group_size=16, local_mem_size=1 << 10)
    a = floats(520, 520)
    for program in (programs.softmax, lambda x: x.T**1.5, lambda x: x.reduce("argmax", 0)):
        for launch in Case(machine, program, a).plan.launches:
            assert "double" not in codegen.render(launch.spec.build(), target)
