import traceback
from pathlib import Path

import pytest

from tests.array.comparing import HAS_FLOAT64, REFUSAL

TESTS = Path(__file__).parents[1]


def _is_refused_input(error):
    """Whether the test itself gave doubles to asarray(). From any other call, a refusal is clcore's fault."""
    frames = traceback.extract_tb(error.__traceback__)
    last = max(at for at, frame in enumerate(frames) if Path(frame.filename).is_relative_to(TESTS))
    return REFUSAL in str(error) and [frame.name for frame in frames[last + 1 : last + 2]] == ["asarray"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """On a device without float64, a test whose input has it is skipped."""
    try:
        return (yield)
    except TypeError as error:
        if HAS_FLOAT64 or not _is_refused_input(error):
            raise
    pytest.skip("its input is in double precision")
