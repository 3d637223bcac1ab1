"""The entry point that every `import dask` loads. It puts off the real work until Dask meets one of ours."""

from importlib import import_module
from typing import Any


def register(sizeof: Any) -> None:
    sizeof.register_lazy("clcore", lambda: import_module("clcore.interop.dask_chunks"))
