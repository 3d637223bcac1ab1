"""The ring ops on NVIDIA's Hopper, as inline PTX.

The driver compiles source for sm_90, which lacks these instructions and allows little static local memory.
They are therefore written as PTX comments. `retarget` uncomments them in the PTX that the driver returns,
which is then built again for sm_90a.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from clcore.codegen.syntax import PTX_FLOATS
from clcore.ir.fragments import BLOCK
from clcore.ir.kernel import Op, RingShape

CAPABILITY = 90
LOCAL_MEM_SIZE = 227 << 10
MARK = "//sm_90a "

# Before 8.6, the assembler takes a tensor map's strides in units of 16 bytes, contrary to its manual.
_VERSION = (8, 6)
_BLOCK_BYTES = 2 * BLOCK * BLOCK
_ALIGNMENT = 1024  # Blocks must be aligned, because the swizzle is a function of the address.
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def retarget(ptx: bytes) -> bytes:
    def version(found: re.Match[bytes]) -> bytes:
        return b".version %d.%d" % max((int(found[1]), int(found[2])), _VERSION)

    ptx = re.sub(rb"\.version (\d+)\.(\d+)", version, ptx)
    return re.sub(rb"\.target sm_90\b", b".target sm_90a", ptx).replace(MARK.encode(), b"")


def ring_bytes(shape: RingShape) -> int:
    """Return a ring's local memory: its blocks, an 8-byte barrier for each stage, and padding."""
    return shape.stages * (shape.blocks * _BLOCK_BYTES + 8) + _ALIGNMENT


def _asm(instructions: Iterable[str], outputs: Sequence[str] = (), inputs: Sequence[str] = ()) -> list[str]:
    """Return an asm statement's lines. It has its own PTX scope, since the compiler may duplicate it."""

    def operands(listed: Sequence[str]) -> list[str]:
        rows = [", ".join(listed[at : at + 4]) for at in range(0, len(listed), 4)] or [""]
        return [f"    {',' if at else ':'} {row}".rstrip() for at, row in enumerate(rows)]

    text = [f'    "{MARK}{line}\\n"' for line in ("{", *instructions, "}")]
    return ["asm volatile(", *text, *operands(outputs), *operands(inputs), '    : "memory");']


def _when(condition: str, lines: list[str]) -> list[str]:
    return [f"if ({condition}) {lines[0]}", *lines[1:]]


def _block(ring: str, shape: RingShape, turn: str, block: str | int) -> str:
    return f"{ring} + ({turn} % {shape.stages} * {shape.blocks} + {block}) * {_BLOCK_BYTES}"


def _arrival(ring: str, shape: RingShape, turn: str) -> str:
    """Return the address of the barrier that counts a turn's blocks as they arrive."""
    return f"{ring} + {shape.stages * shape.blocks * _BLOCK_BYTES} + {turn} % {shape.stages} * 8"


def _sums(array: str, declaration: Op) -> list[str]:
    return [f'"+f"({array}[{at}])' for at in range(declaration.attr.size)]


def _ring(name: str, shape: RingShape) -> list[str]:
    allocate = [f".shared .align 8 .b8 ring[{ring_bytes(shape)}];", "mov.u32 %0, ring;"]
    start = [f"mbarrier.init.shared::cta.b64 [%0], {shape.blocks};", "fence.proxy.async.shared::cta;"]
    arrival = _arrival(name, shape, "(uint)get_local_id(0)")
    return [
        f"uint {name};",
        *_asm(allocate, [f'"=r"({name})']),
        f"{name} = ({name} + {_ALIGNMENT - 1}u) & ~{_ALIGNMENT - 1}u;",
        *_when(f"get_local_id(0) < {shape.stages}", _asm(start, inputs=[f'"r"({arrival})'])),
        _BARRIER,
    ]


