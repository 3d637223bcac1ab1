import importlib.util
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image
from scipy import ndimage

from clcore import ir

SCRIPT = Path(__file__).parents[2] / "examples/edges.py"
spec = importlib.util.spec_from_file_location("edges", SCRIPT)
edges = importlib.util.module_from_spec(spec)
spec.loader.exec_module(edges)

GREY = np.random.default_rng(0).integers(0, 256, (9, 14), np.uint8)


def scipy_edges(grey):
    weights = np.array([1, 4, 6, 4, 1]) / 16
    blurred = ndimage.correlate(np.pad(grey.astype(np.float64), 3, "edge"), np.outer(weights, weights))
    return np.hypot(ndimage.sobel(blurred, 0), ndimage.sobel(blurred, 1))[3:-3, 3:-3]


def test_the_filter_is_scipys_at_every_awkward_size(queue):
    # The last two end exactly on a work-group, and one pixel past it.
    for shape in [(1, 1), (1, 37), (41, 1), (67, 301), (30, 254), (31, 255)]:
        grey = np.random.default_rng(1).random(shape, np.float32)
        padded = np.pad(grey, edges.HALO, "edge")
        on_device, in_numpy = edges.DeviceFilter(queue, padded), edges.NumpyFilter(padded)
        on_device.run()
        in_numpy.run()
        np.testing.assert_allclose(on_device.result(), scipy_edges(grey), atol=1e-5)
        np.testing.assert_allclose(in_numpy.edges, scipy_edges(grey), atol=1e-5)


@pytest.mark.parametrize("lanes", [4, 16])
def test_the_kernels_stay_inside_the_planes_at_either_width(lanes):
    rows, columns = edges.GROUP[1] * edges.TILE_ROWS, edges.GROUP[0] * lanes
    grey = np.random.default_rng(2).random((rows - 2, columns - 2), np.float32)
    source, blurred, result = np.zeros((3, rows + 4, columns + lanes), np.float32)
    source[:, : columns + 4] = np.pad(grey, edges.HALO, "edge")
    for kernel, planes in [(edges.blur_kernel, (source, blurred)), (edges.sobel_kernel, (blurred, result))]:
        ir.interpret(
            kernel(lanes), edges.GROUP, edges.GROUP, *(plane.ravel() for plane in planes), columns + lanes
        )
    np.testing.assert_allclose(result[: rows - 2, : columns - 2], scipy_edges(grey), atol=1e-5)


def test_the_demo_runs_on_the_photograph(tmp_path, device):
    result = subprocess.run([sys.executable, SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for expected in (device.name.strip(), "matches NumPy", "Speed-up:", "Launch:"):
        assert expected in result.stdout
    before, after = np.hsplit(np.asarray(Image.open(tmp_path / "edges.png")), 2)
    retina = skimage.data.retina()
    np.testing.assert_array_equal(before, retina)
    expected = scipy_edges(retina @ [0.299, 0.587, 0.114] / 255)
    np.testing.assert_allclose(
        after[..., 0] / 255, np.minimum(expected / np.percentile(expected, 98), 1), atol=0.01
    )


@pytest.mark.parametrize("name", ["L.png", "P.png", "P.gif", "LA.png", "RGB.bmp", "RGBA.png", "CMYK.tif"])
def test_every_8_bit_mode_gives_the_same_brightness(tmp_path, name):
    path = tmp_path / f"é {name}"
    Image.fromarray(GREY).convert(name.partition(".")[0]).save(path)
    picture, grey = edges.read_picture(path)
    np.testing.assert_allclose(grey, GREY / 255, atol=1e-6)
    np.testing.assert_array_equal(picture, np.dstack([GREY] * 3))


@pytest.mark.parametrize(
    ("name", "dtype"), [("a.png", "<u2"), ("a.tif", "<u2"), ("a.tif", ">u2"), ("a.pgm", "<u2")]
)
def test_16_bits_keep_their_depth(tmp_path, name, dtype):
    levels = np.array([[0, 1, 300], [30000, 65534, 65535]], dtype)
    Image.fromarray(levels).save(tmp_path / name)
    picture, grey = edges.read_picture(tmp_path / name)
    np.testing.assert_allclose(grey, levels / 65535, rtol=1e-6)
    assert np.asarray(picture)[1, 0].tolist() == [117] * 3


def test_floats_are_stretched_and_holes_do_not_spread(tmp_path):
    Image.fromarray(np.array([[-10, np.nan, np.inf, 30]], np.float32)).save(tmp_path / "a.tif")
    assert edges.read_picture(tmp_path / "a.tif")[1].tolist() == [[0, 0.25, 0.25, 1]]


def test_what_is_transparent_shows_no_edges(tmp_path):
    Image.fromarray(np.dstack([GREY] * 3 + [np.zeros_like(GREY)])).save(tmp_path / "a.png")
    np.testing.assert_allclose(edges.read_picture(tmp_path / "a.png")[1], 1, atol=1e-6)


def test_a_photograph_taken_sideways_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(GREY).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_allclose(edges.read_picture(tmp_path / "a.png")[1], np.rot90(GREY, -1) / 255, atol=1e-6)


def failure(*arguments):
    with pytest.raises(SystemExit) as raised:
        edges.main([str(argument) for argument in arguments])
    assert "\n" not in raised.value.code
    return raised.value.code


def test_an_unreadable_image_is_one_line(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:100])
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.jpg").write_text("not a picture")
    for name in ("missing.png", "cut.png", "empty.png", "text.jpg", ""):
        assert f"cannot read {tmp_path / name}: " in failure(tmp_path / name)


def test_the_input_is_never_overwritten(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    assert "would overwrite" in failure(tmp_path / "a.png", "-o", tmp_path / "a.png")


def test_an_unwritable_output_is_one_line(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    assert "cannot write" in failure(tmp_path / "a.png", "-o", tmp_path / "missing/b.png")


def test_a_wrong_result_fails_the_demo(tmp_path, monkeypatch):
    Image.fromarray(GREY).save(tmp_path / "a.png")
    monkeypatch.setattr(edges.DeviceFilter, "result", lambda self: np.full(GREY.shape, np.nan, np.float32))
    assert "differs from NumPy" in failure(tmp_path / "a.png", "-o", tmp_path / "b.png")
    assert not (tmp_path / "b.png").exists()
