"""Images, signals and sparse matrices, beside SciPy and, where installed, CuPy and pyclesperanto.

Each library starts from its own arrays on its own device, and each result is checked against SciPy's. On a
CPU the target is 4 times SciPy's speed as a geometric mean, and no row under 0.8 times. On a GPU it is 2
times CuPy's, and no row under 0.7 times.
"""

import argparse
import importlib
import importlib.util
import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.ndimage
import scipy.signal
import scipy.sparse

import clcore.array as xp
import harness

# The least speed-ups: of the geometric mean, and of any row.
TARGETS = {"SciPy": (4, 0.8), "CuPy": (2, 0.7)}
# CuPy is so slow at this that it would flatter the mean.
NOT_IN_MEAN = {("CuPy", "mean of labels")}


class Row(NamedTuple):
    """`call` takes a package like SciPy, and then the inputs. `cle` takes pyclesperanto in its place."""

    call: Callable[..., Any]
    inputs: tuple[Any, ...]
    cle: Callable[..., Any] | None = None


class Library(NamedTuple):
    package: Any
    upload: Callable[[Any], Any]
    finish: Callable[[Any], object]
    download: Callable[[Any], Any]


def image_rows(side, rng):
    image = scipy.ndimage.uniform_filter(rng.random((side, side), "float32"), 9)
    volume, mask = rng.random((max(side // 16, 24),) * 3, "float32"), image > 0.52
    labels, count = scipy.ndimage.label(mask)
    return {
        "gaussian 2": Row(
            lambda s, a: s.ndimage.gaussian_filter(a, 2),
            (image,),
            lambda c, a: c.gaussian_blur(a, sigma_x=2, sigma_y=2),
        ),
        "gaussian 3-D": Row(
            lambda s, a: s.ndimage.gaussian_filter(a, 2),
            (volume,),
            lambda c, a: c.gaussian_blur(a, sigma_x=2, sigma_y=2, sigma_z=2),
        ),
        "uniform 15": Row(
            lambda s, a: s.ndimage.uniform_filter(a, 15),
            (image,),
            lambda c, a: c.mean_filter(a, radius_x=7, radius_y=7),
        ),
        "correlate 7x7": Row(
            lambda s, a, w: s.ndimage.correlate(a, w),
            (image, rng.random((7, 7), "float32")),
            lambda c, a, w: c.convolve(a, w),
        ),
        "sobel magnitude": Row(
            lambda s, a: (s.ndimage.sobel(a, 0) ** 2 + s.ndimage.sobel(a, 1) ** 2) ** 0.5,
            (image,),
            lambda c, a: c.sobel(a),
        ),
        **{
            f"median {size}": Row(
                lambda s, a, size=size: s.ndimage.median_filter(a, size),
                (image,),
                lambda c, a, size=size: c.median(a, radius_x=size // 2, radius_y=size // 2),
            )
            for size in (3, 7)
        },
        "maximum 15": Row(
            lambda s, a: s.ndimage.maximum_filter(a, 15),
            (image,),
            lambda c, a: c.maximum_filter(a, radius_x=7, radius_y=7),
        ),
        "opening": Row(
            lambda s, a: s.ndimage.binary_opening(a),
            (mask,),
            lambda c, a: c.binary_opening(a, radius_x=1, radius_y=1, radius_z=0, connectivity="sphere"),
        ),
        "label": Row(
            lambda s, a: s.ndimage.label(a)[0],
            (mask,),
            lambda c, a: c.connected_component_labeling(a, connectivity="sphere"),
        ),
        "mean of labels": Row(
            lambda s, *given: s.ndimage.mean(*given), (image, labels, np.arange(1, count + 1))
        ),
        "distance": Row(lambda s, a: s.ndimage.distance_transform_edt(a), (mask,)),
        "rotate, cubic": Row(lambda s, a: s.ndimage.rotate(a, 30, reshape=False, mode="mirror"), (image,)),
        "zoom, linear": Row(lambda s, a: s.ndimage.zoom(a, 1.5, order=1, mode="mirror"), (image,)),
        "fftconvolve": Row(
            lambda s, a, w: s.signal.fftconvolve(a, w, "same"), (image, rng.random((63, 63), "float32"))
        ),
    }


def other_rows(side, rng):
    sound, sections = (
        rng.random((16, side * side // 16), "float32"),
        scipy.signal.butter(4, 0.1, output="sos"),
    )
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side // 2,) * 2)
    poisson = scipy.sparse.csr_matrix(scipy.sparse.kronsum(line, line))
    n = poisson.shape[0]
    # A few rows are very long, as in the graph of the web.
    places = (n * rng.random(8 * n) ** 4).astype(int), rng.integers(0, n, 8 * n)
    skewed = scipy.sparse.csr_matrix((rng.random(8 * n), places), (n, n))

    def sosfilt(s, a, on_device):
        """CuPy wants the sections on its device, and the others on the host."""
        return s.signal.sosfilt(on_device if s.__name__ == "cupyx.scipy" else sections, a)

    return {
        "sosfilt": Row(sosfilt, (sound, sections)),
        "Poisson @ x": Row(lambda s, m, x: m @ x, (poisson, rng.random(n))),
        "skewed @ x": Row(lambda s, m, x: m @ x, (skewed, rng.random(n))),
        "cg, 100 steps": Row(
            lambda s, m, b: s.sparse.linalg.cg(m, b, maxiter=100)[0], (poisson, rng.random(n))
        ),
    }


def like_scipy(name, asarray, finish, download):
    package = importlib.import_module(name)
    for part in ("ndimage", "signal", "sparse.linalg"):
        importlib.import_module(f"{name}.{part}")

    def upload(x):
        return package.sparse.csr_matrix(x) if scipy.sparse.issparse(x) else asarray(x)

    return Library(package, upload, finish, download)


def libraries(bench):
    def finish(result):
        xp.evaluate(result)
        xp.synchronize()

    found = {
        "clcore": like_scipy("clcore.scipy", xp.asarray, finish, xp.to_numpy),
        "SciPy": like_scipy("scipy", np.asarray, lambda _: None, np.asarray),
    }
    if bench.is_gpu and importlib.util.find_spec("cupy"):
        import cupy

        found["CuPy"] = like_scipy(
            "cupyx.scipy", cupy.asarray, lambda _: cupy.cuda.Device().synchronize(), cupy.asnumpy
        )
    if importlib.util.find_spec("pyclesperanto"):
        import pyclesperanto as cle

        names = [name for name in cle.list_available_devices() if bench.device.name.strip() in name]
        if names:
            cle.select_device(names[0])
            print(f"pyclesperanto runs on {names[0]}")
            cle.wait_for_kernel_to_finish(True)
            found["pyclesperanto"] = Library(
                cle, lambda x: cle.push(x.view("uint8") if x.dtype == bool else x), lambda _: None, cle.pull
            )
        else:
            print("pyclesperanto is left out, since it does not find this device")
    return found


def is_right(found, expected, title, is_cle):
    """pyclesperanto has its own boundaries and its own order of labels."""
    if is_cle and title == "label":
        pairs = np.unique(found.astype("int64") * (int(expected.max()) + 1) + expected)
        return len(pairs) == len(np.unique(found)) == len(np.unique(expected))
    inner = (slice(9, -9),) * expected.ndim if is_cle else ...
    if found.shape != expected.shape:
        return False
    return np.abs(found[inner].astype(float) - expected[inner]).max() <= 1e-3 * np.abs(expected).max()


def measure(bench, title, row, peers):
    expected, contestants = row.call(scipy, *row.inputs), {}
    for name, library in peers.items():
        is_cle = name == "pyclesperanto"
        if not (call := row.cle if is_cle else row.call) or (name == "SciPy" and bench.options.without_scipy):
            continue
        work = partial(call, library.package, *map(library.upload, row.inputs))
        if is_right(library.download(work()), expected, title, is_cle):
            contestants[name] = lambda work=work, library=library: library.finish(work())
        elif name == "clcore":
            raise SystemExit(f"{title} is wrong")
        else:
            print(f"{title}: {name} is left out, since its result is not SciPy's")
    # Only SciPy's cg leaves threads spinning. A pause elsewhere would put the device to sleep.
    cleanup = harness.wait_until_idle if title.startswith("cg") and not bench.is_gpu else lambda: None
    return bench.time_repeated(contestants, cleanup=cleanup, seconds=0.5)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--side", type=int, help="of the images (default: 2048, or 4096 on a GPU)")
    parser.add_argument("--rows", nargs="+", default=[""], help="parts of the names of the rows to run")
    parser.add_argument(
        "--without-scipy", action="store_true", help="check against SciPy, but do not time it"
    )
    with harness.Bench(__doc__, parser) as bench:
        xp.set_default_device(bench.queue)
        side, rng = bench.options.side or (4096 if bench.is_gpu else 2048), np.random.default_rng(0)
        peers, rival, ratios = libraries(bench), "CuPy" if bench.is_gpu else "SciPy", defaultdict(list)
        of_mean, of_row = ({rival: harness.speedup(factor)} for factor in TARGETS[rival])
        ahead = {"pyclesperanto": harness.speedup(1)}
        for title, row in (image_rows(side, rng) | other_rows(side, rng)).items():
            if any(part in title for part in bench.options.rows):
                times = measure(bench, title, row, peers)
                bench.report(
                    title, times, {name: each for name, each in (of_row | ahead).items() if name in times}
                )
                for name in times.keys() - {"clcore"}:
                    if (name, title) not in NOT_IN_MEAN:
                        ratios[name].append((times["clcore"], times[name]))
        for name, pairs in sorted(ratios.items()):
            ours, theirs = map(statistics.geometric_mean, zip(*pairs, strict=True))
            title = f"geometric mean of {len(pairs)} rows"
            bench.report(title, {"clcore": ours, name: theirs}, of_mean if name == rival else None)


if __name__ == "__main__":
    main()
