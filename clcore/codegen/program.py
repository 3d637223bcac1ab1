"""Generates a program's source: each kernel is checked, lowered, optimized and written."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from clcore.codegen.lower import lower
from clcore.codegen.names import Names
from clcore.codegen.preamble import Preamble
from clcore.codegen.target import Target
from clcore.codegen.writer import Writer
from clcore.ir.kernel import Kernel, require_kernel
from clcore.ir.passes import optimize


class Source(NamedTuple):
    """A generated program: its OpenCL C `text`, its kernels' `names` in order, and its build `options`."""

    text: str
    names: tuple[str, ...]
    options: tuple[str, ...]


def generate(
    kernels: Kernel | Iterable[Kernel], target: Target | None = None, *, fast_math: bool = False
) -> Source:
    """Return the OpenCL C for one kernel or several, with the kernels' C names and the build options.

    `target` defaults to standard OpenCL C 1.2. `fast_math` lets the driver contract, reorder and approximate
    floating-point arithmetic. A kernel that needs more than the target has raises `ir.VerifyError`.
    """
    target = target or Target()
    kernels = list(kernels) if isinstance(kernels, Iterable) else [kernels]
    for kernel in kernels:
        require_kernel(kernel)
    if not isinstance(target, Target):
        raise TypeError(f"the target must be a codegen.Target; got {type(target).__name__}")

    preamble, kernel_names = Preamble(target), Names()
    names = tuple(kernel_names.claim(kernel.name) for kernel in kernels)
    functions = []
    for name, kernel in zip(names, kernels, strict=True):
        target._check(kernel)
        lowered = lower(kernel, target)
        if lowered is not kernel:
            target._check(lowered)  # Lowering may have added local arrays.
        optimized = optimize(lowered, max_work_group_size=target.max_work_group_size)
        target._check_registers(optimized)  # Unrolling may have copied register arrays.
        functions.append(Writer(optimized, preamble).write(name))

    options = []
    if fast_math:
        options.append("-cl-fast-relaxed-math")
    elif target.correctly_rounded:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    if "shuffle_uint" in preamble.functions and not target.ptx:
        options.append("-cl-std=CL3.0")
    elif "cl_khr_subgroups" in preamble.extensions:
        options += [f"-cl-std={target.sub_group_language}", "-cl-uniform-work-group-size"]
    return Source("\n\n".join([*preamble.sections(fast_math), *functions]) + "\n", names, tuple(options))


def render(
    kernels: Kernel | Iterable[Kernel], target: Target | None = None, *, fast_math: bool = False
) -> str:
    """Return the OpenCL C for one kernel or several. This is `generate(...).text`, and needs no driver."""
    return generate(kernels, target, fast_math=fast_math).text