def _tensor(name: str, source: str, scratch: str, at: str, start: str, *layout: str) -> list[str]:
    """OpenCL cannot pass a TMA descriptor from the host, so the first warp builds it on the device."""
    fields = [
        "global_address%.b64 [map], %2",
        "rank%.b32 [map], 2",
        *(f"global_stride%.b64 [map], {axis}, %{4 - axis}" for axis in range(2)),
        *(f"global_dim%.b32 [map], {axis}, %{7 - axis}" for axis in range(3)),
        *(f"box_dim%.b32 [map], {axis}, {size}" for axis, size in enumerate((BLOCK, BLOCK, 1))),
        *(f"element_stride%.b32 [map], {axis}, 1" for axis in range(3)),
        "elemtype%.b32 [map], 1",  # Any 16-bit type will do.
        "interleave_layout%.b32 [map], 0",
        "swizzle_mode%.b32 [map], 3",  # It swizzles over 128 bytes.
        "fill_mode%.b32 [map], 0",  # Elements out of bounds are zeros.
    ]
    instructions = [
        ".shared .align 128 .b8 map[128];",
        ".reg .b32 word;",
        ".reg .pred first;",
        "mov.u32 word, map;",
        "mad.lo.u32 word, %0, 4, word;",
        "st.shared.b32 [word], 0;",
        "bar.warp.sync -1;",
        "setp.eq.u32 first, %0, 0;",
        *(
            f"@first tensormap.replace.tile.{field.replace('%', '.shared::cta.b1024', 1)};"
            for field in fields
        ),
        "bar.warp.sync -1;",
        "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned "
        "[%1], [map], 128;",
        "fence.proxy.tensormap::generic.acquire.gpu [%1], 128;",
        # The assembler's code for that fence does not wait until the old descriptor has left the cache.
        "cp.async.bulk.commit_group;",
        "cp.async.bulk.wait_group.read 0;",
    ]
    inputs = [
        '"r"((uint)get_local_id(0))',
        f'"l"({name})',
        f'"l"(&{source}[{start}])',
        *(f'"l"({stride} * 2)' for stride in layout[:2]),
        *(f'"r"({size})' for size in layout[2:]),
    ]
    return [
        f"global ulong *{name} = &{scratch}[{at}];",
        *_when("get_local_id(0) < 32", _asm(instructions, inputs=inputs)),
        _BARRIER,
    ]


def _fetch_block(
    shape: RingShape, block: int, warps: int, ring: str, tensor: str, turn: str, *corner: str
) -> list[str]:
    """Each block is fetched by a different warp, so that no warp falls behind the others."""
    instructions = [
        ".reg .pred elected;",
        "elect.sync _|elected, -1;",
        f"@elected mbarrier.arrive.expect_tx.shared::cta.b64 _, [%1], {_BLOCK_BYTES};",
        "@elected cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%2, {%5, %4, %3}], [%1];",
    ]
    inputs = [
        f'"r"({_block(ring, shape, turn, block)})',
        f'"r"({_arrival(ring, shape, turn)})',
        f'"l"({tensor})',
    ]
    inputs += [f'"r"({coordinate})' for coordinate in corner]
    return _when(f"(uint)get_local_id(0) / 32 == {block % warps}", _asm(instructions, inputs=inputs))


def _wait_blocks(shape: RingShape, ring: str, turn: str) -> list[str]:
    instructions = [
        ".reg .pred arrived;",
        "again:",
        "mbarrier.try_wait.parity.shared::cta.b64 arrived, [%0], %1;",
        "@!arrived bra again;",
    ]
    return _asm(
        instructions, inputs=[f'"r"({_arrival(ring, shape, turn)})', f'"r"({turn} / {shape.stages} & 1)']
    )


def _wgmma(op: Op, declaration: Op, ring_op: Op, sums: str, ring: str, turn: str, *blocks: str) -> list[str]:
    count, kind = declaration.attr.size, PTX_FLOATS[ring_op.dtype]
    # A matrix descriptor is in units of 16 bytes. It holds the address, the distance to the next block (used
    # only when transposed), the distance to the next 8 rows, and the swizzle mode.
    fields = _BLOCK_BYTES >> 4 << 16 | 8 * 2 * BLOCK >> 4 << 32 | 1 << 62
    inputs = []
    for step in range(0, BLOCK, 16):
        for block, transposed in zip(blocks, op.attr, strict=True):
            advance = 2 * step * (BLOCK if transposed else 1)
            address = f"({_block(ring, ring_op.attr, turn, block)} + {advance}) >> 4 & 0x3fff"
            inputs.append(f'"l"({fields:#x}UL | ({address}))')
    registers = ", ".join(f"%{at}" for at in range(count))
    products = [
        f"wgmma.mma_async.sync.aligned.m64n{2 * count}k16.f32.{kind}.{kind} {{{registers}}}, "
        f"%{at}, %{at + 1}, 1, 1, 1, {op.attr[0]:d}, {op.attr[1]:d};"
        for at in range(count, count + len(inputs), 2)
    ]
    instructions = ["wgmma.fence.sync.aligned;", *products, "wgmma.commit_group.sync.aligned;"]
    return _asm(instructions, _sums(sums, declaration), inputs)


def _wait_wgmma(pending: int, declaration: Op, sums: str) -> list[str]:
    # Listing the sums as outputs keeps the compiler from reading them before the wait.
    return _asm([f"wgmma.wait_group.sync.aligned {pending};"], _sums(sums, declaration))


def statement(op: Op, name: str, sources: Sequence[Op], args: Sequence[str], warps: int) -> list[str]:
    """Return the C for a ring op that declares `name`. `sources` are its operands, and `args` their C."""
    match op.code:
        case "ring":
            return _ring(name, op.attr)
        case "tensor":
            return _tensor(name, *args)
        case "fetch_block":
            return _fetch_block(sources[0].attr, op.attr, warps, *args)
        case "wait_blocks":
            return _wait_blocks(sources[0].attr, *args)
        case "wgmma":
            return _wgmma(op, sources[0], sources[1], *args)
    return _wait_wgmma(op.attr, sources[0], *args)
