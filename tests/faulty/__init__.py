"""An OpenCL library that forwards to the default device's driver, and misbehaves on request: see driver.c.

`python -m tests.faulty [--gpu] COMMAND...` runs a command on an emulated device: OpenCL 1.2 with no fp64,
fp16, images or sub-groups, work-groups of 64 and 8 KiB of local memory. With --gpu it claims to be a GPU.
With FAULTY_NVIDIA set, the library reports the name of NVIDIA's platform, and has its faults.
With FAULTY_INTEL_GPU set, it has the name of Intel's GPU platform, and its limit on a buffer, at 1 MiB.
With FAULTY_AMD set, the device has the two names that AMD's driver gives a GPU.

FAULTY_WRONG, FAULTY_CRASH and FAULTY_HANG each take part of a kernel's name. A launch of such a kernel leaves
out a work-group, aborts the process or never returns. A source that holds FAULTY_BUILD's text does not build.
"""

import ctypes
import os
import re
import shlex
import subprocess
import sysconfig
from contextlib import contextmanager
from pathlib import Path

import clcore as cl
from tests.runtime.support import dispatch_table

HERE = Path(__file__).parent
INCLUDE = HERE.parents[1] / "include"
COMPILER = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
NOUNS = ("Device", "Context", "CommandQueue", "MemObject", "Sampler", "Program", "Kernel", "Event", "SVM")
FAILURES = {
    "RETURNS": "return code_;",
    "STORES": "return *status = code_, NULL;",
    "GIVES_NULL": "return NULL;",
}


def _bookkeeping(name, result):
    """The statement that counts the references which a call has given out or taken back."""
    if match := re.fullmatch(r"cl(Retain|Release)(\w+)", name):
        return f"if (!got) faulty_held_{match[2]} += {1 if match[1] == 'Retain' else -1};"
    if name.startswith("clEnqueue"):
        return f"if (event && {'got' if result == 'void *' else '!got'}) faulty_held_Event++;"
    if name == "clCreateSubDevices":
        return "if (!got && devices) faulty_held_Device += room;"
    if name.startswith(("clCreate", "clLink", "clSVMAlloc")):
        noun = {"cl_mem": "MemObject", "void *": "SVM"}.get(result) or result[3:].title().replace("_", "")
        return f"if (got) faulty_held_{noun}++;"
    return ""


def _forwarding():
    rows = "#define ROW(name, slot, since, result, failure, parameters) @name|since|result|failure|parameters"
    text = f'#include "clcore_cl.h"\n{rows}\nCLCORE_ENTRY_POINTS(ROW)'
    command = [*COMPILER, "-E", "-P", f"-I{INCLUDE}", "-x", "c", "-"]
    listing = subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout
    emulated = re.findall(r"emulated_(cl\w+)", (HERE / "driver.c").read_text())
    for row in listing.split("@")[1:]:
        name, since, result, failure, parameters = (part.strip() for part in row.split("|"))
        arguments = ", ".join(re.findall(r"(\w+)\s*[,)]", parameters))
        call = f"{'emulated_' if name in emulated else 'real.'}{name}({arguments})"
        if result == "void":
            body = f"fault(__func__, {since}); faulty_held_SVM--; {call};"
        else:
            body = f"cl_int code_ = fault(__func__, {since}); if (code_) {FAILURES[failure]}"
            body += f" {result} got = {call}; {_bookkeeping(name, result)} return got;"
        yield f"{result} {name}{parameters} {{ {body} }}\n"


def _driver_path():
    class Symbol(ctypes.Structure):
        _fields_ = (("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3))

    symbol, get_platform_info = Symbol(), dispatch_table(cl.default_device().platform)[1]
    assert ctypes.CDLL(None).dladdr(ctypes.c_void_p(get_platform_info), ctypes.byref(symbol))
    return os.fsdecode(symbol.file)


def build(folder):
    """Compile the library into a folder. Gives the settings with which clcore will use it."""
    library = Path(folder, "libfaulty.so")
    Path(folder, "forwarding.h").write_text("".join(_forwarding()))
    flags = ["-shared", "-fPIC", "-O1", f"-I{INCLUDE}", f"-I{folder}"]
    subprocess.run([*COMPILER, *flags, HERE / "driver.c", "-o", library, "-ldl"], check=True)
    return {
        "CLCORE_LIBRARY": str(library),
        "FAULTY_DRIVER": _driver_path(),
        "CLCORE_PLATFORMS": "0",
        "CLCORE_DEVICE": "",
    }


# The rest is for a process that runs with those settings.


def variable(name, kind=ctypes.c_long):
    return kind.in_dll(ctypes.CDLL(os.environ["CLCORE_LIBRARY"]), f"faulty_{name}")


def held():
    """How many references of each kind this process holds."""
    return {noun: variable(f"held_{noun}").value for noun in NOUNS}


@contextmanager
def failing(prefix="cl", first=0, count=1, status=cl.Status.OUT_OF_RESOURCES, spared=()):
    """Fail `count` of the calls whose names start with `prefix`, from number `first` on, but no `spared` one.

    Gives a counter of such calls, to be read as `.value`.
    """
    variable("prefix", ctypes.c_char * 64).value = prefix.encode()
    variable("spared", ctypes.c_char * 64).value = " ".join(spared).encode()
    variable("status", ctypes.c_int32).value = status
    variable("failed", ctypes.c_char_p).value = None
    variable("calls").value, variable("first").value, variable("count").value = 0, first, count
    try:
        yield variable("calls")
    finally:
        variable("count").value = 0


def failed_call():
    """The name of the last call that failing() failed, or None."""
    name = variable("failed", ctypes.c_char_p).value
    return name and name.decode()
