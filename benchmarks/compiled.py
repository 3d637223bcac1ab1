"""Kernels in Python beside the same kernels in OpenCL C, and beside Numba on a CPU or cupyx.jit on a GPU.

Bounds checks are on. Each result is compared with that of OpenCL C.
"""

import time
from importlib.util import find_spec

import numpy as np

import clcore as cl
import clcore.array as xp
from c_loop import CLoop
from clcore import lang
from harness import Bench, at_most, speedup, wait_until_idle

TILE, BINS, TURNS, SOFTENING = 16, 256, 200, 0.01
SOURCE = """
kernel void mandelbrot(global int *out, global const float *xs, global const float *ys, int width) {
    int j = get_global_id(0), i = get_global_id(1), n = 0;
    float x = xs[j], y = ys[i], re = x, im = y;
    for (; n < TURNS && re * re + im * im <= 4; n++) {
        float next = re * re - im * im + x;
        im = 2 * re * im + y, re = next;
    }
    out[i * width + j] = n;
}

__attribute__((reqd_work_group_size(TILE, TILE, 1)))
kernel void stencil(global float *out, global const float *a, int height, int width) {
    local float tile[TILE + 2][TILE + 2];
    int x = get_local_id(0), y = get_local_id(1), left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    for (int row = y; row < TILE + 2; row += TILE)
        for (int column = x; column < TILE + 2; column += TILE)
            if (top + row < height + 2 && left + column < width + 2)
                tile[row][column] = a[(top + row) * (width + 2) + left + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (top + y < height && left + x < width)
        out[(top + y) * width + left + x] = tile[y][x + 1] + tile[y + 2][x + 1]
            + tile[y + 1][x] + tile[y + 1][x + 2] - 4 * tile[y + 1][x + 1];
}

__attribute__((reqd_work_group_size(BINS, 1, 1)))
kernel void histogram(global int *counts, global const uchar *data, int size) {
    local int bins[BINS];
    int me = get_local_id(0);
    bins[me] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_global_id(0); i < size; i += get_global_size(0))
        atomic_add(&bins[data[i]], 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&counts[me], bins[me]);
}

kernel void nbody(global float *out, global const float *p, int n) {
    int i = get_global_id(0);
    float x = p[4 * i], y = p[4 * i + 1], z = p[4 * i + 2], ax = 0, ay = 0, az = 0;
    for (int j = 0; j < n; j++) {
        float dx = p[4 * j] - x, dy = p[4 * j + 1] - y, dz = p[4 * j + 2] - z;
        float square = dx * dx + dy * dy + dz * dz + SOFTENING;
        float pull = p[4 * j + 3] / (square * sqrt(square));
        ax += pull * dx, ay += pull * dy, az += pull * dz;
    }
    out[3 * i] = ax, out[3 * i + 1] = ay, out[3 * i + 2] = az;
}

kernel void add(global uint *total, global const uint *first, global const uint *second, uint scale) {
    size_t i = get_global_id(0);
    total[i] += scale * first[i] + second[i];
}
"""


def mandelbrot_point(x, y):
    re, im, n = x, y, 0
    while n < TURNS and re * re + im * im <= 4:
        re, im = re * re - im * im + x, 2 * re * im + y
        n += 1
    return n


@cl.jit
def mandelbrot(out, xs, ys):
    for i, j in cl.prange(out.shape):
        out[i, j] = mandelbrot_point(xs[j], ys[i])


@cl.kernel(local_size=(TILE, TILE))
def stencil(out, a):
    tile = lang.local_array((TILE + 2, TILE + 2), a.dtype)
    x, y, left, top = lang.local_id(0), lang.local_id(1), lang.group_id(0) * TILE, lang.group_id(1) * TILE
    for row in range(y, TILE + 2, TILE):
        for column in range(x, TILE + 2, TILE):
            if top + row < a.shape[0] and left + column < a.shape[1]:
                tile[row, column] = a[top + row, left + column]
    lang.barrier()
    if top + y < out.shape[0] and left + x < out.shape[1]:
        around = tile[y, x + 1] + tile[y + 2, x + 1] + tile[y + 1, x] + tile[y + 1, x + 2]
        out[top + y, left + x] = around - 4 * tile[y + 1, x + 1]


@cl.kernel(local_size=BINS)
def histogram(counts, data):
    bins, me = lang.local_array(BINS, "int32"), lang.local_id()
    bins[me] = 0
    lang.barrier()
    for i in range(lang.global_id(), data.size, lang.global_size()):
        lang.atomic_add(bins, data[i], 1)
    lang.barrier()
    lang.atomic_add(counts, me, bins[me])


