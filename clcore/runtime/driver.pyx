"""Tables of entry points, the one status check, and the state of the process."""

cimport cython
from cpython.mem cimport PyMem_RawCalloc
from libc.stdio cimport sscanf

from clcore.runtime.cl cimport CL_KERNEL_ARG_INFO_NOT_AVAILABLE, CL_PLATFORM_VERSION

import os
import sys

from clcore.runtime import log
from clcore.runtime.errors import Error, OutOfMemoryError, UnsupportedError
from clcore.runtime.status import Status


cdef extern from "clcore_driver.h":
    ctypedef struct clcore_entry_point:
        const char *name
        int slot, since
        void *stand_in

    ctypedef struct clcore_signals:
        pass

    enum:
        CLCORE_MISSING_ENTRY_POINT, CLCORE_ENTRY_POINT_COUNT

    const clcore_entry_point *clcore_entry_points
    void clcore_save_signals(clcore_signals *)
    void clcore_restore_signals(clcore_signals *)
    void clcore_skip_exit_handlers()

process.log_launches = "launch" in log.debugged
process.log_memory = "memory" in log.debugged

cdef dict INDICES = {clcore_entry_points[i].name.decode(): i for i in range(CLCORE_ENTRY_POINT_COUNT)}

# An ICD starts each of its handles with the address of its dispatch table, which identifies the driver.
cdef dict tables = {}


cdef int entry_index(str name) except -1:
    return INDICES[name]


cdef const clcore_api *api_for(size_t handle) except NULL:
    """The table of the driver that made a handle."""
    table = tables.get((<size_t *>handle)[0]) if len(tables) != 1 else next(iter(tables.values()))
    if table is None:
        raise ValueError(f"{handle:#x} is not a handle of any OpenCL platform that clcore has loaded")
    return <const clcore_api *><size_t>table


def open_platform(size_t platform, find_symbol):
    """Make a platform's table, from a library's symbols or, given None, from the ICD's dispatch table."""
    cdef clcore_api *api = <clcore_api *>PyMem_RawCalloc(1, sizeof(clcore_api))
    cdef char[1024] version
    if api == NULL:
        raise MemoryError()
    fill_table(api, platform, find_symbol, 10)
    check(api.clGetPlatformInfo(<void *>platform, CL_PLATFORM_VERSION, sizeof(version), version, NULL),
          "clGetPlatformInfo")
    if sscanf(version, "OpenCL %d.%d", &api.major, &api.minor) != 2:
        raise UnsupportedError(f"the platform's version, {version.decode(errors='replace')!r}, is unreadable")
    fill_table(api, platform, find_symbol, api.major * 10 + api.minor)
    # Apple's one platform is not an ICD, and its handle is not an address.
    tables.setdefault(0 if sys.platform == "darwin" else (<size_t *>platform)[0], <size_t>api)
    return <size_t>api


cdef fill_table(clcore_api *api, size_t platform, find_symbol, int version):
    # A loader exports every call, and crashes on one that is newer than the driver.
    cdef const clcore_entry_point *entry
    cdef void *address
    for index in range(CLCORE_ENTRY_POINT_COUNT):
        entry = &clcore_entry_points[index]
        if entry.since > version:
            address = NULL
        elif find_symbol is None:
            address = (<void ***>platform)[0][entry.slot]
        else:
            address = <void *><size_t>find_symbol(entry.name.decode())
        (<void **>api)[index] = address if address != NULL else entry.stand_in


cdef object failure(cl_int status, str call, str detail=""):
    """The exception for a failed call, logged and ready to raise."""
    if status == CLCORE_MISSING_ENTRY_POINT:
        since = clcore_entry_points[entry_index(call)].since
        error = UnsupportedError(
            f"{call} needs OpenCL {since // 10}.{since % 10}, which this driver does not provide", None, call)
    else:
        code = Status(status)
        kind = OutOfMemoryError if is_out_of_memory(status) else Error
        error = kind(f"{call} failed with {code.name} ({status}): {code.reason} {detail}".strip(), code, call)
    if status != CL_KERNEL_ARG_INFO_NOT_AVAILABLE:  # The caller expects that status, so it is not logged.
        log.logger().error("%s", str(error))  # Logging the error itself would keep its traceback.
    return error


cdef int refuse_fork() except -1:
    if process.forked:
        raise Error(
            "OpenCL was in use before this process was forked, and drivers hang in a forked child; "
            "start processes with multiprocessing.get_context('spawn')")
    return 0


cdef void skip_exit_handlers() noexcept:
    clcore_skip_exit_handlers()


@cython.final
cdef class StartingDriver:
    """A block in which a driver may start up. The program's signal handlers survive it."""

    cdef clcore_signals saved

    def __enter__(self):
        refuse_fork()
        global started
        started = True
        clcore_save_signals(&self.saved)

    def __exit__(self, *exception):
        clcore_restore_signals(&self.saved)


cdef bint started = False


def _after_fork():
    if started:
        process.forked = process.detached = True
        clcore_skip_exit_handlers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
