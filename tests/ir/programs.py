"""Random kernels whose every result is defined to the bit, to check one way of running against another."""

import numpy as np
from hypothesis import HealthCheck, settings

from clcore import ir
from clcore.ir.table import ELEMENTWISE
from tests.ir import cases

GROUP, ITEMS = 8, 24
_SLOTS = 128  # elements of each output that one work-item owns
_SPAN = 64  # indices that a load may start from

# Left out: approximate functions, those that show a NaN's sign, and those that a device may round loosely.
_UNDEFINED_BITS = {"signbit", "copysign", "divide", "reciprocal", "sqrt", "floor_divide"}
_OPS = {
    dtype: [
        name
        for name, row in ELEMENTWISE.items()
        if dtype.kind in row.c and not (dtype.kind == "f" and (row.ulps or name in _UNDEFINED_BITS))
    ]
    for dtype in ir.DTYPES
}
_INDEX_OPS = ["add", "multiply", "floor_divide", "remainder"] * 3 + [
    *(
        "subtract",
        "minimum",
        "maximum",
        "left_shift",
        "right_shift",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
    ),
    *("truncate_divide", "fmod"),
]


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


class _Generator:
    def __init__(self, random):
        self.random = random
        build = self.build = ir.Builder("random", local_size=GROUP)
        self.dtypes = [
            ir.as_dtype(name) for name in dict.fromkeys(["bool", "int64", *random.sample(ir.DTYPES, 3)])
        ]
        self.inputs = {dtype: build.buffer("in", dtype, readonly=True) for dtype in self.dtypes}
        self.outputs = {dtype: build.buffer("out", dtype) for dtype in self.dtypes}
        self.small, self.any = build.scalar("small", "int64", bounds=(1, 5)), build.scalar("any", "int64")
        self.values = [self.small, self.any, build.local_id(0), build.group_id(0), build.global_id(0)]
        self.variables = []
        self.next_slot = dict.fromkeys(self.dtypes, 0)
        self.shared = build.local("shared", "int64", GROUP)
        self.registers = build.register("registers", "int64", 4)
        self.registers.store(0, build.const([1, 2, 3, 4]))

    def recent(self, candidates):
        return candidates[-1 - min(int(self.random.expovariate(0.3)), len(candidates) - 1)]

    def value(self, dtype, lanes=1):
        random = self.random
        fitting = [value for value in self.values if value.dtype == dtype and value.lanes in (1, lanes)]
        if fitting and random.random() < 0.75:
            return self.recent(fitting).broadcast(lanes)
        if dtype not in self.inputs or random.random() < 0.5:
            return self.build.const(random.choice(cases.edge_values(ir.as_dtype(dtype))), dtype, lanes)
        return self.inputs[dtype].load(self.recent_index() % _SPAN, lanes)

    def recent_index(self):
        return self.recent([value for value in self.values if value.dtype.is_integer and value.lanes == 1])

    def condition(self):
        compare = self.random.choice([ir.less, ir.greater_equal, ir.not_equal])
        return compare(self.recent_index() % 5, self.random.randint(0, 3))

    def keep(self, value):
        if value.dtype in self.outputs and self.next_slot[value.dtype] + value.lanes <= _SLOTS:
            self.outputs[value.dtype][self.build.global_id(0) * _SLOTS + self.next_slot[value.dtype]] = value
            self.next_slot[value.dtype] += value.lanes

    def arithmetic(self):
        dtype, lanes = self.random.choice(self.dtypes), self.random.choice([1, 1, 1, 2, 3, 4, 6, 8, 16])
        name = self.random.choice(_OPS[dtype])
        kinds = {"T": dtype, "B": "bool", "I": "int32"}
        return ir.apply(name, *(self.value(kinds[role], lanes) for role in ELEMENTWISE[name].operands))

    def index_arithmetic(self):
        """Starts from bounded values, so that simplification and narrowing have something to prove."""
        random = self.random
        bounded = [self.small, self.build.local_id(0), self.build.group_id(0) % 4, self.recent_index() & 63]
        value = random.choice([*bounded, self.recent_index()]).astype("int64")
        for _ in range(random.randint(1, 5)):
            other = random.choice([*bounded, -4, -1, 0, 1, 2, 3, 4, 8, 12, 31, 2**30, 2**62])
            other = other.astype("int64") if isinstance(other, ir.Value) else other
            value = ir.apply(
                random.choice(_INDEX_OPS), *((value, other) if random.random() < 0.85 else (other, value))
            )
        return value

    def conversion(self):
        value, dtype = self.recent(self.values), self.random.choice(self.dtypes)
        if value.dtype.is_integer and dtype.is_integer and dtype.bits == value.dtype.bits:
            return value.bitcast(dtype)
        return value.astype(dtype)

    def swizzle(self):
        value = self.recent(self.values)
        return value[[self.random.randrange(value.lanes) for _ in range(self.random.choice([1, 2, 4, 5]))]]

    def masked_load(self):
        dtype, index = self.random.choice(self.dtypes), self.recent_index().astype("int64")
        return self.inputs[dtype].load(index, where=(index >= 0) & (index < _SPAN), other=self.value(dtype))

    def private_memory(self):
        before = self.registers[self.recent_index() % 4]
        self.registers[self.recent_index() % 4] = self.value("int64")
        return before

    def assignment(self):
        if not self.variables or self.random.random() < 0.25:
            self.variables.append(self.build.variable(self.recent(self.values)))
        variable = self.random.choice(self.variables)
        before = variable.value
        variable.value = before + self.value(variable.dtype, variable.lanes)
        return before

    def exchange(self):
        build, value = self.build, self.value(self.random.choice(self.dtypes))
        match self.random.randrange(3):
            case 0:
                return build.shuffle(value, self.recent_index(), self.random.choice([2, 4, 8]))
            case 1:
                return build.subgroup_reduce(self.random.choice(["add", "maximum"]), value, 4)
        self.shared[build.local_id(0)] = self.value("int64")
        build.barrier()
        found = self.shared[self.recent_index() % GROUP]
        build.barrier()
        return found

    def block(self, size, depth, uniform, in_loop=False):
        random = self.random
        scope = len(self.values), len(self.variables)
        steps = [self.arithmetic] * 5 + [self.index_arithmetic] * 3 + [self.assignment] * 2
        steps += [self.conversion, self.swizzle, self.masked_load, self.private_memory] + [
            self.exchange
        ] * uniform
        while size > 0:
            if depth < 3 and random.random() < 0.15:
                inner = random.randint(1, size)
                self.control(inner, depth + 1, uniform, in_loop)
                size -= inner
            elif in_loop and random.random() < 0.1:
                self.build.break_if(self.condition())
            else:
                self.values.append(random.choice(steps)())
                if random.random() < 0.5:
                    self.keep(self.values[-1])
                size -= 1
        for variable in self.variables[scope[1] :]:
            self.keep(variable.value)
        del self.values[scope[0] :], self.variables[scope[1] :]

    def control(self, size, depth, uniform, in_loop):
        """`in_loop` allows a break, which is only safe in a loop that has no barrier."""
        random, build = self.random, self.build
        uniform = uniform and random.random() < 0.4
        if random.random() < 0.4:
            with build.when(build.group_id(0) != self.small - 2 if uniform else self.condition()):
                self.block(size // 2, depth, uniform, in_loop)
            if random.random() < 0.6:
                with build.otherwise():
                    self.block(size // 2, depth, uniform, in_loop)
            return
        counts = [(random.randint(0, 3),), (5, 0, -2), (-1, 6, 3), (self.small,), (0, 5, self.small)]
        counts += [] if uniform else [(self.recent_index() % 4,), (build.local_id(0), 9, 4)]
        with build.loop(*random.choice(counts), unroll=random.choice([None, None, True, 2])) as counter:
            self.values.append(counter)
            self.block(size, depth, uniform, not uniform)
            self.values.pop()


def random_launch(random, size):
    """A kernel of about `size` statements, and the rest of what a launch of it takes."""
    generator = _Generator(random)
    generator.block(size, 0, True)
    start = random.randrange(cases.COUNT - 2 * _SPAN)
    inputs = [cases.inputs(dtype)[0][start : start + 2 * _SPAN] for dtype in generator.dtypes]
    outputs = [np.zeros(ITEMS * _SLOTS, dtype.numpy) for dtype in generator.dtypes]
    scalars = random.randint(1, 5), random.choice([0, -3, 11, 2**31, 2**63 - 1, -(2**63)])
    return generator.build.finish(), ITEMS, GROUP, *inputs, *outputs, *scalars
