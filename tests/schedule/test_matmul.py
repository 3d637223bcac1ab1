"""Matrix kernels against NumPy's einsum, on the device and in the interpreter.

The interpreter also finds reads out of bounds, unaligned vectors and missing barriers.
"""

import dataclasses

import numpy as np
import pytest

from clcore import ir
from clcore.compiler import target_of
from clcore.compiler.planner import Planner
from clcore.schedule.kernels import matmul
from clcore.schedule.kernels.matmul import gpu, is_matmul
from clcore.schedule.kernels.matmul.cpu import Blocks
from clcore.schedule.kernels.matmul.dmma import DmmaMatmul, DmmaTiles
from clcore.schedule.kernels.matmul.gpu import Tiles
from clcore.schedule.kernels.matmul.mma import MmaTiles
from clcore.schedule.kernels.matmul.wgmma import WgmmaTiles
from tests.schedule.matmul_cases import AMPERE, AVX2, AVX512, GPU, HOPPER, Case, on_device, product, whole

DTYPES = [*map(str, ir.DTYPES), "complex64", "complex128"]
H100 = dataclasses.replace(HOPPER, has_fast_float64=True)
ORDERS = ["NN", "TN", "NT", "TT"]


@pytest.fixture
def machine(queue):
    return Planner(queue).machine


@pytest.fixture
def every_path(monkeypatch):
    """Small products take the paths that are meant for large ones."""
    monkeypatch.setattr(matmul, "_ALIGNING_VOLUME", 0)
    monkeypatch.setattr(matmul, "_WGMMA_VOLUME", 0)
    monkeypatch.setattr(matmul, "_WIDENING_SIDE", 0)
    monkeypatch.setattr(matmul, "_SMALL_AREA", 0)
    monkeypatch.setattr(gpu, "_ALIGNING_SIDE", 0)


def check_on_device(queue, cases, machine, target=None):
    for case, result in zip(cases, on_device(queue, cases, machine, target), strict=True):
        case.check(result)


def specs(case, machine):
    return [launch.spec for launch in case.plan(machine).launches]


def offered(case, machine):
    """The schedules that a tuner would try."""
    found = []
    case.plan(machine, lambda problem, default, others: found.extend(others()) or default)
    return found


def strided(dtype="float32", side=11, **options):
    """Layouts beyond the transposes. No group of axes in the second collapses."""
    return [
        Case(
            "bmk,bkn->bnm",
            whole((3, side, 30), dtype)[:, ::-1, ::2],
            whole((3, 15, side + 9), dtype)[..., 1:],
            **options,
        ),
        Case(
            "gamjhk,hbkgjn->gamhbn",
            whole((2, 2, side, 3, 2, 6), dtype)[:, :, 1:],
            whole((2, 2, 6, 2, 3, side), dtype),
            bias=whole((side - 1, 1, 1, side)),
            **options,
        ),
        Case(
            "mkb,knb->mnb",
            np.broadcast_to(whole((side, 1, 2), dtype), (side, 7, 2)),
            whole((7, side, 2), dtype),
            **options,
        ),
    ]


@pytest.mark.parametrize(
    ("spec", "a", "b", "expected"),
    [
        ("mk,kn->mn", (20, 30), (30, 40), True),
        ("bmk,kn->bmn", (50, 2, 30), (30, 40), True),
        ("bmk,bkn->bmn", (5, 16, 16), (5, 16, 16), True),
        ("bmk,bkn->bmn", (5000, 3, 3), (5000, 3, 3), False),
        ("mk,k->m", (300, 300), (300,), False),
        ("mk,mk->m", (300, 300), (300, 300), False),
        ("mk,kn->mn", (300, 1), (1, 300), False),
    ],
)
def test_only_products_that_fill_a_tile_are_taken(spec, a, b, expected):
    node = Case(spec, whole(a), whole(b)).node
    assert is_matmul(node) == expected
    assert node._replace(op="reduce").row.applies is None


def test_every_dtype_on_the_device(queue, machine):
    missing = () if "float64" in queue.device.summary.dtypes else ("float64", "complex128")
    dtypes = [dtype for dtype in DTYPES if dtype not in missing]
    cases = [product(13, 21, 19, dtype, ORDERS[at % 4]) for at, dtype in enumerate(dtypes)]
    check_on_device(queue, cases, machine)
    if missing:
        pytest.skip("the other dtypes pass, but the device has no double precision")


def test_sizes_and_layouts_on_the_device(queue, machine):
    cases = [product(m, 250, k, order=order) for m, k in ((48, 8), (203, 601)) for order in ("NN", "TT")]
    cases += [
        product(1100, 250, 300, bias=whole((250,))),
        product(9, 10, 40000, bias=whole((9, 1))),
        *strided(),
    ]
    assert len(specs(cases[5], machine)) == 2 or machine.compute_units == 1
    check_on_device(queue, cases, machine)


