"""scikit-image, scipy.ndimage, matplotlib and Pillow give for our arrays what they give for NumPy's."""

import inspect
import io
import warnings
from collections.abc import Iterator

import numpy as np
import pytest
import scipy.sparse
from matplotlib.figure import Figure
from PIL import Image
from skimage import data, filters, measure, morphology

import clcore.array as xp
from tests.array.comparing import needs_float64
from tests.interop import image_cases as cases

pytestmark = [needs_float64, pytest.mark.filterwarnings("ignore")]

# The calls that end in an error, which docs/interop.md lists. Every other call must give NumPy's result.
REFUSED = {
    "scipy.ndimage.label",  # Only with a device array as `output`.
    "skimage.feature.haar_like_feature",
    "skimage.transform.hough_circle",
    "skimage.transform.hough_ellipse",
    "skimage.transform.hough_line",
    "skimage.transform.probabilistic_hough_line",
}
USUAL = {
    "scipy.ndimage": "gaussian_filter zoom binary_fill_holes",
    "skimage.color": "rgb2gray",
    "skimage.draw": "set_color",
    "skimage.feature": "canny",
    "skimage.filters": "gaussian median sobel",
    "skimage.measure": "find_contours label regionprops_table",
    "skimage.morphology": "opening remove_small_objects",
    "skimage.segmentation": "watershed",
    "skimage.transform": "resize rotate",
}


