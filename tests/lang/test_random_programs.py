"""Random programs do on the device what they do in Python, errors included."""

import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

import clcore as cl
import clcore.array as xp
from tests.lang import random_programs
from tests.lang.comparing import assert_same, converted, defined


def seeded(test, count):
    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    chosen = settings(max_examples=count, derandomize=True, phases=[Phase.generate], **options)
    chosen(given(st.randoms(use_true_random=True))(lambda random: test(random)))()


def outcome(function, arguments):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            result = function(*arguments)
        xp.synchronize()
    except (IndexError, ValueError) as error:
        result = type(error).__name__
    return result, arguments[:4]


def check_loops(random, note=note):
    note(source := random_programs.Writer(random).function())
    function, arguments = defined(source, np=np)["function"], random_programs.arguments(random)
    expected = outcome(function, converted(arguments, np.copy))
    assert_same(outcome(cl.jit(function), converted(arguments, xp.array)), expected)


def check_vectorized(random, note=note):
    note(source := random_programs.Writer(random, has_arrays=False).function())
    function, numbers = defined(source, np=np)["function"], np.random.default_rng(random.getrandbits(32))
    operands = [*numbers.integers(-9, 30, (3, 50), "int32"), numbers.normal(size=50).astype("float32")]
    with np.errstate(all="ignore"):
        expected = np.array([function(*each) for each in zip(*operands, strict=True)])
    assert_same(cl.vectorize(function)(*operands), expected)


COUNTS = pytest.mark.parametrize("count", [15, pytest.param(100, marks=pytest.mark.thorough)])


@COUNTS
def test_loops(count):
    seeded(check_loops, count)


@COUNTS
def test_loops_as_a_gpu_runs_them(count, gpu_schedules):
    # Oclgrind runs such programs too, and checks their barriers. A CPU's own schedules have no barriers here.
    if xp.get_queue().device.summary.platform_name == "Portable Computing Language":
        pytest.skip("PoCL 3.1 can run for ever on barriers in nested loops that have several exits")
    seeded(check_loops, count // 2)


@COUNTS
def test_vectorized_functions(count):
    seeded(check_vectorized, count)
