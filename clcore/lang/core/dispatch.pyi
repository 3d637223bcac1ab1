from collections.abc import Sequence
from typing import Any, SupportsIndex, final

from typing_extensions import disjoint_base

@disjoint_base
class Dispatcher:
    _arity: int
    @property
    def _latest(self) -> Any: ...

class LoopDispatcher(Dispatcher):
    def __call__(self, *arguments: Any) -> Any: ...

class KernelDispatcher(Dispatcher):
    def __getitem__(self, size: SupportsIndex | Sequence[SupportsIndex], /) -> Launch: ...

@final
class Launch:
    def __call__(self, *arguments: Any, **keywords: Any) -> None: ...