@cl.jit
def histogram_of_parts(counts, data):
    """A CPU is better served by one histogram for each thread's part, as Numba's users write it."""
    for part in cl.prange(32):
        bins = np.zeros(BINS, np.int32)
        for value in data[part * data.size // 32 : (part + 1) * data.size // 32]:
            bins[value] += 1
        counts += bins


@cl.jit
def laplacian(out, a):
    for i, j in cl.prange(out.shape):
        out[i, j] = a[i, j + 1] + a[i + 2, j + 1] + a[i + 1, j] + a[i + 1, j + 2] - 4 * a[i + 1, j + 1]


@cl.jit
def nbody(out, p):
    for i in cl.prange(p.shape[0]):
        x, y, z, ax, ay, az = p[i, 0], p[i, 1], p[i, 2], 0, 0, 0
        for j in range(p.shape[0]):
            dx, dy, dz = p[j, 0] - x, p[j, 1] - y, p[j, 2] - z
            square = dx * dx + dy * dy + dz * dz + SOFTENING
            pull = p[j, 3] / (square * np.sqrt(square))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


@cl.kernel(local_size=64)
def add(total, first, second, scale):
    i = lang.global_id()
    total[i] += scale * first[i] + second[i]


@cl.jit
def add_in_a_loop(total, first, second, scale):
    for i in cl.prange(total.size):
        total[i] += scale * first[i] + second[i]


def peers(is_gpu: bool):
    """The peer's name, its module of kernels and its conversion of arrays, or None."""
    if find_spec("cupy" if is_gpu else "numba") is None:
        return None
    if is_gpu:
        import cupy

        import compiled_cupy

        return "cupyx.jit", compiled_cupy, cupy.asarray
    import compiled_numba

    return "Numba", compiled_numba, np.array


def time_kernels(bench: Bench, program: cl.Program) -> None:
    queue, random, peer = bench.queue, np.random.default_rng(0), peers(bench.is_gpu)
    side, size, bodies = (8192, 1 << 28, 1 << 16) if bench.is_gpu else (2048, 1 << 24, 4096)
    items = BINS * 8 * bench.device.summary.compute_units
    lines = [np.linspace(*ends, side, dtype="float32") for ends in ((-2, 1), (-1.5, 1.5))]
    # For each: its result's shape and dtype, its inputs, C's size and further arguments, and ours in Python.
    cases = {
        "mandelbrot": ((side, side), "int32", lines, (side, side), None, [side], [mandelbrot]),
        "stencil": (
            *((side, side), "float32", [random.random((side + 2,) * 2, "float32")]),
            *((side, side), (TILE, TILE), [side, side], [stencil[side, side], laplacian]),
        ),
        "histogram": (
            *(BINS, "int32", [random.integers(BINS, size=size, dtype="uint8")]),
            *(items, BINS, [size], [histogram[items], histogram_of_parts]),
        ),
        "nbody": (
            (bodies, 3),
            "float32",
            [random.random((bodies, 4), "float32")],
            bodies,
            None,
            [bodies],
            [nbody],
        ),
    }
    for name, (shape, dtype, inputs, total, group, extra, ours) in cases.items():
        kernel = program.kernel(name)
        functions = {
            "clcore": (ours[0], xp.asarray),
            "OpenCL C": (lambda *a, k=kernel, t=total, g=group, e=extra: k(queue, t, g, *a, *e), xp.asarray),
        }
        if len(ours) > 1 and not bench.is_gpu:
            functions["prange"] = ours[1], xp.asarray
        if peer:
            functions[peer[0]] = getattr(peer[1], name), peer[2]
        contestants, results, first = {}, {}, {}
        for each, (function, convert) in functions.items():
            arguments = [convert(x) for x in (np.zeros(shape, dtype), *inputs)]
            contestants[each] = lambda function=function, arguments=arguments: function(*arguments)
            start = time.perf_counter()
            contestants[each]()
            queue.finish()
            first[each] = time.perf_counter() - start
            results[each] = np.array(getattr(arguments[0], "get", lambda x=arguments[0]: x)())
        for (
            each,
            found,
        ) in results.items():  # A point on the set's edge may differ if a compiler fuses a step.
            assert np.isclose(found, results["OpenCL C"], 1e-3, 1e-2).mean() > 0.99, (name, each)
        times = bench.time(contestants, drain=queue.finish, cleanup=wait_until_idle, seconds=3)
        parallel = times.pop("prange", None)
        bench.report(name, times, {"OpenCL C": at_most(1.1)} | ({peer[0]: speedup(1)} if peer else {}))
        if peer and parallel:
            bench.report(
                "  with prange", {"clcore": parallel, peer[0]: times[peer[0]]}, {peer[0]: speedup(1)}
            )
        if peer:
            bench.report(
                "  first call", {each: first[each] for each in ("clcore", peer[0])}, {peer[0]: speedup(1)}
            )


def time_calls(bench: Bench, program: cl.Program, count: int = 500) -> None:
    start = np.random.default_rng(0).integers(2**32, size=(3, 64), dtype="uint32")

    def rows(three, number=int):
        return [(*(three[(at + k) % 3] for k in range(3)), number(at % 7 + 1)) for at in range(count)]

    def launch(given):
        for total, first, second, scale in given:
            add[64](total, first, second, scale)

    def call(given):
        for total, first, second, scale in given:
            add_in_a_loop(total, first, second, scale)

    buffers = [cl.Buffer.from_host(bench.context, row) for row in start]
    from_c = CLoop(bench.queue, program.kernel("add"), (64,), (64,), rows(buffers, np.uint32))
    expected = start.copy()
    for total, first, second, scale in rows(expected):
        total += scale * first + second
    for title, work in (("a kernel's launch", launch), ("a jit function's call", call)):
        work(given := rows(arrays := [xp.asarray(row) for row in start]))
        np.testing.assert_array_equal(xp.to_numpy(xp.stack(arrays)), expected)
        contestants = {"clcore": lambda work=work, given=given: work(given), "C": from_c}
        bench.report(
            title,
            bench.time(contestants, count=count, drain=bench.queue.finish, seconds=3),
            {"C": at_most(1.3)},
        )


def main() -> None:
    with Bench(__doc__) as bench:
        xp.set_default_device(bench.queue)
        defines = {"TILE": TILE, "BINS": BINS, "TURNS": TURNS, "SOFTENING": f"{SOFTENING}f"}
        # Generated kernels never fuse a multiplication with an addition, and round quotients correctly.
        is_exact = bench.device.summary.has_correctly_rounded_divide_sqrt
        options = ["-cl-fp32-correctly-rounded-divide-sqrt"] * is_exact
        program = cl.Program(
            bench.context, "#pragma OPENCL FP_CONTRACT OFF" + SOURCE, options=options, defines=defines
        )
        time_kernels(bench, program)
        time_calls(bench, program)


if __name__ == "__main__":
    main()