def test_sums_are_accurate_and_padding_adds_nothing(queue, machine):
    generator = np.random.default_rng(0)
    a, b = np.full((210, 1010), np.nan, "float32"), np.full((1010, 260), np.nan, "float32")
    a[3:206, 4:1005], b[4:1005, 4:254] = generator.random((203, 1001)), generator.random((1001, 250))
    a[205, 1004] = b[1004, 253] = np.inf
    case = Case("mk,kn->mn", a[3:206, 4:1005], b[4:1005, 4:254])
    (result,) = on_device(queue, [case], machine)
    np.testing.assert_allclose(result, case.a.astype("float64") @ case.b.astype("float64"), rtol=3e-6)


def test_the_portable_gpu_kernel_on_the_device(queue, device):
    schedules = offered(product(70, 140, 37), GPU) if device.summary.is_gpu else [Tiles(32, 32, 4, 4, 4)]
    cases = [
        product(70, 140, 37, order=order, schedule=tiles) for tiles in schedules for order in ("NN", "TT")
    ]
    check_on_device(queue, cases, GPU, dataclasses.replace(target_of(device), ptx=0))


@pytest.mark.usefixtures("every_path")
def test_tensor_cores_on_the_device(queue, machine):
    """NVIDIA's GPUs run each schedule that they can. Other devices run one of each kind, lowered."""
    for family, lowered in ((AMPERE, MmaTiles(32, 32, 32, 1, 2)), (HOPPER, WgmmaTiles(64, 64, 3))):
        if family.ptx in (machine.ptx, min(machine.ptx, 80)):
            cases = strided("float16", 70)
            for at, tiles in enumerate(offered(product(64, 64, 64, "float16"), family)):
                cases.append(product(600, 1032, 328, "float16", ORDERS[at % 4], schedule=tiles))
                cases.append(
                    product(67, 75, 3100, "bfloat16", ORDERS[~at % 4], schedule=tiles, bias=whole((75,)))
                )
        else:
            cases = [product(72, 136, 136, "bfloat16", "TT", schedule=lowered)]
        if machine.local_mem_size >= 64 << 10 or family is AMPERE:
            check_on_device(queue, cases, family)


def float64_cases(dtype, machine, side=None):
    """Each schedule for float64 tensor cores, with aligned operands and without."""
    schedules = [x for x in offered(product(64, 64, 64, dtype), machine) if isinstance(x, DmmaTiles)]
    assert schedules
    return [
        product(
            (side or tiles.rows + 4) + odd,
            (side or tiles.columns + 8) + odd,
            512 // np.dtype(dtype).itemsize + 4 + odd,
            dtype,
            ORDERS[(at + 3 * odd) % 4],
            schedule=tiles,
        )
        for at, tiles in enumerate(schedules)
        for odd in (0, 1)
    ]


def with_special_values(dtype, **options):
    """A product with infinities and NaN, inside matrices of NaN that it must not read."""
    a, b = np.full((40, 40), np.nan, dtype), np.full((40, 40), np.nan, dtype)
    a[1:20, 2:23], b[2:23, 4:22] = whole((19, 21), dtype), whole((21, 18), dtype)
    a[19, 22], a[3, 5], b[22, 21], b[2, 7] = np.inf, np.nan, -np.inf, np.inf
    return Case("mk,kn->mn", a[1:20, 2:23], b[2:23, 4:22], **options)


@pytest.mark.parametrize("dtype", ["float64", "complex128", "float32", "complex64"])
@pytest.mark.usefixtures("every_path")
def test_float64_tensor_cores_on_the_device(queue, machine, dtype):
    """NVIDIA's GPUs run each schedule that they can. Other devices run a small one, lowered."""
    if "float64" not in queue.device.summary.dtypes:
        pytest.skip("the device has no double precision")
    if machine.has_fast_float64 or (machine.ptx in (80, 90) and np.finfo(dtype).bits == 64):
        special, cases = (
            with_special_values(dtype),
            float64_cases(dtype, machine, 600) + strided(dtype, 70)[::2],
        )
    else:
        special, cases = with_special_values(dtype, schedule=DmmaTiles(32, 32, 2, 2, 3)), []
        machine = H100
    assert all(isinstance(specs(case, machine)[0], DmmaMatmul) for case in [special, *cases])
    check_on_device(queue, cases, machine)
    with np.errstate(invalid="ignore"):
        expected = special.expected()
    (found,) = on_device(queue, [special], machine)
    np.testing.assert_array_equal([found.real, found.imag], [expected.real, expected.imag])


def test_cpu_blocks_in_the_interpreter():
    blocks = Blocks(rows=2, vectors=2, lanes=2, depth=4, block_rows=4, block_columns=4)
    cases = [product(5, 7, 7, order=order, schedule=blocks) for order in ("NN", "TT")]
    for case in [*cases, product(4, 5, 5, "complex64", schedule=blocks)]:
        case.check(case.interpreted(AVX2))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_for_a_gpu(dtype):
    case = product(12, 20, 12, dtype, ORDERS[DTYPES.index(dtype) % 4], schedule=Tiles(8, 8, 4, 2, 2))
    case.check(case.interpreted(GPU))


