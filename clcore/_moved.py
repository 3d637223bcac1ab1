"""A pickle names a function or a class by its module, so each module that a release had stays importable."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MOVED = {
    "clcore.array.dlpack": "clcore.array._protocols.dlpack",
    "clcore.array.host": "clcore.array._protocols.host_copies",
    "clcore.array.hosted": "clcore.array.host_functions",
    "clcore.array.linalg.lapack": "clcore.array.linalg",
    "clcore.array.subscripts": "clcore.array.contractions",
    "clcore.compiler.ready": "clcore.compiler.buffer_ops",
    "clcore.interop.dask_hook": "_clcore_dask_hook",
    "clcore.runtime.selection": "clcore.runtime.device_selection",
    "clcore.runtime.signature": "clcore.runtime.build.signature",
    "clcore.runtime.summary": "clcore.runtime.info.summary",
}


class MovedModules:
    """The last of Python's import finders. It answers an old name with the module under its new name."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


sys.meta_path.append(MovedModules())
