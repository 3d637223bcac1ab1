"""numpy.testing. Its assertions about arrays compare explicit copies on the host."""

# ruff: noqa: F822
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


def _assertion(name: str, theirs: Callable[..., Any]) -> Callable[..., Any]:
    def check(*arguments: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return theirs(*explicit_copies(arguments), **explicit_copies(options))

    check.__name__ = check.__qualname__ = name
    check.__doc__ = f"numpy.testing.{name}(), for arrays on a device too."
    check.__wrapped__ = theirs  # type: ignore[attr-defined]
    return check


def __getattr__(name: str) -> Any:
    """An assertion is made at first use, as numpy.testing is slow to import. Other names are NumPy's."""
    if name.startswith("_") or name not in (theirs := import_module("numpy.testing")).__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    found = getattr(theirs, name)
    return globals().setdefault(name, _assertion(name, found)) if name in __all__ else found


def __dir__() -> list[str]:
    return list(__all__)
