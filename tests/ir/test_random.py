"""Random programs give the same results before and after each pass."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clcore import codegen, ir
from clcore.codegen.lower import lower
from clcore.ir.passes import fold, hoist_invariants, narrow_indices, remove_dead, share_common, unroll
from tests.codegen.running import assert_same, interpreted
from tests.ir.programs import random_launch, seeded


def lowered(kernel):
    return lower(kernel, codegen.Target())


@pytest.mark.parametrize(
    ("transform", "examples"),
    [
        (ir.optimize, 400),
        *(
            (one, 60)
            for one in (fold, share_common, remove_dead, hoist_invariants, unroll, narrow_indices, lowered)
        ),
    ],
)
def test_a_pass_changes_no_result(transform, examples):
    @seeded(examples)
    @given(st.randoms(use_true_random=True), st.integers(5, 60))
    def check(random, size):
        kernel, *launch = random_launch(random, size)
        changed = transform(kernel)
        ir.verify(changed)
        assert_same(interpreted(changed, *launch), interpreted(kernel, *launch))

    check()
