from collections.abc import Callable
from typing import Any, TypeAlias

_Fallback: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], Any]

def is_labelled(value: object) -> bool: ...
def has_labels(arguments: tuple[Any, ...], options: dict[str, Any]) -> bool: ...
def with_fallbacks(
    ours: Callable[..., Any],
    if_labelled: _Fallback | None,
    if_host_only: _Fallback,
    if_plain: _Fallback | None,
) -> Callable[..., Any]: ...
def calling_module(skipped: int = 0) -> str: ...
