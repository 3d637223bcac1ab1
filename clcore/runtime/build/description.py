"""What is known of a built program beyond what the driver reports, above all the types behind its typedefs.

A driver reports a parameter's type by name, after macros have been expanded. To learn what a name stands for,
the program is built once more with a probe kernel at its end, which tests every such name of every kernel.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from clcore.runtime.build.signature import VALUE_TYPES, Parameter, resolved
from clcore.runtime.errors import BuildError

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import NDArray

    from clcore.runtime.build.source import Source
    from clcore.runtime.context import Context
    from clcore.runtime.device import Device

    RunProbe = Callable[[Context, list[Source], dict[str, NDArray[np.uint32]], bool], None]

# A type's name, and whether it is passed by value. Only then does it certainly have a size.
Question = tuple[str, bool]

_EXTENSIONS = {"half": "cl_khr_fp16", "double": "cl_khr_fp64"}
_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


class Description:
    """It is shared by a program, its kernels and any later wrapper of the same driver object."""

    def __init__(self, run_probe: RunProbe) -> None:
        self.run_probe = run_probe
        self.sources: list[Source] = []  # More than one if the program was linked.
        self.signatures: dict[str, tuple[Parameter, ...]] = {}
        self.is_probed = False
        self.text: str | None = None  # Of a program that another library built.
        self.log: str | None = None  # Of a program from the disk cache.
        self.aliases: dict[str, Path] = {}  # The names that the compiler's log has for include folders.

    def add(self, context: Context, reported: dict[str, tuple[Parameter, ...]]) -> None:
        """Take in the driver's signatures. Pointers alone need no probe until one is given an array."""
        if any(each.kind == "struct" and _question(each) for kernel in reported.values() for each in kernel):
            reported = self._probe(context, reported, cached=False)
        self.signatures.update(reported)

    def with_pointee(self, context: Context, kernel: str, index: int) -> Parameter:
        """A pointer parameter, with the type behind its typedef if that can be learnt."""
        if not self.is_probed and _question(self.signatures[kernel][index]):
            self.signatures.update(self._probe(context, dict(self.signatures), cached=True))
        return self.signatures[kernel][index]

    def _probe(
        self, context: Context, signatures: dict[str, tuple[Parameter, ...]], *, cached: bool
    ) -> dict[str, tuple[Parameter, ...]]:
        asked = self._questions_by_part(signatures)
        builtins = _builtins(context.devices)
        probes, answers = list(self.sources), {}
        for part, source in enumerate(self.sources):
            if rows := sorted({question for _, question in asked[part]}):
                suffix = _probe_kernel(f"clcore_probe_{part}", rows, builtins)
                source = source._replace(suffix=suffix)
                answers[part] = rows, np.zeros((len(rows), 2), np.uint32)
            probes[part] = source._replace(flags=f"{source.flags} -w")
        try:
            if not answers or any(source.has_changed() for source in self.sources):
                answers = {}
            else:
                arrays = {f"clcore_probe_{part}": array for part, (_, array) in answers.items()}
                self.run_probe(context, probes, arrays, cached)
        except BuildError:  # The types stay unknown, so a launch takes only values that have a size.
            answers = {}
        self.is_probed = True
        found: dict[tuple[str, Question], set[tuple[int, int]]] = {}
        for part, (rows, array) in answers.items():
            for kernel, question in asked[part]:
                found.setdefault((kernel, question), set()).add(tuple(array[rows.index(question)].tolist()))

        def answered(kernel: str, parameter: Parameter) -> Parameter:
            question = _question(parameter)
            if question is None or len(facts := found.get((kernel, question), set())) != 1:
                return parameter
            ((number, nbytes),) = facts
            return resolved(
                parameter._replace(nbytes=nbytes), ["", *builtins][number].removeprefix("signed ")
            )

        return {kernel: tuple(answered(kernel, each) for each in row) for kernel, row in signatures.items()}

    def _questions_by_part(
        self, signatures: dict[str, tuple[Parameter, ...]]
    ) -> list[set[tuple[str, Question]]]:
        """The parts of a linked program may give one name different types, and a part may lack a name.

        No query tells which part defines a kernel, so each part that mentions it and its types is asked.
        """
        wanted = {kernel: set(filter(None, map(_question, row))) for kernel, row in signatures.items()}
        if len(self.sources) == 1:
            return [{(kernel, question) for kernel in wanted for question in wanted[kernel]}]
        words = [set(_words(_COMMENT.sub(r"\1 ", "\n".join(each.texts())))) for each in self.sources]
        asked: list[set[tuple[str, Question]]] = [set() for _ in words]
        for kernel, questions in wanted.items():
            types = {name.split()[-1] for name, _ in questions}
            parts = [part for part, known in enumerate(words) if known >= types]
            for part in [part for part in parts if kernel in words[part]] or parts:
                asked[part].update((kernel, question) for question in questions)
        return asked


def _words(text: str) -> list[str]:
    return re.findall(r"\b[^\W\d]\w*", text)


def _question(parameter: Parameter) -> Question | None:
    """What a probe could add to a parameter. A type without a name cannot be asked about."""
    if parameter.kind == "struct" and not parameter.nbytes:
        named = re.fullmatch(r"((?:struct |union |enum )?\w+)", parameter.type)
    elif parameter.kind == "buffer" and not parameter.element:
        named = re.fullmatch(
            r"(?:global |constant |const )+(?!void\b|bool\b)((?:enum )?\w+) \*", parameter.type
        )
    else:
        return None
    return (named[1], parameter.kind == "struct") if named else None


def _builtins(devices: Iterable[Device]) -> list[str]:
    """The built-in types that all the devices have."""
    names = [*VALUE_TYPES, "signed char", "sampler_t"]
    for device in devices:
        lacking = tuple(name for name, extension in _EXTENSIONS.items() if extension not in device.extensions)
        lacking += () if device.image_support else ("sampler_t",)
        names = [name for name in names if not name.startswith(lacking)]
    return names


def _probe_kernel(name: str, questions: list[Question], builtins: list[str]) -> str:
    """A kernel that stores two numbers for each type: its place among `builtins`, from 1, and its size."""
    lines = [f"__kernel void {name}(__global uint *clcore_answer) {{"]
    for row, (type_name, has_size) in enumerate(questions):
        tests = [
            f"{at} * __builtin_types_compatible_p({type_name}, {each})" for at, each in enumerate(builtins, 1)
        ]
        lines.append(f"clcore_answer[{2 * row}] = {' + '.join(tests)};")
        lines.append(f"clcore_answer[{2 * row + 1}] = {f'sizeof({type_name})' if has_size else 0};")
    # A typedef keeps its meaning to the end of the file, unless a macro hides it or a word that is used here.
    hidden = [word for word in dict.fromkeys(_words("\n".join(lines))) if not word.startswith("__")]
    pragmas = [
        f"#pragma OPENCL EXTENSION {_EXTENSIONS[each]} : enable" for each in _EXTENSIONS if each in builtins
    ]
    return "\n".join(["", *[f"#undef {word}" for word in hidden], *pragmas, *lines, "}\n"])
