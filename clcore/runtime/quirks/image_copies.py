"""For a driver that refuses to copy between a buffer and a 1-D image array."""

from collections.abc import Callable
from typing import Any

import numpy as np


def copy_through_host(
    nbytes: int, read: Callable[..., Any], write: Callable[..., Any], blocking: bool, after: object
) -> Any:
    """Read into a host array once the event `after` is complete, and then write that array."""
    host = np.empty(nbytes, np.uint8)
    return write(host, blocking=blocking, wait_for=read(host, blocking=blocking, wait_for=after))
