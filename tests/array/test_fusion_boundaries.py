"""Views and elementwise work may join the kernel of a product, a scan and the like. The answers stay right.

CLCORE_TEST_PROGRAMS raises the number of random mixtures for a longer search.
"""

import os
import random

import numpy as np
import pytest

from tests.array.comparing import agree

# Small integers, so that sums are exact in any order.
A, B = np.random.default_rng(0).integers(-3, 4, (2, 48, 48)).astype("float32")

# Each of these keeps the shape.
BEFORE = [
    "{}",
    "{}.T",
    "({} + b[0])",
    "({} * 2)[::-1, ::-1]",
    "({}.reshape(24, 96) - 1).reshape(48, 48)",
    "({}.reshape(2, 24, 48) + 1).transpose(1, 0, 2).reshape(48, 48)",
    "np.broadcast_to({}[3] + 1, (48, 48))",
    "({} - b.max(1, keepdims=True))",
]
KERNELS = [
    "({} @ b)",
    "(b @ {})",
    "({}.reshape(6, 8, 1, 48) @ b)",
    "({}.reshape(2, 24, 48) @ b.reshape(2, 48, 24).repeat(2, 2))",
    "np.einsum('ij,kj->ki', {}, b)",
    "np.cumsum({}, 0)",
    "np.cumsum({})",
    "np.sort({}, 1)",
    "np.argsort({}, 0, stable=True)",
    "np.fft.fft({} / 64, axis=0).real",
    "np.fft.fft({}[:, :40] / 64, 48).imag",
    "np.linalg.solve({} / 64 + 8 * np.eye(48, dtype='f4'), b)",
    "{}[np.arange(48) * 5 % 48]",
    "{}[b < 9]",
    "np.concatenate([{}[:20], b[20:]])",
    "({}[:, None] * b).sum(2)",
]
AFTER = [
    "{} + 1",
    "{}.reshape(24, 96) + 1",
    "{}.reshape(-1) * b.reshape(-1)",
    "{}.reshape(4, 12, 48) - b[0]",
    "{}.reshape(96, 24) + b[:2, :24].repeat(48, 0)",
    "{}.reshape(48, 48).T + b",
    "{}.reshape(48, 48)[::-1, 1:] * 2",
    "({}.reshape(16, 144) + 1).mean(1)",
    "{}.reshape(1, 36, 64).copy()",
    "b[...] = {}.reshape(48, 48); b",
    "b.reshape(24, 96)[1:] += {}.reshape(24, 96)[:-1]; b",
    "x = {}; x, x.reshape(-1) + 1",
]


def test_a_reshape_between_a_product_and_the_work_after_it():
    agree([after.format(kernel.format("a")) for kernel in KERNELS[:3:2] for after in AFTER[1:5]], a=A, b=B)


@pytest.mark.thorough
@pytest.mark.parametrize("kernel", KERNELS)
def test_random_mixtures(kernel):
    chooser, count = random.Random(kernel), int(os.environ.get("CLCORE_TEST_PROGRAMS", 4))
    pairs = chooser.sample([(before, after) for before in BEFORE for after in AFTER], min(count, 96))
    agree([after.format(kernel.format(before.format("a"))) for before, after in pairs], ulps=64, a=A, b=B)
