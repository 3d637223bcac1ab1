"""einsum(): operands are contracted two at a time, the cheapest pair first."""

from __future__ import annotations

import itertools
import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from clcore.array._support.composites import limit_fusion
from clcore.array._support.dtype_rules import DTypeLike, check_cast, common_dtype
from clcore.array._support.operands import as_arrays, as_dtype
from clcore.array._support.results import into
from clcore.array.core.ndarray import Array
from clcore.array.products import contract
from clcore.array.reductions import reduce_axes
from clcore.array.utility import dummy_like
from clcore.array.views import is_fortran

__all__ = ["einsum", "einsum_path"]

# A label is a letter or, for an axis under the ellipsis, its negative index among those axes.
Label: TypeAlias = str | int


class _Term(NamedTuple):
    array: Array
    labels: list[Label]

    def over(self, labels: Sequence[Label]) -> Array:
        """Return a view with one axis for each label. A label that the term has twice gives a diagonal."""
        x = self.array
        extents = dict(zip(self.labels, x.shape, strict=True))
        strides = [
            sum(stride for own, stride in zip(self.labels, x._strides, strict=True) if own == label)
            for label in labels
        ]
        return x._view([extents.get(label, 1) for label in labels], strides, x._offset)


def _as_text(operands: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
    """Convert einsum's interleaved form, with a list of numbers after each operand, to subscripts."""
    letters = string.ascii_uppercase + string.ascii_lowercase

    def spelled(numbers: Sequence[Any]) -> str:
        if any(each is not ... and not 0 <= each < len(letters) for each in numbers):
            raise ValueError(f"subscript is not within the valid range [0, {len(letters)})")
        return "".join("..." if each is ... else letters[each] for each in numbers)

    output = "->" + spelled(operands[-1]) if len(operands) % 2 else ""
    return ",".join(map(spelled, operands[1::2])) + output, operands[:-1:2]


def _labels(text: str, hidden: int) -> list[Label]:
    before, dots, after = text.partition("...")
    if not set(before + after) <= set(string.ascii_letters):
        raise ValueError(f"invalid subscripts {text!r}: they must be letters, with at most one ellipsis")
    return [*before, *range(-hidden if dots else 0, 0), *after]


def _parsed(text: str, arrays: list[Array]) -> tuple[list[_Term], list[Label], dict[Label, int]]:
    """The operands, the result's labels, and each label's extent."""
    inputs, arrow, output = text.replace(" ", "").partition("->")
    if len(inputs.split(",")) != len(arrays):
        raise ValueError(f"subscripts {text!r} do not fit {len(arrays)} operand(s)")
    terms, extents = [], dict[Label, int]()
    for part, x in zip(inputs.split(","), arrays, strict=True):
        labels = _labels(part, max(x.ndim - len(part) + 3, 0))
        if len(labels) != x.ndim or len(set(zip(labels, x.shape, strict=True))) != len(set(labels)):
            raise ValueError(f"subscripts {part!r} do not fit an operand of shape {x.shape}")
        for label, extent in zip(labels, x.shape, strict=True):
            if extents.get(label, 1) == 1:
                extents[label] = extent
            elif extent not in (1, extents[label]):
                raise ValueError(f"operands could not be broadcast together under subscripts {text!r}")
        terms.append(_Term(x, labels))
    hidden = sum(isinstance(label, int) for label in extents)
    if not arrow:
        output = "..." + "".join(sorted(k for k, n in Counter(inputs).items() if n == 1 and k.isalpha()))
    result = _labels(output, hidden)
    if len(set(result)) != len(result) or not set(result) <= extents.keys() or (hidden and -1 not in result):
        raise ValueError(f"the output of {text!r} must name axes of the inputs once, and keep any ellipsis")
    return terms, result, extents


def _reduced(term: _Term, needed: set[Label]) -> _Term:
    """Sum a term over the axes that neither the output nor another term has."""
    distinct = list(dict.fromkeys(term.labels))
    axes = tuple(axis for axis, label in enumerate(distinct) if label not in needed)
    x = term.over(distinct)
    kept = [label for label in distinct if label in needed]
    return _Term(reduce_axes("add", x, axes, False, x.dtype) if axes else x, kept)


def einsum(
    *operands: Any,
    out: Array | None = None,
    dtype: DTypeLike = None,
    order: str = "K",
    casting: str = "safe",
    optimize: Any = False,
) -> Array:
    """Sum products in Einstein's notation. The cheapest pair always goes first, whatever `optimize` is."""
    if len(operands) < 2:
        raise ValueError("einsum needs subscripts and at least one operand")
    text, values = (operands[0], operands[1:]) if isinstance(operands[0], str) else _as_text(operands)
    arrays = as_arrays(*values)
    engine = arrays[0]._engine
    dtype = common_dtype(engine, *arrays) if dtype is None else engine.dtype(dtype)
    for each in arrays if engine.float64 else ():
        check_cast(each.dtype, dtype, casting)
    terms, output, extents = _parsed(text, [as_dtype(each, dtype) for each in arrays])

    def needed_beside(*places: int) -> set[Label]:
        return {
            *output,
            *[label for at, term in enumerate(terms) if at not in places for label in term.labels],
        }

    def cost(pair: tuple[int, int]) -> int:
        return math.prod(extents[label] for label in {*terms[pair[0]].labels, *terms[pair[1]].labels})

    terms = [_reduced(term, needed_beside(at)) for at, term in enumerate(terms)]
    for done in range(1, len(terms)):
        pair = min(itertools.combinations(range(len(terms)), 2), key=cost)
        first, second, needed = terms[pair[0]], terms[pair[1]], needed_beside(*pair)
        labels = list(dict.fromkeys(first.labels + second.labels))
        kept = output if len(terms) == 2 else [label for label in labels if label in needed]
        labels = kept + [label for label in labels if label not in needed]
        a, b = first.over(labels), second.over(labels)
        domain = tuple(m if n == 1 else n for m, n in zip(a.shape, b.shape, strict=True))
        product = _Term(contract(a, b, domain, len(labels) - len(kept)), kept)
        limit_fusion(product.array, done)
        terms = [product, *[term for at, term in enumerate(terms) if at not in pair]]
    result = terms[0].array if terms[0].labels == output else terms[0].over(output)
    return into(out, result.copy("F") if is_fortran(order) else result, casting)


def einsum_path(*operands: Any, optimize: Any = "greedy") -> tuple[list[Any], str]:
    """NumPy's order of contractions for these shapes, and its report. einsum() chooses an order by itself."""
    return np.einsum_path(*[dummy_like(x) if type(x) is Array else x for x in operands], optimize=optimize)
