from collections.abc import Sequence
from typing import final

from clcore.array.core.engine import Engine
from clcore.runtime.kernel import Kernel
from clcore.schedule import plans

@final
class Step:
    def __init__(self, engine: Engine, kernel: Kernel, launch: plans.Launch, plan: plans.Plan) -> None: ...

@final
class Executable:
    def __init__(self, engine: Engine, plan: plans.Plan, kernels: Sequence[Kernel]) -> None: ...
