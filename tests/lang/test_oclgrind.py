"""Oclgrind finds no race and no access out of bounds in lifted loops, as a GPU runs them."""

import dataclasses
import random
import sys

import pytest

from clcore.array.core.engine import engine_for
from tests.oclgrind import findings

FEW = ("overlapping_slices", "cholesky", "scalar_loops_between_slices", "gathers_and_scatters")


@pytest.mark.oclgrind
@pytest.mark.parametrize("choice", ["few", pytest.param("all", marks=pytest.mark.thorough)])
def test_lifted_loops_run_clean(tmp_path, choice):
    assert findings(tmp_path, __name__, choice) == ""


@pytest.mark.oclgrind
def test_a_missing_barrier_would_be_found(tmp_path):
    assert "data race" in findings(tmp_path, __name__, "planted", may_fail=True)


def main(choice):
    from clcore.lang.emit.code import Code
    from tests.lang.comparing import agree
    from tests.lang.programs import PROGRAMS
    from tests.lang.test_random_programs import check_loops

    planner = engine_for().planner
    print(planner.queue.device.name)
    planner.machine = dataclasses.replace(planner.machine, is_gpu=True, max_work_group_size=32)
    if choice == "planted":
        Code.touch = lambda *_: None
    for name in {"few": FEW, "planted": FEW[:1], "all": PROGRAMS}[choice]:
        function, arguments, ulps = PROGRAMS[name]
        agree(function, *arguments, ulps=ulps)
    for seed in range(30 if choice == "all" else 0):
        check_loops(random.Random(seed), print)


if __name__ == "__main__":
    main(sys.argv[1])