def test_every_gpu_schedule():
    for at, tiles in enumerate(offered(product(64, 64, 64), AMPERE)):
        size = 132 + at % 2
        case = product(size, size, 20 + at % 3, order=ORDERS[at // 2 % 4], schedule=tiles)
        case.check(case.interpreted(AMPERE))


def test_layouts_and_split_sums_for_a_gpu():
    split = product(9, 10, 700, "int16", bias=whole((10,)))
    assert len(specs(split, dataclasses.replace(GPU, compute_units=100))) == 2
    for case in [*strided(), split]:
        case.check(case.interpreted(dataclasses.replace(GPU, compute_units=100)))


@pytest.mark.usefixtures("every_path")
def test_unaligned_operands_are_copied_for_a_gpu():
    for case in [product(13, 18, 21), product(13, 18, 21, order="TT"), *strided()]:
        assert "aligned copy" in str(specs(case, GPU)[0])
        case.check(case.interpreted(GPU))


@pytest.mark.parametrize("machine", [GPU, AMPERE, HOPPER])
def test_the_alignment_that_arrays_report_spares_a_large_product_any_copy(machine):
    case = product(2048, 2048, 256, "float16")
    for slot, view in case.views.items():
        case.views[slot] = view._replace(alignment=machine.alignment_bytes // 2)
    assert len(specs(case, machine)) == 1


@pytest.mark.usefixtures("every_path")
@pytest.mark.parametrize(("machine", "name"), [(AMPERE, "mma.sync"), (HOPPER, "wgmma")])
def test_every_tensor_core_schedule(machine, name):
    cases = [product(67, 75, 2100, "bfloat16", bias=whole((75,)))]
    for at, tiles in enumerate(offered(product(64, 64, 64, "float16"), machine)):
        cases.append(product(264, 264 + at % 2, 72, "float16", ORDERS[at % 4], schedule=tiles))
    cases.append(
        Case("bmk,bkn->bmn", whole((9, 64, 72), "float16"), whole((9, 72, 80), "float16")[::-1, :, 8:])
    )
    for case in cases:
        assert any(f": {name}," in str(spec) for spec in specs(case, machine))
        case.check(case.interpreted(machine))


@pytest.mark.usefixtures("every_path")
@pytest.mark.parametrize(
    "dtype",
    [
        "float64",
        *(pytest.param(x, marks=pytest.mark.thorough) for x in ("complex128", "float32", "complex64")),
    ],
)
def test_every_float64_tensor_core_schedule(dtype):
    split = product(9, 10, 9000, dtype, "TN", bias=None if "complex" in dtype else whole((10,)))
    machine = dataclasses.replace(H100, compute_units=40)
    assert specs(split, machine)[1].width > 1
    for case in [
        *float64_cases(dtype, machine),
        *strided(dtype)[:: 2 if "complex" in dtype else 1],
        split,
    ]:
        assert isinstance(specs(case, machine)[0], DmmaMatmul)
        case.check(case.interpreted(machine))


@pytest.mark.parametrize(
    ("machine", "dtype", "expected"),
    [
        (AMPERE, "float64", True),
        (dataclasses.replace(AMPERE, ptx=86), "float64", False),
        (HOPPER, "float32", False),
        (H100, "float32", True),
        (dataclasses.replace(H100, ptx=80), "float32", False),
    ],
)
def test_float64_tensor_cores_are_taken_only_where_they_are_fast(machine, dtype, expected):
    assert isinstance(specs(product(64, 64, 64, dtype), machine)[0], DmmaMatmul) == expected


def test_only_hopper_takes_more_local_memory_than_it_reports():
    for dtype in ("float64", "complex128"):
        (spec,) = specs(product(512, 512, 512, dtype), AMPERE)
        ir.verify(spec.build(), local_mem_size=AMPERE.local_mem_size)


def test_a_record_of_portable_tiles_outranks_float64_tensor_cores():
    tiles, problems = Tiles(64, 64, 16, 4, 4), set()

    def choose(problem, default, others):
        problems.add(problem)
        return tiles if tiles in others() else default

    (launch,) = product(256, 256, 64, "float64").plan(HOPPER, choose).launches
    assert launch.spec.tiles == tiles
    assert problems == {"matmul float64 1x256x256x64"}


@pytest.mark.parametrize(("items", "memory"), [(256, 32 << 10), (64, 16 << 10), (16, 4 << 10), (1, 4 << 10)])
def test_a_small_gpu_is_not_overfilled(items, memory):
    machine = dataclasses.replace(GPU, max_work_group_size=items, local_mem_size=memory)
    for dtype in ("float32", "complex128"):
        (launch,) = product(512, 512, 64, dtype).plan(machine).launches
        assert launch.local_size[0] <= items
        ir.verify(launch.spec.build(), local_mem_size=memory)


@pytest.mark.parametrize("machine", [AVX2, AVX512, GPU, AMPERE, HOPPER])
def test_many_sizes_share_a_few_kernels(machine):
    cases = [product(size, size + 24, size - 40, "float16") for size in range(400, 720, 8)]
    assert len({spec for case in cases for spec in specs(case, machine)}) <= 5


def test_a_schedule_tuned_for_a_longer_sum_is_not_used():
    case = product(20, 20, 9, schedule=Tiles(32, 32, 16, 4, 4))
    case.check(case.interpreted(GPU))
