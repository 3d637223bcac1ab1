import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import fetch, has_svm, ints

KINDS = {
    cl.SvmCapabilities.COARSE_GRAIN_BUFFER: {},
    cl.SvmCapabilities.FINE_GRAIN_BUFFER: {"fine_grain": True},
    cl.SvmCapabilities.ATOMICS: {"atomics": True},
}
CHASE = "kernel void chase(global int *out, global const ulong *link) { out[0] = *(global int *)link[0]; }"


@pytest.fixture(params=KINDS, ids=lambda kind: kind.name)
def make(request, context, device):
    """Makes SVM of one kind. Skips the test if the device lacks that kind, once it has seen it refused."""

    def make(nbytes):
        return cl.SVM(context, nbytes, **KINDS[request.param])

    if has_svm(device, request.param):
        return make
    with pytest.raises(cl.UnsupportedError, match=request.param.name):
        make(4)
    pytest.skip(f"the device has no {request.param.name} SVM")


def test_svm_goes_wherever_a_buffer_goes(queue, twice, make):
    source, target = make(16), make(16)
    queue.fill(source, np.int32(1))
    queue.write(source, np.int32([5, 6]), offset=8)
    twice(queue, 4, None, target, source)
    queue.copy(target, source, source_offset=8, nbytes=4)
    with queue.map(source, np.int32) as array:
        assert array.tolist() == [10, 1, 5, 6]
        array[1] = 7
    assert fetch(queue, source).tolist() == [10, 7, 5, 6]
    queue.fill(make(0), 0)


def test_a_kernel_follows_a_pointer_into_a_listed_block(context, queue, make):
    chase, out, link, block = (
        cl.Program(context, CHASE).kernel("chase"),
        ints(context, [0]),
        make(8),
        make(8),
    )
    queue.write(block, np.int32([1, 42]))
    queue.write(link, np.uint64(block.int_ptr + 4))
    chase(queue, 1, 1, out, link, svm=[block])
    assert fetch(queue, out).tolist() == [42]
    with pytest.raises(TypeError, match="svm must list SVM blocks; it holds a Buffer"):
        chase(queue, 1, 1, out, link, svm=[out])


def test_a_released_block_lasts_while_commands_or_views_need_it(context, queue, twice, make):
    user_event, out = cl.UserEvent(context), ints(context, [0])
    with make(64 << 20) as block:  # Large enough to be unmapped if freed.
        queue.write(block, np.int32(21), offset=0)
        twice(queue, 1, None, out, block, wait_for=[user_event])
    user_event.complete()
    assert fetch(queue, out).tolist() == [42]
    with make(64 << 20) as block, queue.map(block, shape=16) as array:
        view = array[:]
    queue.finish()
    view[:] = 3
    assert view.sum() == 48


def test_wrong_uses_are_explained(context, queue, device, make):
    with pytest.raises(TypeError, match="from a SVM to a Buffer"):
        queue.copy(make(4), cl.Buffer(context, 4))
    with pytest.raises(cl.OutOfMemoryError, match=str(device.max_mem_alloc_size)):
        make(device.max_mem_alloc_size + 1)
