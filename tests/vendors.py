"""Builds each family of kernels with the compiler of a GPU that is not here. Nothing runs.

`python -m tests.vendors intel|amd [FAMILY...]` fails on a build error, and on a spill in the matmul kernel
that the planner chooses first. .ci/intel-gpu and .ci/amd-gpu set up the compilers, and then run this.
"""

import os
import re
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import clcore as cl
import clcore.array as xp
from clcore import codegen
from clcore.array.core.engine import engine_for
from clcore.check.kernels import CASES
from clcore.compiler import target_of
from clcore.compiler.fitting import excess_of
from clcore.compiler.machine import machine_of
from clcore.compiler.planner import Planner
from clcore.runtime.quirks import Quirks
from clcore.schedule.kernels.matmul.gpu import GpuMatmul, Tiles


class Intel:
    """Intel's own driver, which answers queries and builds as it does for a real GPU."""

    heavy = "float32", Tiles(64, 128, 8, 8, 8)  # These tiles are known to spill.

    def __init__(self):
        self.planner = planner = engine_for().planner
        self.device = planner.queue.device
        assert self.device.summary.is_gpu
        assert "Intel" in self.device.vendor
        assert planner.machine.compute_units < self.device.max_compute_units

    def spills(self, launches):
        """Build the kernels, and give the bytes that each spills."""
        kernels = self.planner.build(SimpleNamespace(launches=launches))
        excesses = [
            excess_of(kernel, self.device, launch.local_size[0])
            for kernel, launch in zip(kernels, launches, strict=True)
        ]
        for kernel, excess in zip(kernels, excesses, strict=True):
            assert not excess.group_limit + excess.local_bytes, f"{kernel.name} {excess}"
        return [excess.spilled_bytes for excess in excesses]


class Amd:
    """Clang, for one GPU of each architecture. The device is described as AMD's driver describes it."""

    heavy = "complex64", Tiles(128, 128, 8, 16, 8)
    parts = "gfx906", "gfx1030"  # GCN and RDNA 2
    light = "float32", "float16", "bfloat16"

    def __init__(self):
        extensions = "fp64 fp16 int64_base_atomics int64_extended_atomics subgroups"
        summary = cl.default_device().summary._replace(
            name="gfx",
            is_gpu=True,
            compute_units=20,
            max_work_group_size=256,
            max_work_item_sizes=(1024,) * 3,
            local_mem_size=64 << 10,
            max_parameter_size=1024,
            has_native_half=True,
            has_correctly_rounded_divide_sqrt=True,
            extensions=tuple(f"cl_khr_{name}" for name in extensions.split()),
            sub_group_sizes=(),
            compute_capability=None,
        )
        device = SimpleNamespace(
            summary=summary,
            platform=SimpleNamespace(_quirks=Quirks()),
            native_vector_width_float=1,
            opencl_c_version="OpenCL C 2.0",
            version="OpenCL 2.0",
        )
        self.target = target_of(device)
        assert self.target.sub_group_language
        # The engine reads the machine once, as it starts.
        with mock.patch("clcore.compiler.planner.machine_of", return_value=machine_of(device, self.target)):
            engine_for()

    def assembly(self, text, options, part):
        command = ["clang-15", "-x", "cl", "-target", "amdgcn-amd-amdhsa", f"-mcpu={part}", "-O3", "-w", "-S"]
        command += [f"--rocm-device-lib-path={os.environ['DEVICE_LIB_PATH']}", *options, "-o", "-", "-"]
        found = subprocess.run(command, input=text, text=True, stdout=subprocess.PIPE, check=True).stdout
        # An undefined function would be an error only when the driver links.
        missing = set(re.findall(r"([\w.]+)@(?:gotpcrel|rel)32@lo", found))
        missing -= set(re.findall(r"^([\w.]+):", found, re.MULTILINE))
        assert not missing, f"undefined functions: {missing}"
        return found

    def spills(self, launches):
        source = codegen.generate([launch.spec.build() for launch in launches], self.target)
        found = dict.fromkeys(source.names, 0)
        for part in self.parts:
            assembly = self.assembly(source.text, source.options, part)
            for name, launch in zip(source.names, launches, strict=True):
                pattern = rf"\.amdhsa_kernel {name}\s.*?private_segment_fixed_size (\d+).*?NumVgprs: (\d+)"
                spilled, registers = map(int, re.search(pattern, assembly, re.DOTALL).groups())
                if isinstance(launch.spec, GpuMatmul) and launch.spec.form.dtype in self.light:
                    assert registers <= 128, f"{registers} registers leave GCN one wavefront: {launch.spec}"
                found[name] = max(found[name], spilled)
        return list(found.values())


class Planned(Exception):
    pass


def first_launches(planner, compute, dtype, shapes, choose=None):
    """The launches of an expression's first evaluation, before any build has had its say."""

    def stop(planner, graph, leaves):
        raise Planned(planner.plan(graph, choose).launches)

    Planner.observer = stop
    engine_for().forget_plans()
    try:
        found = compute(xp, *(xp.empty(shape, dtype) for shape in shapes))
        xp.evaluate(*found if isinstance(found, tuple) else [found])
    except Planned as planned:
        return planned.args[0]
    raise AssertionError("nothing was planned")


def matmul_spills(compiler, launches):
    """Build the launches, print each kernel that spills, and tell whether a matmul is among those."""
    launches = list({launch.spec: launch for launch in launches}.values())
    spills = {each.spec: size for each, size in zip(launches, compiler.spills(launches), strict=True) if size}
    print(f"{len(launches)} built", flush=True)
    for spec, size in spills.items():
        print(f"    {size} bytes outside registers: {str(spec)[:150]}", flush=True)
    return any(isinstance(spec, GpuMatmul) for spec in spills)


def main(vendor, *families):
    compiler = {"intel": Intel, "amd": Amd}[vendor]()
    planner = engine_for().planner
    absent = set() if "float64" in cl.default_device().summary.dtypes else {"float64", "complex128"}
    has_failed = False
    for family in families or CASES:
        print(f"{vendor}, {family}: ", end="", flush=True)
        launches = [
            launch
            for case in CASES[family]
            for dtype in case.dtypes.split()
            if dtype not in absent
            for launch in first_launches(planner, case.compute, dtype, case.shapes)
        ]
        has_failed |= matmul_spills(compiler, launches)

    print(f"{vendor}, tiles that are meant to spill: ", end="")
    dtype, tiles = compiler.heavy
    heavy = first_launches(planner, lambda _, a: a @ a, dtype, [(1024, 1024)], lambda *_: tiles)
    assert matmul_spills(compiler, heavy), "this check cannot see a spill"
    if has_failed:
        sys.exit("A default matmul kernel spills: see _registers() in clcore/schedule/kernels/matmul/gpu.py.")


if __name__ == "__main__":
    main(*sys.argv[1:])
