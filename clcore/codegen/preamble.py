"""The helper functions and pragmas above a program's kernels. Each is written once, if it is needed."""

from __future__ import annotations

import re
import textwrap

from clcore.codegen.syntax import PADDED, PTX_FLOATS, c_type, suffix, wrapping_type
from clcore.codegen.target import Target
from clcore.ir.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT32, UNSIGNED, DType
from clcore.ir.table import ATOMICS, ELEMENTWISE

_PLACEHOLDER = re.compile(r"(?<![A-Za-z])(T|U|W|BITS)\b")

# In these, # stands for the number of lanes.
_FROM_BFLOAT16 = "return as_float#(convert_uint#(a) << 16);"
_TO_BFLOAT16 = """\
uint# bits = as_uint#(a);
uint# rounded = bits + 0x7fffu + ((bits >> 16) & 1u);
return convert_ushort#((a != a ? bits | 0x400000u : rounded) >> 16);"""
_FROM_FLOAT16 = "return vload_half#(0, (const private half *)&a);"
_TO_FLOAT16 = "ushort# bits;\nvstore_half#_rte(a, 0, (private half *)&bits);\nreturn bits;"

# PoCL's vector forms of these built-ins give wrong results, and its scalar forms do not. Each entry is the
# condition for the fault. In sin, cos and tan, one huge lane spoils the small ones. The others fail on
# ordinary numbers (in PoCL 3.1 with AVX-512), so their scalar form is always used.
_VECTOR_FAULTS = {
    **{(name, FLOAT32): "any(!(fabs(a) < 0x1p23f))" for name in ("sin", "cos", "tan")},
    **{(name, FLOAT64): None for name in ("pow", "pown", "powr", "rootn", "fmod", "remainder")},
}

_WMMA = """\
uint4 x = as_uint4(a);
uint2 y = as_uint2(b);
float d0 = c.s0, d1 = c.s1, d2 = c.s2, d3 = c.s3;
asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.@.@.f32 "
             "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
             : "+f"(d0), "+f"(d1), "+f"(d2), "+f"(d3)
             : "r"(x.s0), "r"(x.s1), "r"(x.s2), "r"(x.s3), "r"(y.s0), "r"(y.s1));
return (float4)(d0, d1, d2, d3);"""

_WMMA_FLOAT64 = """\
double d0 = c.s0, d1 = c.s1, d2 = c.s2, d3 = c.s3;
asm volatile("@"
             : "+d"(d0), "+d"(d1), "+d"(d2), "+d"(d3) : "d"(a.s0), "d"(a.s1), "d"(b));
return (double4)(d0, d1, d2, d3);"""
_ONE_M16N8K4 = (
    "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
)
_TWO_M8N8K4 = (
    "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%4}, {%6}, {%0, %1}; "
    "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%2, %3}, {%5}, {%6}, {%2, %3};"
)

_START_COPY = """\
asm volatile("cp.async.@.shared.global [%0], [%1], #, %2;"
             :: "r"((uint)(size_t)a), "l"(b), "r"(c ? # : 0) : "memory");"""

_LOAD_MATRICES = """\
uint d0, d1, d2, d3;
asm volatile("ldmatrix.sync.aligned.m8n8.x4@.shared.b16 {%0, %1, %2, %3}, [%4];"
             : "=r"(d0), "=r"(d1), "=r"(d2), "=r"(d3) : "r"((uint)(size_t)a) : "memory");
return (uint4)(d0, d1, d2, d3);"""

_SHUFFLE_PTX = """\
uint d;
asm volatile("shfl.sync.idx.b32 %0, %1, %2, %3, 0xffffffff;"
             : "=r"(d) : "r"(a), "r"(b), "r"((32u - c) << 8 | 31u));
return d;"""
_SHUFFLE_SUB_GROUP = "return sub_group_shuffle(a, (get_sub_group_local_id() & -c) | (b & (c - 1)));"

# A vote for each bit. The instruction match.any takes a step for each distinct value.
_MATCH = """\
uint same = ~0u;
#pragma unroll
for (int bit = 0; bit < @; bit++) {
    uint votes;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, 0xffffffff;"
                 "@!p not.b32 %0, %0; }" : "=r"(votes) : "r"(a & 1u << bit));
    same &= votes;
}
return same;"""

BUILT_IN_REDUCTIONS = {"add": "add", "maximum": "max", "minimum": "min"}
# Reduces `a` over each team of `c` work-items, through `b`. The hardware's sub-groups take the teams in turn,
# so neither their size nor which work-items they hold matters. The results lie after the terms, and so the
# next call needs no barrier before it stores its own terms.
_REDUCTION = """\
uint items = get_local_size(0), lane = get_sub_group_local_id();
b[get_local_id(0)] = a;
barrier(CLK_LOCAL_MEM_FENCE);
for (uint team = get_sub_group_id(); team < items / c; team += get_num_sub_groups()) {{
    a = {first};
    for (uint at = lane; at < c; at += get_sub_group_size()) {{
        {kind} term = b[team * c + at];
        a = {step};
    }}
    {kind} total = sub_group_reduce_{name}(a);
    a = {result};
    if (lane == 0) b[items + team] = a;
}}
barrier(CLK_LOCAL_MEM_FENCE);
return b[items + get_local_id(0) / c];"""


