"""The filters and morphology of ndimage give SciPy's results."""

import dataclasses

import numpy as np
import pytest
from scipy import ndimage as reference

import clcore as cl
import clcore.array as xp
from clcore import lang
from clcore.array.core.engine import engine_for
from clcore.schedule.kernels import stencil
from clcore.scipy import ndimage
from tests.oclgrind import findings

MODES = ("reflect", "constant", "nearest", "mirror", "wrap")
DISC = np.array([[0, 1, 1, 0], [1, 1, 1, 1], [0, 1, 0, 1]], bool)
WEIGHTS = np.array([[1.5, 0, -2, 3], [0.25, 4, 1, -1], [0, 2, 0.5, 1]])


def sample(shape, dtype="float32"):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.6
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    re, im = rng.standard_normal((2, *shape))
    return np.asarray(re + 1j * im if dtype.kind == "c" else re).astype(dtype)


def check(name, host, *arguments, **options):
    expected = getattr(reference, name)(host, *arguments, **options)
    with xp.forbid_host_copies():
        found = getattr(ndimage, name)(xp.asarray(host), *arguments, **options)
    agree(found, expected, f"{name} {options}")


def agree(found, expected, note=""):
    assert type(found) is xp.Array
    if expected.dtype.kind in "fc":
        error = 30 * np.finfo(expected.dtype).eps * np.abs(np.nan_to_num(expected)).max(initial=0)
        np.testing.assert_allclose(xp.to_numpy(found), expected, 0, error, err_msg=note, strict=True)
    else:
        np.testing.assert_array_equal(xp.to_numpy(found), expected, note, strict=True)


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


def needs_float64():
    if not engine_for().float64:
        pytest.skip("the device has no float64")


@pytest.mark.parametrize("shape", [(23, 70), (2, 3), (150, 300)])
@pytest.mark.parametrize("mode", MODES)
def test_every_mode_and_origin(shape, mode):
    for origin in ((0, 0), (-1, 1), (1, -2)):
        for name in ("correlate", "convolve"):
            check(name, sample(shape), WEIGHTS, mode=mode, cval=2.5, origin=origin)
    for origin in (-6, 0, 5):  # The window is longer than the smallest array.
        check("convolve1d", sample(shape), np.arange(12.0), 0, mode=mode, cval=-1, origin=origin)


CALLS = [
    ("correlate1d", ([1, 2, 4],), {"origin": 1}),
    ("gaussian_filter1d", (1.5,), {"order": 3, "radius": 4}),
    ("gaussian_filter", ((1, 2),), {"order": (1, 2), "mode": ["wrap", "mirror"], "truncate": 3}),
    ("gaussian_filter", (0,), {}),
    ("gaussian_laplace", (1.2,), {"axes": 1}),
    ("gaussian_gradient_magnitude", (1.2,), {"mode": "nearest"}),
    ("laplace", (), {"mode": "constant", "cval": 3}),
    ("prewitt", (0,), {}),
    ("sobel", (), {}),
    ("uniform_filter1d", (4,), {"origin": -2}),
    ("uniform_filter", ((3, 6),), {"axes": (1, 0), "origin": (1, -3)}),
    ("minimum_filter1d", (4, 0), {"origin": 1}),
    ("maximum_filter1d", (5,), {"mode": "constant", "cval": 1}),
    ("minimum_filter", (), {"footprint": DISC, "origin": (0, 1)}),
    ("maximum_filter", ((4, 3),), {"mode": ["wrap", "nearest"]}),
    ("median_filter", (4,), {"mode": "grid-constant", "cval": -0.5}),
    ("rank_filter", (-2,), {"footprint": DISC, "origin": -1}),
    ("rank_filter", (0, 3), {"axes": 0}),
    ("percentile_filter", (-30, 3), {}),
    ("percentile_filter", (100, 2), {}),
    ("grey_erosion", (), {"structure": WEIGHTS, "footprint": DISC}),
    ("grey_dilation", (), {"structure": WEIGHTS, "origin": (1, -1)}),
    ("grey_opening", ((2, 3),), {}),
    ("grey_closing", (), {"footprint": DISC}),
    ("morphological_gradient", (4,), {}),
    ("morphological_laplace", (3,), {}),
    ("white_tophat", (), {"footprint": DISC}),
    ("black_tophat", (3,), {}),
]


