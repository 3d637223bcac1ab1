"""What the namespace can do, on which devices, and with which dtypes."""

from __future__ import annotations

from typing import Any

from clcore.array._support.dtype_rules import COMPLEX128, HALVES, INT64, DType, default_float, narrowed
from clcore.array.core.engine import all_dtypes, engine_for
from clcore.array.dtypes import isdtype
from clcore.runtime.device_selection import devices

__all__ = ["__array_api_version__", "__array_namespace_info__"]

__array_api_version__ = "2025.12"
API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


class __array_namespace_info__:
    """The Array API standard's inspection functions."""

    def capabilities(self) -> dict[str, Any]:
        """The optional features of the standard that clcore supports."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> Any:
        """The device on which arrays are made when none is given."""
        return engine_for().device

    def devices(self) -> tuple[Any, ...]:
        """All the OpenCL devices."""
        return tuple(devices())

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        """The default dtypes on a device. They are in single precision if it has no float64."""
        engine = engine_for(device)
        return {
            "real floating": default_float(engine),
            "complex floating": narrowed(COMPLEX128, engine),
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes that a device supports. The standard has no 16-bit floats."""
        engine = engine_for(device)
        return {
            dtype.name: dtype
            for dtype in all_dtypes()
            if dtype not in HALVES and narrowed(dtype, engine) == dtype
            if kind is None or isdtype(dtype, kind)
        }
