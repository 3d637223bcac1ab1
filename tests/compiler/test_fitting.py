"""Planning for what a device and its built kernels report."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore import codegen
from clcore.array.core.engine import engine_for
from clcore.compiler import target_of
from clcore.compiler.machine import machine_of
from clcore.compiler.planner import Planner
from clcore.ir.verifier import local_bytes
from clcore.runtime.quirks import quirks_of
from clcore.schedule.graph import Edge, Graph, Node
from clcore.schedule.kernels.fft.factoring import transform_for
from clcore.schedule.kernels.matmul.gpu import Tiles
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Machine, Plan
from tests import faulty
from tests.array.comparing import agree
from tests.schedule.by_hand import scatter


def described(device, platform="", *, local=64 << 10, units=96, queries=None, **facts):
    """The machine for a GPU that reports these facts."""
    summary = device.summary._replace(
        is_gpu=True, compute_units=units, compute_capability=None, extensions=()
    )
    stand_in = SimpleNamespace(
        summary=summary._replace(**facts),
        platform=SimpleNamespace(_quirks=quirks_of(platform, "OpenCL 3.0")),
        native_vector_width_float=1,
        **queries or {},
    )
    return machine_of(stand_in, codegen.Target(local_mem_size=local, max_work_group_size=256))


def intel(device):
    extensions = ("cl_intel_subgroups", "cl_intel_device_attribute_query")
    return described(device, extensions=extensions, queries={"num_eus_per_sub_slice_intel": 16})


def product(size, dtype="float32"):
    leaf, edges = Node("buffer", dtype, alignment=4), (Edge(0, (size, 0, 1)), Edge(1, (0, 1, size)))
    return Graph((leaf, leaf, Node("contract", dtype, (size, size), edges, (size,))), (2,))


def planned(graph, machine, *choose):
    plan = Plan(graph, machine, *choose)
    schedule(plan)
    return plan.launches


def test_intels_execution_units_are_not_compute_units(device):
    assert intel(device).compute_units == 6
    assert described(device, units=24, extensions=("cl_intel_subgroups",)).compute_units == 3
    assert described(device).compute_units == 96
    assert described(device, is_gpu=False, extensions=("cl_intel_subgroups",)).compute_units == 96
    assert planned(product(256), intel(device))[0].spec.tiles.rows >= 64


def test_tuning_records_are_filed_under_the_count_that_the_driver_gives(queue, monkeypatch):
    monkeypatch.setattr("clcore.compiler.machine._compute_units", lambda device: 1000)
    planner = Planner(queue)
    assert planner.machine.compute_units == 1000
    assert planner.records._device["compute_units"] == queue.device.max_compute_units


def test_nvidias_gpus_are_planned_for_as_they_report(device):
    queries = {"kernel_exec_timeout_nv": False}
    machine = described(device, "NVIDIA CUDA", local=48 << 10, compute_capability=(9, 0), queries=queries)
    sizes = {name: getattr(device.summary, name) for name in ("max_parameter_size", "max_alloc_size")}
    assert machine == Machine(
        is_gpu=True, compute_units=96, local_mem_size=48 << 10, vector_bytes=16, **sizes
    )


def test_a_gpu_has_a_watchdog_unless_its_driver_denies_it(device):
    assert described(device).longest_walk
    assert described(device, compute_capability=(9, 0), queries={"kernel_exec_timeout_nv": True}).longest_walk
    assert described(device, is_gpu=False).longest_walk is None


def test_default_tiles_keep_to_the_registers_and_a_record_may_exceed_them(device):
    def sums(machine, dtype):
        tiles = planned(product(2048, dtype), machine)[0].spec.tiles
        return tiles.item_rows, tiles.item_columns

    assert [sums(intel(device), dtype) for dtype in ("float32", "complex64")] == [(8, 4), (4, 4)]
    assert sums(dataclasses.replace(intel(device), registers=None), "float32") == (8, 8)
    tuned = Tiles(64, 128, 16, 8, 8)

    def record(problem, default, others):
        return tuned if tuned in others() else default

    assert planned(product(2048), intel(device), record)[0].spec.tiles == tuned


def test_kernels_leave_room_for_the_drivers_own_local_memory(device):
    machine, shape = described(device, local=32 << 10, units=4), (64, 4096, 1)
    transform = transform_for(machine, 4, shape, 1, False)
    tables = [Node("buffer", "complex64")] * len(transform.tables())
    edges = [Edge(0, (4096, 1, 0)), *(Edge(at, (0, 0, 0)) for at in range(1, 2 + len(tables)))]
    fft = Node("fft", "complex64", shape, tuple(edges), attribute=transform)
    nodes = (Node("buffer", "complex64"), Node("scalar", "float32"), *tables, fft)
    counts, positions = np.zeros(100, "int32"), np.zeros(70_000, "int64")
    launches = planned(Graph(nodes, (len(nodes) - 1,)), machine)
    launches += scatter(machine, counts, positions, counts[:1], np.ones(1, bool), "add").plan.launches
    for launch in launches:
        assert 16 << 10 <= sum(size for _, size in local_bytes(launch.spec.build())) <= (32 << 10) - 64


@pytest.mark.parametrize(
    ("version", "language", "wanted"), [("2.0", "2.0", "CL2.0"), ("3.0", "1.2", "CL3.0"), ("1.2", "1.2", "")]
)
def test_sub_group_reductions_are_built_in_a_language_that_the_gpu_has(device, version, language, wanted):
    def target(**facts):
        versions = {"version": f"OpenCL {version} AMD", "opencl_c_version": f"OpenCL C {language} "}
        summary = device.summary._replace(extensions=("cl_khr_subgroups",), compute_capability=None, **facts)
        return target_of(SimpleNamespace(summary=summary, platform=device.platform, **versions))

    assert target(is_gpu=False).sub_group_language == ""
    nodes = Node("buffer", "float32"), Node("reduce", "float32", (64,), (Edge(0, (999, 1)),), (999,), "add")
    (launch,) = planned(Graph(nodes, (1,)), described(device))
    source = codegen.generate(launch.spec.build(), target(is_gpu=True))
    assert ("sub_group_reduce_add" in source.text) == (f"-cl-std={wanted}" in source.options) == bool(wanted)


@pytest.mark.thorough
@pytest.mark.parametrize("sub_group", [16, 32])
def test_array_reductions_are_right_with_built_in_ones(device, run_python, sub_group):
    if device.summary.is_gpu or not device.summary.sub_group_sizes:
        pytest.skip("needs a CPU runtime with sub-groups")
    script = f"""
        from tests.compiler.test_fitting import *

        planner = engine_for().planner
        planner.machine = Machine(is_gpu=True, sub_group={sub_group})
        planner.target = dataclasses.replace(planner.target, sub_group_language="CL3.0")
        assert "sub_group_reduce_max" in xp.explain(xp.asarray(inputs()["a"]).max(axis=1))
        agree("a.sum(axis=1), a - a.max(axis=1, keepdims=True), a.min(), n.sum(), n.max()", **inputs())
        assert planner.target.sub_group_language
    """
    run_python(script, timeout=300, CLCORE_DEVICE_ONLY=1)


# The rest runs on the GPU that tests/faulty emulates, which refuses a launch beyond a kernel's limits.


def inputs():
    random = np.random.default_rng(0)
    return {"a": random.integers(-9, 10, (128, 256)).astype("float32"), "n": random.integers(0, 50, 9000)}


def launches_of(x):
    """Evaluate an array, and give the launches that are planned for it from then on."""
    (graph,) = [graph for _, graph in xp.control.graphs_of(x)]
    xp.evaluate(x)
    return engine_for().planner.plan(graph).launches


def check_groups_and_local_memory():
    faulty.variable("kernel_group_size").value = 16
    faulty.variable("added_local_bytes").value = 3000
    lines = "a.sum(axis=1), a[:16] @ a[:16].T, np.bincount(n)"
    agree(lines, **inputs())
    assert engine_for().planner.machine.max_work_group_size == 64

    # Nothing is built or asked again, even once the plans are forgotten.
    engine_for().forget_plans()
    with faulty.failing("clGetKernelWorkGroupInfo", count=0) as queries:
        builds = cl.stats().builds
        agree(lines, **inputs())
    assert (cl.stats().builds, queries.value) == (builds, 0)

    # What one kernel lacked does not shrink the next.
    faulty.variable("kernel_group_size").value = 64
    assert launches_of(xp.asarray(inputs()["a"]) * 3)[0].local_size == (64,)

    faulty.variable("added_local_bytes").value = 8193
    with pytest.raises(cl.UnsupportedError, match=r"the smallest kernel for map.* needs 1 bytes more local"):
        xp.evaluate(xp.asarray(inputs()["a"]) + 3)


def check_spills():
    planner, host = engine_for().planner, inputs()["a"] * np.complex64(1 + 2j)
    planner.machine = dataclasses.replace(planner.machine, compute_units=1)
    a = xp.asarray(host)
    assert "register tile 4x4" in xp.explain(a @ a.T, source=False)
    faulty.variable("spilling_group_size").value = 64
    found = a @ a.T
    assert launches_of(found)[0].spec.tiles.item_columns == 2
    np.testing.assert_array_equal(found, host @ host.T)

    # A kernel that has no lighter form runs as it is, and is built once.
    builds = cl.stats().builds
    np.testing.assert_array_equal(a.argmax(axis=1), host.argmax(axis=1))
    assert cl.stats().builds <= builds + 1
    faulty.variable("spilling_group_size").value = 0


def check_a_driver_that_refuses_sub_groups():
    planner, host = engine_for().planner, inputs()["a"]
    planner.target = dataclasses.replace(planner.target, sub_group_language="CL9.9")
    np.testing.assert_array_equal(xp.asarray(host).max(axis=1), host.max(axis=1))
    assert planner.target.sub_group_language == ""


def check_updates_without_atomics():
    planner, random = engine_for().planner, np.random.default_rng(0)
    planner.machine = dataclasses.replace(planner.machine, longest_walk=400)
    for count in (1000, 1100, 1700):
        host, at, values = np.zeros(3000, "int64"), *random.integers(0, [[3000], [1 << 60]], (2, count))
        found, launches = xp.asarray(host), []
        Planner.observer = lambda _, graph, leaves, add=launches.extend: add(planner.plan(graph).launches)
        xp.maximum.at(found, at, values)
        np.maximum.at(host, at, values)
        np.testing.assert_array_equal(found, host)
        assert launches or count == 1100  # That size may reuse the plans.
        assert (1,) not in [launch.global_size for launch in launches]
    Planner.observer = None


def test_a_gpu_without_wide_atomics_still_updates_in_parallel(run_python, faulty_driver):
    script = "from tests.compiler.test_fitting import *; check_updates_without_atomics()"
    run_python(script, timeout=300, **faulty_driver, FAULTY_DEVICE="gpu", CLCORE_DEVICE_ONLY=1)


def test_a_kernel_that_does_not_fit_is_planned_again(run_python, faulty_driver):
    script = """
        from tests.compiler.test_fitting import *

        check_a_driver_that_refuses_sub_groups()
        check_spills()
        check_groups_and_local_memory()
    """
    run_python(script, timeout=300, **faulty_driver, FAULTY_DEVICE="gpu", CLCORE_DEVICE_ONLY=1)


@pytest.mark.thorough
def test_each_family_of_kernels_can_do_with_less(run_python, faulty_driver):
    script = """
        from tests import faulty
        from tests.array import test_small_device

        faulty.variable("kernel_group_size").value = 32
        faulty.variable("added_local_bytes").value = 3000
        test_small_device.check_each_family_of_kernels()
    """
    run_python(script, timeout=300, **faulty_driver, FAULTY_DEVICE="gpu")