@pytest.mark.parametrize(("name", "arguments", "options"), CALLS, ids=[call[0] for call in CALLS])
@pytest.mark.parametrize("dtype", ["float32", thorough("uint8")])
def test_each_function(name, arguments, options, dtype):
    if dtype == "uint8":
        needs_float64()
        if name == "gaussian_gradient_magnitude":
            options = {**options, "output": "float64"}
    check(name, sample((13, 37), dtype), *arguments, **options)


def test_integers_are_truncated_and_wrapped_as_in_scipy():
    flat = np.repeat(np.arange(256, dtype="uint8"), 12).reshape(256, 12)
    check("uniform_filter1d", flat, 7)
    check("uniform_filter1d", sample((9, 12), "int8"), 7)
    check("sobel", sample((9, 12), "uint8"))
    check("grey_dilation", sample((9, 12), "uint8"), structure=WEIGHTS * 40)
    check("minimum_filter1d", flat, 3, mode="constant", cval=np.inf)
    needs_float64()
    for sigma in (0.7, 1, 2.5):  # A flat region comes out one lower or not, by the order of the sum.
        check("gaussian_filter1d", flat, sigma)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((700,), 9),
        ((5, 6, 7, 4), (3, 1, 1, 2)),
        ((90, 70, 3), (3, 4, 1)),  # The last axis is too short for vectors.
        ((1, 9), 3),
        ((0, 4), 3),
    ],
)
def test_ranks_of_arrays(shape, size):
    check("correlate", sample(shape), sample(np.broadcast_to(size, len(shape))), mode="wrap")


@pytest.mark.parametrize("mode", ["reflect", *[thorough(mode) for mode in MODES[1:]]])
def test_long_windows_are_made_of_blocks(mode):
    for name, size, origin in (
        ("uniform_filter1d", 144, 0),
        ("uniform_filter1d", 150, -70),
        ("maximum_filter1d", 131, 9),
    ):
        check(name, sample((160, 20)), size, 0, mode=mode, cval=3, origin=origin)


def test_a_fill_from_the_device():
    host = sample((13, 37))
    with xp.forbid_host_copies():
        found = ndimage.minimum_filter(host, 3, mode="constant", cval=xp.asarray(host).mean())
    agree(found, reference.minimum_filter(host, 3, mode="constant", cval=host.mean()))


def test_a_number_is_filtered_as_one_element():
    agree(ndimage.correlate(np.float32(3), 2.0), np.array(6, "float32"))
    agree(ndimage.generic_filter(np.float32(3), np.max, 1), np.array(3, "float32"))


def test_a_window_too_large_for_local_memory():
    host, weights = sample((40, 150)), np.zeros((190, 180))
    weights[::63, ::59] = sample((4, 4))
    padded = np.pad(host.astype(float), ((95, 94), (90, 89)), "wrap")
    expected = sum(weights[i, j] * padded[i : i + 40, j : j + 150] for i, j in np.argwhere(weights))
    found = ndimage.correlate(host, weights, mode="wrap")
    assert "scratch memory" in xp.explain(found, source=False)
    agree(found, expected.astype("float32"))


@pytest.mark.parametrize(
    ("dtype", "size", "rank"),
    [
        ("float32", 3, 4),
        ("int16", (2, 5), 7),
        thorough("float32", 7, 24),
        thorough("bool", 3, 3),
    ],
)
def test_sorting_networks(dtype, size, rank):
    host = sample((130, 131), dtype)
    found = ndimage.rank_filter(host, rank, size)
    assert "by a network" in xp.explain(found, source=False)
    np.testing.assert_array_equal(xp.to_numpy(found), reference.rank_filter(host, rank, size), strict=True)


def test_a_rank_among_more_elements_than_a_byte_counts():
    check("median_filter", sample((20, 30), "int8"), 25)


