"""Fused kernels give NumPy's results on the device, with a CPU's schedules and with a GPU's."""

import dataclasses
import random

import ml_dtypes
import numpy as np
import pytest

import clcore as cl
from clcore.schedule import costs
from clcore.schedule.graph import Edge, Node
from clcore.schedule.kernels import heuristics
from clcore.schedule.kernels import reduce as reductions
from tests.oclgrind import findings
from tests.schedule import programs
from tests.schedule.programs import floats
from tests.schedule.traced import CPU, GPU, SMALL_GPU, Case, check

both = pytest.mark.parametrize("machine", [CPU, GPU], ids=["cpu", "gpu"])


def shrink_thresholds(patch):
    """Small arrays then take the schedules of large ones."""
    patch.setattr(heuristics, "SMALL_ON_CPU", 64)
    patch.setattr(heuristics, "SMALL_ON_GPU", 64)
    patch.setattr(reductions, "_CACHED", 512)
    patch.setattr(costs, "MANY_ROWS", 16)


@pytest.fixture
def large(monkeypatch):
    shrink_thresholds(monkeypatch)


def others(rows, columns):
    a, row = floats(rows, columns), floats(columns)
    return [
        (programs.nearest, floats(rows, 3), floats(columns, 3)),
        (programs.gravity, floats(rows, 3), floats(rows)),
        (programs.step_and_norm, a, a * 3),
        (lambda x: programs.softmax(x, 0), a),
        (lambda x: (x[:, 1:].sum(), x.reduce("argmax", 0)), a),
        (lambda x, y: np.maximum(x @ y + y[0], 0), a, floats(columns, 24)),
        (lambda x, y: (x @ y * 2).cumsum(), a, row),
        (lambda x, y: np.exp(-(x @ y) / 999), a, row),
        (lambda x: x[x.trace.arange(1, columns)] * 2, row),
        (lambda x, at: x[at] * x.trace.arange(5, 5 + rows).astype(x.dtype), row, np.arange(rows) % columns),
        (
            lambda x, y: x.searchsorted(y, "left") + x.searchsorted(y, "right"),
            np.sort(a[0].round(1)),
            a.round(1),
        ),
    ]


@both
def test_everyday_programs(queue, machine):
    check(queue, [Case(machine, *each) for each in programs.one_launch(37, 21) + others(37, 21)], 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("machine", "shape"), [(CPU, (301, 263)), (GPU, (528, 520)), (SMALL_GPU, (601, 523))]
)
def test_everyday_programs_at_sizes_that_are_tiled_vectorized_and_split(queue, machine, shape):
    check(queue, [Case(machine, *each) for each in programs.one_launch(*shape) + others(*shape)], 1e-4, 1e-3)


@both
def test_every_reduction_on_every_kind_of_dtype(queue, machine, large):
    rng = np.random.default_rng(0)
    whole = rng.integers(-3, 4, (35, 70))
    ordered = ["maximum", "minimum", "argmax", "argmin"]
    bits = ["bitwise_and", "bitwise_or", "bitwise_xor"]
    holes = np.where(rng.random(whole.shape) < 0.02, np.nan, whole)
    holes[3], holes[4], holes[:, 5] = -np.inf, np.nan, np.inf
    table = [
        (whole > 2, ["add", "multiply", *ordered, *bits], 1),
        (whole.astype("int8") | 1, ["add", "multiply", "fmax", *ordered, *bits], 0),
        (whole.astype("uint64"), ["add", *ordered], 1),
        (holes.astype("float32"), ["add", "fmax", "fmin", *ordered], 0),
        (holes.astype("float32"), ["add", "fmax", "fmin", *ordered], 1),
        (holes.astype("float32")[:, :3], ["add", "fmax", *ordered], 1),
        (holes.astype("float16"), ["add", *ordered], 1),
        (whole.astype(ml_dtypes.bfloat16), ["add", "maximum"], 0),
        ((holes + 1j * whole[::-1]).astype("complex64"), ["add", *ordered], 1),
        (np.exp(1j * whole), ["multiply"], 0),
    ]
    cases = [
        Case(machine, lambda x, ops=ops, axis=axis: tuple(x.reduce(op, axis) for op in ops), host)
        for host, ops, axis in table
    ]
    check(queue, cases)


@both
def test_the_first_extreme_or_nan_wins_across_the_parts_of_a_split(queue, machine):
    cases = []
    for at, value in ((0, np.nan), (150_000, np.nan), (599_999, np.nan), (170_001, 2), (0, 1)):
        x = np.ones(600_000, "float32")
        x[at::50_000] = value
        cases.append(Case(machine, lambda x: (x.reduce("argmax"), x.max()), x))
    assert len(cases[0].plan.launches) == 2
    check(queue, cases)


@both
def test_sums_are_as_accurate_as_pairwise_summation(queue, machine):
    tenths = np.full((1 << 21, 2), 0.1, "float32")
    sums = [
        lambda x: x.sum(),
        lambda x: x.sum(0),
        lambda x: x.reshape(-1, 64).sum(0),
        lambda x: x.reshape(64, -1).sum(1),
    ]
    check(queue, [Case(machine, program, tenths) for program in sums], 4e-7, 0)


