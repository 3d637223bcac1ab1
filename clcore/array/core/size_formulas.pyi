from collections.abc import Sequence
from typing import final

from clcore.schedule.symbolic import Formula

@final
class Formulas:
    def __init__(self, formulas: Sequence[Formula], results: Sequence[int]) -> None: ...
    def __call__(self, inputs: Sequence[int]) -> list[int] | None: ...
