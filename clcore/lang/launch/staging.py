"""NumPy's arrays as arguments: each is copied to the device for the call, and back if it is written."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from clcore.array._protocols.host_copies import check_allowed
from clcore.array._support.operands import engine_of
from clcore.array.core.engine import Engine
from clcore.array.core.exchange import download, upload
from clcore.array.core.kernel_errors import raise_kernel_error


class Staged:
    def __init__(self, originals: Sequence[Any]) -> None:
        self.originals, self.leaves = originals, list(originals)
        engine = engine_of(*originals)
        hosts = [
            (*byte_bounds(x), at) for at, x in enumerate(originals) if type(x) in (np.ndarray, np.memmap)
        ]
        groups: list[list[int]] = []  # The start and end of some memory, and the arrays that lie in it.
        for start, end, at in sorted(hosts):
            if groups and start < groups[-1][1] and start < end:
                groups[-1][1:2] = [max(groups[-1][1], end), at]
            else:
                groups.insert(len(groups) if start < end else 0, [start, end, at])
        for start, end, *members in groups:
            if len(members) == 1:
                self.leaves[members[0]] = upload(engine, np.asarray(originals[members[0]]))
            else:
                self._share(engine, start, end, members)
            for at in members:
                self.leaves[at]._writeable = originals[at].flags.writeable

    def _share(self, engine: Engine, start: int, end: int, members: Sequence[int]) -> None:
        """Arrays that may overlap must do so on the device too."""
        memory = upload(engine, np.ctypeslib.as_array((ctypes.c_uint8 * (end - start)).from_address(start)))
        for at in members:
            host = self.originals[at]
            distances = [host.ctypes.data - start, *host.strides]
            if not host.dtype.isnative or any(each % host.itemsize for each in distances):
                raise ValueError(
                    "NumPy arrays that overlap must be aligned and in native byte order; copy one"
                )
            offset, *strides = (each // host.itemsize for each in distances)
            self.leaves[at] = memory._view(host.shape, strides, offset, host.dtype)

    def write_back(self, engine: Engine, written: Sequence[int]) -> None:
        try:
            raise_kernel_error(engine)
        finally:
            for at in written:
                if (host := self.originals[at]) is not self.leaves[at] and host.flags.writeable:
                    check_allowed(self.leaves[at], "writing to a NumPy array in compiled code")
                    host[...] = download(self.leaves[at])
