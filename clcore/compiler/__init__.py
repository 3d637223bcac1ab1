"""Where generated code meets the runtime."""

from clcore.compiler.build import compile, compile_all, target_of
from clcore.compiler.ready import add, fill

__all__ = ["add", "compile", "compile_all", "fill", "target_of"]
