"""The entry point that every `import dask` loads. It defers registration until Dask meets a clcore array.

It is outside the package, because importing any module inside would load clcore's compiled core.
"""

from typing import Any


def register(sizeof: Any) -> None:
    sizeof.register_lazy("clcore", _register_chunks)


def _register_chunks() -> None:
    import clcore.interop.dask_chunks  # noqa: F401
