"""Marks the functions that this package's kernels call."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def inlined(function: Function) -> Function:
    """The compiler inlines no function of clcore's own modules, so this one leaves its module."""
    function.__module__ = "ndimage"
    return function
