"""A loop of launches in C, run in this process on the same queue as its peers. It needs only `cc`."""

import ctypes
import functools
import os
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import clcore as cl

HERE = Path(__file__).resolve().parent


class _Argument(ctypes.Structure):
    _fields_ = (("size", ctypes.c_size_t), ("value", ctypes.c_uint64))


@functools.cache
def _library() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "c_loop.so")
        compiler = shlex.split(os.environ.get("CC", "cc"))
        flags = ["-O2", "-shared", "-fPIC", "-I", HERE.parent / "include"]
        subprocess.run([*compiler, *flags, HERE / "c_loop.c", "-o", built], check=True)
        library = ctypes.CDLL(str(built))
    library.create_kernel.restype = ctypes.c_void_p
    return library


def _check(status: int) -> None:
    if status:
        raise RuntimeError(f"the C loop failed with {cl.Status(status).name}")


def _create_kernel(program: cl.Program, name: str) -> int:
    status = ctypes.c_int32()
    kernel = _library().create_kernel(ctypes.c_void_p(program.int_ptr), name.encode(), ctypes.byref(status))
    _check(status.value)
    return kernel


def _pack(value: cl.Buffer | np.generic) -> _Argument:
    data = (np.uintp(value.int_ptr) if isinstance(value, cl.Buffer) else value).tobytes()
    return _Argument(len(data), ctypes.c_uint64.from_buffer_copy(data.ljust(8, b"\0")))


class CLoop:
    """Calling it launches the kernel once for each row of arguments, and does not wait.

    An argument is a Buffer or a NumPy scalar of the declared type. For the cost of one launch from C, give
    `[arguments] * 500` and time the call with count=500.

    With `finish_each` every launch is waited for. With `preset` every launch has an OpenCL kernel object to
    itself, whose arguments are set by the first call only.
    """

    def __init__(
        self,
        queue: cl.Queue,
        kernel: cl.Kernel,
        global_size: Sequence[int],
        local_size: Sequence[int] | None,
        rows: Sequence[Sequence[cl.Buffer | np.generic]],
        *,
        finish_each: bool = False,
        preset: bool = False,
    ) -> None:
        self._held = queue, rows
        # These kernel objects are separate from clcore's, which caches its arguments. They live until exit.
        create = functools.partial(_create_kernel, kernel.program, kernel.name)
        kernels = [create() for _ in rows] if preset else [create()] * len(rows)
        sizes = ctypes.c_size_t * len(global_size)
        self._run = functools.partial(
            _library().run,
            ctypes.c_void_p(queue.int_ptr),
            (ctypes.c_void_p * len(rows))(*kernels),
            len(global_size),
            sizes(*global_size),
            None if local_size is None else sizes(*local_size),
            (_Argument * (len(rows) * kernel.num_args))(*(_pack(value) for row in rows for value in row)),
        )
        self._arity, self._count = kernel.num_args, ctypes.c_size_t(len(rows))
        self._finish_each, self._preset = finish_each, preset

    def __call__(self) -> None:
        _check(self._run(self._arity, self._count, self._finish_each))
        if self._preset:
            self._arity = 0
