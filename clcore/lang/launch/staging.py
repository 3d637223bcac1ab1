"""NumPy's arrays as arguments: each is copied to the device for the call, and back if it is written."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided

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
                    values = download(self.leaves[at])
                    with np.errstate(over="ignore"):  # Of doubles that were narrowed, keep those left alone.
                        is_changed = values.itemsize == host.itemsize or host.astype(values.dtype) != values
                    np.copyto(host, values, where=is_changed)


def host_view(host: Any, staged: Any, view: Any) -> Any:
    """The view of a NumPy array that has the elements which `view` has of its copy on the device."""
    parts = staged.itemsize // view.itemsize  # It is 2 for the real or imaginary parts of complex numbers.
    start = host.real if parts > 1 else host
    if not view.size:
        return np.empty(view.shape, start.dtype)

    def distance(position: int) -> int:
        if staged.base is not None:  # The copy has the same layout.
            return int((position - staged._offset * parts) * view.itemsize)
        index = np.unravel_index(position, (*host.shape, parts))
        return int(np.dot(index, (*host.strides, start.itemsize)))

    first = distance(view._offset)
    steps = zip(view.shape, view._strides, strict=True)
    strides = [distance(view._offset + step) - first if extent > 1 else 0 for extent, step in steps]
    return as_strided(as_strided(start, (2,), (first,))[1:], view.shape, strides)
