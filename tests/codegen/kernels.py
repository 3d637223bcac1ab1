"""Kernels that use memory, atomics and sub-groups, each with a launch and NumPy's answer.

They run on the device in this folder's tests, and again under Oclgrind.
"""

from typing import NamedTuple

import numpy as np

from clcore import ir
from tests.ir import cases


class Case(NamedTuple):
    launch: tuple  # the kernel, the sizes and the arguments
    expected: dict  # by the number of the argument


def every_width(dtype):
    """Each width goes from an odd address through registers and local memory, and comes back reversed."""
    build = ir.Builder("widths", local_size=2)
    x, out = build.buffer("x", dtype, readonly=True, restrict=True), build.buffer("out", dtype, restrict=True)
    item, tile, own = build.local_id(0), build.local("tile", dtype, 2 * 17), build.register("own", dtype, 17)
    for lanes in range(1, 17):
        own[1] = x.load(item + 1, lanes)
        tile[item * 17 + 1] = own.load(1, lanes)
        build.barrier()
        value = tile.load((1 - item) * 17 + 1, lanes)
        out[(lanes * 2 + item) * 16] = ir.select(value != x[0], value[::-1], x[0])
        build.barrier("local")
    data = cases.inputs(dtype)[0][:18]
    expected = np.zeros((17, 2, 16), dtype.numpy)
    for lanes in range(1, 17):
        for item in (0, 1):
            value = data[2 - item :][:lanes]
            expected[lanes, item, :lanes] = np.where(value != data[0], value[::-1], data[0])
    return Case((build.finish(), 2, 2, data, np.zeros_like(expected)), {1: expected})


def aligned_and_masked(dtype):
    build = ir.Builder("masked", local_size=4)
    x, out = build.buffer("x", dtype, readonly=True), build.buffer("out", dtype)
    item, tile = build.local_id(0), build.local("tile", dtype, 64)
    for row, lanes in enumerate((2, 4, 8, 16)):
        tile.store(item * 16, x.load(item * 16, lanes, aligned=True, where=item < 2, other=1), aligned=True)
        out.store(
            row * 64 + item * 16, tile.load(item * 16, lanes, aligned=True), aligned=True, where=item != 1
        )
    scattered = item * 4 + build.const([3, 2, 1, 0])
    out.store(256 + scattered, x.load(scattered * 3, where=scattered * 3 < 32, other=1), where=scattered != 5)
    out.store(272 + item * 4, x.load(item * 4 + 21, 4, where=item * 4 + build.const([21, 22, 23, 24]) < 32))
    data = cases.inputs(dtype)[0][:32]
    expected = np.zeros(288, dtype.numpy)
    for row, lanes in enumerate((2, 4, 8, 16)):
        expected[:256].reshape(4, 4, 16)[row, 0, :lanes] = data[:lanes]
        expected[:256].reshape(4, 4, 16)[row, 2:, :lanes] = 1
    expected[256:272] = [*data[::3], *[1] * 5]
    expected[256 + 5] = 0
    expected[272:283] = data[21:]
    return Case((build.finish(), 4, 4, data, np.zeros_like(expected)), {1: expected})


