"""Images, samplers and pipes."""

import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import fetch, has_pipes, ints

FLOAT4 = cl.ImageFormat(cl.ChannelOrder.RGBA, cl.ChannelType.FLOAT)
BYTE4 = cl.ImageFormat(cl.ChannelOrder.RGBA, cl.ChannelType.UNSIGNED_INT8)
SOURCE = """
kernel void flip(read_only image2d_t source, write_only image2d_t target) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(target, (int2)(get_image_width(target) - 1 - at.x, at.y), read_imagef(source, at));
}
kernel void sample(global float *out, read_only image2d_t source, sampler_t sampler, float2 at) {
    out[0] = read_imagef(source, sampler, at).x;
}
"""
PIPES = """
kernel void produce(write_only pipe int numbers) { int i = get_global_id(0); write_pipe(numbers, &i); }
kernel void consume(read_only pipe int numbers, global int *out) {
    int i;
    if (read_pipe(numbers, &i) == 0) out[get_global_id(0)] = i;
}
"""


@pytest.fixture
def _needs_images(context, device):
    """Skips the test on a device without images, once it has seen them refused."""
    if not device.image_support:
        assert context.image_formats() == []
        for make in (lambda: cl.Image(context, (2, 2), FLOAT4), lambda: cl.Sampler(context)):
            with pytest.raises(cl.UnsupportedError, match="images"):
                make()
        pytest.skip("the device has no images")


def pixels(shape, dtype="f4"):
    return np.arange(np.prod(shape) * 4).astype(dtype).reshape(*shape, 4)


def contents(queue, image, dtype="f4"):
    host = np.empty((*image.shape, 4), dtype)
    image.read(queue, host)
    return host


@pytest.mark.parametrize(
    ("shape", "layered"),
    [((5,), False), ((4, 5), False), ((3, 4, 5), False), ((4, 5), True), ((3, 4, 5), True)],
)
@pytest.mark.usefixtures("_needs_images")
def test_regions_move_as_numpy_slices_do(context, queue, shape, layered):
    expected, ones, region = pixels(shape), (1,) * len(shape), (2,) * len(shape)
    inner, corner = (slice(1, 3),) * len(shape), (slice(0, 2),) * len(shape)
    image, other = (cl.Image(context, shape, FLOAT4, layered=layered) for _ in range(2))
    assert (image.shape, image.format, image.nbytes, image.width) == (shape, FLOAT4, expected.nbytes, 5)
    image.write(queue, expected)
    image.write(queue, -pixels(region), origin=ones, region=region, blocking=False).wait()
    expected[inner] = -pixels(region)
    np.testing.assert_array_equal(contents(queue, image), expected)

    other.fill(queue, (1, 2, 3, 4))
    image.copy_to(queue, other, origin=ones, region=region)
    copied = np.broadcast_to(np.float32([1, 2, 3, 4]), expected.shape).copy()
    copied[corner] = expected[inner]
    np.testing.assert_array_equal(contents(queue, other), copied)

    buffer = cl.Buffer(context, image.nbytes)
    image.copy_to(queue, buffer)
    other.copy_from(queue, buffer)
    np.testing.assert_array_equal(fetch(queue, buffer, "f4"), expected.ravel())
    np.testing.assert_array_equal(contents(queue, other), expected)


@pytest.mark.usefixtures("_needs_images")
def test_integer_pixels_and_an_image_over_a_buffer(context, queue):
    image = cl.Image(context, (1, 2), BYTE4)
    image.fill(queue, (1, 2, 3, 255))
    image.fill(queue, 9, region=(0, 1))
    assert contents(queue, image, "u1").tolist() == [[[1, 2, 3, 255]] * 2]
    over = cl.Image.from_buffer(cl.Buffer.from_host(context, pixels((8,), "u1")), 8, BYTE4)
    np.testing.assert_array_equal(contents(queue, over, "u1"), pixels((8,), "u1"))
    assert "IMAGE1D_BUFFER (8,) of RGBA UNSIGNED_INT8" in repr(over)


@pytest.mark.usefixtures("_needs_images")
def test_kernels_take_images_and_samplers(context, queue):
    program, host, out = cl.Program(context, SOURCE), pixels((3, 4)), cl.Buffer(context, 4)
    flip, sample = program.kernel("flip"), program.kernel("sample")
    source = cl.Image(context, (3, 4), FLOAT4, cl.MemFlags.READ_ONLY)
    target = cl.Image(context, (3, 4), FLOAT4, cl.MemFlags.WRITE_ONLY)
    source.write(queue, host)
    flip(queue, (4, 3), None, source, target)
    np.testing.assert_array_equal(contents(queue, target), host[:, ::-1])
    assert [each.readonly for each in flip.parameters] == [True, False]

    repeating = {"normalized_coords": True, "addressing_mode": cl.AddressingMode.REPEAT}
    for options, at, expected in [
        ({}, (9.5, 1.5), host[1, 3, 0]),
        ({"filter_mode": cl.FilterMode.LINEAR}, (1.0, 0.5), host[0, :2, 0].mean()),
        (repeating, (1.375, 0.5), host[1, 1, 0]),
    ]:
        sample(queue, 1, 1, out, source, cl.Sampler(context, **options), at)
        assert fetch(queue, out, "f4")[0] == pytest.approx(expected, abs=0.05)

    for arguments, message in [
        ((out, out, cl.Sampler(context)), "'source' is read_only image2d_t, and takes an Image; got Buffer"),
        ((out, cl.Image(context, 4, FLOAT4), cl.Sampler(context)), "image2d_t; got an IMAGE1D"),
        ((out, source, None), "'sampler' is sampler_t, and takes a Sampler; got NoneType"),
        ((source, source, None), "'out' .* got Image"),
    ]:
        with pytest.raises(TypeError, match=message):
            sample(queue, 1, 1, *arguments, (0, 0))


