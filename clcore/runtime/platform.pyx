"""Platforms: one for each driver."""

from clcore.runtime.cl cimport clcore_api
from clcore.runtime.handle cimport PLATFORM

import re
from importlib import import_module

from clcore.runtime.info import PlatformInfo


cdef class Platform(Handle, PlatformInfo):
    """A driver. It lasts as long as the process, so release() does nothing."""

    def __cinit__(self):
        self.kind = PLATFORM
        self.permanent = True

    @staticmethod
    def _open(size_t address, size_t table):
        cdef Platform self = Platform.__new__(Platform)
        self.api = <const clcore_api *>table
        self.adopt(<void *>address, None)
        return self

    @classmethod
    def from_int_ptr(cls, value, retain=True):
        for platform in import_module("clcore.runtime.device_selection").platforms():
            if platform.int_ptr == value:
                return platform
        raise ValueError(f"{value!r} is not the handle of a platform that clcore has loaded")

    @property
    def devices(self):
        return tuple(import_module("clcore.runtime.device_selection").devices(platform=self))

    @property
    def _is_pocl(self):
        return self.name == "Portable Computing Language"

    @property
    def _is_nvidia(self):
        return self.name == "NVIDIA CUDA"

    @property
    def _is_old_pocl(self):
        """PoCL before 7 aborts where later versions report a failure."""
        match = self._is_pocl and re.search(r"pocl (\d+)", self.version, re.IGNORECASE)
        return bool(match) and int(match[1]) < 7

    cdef str describe(self):
        return repr(self.name)
