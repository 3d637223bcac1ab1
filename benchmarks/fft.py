"""Fourier transforms of data on the device, beside NumPy's on the host and, if it is installed, pyvkfft's.

All are out of place, and have their plans and tables ready. NumPy uses one core.
"""

import importlib.util
from functools import partial

import numpy as np

import clcore.array as xp
import harness

# The function, the shape, the dtype, and how many of the last axes are transformed.
CASES = [
    ("fftn", (1024,), "complex64", 1),
    ("fftn", (4096, 1024), "complex64", 1),
    ("fftn", (4096, 1024), "complex128", 1),
    ("fftn", (4096, 1000), "complex64", 1),
    ("fftn", (1024, 1009), "complex64", 1),
    ("fftn", (1 << 22,), "complex64", 1),
    ("fftn", (2048, 2048), "complex64", 2),
    ("fftn", (128, 128, 128), "complex64", 3),
    ("rfftn", (4096, 1024), "float32", 1),
]


def vkfft(bench, host, expected, rank):
    """A function that enqueues pyvkfft's transform, once its result has been checked."""
    import pyopencl.array
    from pyvkfft.opencl import VkFFTApp

    queue, is_real = bench.pyopencl_queue(), host.dtype.kind == "f"
    source, target = (
        pyopencl.array.to_device(queue, host),
        pyopencl.array.empty(queue, expected.shape, expected.dtype),
    )
    app = VkFFTApp(host.shape, host.dtype, queue, ndim=rank, inplace=False, r2c=is_real)
    app.fft(source, target)
    check(target.get(), expected)
    return partial(app.fft, source, target)


def check(found, expected):
    assert np.linalg.norm(found - expected) <= 100 * np.finfo(expected.dtype).eps * np.linalg.norm(expected)


def compare(bench, name, shape, dtype, rank):
    re, im = np.random.default_rng(0).standard_normal((2, *shape), "float32")
    host = (re + 1j * im if np.dtype(dtype).kind == "c" else re).astype(dtype)
    axes, x = tuple(range(-rank, 0)), xp.asarray(host, device=bench.queue)
    ours, theirs = (
        partial(getattr(xp.fft, name), x, axes=axes),
        partial(getattr(np.fft, name), host, axes=axes),
    )
    expected = theirs()
    check(xp.to_numpy(ours()), expected)
    contestants = {"clcore": lambda: xp.evaluate(ours()), "NumPy": theirs}
    if importlib.util.find_spec("pyvkfft"):
        contestants["pyvkfft"] = vkfft(bench, host, expected, rank)
    times = bench.time(contestants, drain=bench.queue.finish, seconds=0.5, rounds=3)
    title = f"{name[:-1]}{rank if rank > 1 else ''} {' x '.join(map(str, shape))} {dtype}"
    bench.report(title, times, {"NumPy": harness.speedup(1)} if host.size > 1 << 16 else None)


if __name__ == "__main__":
    with harness.Bench(__doc__) as bench, xp.device_only():
        for case in CASES:
            compare(bench, *case)
