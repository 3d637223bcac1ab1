import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import fetch

BOXES = [
    ((10,), (3,), (4,)),
    ((6, 7), (1, 2), (3, 4)),
    ((4, 5, 6), (1, 2, 1), (2, 3, 4)),
    ((6, 7), (6, 0), (0, 7)),
]


def numbered(shape):
    return np.arange(np.prod(shape), dtype=np.int16).reshape(shape)


def box(origin, region):
    return tuple(slice(start, start + size) for start, size in zip(origin, region, strict=True))


@pytest.mark.parametrize(("shape", "origin", "region"), BOXES)
def test_boxes_move_as_numpy_slices_do(context, queue, shape, origin, region):
    whole, where, corner = numbered(shape), box(origin, region), box([0] * len(shape), region)
    source, target = cl.Buffer.from_host(context, whole), cl.Buffer.from_host(context, 0 * whole)

    result, expected = np.zeros_like(whole), np.zeros_like(whole)
    queue.read_rect(source, result[corner], shape, origin)
    expected[corner] = whole[where]
    np.testing.assert_array_equal(result, expected)

    queue.copy_rect(
        source, target, region, np.int16, source_shape=shape, target_shape=shape, source_origin=origin
    )
    np.testing.assert_array_equal(fetch(queue, target, np.int16), expected.ravel())

    queue.write_rect(source, (-whole)[corner], shape, origin, blocking=False).wait()
    whole[where] = -whole[corner]
    np.testing.assert_array_equal(fetch(queue, source, np.int16), whole.ravel())


@pytest.mark.parametrize(
    ("host", "shape", "origin", "message"),
    [
        (numbered((2, 2)), (4, 4), (3, 0), r"\(2, 2\) at \(3, 0\) does not fit in shape \(4, 4\)"),
        (numbered((2, 2)), (5, 4), None, "takes 40 bytes, but the buffer has 32"),
        (numbered((2, 2)), (16,), None, "axes"),
        (numbered((2, 2)), (4, 4), (-1, 0), "negative"),
        (numbered((2, 4))[:, ::2], (4, 4), None, "contiguous rows"),
        (numbered((2, 2))[::-1], (4, 4), None, "in order"),
        (np.broadcast_to(numbered(2), (2, 2)), (4, 4), None, "evenly spaced"),
    ],
)
def test_a_box_that_cannot_be_moved_is_explained(context, queue, host, shape, origin, message):
    with pytest.raises(ValueError, match=message):
        queue.write_rect(cl.Buffer(context, 32), host, shape, origin)
