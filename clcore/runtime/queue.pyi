from collections.abc import Sequence
from typing import Any, Final, Literal, Protocol, SupportsIndex, overload, type_check_only

from numpy.typing import DTypeLike
from typing_extensions import disjoint_base

from clcore.runtime.context import Context
from clcore.runtime.device import Device
from clcore.runtime.event import Event, _WaitFor
from clcore.runtime.geometry import Extent
from clcore.runtime.host import _Host
from clcore.runtime.info import QueueInfo
from clcore.runtime.mapping import Mapping
from clcore.runtime.memory import Buffer, Memory
from clcore.runtime.svm import SVM
from clcore.runtime.sync.queue_state import QueueBase

@type_check_only
class _Array(Protocol):
    def _staging(self, queue: Queue, values: Sequence[Any], writes: Sequence[bool | None]) -> Any: ...

@disjoint_base
class Queue(QueueBase, QueueInfo):
    _on_host: bool
    def __init__(
        self,
        context: Context,
        device: Device | None = None,
        *,
        profiling: bool = False,
        out_of_order: bool = False,
    ) -> None: ...
    @property
    def device(self) -> Device: ...
    profiling: Final[bool]
    out_of_order: Final[bool]
    def flush(self) -> None: ...
    def finish(self) -> None: ...
    @overload
    def write(
        self,
        buffer: Buffer | SVM | _Array,
        host: _Host,
        *,
        offset: SupportsIndex | None = None,
        blocking: Literal[False],
        wait_for: _WaitFor = None,
    ) -> Event: ...
    @overload
    def write(
        self,
        buffer: Buffer | SVM | _Array,
        host: _Host,
        *,
        offset: SupportsIndex | None = None,
        blocking: bool = True,
        wait_for: _WaitFor = None,
    ) -> Event | None: ...
    read = write
    @overload
    def copy(
        self,
        source: Buffer | SVM | _Array,
        target: Buffer | SVM | _Array,
        *,
        source_offset: SupportsIndex | None = None,
        target_offset: SupportsIndex | None = None,
        nbytes: SupportsIndex | None = None,
        blocking: Literal[False],
        wait_for: _WaitFor = None,
    ) -> Event: ...
    @overload
    def copy(
        self,
        source: Buffer | SVM | _Array,
        target: Buffer | SVM | _Array,
        *,
        source_offset: SupportsIndex | None = None,
        target_offset: SupportsIndex | None = None,
        nbytes: SupportsIndex | None = None,
        blocking: bool = True,
        wait_for: _WaitFor = None,
    ) -> Event | None: ...
    @overload
    def fill(
        self,
        buffer: Buffer | SVM | _Array,
        pattern: _Host | Literal[0],
        *,
        offset: SupportsIndex | None = None,
        nbytes: SupportsIndex | None = None,
        blocking: Literal[False],
        wait_for: _WaitFor = None,
    ) -> Event: ...
    @overload
    def fill(
        self,
        buffer: Buffer | SVM | _Array,
        pattern: _Host | Literal[0],
        *,
        offset: SupportsIndex | None = None,
        nbytes: SupportsIndex | None = None,
        blocking: bool = True,
        wait_for: _WaitFor = None,
    ) -> Event | None: ...
    @overload
    def write_rect(
        self,
        buffer: Buffer,
        host: _Host,
        shape: Extent,
        origin: Extent | None = None,
        *,
        blocking: Literal[False],
        wait_for: _WaitFor = None,
    ) -> Event: ...
    @overload
    def write_rect(
        self,
        buffer: Buffer,
        host: _Host,
        shape: Extent,
        origin: Extent | None = None,
        *,
        blocking: bool = True,
        wait_for: _WaitFor = None,
    ) -> Event | None: ...
    read_rect = write_rect
    @overload
    def copy_rect(
        self,
        source: Buffer,
        target: Buffer,
        region: Extent,
        dtype: DTypeLike,
        *,
        source_shape: Extent,
        target_shape: Extent,
        source_origin: Extent | None = None,
        target_origin: Extent | None = None,
        blocking: Literal[False],
        wait_for: _WaitFor = None,
    ) -> Event: ...
    @overload
    def copy_rect(
        self,
        source: Buffer,
        target: Buffer,
        region: Extent,
        dtype: DTypeLike,
        *,
        source_shape: Extent,
        target_shape: Extent,
        source_origin: Extent | None = None,
        target_origin: Extent | None = None,
        blocking: bool = True,
        wait_for: _WaitFor = None,
    ) -> Event | None: ...
    def map(
        self,
        memory: Buffer | SVM,
        dtype: DTypeLike = "uint8",
        shape: Extent | None = None,
        *,
        mode: Literal["r", "w", "rw"] = "rw",
        offset: SupportsIndex = 0,
        wait_for: _WaitFor = None,
    ) -> Mapping: ...
    def migrate(
        self,
        objects: Memory | Sequence[Memory],
        *,
        to_host: bool = False,
        discard: bool = False,
        wait_for: _WaitFor = None,
    ) -> Event: ...
    def marker(self, *, wait_for: _WaitFor = None) -> Event: ...
    def barrier(self, *, wait_for: _WaitFor = None) -> Event: ...
