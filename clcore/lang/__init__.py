"""Kernels in plain Python: the decorators, and the functions that compiled code can call."""

from clcore.lang.analysis.source import CompileError
from clcore.lang.kernels import kernel
from clcore.lang.lifting import jit
from clcore.lang.primitives import (
    atomic_add,
    atomic_and,
    atomic_compare_exchange,
    atomic_exchange,
    atomic_load,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xor,
    barrier,
    global_id,
    global_size,
    group_count,
    group_id,
    integers,
    local_array,
    local_id,
    local_size,
    prange,
    private_array,
    random,
    shuffle,
    standard_normal,
    subgroup_lane,
    subgroup_max,
    subgroup_min,
    subgroup_sum,
)
from clcore.lang.vectorizing import vectorize

__all__ = [
    "CompileError", "atomic_add", "atomic_and", "atomic_compare_exchange", "atomic_exchange", "atomic_load",
    "atomic_max", "atomic_min", "atomic_or", "atomic_xor", "barrier", "global_id", "global_size",
    "group_count", "group_id", "integers", "jit", "kernel", "local_array", "local_id", "local_size", "prange",
    "private_array", "random", "shuffle", "standard_normal", "subgroup_lane", "subgroup_max", "subgroup_min",
    "subgroup_sum", "vectorize",
]  # fmt: skip
