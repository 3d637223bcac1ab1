"""What the renderer needs to know about a device, as plain data."""

from __future__ import annotations

import math
from dataclasses import dataclass

from clcore.codegen.rings import hopper
from clcore.ir.dtypes import FLOAT64
from clcore.ir.kernel import Kernel, VerifyError
from clcore.ir.ranges import MAX_LOCAL_SIZE
from clcore.ir.table import ATOMICS
from clcore.ir.verifier import check_local_memory, local_bytes


@dataclass(frozen=True, kw_only=True)
class Target:
    """The limits and features of the device to generate code for.

    The defaults give standard OpenCL C 1.2 and set no limits. `clcore.compiler.target_of` derives a target
    from a device, and `dataclasses.replace` turns one of its features off.
    """

    name: str = "the target"
    max_work_group_size: int = MAX_LOCAL_SIZE
    max_work_item_sizes: tuple[int, ...] = (MAX_LOCAL_SIZE,) * 3
    local_mem_size: int | None = None
    register_mem_size: int | None = None  # The limit on the register arrays of a whole work-group.
    float64: bool = True
    int64_atomics: bool = True
    native_half: bool = False  # It has cl_khr_fp16, which is used only for conversions.
    correctly_rounded: bool = False  # A build option can make float32 division and sqrt correctly rounded.
    sub_group_sizes: tuple[int, ...] = ()  # The sizes that a kernel can require and shuffle within.
    sub_group_language: str = ""  # The -cl-std, such as "CL2.0", that gives cl_khr_subgroups' reductions.
    faulty_vector_math: bool = False  # Some vector built-ins must be called lane by lane, as on PoCL.
    faulty_loop_vectorizer: bool = False  # Its compiler must be told not to vectorize some loops.
    ptx: int = 0  # NVIDIA's compute capability, such as 90. With 0, no inline PTX is used.

    @property
    def _is_hopper(self) -> bool:
        """Only Hopper has wgmma. Both earlier and later chips lack it."""
        return self.ptx == hopper.CAPABILITY

    def _hardware_width(self, kernel: Kernel, width: int) -> int:
        """Return the size of a hardware sub-group that holds `width` work-items, or 0 if there is none."""
        assert kernel.local_size
        if self.ptx:
            return 32 if width <= 32 and math.prod(kernel.local_size) % 32 == 0 else 0
        # These sub-groups run along axis 0.
        fitting = [
            size for size in self.sub_group_sizes if size >= width and kernel.local_size[0] % size == 0
        ]
        return min(fitting, default=0)

    def _check_registers(self, kernel: Kernel) -> None:
        if self.register_mem_size is None:
            return
        items, total = math.prod(kernel.local_size or [self.max_work_group_size]), 0
        for position, op in enumerate(kernel.ops):
            if op.code == "register":
                total += op.attr.size * op.dtype.itemsize
                if total * items > self.register_mem_size:
                    raise VerifyError(
                        f"{kernel._describe(position)}: brings register arrays to {total} bytes for each of "
                        f"{items} work-items, and {self.name} has {self.register_mem_size} for a work-group; "
                        "give the Builder a smaller local_size, or use a buffer"
                    )

    def _check(self, kernel: Kernel) -> None:
        size = kernel.local_size
        if size and (
            math.prod(size) > self.max_work_group_size
            or any(extent > most for extent, most in zip(size, self.max_work_item_sizes, strict=False))
        ):
            raise VerifyError(
                f"kernel {kernel.name!r}: local size {size} is too large for {self.name}, which allows "
                f"{self.max_work_group_size} work-items, and {self.max_work_item_sizes} by axis"
            )
        if not (self.float64 and self.int64_atomics):
            for position, op in enumerate(kernel.ops):
                if op.dtype is FLOAT64 and not self.float64:
                    raise VerifyError(
                        f"{kernel._describe(position)}: {self.name} has no float64; use float32"
                    )
                if op.code in ATOMICS and op.dtype.bits == 64 and not self.int64_atomics:
                    raise VerifyError(f"{kernel._describe(position)}: {self.name} has no 64-bit atomics")
        rings = sum(hopper.ring_bytes(op.attr) for op in kernel.ops if op.code == "ring")
        total = rings + sum(size for _, size in local_bytes(kernel))
        if rings and self._is_hopper and total > hopper.LOCAL_MEM_SIZE:
            raise VerifyError(
                f"kernel {kernel.name!r}: its rings bring local memory to {total} bytes; "
                f"the limit is {hopper.LOCAL_MEM_SIZE}"
            )
        if self.local_mem_size is not None:
            # Hopper's driver reports less than it allows.
            check_local_memory(kernel, hopper.LOCAL_MEM_SIZE if self._is_hopper else self.local_mem_size)
