"""Seeded random programs of ops, views, writes and deletions agree across NumPy, lazy and eager.

CLCORE_TEST_PROGRAMS raises their number for a longer search.
"""

import os
import random

import numpy as np
import pytest

import clcore.array as xp

SIDE = 6
VIEWS = [
    "{}.T",
    "{}[::-1]",
    "{}[..., 1:]",
    "{}[:-1]",
    "{}[::2]",
    "{}[0]",
    "{}[None]",
    "{}[..., None]",
    "{}[...]",
    "{}[..., ::-1]",
]
# A reshape is not among the views: whether it copies depends on memory order, where NumPy may differ.
VALUES = [
    "{} + {}",
    "{} * {}",
    "{} - {} * 3",
    "np.maximum({}, {})",
    "np.where({} > 3, {}, 1)",
    "-{}",
    "{}.copy()",
    "{}.reshape(-1) + 1",
    "{}.sum(axis=0, dtype='int32')",
    "{}.max(axis=-1, keepdims=True)",
]
WRITES = [
    "{} += {}",
    "{}[...] = {}",
    "{}[1:] = {}[:-1]",
    "{}[0] = 7",
    "{} *= 3",
    "{}[..., :1] -= {}[..., -1:]",
]


def start(np):
    values = np.asarray(random.Random(0).choices(range(-9, 10), k=2 * SIDE**2), dtype="int32")
    return {
        "v0": values[: SIDE**2].reshape(SIDE, SIDE).copy(),
        "v1": values[SIDE**2 :].reshape(SIDE, SIDE).copy(),
    }


def generate(seed, length=14):
    """Statements that NumPy accepts, and the arrays that it is left with."""
    chooser, names, lines = random.Random(seed), start(np), []
    while len(lines) < length:
        first, second = chooser.choices(list(names), k=2)
        fresh = f"v{len(lines) + 2}"
        (line,) = chooser.choices(
            [
                f"{fresh} = {chooser.choice(VIEWS)}",
                f"{fresh} = {chooser.choice(VALUES)}",
                chooser.choice(WRITES),
                "del {}" if len(names) > 2 else "{}.tolist()",
                "{}.tolist()",
            ],
            weights=[4, 5, 4, 1, 1],
        )
        line = line.format(first, second)
        try:
            exec(line, {"np": np}, names)
        except (ValueError, IndexError):
            continue
        if fresh in names and not (names[fresh].ndim and 0 < names[fresh].size <= SIDE**3):
            del names[fresh]
            continue
        lines.append(line)
    return "\n".join(lines), names


@pytest.mark.parametrize("seed", range(int(os.environ.get("CLCORE_TEST_PROGRAMS", 12))))
def test_program_agrees(seed):
    program, expected = generate(seed)
    for is_eager in (False, True):
        got = start(xp)
        with xp.eager(is_eager):
            exec(program, {"np": xp}, got)
        xp.evaluate(*got.values())
        for name, value in expected.items():
            message = f"{name}, {'eager' if is_eager else 'lazy'}, after\n{program}"
            np.testing.assert_array_equal(np.asarray(got[name]), value, err_msg=message, strict=True)
