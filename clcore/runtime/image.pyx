"""Images and samplers. Shapes, origins and regions are in NumPy's order: (layer or depth, row, column)."""

cimport cython
from libc.string cimport memset

from clcore.runtime.cl cimport cl_image_desc, cl_image_format, cl_int, cl_ulong
from clcore.runtime.command cimport Command, begin
from clcore.runtime.context cimport Context, as_context, should_try
from clcore.runtime.driver cimport check, failure
from clcore.runtime.handle cimport IMAGE, SAMPLER, Handle, alive, end_use, to_size, wrapper_classes
from clcore.runtime.host cimport HostView, view_host
from clcore.runtime.memory cimport Buffer, Memory, access_flags, is_exhausted
from clcore.runtime.queue cimport Queue
from clcore.runtime.quirks.deferred_frees cimport limit_deferred_frees
from clcore.runtime.transfer cimport host_span

import math
from functools import partial

import numpy as np

from clcore.runtime.enums import (
    AddressingMode,
    ChannelOrder,
    ChannelType,
    FilterMode,
    ImageFormat,
    MemFlags,
    MemObjectType,
)
from clcore.runtime.errors import Error, UnsupportedError
from clcore.runtime.geometry import as_extent, fastest_first, place
from clcore.runtime.info import ImageInfo, SamplerInfo
from clcore.runtime.quirks.image_copies import copy_through_host
from clcore.runtime.status import Status

# For each type of image, the attributes that make up its shape.
cdef dict AXES = {
    MemObjectType.IMAGE1D: ("width",),
    MemObjectType.IMAGE1D_BUFFER: ("width",),
    MemObjectType.IMAGE2D: ("height", "width"),
    MemObjectType.IMAGE3D: ("depth", "height", "width"),
    MemObjectType.IMAGE1D_ARRAY: ("array_size", "width"),
    MemObjectType.IMAGE2D_ARRAY: ("array_size", "height", "width"),
}


@cython.no_gc_clear
cdef class Image(Memory, ImageInfo):
    """Image(context, shape, format, flags=MemFlags.READ_WRITE, *, layered=False)

    A 1-D, 2-D or 3-D image or, with layered=True, an array of images along the first axis.
    """

    cdef readonly tuple shape
    cdef size_t pixel_size
    cdef Buffer buffer_root  # The whole buffer that it lies in, if any, which counts as in use.

    def __cinit__(self):
        self.kind = IMAGE

    def __init__(self, context, shape, format, flags=MemFlags.READ_WRITE, *, bint layered=False):
        extent = as_extent(shape, "shape")
        name = f"IMAGE{len(extent) - 1}D_ARRAY" if layered else f"IMAGE{len(extent)}D"
        if name not in MemObjectType.__members__ or 0 in extent:
            raise ValueError(f"an image{' array' * layered} cannot have shape {extent}")
        create(self, as_context(context), MemObjectType[name], extent, format, access_flags(flags), None)

    @staticmethod
    def from_buffer(Buffer buffer not None, width, format):
        """A 1-D image over a buffer's memory."""
        cdef Image self = Image.__new__(Image)
        extent = (to_size(width, "width"),)
        if not (extent[0] and buffer.nbytes):
            raise ValueError(f"an image cannot have {width} pixels in a buffer of {buffer.nbytes} bytes")
        buffer.mark_aliased()
        create(self, buffer.owner, MemObjectType.IMAGE1D_BUFFER, extent, format, 0, buffer)
        if self.nbytes > buffer.nbytes:  # The driver sees the whole of a pool's block.
            self.close()
            raise ValueError(f"{width} pixels take {self.nbytes} bytes, but the buffer has {buffer.nbytes}")
        self.buffer_root = buffer if buffer.whole is None else buffer.whole
        self.buffer_root.in_use += 1
        self.home_queue, self.is_readonly = buffer.home_queue, buffer.is_readonly
        return self

    def __dealloc__(self):
        self.close()

    cdef int record_use(self, Handle queue) except -1:
        return self.buffer_root.record_use(queue)

    cdef void drop(self) noexcept:
        Handle.drop(self)
        if self.buffer_root is not None:
            end_use(self.buffer_root)
            self.buffer_root = None

    @property
    def _root(self):
        alive(self)
        return <size_t>(self.ptr if self.buffer_root is None else self.buffer_root.ptr)

    cdef int attach(self) except -1:
        Memory.attach(self)
        self.image_type = self.type
        self.shape = tuple([getattr(self, axis) for axis in AXES[self.image_type]])
        self.pixel_size = self.element_size
        self.nbytes = math.prod(self.shape) * self.pixel_size
        return 0

    def write(
        self, Queue queue not None, host, *, origin=None, region=None, bint blocking=True, wait_for=None,
    ):
        """Copy a host array, with a pixel's channels along its last axis, into a region or the whole."""
        return transfer(self, queue, host, True, origin, region, blocking, wait_for)

    def read(
        self, Queue queue not None, host, *, origin=None, region=None, bint blocking=True, wait_for=None,
    ):
        """Copy a region or the whole into a host array, with a pixel's channels along its last axis."""
        return transfer(self, queue, host, False, origin, region, blocking, wait_for)

    def fill(
        self, Queue queue not None, color, *, origin=None, region=None, bint blocking=True, wait_for=None,
    ):
        """Set pixels to a colour of one to four numbers: red, green, blue and alpha."""
        cdef Box box = Box(self, queue, True, origin, region, wait_for)
        family = self.format.type.name.partition("_")[0]
        channels = np.array(color, {"SIGNED": "int32", "UNSIGNED": "uint32"}.get(family, "float32")).ravel()
        if not 1 <= channels.size <= 4:
            raise ValueError(f"a colour has one to four numbers; got {channels.size}")
        if box.nbytes == 0:
            return box.command.skip(blocking)
        packed = channels.tobytes().ljust(16, b"\0")
        cdef cl_int status = 0
        while box.command.tries(status):
            status = self.api.clEnqueueFillImage(
                queue.ptr, self.ptr, <char *>packed, box.origin, box.region,
                box.command.count, box.command.waits, &box.command.event)
        return box.command.end(status, "clEnqueueFillImage", blocking)

    def copy_to(
        self, Queue queue not None, target, *, origin=None, region=None, target_origin=None, offset=None,
        bint blocking=True, wait_for=None,
    ):
        """Copy a region or the whole to `target_origin` of another Image, or to `offset` of a Buffer."""
        cdef Box box = Box(self, queue, False, origin, region, wait_for)
        if isinstance(target, Buffer):
            return copy_with_buffer(self, box, target, False, offset, blocking)
        if not isinstance(target, Image):
            raise TypeError(f"the target must be an Image or a Buffer; got {type(target).__name__}")
        box.command.use(target, "the target", True)
        if target_origin is None and region is None and box.extent != target.shape:
            raise ValueError(f"the source has shape {box.extent} and the target {target.shape}")
        cdef size_t[3] start = fastest_first(place(box.extent, target_origin, target.shape), 0)
        if box.nbytes == 0:
            return box.command.skip(blocking)
        cdef cl_int status = 0
        while box.command.tries(status):
            status = self.api.clEnqueueCopyImage(
                queue.ptr, self.ptr, (<Image>target).ptr, box.origin, start, box.region,
                box.command.count, box.command.waits, &box.command.event)
        return box.command.end(status, "clEnqueueCopyImage", blocking)

    def copy_from(
        self, Queue queue not None, Buffer source not None, *, origin=None, region=None, offset=None,
        bint blocking=True, wait_for=None,
    ):
        """Copy pixels from a Buffer into a region or the whole."""
        box = Box(self, queue, True, origin, region, wait_for)
        return copy_with_buffer(self, box, source, True, offset, blocking)

    cdef str describe(self):
        format = self.format
        return f"{self.type.name} {self.shape} of {format.order.name} {format.type.name}"


