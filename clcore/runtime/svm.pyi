from typing import Final, SupportsIndex

from typing_extensions import disjoint_base

from clcore.runtime.context import Context
from clcore.runtime.memory import Storage

@disjoint_base
class SVM(Storage):
    def __init__(
        self, context: Context, nbytes: SupportsIndex, *, fine_grain: bool = False, atomics: bool = False
    ) -> None: ...
    fine_grain: Final[bool]
