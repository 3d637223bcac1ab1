import dataclasses
from functools import partial

import numpy as np
import pytest

from clcore.schedule.kernels.sort.network import NetworkSort
from clcore.schedule.plans import Machine
from tests.schedule.by_hand import CPU, DTYPES, GPU, SMALL_GPU, every_choice, on_device, sort

FAMILIES = pytest.mark.parametrize("machine", [CPU, GPU], ids=["cpu", "gpu"])


def awkward(dtype, *shape):
    """Return random bit patterns, with many ties among the special values that a sort can misplace."""
    rng, dtype = np.random.default_rng(shape), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind == "c":
        return awkward(f"f{dtype.itemsize // 2}", *shape[:-1], 2 * shape[-1]).view(dtype)
    if dtype.kind in "iu":
        special = np.array([0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    else:
        special = np.array([0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, -np.nan], dtype)
    anything = np.frombuffer(rng.bytes(np.prod(shape) * dtype.itemsize), dtype).reshape(shape)
    return np.where(rng.random(shape) < 0.5, anything, rng.choice(special, shape))


def check(got, x, positions, descending):
    with np.errstate(invalid="ignore"):
        keys = x.astype("float32") if x.dtype.name == "bfloat16" else x  # Its own sort mishandles NaN.
    if descending:
        keys = ~keys if keys.dtype.kind in "biu" else -keys  # NaN stays last.
    expected = np.argsort(keys, kind="stable")
    if not positions:  # Compare bits, to tell apart the signed zeros and the NaNs.
        got, expected = got.view("uint8"), np.take_along_axis(x, expected, -1).copy().view("uint8")
    np.testing.assert_array_equal(got, expected, f"{x.dtype} {x.shape} {positions=} {descending=}")


# The families share their keys, so the one that is slow to build takes only a narrow and a wide dtype.
@pytest.mark.parametrize(
    ("machine", "dtypes"), [(CPU, DTYPES), (GPU, ["int8", "complex128"])], ids=["cpu", "gpu"]
)
def test_every_dtype_sorts_as_in_numpy(queue, machine, dtypes):
    jobs = [
        (awkward(dtype, *shape), dtype in ("int16", "uint16", "float64"), descending)
        for dtype in dtypes
        for shape in [(7, 37), (2, 5003)]
        for descending in (False, True)
    ]
    for got, job in zip(on_device(queue, [sort(machine, *job) for job in jobs]), jobs, strict=True):
        check(got, *job)


@FAMILIES
def test_rows_of_any_length_and_layout(queue, machine):
    shapes = [
        (1,),
        (5, 1),
        (3000, 3),
        (9, 128),
        (9, 129),
        (3, 1024),
        (2, 4096),
        (4097,),
        (3, 7680),
        (200_003,),
    ]
    shapes.append((3, 131_073))
    base = awkward("float32", 6, 10, 4200)
    views = [
        base[::-1, 3, 1:],
        base[:, :4, 5:40],
        base.T,
        base[0, 0, ::-1],
        np.broadcast_to(base[0, 0], (2, 4200)),
    ]
    arrays = [awkward("float32", *shape) for shape in shapes] + views + [np.zeros(70_000, "float32")]
    jobs = [(x, positions, number % 2 == 1) for number, x in enumerate(arrays) for positions in (False, True)]
    for got, job in zip(on_device(queue, [sort(machine, *job) for job in jobs]), jobs, strict=True):
        check(got, *job)


@pytest.mark.parametrize(
    ("machine", "long"), [(CPU, 150), (GPU, 4200), (SMALL_GPU, 700)], ids=["cpu", "gpu", "small"]
)
@pytest.mark.parametrize("dtype", ["complex64", "int8"])
def test_no_access_strays_or_races(machine, long, dtype):
    x = awkward(dtype, 2, long if dtype == "int8" else 21)
    case = sort(machine, x, True)
    check(case.interpreted(), x, True, False)
    assert all(launch.local_size[0] <= machine.max_work_group_size for launch in case.plan.launches)


@pytest.mark.parametrize(("vector_bytes", "dtype"), [(64, "float32"), (32, "float64"), (16, "int32")])
def test_a_network_sorts_rows_that_end_anywhere_in_a_block(queue, vector_bytes, dtype):
    machine, rng = Machine(vector_bytes=vector_bytes), np.random.default_rng(0)
    shapes = [(3, length) for length in (*range(16, 70), 255, 256)] + [(600, 131), (400, 200)]
    shapes += [(60, 1100), (2, 65_535)] if vector_bytes == 64 else []
    arrays = [awkward(dtype, *shape) for shape in shapes]
    # Rows with only some of the values whose order the network forgets.
    for values in ([0.0, -0.0, 1, -1], [0.0, np.inf, -np.inf], [np.nan, -np.nan, 0.0, 2], [-0.0], [np.nan]):
        arrays += [rng.choice(np.array(values, dtype), (5, 41))] if "float" in dtype else []
    jobs = [(x, False, descending) for x in arrays for descending in (False, True)]
    cases = [sort(machine, *job) for job in jobs]
    assert {type(launch.spec) for case in cases for launch in case.plan.launches} == {NetworkSort}
    for got, job in zip(on_device(queue, cases), jobs, strict=True):
        check(got, *job)


def test_every_network_on_offer_stays_within_its_memory():
    x = awkward("float16", 2, 75)
    cases = every_choice(partial(sort, Machine(vector_bytes=8), x))
    cases = [case for case in cases if isinstance(case.plan.launches[0].spec, NetworkSort)]
    assert len(cases) == 4
    for case in cases:
        check(case.interpreted(), x, False, False)


def test_every_cpu_schedule_on_offer_is_right(queue):
    x = awkward("complex64", 70_001)
    for got in on_device(queue, every_choice(partial(sort, CPU, x, True))):
        check(got, x, True, False)


def test_every_gpu_schedule_on_offer_is_right():
    x = awkward("uint8", 8001)
    for case in every_choice(partial(sort, GPU, x)):
        check(case.interpreted(), x, False, False)


@FAMILIES
def test_lengths_directions_and_signs_share_kernels(machine):
    jobs = [("int32", 300_000, False), ("uint32", 345_678, True)]
    plans = [sort(machine, np.zeros(size, dtype), False, descending).plan for dtype, size, descending in jobs]
    first, second = ({launch.spec for launch in plan.launches} for plan in plans)
    assert first == second


@pytest.mark.parametrize(
    ("dtype", "positions"),
    [
        ("float32", False),
        ("float16", False),
        *(
            pytest.param(*each, marks=pytest.mark.thorough)
            for each in [("float64", False), ("float64", True), ("int64", False), ("int16", True)]
        ),
    ],
)
def test_a_gpu_sorts_short_rows_and_columns_in_one_launch(queue, dtype, positions):
    machine = dataclasses.replace(GPU, local_mem_size=64 << 10)
    arrays = [awkward(dtype, *shape) for shape in [(300, 5), (3, 1025), (2, 4096), (60_000, 9)]]
    arrays += [awkward(dtype, 33, 700).T, np.full((1, 4096), -0.0).astype(dtype)]
    jobs = [(x, positions, descending) for x in arrays for descending in (False, True)]
    cases = [sort(machine, *job) for job in jobs]
    assert all(len(case.plan.launches) == 1 for case in cases)
    for got, job in zip(on_device(queue, cases), jobs, strict=True):
        check(got, *job)