def converted(value, convert):
    if isinstance(value, dict):
        return {name: converted(each, convert) for name, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(converted(each, convert) for each in value)
    return convert(value) if type(value) is np.ndarray else value


def leaves(value):
    """The arrays, numbers and strings that make up a result."""
    if type(value) is xp.Array:
        yield xp.to_numpy(value)
    elif scipy.sparse.issparse(value):
        yield value.toarray()
    elif isinstance(value, dict):
        yield from leaves([*value.keys(), *value.values()])
    elif isinstance(value, list | tuple | Iterator) or (
        isinstance(value, np.ndarray) and value.dtype == object
    ):
        for each in value:
            yield from leaves(each)
    elif type(value).__name__ == "RegionProperties":
        yield from leaves([value.area, value.centroid, value.eccentricity, value.image])
    elif hasattr(value, "edges"):
        yield from leaves([(min(a, b), max(a, b), edge["weight"]) for a, b, edge in value.edges(data=True)])
    elif hasattr(value, "params") or hasattr(value, "direction"):
        yield from leaves(vars(value))
    elif not callable(value):
        yield np.asarray(repr(value) if value is None or isinstance(value, slice) else value)


def outcome(function, arguments, convert):
    """What a call gives, and its arguments afterwards, since it may write to them."""
    arguments = converted(arguments, convert)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(**arguments)
        found = list(leaves([result, [each for each in arguments.values() if hasattr(each, "shape")]]))
    for each in caught:
        if "was changed and then dropped" in str(each.message):
            raise each.message
    return found


def agree(found, expected):
    def same(a, b):
        if b.dtype.kind not in "fc":
            return a.dtype == b.dtype and np.array_equal(a, b)
        scale = np.abs(b[np.isfinite(b)]).max(initial=0)
        tolerance = 1e-7 if b.real.itemsize == 8 else 1e-3
        return (a.dtype, a.shape) == (b.dtype, b.shape) and np.allclose(a, b, 0, tolerance * scale, True)

    return len(found) == len(expected) and all(map(same, found, expected))


def with_output(function, arguments, expected):
    """The same call with an array to fill, if the function takes one."""
    for name in {"out", "output"} & inspect.signature(function).parameters.keys():
        yield arguments | {name: np.ones_like(expected[0])}


def sweep(module, names=None):
    """The functions whose result is wrong, those that raise, and those that no call suits even in NumPy."""
    wrong, refused, untried = {}, {}, {}
    for name, function in cases.functions_of(module).items():
        if names is not None and name not in names:
            continue
        calls = list(cases.calls_of(name, function))
        if names is not None:  # The quick test leaves out the bytes.
            calls = [call for call in calls if call[0] != "uint8"]
        tried = False
        for kind, arguments in calls:  # Calls with an output are added on the way.
            try:
                expected = outcome(function, arguments, np.copy)
            except Exception as error:
                failure = error
                continue
            if not tried:
                calls += [("output", each) for each in with_output(function, arguments, expected)]
            tried = True
            try:
                if not agree(outcome(function, arguments, xp.asarray), expected):
                    wrong[f"{module}.{name}"] = kind
            except Exception as error:
                refused[f"{module}.{name}"] = f"{kind}: {error!r}"
        if not tried:
            untried[name] = repr(failure)
    return wrong, refused, untried


@pytest.mark.parametrize("module", USUAL)
def test_the_usual_functions_work(module):
    assert sweep(module, USUAL[module].split()) == ({}, {}, {})


@pytest.mark.thorough
@pytest.mark.parametrize("module", cases.MODULES)
def test_no_function_is_silently_wrong(module):
    wrong, refused, untried = sweep(module)
    assert (wrong, untried) == ({}, {}), refused
    assert refused.keys() == {name for name in REFUSED if name.rpartition(".")[0] == module}, refused


def test_a_textbook_segmentation_finds_the_coins():
    def count(np):
        image = np.asarray(data.coins(), dtype=np.float32)
        image = (image - image.min()) / (image.max() - image.min())
        mask = image > filters.threshold_otsu(filters.gaussian(image, 1))
        return measure.label(morphology.opening(mask, morphology.disk(3))).max()

    assert count(xp) == count(np) == 29


X = np.linspace(0.5, 6, 12)
PLOTS = {
    "plot": lambda axes, x, m, rgb: axes.plot(x, x * x, marker="o", markersize=x[5]),
    "columns": lambda axes, x, m, rgb: axes.plot(m[:, :3]),
    "scatter": lambda axes, x, m, rgb: axes.scatter(x, -x, s=x * 9, c=x),
    "bar": lambda axes, x, m, rgb: axes.bar(x, x, width=0.3, yerr=x / 9),
    "hist": lambda axes, x, m, rgb: axes.hist(x, bins=x[::3]),
    "errorbar": lambda axes, x, m, rgb: axes.errorbar(x, x, yerr=x / 9),
    "fill_between": lambda axes, x, m, rgb: axes.fill_between(x, x, -x, where=x > 2),
    "step and stem": lambda axes, x, m, rgb: (axes.step(x, x), axes.stem(x, -x)),
    "loglog": lambda axes, x, m, rgb: axes.loglog(x, x * x),
    "lines and text": lambda axes, x, m, rgb: (axes.axhline(x[0]), axes.text(x[0], x[0], f"{x[1]:.1f}")),
    "limits": lambda axes, x, m, rgb: (axes.set_xlim(x[0], x[5]), axes.set_yticks(x)),
    "boxplot": lambda axes, x, m, rgb: axes.boxplot(m[:, :3]),
    "violinplot": lambda axes, x, m, rgb: axes.violinplot([x, x * x]),
    "pie": lambda axes, x, m, rgb: axes.pie(x),
    "imshow": lambda axes, x, m, rgb: axes.figure.colorbar(axes.imshow(m, vmin=m[0, 0], vmax=x[0])),
    "imshow of colors": lambda axes, x, m, rgb: axes.imshow(rgb),
    "contour": lambda axes, x, m, rgb: (axes.contourf(m), axes.contour(m, levels=x / 9)),
    "pcolormesh": lambda axes, x, m, rgb: axes.pcolormesh(x, x, m[:12, :12]),
    "quiver": lambda axes, x, m, rgb: axes.quiver(x, x, m[:12, :12], m[1:13, :12]),
    "hist2d and hexbin": lambda axes, x, m, rgb: (axes.hist2d(x, x), axes.hexbin(x, x, gridsize=4)),
}


@pytest.mark.parametrize("name", PLOTS)
def test_matplotlib_draws_the_same_picture(name):
    def picture(convert):
        figure, pixels = Figure((3, 2), dpi=50), io.BytesIO()
        PLOTS[name](figure.add_subplot(), *map(convert, (X, cases.GRAY, cases.RGB)))
        figure.savefig(pixels, format="raw")
        return pixels.getvalue()

    assert picture(xp.asarray) == picture(np.copy)


@pytest.mark.parametrize(
    "host",
    [cases.BYTES, cases.MASK, cases.LABELS, cases.GRAY, (cases.RGB * 255).astype("uint8")],
    ids=lambda host: f"{host.dtype}{host.shape}",
)
def test_pillow_takes_and_gives_arrays(host):
    found, expected = Image.fromarray(xp.asarray(host)[::-1]), Image.fromarray(host[::-1])
    assert found == expected
    np.testing.assert_array_equal(xp.to_numpy(xp.asarray(found)), np.asarray(expected), strict=True)
