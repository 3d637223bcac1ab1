"""`kernel`: work-items, work-groups and what they share, on the device and in the interpreter."""

import dataclasses

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore import ir, lang
from tests.lang.comparing import assert_same

both = pytest.mark.parametrize("interpret", [False, True], ids=["device", "interpreter"])
RANDOM = np.random.default_rng(0)
TILE = 4


@both
def test_without_a_local_size_exactly_so_many_work_items_run(interpret):
    @cl.kernel(interpret=interpret)
    def number(out, base=100):
        x, y, z = lang.global_id(0), lang.global_id(1), lang.global_id(2)
        out[z, y, x] = base + (z * lang.global_size(1) + y) * lang.global_size(0) + x

    for size in ((1, 1, 1), (70, 3, 2), (1031, 1, 1), (5, 0, 2)):
        out = xp.zeros(np.add(size[::-1], 1), "int32")
        number[size](out, base=7)
        expected = np.arange(np.prod(size), dtype="int32").reshape(size[::-1]) + 7
        assert_same(out, np.pad(expected, (0, 1)))


@both
def test_a_short_loop_whose_start_differs_between_work_items(interpret):
    def walk(me, stop):
        total, last = 0, -1
        for last in range(me, 11, 4):
            if last == stop:
                break
            if last % 3:
                continue
            for inner in range(last % 4, 3):
                total += 10 * last + inner
        else:
            total += 1000
        return total, last

    @cl.kernel(local_size=16, interpret=interpret)
    def walks(out, stop):
        me = lang.local_id()
        out[me, 0], out[me, 1] = walk(me, stop)

    out = xp.zeros((16, 2), "int64")
    walks[16](out, 6)
    assert_same(out, np.array([walk(me, 6) for me in range(16)]))


def test_a_device_without_64_bit_atomics_shows_the_line_and_the_remedy(monkeypatch):
    @cl.kernel
    def count(total):
        lang.atomic_add(total, 0, 1)

    total = xp.zeros(1, "int64")
    planner = total._engine.planner
    monkeypatch.setattr(planner, "machine", dataclasses.replace(planner.machine, int64_atomics=False))
    with pytest.raises(lang.CompileError, match="use an array of int32") as caught:
        count[4](total)
    assert "lang.atomic_add(total, 0, 1)" in str(caught.value)


@both
def test_a_tiled_product(interpret):
    @cl.kernel(local_size=(TILE, TILE), interpret=interpret)
    def product(c, a, b):
        left, right = lang.local_array((TILE, TILE), a.dtype), lang.local_array((TILE, TILE), b.dtype)
        x, y, column, row = lang.local_id(0), lang.local_id(1), lang.global_id(0), lang.global_id(1)
        total = 0
        for start in range(0, a.shape[1], TILE):
            left[y, x] = a[row, start + x] if row < a.shape[0] and start + x < a.shape[1] else 0
            right[y, x] = b[start + y, column] if start + y < b.shape[0] and column < b.shape[1] else 0
            lang.barrier()
            total += left[y] @ right[:, x]
            lang.barrier()
        if row >= c.shape[0] or column >= c.shape[1]:
            return
        c[row, column] = total

    a, b = RANDOM.integers(-9, 9, (10, 7), "int32"), RANDOM.integers(-9, 9, (13, 7), "int32").T
    product[13, 10](c := xp.empty((10, 13), "int32"), xp.asarray(a), xp.asarray(b.T).T)
    assert_same(c, a @ b)
    assert "status" not in product.source  # Every index was proved to be in bounds.
    assert all(name in product.source for name in ("left[", "column", "total", "a_shape1"))


