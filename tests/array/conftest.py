import traceback
import warnings
from pathlib import Path

import pytest

import clcore.array as xp
from clcore.array.core import precision
from tests.array import comparing
from tests.array.comparing import HAS_FLOAT64, REFUSAL

TESTS = Path(__file__).parents[1]


def _is_refused_input(error):
    """Whether the test itself gave doubles to asarray(). From any other call, they are clcore's fault."""
    frames = traceback.extract_tb(error.__traceback__)
    last = max(at for at, frame in enumerate(frames) if Path(frame.filename).is_relative_to(TESTS))
    called = [frame.name for frame in frames[last + 1 :] if Path(frame.filename).name != "foreign.pyx"]
    return REFUSAL in str(error) and called[:1] == ["asarray"]


def pytest_generate_tests(metafunc):
    """A test that calls agree() gets a thorough variant, in which nothing is evaluated in a batch."""
    if "agree" in metafunc.function.__code__.co_names:
        variants = ["together", pytest.param("one_by_one", marks=pytest.mark.thorough)]
        metafunc.parametrize("table_evaluation", variants, indirect=True)


@pytest.fixture(autouse=True)
def table_evaluation(request, monkeypatch):
    monkeypatch.setattr(comparing, "one_by_one", getattr(request, "param", None) == "one_by_one")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """On a device without float64, skip a test whose input has it, or that had to leave out some lines.

    Narrowing is an error here. It would change what a test checks, and clcore's own doubles must not warn.
    """
    comparing.left_out.clear()
    precision._has_warned = False
    warnings.simplefilter("error", xp.PrecisionWarning)  # pytest restores the filters after each test.
    try:
        result = yield
    except (TypeError, xp.PrecisionWarning) as error:
        if HAS_FLOAT64 or not _is_refused_input(error):
            raise
        pytest.skip("its input is in double precision")
    if lines := comparing.left_out:
        pytest.skip(f"the rest passed, but {len(lines)} line(s) need double precision, such as: {lines[0]}")
    return result
