"""NumPy's assertions about arrays. They compare explicit copies on the host."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from clcore.array._protocols.host_copies import explicit_copies

__all__ = [
    "assert_allclose", "assert_almost_equal", "assert_array_almost_equal", "assert_array_equal",
    "assert_array_less", "assert_equal",
]  # fmt: skip


def _assertion(name: str) -> Callable[..., None]:
    def check(*arguments: Any, **options: Any) -> None:
        __tracebackhide__ = True
        theirs = getattr(import_module("numpy.testing"), name)  # It is slow to import.
        theirs(*explicit_copies(arguments), **explicit_copies(options))

    check.__name__ = check.__qualname__ = name
    check.__doc__ = f"numpy.testing.{name}(), for arrays on a device too."
    return check


assert_allclose = _assertion("assert_allclose")
assert_almost_equal = _assertion("assert_almost_equal")
assert_array_almost_equal = _assertion("assert_array_almost_equal")
assert_array_equal = _assertion("assert_array_equal")
assert_array_less = _assertion("assert_array_less")
assert_equal = _assertion("assert_equal")
