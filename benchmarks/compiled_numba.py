"""The kernels of compiled.py in parallel Numba. Its constants are float32, or it would work in float64."""

import numpy as np
from numba import njit, prange

BINS, TURNS, PARTS = 256, 200, 32
ZERO, TWO, FOUR, SOFTENING = np.float32([0, 2, 4, 0.01])
parallel = njit(parallel=True, error_model="numpy")


@parallel
def mandelbrot(out, xs, ys):
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            x, y = xs[j], ys[i]
            re, im, n = x, y, 0
            while n < TURNS and re * re + im * im <= FOUR:
                re, im = re * re - im * im + x, TWO * re * im + y
                n += 1
            out[i, j] = n


@parallel
def stencil(out, a):
    for i in prange(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = a[i, j + 1] + a[i + 2, j + 1] + a[i + 1, j] + a[i + 1, j + 2] - FOUR * a[i + 1, j + 1]


@parallel
def histogram(counts, data):
    bins = np.zeros((PARTS, BINS), np.int32)
    for part in prange(PARTS):
        for value in data[part * data.size // PARTS : (part + 1) * data.size // PARTS]:
            bins[part, value] += 1
    for part in range(PARTS):
        counts += bins[part]


@parallel
def nbody(out, p):
    for i in prange(p.shape[0]):
        x, y, z, ax, ay, az = p[i, 0], p[i, 1], p[i, 2], ZERO, ZERO, ZERO
        for j in range(p.shape[0]):
            dx, dy, dz = p[j, 0] - x, p[j, 1] - y, p[j, 2] - z
            square = dx * dx + dy * dy + dz * dz + SOFTENING
            pull = p[j, 3] / (square * np.sqrt(square))
            ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az
