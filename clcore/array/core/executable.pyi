from collections.abc import Sequence
from typing import Any, final

from clcore.array.core.engine import Engine
from clcore.compiler.build import Unbuilt
from clcore.runtime.kernel import Kernel
from clcore.schedule.plans import Launch, Plan
from clcore.schedule.symbolic import Trace

@final
class Step:
    def __init__(
        self, engine: Engine, kernel: Kernel | Unbuilt, launch: Launch, plan: Plan, fields: list[Any]
    ) -> None: ...

@final
class Executable:
    def __init__(
        self, engine: Engine, plan: Plan, kernels: Sequence[Kernel | Unbuilt], trace: Trace
    ) -> None: ...