def test_long_rows_that_read_one_vector_share_a_loop(queue):
    """Neither the rows nor their length come out even."""
    a, row = floats(2, 135, 3077), floats(3077)
    each = [
        (lambda x, y: x @ y + 1, a[0], row),
        (lambda x, y: x @ y, (a[0] + 1j * a[1]).astype("complex64"), row.astype("complex64")),
        (lambda x, y: (x[:, 1:] - y).reduce("argmax", 2), a, row),
        (lambda x, y: (product := x * y, product.max(1)), a[0], row),
    ]
    cases = [Case(CPU, *program) for program in each]
    assert [launch.spec.together for case in cases for launch in case.plan.launches] == [4] * len(cases)
    check(queue, cases, 1e-4, 1e-3)


def test_rows_held_in_registers_may_end_anywhere(queue):
    machine = dataclasses.replace(GPU, max_work_group_size=min(queue.device.max_work_group_size, 1024))
    shapes = [(27000, 10), (2700, 100), (300, 1025), (32, 9004)]
    check(queue, [Case(machine, lambda x: x - x.sum(1, True) / 999, floats(*shape)) for shape in shapes])


@both
def test_multiply_and_add_round_separately(queue, machine):
    a, b = floats(1000), floats(1001)[1:]
    check(
        queue,
        [Case(machine, lambda a, b: a * b - a, a.astype(dtype), b.astype(dtype)) for dtype in "fe"],
        0,
        0,
    )


@both
def test_more_elements_than_32_bits_count(queue, machine):
    def total(one):
        count = 2**31 + 3
        node = Node("reduce", "uint32", (), (Edge(one.edge(()).source, (0,)),), (count,), "add")
        return one.trace.add(node, count)

    check(queue, [Case(machine, total, np.uint32(1))])


def with_other_schedules(machine, program, host):
    """A case for every second schedule that a tuner would try for the first kernel."""
    offered = {}

    def note(name, default, others):
        offered[name] = list(others())
        return default

    Case(machine, program, host, choose=note)
    first, options = next(iter(offered.items()))
    return [
        Case(
            machine, program, host, choose=lambda name, default, _, x=option: x if name == first else default
        )
        for option in options[::2]
    ]


@both
def test_the_schedules_offered_to_a_tuner_are_right(queue, machine, large):
    each = [lambda x: x + 1, lambda x: x.T.copy(), lambda x: x.sum(0), lambda x: x - x.max(1, True)]
    cases = [case for program in each for case in with_other_schedules(machine, program, floats(72, 136))]
    assert len(cases) > 6
    check(queue, cases)


def random_view(rng, x):
    axis = rng.randrange(x.ndim)
    kind = rng.randrange(4)
    if kind == 0:
        return x.transpose(rng.sample(range(x.ndim), x.ndim))
    if kind == 1:
        start, step = rng.randrange(min(x.shape[axis], 2)), rng.choice([1, 1, 2, -1])
        return x[(slice(None),) * axis + (slice(start if step > 0 else None, None, step),)]
    if kind == 2:
        return x[..., None] if x.ndim < 4 else x.reshape(-1)
    size = x.value.size
    return x.reshape(rng.choice([n for n in range(1, size + 1) if size % n == 0]), -1)


def random_case(machine, seed):
    """Integers, so that every order of summation agrees."""
    rng = random.Random(seed)

    def program(*arrays):
        values = list(arrays)
        for _ in range(rng.randint(3, 9)):
            x, kind = rng.choice(values[-3:]), rng.randrange(5)
            for _ in range(rng.randrange(3)):
                x = random_view(rng, x)
            if kind < 2:
                axes = rng.sample(range(x.ndim), rng.randint(1, min(x.ndim, 2)))
                total = x.reduce(rng.choice(["add", "maximum"]), sorted(axes), keepdims=True)
                x = x - total if kind else total
            elif kind == 2:
                x = x * random_view(rng, rng.choice(values)).reshape(-1)[:1] + 1
            else:
                fitting = [y for y in values if y.value.size == x.value.size] or [x]
                x = x + rng.choice(fitting).reshape(*x.shape) * 3
            values.append(x.reused() if rng.random() < 0.1 else x)
        outputs = {x.number: x for x in [*rng.sample(values[2:], 2), values[-1]]}
        return tuple(outputs.values())

    program.__name__ = f"seed {seed}"
    shape = [rng.choice([1, 2, 3, 4, 6, 12, 20]) for _ in range(rng.randint(1, 3))]
    return Case(machine, program, *np.random.default_rng(seed).integers(-9, 9, (2, *shape), "int32"))


@both
def test_random_views_and_reductions(queue, machine, large):
    check(queue, [random_case(machine, seed) for seed in range(12)])


@pytest.mark.oclgrind
def test_no_kernel_races_or_leaves_its_memory(tmp_path):
    assert findings(tmp_path, __name__) == ""


if __name__ == "__main__":
    shrink_thresholds(pytest.MonkeyPatch())
    with cl.Context() as context:
        print(context.devices[0].name)
        for machine, shape in ((CPU, (37, 19)), (GPU, (20, 24)), (SMALL_GPU, (37, 19))):
            each = programs.one_launch(*shape) + others(*shape)
            check(cl.Queue(context), [Case(machine, *program) for program in each], 1e-4, 1e-4)
