"""Time from Python to OpenCL C: building a kernel, the passes and rendering. It needs no device."""

import argparse
import statistics
import sys
import time

from clcore import codegen, ir

SIZES = (200, 2_000)
LIMIT_MS = 10  # The limit for the first size.
LIMIT_GROWTH = 1.5  # The limit on the growth of the time per op, at ten times the size.


def chain(size, dtype="float32"):
    """A fused elementwise expression: every op depends on the one before."""
    build = ir.Builder("chain")
    x, out = build.buffer("x", dtype, readonly=True), build.buffer("out", dtype)
    i = build.global_id(0)
    with build.when(i < build.scalar("n", "int64")):
        value = first = x[i]
        for step in range(size // 5 - 1):
            value = ir.maximum(ir.sqrt(value * first + (step + 0.5)), first)
        out[i] = value
    return build.finish()


def stencil(size):
    """Index arithmetic, vector loads and a loop: work for every pass."""
    build = ir.Builder("stencil", local_size=64)
    x, out = build.buffer("x", "float32", readonly=True), build.buffer("out", "float32")
    width = build.scalar("width", "int64", bounds=(1, 2**15))
    row, column = build.global_id(0) // width, build.global_id(0) % width * 4
    total = build.variable(0, "float32", lanes=4)
    with build.loop(build.scalar("planes", "int64", bounds=(0, 64))) as plane:
        for tap in range(size // 11 - 1):
            total.value += x.load((row + tap) * width + column + plane * 1024, 4) * 0.25
    out[row * width + column] = total.value
    return build.finish()


def half_chain(size):
    """The chain in float16, where each op also needs conversions."""
    return chain(size, "float16")


def measure(make, size):
    """Return the number of ops, and the median milliseconds to build the kernel and to render it."""
    builds, renders = [], []
    for _ in range(max(3, 10_000 // size)):
        start = time.perf_counter()
        kernel = make(size)
        built = time.perf_counter()
        codegen.render(kernel)
        builds.append(built - start)
        renders.append(time.perf_counter() - built)
    return len(kernel.ops), 1e3 * statistics.median(builds), 1e3 * statistics.median(renders)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strict", action="store_true", help="exit with 1 if a target is missed")
    options, _ = parser.parse_known_args()  # `make bench` also passes the options that choose a device
    print(
        f"{'kernel':12}{'ops':>7}{'build ms':>10}{'render ms':>11}{'total ms':>10}{'us/op':>7}{'growth':>8}"
    )
    met = True
    for make in (chain, stencil, half_chain):
        first = None
        for size in SIZES:
            ops, build, render = measure(make, size)
            total = build + render
            first = first or total / ops
            growth = total / ops / first
            met &= total < LIMIT_MS if size == SIZES[0] else growth < LIMIT_GROWTH
            print(
                f"{make.__name__:12}{ops:7}{build:10.2f}{render:11.2f}{total:10.2f}"
                f"{1e3 * total / ops:7.1f}{growth:8.2f}"
            )
    print(f"under {LIMIT_MS} ms for {SIZES[0]} ops, and linear: {'yes' if met else 'NO'}")
    return int(options.strict and not met)


if __name__ == "__main__":
    sys.exit(main())
