"""NVIDIA's radix sort. Its one special op has a portable form, so it also runs on other devices."""

import dataclasses
from functools import partial

import numpy as np
import pytest

from clcore import ir
from clcore.schedule.kernels.sort.chained import ChainedSchedule, MoveRecords
from clcore.schedule.kernels.sort.gpu import MoveTiles
from tests.schedule.by_hand import GPU, every_choice, on_device, sort
from tests.schedule.reference import interpret_launches
from tests.schedule.test_sort import awkward, check

NVIDIA = dataclasses.replace(GPU, compute_units=1, local_mem_size=48 << 10, ptx=80)


def chained(x, positions=False, descending=False):
    """A plan with small tiles, which tries leading passes however few the keys are."""
    schedule = ChainedSchedule(3, x.itemsize == 8)
    return sort(NVIDIA, x, positions, descending, choose=lambda problem, default, others: schedule)


def with_varying_bytes(dtype, places, *shape):
    mask = sum(0xFF << 8 * place for place in places)
    bits = np.random.default_rng(places).integers(1 << 64, size=shape, dtype="uint64") & mask
    return (bits | 0x3132333435363738 & ~mask).astype(f"u{np.dtype(dtype).itemsize}").view(dtype)


def with_runs(*lengths):
    """Keys whose high bytes tell most apart, and tie in runs of some lengths, and at both ends."""
    rng = np.random.default_rng(lengths)
    high = np.unique(rng.integers(1, (1 << 16) - 1, 6000, "uint64"))
    counts = np.ones(len(high), int)
    counts[rng.choice(len(high), len(lengths), replace=False)] = lengths
    high = np.concatenate([high.repeat(counts), np.array([0, (1 << 16) - 1], "uint64").repeat(5)])
    return rng.permutation(high << 48 | rng.integers(1 << 32, size=len(high), dtype="uint64") & 0xFFFFFF03)


def in_clusters():
    """Each byte of these takes many values, but the high ones go together."""
    rng = np.random.default_rng(0)
    centres = rng.integers(1 << 64, size=200, dtype="uint64")
    return rng.choice(centres, 12_000) ^ rng.integers(256, size=12_000, dtype="uint64")


def passes_of(case):
    """How many leading passes ran, and how many full ones. Each draws its tiles from a word of the state."""
    (state,) = case.plan.launches[0].arguments
    memory = interpret_launches(case.plan, case.leaves, case.offsets)
    tickets = memory[state.slot].view("uint32")[3:19].reshape(2, 8)
    return tuple(np.count_nonzero(tickets, 1)), case._shaped(memory[case.result])


@pytest.mark.parametrize(
    ("dtype", "positions"),
    [
        ("float32", True),
        ("float64", False),
        *(pytest.param(*each, marks=pytest.mark.thorough) for each in [("int32", False), ("int64", True)]),
    ],
)
def test_any_set_of_bytes_may_vary(queue, dtype, positions):
    arrays = [awkward(dtype, 2, 4200), awkward(dtype, 3, 4700)[::-1, 5:], awkward(dtype, 7 * 768)]
    arrays += [
        with_varying_bytes(dtype, each, 2, 4500) for each in ([], [2], [0, 3], [0, 1, 3], [1, 3, 4, 6, 7])
    ]
    arrays.append(
        np.stack([np.zeros(4200), np.arange(4200)[::-1]]).astype(dtype)
    )  # The first row is constant.
    jobs = [(x, positions, descending) for x in arrays for descending in (False, True)]
    for got, job in zip(on_device(queue, [chained(*job) for job in jobs]), jobs, strict=True):
        check(got, *job)


@pytest.mark.parametrize("positions", [False, pytest.param(True, marks=pytest.mark.thorough)])
def test_runs_that_share_their_leading_bytes_are_put_in_order(queue, positions):
    repeated = np.random.default_rng(0).choice(with_runs(1)[:150], 9000)  # Its long runs are in order.
    arrays = [with_runs(*[2, 5, 31, 32] * 20), with_runs(33), with_runs(70, 3), repeated]
    arrays.append(np.stack([with_runs(1)[:4500], with_runs(900)[:4500]]))
    jobs = [(x, positions, descending) for x in arrays for descending in (False, True)]
    for got, job in zip(on_device(queue, [chained(*job) for job in jobs]), jobs, strict=True):
        check(got, *job)


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (with_varying_bytes("int32", [], 4200), (0, 1)),
        (with_varying_bytes("int64", [0, 1, 5], 4200), (0, 3)),
        (with_runs(32, 32), (2, 0)),
        (with_runs(33), (2, 6)),
        (in_clusters(), (0, 8)),
    ],
)
def test_only_the_passes_that_are_needed_run(x, expected):
    passes, got = passes_of(chained(x))
    check(got, x, False, False)
    assert passes == expected


@pytest.mark.parametrize(("dtype", "positions"), [("float32", False), ("float64", False), ("int64", True)])
def test_every_schedule_on_offer_fits_and_the_portable_ones_stay_on_offer(dtype, positions):
    x = np.zeros(5000, dtype)
    cases, portable = (
        every_choice(partial(sort, dataclasses.replace(NVIDIA, ptx=ptx), x, positions)) for ptx in (80, 0)
    )
    specs = [{launch.spec for case in each for launch in case.plan.launches} for each in (cases, portable)]
    assert {spec for spec in specs[1] if isinstance(spec, MoveTiles)} < specs[0]
    largest = max((spec for spec in specs[0] if isinstance(spec, MoveRecords)), key=lambda spec: spec.items)
    ir.verify(largest.build(), local_mem_size=NVIDIA.local_mem_size)
