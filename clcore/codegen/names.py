"""Turns users' names into unique C identifiers that clash with no keyword, built-in or macro."""

from __future__ import annotations

import re

from clcore.ir.table import ELEMENTWISE

_WORDS = """
    alignas alignof asm auto break case complex const constant continue default defined do else enum extern
    false for generic global goto if imaginary inline kernel local pipe private read_only read_write
    register restrict return signed sizeof static struct switch true typedef typeof uniform union unsigned
    void volatile while write_only vec_step kernel_exec linux unix i386 main assert errno

    abs fmax fmin select sign abs_diff add_sat all any barrier bit_reverse bitselect clamp cross ctz degrees
    distance dot fabs fma fract frexp hadd ilogb isequal isgreater isgreaterequal isless islessequal
    islessgreater isnormal isnotequal isordered isunordered length lgamma_r mad mad24 mad_hi mad_sat max
    maxmag mem_fence min minmag mix modf mul24 mul_hi nan normalize pow pown powr prefetch printf radians
    remquo rhadd rootn rotate round shuffle shuffle2 sincos smoothstep step sub_sat upsample
    wait_group_events read_mem_fence write_mem_fence to_global to_local to_private fast_distance fast_length
    fast_normalize read_pipe write_pipe

    abort exit free malloc memcmp memcpy memmove memset
"""
_BUILT_INS = {*_WORDS.split(), *(form for row in ELEMENTWISE.values() for form in row.c.values())}
# The C library's float functions, such as sinf, share a CPU kernel's linker namespace.
_RESERVED = frozenset(word + suffix for word in _BUILT_INS for suffix in ("", "f"))
_TYPE = r"(u?(char|short|int|long)|bool|half|float|double|quad)\d*(x\d+)?"
_FAMILIES = (
    "as|convert|atom|atomic|async|native|half|get|cl|clk|clcore|intel|amd|arm|pocl|memory|sub_group|"
    "work_group|bitfield|dot|enqueue|ndrange|reserve|commit|retain|release|capture|create_user|set_user|"
    "is_valid"
)
_TAKEN = re.compile(
    rf"(.*_)?{_TYPE}"  # types, and our own helper functions
    rf"|({_FAMILIES})_.*|v(load|store).*|(read|write)_image.*|.*_t"
    r"|[vi]\d+|(local|group|global)_(id|size|count)\d"  # our own variables
    r"|.*[A-Z].*"  # macros
)


class Names:
    """One scope's identifiers."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._tried: dict[str, int] = {}

    def claim(self, wanted: str) -> str:
        """Reserve an identifier like `wanted`. One that may clash gets a final "_", which no built-in has."""
        base = re.sub(r"[^A-Za-z0-9]+", "_", wanted).strip("_")[:60].rstrip("_")
        if not base[:1].isalpha():
            base = f"x{base}"
        name = f"{base}_" if base in _RESERVED or _TAKEN.fullmatch(base) else base
        while name in self._used:
            self._tried[base] = self._tried.get(base, 1) + 1
            name = f"{base}_{self._tried[base]}_"
        self._used.add(name)
        return name
