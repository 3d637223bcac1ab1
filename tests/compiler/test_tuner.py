"""No test depends on real times: where one needs a winner, it says who wins."""

import dataclasses
import json
import logging

import numpy as np
import pytest

import clcore as cl
import clcore.array as xp
from clcore.compiler import records
from clcore.compiler.planner import Planner
from clcore.compiler.trial import Trial, _close
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Plan

HOST = np.arange(5000, dtype="int32")


@pytest.fixture
def x(queue, tmp_path, monkeypatch):
    """On a queue of its own, so that no other test meets its records."""
    monkeypatch.setenv("CLCORE_CACHE_DIR", str(tmp_path))
    return xp.asarray(HOST, device=queue)


def is_default(plan):
    default = Plan(plan.graph, plan.machine)
    schedule(default)
    return plan.launches == default.launches


def rig(monkeypatch, others_take):
    """Plans still run, but the default takes 1 ms and all the others so many."""
    real = Trial.seconds

    def seconds(trial, plan, kernels, runs):
        real(trial, plan, kernels, 1)
        return [1e-3 if is_default(plan) else 1e-3 * others_take]

    monkeypatch.setattr(Trial, "seconds", seconds)


def stored():
    return [json.loads(path.read_text()) for path in records.folder().glob("*.json")]


def test_the_winner_is_used_now_and_by_later_planners(x, context, monkeypatch, capsys):
    rig(monkeypatch, 0.5)
    before = xp.explain(x * 3 + 1)
    y = x * 3 + 1
    (outcome,) = xp.tune(y, budget=600)
    assert outcome.tried == outcome.offered > 0
    assert outcome.speedup == pytest.approx(2)
    assert f"{outcome.offered}/{outcome.offered}" in capsys.readouterr().err
    (record,) = stored()
    assert (record["problem"], record["device"]["driver"]) == (
        outcome.problem,
        context.devices[0].driver_version,
    )
    after = xp.explain(x * 3 + 1)
    assert after != before
    with cl.Queue(context) as other:
        assert xp.explain(xp.asarray(HOST, device=other) * 3 + 1) == after
    for result in (y, x * 3 + 1):
        np.testing.assert_array_equal(result, HOST * 3 + 1)

    monkeypatch.setattr(Trial, "seconds", lambda *_: [1e-3])  # Now nothing beats the default.
    (outcome,) = xp.tune(x * 3 + 1, budget=600, progress=False)
    assert (outcome.speedup, stored(), xp.explain(x * 3 + 1)) == (1, [], before)
    assert capsys.readouterr().err == ""


def test_each_class_of_size_is_tuned_and_a_record_serves_only_its_own(x, monkeypatch):
    rig(monkeypatch, 0.5)
    assert len(xp.tune(lambda: [xp.evaluate(x[:n] * 3 + 1) for n in (100, 5000)], 1e-9, progress=False)) == 2
    xp.tune(x * 3 + 1, budget=600, progress=False)
    used, real = [], Planner.build
    monkeypatch.setattr(
        Planner, "build", lambda *given: used.append(given[1].launches[0].spec) or real(*given)
    )
    for length in (100, 4000, 4001, 101):
        np.testing.assert_array_equal(x[:length] * 3 + 1, HOST[:length] * 3 + 1)
    default, tuned = used
    assert dataclasses.asdict(tuned.schedule) == stored()[0]["schedule"]["fields"]
    assert default.schedule != tuned.schedule


def test_a_winner_with_a_wrong_result_is_passed_over(x, monkeypatch, caplog):
    real = Trial.seconds

    def skip_the_work(trial, plan, kernels, runs):
        return [real(trial, plan, kernels, 1)[0] + 1e-3] if is_default(plan) else [1e-6]

    monkeypatch.setattr(Trial, "seconds", skip_the_work)
    with caplog.at_level(logging.WARNING, "clcore"):
        (outcome,) = xp.tune([x * 3 + 1], budget=600, progress=False)
    assert (outcome.speedup, stored()) == (1, [])
    assert "passed over" in caplog.text


def test_a_function_runs_once_and_the_search_changes_no_data(x, monkeypatch):
    rig(monkeypatch, 0.5)
    tail = x[7:]
    outcomes = xp.tune(lambda: tail.__iadd__(5), budget=600, progress=False)
    assert [outcome.speedup for outcome in outcomes] == [pytest.approx(2)]  # So the copies agreed, too.
    np.testing.assert_array_equal(x, HOST + 5 * (HOST >= 7))


def test_work_that_has_a_plan_is_found_and_a_spent_budget_builds_nothing(x):
    xp.evaluate(x * 3 + 1)
    builds = cl.stats().builds
    (outcome,) = xp.tune(lambda: {"y": [x * 3 + 1]}, budget=1e-9, progress=False)
    assert outcome.tried == 0 < outcome.offered
    assert cl.stats().builds == builds


def test_a_record_that_does_not_build_gives_way_to_the_default(x, monkeypatch, caplog):
    rig(monkeypatch, 0.5)
    xp.tune(x * 3 + 1, budget=600, progress=False)
    real = Planner.build

    def build(planner, plan, may_wait):
        return real(planner, plan) if is_default(plan) else cl.Program(planner.context, "not a program")

    monkeypatch.setattr(Planner, "build", build)
    np.testing.assert_array_equal(x * 3 + 1, HOST * 3 + 1)
    assert "without tuned schedules" in caplog.text


def test_bad_arguments_and_failures_leave_tuning_usable(x):
    for work, budget, error, message in [
        (HOST, 1, TypeError, "got ndarray"),
        ([x, 1], 1, TypeError, "got list of int"),
        (x, "1", TypeError, "budget"),
        (x, 0, ValueError, "positive"),
        (x, np.nan, ValueError, "positive"),
        (lambda: xp.tune(x), 1, RuntimeError, "already running"),
        (lambda: 1 / 0, 1, ZeroDivisionError, "zero"),
    ]:
        with pytest.raises(error, match=message):
            xp.tune(work, budget=budget)
    assert xp.tune(x) == []


def test_results_agree_within_rounding_only():
    sums = np.array([1e3, -2e3, 1e-3, np.nan, np.inf, 0], "float32")
    assert _close(sums + np.float32(1e-3), sums, 3e-4)
    for at in range(len(sums)):
        assert not _close(np.where(np.arange(6) == at, np.float32(5), sums), sums, 3e-4)
    assert not _close(HOST + (HOST == 4999), HOST, 3e-4)
