"""Passes from kernel to kernel, one a file. None changes a result, floating-point or other."""

from __future__ import annotations

from clcore.ir.kernel import Kernel, require_kernel
from clcore.ir.passes.common import share_common
from clcore.ir.passes.dead import remove_dead
from clcore.ir.passes.fold import fold
from clcore.ir.passes.hoist import hoist_invariants
from clcore.ir.passes.narrow import narrow_indices
from clcore.ir.passes.unroll import unroll
from clcore.ir.ranges import MAX_LOCAL_SIZE


def optimize(kernel: Kernel, *, max_work_group_size: int = MAX_LOCAL_SIZE) -> Kernel:
    """`kernel` after every pass. The renderer calls this itself."""
    require_kernel(kernel)
    kernel = fold(kernel, max_work_group_size)
    # Unrolling one loop can make the bounds of a loop inside it constant.
    while (unrolled := unroll(kernel)) is not kernel:
        kernel = fold(unrolled, max_work_group_size)
    kernel = narrow_indices(kernel, max_work_group_size)
    return remove_dead(share_common(hoist_invariants(kernel)))
