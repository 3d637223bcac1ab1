"""Find the edges of a picture with two kernels written in op IR, and time them against NumPy.

    python examples/edges.py [IMAGE] [-o edges.png]

The filter is a 5 x 5 Gaussian blur, then the length of the Sobel gradient. Each work-item computes a tile
that is one vector wide, so that a row it has loaded serves every output row that needs it.
"""

import argparse
import sys
import time
from collections.abc import Callable
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import clcore as cl
from clcore import ir

Plane = NDArray[np.float32]

HALO = 3  # the pixels beyond each side that a result depends on: two for the blur, one for Sobel
TILE_ROWS = 8
GROUP = (16, 4)


class Tile:
    """Starts a kernel from `source` to `target`, and loads and stores the rows of a work-item's tile."""

    def __init__(self, name: str, lanes: int) -> None:
        self.build = build = ir.Builder(name)
        self.source = build.buffer("source", "float32", readonly=True, restrict=True)
        self.target = build.buffer("target", "float32", restrict=True)
        self.pitch = build.scalar("pitch", "int64")
        self.corner = build.global_id(1) * TILE_ROWS * self.pitch + build.global_id(0) * lanes
        self.lanes = lanes

    def load(self, row: int, shifts: int) -> list[ir.Value]:
        """The vectors that start at the first `shifts` pixels of one row of the source."""
        start = self.corner + row * self.pitch
        return [self.source.load(start + shift, self.lanes) for shift in range(shifts)]

    def store(self, row: int, pixels: ir.Value) -> None:
        self.target.store(self.corner + row * self.pitch, pixels, aligned=True)


def binomial(a: ir.Value, b: ir.Value, c: ir.Value, d: ir.Value, e: ir.Value) -> ir.Value:
    return (c * 1.5 + b + d) * 4 + a + e  # the weights 1 4 6 4 1


def blur_kernel(lanes: int) -> ir.Kernel:
    tile = Tile("blur", lanes)
    smoothed = []
    for row in range(TILE_ROWS + 4):
        smoothed.append(binomial(*tile.load(row, 5)))
        if row >= 4:
            tile.store(row - 4, binomial(*smoothed[-5:]) * (1 / 256))
    return tile.build.finish()


def sobel_kernel(lanes: int) -> ir.Kernel:
    tile = Tile("sobel", lanes)
    slopes, sums = [], []
    for row in range(TILE_ROWS + 2):
        left, middle, right = tile.load(row, 3)
        slopes.append(right - left)
        sums.append(middle * 2 + left + right)
        if row >= 2:
            across = slopes[-2] * 2 + slopes[-3] + slopes[-1]
            down = sums[-1] - sums[-3]
            tile.store(row - 2, ir.sqrt(across * across + down * down))
    return tile.build.finish()


