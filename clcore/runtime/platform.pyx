"""Platforms, one for each driver. They are all opened at the first use of OpenCL."""

from clcore.runtime.cl cimport clcore_api
from clcore.runtime.driver cimport refuse_fork
from clcore.runtime.handle cimport PLATFORM, Handle, wrapper_classes

import os
import threading

from clcore.runtime import log
from clcore.runtime.device import Device
from clcore.runtime.driver import StartingDriver, open_platform
from clcore.runtime.errors import Error
from clcore.runtime.info import PlatformInfo
from clcore.runtime.quirks import quirks_of

cdef object lock = threading.Lock()
cdef tuple opened = None


cdef class Platform(Handle, PlatformInfo):
    """A driver. It lasts as long as the process, so release() does nothing."""

    cdef readonly tuple devices
    cdef object quirks

    def __cinit__(self):
        self.kind = PLATFORM
        self.permanent = True

    @staticmethod
    def _open_all():
        """The platforms that CLCORE_PLATFORMS admits, and a line for each place that was searched."""
        global opened
        if opened is None:
            refuse_fork()  # In a child that was forked during the search, the lock stays held for ever.
            with lock:
                opened = opened or search()
        return opened

    @classmethod
    def from_int_ptr(cls, value, retain=True):
        """The platform with this handle."""
        for platform in Platform._open_all()[0]:
            if platform.int_ptr == value:
                return platform
        raise ValueError(f"{value!r} is not the handle of a platform that clcore has loaded")

    @property
    def _quirks(self):
        """Setting this affects later contexts. An entry point that a workaround has replaced stays so."""
        return self.quirks

    @_quirks.setter
    def _quirks(self, quirks):
        self.quirks = quirks
        if quirks.frees_synchronize:
            from clcore.runtime.quirks import deferred_frees
            deferred_frees.install(self)
        if quirks.frees_failed_events:
            from clcore.runtime.quirks import failed_events
            failed_events.install(self)

    @property
    def _search_text(self):
        """What CLCORE_PLATFORMS and CLCORE_DEVICE are matched against."""
        return f"{self.name} {self.vendor} {self.version}".lower()

    cdef str describe(self):
        return repr(self.name)


wrapper_classes["Platform"] = Platform


cdef tuple search():
    from clcore.runtime.discovery import find_platforms
    cdef Platform platform
    platforms, searched = [], []
    setting = os.environ.get("CLCORE_PLATFORMS")
    wanted = [part.strip() for part in (setting or "").lower().split(",") if part.strip()]
    if setting is not None and not wanted:
        return (), ["nowhere: an empty CLCORE_PLATFORMS disables OpenCL"]
    with StartingDriver():
        for number, (address, find_symbol) in enumerate(dict(find_platforms(searched)).items()):
            try:
                platform = Platform.__new__(Platform)
                platform.api = <const clcore_api *><size_t>open_platform(address, find_symbol)
                platform.adopt(<void *><size_t>address, None)
                text = platform._search_text
                if not wanted or any([int(p) == number if p.isdecimal() else p in text for p in wanted]):
                    platform.devices = tuple(Device._list(platform))
                    platform._quirks = quirks_of(platform.name, platform.version)
                    platforms.append(platform)
                else:
                    searched.append(f"{platform.name}: left out by CLCORE_PLATFORMS={setting}")
            except Error as error:  # One broken driver must not hide the others.
                searched.append(f"platform {number}: {error}")
    for line in searched:
        log.debug("device", "searched %s", line)
    return tuple(platforms), searched