def test_nan_stays_within_the_window_and_sorts_last():
    host = np.array([[1, -np.nan, -np.inf, 4, np.inf, -0.0, 2]], "float32")
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(host[0], 1, "edge"), 3)[None]
    for found, expected in (
        (ndimage.median_filter(host, (1, 3)), np.sort(windows)[..., 1]),
        (ndimage.minimum_filter1d(host, 3), windows.min(-1)),
    ):
        np.testing.assert_array_equal(xp.to_numpy(found), expected)
    for weights in ([[1, 0, 0]], xp.asarray([[1, 0, 0]])):  # A weight of 0 leaves its element out.
        np.testing.assert_array_equal(xp.to_numpy(ndimage.correlate(host, weights)), windows[..., 0])


@pytest.mark.thorough
def test_complex_operands_and_weights_on_the_device():
    host, weights = sample((13, 37), "complex64"), sample((3, 4), "complex64")
    for name in ("correlate", "convolve"):
        check(name, host, weights, mode="constant", cval=1 - 2j)
        check(name + "1d", host.real, weights[0], 0)
        for function, given in ((name, weights.real.T), (name + "1d", weights.real[0])):
            found = getattr(ndimage, function)(host.real, xp.asarray(given))
            agree(found, getattr(reference, function)(host.real, given))
    check("uniform_filter", host)


def test_work_before_and_after_a_filter_is_fused():
    host = sample((150, 300))
    x = xp.asarray(host)
    found = ndimage.correlate(abs(x[::-1]) + x[0], WEIGHTS, mode="constant", cval=7) * x + 1
    assert xp.explain(found).startswith("1 launch")
    expected = reference.correlate(abs(host[::-1]) + host[0], WEIGHTS, mode="constant", cval=7) * host + 1
    agree(found, expected)


def test_other_sizes_modes_and_weights_need_no_build(no_recipes):
    xp.to_numpy(ndimage.gaussian_filter(sample((150, 300)), 1))
    builds = cl.stats().builds
    check("gaussian_filter", sample((170, 610)), 1.5, mode="wrap")
    assert cl.stats().builds == builds


def test_output():
    host = sample((13, 37))
    x = xp.asarray(host)
    unchanged = ndimage.uniform_filter(x, 1)
    assert ndimage.correlate(x, WEIGHTS, output=x) is x
    agree(x, reference.correlate(host, WEIGHTS))
    agree(unchanged, host)
    check("maximum_filter", host * 9, 3, output="int16")


@pytest.mark.parametrize(
    "name",
    [thorough("binary_erosion"), "binary_dilation", thorough("binary_opening"), thorough("binary_closing")],
)
def test_binary_morphology(name):
    host, mask = sample((21, 40), "bool") | sample((21, 40), "bool")[::-1], sample((40, 21), "bool").T
    host = ~host if name in ("binary_dilation", "binary_closing") else host
    check(name, host * np.float32(0.5))
    check(name, host, DISC, 2, mask=mask, border_value=1, origin=(1, -1))
    check(name, host, [1, 1], axes=0)
    for structure in (None, DISC):  # The first is labelled, and the second is repeated.
        check(name, host, structure, -1, mask=mask)


def test_hit_or_miss_and_structures():
    host = sample((21, 40), "bool")
    check("binary_hit_or_miss", host, [[1, 1]], [[0], [1]], origin2=(-1, 0))
    check("binary_hit_or_miss", host, np.eye(2))
    check("binary_closing", host)
    for rank, connectivity in ((0, 1), (2, 0), (3, 2)):
        agree(
            ndimage.generate_binary_structure(rank, connectivity),
            reference.generate_binary_structure(rank, connectivity),
        )
    grown, origin = ndimage.iterate_structure(DISC, 3, -1)
    agree(grown, reference.iterate_structure(DISC, 3))
    assert origin == [-3, -3]


def test_propagation_takes_few_launches_however_far_it_goes():
    maze = np.zeros((101, 100), bool)
    maze[1:-1, 1:-2:2] = maze[1, 2:-2:4] = maze[-2, 4:-2:4] = maze[0, 1] = True
    maze[50, 81] = False
    seed = np.zeros_like(maze)
    seed[0, 0] = True  # It lies outside the mask, and still spreads into it.
    with cl.profile(quiet=True) as profile:
        check("binary_fill_holes", ~maze)
        check("binary_propagation", seed, mask=maze)
    assert 0 < len(profile.launches) < 100
    check("binary_fill_holes", sample((6, 20, 30), "bool"), np.ones((3, 3)), axes=(1, 2))


