from typing import Any, Self, final

def pack(
    owner: object,
    data: int,
    byte_offset: int,
    device: tuple[int, int],
    dtype: tuple[int, int, int],
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    *,
    versioned: bool,
    read_only: bool,
    is_copy: bool,
) -> Any: ...

@final
class Tensor:
    def __new__(cls, capsule: object) -> Self: ...
    @property
    def data(self) -> int: ...
    @property
    def byte_offset(self) -> int: ...
    @property
    def device(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> tuple[int, int, int]: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]: ...
    @property
    def read_only(self) -> bool: ...
