"""What the extensions share: kernels that take Arrays directly, and the dtypes that they work in."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from clcore.array._support.operands import PARTS, default_float

if TYPE_CHECKING:
    from clcore.array.core.engine import Engine
    from clcore.array.core.ndarray import Array
    from clcore.schedule.plans import Recipe


def launch(engine: Engine, recipe: Recipe, global_size: Any, local_size: Any, *arguments: Any) -> None:
    """Enqueue a recipe's kernel, which is built once for the device, in order with the arrays' other work."""
    planner = engine.planner
    kernel = planner.kernels.get(recipe)
    if kernel is None:
        from clcore.compiler import compile

        kernel = planner.kernels[recipe] = compile(planner.context, recipe.build(), target=planner.target)
    kernel(engine.queue, global_size, local_size, *arguments)


def wide_dtype(*arrays: Array) -> np.dtype[Any]:
    """The float32, float64, complex64 or complex128 to compute in. Integers count as the default float."""
    default = default_float(arrays[0]._engine)
    return np.result_type(
        *[default if x.dtype.kind in "biu" else np.float32 if x.itemsize == 2 else x.dtype for x in arrays]
    )


def real_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return PARTS.get(dtype, dtype)
