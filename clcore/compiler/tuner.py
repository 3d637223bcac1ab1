"""Times the alternatives to each default schedule, and stores one that is faster and has the same result."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from clcore import ir
from clcore.compiler.trial import Trial
from clcore.runtime import log
from clcore.runtime.errors import Error, OutOfMemoryError
from clcore.runtime.queue import Queue
from clcore.schedule.graph import Graph
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Plan, Record

if TYPE_CHECKING:
    from clcore.compiler.planner import Leaves, Planner
    from clcore.runtime.kernel import Kernel

_log = log.logger()

_GAIN = 0.97  # A winner takes at most this share of the default's time. A smaller gain may be noise.
_FINALISTS = 3
_ROUNDS = 5
_SAMPLE_SECONDS = 0.005


@dataclass(frozen=True, kw_only=True)
class Tuned:
    """What tuning found for one problem: a kind of kernel, its dtypes and a class of sizes."""

    problem: str
    schedule: str  # The one in use from now on.
    speedup: float  # Over the heuristic's, for the whole evaluation in which the problem arose.
    tried: int  # How many of the other schedules ran: fewer than `offered` if the budget ran out.
    offered: int


class _Problem(NamedTuple):
    name: str
    planner: Planner
    trial: Trial
    default: object
    others: list[object]


class _Entry(NamedTuple):
    schedule: object
    plan: Plan
    kernels: list[Kernel]


class Tuner:
    """Collects the problems in the graphs that it is shown, and then searches them."""

    def __init__(self) -> None:
        self._problems: dict[tuple[Planner, str], _Problem] = {}
        self._queues: dict[Planner, Queue] = {}

    def observe(self, planner: Planner, graph: Graph, leaves: Leaves) -> None:
        """Keep a graph that has a new problem, with its inputs as the work before it leaves them."""
        offers: dict[str, tuple[object, list[object]]] = {}

        def note(problem: str, default: Record, others: Callable[[], Iterable[Record]]) -> Record:
            if (planner, problem) not in self._problems:
                rest: list[object] = [other for other in dict.fromkeys(others()) if other != default]
                if rest:
                    offers.setdefault(problem, (default, rest))
            return planner.records.choose(problem, default, others)

        schedule(Plan(graph, planner.plan(graph).machine, note))
        if not offers:
            return
        source = planner.queue
        if planner not in self._queues:
            self._queues[planner] = Queue(source.context, source.device, profiling=True)
        source.finish()
        try:
            trial = Trial(self._queues[planner], graph, leaves)
        except OutOfMemoryError as error:
            _log.warning("no memory to tune %s: %s", "; ".join(offers), error)
            return
        self._queues[planner].finish()
        for name, (default, others) in offers.items():
            self._problems[planner, name] = _Problem(name, planner, trial, default, others)

    def search(self, budget: float, progress: bool) -> list[Tuned]:
        """Each problem gets an equal share of the time that is left."""
        from tqdm import tqdm

        problems, found = list(self._problems.values()), []
        deadline, total = time.monotonic() + budget, sum(len(problem.others) for problem in problems)
        with tqdm(total=total, desc="tuning", unit="schedule", disable=not (progress and total)) as bar:
            for done, problem in enumerate(problems):
                now = time.monotonic()
                bar.set_postfix_str(problem.name)
                found.append(_search(problem, now + (deadline - now) / (len(problems) - done), bar.update))
                bar.update(found[-1].offered - found[-1].tried)
                problem.trial.free_results()
        return found

    def release(self) -> None:
        self._problems.clear()
        for queue in self._queues.values():
            queue.release()


def _entry(problem: _Problem, candidate: Any) -> _Entry:
    def choose(name: str, default: Record, others: Callable[[], Iterable[Record]]) -> Record:
        if name != problem.name:
            return problem.planner.records.choose(name, default, others)
        # A graph may contain a problem twice, with different schedules on offer.
        return next((other for other in others() if other == candidate), default)

    plan, kernels = problem.planner.fit(problem.trial.graph, choose)
    return _Entry(candidate, plan, cast("list[Kernel]", kernels))  # None was allowed to wait.


def _search(problem: _Problem, deadline: float, advance: Callable[[], object]) -> Tuned:
    name, planner, trial, default, others = problem
    current = planner.records.choose(name, default, lambda: others)
    outcome = partial(Tuned, problem=name, offered=len(others))
    if time.monotonic() >= deadline:
        return outcome(schedule=str(current), speedup=1.0, tried=0)
    standard = _entry(problem, None)._replace(schedule=default)
    expected = trial.results(standard.plan, standard.kernels)
    (once,) = trial.seconds(standard.plan, standard.kernels, 1)
    runs = min(int(_SAMPLE_SECONDS / once) + 1, 20)

    def sample(entry: _Entry) -> float:
        return statistics.median(trial.seconds(entry.plan, entry.kernels, runs))

    timed: list[tuple[float, _Entry]] = []
    tried = 0
    # The stored one goes first, so that a short search cannot replace it with a worse.
    for candidate in sorted(others, key=lambda other: other != current):
        if tried and time.monotonic() + once * runs * _ROUNDS * (_FINALISTS + 1) >= deadline:
            break
        try:
            entry = _entry(problem, candidate)
            timed.append((min(sample(entry), sample(entry)), entry))  # A first launch may compile.
        except (Error, ir.VerifyError) as error:
            _log.info("%s: %s does not run: %s", name, candidate, error)
        tried += 1
        advance()

    # The best few are timed in turns with the default, since a machine's speed drifts.
    finalists = [standard, *(entry for _, entry in sorted(timed, key=lambda pair: pair[0])[:_FINALISTS])]
    rounds = [[sample(entry) for entry in finalists] for _ in range(_ROUNDS)]
    ratios = [statistics.median(times[at] / times[0] for times in rounds) for at in range(len(finalists))]
    for ratio, entry in sorted(zip(ratios, finalists, strict=True), key=lambda pair: pair[0]):
        if ratio > _GAIN:
            break
        if trial.agree(trial.results(entry.plan, entry.kernels), expected):
            planner.records.store(name, entry.schedule)
            return outcome(schedule=str(entry.schedule), speedup=1 / ratio, tried=tried)
        _log.warning("%s: passed over %s, whose result is not the default's", name, entry.schedule)
    planner.records.remove(name)
    return outcome(schedule=str(default), speedup=1.0, tried=tried)
