"""The error for a name that SciPy may have and we do not."""

from typing import NoReturn


def missing(module: str, name: str) -> NoReturn:
    """Each module's `__getattr__` calls this."""
    raise AttributeError(
        f"{module} does not provide {name!r}. If SciPy does, call {module.removeprefix('clcore.')}.{name} on "
        "a copy from clcore.array.to_numpy()"
    )
