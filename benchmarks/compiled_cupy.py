"""The kernels of compiled.py in cupyx.jit. Each function launches one, and waits for it."""

import cupy
from cupyx import jit

TILE, BINS, TURNS = 16, 256, 200
PITCH = TILE + 2
AREA = PITCH * PITCH


@jit.rawkernel()
def _mandelbrot(out, xs, ys):
    j, i = jit.grid(2)
    x, y = xs[j], ys[i]
    re, im, n = x, y, 0
    while n < TURNS and re * re + im * im <= 4:
        following = re * re - im * im + x
        im = cupy.float32(2) * re * im + y
        re = following
        n += 1
    out[i, j] = n


@jit.rawkernel()
def _stencil(out, a, height, width):
    tile = jit.shared_memory(cupy.float32, AREA)
    x, y = cupy.int32(jit.threadIdx.x), cupy.int32(jit.threadIdx.y)
    left, top = cupy.int32(jit.blockIdx.x) * TILE, cupy.int32(jit.blockIdx.y) * TILE
    for row in range(y, PITCH, TILE):
        for column in range(x, PITCH, TILE):
            if top + row < height + 2 and left + column < width + 2:
                tile[row * PITCH + column] = a[top + row, left + column]
    jit.syncthreads()
    if top + y < height and left + x < width:
        at = (y + 1) * PITCH + x + 1
        around = tile[at - PITCH] + tile[at + PITCH] + tile[at - 1] + tile[at + 1]
        out[top + y, left + x] = around - cupy.float32(4) * tile[at]


@jit.rawkernel()
def _histogram(counts, data, size):
    bins, me = jit.shared_memory(cupy.int32, BINS), jit.threadIdx.x
    bins[me] = 0
    jit.syncthreads()
    for i in range(cupy.int32(jit.grid(1)), size, cupy.int32(jit.gridsize(1))):
        jit.atomic_add(bins, data[i], 1)
    jit.syncthreads()
    jit.atomic_add(counts, me, bins[me])


@jit.rawkernel()
def _nbody(out, p, n):
    i = jit.grid(1)
    x, y, z = p[i, 0], p[i, 1], p[i, 2]
    ax, ay, az = cupy.float32(0), cupy.float32(0), cupy.float32(0)
    for j in range(n):
        dx, dy, dz = p[j, 0] - x, p[j, 1] - y, p[j, 2] - z
        square = dx * dx + dy * dy + dz * dz + cupy.float32(0.01)
        pull = p[j, 3] / (square * cupy.sqrt(square))
        ax += pull * dx
        ay += pull * dy
        az += pull * dz
    out[i, 0] = ax
    out[i, 1] = ay
    out[i, 2] = az


def _launch(kernel, blocks, threads, *arguments):
    kernel(blocks, threads, tuple([cupy.int32(x) if isinstance(x, int) else x for x in arguments]))
    cupy.cuda.Device().synchronize()


def mandelbrot(out, xs, ys):
    _launch(_mandelbrot, (xs.size // TILE, ys.size // TILE), (TILE, TILE), out, xs, ys)


def stencil(out, a):
    _launch(_stencil, (out.shape[1] // TILE, out.shape[0] // TILE), (TILE, TILE), out, a, *out.shape)


def histogram(counts, data):
    blocks = 8 * cupy.cuda.Device().attributes["MultiProcessorCount"]
    _launch(_histogram, (blocks,), (BINS,), counts, data, data.size)


def nbody(out, p):
    _launch(_nbody, (len(p) // 256,), (256,), out, p, len(p))