wrapper_classes["Image"] = Image


cdef str limit_name(image_type, str axis):
    if axis == "array_size":
        return "image_max_array_size"
    if image_type == MemObjectType.IMAGE1D_BUFFER:
        return "image_max_buffer_size"
    return f"image{3 if image_type == MemObjectType.IMAGE3D else 2}d_max_{axis}"


cdef require_images(Context context):
    if not any([device.image_support for device in context.members]):
        raise UnsupportedError(f"{context.members[0].name} does not support images")


cdef create(Image image, Context owner, image_type, tuple extent, format, cl_ulong flags, Buffer buffer):
    require_images(owner)
    if not (isinstance(format, (tuple, list)) and len(format) == 2):
        raise TypeError(f"format must be an ImageFormat(order, type); got {format!r}")
    order, channel = format
    format = ImageFormat(ChannelOrder(order), ChannelType(channel))
    if format not in owner.image_formats(image_type, flags or MemFlags.READ_WRITE):
        raise UnsupportedError(
            f"{owner.members[0].name} has no {image_type.name} of {format.order.name} {format.type.name}; "
            "see context.image_formats()")
    sizes = dict(zip(AXES[image_type], extent, strict=True))
    for axis, size in sizes.items():
        limit = min([getattr(device, limit_name(image_type, axis)) for device in owner.members])
        if size > limit:  # Some drivers would not say so until the first use.
            raise Error(
                f"the {axis} of an {image_type.name} may be {limit} at most. The shape was {extent}.",
                Status.INVALID_IMAGE_SIZE)
    cdef cl_image_format layout = cl_image_format(order, channel)
    cdef cl_image_desc description
    memset(&description, 0, sizeof(description))
    description.image_type = image_type
    description.image_width = sizes["width"]
    description.image_height = sizes.get("height", 0)
    description.image_depth = sizes.get("depth", 0)
    description.image_array_size = sizes.get("array_size", 0)
    description.buffer = NULL if buffer is None else buffer.ptr
    cdef cl_int status = 0
    cdef int attempts = 0
    if buffer is None:
        flags |= owner.buffer_flags
    cdef void *created = NULL
    limit_deferred_frees(owner.api, owner.ptr)
    while should_try(&attempts, is_exhausted(status), owner):
        alive(owner if buffer is None else buffer)
        created = owner.api.clCreateImage(owner.ptr, flags, &layout, &description, NULL, &status)
    if status:
        raise failure(status, "clCreateImage", f"The shape was {extent}.")
    image.adopt(created, owner)
    image.attach()


