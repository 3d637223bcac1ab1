"""Selection by a mask. Its shape takes one wait, for a count that all uses of an unchanged mask share.

The selection itself is a pending "compress" op. A reduction or a masked write of it never has to run that op:
see unselected() in core/facts.pyx.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from clcore.array._indexing.bounds import bounds_of, with_bounds
from clcore.array._indexing.positions import counter_dtype, flat_indices
from clcore.array._support.dtype_rules import BOOL, INT64, KIND
from clcore.array.core.engine import Engine
from clcore.array.core.exchange import upload
from clcore.array.core.facts import Input, Value, describe, facts_of
from clcore.array.core.ndarray import Array
from clcore.array.core.primitives import allocate, cast, evaluate, record, scatter
from clcore.array.reductions import reduce_axes, scan
from clcore.array.views import MAX_RANK, reshape

_DEPTH = 4  # How many levels of ops are compared, to recognize a mask that was written out twice.
_MOST_SHARED = 4  # For one storage, such as a table whose rows are masks.
_Found = TypeVar("_Found")


def _recipe(value: Value, depth: int) -> Hashable:
    """The top levels of a value's ops. It holds no earlier origin, or a loop would chain them without end."""
    if value.op == "buffer" or depth == _DEPTH or (value.is_owned and depth > 0):
        token: Hashable = value.facts.setdefault("token", object())
        return token
    return (*value[:4], tuple((_recipe(x.source, depth + 1), *x[1:]) for x in value.inputs))


def _origin(value: Value) -> Hashable:
    """A key that is equal only for values that are. It refers to no memory."""
    if "origin" not in value.facts:
        value.facts["origin"] = _recipe(value, 0)
    origin: Hashable = value.facts["origin"]
    return origin


def _identity(view: Input) -> Hashable:
    strides = tuple([stride * (extent != 1) for stride, extent in zip(view.strides, view.shape, strict=True)])
    return _origin(view.source), view.offset, view.shape, strides, view.dtype


def mask_identity(mask: Array) -> Hashable:
    """The key by which unselected() names a mask. The two masks of `a[a > 0] = 1 / a[a > 0]` share one."""
    return _identity(describe(mask))


def uploaded_mask(host: Any, engine: Engine) -> Array:
    """A NumPy mask on the device. Its origin is its bytes, which also give its count."""
    host = np.asarray(host.view(np.uint8) != 0, order="C")
    mask = upload(engine, host)
    facts_of(mask)["origin"] = host.tobytes()
    return mask


def _shared(mask: Array, name: str, find: Callable[[], _Found]) -> _Found:
    """What is found from a mask, kept for as long as an array has the mask and leaves it unchanged."""
    view = describe(mask)
    known, key = view.source.facts.setdefault("while owned", {}), (name, *view[1:])
    if key not in known:
        if len(known) == _MOST_SHARED:
            known.clear()
        known[key] = find()
    found: _Found = known[key]
    return found


def _count(mask: Array) -> int:
    total = reduce_axes("add", mask, None, False, counter_dtype(mask.size))
    evaluate(mask, total)
    return int(total)


def _running_counts(mask: Array) -> tuple[int, Array]:
    """The number of true elements, and the pending count up to each. This may wait for the device."""
    origin = _origin(describe(mask).source)  # An evaluation would hide the ops that it is made from.
    count = origin.count(1) if isinstance(origin, bytes) else _count(mask)
    return count, reshape(scan("add", mask, None, counter_dtype(mask.size)), mask.shape)


def compacted(mask: Array, *sources: Array) -> list[Array]:
    """Return each source's elements where `mask` is true. The sources have the mask's shape."""
    # A write to the mask after its count would leave gaps, whose contents would pass for checked indices.
    # Such a write drops the facts, and a mask that another library shares keeps none. A copy cannot change.
    known = facts_of(mask)
    if facts_of(mask) is known:
        results = _compacted(mask, sources)
        if facts_of(mask) is known:
            return results
    return _compacted(cast(mask, BOOL), sources)


def _compacted(mask: Array, sources: tuple[Array, ...]) -> list[Array]:
    count, running = _shared(mask, "counts", lambda: _running_counts(mask)) if mask.size else (0, mask)
    if not count:
        return [allocate(mask._engine, (0,), source.dtype) for source in sources]
    position = cast(running, INT64) - 1
    # A mask that another thread has changed since the count must not lead outside the result.
    fits = (running > 0) & (running <= count)
    has_domain = mask.ndim < MAX_RANK and count * mask.size < 1 << 62
    results = []
    for source in sources:
        bounds = bounds_of(source) if KIND[source.dtype] in "iu" else None
        if has_domain and not (mask._is_on_host and source._is_on_host):
            inputs = (source, mask, position, fits)
            result = record(mask._engine, "compress", source.dtype, (count, *mask.shape), inputs, mask.ndim)
        else:
            result = allocate(mask._engine, (count,), source.dtype)
            scatter(result, mask.shape, position, source, mask & fits)
        results.append(result if bounds is None else with_bounds(result, *bounds))
    return results


def true_indices(mask: Array) -> Array:
    """Return the flat indices at which a mask is true."""
    return compacted(mask, flat_indices(mask._engine, mask.shape))[0]


def shared_true_indices(mask: Array) -> Array:
    """true_indices(), kept for as long as the mask is unchanged. The caller must not write to them."""
    return _shared(mask, "indices", lambda: true_indices(mask))
