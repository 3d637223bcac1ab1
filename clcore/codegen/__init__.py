"""Translates op IR to OpenCL C, for a target that is given as plain data."""

from clcore.codegen.program import Source, generate, render
from clcore.codegen.target import Target
from clcore.ir import fingerprint as _fingerprint

__all__ = ["Source", "Target", "generate", "render"]

_fingerprint.seal(__name__)