class DeviceFilter:
    """The filter on a device, for one picture that is already padded with its halo."""

    def __init__(self, queue: cl.Queue, padded: Plane) -> None:
        self.queue = queue
        context = queue.context
        lanes = 4 if queue.device.summary.is_gpu else 16
        self.blur = cl.compile(context, blur_kernel(lanes))
        self.sobel = cl.compile(context, sobel_kernel(lanes))

        # The buffers are padded beyond a whole number of work-groups, so no kernel needs a bounds check.
        self.height, self.width = (extent - 2 * HALO for extent in padded.shape)
        self.grid = (
            -(-(self.width + 2) // (lanes * GROUP[0])) * GROUP[0],
            -(-(self.height + 2) // (TILE_ROWS * GROUP[1])) * GROUP[1],
        )
        self.pitch = (self.grid[0] + 1) * lanes
        self.plane = np.zeros((self.grid[1] * TILE_ROWS + 4, self.pitch), np.float32)
        self.plane[: padded.shape[0], : padded.shape[1]] = padded
        self.source, self.blurred, self.edges = (cl.Buffer.from_host(context, self.plane) for _ in range(3))

    def run(self) -> None:
        self.blur(self.queue, self.grid, GROUP, self.source, self.blurred, self.pitch)
        self.sobel(self.queue, self.grid, GROUP, self.blurred, self.edges, self.pitch)
        self.queue.finish()

    def result(self) -> Plane:
        self.queue.read(self.edges, self.plane)
        return self.plane[: self.height, : self.width].copy()

    def launch_seconds(self, count: int = 500) -> float:
        """Return the host's time for one launch, measured on an empty kernel with the same arguments."""
        queue, source, target, pitch = self.queue, self.source, self.blurred, self.pitch
        idle = cl.compile(queue.context, Tile("idle", 1).build.finish())
        rounds = []
        for _ in range(10):
            start = time.perf_counter()
            for _ in range(count):
                idle(queue, 1, 1, source, target, pitch)
            rounds.append(time.perf_counter() - start)
            queue.finish()
        return min(rounds) / count


class NumpyFilter:
    """The same filter in optimized NumPy: float32, separable, and in place in preallocated arrays."""

    def __init__(self, padded: Plane) -> None:
        self.padded = padded
        height, width = (extent - 2 * HALO for extent in padded.shape)
        self.smoothed = np.empty((height + 6, width + 2), np.float32)
        self.blurred = np.empty((height + 2, width + 2), np.float32)
        self.rows = np.empty((height + 2, width), np.float32)
        self.edges, self.down = np.empty((2, height, width), np.float32)

    def run(self) -> None:
        self._binomial(self.padded.T, self.smoothed.T)
        self._binomial(self.smoothed, self.blurred)
        self.blurred *= 1 / 256
        np.subtract(self.blurred[:, 2:], self.blurred[:, :-2], out=self.rows)
        self._triangle(self.rows, self.edges)
        self._triangle(self.blurred.T, self.rows.T)
        np.subtract(self.rows[2:], self.rows[:-2], out=self.down)
        self.edges *= self.edges
        self.down *= self.down
        self.edges += self.down
        np.sqrt(self.edges, out=self.edges)

    @staticmethod
    def _binomial(source: Plane, out: Plane) -> None:
        np.multiply(source[2:-2], 1.5, out=out)
        out += source[1:-3]
        out += source[3:-1]
        out *= 4
        out += source[:-4]
        out += source[4:]

    @staticmethod
    def _triangle(source: Plane, out: Plane) -> None:
        np.multiply(source[1:-1], 2, out=out)
        out += source[:-2]
        out += source[2:]


def read_picture(path: Path) -> tuple[Image.Image, Plane]:
    """The picture, upright and in RGB, and its brightness from 0 to 1 at the file's full depth."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):  # deeper than 8 bits, which Pillow would clip on the way to RGB
        grey = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
        if image.mode.startswith("I;16"):
            grey /= 65535
        else:  # These modes have no fixed white level, so scale to the range of the data.
            grey = (grey - grey.min()) / (np.ptp(grey) or 1)
        return as_image(grey).convert("RGB"), grey.astype(np.float32)
    white = Image.new("RGBA", image.size, "white")
    picture = Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return picture, np.asarray(picture.convert("F")) / np.float32(255)


def as_image(levels: NDArray[np.floating]) -> Image.Image:
    return Image.fromarray(np.rint(np.clip(levels, 0, 1) * 255).astype(np.uint8))


def side_by_side(picture: Image.Image, edges: Plane) -> Image.Image:
    # The strongest few edges would leave all others dark, so they are allowed to saturate.
    white = max(float(np.percentile(edges, 98)), 0.05)
    both = Image.new("RGB", (2 * picture.width, picture.height))
    both.paste(picture, (0, 0))
    both.paste(as_image(edges / white), (picture.width, 0))
    return both


def best_seconds(*runs: Callable[[], None]) -> list[float]:
    """Return the best time of each function. They alternate, so that background load slows them alike."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(3):
        for run, own in zip(runs, times, strict=True):
            end = time.perf_counter() + 0.1  # long enough for a driver's threads to spread over the cores
            while (start := time.perf_counter()) < end or not own:
                run()
                own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def race(context: cl.Context, grey: Plane) -> Plane:
    """Filter on the device and in NumPy, compare the two, print the times, and return the device's edges."""
    padded = np.pad(grey, HALO, mode="edge")
    on_device, in_numpy = DeviceFilter(cl.Queue(context), padded), NumpyFilter(padded)
    device_seconds, numpy_seconds = best_seconds(on_device.run, in_numpy.run)
    edges = on_device.result()
    error = float(np.abs(edges - in_numpy.edges).max())
    if not error <= 1e-5:
        sys.exit(f"edges: the device's result differs from NumPy's by {error:.2g}")
    device = context.devices[0]
    print(f"Device:    {device.name.strip()} ({device.platform.name})")
    print(f"Check:     matches NumPy (largest difference {error:.2g})")
    print(f"NumPy:     {numpy_seconds * 1e3:.3f} ms")
    print(f"clcore:    {device_seconds * 1e3:.3f} ms, with the data on the device")
    print(f"Speed-up:  {numpy_seconds / device_seconds:.1f}x")
    print(f"Launch:    {on_device.launch_seconds() * 1e6:.2f} us")
    return edges


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Find the edges of a picture on an OpenCL device.")
    parser.add_argument("image", nargs="?", type=Path, help="default: scikit-image's photograph of a retina")
    parser.add_argument("-o", "--output", type=Path, default=Path("edges.png"), help="default: edges.png")
    options = parser.parse_args(arguments)
    if options.image is None and find_spec("skimage") is None:
        sys.exit("edges: name an image, or install scikit-image for the default photograph")
    path = options.image or Path(str(files("skimage") / "data" / "retina.jpg"))
    try:
        picture, grey = read_picture(path)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        sys.exit(f"edges: cannot read {path}: {getattr(error, 'strerror', None) or error}")
    if options.output.exists() and options.output.samefile(path):
        sys.exit(f"edges: the result would overwrite {path}; name another file with -o")

    print(f"Image:     {path.name}, {picture.width} x {picture.height}")
    try:
        with cl.Context() as context:
            edges = race(context, grey)
    except cl.Error as error:
        sys.exit(f"edges: {error}")

    try:
        side_by_side(picture, edges).save(options.output, "PNG", compress_level=1)
    except OSError as error:
        sys.exit(f"edges: cannot write {options.output}: {error.strerror or error}")
    print(f"Wrote:     {options.output}, before and after")


if __name__ == "__main__":
    main()
