"""Fourier transforms of data on the device, beside CuPy on a GPU or else NumPy, and pyvkfft if it is there.

All are out of place, and have their plans and tables ready. NumPy uses one core.
"""

import importlib.util
from functools import partial

import numpy as np

import clcore.array as xp
import harness
from peers import peer_of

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
    """A function that runs pyvkfft's transform, once its result has been checked."""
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
    return lambda: (app.fft(source, target), bench.queue.finish())


def check(found, expected):
    assert np.linalg.norm(found - expected) <= 100 * np.finfo(expected.dtype).eps * np.linalg.norm(expected)


def compare(bench, peer, name, shape, dtype, rank):
    re, im = np.random.default_rng(0).standard_normal((2, *shape), "float32")
    host = (re + 1j * im if np.dtype(dtype).kind == "c" else re).astype(dtype)
    axes, x = tuple(range(-rank, 0)), xp.asarray(host, device=bench.queue)
    ours, theirs = (
        partial(getattr(xp.fft, name), x, axes=axes),
        partial(getattr(peer.xp.fft, name), peer.upload(host), axes=axes),
    )
    expected = peer.download(theirs())
    check(xp.to_numpy(ours()), expected)
    contestants = {
        "clcore": lambda: (xp.evaluate(ours()), bench.queue.finish()),
        peer.name: lambda: (theirs(), peer.wait()),
    }
    if importlib.util.find_spec("pyvkfft"):
        contestants["pyvkfft"] = vkfft(bench, host, expected, rank)
    times = bench.time_repeated(contestants, seconds=0.5)
    title = f"{name[:-1]}{rank if rank > 1 else ''} {' x '.join(map(str, shape))} {dtype}"
    bench.report(
        title, times, {"NumPy": harness.speedup(1)} if peer.xp is np and host.size > 1 << 16 else None
    )


if __name__ == "__main__":
    with harness.Bench(__doc__) as bench, xp.device_only():
        peer = peer_of(bench)
        for case in CASES:
            compare(bench, peer, *case)
