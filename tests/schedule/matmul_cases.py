"""Contractions of NumPy views as plans, and a way to run those on a device."""

import dataclasses
import math

import numpy as np

import clcore as cl
from clcore import ir
from clcore.compiler import compile_all
from clcore.schedule.expression import Epilogue, FusedLoop, Term
from clcore.schedule.graph import Edge, Graph, Node
from clcore.schedule.kernels.matmul import schedule_matmul
from clcore.schedule.plans import Machine, Memory, Offset, Plan, View
from tests.schedule.reference import interpret_plan

AVX2 = Machine(vector_bytes=32)
AVX512 = Machine(vector_bytes=64)
GPU = Machine(is_gpu=True, compute_units=4)
AMPERE = dataclasses.replace(GPU, local_mem_size=48 << 10, ptx=80)
HOPPER = dataclasses.replace(AMPERE, ptx=90)


def whole(shape, dtype="float32"):
    """Small whole numbers, whose sums of products are exact in any order."""
    generator = np.random.default_rng([*shape, len(dtype)])
    if dtype == "bool":
        return generator.random(shape) < 0.15
    if dtype.startswith("complex"):
        return (generator.integers(-4, 5, shape) + 1j * generator.integers(-4, 5, shape)).astype(dtype)
    if ir.as_dtype(dtype).is_integer:  # The full range, so that the sums wrap.
        return generator.integers(*ir.as_dtype(dtype).limits, shape, dtype, endpoint=True)
    return generator.integers(-4, 5, shape).astype(dtype)


def _view(slot, array, letters, domain):
    """The flat memory under an array, its offset in that, and the view that a planner would pass."""
    base = array
    while base.base is not None:
        base = base.base
    offset = (array.ctypes.data - base.ctypes.data) // array.itemsize
    steps = {letter: stride // array.itemsize for letter, stride in zip(letters, array.strides, strict=True)}
    strides = tuple(steps.get(letter, 0) for letter in domain)
    return base.ravel("K"), offset, View(slot, array.dtype.name, strides, 0, math.gcd(offset, 16))


class Case:
    """einsum(spec, a, b). With `bias`, the epilogue float32(product) * bias follows, by broadcasting."""

    def __init__(self, spec, a, b, *, bias=None, schedule=None):
        self.spec, self.a, self.b, self.bias, self.schedule = spec, a, b, bias, schedule
        inputs, kept = spec.split("->")
        letters = inputs.split(",")
        sizes = dict(zip("".join(letters), a.shape + b.shape, strict=True))
        summed = "".join(letter for letter in sizes if letter not in kept)
        shape = tuple(sizes[letter] for letter in kept)
        views = [_view(0, a, letters[0], kept + summed), _view(1, b, letters[1], kept + summed)]
        if bias is not None:
            views.append(_view(2, np.broadcast_to(bias, shape), kept, kept))
        self.leaves, self.offsets, self.views = (dict(enumerate(x)) for x in zip(*views, strict=True))
        edges = tuple(Edge(slot, self.views[slot].strides) for slot in (0, 1))
        self.node = Node("contract", a.dtype.name, shape, edges, tuple(sizes[letter] for letter in summed))

    def __repr__(self):
        return f"{self.spec} {self.a.dtype} {self.a.shape} {self.b.shape} {self.schedule or ''}"

    def plan(self, machine, choose=None):
        leaf, shape = Node("buffer", self.node.dtype), self.node.shape
        nodes = (leaf, leaf, Node("buffer", "float32"), self.node, Node("multiply", "float32", shape))
        plan, epilogue = Plan(Graph(nodes, (3 if self.bias is None else 4,)), machine), None
        if choose or self.schedule:
            plan.choose = choose or (lambda problem, default, others: self.schedule)
        if self.bias is not None:
            terms = (
                Term("given", self.node.dtype),
                Term("cast", "float32", (0,)),
                Term("load", "float32"),
                Term("multiply", "float32", (1, 2)),
            )
            epilogue = Epilogue(4, FusedLoop(shape, terms, (3,), (self.views[2],), ()))
        schedule_matmul(plan, 3, self.views[0], self.views[1], epilogue)
        return plan

    def expected(self):
        dtype = self.a.dtype
        wide = "float64" if dtype.name.endswith("float16") else dtype
        product = np.einsum(self.spec, self.a.astype(wide), self.b.astype(wide)).astype(dtype)
        return product if self.bias is None else product.astype("float32") * self.bias

    def interpreted(self, machine, choose=None):
        (result,) = interpret_plan(self.plan(machine, choose), self.leaves, self.offsets).values()
        return result

    def check(self, result):
        expected = self.expected()
        assert result.dtype == expected.dtype, self
        wrong = np.argwhere(result != expected)
        assert not len(wrong), f"{self}: {len(wrong)} elements differ, from {wrong[:4].tolist()} on"


def product(m, n, k, dtype="float32", order="NN", **options):
    """A plain product. `order` says which of the operands are transposed in memory."""
    a = whole((m, k), dtype) if order[0] == "N" else whole((k, m), dtype).T
    b = whole((k, n), dtype) if order[1] == "N" else whole((n, k), dtype).T
    return Case("mk,kn->mn", a, b, **options)


def prepare(queue, case, plan, kernels):
    """A function that launches a plan, and one that reads its result."""
    contents = {slot: np.full(nbytes, 0xFF, np.uint8) for slot, nbytes in plan.allocations.items()}
    contents |= {slot: leaf.view(np.uint8) for slot, leaf in case.leaves.items()}
    buffers = {slot: cl.Buffer.from_host(queue.context, host) for slot, host in contents.items()}

    def value(argument):
        if isinstance(argument, Offset):
            return case.offsets.get(argument.slot, 0) + argument.plus
        return buffers[argument.slot] if isinstance(argument, Memory) else argument

    calls = [(kernels[x.spec], x.global_size, x.local_size, *map(value, x.arguments)) for x in plan.launches]

    def launch():
        for kernel, *arguments in calls:
            kernel(queue, *arguments)

    def read():
        (number,) = plan.graph.outputs
        queue.read(buffers[number], contents[number])
        return contents[number].view(plan.graph.nodes[number].dtype).reshape(case.node.shape)

    return launch, read


def build(context, plans, target=None):
    specs = list(dict.fromkeys(launch.spec for plan in plans for launch in plan.launches))
    built = compile_all(context, [spec.build() for spec in specs], target=target)
    return dict(zip(specs, built, strict=True))


def on_device(queue, cases, machine, target=None):
    """Each case's result, from one program."""
    plans = [case.plan(machine) for case in cases]
    kernels = build(queue.context, plans, target)
    results = []
    for case, plan in zip(cases, plans, strict=True):
        launch, read = prepare(queue, case, plan, kernels)
        launch()
        results.append(read())
    return results
