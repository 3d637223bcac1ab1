"""Find the OpenCL drivers of this machine. Nothing here runs before the first use."""

import ctypes
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

LOADERS = {"win32": "OpenCL.dll", "darwin": "/System/Library/Frameworks/OpenCL.framework/OpenCL"}
INTEL_RUNTIMES = {"win32": "Library/bin/intelocl64.dll", "linux": "lib/libintelocl.so"}
_ICD2_TAG = int.from_bytes(b"OPENCL31")  # The first entry of such a driver's table.

if sys.platform == "win32":
    _Library, _Function = ctypes.WinDLL, ctypes.WINFUNCTYPE
else:
    _Library, _Function = ctypes.CDLL, ctypes.CFUNCTYPE


class Found(NamedTuple):
    """A platform, and how to reach its entry points: by name, or (None) through its ICD dispatch table."""

    address: int
    find_symbol: Callable[[str], int] | None


def find_platforms(searched: list[str]) -> Iterator[Found]:
    """Every platform within reach. Each place that was tried adds a line to `searched`."""
    if library := os.environ.get("CLCORE_LIBRARY"):
        yield from _open(library, f"CLCORE_LIBRARY={library}", searched)
        return
    if os.name == "posix" and "oclgrind" in os.environ.get("LD_PRELOAD", ""):
        # Oclgrind replaces the global symbols, and a real driver loaded beside it would call into it.
        yield from _open(None, "the preloaded Oclgrind", searched)
        return
    loader = LOADERS.get(sys.platform, "libOpenCL.so.1")
    yield from _open(loader, f"the loader {loader}{_loader_settings()}", searched)
    if "OCL_ICD_VENDORS" in os.environ:
        searched.append("clcore[cpu]: left out, since OCL_ICD_VENDORS chooses the drivers")
    elif sys.platform in INTEL_RUNTIMES:
        # The package's own .icd file holds a wrong path, so no loader finds it.
        prefixes = (sysconfig.get_path("data"), sys.base_prefix, site.getuserbase())
        paths = [Path(prefix, INTEL_RUNTIMES[sys.platform]) for prefix in prefixes]
        path = next((path for path in paths if path.exists()), paths[0])
        yield from _open(str(path), f"clcore[cpu] at {path}", searched)


def _loader_settings() -> str:
    names = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES")
    settings = [f"{name}={os.environ[name]}" for name in names if name in os.environ]
    if sys.platform == "linux" and "OCL_ICD_VENDORS" not in os.environ:
        settings.append("/etc/OpenCL/vendors")
    return f", with drivers from {' and '.join(settings)}" if settings else ""


def _open(path: str | None, place: str, searched: list[str]) -> list[Found]:
    try:
        library = _Library(path)
    except OSError as error:
        searched.append(f"{place}: not loaded ({error})")
        return []
    find_symbol = partial(_find_symbol, library)
    # A loader exports the API. A bare ICD need only export the way to its own list of platforms.
    exports_api = bool(find_symbol("clGetPlatformIDs"))
    lister = find_symbol("clGetPlatformIDs")
    if not exports_api and (lookup := find_symbol("clGetExtensionFunctionAddress")):
        lister = _Function(ctypes.c_void_p, ctypes.c_char_p)(lookup)(b"clIcdGetPlatformIDsKHR")
    if not lister:
        searched.append(f"{place}: not an OpenCL library")
        return []
    list_platforms = _Function(ctypes.c_int32, ctypes.c_uint32, ctypes.c_void_p, ctypes.c_void_p)(lister)
    count = ctypes.c_uint32(0)
    addresses = (ctypes.c_size_t * 64)()
    found = (
        addresses[: count.value]
        if list_platforms(len(addresses), addresses, ctypes.byref(count)) == 0
        else []
    )
    if "OCL_ICD_FILENAMES" in os.environ:
        # Khronos's loader cuts this at its first colon, in place, and child processes would inherit that.
        os.putenv("OCL_ICD_FILENAMES", os.environ["OCL_ICD_FILENAMES"])
    if sys.platform != "darwin":  # There a platform's handle is not an address.
        for address in found:
            _prepare_for_other_loaders(address, find_symbol)
    searched.append(f"{place}: {len(found) or 'no'} platform{'' if len(found) == 1 else 's'}")
    return [Found(address, find_symbol if exports_api else None) for address in found]


def _prepare_for_other_loaders(platform: int, find_symbol: Callable[[str], int]) -> None:
    """Under version 2 of cl_khr_icd, a loader calls through the table in a handle's second word, which the
    handle inherits from its platform. Older loaders leave that null, so PyOpenCL's own would crash on ours.
    """
    tables = ctypes.cast(platform, ctypes.POINTER(ctypes.c_size_t))
    if not tables[0] or ctypes.c_size_t.from_address(tables[0]).value != _ICD2_TAG or tables[1]:
        return
    if lookup := find_symbol("clGetExtensionFunctionAddressForPlatform"):
        ask = _Function(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)(lookup)
        if setter := ask(platform, b"clIcdSetPlatformDispatchDataKHR"):
            _Function(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p)(setter)(platform, tables[0])


def _find_symbol(library: ctypes.CDLL, name: str) -> int:
    symbol = getattr(library, name, None)
    return 0 if symbol is None else ctypes.cast(symbol, ctypes.c_void_p).value or 0