def test_a_repetition_that_never_settles_is_an_error():
    with pytest.raises(RuntimeError, match="never stops changing"):
        ndimage.binary_dilation([0, 1, 0, 0], [1, 0, 1], -1)


def spread(values, scale, shift=0.0, power=1):
    return ((values.max() - values[0]) * scale + shift) ** power


def differences(line, out, gap):
    for i in range(out.size):
        out[i] = line[i + gap] - line[i]


def test_compiled_functions():
    host, extra = sample((13, 37)), {"extra_arguments": (2.0,), "extra_keywords": {"power": 2}}
    for mode in MODES:
        check("generic_filter", host, spread, footprint=DISC, mode=mode, cval=1, origin=(1, -1), **extra)
        check("generic_filter1d", host, differences, 4, 0, mode=mode, origin=1, extra_arguments=(3,))
    check("generic_filter", host, np.std, 3, axes=1)
    with pytest.raises(lang.CompileError):
        ndimage.generic_filter(host, print, 3)


ONES = np.ones((4, 5), "float32")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ndimage.correlate(ONES, [1, 2]), RuntimeError, r"weights.ndim \(1\)"),
        (lambda: ndimage.correlate(ONES, WEIGHTS, origin=2), ValueError, "invalid origin 2"),
        (lambda: ndimage.correlate(ONES, WEIGHTS, mode="edge"), RuntimeError, "got 'edge'"),
        (lambda: ndimage.correlate(ONES, WEIGHTS, cval=1j), ValueError, "cval must be real"),
        (lambda: ndimage.correlate1d(ONES, []), RuntimeError, "not empty"),
        (lambda: ndimage.gaussian_filter(ONES, [1, 2, 3]), RuntimeError, "sigma must have length 2"),
        (lambda: ndimage.gaussian_filter(ONES, 1, axes=(0, -2)), ValueError, "unique"),
        (lambda: ndimage.sobel(ONES, output=ONES), TypeError, "NumPy array"),
        (lambda: ndimage.sobel(ONES, output=xp.ones(3)), RuntimeError, r"shape is \(3,\)"),
        (lambda: ndimage.median_filter(ONES), RuntimeError, "size or a footprint"),
        (lambda: ndimage.median_filter(ONES * 1j, 3), TypeError, "complex"),
        (lambda: ndimage.rank_filter(ONES, 9, 3), RuntimeError, "no rank 9"),
        (lambda: ndimage.grey_erosion(ONES, None, DISC, ONES), RuntimeError, "structure has the shape"),
        (lambda: ndimage.binary_erosion(ONES, mask=DISC), RuntimeError, "mask has the shape"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def each_kind_of_kernel():
    host = sample((11, 37))
    check("correlate", host, WEIGHTS, mode="mirror")
    check("median_filter", host, 3, mode="constant")
    check("binary_opening", host > -1)
    check("correlate", host[0], np.arange(7000) % 999 == 0, mode="wrap")


@pytest.mark.thorough
def test_a_gpu_s_kernels(gpu_schedules, monkeypatch):
    monkeypatch.setattr(stencil, "SMALL", 0)
    each_kind_of_kernel()
    check("gaussian_filter", sample((40, 50, 140)), 1)


@pytest.mark.oclgrind
@pytest.mark.thorough
def test_the_kernels_run_clean_under_oclgrind(tmp_path):
    assert findings(tmp_path, __name__) == ""


if __name__ == "__main__":
    planner, stencil.SMALL = engine_for().planner, 0
    print(planner.queue.device.name)
    for is_gpu in (True, False):
        planner.machine = dataclasses.replace(
            planner.machine, is_gpu=is_gpu, max_work_group_size=64, local_mem_size=4096
        )
        engine_for().forget_plans()
        each_kind_of_kernel()


def test_a_cycle_of_three_steps_is_an_error():
    with pytest.raises(RuntimeError, match="never stops"):
        ndimage.binary_dilation([1, 0, 0, 0, 0, 0], [1, 0, 0, 1, 0], -1)
