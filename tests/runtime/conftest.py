import textwrap

import pytest

import clcore as cl
from tests.runtime.support import KERNELS, PRELUDE


@pytest.fixture
def program(context):
    return cl.Program(context, KERNELS)


@pytest.fixture
def add(program):
    return program.kernel("add")


@pytest.fixture
def twice(program):
    return program.kernel("twice")


@pytest.fixture
def run_opened(run_python):
    """Like run_python, after support.PRELUDE."""
    return lambda script, **options: run_python(PRELUDE + textwrap.dedent(script), **options)
