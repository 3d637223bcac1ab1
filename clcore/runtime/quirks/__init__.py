"""How drivers depart from the specification, and the workarounds.

Only this table knows a driver by its name. Other code reads a flag of `platform._quirks`, which a test may
replace on any driver before it makes a context.
"""

import re
import sys
from typing import NamedTuple

from clcore.runtime.quirks import large_buffers


class Quirks(NamedTuple):
    """The behaviour of one platform. A module in brackets has the workaround."""

    # Freeing memory, a program or a context, and building, wait for all running work (deferred_frees).
    frees_synchronize: bool = False
    # A small write takes its bytes from the host before its turn in the queue (early_writes).
    reads_host_data_early: bool = False
    # A queue holds only a few hundred commands, and one more blocks every thread.
    shallow_queues: bool = False
    # A migration that waited for a user event can hang the release of the context.
    hangs_after_delayed_migration: bool = False
    # A migration that discards the contents crashes if it has to wait its turn.
    crashes_on_discarding_migration: bool = False
    # There is no copy between a buffer and a 1-D image array (image_copies).
    cannot_copy_1d_image_arrays: bool = False
    # With -cl-kernel-arg-info, one kernel without parameters makes the whole program invalid (compiler).
    argument_info_needs_parameters: bool = False
    # The compiler's log ignores #line (compiler).
    ignores_line_directives: bool = False
    # Kernels run with more work-items and local memory than the queries allow (compiler/fitting).
    understates_kernel_limits: bool = False
    # A linked program reports its parameters only if the link is also given -cl-kernel-arg-info.
    link_needs_argument_info: bool = False
    # clcore's disk cache would be slower than the driver's own, or the driver needs the source.
    prefers_source: bool = False
    # Builds are slow, so another runtime for the same CPU is preferred.
    builds_slowly: bool = False
    # The event of a failing command is freed and then locked, which aborts the process (failed_events).
    frees_failed_events: bool = False
    # Releasing a sub-buffer before its commands end is a crash.
    frees_busy_sub_buffers: bool = False
    # On a CPU, a kernel is linked with the system's `ld` at its first launch. Without `ld` the process
    # aborts, or the launch is skipped and only its event shows that (linker).
    aborts_without_linker: bool = False
    skips_unlinked_kernels: bool = False
    # On a CPU, a buffer is allocated at its first use, where running out of memory kills the process.
    aborts_on_late_allocation: bool = False
    # A work-group's private arrays lie on one thread's stack, and overflowing it is a crash.
    private_arrays_on_stack: bool = False
    # Some built-in functions give wrong results for vectors.
    faulty_vector_math: bool = False
    # In vectorizing a loop, the compiler reorders a sum of floats, and can misread a reversed view.
    faulty_loop_vectorizer: bool = False
    # On a CPU, kernels run far more slowly than on other runtimes, so those are preferred.
    runs_slowly_on_cpu: bool = False
    # A buffer may pass the reported limit only on request, and whether the user made it (large_buffers).
    offers_large_buffers: bool = False
    uses_large_buffers: bool = False

    # The rest are more than the specification promises, so an unknown driver is not trusted with them.

    # A flush gains nothing, since a command starts without one.
    needs_no_flush: bool = False
    # On a CPU, a mapping is the buffer's own memory, and stays valid after it is unmapped.
    maps_in_place: bool = False


def quirks_of(name: str, version: str) -> Quirks:
    """The quirks of the platform that reports this name and version."""
    if name == "NVIDIA CUDA":
        return Quirks(
            frees_synchronize=True,
            reads_host_data_early=True,
            shallow_queues=True,
            hangs_after_delayed_migration=True,
            crashes_on_discarding_migration=True,
            cannot_copy_1d_image_arrays=True,
            argument_info_needs_parameters=True,
            ignores_line_directives=True,
            understates_kernel_limits=True,
            prefers_source=True,
            needs_no_flush=sys.platform != "win32",  # Windows' driver model batches commands.
        )
    if name == "Portable Computing Language":
        release = re.search(r"pocl (\d+)", version, re.IGNORECASE)
        before_7 = release is not None and int(release[1]) < 7
        return Quirks(
            link_needs_argument_info=True,
            prefers_source=True,  # Asking for a binary compiles every kernel once more.
            builds_slowly=True,
            frees_failed_events=before_7,
            frees_busy_sub_buffers=not before_7,
            aborts_without_linker=before_7,
            skips_unlinked_kernels=not before_7,
            aborts_on_late_allocation=True,
            private_arrays_on_stack=True,
            faulty_vector_math=True,
            needs_no_flush=True,
            maps_in_place=True,
        )
    if name in ("Intel(R) OpenCL Graphics", "Intel(R) OpenCL HD Graphics"):
        return Quirks(offers_large_buffers=True, uses_large_buffers=large_buffers.is_requested())
    if name == "Oclgrind":  # Its reports quote the source, and its flush is a wait.
        return Quirks(prefers_source=True, needs_no_flush=True)
    if name == "Intel(R) OpenCL":
        return Quirks(faulty_loop_vectorizer=True, maps_in_place=True)
    return Quirks(runs_slowly_on_cpu=name == "rusticl")
