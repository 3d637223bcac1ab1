"""Devices and sub-devices."""

from libc.stdint cimport intptr_t

from clcore.runtime.cl cimport (
    CL_DEVICE_NOT_FOUND, CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN, CL_DEVICE_PARTITION_BY_COUNTS,
    CL_DEVICE_PARTITION_EQUALLY, cl_device_id, cl_int, cl_uint, cl_ulong,
)
from clcore.runtime.driver cimport check
from clcore.runtime.handle cimport DEVICE, alive, counters, to_size, wrapper_classes

import numpy as np

from clcore.runtime.enums import DeviceType
from clcore.runtime.errors import UnsupportedError
from clcore.runtime.info import DeviceInfo

cdef cl_ulong ALL_TYPES = 0xFFFFFFFF


cdef class Device(Handle, DeviceInfo):
    """A GPU, a CPU or a part of one. Only a sub-device can be released."""

    def __cinit__(self):
        self.kind = DEVICE

    @staticmethod
    def _list(Handle platform):
        cdef cl_uint count = 0
        cdef cl_int status = platform.api.clGetDeviceIDs(platform.ptr, ALL_TYPES, 0, NULL, &count)
        if status == CL_DEVICE_NOT_FOUND or (status == 0 and count == 0):
            return []
        check(status, "clGetDeviceIDs")
        found = bytearray(count * sizeof(void *))
        status = platform.api.clGetDeviceIDs(
            platform.ptr, ALL_TYPES, count, <cl_device_id *><char *>found, NULL)
        check(status, "clGetDeviceIDs")
        return wrap_devices(found, platform, True)

    cdef int attach(self) except -1:
        if self.parent_device is None:
            self.permanent = True
            counters.live[<int>DEVICE] -= 1
            self.drop()  # This has no effect on a whole device, but it balances the retain.
        return 0

    @property
    def summary(self):
        """What a kernel generator needs to know of this device, as plain data."""
        alive(self)
        if self.known_summary is None:
            from clcore.runtime.info.summary import summarize
            self.known_summary = summarize(self)
        return self.known_summary

    def partition(self, *, equally=None, counts=None, affinity=None):
        """Split into sub-devices: of `equally` compute units each, of given `counts`, or by `affinity`."""
        if (equally is not None) + (counts is not None) + (affinity is not None) != 1:
            raise TypeError("partition() takes exactly one of equally, counts and affinity")
        if equally is not None:
            units = [to_size(equally, "equally")]
            scheme, way = [CL_DEVICE_PARTITION_EQUALLY, *units, 0], "equally"
        elif counts is not None:
            units = [to_size(each, "each count") for each in counts]
            scheme, way = [CL_DEVICE_PARTITION_BY_COUNTS, *units, 0, 0], "by counts"
        else:
            units, domain = [1], to_size(affinity, "affinity")
            scheme, way = [CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN, domain, 0], "by affinity"
        if scheme[0] not in self.partition_properties:
            raise UnsupportedError(f"{self.name} cannot be split into sub-devices {way}")
        if not units or 0 in units or sum(units) > self.max_compute_units:
            raise ValueError(f"{self.name} has {self.max_compute_units} compute units; asked for {units}")
        packed = np.array(scheme, np.intp).tobytes()
        cdef const intptr_t *properties = <const intptr_t *><char *>packed
        cdef cl_uint count = 0
        check(self.api.clCreateSubDevices(self.ptr, properties, 0, NULL, &count), "clCreateSubDevices")
        found = bytearray(count * sizeof(void *))
        check(self.api.clCreateSubDevices(self.ptr, properties, count, <cl_device_id *><char *>found, NULL),
              "clCreateSubDevices")
        return wrap_devices(found, self, False)

    def timestamps(self):
        """The device's clock and the host's at one moment, in nanoseconds."""
        cdef cl_ulong device_time, host_time
        if self._api_version < (2, 1) or not self.platform.host_timer_resolution:
            raise UnsupportedError(f"{self.name} has no device and host timer")
        check(self.api.clGetDeviceAndHostTimer(self.ptr, &device_time, &host_time), "clGetDeviceAndHostTimer")
        return device_time, host_time

    cdef str describe(self):
        kind = "GPU" if self.type & DeviceType.GPU else "CPU" if self.type & DeviceType.CPU else "accelerator"
        return f"{self.name!r}, {kind} of {self.platform.name!r}"


wrapper_classes["Device"] = Device


cdef list wrap_devices(bytearray handles, Handle source, bint permanent):
    cdef Device device
    devices = []
    for address in memoryview(handles).cast("N"):
        device = Device.__new__(Device)
        device.api = source.api
        device.permanent = permanent
        device.adopt(<void *><size_t>address, None)
        devices.append(device)
    return devices
