from typing import Final, Self, SupportsIndex, final

from clcore.runtime.build.signature import Parameter

@final
class LocalMemory:
    def __init__(self, nbytes: SupportsIndex) -> None: ...
    nbytes: Final[int]

@final
class Signature:
    def __new__(cls, name: str, parameters: tuple[Parameter, ...]) -> Self: ...
