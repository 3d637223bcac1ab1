from collections.abc import Iterable
from typing import Final, SupportsIndex

from typing_extensions import disjoint_base

from clcore.runtime.enums import AffinityDomain
from clcore.runtime.handle import Handle
from clcore.runtime.info import DeviceInfo
from clcore.runtime.info.summary import DeviceSummary

@disjoint_base
class Device(Handle, DeviceInfo):
    summary: Final[DeviceSummary]
    def partition(
        self,
        *,
        equally: SupportsIndex | None = None,
        counts: Iterable[SupportsIndex] | None = None,
        affinity: AffinityDomain | None = None,
    ) -> list[Device]: ...
    def timestamps(self) -> tuple[int, int]: ...