def atomics(dtype, groups=4):
    """Every atomic, on a buffer and through local memory. No answer depends on the order of work-items."""
    group = 16
    build = ir.Builder("atomics", local_size=group)
    x, out, old = (
        build.buffer("x", dtype, readonly=True),
        build.buffer("out", dtype),
        build.buffer("old", dtype),
    )
    tickets = build.buffer("tickets", "int32")
    item, value = build.local_id(0), x[build.global_id(0)]
    functions = {"add": np.add, "max": np.maximum, "min": np.minimum}
    if dtype.is_integer:
        functions |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    count = len(functions)
    tile = build.local("tile", dtype, count)
    with build.when(item == 0):
        tile[0] = value.broadcast(count)
    build.barrier()
    for slot, name in enumerate(functions):
        with build.when(item > 0):
            getattr(tile, f"atomic_{name}")(slot, value)
    build.barrier()
    for slot, name in enumerate(functions):
        getattr(out, f"atomic_{name}")(slot, value)
        with build.when(item == 0):
            getattr(out, f"atomic_{name}")(count + slot, tile[slot])
    # The old values are distinct exactly if the update is indivisible.
    tickets.atomic_add(out.atomic_add(2 * count, 1).astype("int32"), 1)
    guess = build.variable(out.atomic_load(2 * count + 1))
    with build.forever():
        found = out.atomic_compare_exchange(2 * count + 1, guess.value, guess.value + 2)
        build.break_if(found == guess.value)
        guess.value = found
    build.fence()
    old.atomic_add(build.global_id(0), old.atomic_exchange(build.global_id(0), value))

    items = groups * group
    if dtype.is_integer:
        data = cases.inputs(dtype)[0][:items] & ~dtype.numpy.type(2) | 4
    else:
        data = np.random.default_rng(0).integers(-999, 999, items).astype(dtype.numpy) / 4
    start = np.array([*[data[0]] * (2 * count), 0, 0], dtype.numpy)
    totals = [function.reduce([data[0], *data], dtype=dtype.numpy) for function in functions.values()]
    launch = build.finish(), items, group, data, start, data[::-1].copy(), np.zeros(items, "int32")
    totals = np.array([*totals, *totals, items, 2 * items], dtype.numpy)
    return Case(launch, {1: totals, 2: data + data[::-1], 3: np.ones(items, "int32")})


def subgroups(dtype, local_size=(64,), widths=(2, 8, 32, 64)):
    build = ir.Builder("subgroups", local_size=local_size)
    x, out = build.buffer("x", dtype, readonly=True), build.buffer("out", dtype)
    at = build.group_id(0) * 64 + build.flat_local_id()
    random = np.random.default_rng(0)
    data = cases.inputs(dtype)[0][:128]
    if dtype.kind == "f":  # small enough for sums to be exact in any order
        data = random.integers(-3, 4, 128).astype(dtype.numpy)
    results = []
    for width in widths:
        split, lane = data.reshape(-1, width), build.subgroup_lane(width)
        results += [
            (build.shuffle(x[at], lane - 1, width), np.roll(split, 1, axis=1)),
            (build.subgroup_reduce("add", x[at], width), split.sum(1, dtype.numpy).repeat(width)),
        ]
    pair = build.subgroup_reduce("maximum", ir.vectorize(x[at], x[127 - at]), 16)
    results += [
        (pair[0], data.reshape(-1, 16).max(1).repeat(16)),
        (pair[1], data[::-1].reshape(-1, 16).max(1).repeat(16)),
    ]
    for row, (value, _) in enumerate(results):
        out[row * 128 + at] = value
    expected = np.array([answer.reshape(-1) for _, answer in results])
    sizes = (2 * local_size[0], *local_size[1:]), local_size
    return Case((build.finish(), *sizes, data, np.zeros_like(expected)), {1: expected})


def wmma_matmul(a, b, c):
    """a @ b.T + c, with a sub-group for each 16 x 8 tile of the result and two sub-groups to a work-group."""
    (rows, depth), columns = a.shape, len(b)
    build = ir.Builder("wmma_matmul", local_size=64)
    left, right = (build.buffer(name, a.dtype, readonly=True) for name in "ab")
    out, k_size = build.buffer("c", "float32"), build.scalar("k_size", "int64", bounds=(0, 2**20))
    tile = build.global_id(0) // 32
    row, column = tile // (columns // 8) * 16, tile % (columns // 8) * 8
    total = build.variable(build.load_fragment("c", out, row * columns + column, (columns, 1)))
    with build.loop(0, k_size, 16) as k:
        total.value = build.wmma(
            build.load_fragment("a", left, row * k_size + k, (k_size, 1), aligned=True),
            build.load_fragment("b", right, column * k_size + k, (1, k_size)),
            total.value,
        )
    build.store_fragment(out, row * columns + column, (columns, 1), total.value, aligned=True)
    expected = (a.astype("f8") @ b.astype("f8").T + c).astype("f4")
    return Case((build.finish(), rows * columns // 4, 64, a, b, c, depth), {2: expected})


def exact_wmma(dtype):
    random = np.random.default_rng(0)
    a, b = ((random.integers(-64, 64, shape) / 8).astype(dtype.numpy) for shape in ((32, 48), (24, 48)))
    return wmma_matmul(a, b, random.integers(-99, 99, (32, 24)).astype("f4"))
