from typing import Final

from typing_extensions import disjoint_base

from clcore.runtime.device import Device
from clcore.runtime.handle import Handle
from clcore.runtime.info import PlatformInfo
from clcore.runtime.quirks import Quirks

@disjoint_base
class Platform(Handle, PlatformInfo):
    _quirks: Quirks
    @staticmethod
    def _open_all() -> tuple[tuple[Platform, ...], list[str]]: ...
    @property
    def devices(self) -> tuple[Device, ...]: ...
    _search_text: Final[str]
