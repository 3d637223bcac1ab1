"""Builds op IR for the devices of a context."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from clcore import codegen, ir
from clcore.codegen.rings import hopper
from clcore.codegen.syntax import c_type
from clcore.ir.kernel import Op, require_kernel
from clcore.runtime import log
from clcore.runtime.build.signature import STAND_INS, Parameter, parse_parameters
from clcore.runtime.context import Context
from clcore.runtime.program import Program

if TYPE_CHECKING:
    from clcore.runtime.device import Device
    from clcore.runtime.kernel import Kernel

_log = log.logger().getChild("ir")

_INT64_ATOMICS = {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"}
_SIZED_SHUFFLES = {"cl_khr_subgroup_shuffle", "cl_intel_required_subgroup_size"}
# The room for a work-group's register arrays where they lie on a thread's stack, which usually has 8 MiB.
_STACK_REGISTER_BYTES = 4 << 20


def _sub_group_language(device: Device) -> str:
    """cl_khr_subgroups needs OpenCL C 2.0 or 3.0, and a device of OpenCL 3.0 need not accept the former."""
    if not device.summary.is_gpu or "cl_khr_subgroups" not in device.summary.extensions:
        return ""
    if device.version.startswith("OpenCL 3."):
        return "CL3.0"
    return "CL2.0" if device.opencl_c_version.startswith("OpenCL C 2.") else ""


def target_of(device: Device, *others: Device) -> codegen.Target:
    """The target for a device, or for what several have in common."""
    facts = [each.summary for each in (device, *others)]
    extensions = set(facts[0].extensions).intersection(*(each.extensions for each in facts))
    major, minor = min(each.compute_capability or (0, 0) for each in facts)
    sizes = set(facts[0].sub_group_sizes).intersection(*(each.sub_group_sizes for each in facts))
    # A sub-group whose size the kernel cannot fix is no use to a shuffle of a given width. Nor are those of
    # Intel's CPU runtime: in a kernel that it fails to vectorize, a shuffle silently does nothing.
    shuffles = extensions >= _SIZED_SHUFFLES and all(each.is_gpu for each in facts)
    languages = set(map(_sub_group_language, (device, *others)))
    quirks = [each.platform._quirks for each in (device, *others)]
    uses_stack = any(each.private_arrays_on_stack for each in quirks)
    return codegen.Target(
        name=" and ".join(each.name for each in facts),
        max_work_group_size=min(each.max_work_group_size for each in facts),
        max_work_item_sizes=tuple(map(min, zip(*(each.max_work_item_sizes for each in facts), strict=False))),
        local_mem_size=min(each.local_mem_size for each in facts),
        register_mem_size=_STACK_REGISTER_BYTES if uses_stack else None,
        float64=all("float64" in each.dtypes for each in facts),
        int64_atomics=extensions >= _INT64_ATOMICS,
        native_half=all(each.has_native_half for each in facts),
        correctly_rounded=all(each.has_correctly_rounded_divide_sqrt for each in facts),
        sub_group_sizes=tuple(sorted(sizes)) if shuffles else (),
        sub_group_language=languages.pop() if len(languages) == 1 else "",
        faulty_vector_math=any(each.faulty_vector_math for each in quirks),
        faulty_loop_vectorizer=any(each.faulty_loop_vectorizer for each in quirks),
        ptx=10 * major + minor,
    )


class Unbuilt(NamedTuple):
    """What is needed of a kernel to prepare its launches before it has been built."""

    name: str
    parameters: tuple[Parameter, ...]

    @classmethod
    def of(cls, kernel: ir.Kernel) -> Unbuilt:
        def declared(op: Op) -> str:
            if op.code == "buffer":
                return f"global {'const ' * op.attr.readonly}{c_type(op.dtype)} *"
            return name if (name := f"clcore_{op.dtype}") in STAND_INS else c_type(op.dtype)

        listed = ", ".join(f"{declared(op)} p{number}" for number, op in enumerate(kernel.parameters))
        return cls(kernel.name, parse_parameters(listed))


def build_source(context: Context, source: codegen.Source) -> list[Kernel]:
    # Nobody can act on a warning about generated code, and some drivers print their number on stderr.
    program = Program(context, source.text, options=[*source.options, "-w"])
    kernels = [program.kernel(name) for name in source.names]
    if hopper.MARK not in source.text:
        return kernels
    program = Program.from_binaries(
        context, map(hopper.retarget, program.binaries), options=list(source.options)
    )
    return [program.kernel(kernel.name).declare(kernel.parameters) for kernel in kernels]


def _with_buffer_dtypes(launchable: Kernel, kernel: ir.Kernel) -> Kernel:
    """Record the dtypes that the OpenCL C stores as plain integers, to check arrays against."""
    parameters = [
        each._replace(element=STAND_INS[name][0])
        if each.kind == "buffer" and (name := f"clcore_{op.dtype}") in STAND_INS
        else each
        for each, op in zip(launchable.parameters, kernel.parameters, strict=True)
    ]
    return launchable if tuple(parameters) == launchable.parameters else launchable.declare(parameters)


def compile_all(
    context: Context,
    kernels: Iterable[ir.Kernel],
    *,
    target: codegen.Target | None = None,
    fast_math: bool = False,
) -> list[Kernel]:
    """`compile` for several kernels. Those that are new go into one program, which builds much sooner."""
    if not isinstance(context, Context):
        raise TypeError(f"the first argument must be a Context; got {type(context).__name__}")
    kernels = list(kernels)
    for kernel in kernels:
        require_kernel(kernel)
    return compile_new(context, kernels, target, fast_math)


def compile_new(
    context: Context,
    kernels: list[ir.Kernel],
    target: codegen.Target | None,
    fast_math: bool,
    on_build: Callable[[codegen.Source, list[Kernel]], None] | None = None,
) -> list[Kernel]:
    """`compile_all` without its checks. If there is a new program, `on_build` is given it."""
    built = {kernel: context._kept((kernel, target, fast_math)) for kernel in kernels}
    if missing := [kernel for kernel, found in built.items() if found is None]:
        for kernel in missing:
            _log.debug("%s", kernel)
        source = codegen.generate(missing, target or target_of(*context.devices), fast_math=fast_math)
        launchables = build_source(context, source)
        for kernel, launchable in zip(missing, launchables, strict=True):
            built[kernel] = _with_buffer_dtypes(launchable, kernel)
            context._keep((kernel, target, fast_math), launchable)
        if on_build:
            on_build(source, launchables)
    return [launchable for kernel in kernels if (launchable := built[kernel]) is not None]


def compile(
    context: Context, kernel: ir.Kernel, *, target: codegen.Target | None = None, fast_math: bool = False
) -> Kernel:
    """A kernel to launch, built once for the context and kept until the context is released.

    `target` replaces the devices' own, to turn a feature off, say. `fast_math` lets the driver contract,
    reorder and approximate floating-point arithmetic, and assume that it is finite.
    """
    return compile_all(context, [kernel], target=target, fast_math=fast_math)[0]
