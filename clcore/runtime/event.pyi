from collections.abc import Callable, Iterable
from typing import Final, TypeAlias

from typing_extensions import disjoint_base

from clcore.runtime.context import Context
from clcore.runtime.enums import ExecutionStatus
from clcore.runtime.handle import Handle
from clcore.runtime.info import EventInfo

_WaitFor: TypeAlias = Event | Iterable[Event] | None

@disjoint_base
class Event(Handle, EventInfo):
    def wait(self) -> None: ...
    def _copy(self) -> Event: ...
    done: Final[bool]
    def on_complete(self, function: Callable[[ExecutionStatus], object]) -> None: ...
    duration_ns: Final[int]
    def elapsed_ns(self, later: Event) -> int: ...

@disjoint_base
class UserEvent(Event):
    def __init__(self, context: Context) -> None: ...
    def complete(self) -> None: ...
    def fail(self, status: int = ...) -> None: ...

def wait(events: Event | Iterable[Event]) -> None: ...