@pytest.mark.usefixtures("_needs_images")
def test_each_axis_may_reach_the_devices_limit_and_no_further(context, device):
    for limit, axis, shape, layered in [
        (device.image2d_max_width, "width", lambda n: (n,), False),
        (device.image2d_max_width, "width", lambda n: (1, n), False),
        (device.image2d_max_height, "height", lambda n: (n, 1), False),
        (device.image3d_max_depth, "depth", lambda n: (n, 2, 2), False),
        (device.image3d_max_width, "width", lambda n: (2, 2, n), False),
        (device.image_max_array_size, "array_size", lambda n: (n, 2), True),
    ]:
        assert cl.Image(context, shape(limit), BYTE4, layered=layered).shape == shape(limit)
        with pytest.raises(cl.Error, match=f"{axis} .* may be {limit} at most") as caught:
            cl.Image(context, shape(limit + 1), BYTE4, layered=layered)
        assert caught.value.status == cl.Status.INVALID_IMAGE_SIZE


@pytest.mark.usefixtures("_needs_images")
def test_an_image_over_a_pooled_buffer_waits_for_the_blocks_last_owner(context, queue):
    pool, other, user_event = cl.Pool(queue), cl.Queue(context), cl.UserEvent(context)
    queue.fill(pool.allocate(16), np.uint8(1), blocking=False, wait_for=[user_event])
    buffer, host = pool.allocate(16), np.zeros((4, 4), np.uint8)
    image = cl.Image.from_buffer(buffer, 4, BYTE4)
    assert image._root == buffer._root
    written = image.write(other, host + 2, blocking=False)
    other.flush()
    user_event.complete()
    written.wait()
    image.read(queue, host)
    assert (host == 2).all()


@pytest.mark.usefixtures("_needs_images")
def test_a_wrong_image_or_region_is_explained(context, queue):
    image = cl.Image(context, (2, 3), FLOAT4)
    assert FLOAT4 in context.image_formats()
    for misuse, error, message in [
        (lambda: cl.Image(context, (0, 3), FLOAT4), ValueError, r"shape \(0, 3\)"),
        (lambda: cl.Image(context, (1, 1, 1, 1), FLOAT4), ValueError, "shape"),
        (
            lambda: cl.Image(context, (2, 2), (cl.ChannelOrder.RGB, FLOAT4.type)),
            cl.UnsupportedError,
            "RGB FLOAT",
        ),
        (lambda: cl.Image(context, (1, 2**24), FLOAT4), cl.Error, r"shape was \(1, 16777216\)"),
        (lambda: cl.Image(context, (2, 2), "RGBA"), TypeError, "must be an ImageFormat"),
        (lambda: cl.Image.from_buffer(cl.Buffer(context, 0), 1, FLOAT4), ValueError, "of 0 bytes"),
        (lambda: cl.Image.from_buffer(cl.Pool(queue).allocate(16), 2, FLOAT4), ValueError, "take 32 bytes"),
        (lambda: image.write(queue, pixels((2, 2))), ValueError, r"64 bytes, .* \(2, 3\) pixels has 96"),
        (lambda: image.fill(queue, 0, origin=(1, 1), region=(2, 2)), ValueError, "does not fit"),
        (lambda: image.fill(queue, range(5)), ValueError, "got 5"),
        (
            lambda: image.copy_to(queue, cl.Image(context, (3, 3), FLOAT4)),
            ValueError,
            r"\(2, 3\) .* \(3, 3\)",
        ),
        (lambda: image.copy_to(queue, cl.Buffer(context, 8)), ValueError, "96 bytes and the buffer 8"),
        (lambda: queue.fill(image, 0), TypeError, "got Image"),
    ]:
        with pytest.raises(error, match=message):
            misuse()


def test_a_pipe_carries_packets_between_kernels(context, queue, device):
    if not has_pipes(device):
        with pytest.raises(cl.UnsupportedError, match="pipes"):
            cl.Pipe(context, 4, 16)
        pytest.skip("the device has no pipes")
    program = cl.Program(context, PIPES, options="-cl-std=CL2.0")
    pipe, out = cl.Pipe(context, 4, 16), ints(context, [-1] * 16)
    assert (pipe.packet_size, pipe.max_packets) == (4, 16)
    program.kernel("produce")(queue, 16, None, pipe)
    program.kernel("consume")(queue, 16, None, pipe, out)
    assert sorted(fetch(queue, out)) == list(range(16))
    with pytest.raises(TypeError, match="takes a Pipe; got Buffer"):
        program.kernel("produce")(queue, 16, None, out)
    with pytest.raises(ValueError, match="0 packets"):
        cl.Pipe(context, 4, 0)
