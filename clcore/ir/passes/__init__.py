"""The optimization passes, one in each file. No pass changes a result, even in floating point."""

from __future__ import annotations

from clcore.ir.kernel import Kernel, require_kernel
from clcore.ir.passes.cse import share_common
from clcore.ir.passes.dead_code import remove_dead
from clcore.ir.passes.fold import fold
from clcore.ir.passes.hoist import hoist_invariants
from clcore.ir.passes.narrow import narrow_indices
from clcore.ir.passes.unroll import unroll
from clcore.ir.ranges import MAX_LOCAL_SIZE


def optimize(kernel: Kernel, *, max_work_group_size: int = MAX_LOCAL_SIZE) -> Kernel:
    """Return `kernel` after all optimization passes. Rendering runs them itself, so this is for inspection.

    They are constant folding, unrolling, narrowing of indices to 32 bits, loop-invariant code motion, and the
    elimination of common subexpressions and dead code.
    """
    require_kernel(kernel)
    kernel = fold(kernel, max_work_group_size)
    # Unrolling one loop can make the bounds of a loop inside it constant.
    while (unrolled := unroll(kernel)) is not kernel:
        kernel = fold(unrolled, max_work_group_size)
    kernel = narrow_indices(kernel, max_work_group_size)
    return remove_dead(share_common(hoist_invariants(kernel)))
