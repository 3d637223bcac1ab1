"""Programs as users write them, with inputs of about `n` rows and columns and the launches that they take."""

import numpy as np


def floats(*shape, dtype="float32"):
    return (np.random.default_rng(shape).random(shape) + 0.5).astype(dtype)


def chain(a, b):
    return (a * b + a) * 2 - np.exp(-b)


def broadcast(a, row, column):
    return a * row + column[:, None]


def views(a):
    return (a + 1)[::-1, 1::2] * (a * 2)[:, ::-1][:, 1::2]


def transposed(a, b):
    return a.T + b


def reshaped(a, row):
    return (a + row).reshape(-1) * 2


def stencil(u):
    return u[1:-1, 1:-1] + 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])


def limited_diffusion(u):
    """Three levels of stencils, in which each intermediate is read twice in each place."""
    curvature = u[2:] - 2 * u[1:-1] + u[:-2]
    flux = curvature[1:] - curvature[:-1]
    flux = flux * np.sign(flux * (u[2:-1] - u[1:-2]))
    return u[2:-2] - (flux[1:] - flux[:-1])


def in_place(u, v):
    return u[1:, ::-2].assign(u[1:, ::-2] * v[1:, ::2])


def softmax(x, axis=-1):
    e = np.exp(x - x.max(axis, keepdims=True))
    return e / e.sum(axis, keepdims=True)


def layer_norm(x, gain, bias):
    centred = x - x.sum(-1, keepdims=True) / x.shape[-1]
    return centred / np.sqrt(np.square(centred).sum(-1, keepdims=True) / x.shape[-1] + 1e-5) * gain + bias


def distances(x, c):
    return np.square(x[:, None] - c[None]).sum(-1)


def nearest(x, c):
    return distances(x, c).reduce("argmin", 1)


def gravity(position, mass):
    d = position[None] - position[:, None]
    r2 = np.square(d).sum(-1) + 0.1
    return (d * (mass / (r2 * np.sqrt(r2)))[..., None]).sum(1)


def moments(x):
    return x.sum(1), np.square(x).sum(1)


def step_and_norm(r, q):
    r = r - 0.5 * q
    return r, r.reshape(-1) @ r.reshape(-1)


def two_outputs(a):
    e = np.exp(a)
    return e + 1, e * 2


def one_launch(rows, columns):
    """The programs that are one kernel wherever there are rows enough to fill the device."""
    a, b = floats(rows, columns), floats(columns, rows).T
    row, column = floats(columns), floats(rows)
    return [
        (chain, a, b),
        (broadcast, a, row, column),
        (views, a),
        (transposed, floats(columns, rows), a),
        (reshaped, a, row),
        (stencil, a),
        (limited_diffusion, a),
        (in_place, a, b),
        (softmax, a),
        (layer_norm, a, row, row * 2),
        (distances, floats(rows, 19), floats(columns, 19)),
        (moments, a),
        (two_outputs, a),
    ]
