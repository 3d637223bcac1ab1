"""The ways around NVIDIA's faults. Each must also hold on every other driver."""

import numpy as np
import pytest

import clcore as cl
from clcore.runtime import nvidia
from clcore.runtime.build.source import Source, prepare
from tests.runtime.support import fetch, ints


def test_a_log_that_ignores_line_directives_is_put_right(tmp_path):
    source = prepare("\nfirst_oops\n#line 9\nsecond_oops", tmp_path / "a b.cl", (), {"N": 1}, ())
    first, second = (source.text.split("\n").index(word) + 1 for word in ("first_oops", "second_oops"))
    log = nvidia.with_users_lines(f"<kernel>:{first}:1: error\n<kernel>:{second}:7: error", source)
    assert log == f"{tmp_path / 'a b.cl'}:2:1: error\n{tmp_path / 'a b.cl'}:9:7: error"


def test_only_kernels_without_parameters_get_one():
    for bare in ("kernel void k()", "__kernel __attribute__((vec_type_hint(int4))) void k( void )"):
        changed = nvidia.without_bare_kernels(Source(f"{bare} {{}}", ""))
        assert changed.body.endswith(" k(int clcore_unused) {}")
        assert not nvidia.has_bare_kernel(changed)
    assert not nvidia.has_bare_kernel(
        Source("// for the kernel:\nvoid helper() {} kernel void k(int a) {}", "")
    )


def test_a_kernel_without_parameters_does_not_spoil_its_neighbours(context, queue):
    source = "typedef short small; kernel void idle() {} kernel void put(global int *o, small a) { *o = a; }"
    program, out = cl.Program(context, source), ints(context, [0])
    program.kernel("idle")(queue, 1, 1)
    program.kernel("put")(queue, 1, 1, out, -5)
    assert fetch(queue, out).tolist() == [-5]


def test_migration_behind_a_user_event(context, queue):
    gate, kept = cl.UserEvent(context), ints(context, [7])
    queue.marker(wait_for=[gate])
    queue.migrate(cl.Buffer(context, 4), discard=True)
    queue.migrate(kept)
    gate.complete()
    assert fetch(queue, kept).tolist() == [7]


@pytest.mark.parametrize("blocking", [True, False])
def test_layers_are_copied_through_the_host(context, queue, blocking):
    if not queue.device.image_support:
        pytest.skip("the device has no images")
    image = cl.Image(context, (3, 4), (cl.ChannelOrder.RGBA, cl.ChannelType.UNSIGNED_INT8), layered=True)
    pixels, buffer = np.arange(12, dtype="int32").reshape(3, 4), ints(context, [-1] * 5)
    image.write(queue, pixels)
    for origin, to_image in (((1, 2), False), ((0, 0), True)):
        options = {"to_image": to_image, "blocking": blocking, "after": queue.marker()}
        event = nvidia.copy_through_host(queue, image, origin, (2, 2), buffer, 4, **options)
        assert (event is None) == blocking
    assert fetch(queue, buffer).tolist() == [-1, 6, 7, 10, 11]
    image.read(queue, pixels)
    assert pixels.tolist() == [[6, 7, 2, 3], [10, 11, 6, 7], [8, 9, 10, 11]]
