from typing import Any

from typing_extensions import disjoint_base

from clcore.runtime.device import Device
from clcore.runtime.enums import ImageFormat, MemFlags, MemObjectType
from clcore.runtime.handle import Handle
from clcore.runtime.info import ContextInfo
from clcore.runtime.quirks import Quirks

@disjoint_base
class Context(Handle, ContextInfo):
    def __init__(self, devices: Device | list[Device] | tuple[Device, ...] | str | None = None) -> None: ...
    @property
    def devices(self) -> tuple[Device, ...]: ...
    @property
    def _quirks(self) -> Quirks: ...
    def image_formats(self, type: MemObjectType = ..., flags: MemFlags = ...) -> list[ImageFormat]: ...
    def _kept(self, key: object) -> Any: ...
    def _keep(self, key: object, value: object) -> None: ...
