"""numpy.testing. Its assertions about arrays compare explicit copies on the host."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

from clcore.array._protocols.host_copies import explicit_copies

__all__ = [
    "assert_allclose", "assert_almost_equal", "assert_approx_equal", "assert_array_almost_equal",
    "assert_array_almost_equal_nulp", "assert_array_compare", "assert_array_equal", "assert_array_less",
    "assert_array_max_ulp", "assert_equal",
]  # fmt: skip


def _assertion(name: str) -> Callable[..., Any]:
    def check(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        theirs = getattr(import_module("numpy.testing"), name)  # It is slow to import.
        return theirs(*explicit_copies(arguments), **explicit_copies(options))

    check.__name__ = check.__qualname__ = name
    check.__doc__ = f"numpy.testing.{name}(), for arrays on a device too."
    return check


assert_allclose = _assertion("assert_allclose")
assert_almost_equal = _assertion("assert_almost_equal")
assert_array_almost_equal = _assertion("assert_array_almost_equal")
assert_array_equal = _assertion("assert_array_equal")
assert_array_less = _assertion("assert_array_less")
assert_equal = _assertion("assert_equal")
assert_approx_equal = _assertion("assert_approx_equal")
assert_array_almost_equal_nulp = _assertion("assert_array_almost_equal_nulp")
assert_array_compare = _assertion("assert_array_compare")
assert_array_max_ulp = _assertion("assert_array_max_ulp")


def __getattr__(name: str) -> Any:
    """Any other public name is NumPy's own."""
    if name.startswith("_") or name not in (theirs := import_module("numpy.testing")).__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(theirs, name)
