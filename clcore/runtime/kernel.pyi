from collections.abc import Iterable
from typing import Final, Literal, Self, overload

from typing_extensions import disjoint_base

from clcore.runtime.build.signature import Parameter
from clcore.runtime.device import Device
from clcore.runtime.event import Event, _WaitFor
from clcore.runtime.geometry import Extent
from clcore.runtime.handle import Handle
from clcore.runtime.info import KernelInfo
from clcore.runtime.queue import Queue
from clcore.runtime.svm import SVM

@disjoint_base
class Kernel(Handle, KernelInfo):
    @overload
    def __call__(
        self,
        queue: Queue,
        global_size: Extent,
        local_size: Extent | None,
        *arguments: object,
        offset: Extent | None = None,
        wait_for: _WaitFor = None,
        event: Literal[False] = False,
        svm: Iterable[SVM] | None = None,
    ) -> None: ...
    @overload
    def __call__(
        self,
        queue: Queue,
        global_size: Extent,
        local_size: Extent | None,
        *arguments: object,
        offset: Extent | None = None,
        wait_for: _WaitFor = None,
        event: Literal[True],
        svm: Iterable[SVM] | None = None,
    ) -> Event: ...
    @overload
    def __call__(
        self,
        queue: Queue,
        global_size: Extent,
        local_size: Extent | None,
        *arguments: object,
        offset: Extent | None = None,
        wait_for: _WaitFor = None,
        event: bool,
        svm: Iterable[SVM] | None = None,
    ) -> Event | None: ...
    name: Final[str]
    def declare(self, parameters: str | Iterable[Parameter]) -> Self: ...
    parameters: Final[tuple[Parameter, ...]]
    signature: Final[str]
    def sub_group_size(self, local_size: Extent, device: Device | None = None) -> int: ...
