"""The cell magic %%opencl, which `%load_ext clcore` adds to IPython and Jupyter."""

from __future__ import annotations

import argparse
import shlex
from typing import Any, NoReturn

from IPython.core.error import UsageError

import clcore as cl
from clcore.array import get_queue

__all__ = ["load_ipython_extension"]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}\n{self.format_usage()}")


_parser = _Parser(
    "%%opencl",
    description="Build the cell as OpenCL C, and define a variable for each kernel. "
    "Other options, such as -D N=4, go to the compiler.",
    add_help=False,
    allow_abbrev=False,
)
_parser.add_argument("--context", metavar="EXPRESSION", help="where to build (default: the arrays' context)")
_parser.add_argument("--program", metavar="NAME", help="a variable to define for the Program")


def load_ipython_extension(shell: Any) -> None:
    """Register the `%%opencl` cell magic. IPython calls this for `%load_ext clcore`."""

    def opencl(line: str, cell: str) -> None:
        chosen, options = _parser.parse_known_args(shlex.split(line))
        if chosen.program is not None and not chosen.program.isidentifier():
            raise UsageError(f"--program takes the name of a variable; got {chosen.program!r}")
        context = get_queue().context if chosen.context is None else shell.ev(chosen.context)
        try:
            # The magic's own line is the cell's first.
            program = cl.Program(context, "\n" + cell, options=options)
        except cl.BuildError as error:
            raise UsageError(str(error)) from None
        shell.push({name: program.kernel(name) for name in program.kernel_names})
        if chosen.program:
            shell.push({chosen.program: program})

    opencl.__doc__ = _parser.format_help()
    shell.register_magic_function(opencl, "cell")
