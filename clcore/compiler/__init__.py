"""Where generated code meets the runtime."""

from clcore.compiler.buffer_ops import add, fill
from clcore.compiler.build import compile, compile_all, target_of

__all__ = ["add", "compile", "compile_all", "fill", "target_of"]
