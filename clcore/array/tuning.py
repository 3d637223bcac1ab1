"""Tuning on request."""

from __future__ import annotations

import numbers
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from clcore.array.core.engine import all_engines
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import evaluate

if TYPE_CHECKING:
    from clcore.compiler.tuner import Tuned

__all__ = ["tune"]

_busy = threading.Lock()


def tune(
    work: Callable[[], object] | Array | Iterable[Array], /, budget: float = 10.0, *, progress: bool = True
) -> list[Tuned]:
    """Search for faster schedules for some work, for about `budget` seconds, and keep them for this device.

    `work` is pending arrays, which are evaluated, or a function of no arguments, which is called once and has
    the arrays that it returns evaluated. The search itself runs on copies.
    """
    from clcore.compiler.planner import Planner
    from clcore.compiler.tuner import Tuner

    if not isinstance(budget, numbers.Real):
        raise TypeError(f"budget is a number of seconds; got {type(budget).__name__}")
    if not budget > 0:
        raise ValueError(f"budget must be a positive number of seconds; got {budget}")
    function = work if callable(work) else partial(evaluate, *_given(work))
    if not _busy.acquire(blocking=False):
        raise RuntimeError("tune() is already running, and two searches would spoil each other's timings")
    tuner = Tuner()
    try:
        try:
            Planner.observer = tuner.observe
            for engine in all_engines():
                engine.forget_plans()  # The planner sees only graphs that have no plan.
            evaluate(*_arrays_in(function()))
        finally:
            Planner.observer = None
        for engine in all_engines():
            engine.queue.finish()
        return tuner.search(budget, progress)
    finally:
        _busy.release()
        tuner.release()
        for engine in all_engines():
            engine.forget_plans()


def _given(work: object) -> list[Array]:
    given: list[Any] = list(work) if isinstance(work, Iterable) and not isinstance(work, Array) else [work]
    for each in given:
        if not isinstance(each, Array):
            got = type(work).__name__ + (f" of {type(each).__name__}" if each is not work else "")
            raise TypeError(f"tune() takes a function, a device array or several; got {got}")
    return given


def _arrays_in(result: object) -> Iterator[Array]:
    if isinstance(result, Array):
        yield result
    elif isinstance(result, Mapping | list | tuple):
        for each in result.values() if isinstance(result, Mapping) else result:
            yield from _arrays_in(each)
