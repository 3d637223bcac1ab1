"""The names that are NumPy's own objects: constants, settings, and the types and packages of host data."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from numpy import (
    base_repr,
    binary_repr,
    e,
    errstate,
    euler_gamma,
    exceptions,
    get_printoptions,
    geterr,
    index_exp,
    inf,
    iterable,
    nan,
    ndenumerate,
    ndindex,
    newaxis,
    pi,
    printoptions,
    s_,
    set_printoptions,
    seterr,
)

# Type checkers see these common ones. The package looks up the others when they are first used.
__all__ = [
    "base_repr", "binary_repr", "e", "errstate", "euler_gamma", "exceptions", "get_printoptions", "geterr",
    "index_exp", "inf", "iterable", "nan", "ndenumerate", "ndindex", "newaxis", "pi", "printoptions", "s_",
    "set_printoptions", "seterr",
]  # fmt: skip

_PACKAGES = ("char", "ctypeslib", "exceptions", "f2py", "ma", "polynomial", "rec", "strings", "typing")


class PackageAliases:
    """An import finder that makes `import clcore.array.ma.core` and the like give NumPy's modules."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        is_alias = name.startswith("clcore.array.") and name.split(".")[2] in _PACKAGES
        return ModuleSpec(name, self) if is_alias else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(module.__name__.replace("clcore.array", "numpy", 1))


# It comes first, or Python would load a second copy of a submodule from its package's folder.
sys.meta_path.insert(0, PackageAliases())
