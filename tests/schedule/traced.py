"""Records NumPy code as a planner's graph while NumPy computes it, and checks plans against that."""

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

import clcore as cl
from clcore.compiler import compile_all
from clcore.schedule.graph import Edge, Graph, Node
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Machine, Memory, Offset, Plan, Scalar

CPU = Machine(vector_bytes=64)
GPU = Machine(is_gpu=True, compute_units=4)
SMALL_GPU = Machine(is_gpu=True, max_work_group_size=16, local_mem_size=1 << 10, max_parameter_size=512)

_NAMES = {"absolute": "abs", "conjugate": "conj", "invert": "bitwise_not"}


class Trace:
    def __init__(self):
        self.nodes, self.leaves, self.offsets, self.expected = [], {}, {}, {}

    def add(self, node, value):
        self.nodes.append(node)
        self.expected[len(self.nodes) - 1] = value = np.array(value, node.dtype, order="C")
        return Traced(self, len(self.nodes) - 1, value, value)

    def record(self, op, value, inputs, domain=None, **fields):
        value = np.asarray(value)
        edges = tuple(x.edge(value.shape if domain is None else domain) for x in inputs)
        return self.add(Node(op, value.dtype.name, value.shape, edges, **fields), value)

    def array(self, host):
        """An array in device memory."""
        host = np.array(host, order="C")
        return Traced(self, None, host, host)

    def scalar(self, number):
        self.leaves[len(self.nodes)] = number
        return self.add(Node("scalar", number.dtype.name), number)

    def arange(self, start, stop):
        self.offsets[len(self.nodes)] = start
        return self.add(Node("index", "int64"), np.arange(start, stop))

    def leaf(self, memory, offset):
        for number, known in self.leaves.items():
            if known is memory and self.offsets[number] == offset:
                return number
        self.leaves[len(self.nodes)], self.offsets[len(self.nodes)] = memory, offset
        self.nodes.append(Node("buffer", memory.dtype.name, alignment=min(offset & -offset or 16, 16)))
        return len(self.nodes) - 1

    def plan(self, machine, *outputs, **options):
        numbers = [x.number for x in outputs]
        live = set(numbers)
        for number in reversed(range(len(self.nodes))):
            if number in live:
                live.update(edge.source for edge in self.nodes[number].inputs)
        nodes = [node if at in live else Node("scalar", "bool") for at, node in enumerate(self.nodes)]
        plan = Plan(Graph(tuple(nodes), tuple(numbers)), machine, **options)
        schedule(plan)
        return plan


