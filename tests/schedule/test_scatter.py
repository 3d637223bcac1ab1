from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from clcore.schedule.kernels.scatter.kernels import Walk
from clcore.schedule.kernels.scatter.ordered import InOrder
from tests.schedule.by_hand import CPU, GPU, SMALL_GPU, every_choice, on_device, scatter

MACHINES = pytest.mark.parametrize("machine", [CPU, GPU, SMALL_GPU], ids=["cpu", "gpu", "small"])


def job(dtype, combine, extent, *shape):
    """A target inside a larger array, and operands whose masked-off positions are far outside it."""
    rng, dtype = np.random.default_rng([extent, *shape]), np.dtype(dtype)

    def numbers(*shape):
        if dtype.kind in "iu":
            return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
        return (rng.integers(-9, 9, shape) * (1 + 2j if dtype.kind == "c" else 1)).astype(dtype)

    mask = rng.random(shape) < 0.8
    position = (
        rng.integers(0, extent, shape) if combine else rng.permutation(extent)[: mask.size].reshape(shape)
    )
    return numbers(extent + 5)[3:-2], np.where(mask, position, -(1 << 40)), numbers(shape[-1]), mask, combine


def check(got, target, position, value, mask, combine):
    expected = target.base.copy()
    where, values = position[mask] + 3, np.broadcast_to(value, mask.shape)[mask]
    if combine:
        with np.errstate(invalid="ignore"):
            getattr(np, combine).at(expected, where, values)
    else:
        expected[where] = values
    np.testing.assert_array_equal(got, expected, f"{combine} {target.dtype} {target.size} {mask.shape}")


@MACHINES
def test_stores_and_combines_as_in_numpy(queue, machine):
    jobs = [
        job("bool", None, 90_000, 70_001),
        job("complex128", None, 3000, 3, 5, 19),
        job("int8", "add", 9, 70),
    ]
    for dtype, combine in (
        ("int64", "add"),
        ("float32", "maximum"),
        ("uint64", "minimum"),
        ("complex64", "add"),
    ):
        jobs += [job(dtype, combine, extent, 70_001) for extent in (1, 37, 50_000)]
    jobs += [job("float64", "add", 100, 700, 101)]
    spoiled = job("float32", "maximum", 37, 70_001)
    spoiled[2][::20_000] = np.nan
    jobs.append(spoiled)
    for got, each in zip(on_device(queue, [scatter(machine, *each) for each in jobs]), jobs, strict=True):
        check(got, *each)


@MACHINES
@pytest.mark.parametrize("extent", [5, 5000])
def test_no_access_strays_or_races(machine, extent):
    operands = job("int64", "add", extent, 3, 401)
    check(scatter(machine, *operands).interpreted(), *operands)


def test_bins_that_do_not_fit_in_local_memory_go_to_the_target(queue):
    machine = replace(SMALL_GPU, compute_units=3)
    jobs = [job("float32", "add", 1200, 20_001), job("int64", "add", 600, 3, 2001)]
    jobs += [job("complex64", "add", 257, 9001), job("int32", "minimum", 513, 9001)]
    cases = [scatter(machine, *each) for each in jobs]
    for case, got, each in zip(cases, on_device(queue, cases), jobs, strict=True):
        assert case.plan.launches[0].spec.overflows
        check(got, *each)
    check(cases[1].interpreted(), *jobs[1])


@pytest.mark.parametrize("extent", [5, 5000])
def test_a_long_walk_is_cut_into_launches(queue, extent):
    operands = job("int64", "maximum", extent, 7, 401)
    case = scatter(replace(SMALL_GPU, longest_walk=600), *operands)
    walks = [launch for launch in case.plan.launches if isinstance(launch.spec, Walk)]
    assert [launch.global_size for launch in walks] == ([(2,)] * 3 if extent == 5 else [(1,)] * 5)
    check(case.interpreted(), *operands)
    check(*on_device(queue, [case]), *operands)


@pytest.mark.parametrize("machine", [CPU, GPU, SMALL_GPU, replace(GPU, longest_walk=70)])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_ordered_updates_neither_race_nor_change_places(machine, is_grouped):
    target, position, _, mask, _ = job("int32", "add", 9, 200)
    position = np.sort(position % 9) if is_grouped else position
    value, three = np.arange(200, dtype="int32"), np.int32(3).tobytes()
    formula = (
        ("scalar", "int32", (), three),
        ("multiply", "int32", (0, 2), b""),
        ("add", "int32", (3, 1), b""),
    )
    expected = target.base.copy()
    for at, number in zip(position[mask] + 3, value[mask], strict=True):
        expected[at : at + 1] = expected[at : at + 1] * 3 + number
    case = scatter(machine, target, position, value, mask, InOrder(formula, is_grouped))
    assert len(case.plan.launches) == (3 if machine.longest_walk else 1)
    np.testing.assert_array_equal(case.interpreted(), expected)


def test_counts_need_no_wide_atomics():
    for extent in (5, 5000):
        (launch,) = scatter(SMALL_GPU, *job("int64", "add", extent, 3000)).plan.launches
        atomics = [op for op in launch.spec.build().ops if op.code.startswith("atomic")]
        assert {op.dtype for op in atomics} == {"uint32"}


@pytest.mark.parametrize("machine", [CPU, GPU], ids=["cpu", "gpu"])
def test_every_schedule_on_offer_is_right(queue, machine):
    operands = job("int32", "add", 300, 70_001)
    for got in on_device(queue, every_choice(partial(scatter, machine, *operands))):
        check(got, *operands)
