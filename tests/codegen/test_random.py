"""Random programs give the interpreter's results on the device."""

from hypothesis import given
from hypothesis import strategies as st

from tests.codegen.running import checked
from tests.ir.programs import random_launch, seeded


@seeded(40)
@given(st.randoms(use_true_random=True), st.integers(30, 90))
def test_device_agrees_with_interpreter(queue, random, size):
    checked(queue, *random_launch(random, size))
