from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Final

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from clcore.runtime.build.source import Options, Source, StrPath
from clcore.runtime.context import Context
from clcore.runtime.handle import Handle
from clcore.runtime.host import _Host
from clcore.runtime.info import ProgramInfo
from clcore.runtime.kernel import Kernel as Kernel

@disjoint_base
class Program(Handle, ProgramInfo):
    def __init__(
        self,
        context: Context,
        source: str | bytes,
        *,
        options: Options = (),
        defines: Mapping[str, object] | None = None,
        include_dirs: StrPath | Iterable[StrPath] = (),
    ) -> None: ...
    @staticmethod
    def from_file(
        context: Context,
        path: StrPath,
        *,
        options: Options = (),
        defines: Mapping[str, object] | None = None,
        include_dirs: StrPath | Iterable[StrPath] = (),
    ) -> Program: ...
    @staticmethod
    def from_binaries(
        context: Context, binaries: bytes | bytearray | Iterable[bytes | bytearray], *, options: Options = ()
    ) -> Program: ...
    @staticmethod
    def from_il(
        context: Context,
        il: _Host,
        *,
        options: Options = (),
        constants: Mapping[int, np.generic] | None = None,
    ) -> Program: ...
    @staticmethod
    def compile(
        context: Context,
        source: str | bytes | Path,
        *,
        options: Options = (),
        defines: Mapping[str, object] | None = None,
        include_dirs: StrPath | Iterable[StrPath] = (),
    ) -> Program: ...
    @staticmethod
    def link(
        context: Context, parts: Iterable[Program], *, options: Options = (), library: bool = False
    ) -> Program: ...
    def kernel(self, name: str) -> Kernel: ...
    @property
    def source(self) -> str: ...  # type: ignore[override]
    log: Final[str]
    binaries: Final[tuple[bytes, ...]]

def run_probe(
    context: Context, sources: list[Source], answers: dict[str, NDArray[np.uint32]], cached: bool
) -> None: ...
