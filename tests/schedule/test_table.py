"""The table of graph ops: each op's kernels agree with its reference, and a new op takes one row."""

import dataclasses

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore import ir
from clcore.array.core.engine import engine_for
from clcore.array.core.primitives import record
from clcore.array.linalg.triangular import lu_factor, solve_triangular
from clcore.compiler.planner import Planner
from clcore.schedule.graph import OPS, Op
from clcore.schedule.kernels.factorization import FAILED
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Machine, Memory, Offset, Plan
from clcore.scipy import ndimage
from tests.schedule.functions import escape, function_of
from tests.schedule.reference import evaluate_graph, interpret_plan

MACHINES = {
    "cpu": Machine(vector_bytes=16),
    "gpu": Machine(is_gpu=True, local_mem_size=512, max_work_group_size=16),
}


class Seen(Exception):
    """An exception that carries a graph and its leaves out of an evaluation, before anything is built."""


def numbers(*shape, dtype="float32"):
    re, im = np.random.default_rng(shape).standard_normal((2, *shape))
    return xp.asarray((re + 1j * im if "complex" in dtype else re).astype(dtype))


def dominant(*shape, dtype="float32"):
    a = xp.to_numpy(numbers(*shape, dtype=dtype))
    return xp.asarray(a + a.conj().mT + 4 * shape[-1] * np.eye(shape[-1], dtype=dtype))


def called(write, *inputs):
    function = function_of(write, *[each.dtype for each in inputs])
    return record(inputs[0]._engine, "call", function.result, inputs[0].shape, inputs, 0, function)


@pytest.fixture(params=MACHINES)
def graph_of(request, monkeypatch):
    """A function that gives a program's first graph, for a machine that is not the device's own."""
    engine = engine_for()
    monkeypatch.setattr(engine.planner, "machine", MACHINES[request.param])

    def observe(planner, graph, leaves):
        values, offsets = {}, {slot: leaf[1] for slot, leaf in leaves.items()}
        for slot, (buffer, _, scalar) in leaves.items():
            raw = np.empty(buffer.nbytes, np.uint8) if buffer else np.frombuffer(scalar, np.uint8)
            if buffer:
                planner.queue.read(buffer, raw)
            values[slot] = raw.view(graph.nodes[slot].dtype)[slice(None) if buffer else 0]
        raise Seen(graph, values, offsets)

    def capture(program):
        engine.forget_plans()
        monkeypatch.setattr(Planner, "observer", observe)
        with pytest.raises(Seen) as seen:
            xp.evaluate(program())
        return engine.planner.machine, *seen.value.args

    return capture


def check(machine, graph, leaves, offsets, **options):
    plan = Plan(graph, machine, **options)
    schedule(plan)
    found, expected = interpret_plan(plan, leaves, offsets), evaluate_graph(graph, leaves, offsets)
    for number in graph.outputs:
        node, ours, theirs = graph.nodes[number], found[number], expected[number]
        if node.row.results > 1 and node.dtype == "int32":
            ours = ours & FAILED
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4, err_msg=node.op)


