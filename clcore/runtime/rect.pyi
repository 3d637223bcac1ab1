from numpy.typing import DTypeLike

from clcore.runtime.event import Event, _WaitFor
from clcore.runtime.geometry import Extent
from clcore.runtime.host import _Host
from clcore.runtime.memory import Buffer
from clcore.runtime.queue import Queue

def transfer_rect(
    queue: Queue,
    buffer: Buffer,
    host: _Host,
    to_device: bool,
    shape: Extent,
    origin: Extent | None,
    blocking: bool,
    wait_for: _WaitFor,
) -> Event | None: ...
def copy_rect(
    queue: Queue,
    source: Buffer,
    target: Buffer,
    region: Extent,
    dtype: DTypeLike,
    source_shape: Extent,
    target_shape: Extent,
    source_origin: Extent | None,
    target_origin: Extent | None,
    blocking: bool,
    wait_for: _WaitFor,
) -> Event | None: ...
