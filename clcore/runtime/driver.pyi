from collections.abc import Callable
from typing import (
    final,
)

def open_platform(platform: int, find_symbol: Callable[[str], int] | None) -> int: ...

@final
class StartingDriver:
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...
