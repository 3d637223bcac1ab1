import runpy
from pathlib import Path

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "programs.py"))
INPUTS = EXAMPLE["inputs"](stride=9)


@pytest.mark.parametrize("program", INPUTS, ids=lambda program: program.__name__)
def test_program_gives_numpys_answer_and_stops_building(program):
    expected = program(np, *INPUTS[program])
    arrays = [xp.asarray(each) for each in INPUTS[program]]
    copies = cl.stats().host_copies
    result = program(xp, *arrays)
    if program.__name__ != "conjugate_gradient":  # Its loop looks at the error.
        assert cl.stats().host_copies - copies <= 1
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(np.asarray(result), expected, rtol=1e-4, atol=1e-4 * np.abs(expected).max())
    builds = cl.stats().builds
    np.asarray(program(xp, *arrays))
    assert cl.stats().builds == builds