class Traced(NDArrayOperatorsMixin):
    """`value` is a NumPy view of `base`, which is the value of node `number`, or else device memory."""

    def __init__(self, trace, number, base, value):
        self.trace, self.number, self.base, self.value = trace, number, base, value
        self.shape, self.dtype, self.ndim = value.shape, value.dtype, value.ndim

    def edge(self, domain):
        view = np.broadcast_to(self.value, domain)
        strides = tuple(stride // view.itemsize for stride in view.strides)
        offset = (view.ctypes.data - self.base.ctypes.data) // view.itemsize
        if self.number is None:
            return Edge(self.trace.leaf(self.base, offset), strides)
        return Edge(self.number, strides, offset)

    def view(self, function):
        value = function(self.value)
        if not np.may_share_memory(value, self.base):
            return self.copy().view(function)
        return Traced(self.trace, self.number, self.base, value)

    def __getitem__(self, key):
        if isinstance(key, Traced):
            start = self[0].view(lambda x: np.broadcast_to(x, key.shape))
            return self.trace.record("gather", self.value[key.value], [start, key])
        key = key if isinstance(key, tuple) else (key,)
        return self.view(lambda x: x[key if ... in key else (*key, ...)])

    def reshape(self, *shape):
        return self.view(lambda x: x.reshape(shape))

    def transpose(self, *axes):
        return self.view(lambda x: x.transpose(*axes))

    T = property(transpose)

    def astype(self, dtype):
        return self.trace.record("cast", self.value.astype(dtype), [self])

    def copy(self):
        return self.astype(self.dtype)

    def reused(self):
        self.trace.nodes[self.number] = self.trace.nodes[self.number]._replace(reused=True)
        return self

    def __array_ufunc__(self, ufunc, method, *operands):
        if ufunc is np.matmul:
            return self._product(*operands)
        with np.errstate(all="ignore"):
            value = ufunc(*[getattr(x, "value", x) for x in operands])
        inputs = [x if isinstance(x, Traced) else self.trace.scalar(self.dtype.type(x)) for x in operands]
        name = _NAMES.get(ufunc.__name__, ufunc.__name__.replace("arc", "a"))
        return self.trace.record(name, value, inputs)

    def _product(self, a, b):
        value = a.value @ b.value
        inputs = [a[:, None], b.T] if b.ndim == 2 else [a, b]
        return self.trace.record("contract", value, inputs, value.shape + b.shape[:1], reduced=b.shape[:1])

    def reduce(self, op, axis=None, keepdims=False):
        axes = range(self.ndim) if axis is None else [at % self.ndim for at in np.atleast_1d(axis)]
        moved = self.transpose([at for at in range(self.ndim) if at not in axes] + list(axes))
        kept = moved.shape[: self.ndim - len(axes)]
        rows = moved.value.reshape(*kept, -1)
        if op.startswith("arg"):
            value = getattr(rows, op)(-1)
        else:
            wide = {"f": "float64", "V": "float64", "c": "complex128"}.get(self.dtype.kind, self.dtype)
            with np.errstate(all="ignore"):
                value = getattr(np, op).reduce(rows.astype(wide), -1, dtype=wide).astype(self.dtype)
        result = self.trace.record(
            "reduce", value, [moved], moved.shape, reduced=moved.shape[len(kept) :], attribute=op
        )
        return (
            result.reshape(*[1 if at in axes else n for at, n in enumerate(self.shape)])
            if keepdims
            else result
        )

    def sum(self, axis=None, keepdims=False):
        return self.reduce("add", axis, keepdims)

    def max(self, axis=None, keepdims=False):
        return self.reduce("maximum", axis, keepdims)

    def cumsum(self):
        return self.trace.record(
            "scan", self.value.cumsum(-1, self.dtype), [self], attribute=("add", self.ndim - 1)
        )

    def searchsorted(self, values, side):
        start, count = self[0], self.trace.scalar(np.int64(self.shape[0]))
        found = self.value.searchsorted(values.value, side)
        return self.trace.record("search", found, [start, values, count], attribute=side)

    def assign(self, value):
        """Write to this view of device memory. All of that memory is then checked."""
        result = self.trace.record("assign", self.value, [self, value])
        after = self.base.copy()
        offset = self.value.ctypes.data - self.base.ctypes.data
        np.ndarray(self.shape, self.dtype, after, offset, self.value.strides)[...] = value.value
        self.trace.expected[self.trace.nodes[result.number].inputs[0].source] = after
        return result


class Case:
    """`program(*arrays)` planned for a machine. It returns one output or several."""

    def __init__(self, machine, program, *hosts, **options):
        self.trace = Trace()
        outputs = program(*map(self.trace.array, hosts))
        self.name = f"{program.__name__} of {[f'{x.dtype}{x.shape}' for x in hosts]}"
        self.plan = self.trace.plan(
            machine, *(outputs if isinstance(outputs, tuple) else [outputs]), **options
        )

    def prepare(self, queue, kernels):
        """A function that launches the plan, and the buffer of each slot."""
        trace, context = self.trace, queue.context
        memory = {slot: np.full(nbytes, 0xA5, np.uint8) for slot, nbytes in self.plan.allocations.items()}
        memory |= {
            slot: x.reshape(-1).view(np.uint8)
            for slot, x in trace.leaves.items()
            if trace.nodes[slot].op == "buffer"
        }
        made = {}
        for raw in memory.values():
            if raw.ctypes.data not in made:
                made[raw.ctypes.data] = cl.Buffer.from_host(context, raw)
        buffers = {slot: made[raw.ctypes.data] for slot, raw in memory.items()}

        def value(argument):
            if isinstance(argument, Offset):
                return trace.offsets.get(argument.slot, 0) + argument.plus
            if isinstance(argument, Scalar):
                number = trace.leaves[argument.slot]
                if number.dtype.kind == "c":
                    return (number.real, number.imag)[argument.part]
                return (
                    number.view(f"u{number.itemsize}")
                    if number.itemsize == 2 and number.dtype.kind in "fV"
                    else number
                )
            return buffers[argument.slot] if isinstance(argument, Memory) else argument

        steps = [
            (kernels[spec], *sizes, *map(value, arguments)) for spec, *sizes, arguments in self.plan.launches
        ]

        def launch():
            for kernel, *arguments in steps:
                kernel(queue, *arguments)

        return launch, buffers

    def results(self, queue, kernels):
        """What the device gives and what NumPy gave, for all that the plan stores or writes to."""
        launch, buffers = self.prepare(queue, kernels)
        launch()
        for slot in buffers.keys() & self.trace.expected.keys():
            expected = self.trace.expected[slot]
            found = np.empty_like(expected)
            queue.read(buffers[slot], found.reshape(-1).view(np.uint8))
            yield found, expected


def compiled(context, cases):
    specs = list(dict.fromkeys(launch.spec for case in cases for launch in case.plan.launches))
    return dict(zip(specs, compile_all(context, [spec.build() for spec in specs]), strict=True))


def check(queue, cases, rtol=2e-5, atol=2e-5):
    """Run the cases, whose kernels are built as one program. Only floats get the tolerance."""
    kernels = compiled(queue.context, cases)
    for case in cases:
        pairs = list(case.results(queue, kernels))
        assert pairs
        message = "\n".join([case.name, *(str(launch.spec) for launch in case.plan.launches)])
        for found, expected in pairs:
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(found, expected, err_msg=message)
            else:
                wide = "complex128" if expected.dtype.kind == "c" else "float64"
                np.testing.assert_allclose(
                    found.astype(wide), expected.astype(wide), rtol, atol, err_msg=message
                )
