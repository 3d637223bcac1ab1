from clcore.runtime.device import Device
from clcore.runtime.handle import Handle
from clcore.runtime.info import PlatformInfo

class Platform(Handle, PlatformInfo):
    @staticmethod
    def _open(address: int, table: int) -> Platform: ...
    @property
    def devices(self) -> tuple[Device, ...]: ...
    @property
    def _is_pocl(self) -> bool: ...
