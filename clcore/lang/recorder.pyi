from collections.abc import Callable
from typing import Any, final

from typing_extensions import disjoint_base

from clcore.array.core.engine import Engine
from clcore.array.core.ndarray import Array
from clcore.schedule.math.functions import Function

@final
class Specialization:
    def __init__(self, function: Function, is_current: Callable[[], bool], engine: Engine) -> None: ...
    @property
    def function(self) -> Function: ...
    @property
    def is_current(self) -> Callable[[], bool]: ...
    @property
    def engine(self) -> Engine: ...

@disjoint_base
class Recorder:
    @property
    def _latest(self) -> Specialization | None: ...
    def __call__(self, *operands: Any, **options: Any) -> Array: ...
    def _note(self, operands: tuple[Any, ...], found: Specialization) -> None: ...