PROGRAMS = {
    "reduce": lambda: xp.argmax(xp.exp(numbers(4, 9)) + xp.arange(9, dtype="float32"), axis=1),
    "contract": lambda: numbers(9, 30) @ numbers(30, 8) + 1,
    "search": lambda: xp.searchsorted(
        xp.asarray(np.arange(-2, 2, dtype="float32")), numbers(5), side="right"
    ),
    "compress": lambda: (numbers(4, 3).T * 2)[np.arange(12).reshape(3, 4) % 3 > 0],
    "scan": lambda: xp.cumsum(numbers(3, 7) * 2, axis=0),
    "segments": lambda: xp.add.reduceat(numbers(2, 150) * 2, [3, 140, 140, 0], axis=1),
    "segments of columns": lambda: xp.maximum.reduceat(numbers(130, 5), [1, 100, 7]),
    "segments from left to right": lambda: xp.subtract.reduceat(numbers(2, 9, 3), [2, 6], axis=1),
    "call": lambda: called(escape, numbers(3, 7, dtype="complex64"), np.int32(5)).sum(axis=1),
    "stencil": lambda: (
        ndimage.correlate(numbers(9, 21) * 2, numbers(2, 3), mode="mirror", origin=(-1, 1)) + 1
    ),
    "stencil of pairs": lambda: ndimage.sobel(numbers(3, 5, 4).T, 1, mode=["wrap", "constant", "nearest"]),
    "stencil of a rank": lambda: ndimage.rank_filter(numbers(4, 5), 2, (3, 2)),
    "stencil in scratch memory": lambda: ndimage.grey_dilation(numbers(3, 4), structure=np.eye(9, 12)),
    "sort": lambda: xp.sort(numbers(2, 5)),
    "argsort": lambda: xp.argsort(xp.rint(numbers(2, 9)), descending=True),
    "sort by a network": lambda: xp.sort(numbers(2, 21), descending=True),
    "ranked": lambda: record(
        engine_for(), "ranked", "float32", (2, 3, 37), [numbers(2, 1, 37), xp.asarray([[36], [4], [5]])], 1
    ),
    "fft": lambda: xp.fft.fft(numbers(2, 18, 5, dtype="complex64"), axis=1),
    "fft of two passes": lambda: xp.fft.ifft(numbers(281, dtype="complex64")[1:]),
    "fft with padding": lambda: xp.fft.fft(numbers(2, 5) * 2, 11),
    "fft of real samples": lambda: xp.fft.rfft(numbers(25)[1:]),
    "fft to real samples": lambda: xp.fft.irfft(numbers(7, 3, dtype="complex64") * 2, axis=0),
    "solve": lambda: xp.linalg.solve(dominant(2, 1, 4, 4) * 2, numbers(3, 4, 2)),
    "determinant": lambda: xp.linalg.det(numbers(3, 4, 4, dtype="complex64").mT),
    "determinant as a logarithm": lambda: xp.linalg.slogdet(numbers(3, 3)),
    "cholesky": lambda: xp.linalg.cholesky(dominant(2, 5, 5, dtype="complex64")),
    "solve by a team": lambda: xp.linalg.inv(numbers(2, 9, 9, dtype="complex64")),
    "determinant by a team": lambda: xp.linalg.det(numbers(9, 9) / 2),
    "lu": lambda: lu_factor(numbers(2, 9, 9, dtype="complex64"), check_finite=False),
    "triangular": lambda: solve_triangular(
        dominant(2, 5, 5) / 20, numbers(5, 3), lower=True, unit_diagonal=True, check_finite=False
    ),
    "qr": lambda: xp.linalg.qr(numbers(2, 5, 3, dtype="complex64").mT),
    "qr of a team": lambda: xp.linalg.qr(numbers(2, 14, 5), "complete"),
    "reflectors": lambda: xp.linalg.qr(numbers(2, 4, 3, dtype="complex64"), "raw"),
    "eigh": lambda: xp.linalg.eigvalsh(numbers(2, 3, 3)),
    "svd": lambda: xp.linalg.svdvals(numbers(2, 3, 4)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_op_s_kernels_give_its_reference_and_stay_within_their_memory(name, graph_of):
    machine, graph, *leaves = graph_of(PROGRAMS[name])
    assert name.split()[0] in [node.op for node in graph.nodes]
    check(machine, graph, *leaves)


def test_every_op_with_its_own_kernel_is_checked_above():
    assert {name for name, row in OPS.items() if row.kind == "kernel"} <= PROGRAMS.keys()


@pytest.mark.parametrize("name", ["fft", "solve", "cholesky"])
def test_every_schedule_that_a_tuner_is_offered(name, graph_of):
    machine, graph, *leaves = graph_of(PROGRAMS[name])
    offers = []

    def note(problem, default, others):
        offers.extend(others() if problem.startswith(name) else [])
        return default

    schedule(Plan(graph, machine, note))
    assert offers
    for offer in offers:
        check(
            machine,
            graph,
            *leaves,
            choose=lambda asked, default, _, offer=offer: offer if asked.startswith(name) else default,
        )


@dataclasses.dataclass(frozen=True)
class Dot:
    """The sum of the products of neighbouring inputs, in pairs."""

    count: int

    def build(self):
        build = ir.Builder("pairs", local_size=1)
        result, at, values = build.buffer("result", "float32"), build.global_id(0), []
        for _ in range(self.count):
            x = build.buffer("x", "float32", readonly=True)
            values.append(x[build.scalar("offset", "int64") + at * build.scalar("stride", "int64")])
        result[at] = sum(a * b for a, b in zip(values[::2], values[1::2], strict=True))
        return build.finish()


def schedule_pairs(plan, number, *views):
    arguments = [Memory(plan.store(number))]
    for view in views:
        arguments += [Memory(view.slot), Offset(view.slot, view.offset), *view.strides]
    plan.launch(Dot(len(views)), plan.graph.nodes[number].shape, [1], arguments)


def test_a_new_op_with_six_inputs_takes_one_row(monkeypatch):
    monkeypatch.setitem(OPS, "pairs", Op("kernel", ("*factors",), "Sums products.", schedule=schedule_pairs))
    host = np.arange(42, dtype="float32").reshape(6, 7)
    x = xp.asarray(host)
    inputs = [x[0], x[1, ::-1], x[2] + 1, np.float32(3), x[4], x[5, :1]]
    result = record(x._engine, "pairs", "float32", (7,), inputs) * 2
    assert "Dot(count=6)" in xp.explain(result, source=False)
    expected = host[0] * host[1, ::-1] + (host[2] + 1) * 3 + host[4] * host[5, 0]
    np.testing.assert_array_equal(xp.to_numpy(result), expected * 2)


def test_an_op_must_be_in_the_table_and_get_its_inputs():
    x = xp.ones(3, dtype="float32")
    with pytest.raises(ValueError, match="no op 'pears'"):
        record(x._engine, "pears", "float32", (3,), [x])
    with pytest.raises(TypeError, match=r"solve takes the inputs \(a, b\); got 1"):
        record(x._engine, "solve", "float32", (3,), [x])


def test_a_determinant_is_lazy_and_a_blocked_inverse_is_one_program(no_recipes):
    a = dominant(70, 70)
    assert "LU panel" in xp.explain(xp.linalg.det(a * 2), source=False)
    builds = cl.stats().builds
    inverse = xp.linalg.inv(a)
    assert cl.stats().builds <= builds + 1
    np.testing.assert_allclose(xp.to_numpy(inverse) @ xp.to_numpy(a), np.eye(70), atol=1e-5)
