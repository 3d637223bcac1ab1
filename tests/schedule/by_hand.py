"""Plans one scan, sort, selection or scatter node without the planner, and runs or interprets it."""

import dataclasses

import numpy as np

import clcore as cl
from clcore import ir
from clcore.compiler import compile_all
from clcore.schedule.expression import FusedLoop, Term
from clcore.schedule.graph import Edge, Graph, Node
from clcore.schedule.kernels.scan import schedule_scan
from clcore.schedule.kernels.scatter import schedule_scatter
from clcore.schedule.kernels.sort import schedule_sort
from clcore.schedule.kernels.sort.select import schedule_select
from clcore.schedule.plans import Machine, Memory, Offset, Plan, View
from tests.schedule.reference import interpret_plan

CPU = Machine(vector_bytes=64)
GPU = Machine(is_gpu=True, compute_units=4, local_mem_size=32 << 10)
SMALL_GPU = Machine(is_gpu=True, max_work_group_size=16, local_mem_size=1 << 11, int64_atomics=False)
DTYPES = [*map(str, ir.DTYPES), "complex64", "complex128"]


@dataclasses.dataclass
class Case:
    plan: Plan
    leaves: dict
    offsets: dict
    result: int  # The slot to look at afterwards.

    def _shaped(self, raw):
        node = self.plan.graph.nodes[self.result]
        return raw.view(node.dtype).reshape(node.shape or -1)

    def interpreted(self):
        leaves = {slot: memory.copy() for slot, memory in self.leaves.items()}
        return (interpret_plan(self.plan, leaves, self.offsets) | leaves)[self.result]

    def prepare(self, queue, kernels):
        """A function that launches the plan, and one that reads its result."""
        junk = {slot: np.full(nbytes, 0xA5, np.uint8) for slot, nbytes in self.plan.allocations.items()}
        memory = junk | {slot: leaf.view(np.uint8) for slot, leaf in self.leaves.items()}
        buffers = {slot: cl.Buffer.from_host(queue.context, raw) for slot, raw in memory.items()}

        def value(argument):
            if isinstance(argument, Offset):
                return self.offsets.get(argument.slot, 0) + argument.plus
            return buffers[argument.slot] if isinstance(argument, Memory) else argument

        steps = [
            (kernels[launch.spec], launch.global_size, launch.local_size, *map(value, launch.arguments))
            for launch in self.plan.launches
        ]

        def launch():
            for kernel, *arguments in steps:
                kernel(queue, *arguments)

        def read():
            raw = np.empty_like(memory[self.result])
            queue.read(buffers[self.result], raw)
            return self._shaped(raw)

        return launch, read


def compiled(context, cases, **options):
    specs = list(dict.fromkeys(launch.spec for case in cases for launch in case.plan.launches))
    kernels = compile_all(context, [spec.build() for spec in specs], **options)
    return dict(zip(specs, kernels, strict=True))


def on_device(queue, cases):
    """Each case's result. Their kernels are built as one program."""
    kernels, results = compiled(queue.context, cases), []
    for case in cases:
        launch, read = case.prepare(queue, kernels)
        launch()
        results.append(read())
    return results


def _leaf(slot, array):
    """A NumPy view as a node, a view, its flat memory and the run's offset."""
    base = array if array.base is None else array.base
    offset = (array.ctypes.data - base.ctypes.data) // array.itemsize
    alignment = min(offset & -offset or 16, 16)
    strides = tuple(stride // array.itemsize for stride in array.strides)
    view = View(slot, array.dtype.name, strides, 0, alignment)
    return Node("buffer", view.dtype, alignment=alignment), view, base.reshape(-1).view(array.dtype), offset


def _unary(schedule, machine, x, op, dtype, attribute, options):
    node, view, memory, offset = _leaf(0, x)
    result = Node(op, dtype, x.shape, (Edge(0, view.strides),), attribute=attribute)
    plan = Plan(Graph((node, result), (1,)), machine, **options)
    schedule(plan, 1, FusedLoop.of(view, x.shape) if result.row.operand_cost else view)
    return Case(plan, {0: memory}, {0: offset}, 1)


def scan(machine, x, op="add", axis=-1, **options):
    return _unary(schedule_scan, machine, x, "scan", x.dtype.name, (op, axis % x.ndim), options)


def sort(machine, x, positions=False, descending=False, **options):
    op, dtype = ("argsort", "int64") if positions else ("sort", x.dtype.name)
    return _unary(schedule_sort, machine, x, op, dtype, descending, options)


def ranked(machine, x, ranks, **options):
    """`ranks` has the axes of `x`, with a last one of its own length."""
    domain = (*ranks.shape, x.shape[-1])
    arrays = np.broadcast_to(x[..., None, :], domain), np.broadcast_to(ranks[..., None], domain)
    nodes, views, memory, offsets = zip(*(_leaf(*pair) for pair in enumerate(arrays)), strict=True)
    node = Node("ranked", x.dtype.name, ranks.shape, reduced=x.shape[-1:])
    plan = Plan(Graph((*nodes, node), (2,)), machine, **options)
    schedule_select(plan, 2, *views)
    return Case(plan, dict(enumerate(memory)), dict(enumerate(offsets)), 2)


def scatter(machine, target, position, value, mask, combine=None, **options):
    """The result is all the memory of `target`, which may be a slice."""
    arrays = target, *(np.broadcast_to(x, position.shape) for x in (position, value, mask))
    nodes, views, memory, offsets = zip(*(_leaf(*pair) for pair in enumerate(arrays)), strict=True)
    node = Node("scatter", target.dtype.name, position.shape, attribute=combine, extent=target.size)
    plan = Plan(Graph((*nodes, node), (4,)), machine, **options)
    terms = tuple(Term("load", view.dtype, (), place) for place, view in enumerate(views[1:]))
    schedule_scatter(
        plan, 4, views[0], FusedLoop(position.shape, terms, (0, 1, 2), views[1:], ()).collapsed()
    )
    return Case(plan, dict(enumerate(memory)), dict(enumerate(offsets)), 0)


def every_choice(make):
    """A case for each schedule that `make(choose=...)` is offered, one problem at a time."""
    offered = {}

    def note(problem, default, others):
        offered[problem] = list(others())
        return default

    make(choose=note)
    assert offered
    return [
        make(choose=lambda asked, default, _, pair=(problem, other): pair[1] if asked == pair[0] else default)
        for problem, others in offered.items()
        for other in others
    ]
