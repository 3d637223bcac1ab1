"""A plan whose sizes are patched in is the plan that the planner would make for those sizes."""

import dataclasses
import math
import operator
import random

import numpy as np
import pytest

from clcore.array.core.size_formulas import Formulas
from clcore.schedule import sizes
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Plan
from clcore.schedule.symbolic import OPERATIONS, Size, Trace, apply, replaced
from tests.schedule import programs
from tests.schedule.traced import CPU, GPU, SMALL_GPU, Case

MACHINES = {
    "cpu": CPU,
    "large cpu": dataclasses.replace(CPU, compute_units=24, vector_bytes=32),
    "gpu": GPU,
    "small gpu": SMALL_GPU,
    "hopper": dataclasses.replace(GPU, compute_units=132, max_work_group_size=1024, ptx=90),
}


class Template:
    """Some plain data with Sizes in it, which can be filled in for other inputs."""

    def __init__(self, trace, data):
        self.data, found = data, []
        replaced(data, found.append)
        self.formulas = Formulas(*trace.formulas(found))

    def filled(self, inputs):
        values = self.formulas(inputs)
        return values is not None and replaced(self.data, lambda _: values.pop(0))


def test_each_operation_gives_what_python_does_or_declines():
    numbers = [sign * n for sign in (1, -1) for n in (0, 1, 2, 3, 7, 61, 62, 64, 12345, 2**31, 2**31 + 1)]
    numbers += [(2**31 - 1) ** 2 - 1, (2**31 - 1) ** 2, 2**62 - 1, 1 - 2**62, 2**62, 2**63 - 1, -(2**63)]
    for name, function in OPERATIONS.items():
        trace = Trace()
        a, b = (trace.add(("input", at, 0), 5) for at in range(2))
        formulas = Formulas(*trace.formulas([apply(name, a, b)]))
        for x in numbers:
            for y in numbers:
                is_error = (
                    (name in ("floordiv", "mod") and y == 0)
                    or (name.endswith("shift") and y < 0)
                    or (name == "isqrt" and x < 0)
                    or (name == "lshift" and y >= 62)
                )
                fits = not is_error and max(abs(x), abs(y), abs(function(x, y))) < 2**62
                assert formulas([x, y]) == ([function(x, y)] if fits else None), (name, x, y)


USES = [
    *(
        lambda a, b, compare=compare, other=other: compare(a - b, b if other is None else other)
        for compare in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
        for other in (None, 3, 2.5, math.inf, -math.inf)
    ),
    lambda a, b: (abs(a - b), divmod(a, b), divmod(20, b), bool(a % b), min(a, b, 6)),
    lambda a, b: len({(a, 1), (b, 1), (a * 2, 1), (3, 1)}),
    lambda a, b: (len(range(a)), (0,) * b, "abcdefghijklmnop"[a]),
    lambda a, b: (a / b, a * 0.5, 2**b, math.log(a), a ^ b),
    lambda a, b: f"{a} {[b]}",
    lambda a, b: (sizes.cheapest([a, b, 7], [b, 5, a]), sizes.gcd(a, b), sizes.ceil_power(a)),
]


def test_whatever_looks_at_a_size_leaves_a_guard():
    pairs = [(a, b) for a in range(2, 13) for b in range(2, 9)]
    for use in USES:
        for pair in pairs[::5]:
            trace = Trace()
            template = Template(trace, [use(*map(trace.input, pair))])
            assert template.filled(pair)
            for other in pairs:
                assert template.filled(other) in (False, [use(*other)])


def test_arithmetic_pins_nothing():
    trace = Trace(has_text=False)
    size = trace.input(10)
    total = sizes.round_up(sizes.maximum(size * 3, 7), 4)
    assert type(total) is Size
    assert Template(trace, [total, f"{size}"]).filled([1001]) == [3004, "?"]


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


def product(a, b):
    return a @ b


# For three lengths and a step, a program and its inputs.
PROGRAMS = {
    "map": lambda m, n, k, step: (lambda x: x[::step] * 2, zeros(m * n)),
    "broadcast": lambda m, n, k, step: (programs.broadcast, zeros(m, n), zeros(n), zeros(m)),
    "transposed": lambda m, n, k, step: (programs.transposed, zeros(m, n), zeros(n, m)),
    "pending views": lambda m, n, k, step: (lambda x: (x + 1)[m // 3 :, ::step].T * 2, zeros(m, n)),
    "reshaped": lambda m, n, k, step: (programs.reshaped, zeros(m, n), zeros(n)),
    "stencil": lambda m, n, k, step: (programs.stencil, zeros(m + 2, n + 2)),
    "write": lambda m, n, k, step: (lambda x: x[:, ::step].assign(x[:, ::step] * 2), zeros(m, n)),
    "sum": lambda m, n, k, step: (lambda x: x[::step].sum(), zeros(m * n)),
    "rows": lambda m, n, k, step: (lambda x: x[:, ::step].max(1), zeros(m, n)),
    "columns": lambda m, n, k, step: (lambda x: x[::step].reduce("argmax", 0), zeros(m, n)),
    "softmax": lambda m, n, k, step: (programs.softmax, zeros(m, n)),
    "distances": lambda m, n, k, step: (programs.distances, zeros(m, k % 5 + 1), zeros(n, k % 5 + 1)),
    "scan": lambda m, n, k, step: (lambda x: x[::step].cumsum(), zeros(m, n)),
    "matvec": lambda m, n, k, step: (product, zeros(m, n), zeros(n)),
    "matmul": lambda m, n, k, step: (lambda a, b: a[::step] @ b + 1, zeros(m, k), zeros(k, n)),
    "half matmul": lambda m, n, k, step: (product, zeros(m, k, dtype="f2"), zeros(k, n, dtype="f2")),
}  # fmt: skip


def contents(plan):
    launches = [launch._replace(spec=replaced(launch.spec)) for launch in plan.launches]
    return [launches, list(plan.allocations.items()), [plan.footprint(launch) for launch in launches]]


def walk_of_shapes(generator, count):
    """Mostly small steps, so that many shapes are served by an earlier plan, and some cross its edge."""
    for number in range(count):
        if number % 10 == 0:
            lengths = [int(2 ** generator.uniform(0, 9.5)) for _ in range(3)]
            step = generator.choice([1, 1, 1, 2, 3, -1, -2])
        at = generator.randrange(3)
        lengths[at] = max(lengths[at] + generator.choice([-8, -1, 1, 2, 4, 16]), 1)
        yield (*lengths, step)


@pytest.mark.parametrize("count", [20, pytest.param(300, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("machine", MACHINES)
def test_a_patched_plan_equals_a_fresh_one(machine, count):
    generator, patched = random.Random(machine), 0
    for name, make in PROGRAMS.items():
        families = {}
        for shape in walk_of_shapes(generator, count):
            if name == "half matmul":  # NumPy, which records the graph, is slow at these.
                shape = (shape[0] % 200 + 1, shape[1] % 200 + 1, *shape[2:])
            fresh, trace = Case(MACHINES[machine], *make(*shape)).plan, Trace(has_text=False)
            graph = trace.graph(fresh.graph)
            family = families.setdefault(replaced(graph, lambda size: 2 if size.value > 0 else -2), [])
            found = [plan for template in family if (plan := template.filled(trace.inputs))]
            patched += bool(found)
            if not found:
                plan = Plan(graph, fresh.machine)
                schedule(plan)
                family.append(Template(trace, contents(plan)))
                found = [family[-1].filled(trace.inputs)]
            assert found == [contents(fresh)] * len(found), (name, shape)
    assert patched > 0.4 * count * len(PROGRAMS)
