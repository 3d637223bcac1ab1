"""Contexts, which own everything else."""

from cpython.object cimport PyObject
from cpython.ref cimport _Py_REFCNT
from libc.stdint cimport intptr_t

from clcore.runtime.cl cimport (
    CL_CONTEXT_PLATFORM, CL_MEM_ALLOC_HOST_PTR, cl_device_id, cl_image_format, cl_int, cl_uint,
)
from clcore.runtime.device cimport Device
from clcore.runtime.driver cimport check
from clcore.runtime.handle cimport CONTEXT, POOL, alive, wrapper_classes
from clcore.runtime.quirks.deferred_frees cimport flush_deferred_frees, limit_deferred_frees
from clcore.runtime.sync.keepalive cimport release_finished

import gc
from weakref import WeakValueDictionary

import numpy as np

from clcore.runtime.device_selection import choose_device, default_device
from clcore.runtime.driver import StartingDriver
from clcore.runtime.enums import ChannelOrder, ChannelType, DeviceType, ImageFormat, MemFlags, MemObjectType
from clcore.runtime.info import ContextInfo

# The first wrapper of each context, which owns the objects that are wrapped from that context's handles.
cdef object wrappers = WeakValueDictionary()


cdef class Context(Handle, ContextInfo):
    """Context(devices=None)

    Holds the buffers, programs and queues of one device or a list of them. `devices` may also be a
    string such as CLCORE_DEVICE takes. Releasing a context releases everything made from it.
    """

    def __cinit__(self):
        self.kind = CONTEXT
        self.kept = {}

    def __init__(self, devices=None):
        members = chosen_devices(devices)
        release_finished()
        cdef Handle platform = members[0].platform
        limit_deferred_frees(platform.api, NULL)
        cdef intptr_t[3] properties = [CL_CONTEXT_PLATFORM, <intptr_t>platform.ptr, 0]
        packed = pack_handles(members)
        cdef const cl_device_id *handles = <const cl_device_id *><char *>packed
        cdef cl_uint count = len(members)
        cdef cl_int status
        cdef void *created
        with StartingDriver():
            created = platform.api.clCreateContext(properties, count, handles, NULL, NULL, &status)
        check(status, "clCreateContext")
        self.api = platform.api
        self.members = members
        self.adopt(created, None)
        self.attach()

    cdef int attach(self) except -1:
        self.context_ptr = self.ptr
        if self.members is None:
            self.members = tuple(ContextInfo.devices.__get__(self))
        self.max_alloc = min([device._max_buffer_size for device in self.members])
        self._quirks = self.members[0].platform._quirks
        if self.members[0].type & DeviceType.CPU:
            # With this flag the memory is allocated at once, where a failure is reported.
            self.buffer_flags = CL_MEM_ALLOC_HOST_PTR if self._quirks.aborts_on_late_allocation else 0
        elif all([device._shares_memory for device in self.members]):
            # Without it an integrated GPU may take memory that the host reaches only through a second copy.
            self.buffer_flags = CL_MEM_ALLOC_HOST_PTR
        first = wrappers.get(<size_t>self.ptr)
        if first is None or first.released:
            wrappers[<size_t>self.ptr] = self
        return 0

    @classmethod
    def _wrapping(cls, address):
        first = wrappers.get(address)
        return cls.from_int_ptr(address) if first is None or first.released else first

    @property
    def devices(self):
        """The context's devices, as a tuple."""
        alive(self)
        return self.members

    def release(self):
        """Free the context now, with everything that was made from it."""
        Handle.release(self)
        self.kept.clear()
        release_finished()

    def image_formats(self, type=MemObjectType.IMAGE2D, flags=MemFlags.READ_WRITE):
        """The formats that an Image of this type and these flags can have."""
        cdef cl_uint count = 0
        if not any([device.image_support for device in self.devices]):
            return []
        alive(self)
        check(self.api.clGetSupportedImageFormats(self.ptr, flags, type, 0, NULL, &count),
              "clGetSupportedImageFormats")
        found = bytearray(count * sizeof(cl_image_format))
        if count:
            check(self.api.clGetSupportedImageFormats(
                self.ptr, flags, type, count, <cl_image_format *><char *>found, NULL),
                "clGetSupportedImageFormats")
        pairs = np.frombuffer(found, np.uint32).reshape(-1, 2).tolist()
        return [ImageFormat(ChannelOrder(order), ChannelType(channel)) for order, channel in pairs]

    def _kept(self, key):
        """What _keep() stored under this key, or None."""
        alive(self)
        value = self.kept.get(key)
        return None if isinstance(value, Handle) and value.released else value

    def _keep(self, key, value):
        """Hold a value for as long as the context lives. Only a kernel may refer to the context."""
        alive(self)
        if isinstance(value, Handle):
            (<Handle>value).owner = None  # A cycle would delay the release of both.
        self.kept[key] = value

    def _kept_kernels(self):
        handles = [value for value in self.kept.values() if isinstance(value, Handle)]
        return len({id(handle) for handle in handles if not handle.released})

    cdef str describe(self):
        return "on " + ", ".join([repr(device.name) for device in self.members])


wrapper_classes["Context"] = Context


cdef tuple chosen_devices(devices):
    if devices is None:
        return (default_device(),)
    if isinstance(devices, str):
        return (choose_device(devices),)
    members = tuple(dict.fromkeys(devices)) if isinstance(devices, (list, tuple)) else (devices,)
    if not members:
        raise ValueError("Context() needs at least one device; got an empty list")
    for device in members:
        if not isinstance(device, Device):
            raise TypeError(
                f"Context() takes a Device, a list of them or a name; got {type(device).__name__}")
        if device.platform != members[0].platform:
            raise ValueError(f"a context's devices must share a platform; got {members[0]!r} and {device!r}")
    return members


cdef Context as_context(value):
    if not isinstance(value, Context):
        raise TypeError(f"context must be a Context; got {type(value).__name__}")
    alive(<Context>value)
    return value


cdef list children_of(Handle context, Kind kind):
    cdef list found = []
    cdef PyObject *child = NULL if context is None else context.newest_child
    while child != NULL:
        if (<Handle>child).kind == kind and _Py_REFCNT(child) > 0:  # At 0 it is being destroyed.
            found.append(<object>child)
        child = (<Handle>child).older
    return found


cdef int reclaim(Handle user) except -1:
    """Free the memory that only caches and garbage hold, in a context or in an object's context."""
    cdef Handle context = user if user is None or user.kind == CONTEXT else user.owner
    gc.collect()
    for pool in children_of(context, POOL):
        pool._reclaim()
    release_finished()
    return 0 if context is None else flush_deferred_frees(context.api)


cdef bytes pack_handles(handles):
    """The handles as a C array."""
    return np.array([handle.int_ptr for handle in handles], np.uintp).tobytes()