@cython.final
@cython.internal
cdef class Box:
    """A command on a region of an image."""

    cdef Command command
    cdef tuple extent
    cdef size_t[3] origin, region
    cdef size_t nbytes

    def __init__(self, Image image, Queue queue, bint writes, origin, region, wait_for):
        self.command = begin(queue, wait_for)
        self.command.use(image, "the image", writes)
        if region is None:
            start = place((0,) * len(image.shape), origin, image.shape)
            region = [size - first for size, first in zip(image.shape, start)]
        self.extent = as_extent(region, "region")
        self.origin = fastest_first(place(self.extent, origin, image.shape), 0)
        self.region = fastest_first(self.extent, 1)
        self.nbytes = math.prod(self.extent) * image.pixel_size


cdef transfer(Image image, Handle queue, host, bint to_device, origin, region, bint blocking, wait_for):
    cdef HostView data = view_host(host, not to_device)
    cdef Box box = Box(image, queue, to_device, origin, region, wait_for)
    cdef Command command = box.command
    cdef cl_int status = 0
    if <size_t>data.view.len != box.nbytes:
        raise ValueError(
            f"the host array has {data.view.len} bytes, and a region of {box.extent} pixels has {box.nbytes}")
    if box.nbytes == 0:
        return command.skip(blocking)
    if to_device:
        command.before_write(data)
    while command.tries(status):
        with nogil:
            if to_device:
                status = image.api.clEnqueueWriteImage(
                    queue.ptr, image.ptr, False, box.origin, box.region, 0, 0, data.view.buf,
                    command.count, command.waits, &command.event)
            else:
                status = image.api.clEnqueueReadImage(
                    queue.ptr, image.ptr, False, box.origin, box.region, 0, 0, data.view.buf,
                    command.count, command.waits, &command.event)
    return command.end(status, "clEnqueueWriteImage" if to_device else "clEnqueueReadImage", blocking, data)


cdef copy_with_buffer(Image image, Box box, Buffer buffer, bint to_image, offset, bint blocking):
    cdef Command command = box.command
    cdef cl_int status = 0
    command.use(buffer, "the buffer", not to_image)
    cdef size_t start = host_span(buffer, box.nbytes, offset, "the image's region")
    if box.nbytes == 0:
        return command.skip(blocking)
    quirks = command.context._quirks
    if image.image_type == MemObjectType.IMAGE1D_ARRAY and quirks.cannot_copy_1d_image_arrays:
        queue, where = command.queue, {"origin": (box.origin[1], box.origin[0]), "region": box.extent}
        if to_image:
            read, write = partial(queue.read, buffer, offset=start), partial(image.write, queue, **where)
        else:
            read, write = partial(image.read, queue, **where), partial(queue.write, buffer, offset=start)
        return copy_through_host(box.nbytes, read, write, blocking, command.skip(False))
    while command.tries(status):
        if to_image:
            status = image.api.clEnqueueCopyBufferToImage(
                command.queue.ptr, buffer.ptr, image.ptr, start, box.origin, box.region,
                command.count, command.waits, &command.event)
        else:
            status = image.api.clEnqueueCopyImageToBuffer(
                command.queue.ptr, image.ptr, buffer.ptr, box.origin, box.region, start,
                command.count, command.waits, &command.event)
    call = "clEnqueueCopyBufferToImage" if to_image else "clEnqueueCopyImageToBuffer"
    return command.end(status, call, blocking)


@cython.no_gc_clear
cdef class Sampler(Handle, SamplerInfo):
    """Sampler(context, *, normalized_coords=False, addressing_mode=CLAMP_TO_EDGE, filter_mode=NEAREST)

    How a kernel reads an image between and beyond its pixels.
    """

    def __cinit__(self):
        self.kind = SAMPLER

    def __init__(
        self, context, *, bint normalized_coords=False, addressing_mode=AddressingMode.CLAMP_TO_EDGE,
        filter_mode=FilterMode.NEAREST,
    ):
        cdef Context owner = as_context(context)
        cdef cl_int status
        require_images(owner)
        alive(owner)
        cdef void *created = owner.api.clCreateSampler(
            owner.ptr, normalized_coords, addressing_mode, filter_mode, &status)
        check(status, "clCreateSampler")
        self.adopt(created, owner)

    cdef str describe(self):
        normalized = ", normalized" * self.normalized_coords
        return f"{self.addressing_mode.name}, {self.filter_mode.name}{normalized}"
