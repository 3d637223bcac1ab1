from typing import Any, final

from clcore.array.core.engine import Engine
from clcore.array.core.ndarray import Array
from clcore.runtime.memory import Buffer

ON_HOST: object
REFUSED: object
UNMET: object

@final
class Launcher:
    def __init__(self, program: Any) -> None: ...

def array_over(engine: Engine, buffer: Buffer) -> Array: ...