@both
def test_a_tree_reduction_and_sub_groups(interpret):
    @cl.kernel(local_size=16, interpret=interpret)
    def totals(out, data):
        partial, me = lang.local_array(lang.local_size(), "int32"), lang.local_id()
        value = data[lang.global_id()]
        partial[me] = value
        half = lang.local_size() // 2
        while half:
            lang.barrier()
            if me < half:
                partial[me] += partial[me + half]
            half //= 2
        lang.barrier()
        out[lang.global_id(), :3] = partial[0], lang.subgroup_sum(value, 4), lang.subgroup_max(value, 8)
        out[lang.global_id(), 3] = lang.shuffle(value, lang.subgroup_lane(4) + 1, 4)
        out[lang.global_id(), 4] = lang.group_id() * 10 + lang.group_count()

    data = RANDOM.integers(-99, 99, 48, "int32")
    totals[48](out := xp.empty((48, 5), "int32"), data)
    columns = [f(data.reshape(-1, n), 1).repeat(n) for f, n in ((np.sum, 16), (np.sum, 4), (np.max, 8))]
    columns += [np.roll(data.reshape(-1, 4), -1, 1).ravel(), np.arange(48) // 16 * 10 + 3]
    assert_same(out, np.stack(columns, 1, dtype="int32"))


@both
def test_atomics(interpret):
    @cl.kernel(interpret=interpret)
    def update(ints, floats, tickets, data):
        i = lang.global_id()
        tickets[lang.atomic_add(ints, (0, 0), 1)] = 1
        lang.atomic_min(ints[0], 1, data[i])
        lang.atomic_max(ints, (0, -1), data[i])
        lang.atomic_and(ints, (1, 0), data[i] | 6)
        lang.atomic_or(ints, (1, 1), data[i])
        lang.atomic_xor(ints, (1, 2), data[i])
        lang.atomic_add(floats, 0, data[i] * 1j + 1)
        if lang.atomic_compare_exchange(ints, (2, 0), 0, 5) == 0:
            lang.atomic_add(ints, (2, 1), lang.atomic_exchange(ints, (2, 2), 9))

    data, ints = (
        RANDOM.integers(-99, 99, 300, "int32"),
        xp.asarray([[0, 0, 0], [-1, 0, 0], [0, 0, 4]], "int32"),
    )
    update[300](ints, floats := xp.zeros(1, "complex64"), tickets := xp.zeros(300, bool), data)
    bits = [np.bitwise_and.reduce(data | 6), np.bitwise_or.reduce(data), np.bitwise_xor.reduce(data)]
    assert ints.tolist() == [[300, data.min(), data.max()], bits, [5, 4, 9]]
    assert (floats.item(), tickets.all()) == (300 + 1j * data.sum(), True)


@both
def test_private_arrays_and_temporaries(interpret):
    @cl.kernel(interpret=interpret)
    def medians(out, rows):
        i = lang.global_id()
        window = lang.private_array(5, rows.dtype)
        for k in range(5):
            at = k
            while at and window[at - 1] > rows[i, k]:
                window[at] = window[at - 1]
                at -= 1
            window[at] = rows[i, k]
        rest = rows[i] - window[2]
        out[i] = rest[::-1]

    rows = RANDOM.normal(size=(50, 9)).astype("float32")
    medians[50](out := np.empty_like(rows), rows)
    assert_same(out, (rows - np.median(rows[:, :5], 1, keepdims=True))[:, ::-1])


def test_each_private_array_is_new():
    @cl.kernel
    def fibonacci(out):
        old = out[:2]
        for _ in range(out.size):
            new = lang.private_array(2, out.dtype)
            new[0] = old[0] + old[1]
            new[1] = old[0]
            old = new
        out[:2] = old
        out[2] = lang.atomic_load(out, 0)

    fibonacci[1](out := xp.ones(3, "int32"))
    assert out.tolist() == [5, 3, 5]


def test_large_private_arrays_get_smaller_groups():
    @cl.kernel
    def spread(out):
        i, scratch = lang.global_id(), lang.private_array(1024, "int32")
        scratch[:] = 1
        scratch[i % 1024] = i
        out[i] = scratch.sum()

    spread[8192](out := xp.empty(8192, "int32"))
    assert_same(out, np.arange(8192, dtype="int32") + 1023)


def test_the_interpreter_finds_a_missing_barrier():
    @cl.kernel(local_size=4, interpret=True)
    def reverse(a):
        shared = lang.local_array(4, a.dtype)
        shared[lang.local_id()] = a[lang.global_id()]
        a[lang.global_id()] = shared[3 - lang.local_id()]

    with pytest.raises(ir.InterpretError, match="no barrier"):
        reverse[4](xp.arange(4))


@cl.kernel
def double(a):
    a[lang.global_id(0)] *= 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: double(a), TypeError, r"double\[size\]"),
        (lambda a: double[2, 2](a), ValueError, "as in CUDA"),
        (lambda a: double[1.5](a), TypeError, "one to three integers"),
        (lambda a: double[1, 1, 1, 1](a), TypeError, "one to three integers"),
        (lambda a: double[-1](a), ValueError, "negative"),
        (lambda a: double[4](a, a), TypeError, "too many"),
        (lambda a: double[4](), TypeError, "missing"),
        (lambda a: double.py_func(a), RuntimeError, "interpret=True"),
        (lambda a: cl.kernel(local_size=(2, 2))(double.py_func)[4](a), ValueError, "local size"),
        (lambda a: cl.kernel(local_size=1 << 20)(double.py_func)[4](a), ValueError, "too large"),
    ],
)
def test_a_wrong_launch_says_why(call, error, message):
    with pytest.raises(error, match=message):
        call(a := xp.ones(4, "int32"))
    assert a.tolist() == [1] * 4