def _by_lane(scalar: str, arity: int, result: DType, lanes: int) -> str:
    """Return the body of a vector function that calls a scalar function for each lane."""
    calls = [
        f"{scalar}({', '.join(f'{x}.s{lane:x}' for x in 'abc'[:arity])})" for lane in range(PADDED[lanes])
    ]
    rows = [", ".join(calls[start : start + 2]) for start in range(0, len(calls), 2)]
    return f"return ({c_type(result, lanes)})(\n    " + ",\n    ".join(rows) + ");"


class Preamble:
    """Collects helper functions. Each method defines one if necessary, and returns its name."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.extensions: dict[str, None] = {}
        self.typedefs: dict[str, None] = {}
        self.functions: dict[str, str] = {}

    def _define(self, name: str, result: str, parameters: list[str], body: str) -> str:
        if name not in self.functions:
            listed = ", ".join(f"{kind} {letter}" for kind, letter in zip(parameters, "abc", strict=False))
            heading = f"static inline {result} {name}({listed})".replace("* ", "*")
            self.functions[name] = f"{heading} {{\n{textwrap.indent(body, '    ')}\n}}"
        return name

    def built_in(self, function: str, dtype: DType, lanes: int, operands: str) -> str:
        """Name a built-in function, or a replacement if the target's is faulty."""
        if lanes == 1 or not self.target.faulty_vector_math or (function, dtype) not in _VECTOR_FAULTS:
            return function
        kind, arity = c_type(dtype, lanes), len(operands)
        body = _by_lane(function, arity, dtype, lanes)
        if fault := _VECTOR_FAULTS[function, dtype]:
            body = f"if (!{fault}) return {function}({', '.join('abc'[:arity])});\n{body}"
        parameters = [kind if role == "T" else c_type(INT32, lanes) for role in operands]
        return self._define(f"checked_{function}_{kind}", kind, parameters, body)

    def elementwise(self, code: str, dtype: DType, lanes: int) -> str:
        """Name the function for a row of the op table that gives a function body."""
        kind = c_type(dtype, lanes)
        name = f"{code}_{kind}"
        if name in self.functions:
            return name
        row = ELEMENTWISE[code]
        body, parameters = row.c[dtype.kind], [kind] * len(row.operands)
        if lanes > 1 and "for (" in body:
            body = _by_lane(self.elementwise(code, dtype, 1), len(parameters), dtype, lanes)
        elif "fmod(" in body:
            body = body.replace("fmod", self.built_in("fmod", dtype, lanes, "TT"))
        words = {
            "T": kind,
            "U": c_type(UNSIGNED[dtype.bits], lanes),
            "W": wrapping_type(dtype, lanes),
            "BITS": str(dtype.bits),
        }
        return self._define(name, kind, parameters, _PLACEHOLDER.sub(lambda found: words[found[0]], body))

    def saturation(self, source: DType, dtype: DType, lanes: int) -> str:
        """Name the saturating conversion from a float to an integer."""
        kind, result = c_type(source, lanes), c_type(dtype, lanes)
        # OpenCL only recommends that NaN give 0, and Intel's CPU runtime gives UINT_MAX.
        body = f"return convert_{result}_sat(a == a ? a : ({kind})0);"
        return self._define(f"to_{dtype}_{kind}", result, [kind], body)

    def half_conversion(self, source: DType, dtype: DType, lanes: int) -> str:
        """Name the conversion from float32 to a 16-bit float, or the reverse."""
        widens = dtype is FLOAT32
        half = source if widens else dtype
        name = f"{'from' if widens else 'to'}_{half}_{c_type(FLOAT32, lanes)}"
        result, parameters = c_type(dtype, lanes), [c_type(source, lanes)]
        if self.target.ptx and (half is FLOAT16 or (self.target.ptx >= 80 and not widens)):
            if lanes > 1:
                body = _by_lane(self.half_conversion(source, dtype, 1), 1, dtype, lanes)
                return self._define(name, result, parameters, body)
            convert = "cvt.f32.f16" if widens else f"cvt.rn.{PTX_FLOATS[half]}.f32"
            registers = '"=f"(d) : "h"(a)' if widens else '"=h"(d) : "f"(a)'
            body = f'{result} d;\nasm("{convert} %0, %1;" : {registers});\nreturn d;'
        elif half is BFLOAT16:
            body = _FROM_BFLOAT16 if widens else _TO_BFLOAT16
        elif self.target.native_half:
            self.extensions["cl_khr_fp16"] = None
            body = "return convert_float#(as_half#(a));" if widens else "return as_ushort#(convert_half#(a));"
        else:
            body = _FROM_FLOAT16 if widens else _TO_FLOAT16
        return self._define(name, result, parameters, body.replace("#", suffix(lanes)))

    def atomic(self, code: str, dtype: DType, space: str) -> str:
        """Name the function for an atomic op, which takes a pointer and the op's values."""
        row, kind, bits = ATOMICS[code], c_type(dtype), c_type(UNSIGNED[dtype.bits])
        family = "atomic_"
        if dtype.bits == 64:
            family = "atom_"
            self.extensions |= dict.fromkeys(("cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"))
        if dtype.kind != "f" and row.operands:
            return family + row.c
        pointer = f"(volatile {space} {bits} *)a"
        if code == "atomic_load" and self.target.ptx:
            body = "return *a;"  # On NVIDIA, a volatile load bypasses the L1 cache.
        elif code == "atomic_add" and self.target.ptx >= 60:
            register = "f" if dtype is FLOAT32 else "d"
            state, address = ("global", '"l"(a)') if space == "global" else ("shared", '"r"((uint)(size_t)a)')
            body = (
                f'{kind} old;\nasm volatile("atom.{state}.add.f{dtype.bits} %0, [%1], %2;"\n'
                f'             : "={register}"(old) : {address}, "{register}"(b) : "memory");\nreturn old;'
            )
        elif row.combine:
            new = "old + b" if row.combine == "add" else f"{self.elementwise(row.combine, dtype, 1)}(old, b)"
            # The first guess is not a plain load, which would race with other work-items' updates.
            body = (
                f"for ({bits} guess = 0;;) {{\n"
                f"    {kind} old = as_{kind}(guess);\n"
                f"    {bits} found = {family}cmpxchg({pointer}, guess, as_{bits}({new}));\n"
                "    if (found == guess) return old;\n"
                "    guess = found;\n}"
            )
        else:
            values = ", ".join(f"as_{bits}({letter})" for letter in "bc"[: row.operands]) or f"({bits})0"
            body = f"return as_{kind}({family}{row.c}({pointer}, {values}));"
        parameters = [f"volatile {space} {kind} *"] + [kind] * row.operands
        return self._define(f"{space}_{code}_{kind}", kind, parameters, body)

    def shuffle(self) -> str:
        """Name the shuffle function, which takes a uint, the source work-item and the width."""
        body = _SHUFFLE_PTX if self.target.ptx else _SHUFFLE_SUB_GROUP
        return self._define("shuffle_uint", "uint", ["uint"] * 3, body)

    def match(self, bits: int) -> str:
        return self._define(f"match_{bits}_uint", "uint", ["uint"], _MATCH.replace("@", str(bits), 1))

    def reduction(self, combine: str, dtype: DType) -> str:
        """Name a reduction by cl_khr_subgroups, which takes a value, a local array and the width."""
        self.extensions["cl_khr_subgroups"] = None
        kind, name = c_type(dtype, 1), BUILT_IN_REDUCTIONS[combine]
        first, step, result = "b[team * c]", f"{name}(a, term)", "total"
        if combine == "add":
            first, step = "0", "a + term"
        elif dtype.kind == "f":  # The built-ins may drop a NaN.
            step = f"a != a || a {'>' if name == 'max' else '<'} term ? a : term"
            result = "sub_group_any(a != a) ? NAN : total"
        body = _REDUCTION.format(kind=kind, name=name, first=first, step=step, result=result)
        return self._define(f"reduce_{name}_{kind}", kind, [kind, f"local {kind} *", "uint"], body)

    def start_copy(self, size: int) -> str:
        """Name the copy of `size` bytes. Only the largest can bypass the L1 cache."""
        body = _START_COPY.replace("@", "cg" if size == 16 else "ca").replace("#", str(size))
        return self._define(
            f"start_copy_{size}", "void", ["local void *", "global const void *", "int"], body
        )

    def wmma(self, dtype: DType) -> str:
        if dtype is FLOAT64:
            body = _WMMA_FLOAT64.replace("@", _ONE_M16N8K4 if self.target.ptx >= 90 else _TWO_M8N8K4)
            return self._define("wmma_double4", "double4", ["double2", "double", "double4"], body)
        body = _WMMA.replace("@", PTX_FLOATS[dtype])
        return self._define(f"wmma_{dtype}_float4", "float4", ["ushort8", "ushort4", "float4"], body)

    def load_matrices(self, transposed: bool) -> str:
        body = _LOAD_MATRICES.replace("@", ".trans" * transposed)
        return self._define(
            "load_matrices_" + "transposed_" * transposed + "uint4", "uint4", ["local uint *"], body
        )

    def sections(self, fast_math: bool) -> list[str]:
        pragmas = [f"#pragma OPENCL EXTENSION {name} : enable" for name in self.extensions]
        if not fast_math:
            pragmas.append("#pragma OPENCL FP_CONTRACT OFF")
        return [
            text for text in ("\n".join(pragmas), "\n".join(self.typedefs), *self.functions.values()) if text
        ]
