"""A pool's allocate-and-free, and transfers of 256 MB from pinned and ordinary memory, beside PyOpenCL."""

from functools import partial

import numpy as np
import pyopencl
from pyopencl.tools import ImmediateAllocator, MemoryPool

import clcore as cl
from harness import Bench, Target, at_most, speedup

TRANSFER_BYTES = 256 << 20
BLOCK_SIZES = [256, 4000, 65536, 1_000_000] * 500


def pools(bench: Bench) -> None:
    def churn(allocate):
        for nbytes in BLOCK_SIZES:
            allocate(nbytes)

    ours, theirs = cl.Pool(bench.queue), MemoryPool(ImmediateAllocator(bench.pyopencl_queue()))
    contestants = {"clcore": partial(churn, ours.allocate), "PyOpenCL": partial(churn, theirs.allocate)}
    times = bench.time(contestants, count=len(BLOCK_SIZES))
    # Each pool must have served every request from one block of each size.
    sizes = set(BLOCK_SIZES)
    assert ours.used_bytes == 0
    assert sum(sizes) <= ours.cached_bytes <= 1.125 * sum(sizes)
    assert (theirs.active_blocks, theirs.held_blocks) == (0, len(sizes))
    bench.report("pooled allocate and free", times, {"PyOpenCL": speedup(2)})


def pyopencl_pinned(queue) -> np.ndarray:
    flags = pyopencl.mem_flags.READ_WRITE | pyopencl.mem_flags.ALLOC_HOST_PTR
    buffer = pyopencl.Buffer(queue.context, flags, TRANSFER_BYTES)
    access = pyopencl.map_flags.READ | pyopencl.map_flags.WRITE
    return pyopencl.enqueue_map_buffer(queue, buffer, access, 0, TRANSFER_BYTES, np.uint8)[0]


def transfers(bench: Bench, memory: str, ours: np.ndarray, theirs: np.ndarray, target: Target) -> None:
    queue, peer_queue = bench.queue, bench.pyopencl_queue()
    data = np.random.default_rng().integers(2**64, size=TRANSFER_BYTES // 8, dtype="uint64").view("uint8")
    buffer = cl.Buffer(bench.context, TRANSFER_BYTES)
    peer_buffer = pyopencl.Buffer.from_int_ptr(buffer.int_ptr)
    uploads = {
        "clcore": partial(queue.write, buffer, ours),
        "PyOpenCL": partial(pyopencl.enqueue_copy, peer_queue, peer_buffer, theirs),
    }
    downloads = {
        "clcore": partial(queue.read, buffer, ours),
        "PyOpenCL": partial(pyopencl.enqueue_copy, peer_queue, theirs, peer_buffer),
    }
    # Each one reads back what the other wrote.
    hosts = {"clcore": ours, "PyOpenCL": theirs}
    for writer, reader in (("clcore", "PyOpenCL"), ("PyOpenCL", "clcore")):
        hosts[writer][:], hosts[reader][:] = data, 0
        queue.fill(buffer, 0)
        uploads[writer]()
        downloads[reader]()
        assert np.array_equal(hosts[reader], data), f"{reader} did not read what {writer} wrote"
    for direction, contestants in (("up from", uploads), ("down to", downloads)):
        times = bench.time(contestants)
        rate = TRANSFER_BYTES / times["clcore"] / 1e9
        bench.report(f"256 MB {direction} {memory}, {rate:.1f} GB/s", times, {"PyOpenCL": target})


def main() -> None:
    with Bench(__doc__) as bench:
        pools(bench)
        pinned = cl.pinned_empty(bench.context, TRANSFER_BYTES, np.uint8)
        transfers(
            bench, "pinned", pinned, pyopencl_pinned(bench.pyopencl_queue()), at_most(1.05, gpu_only=True)
        )
        ordinary = (np.empty(TRANSFER_BYTES, np.uint8) for _ in range(2))
        transfers(bench, "ordinary", *ordinary, speedup(1.5, gpu_only=True))


if __name__ == "__main__":
    main()
