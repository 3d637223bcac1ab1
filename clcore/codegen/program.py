"""From kernels to one program's source: check, lower, optimize, write."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from clcore.codegen.library import Library
from clcore.codegen.lower import lower
from clcore.codegen.names import Names
from clcore.codegen.target import Target
from clcore.codegen.writer import Writer
from clcore.ir.kernel import Kernel, require_kernel
from clcore.ir.passes import optimize


class Source(NamedTuple):
    """A program, ready to build."""

    text: str
    names: tuple[str, ...]  # of the kernels in it, in the order given
    options: tuple[str, ...]


def generate(
    kernels: Kernel | Iterable[Kernel], target: Target | None = None, *, fast_math: bool = False
) -> Source:
    """The OpenCL C for one kernel or several, with their names in it and the options to build it with."""
    target = target or Target()
    kernels = list(kernels) if isinstance(kernels, Iterable) else [kernels]
    for kernel in kernels:
        require_kernel(kernel)
    if not isinstance(target, Target):
        raise TypeError(f"the target must be a codegen.Target; got {type(target).__name__}")

    library, kernel_names = Library(target), Names()
    names = tuple(kernel_names.claim(kernel.name) for kernel in kernels)
    functions = []
    for name, kernel in zip(names, kernels, strict=True):
        target._check(kernel)
        lowered = lower(kernel, target)
        if lowered is not kernel:
            target._check(lowered)  # it may have taken local memory
        optimized = optimize(lowered, max_work_group_size=target.max_work_group_size)
        target._check_registers(optimized)  # unrolling may have copied some
        functions.append(Writer(optimized, library).write(name))

    options = []
    if fast_math:
        options.append("-cl-fast-relaxed-math")
    elif target.correctly_rounded:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    if "shuffle_uint" in library.functions and not target.ptx:
        options.append("-cl-std=CL3.0")
    return Source("\n\n".join([*library.sections(fast_math), *functions]) + "\n", names, tuple(options))


def render(
    kernels: Kernel | Iterable[Kernel], target: Target | None = None, *, fast_math: bool = False
) -> str:
    """The OpenCL C for one kernel, or for several as one program. It needs no driver."""
    return generate(kernels, target, fast_math=fast_math).text
