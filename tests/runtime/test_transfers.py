"""Write, read, copy, fill and migrate."""

import weakref
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clcore as cl
from tests.runtime.seeded import seeded
from tests.runtime.support import eventually, fetch, ints


@pytest.mark.parametrize("blocking", [True, False])
def test_write_copy_fill_and_read_agree_with_numpy(context, queue, blocking):
    data = np.arange(100, dtype=np.int32)
    first, second, result = cl.Buffer(context, 400), cl.Buffer(context, 400), np.empty(100, np.int32)
    events = [
        queue.write(first, data, blocking=blocking),
        queue.copy(first, second, blocking=blocking),
        queue.fill(second, np.int32(-1), offset=40, nbytes=80, blocking=blocking),
        queue.write(second, data[:2], offset=392, blocking=blocking),
        queue.copy(first, second, source_offset=360, target_offset=200, blocking=blocking),
        queue.read(second, result, blocking=blocking),
    ]
    if blocking:
        assert events == [None] * 6
    else:
        cl.wait(events)
    expected = data.copy()
    expected[10:30], expected[98:], expected[50:60] = -1, data[:2], data[90:]
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    "host",
    [
        b"four",
        bytearray(b"ab"),
        np.float64(2.5),
        np.array(7, np.int16),
        np.arange(6).reshape(2, 3),
        np.array([1.5, -2], ml_dtypes.bfloat16),
        np.array(["2020-01-02"], "datetime64[D]"),
        np.ones(2, [("a", "u1"), ("b", "f4")]),
    ],
    ids=repr,
)
def test_any_contiguous_host_data_can_be_sent(context, queue, host):
    expected = host.tobytes() if hasattr(host, "tobytes") else bytes(host)
    buffer, result = cl.Buffer(context, len(expected)), bytearray(len(expected))
    queue.write(buffer, host)
    queue.read(buffer, result)
    assert result == expected == fetch(queue, cl.Buffer.from_host(context, host), np.uint8).tobytes()


@pytest.mark.parametrize(
    "pattern", [0, b"ab", np.uint8(3), np.float64(0.1), np.arange(32, dtype="f4")], ids=str
)
def test_a_pattern_repeats_through_the_buffer(context, queue, pattern):
    buffer = ints(context, range(64))
    queue.fill(buffer, pattern)
    unit = b"\0" if isinstance(pattern, int) else bytes(memoryview(pattern))
    assert fetch(queue, buffer, np.uint8).tobytes() == unit * (256 // len(unit))


FOUR = np.zeros(4, np.int32)
REFUSALS = [
    (lambda q, b: q.write(b, FOUR[:3]), ValueError, "has 12 bytes and the buffer 16"),
    (lambda q, b: q.read(b, np.zeros(5, np.int32)), ValueError, "has 20 bytes and the buffer 16"),
    (
        lambda q, b: q.write(b, FOUR, offset=4),
        ValueError,
        "16 bytes at offset 4 do not fit in a buffer of 16",
    ),
    (lambda q, b: q.write(b, FOUR[:1], offset=-4), ValueError, "offset must not be negative"),
    (lambda q, b: q.write(b, FOUR[:1], offset=2**64), OverflowError, "offset"),
    (lambda q, b: q.write(b, FOUR[:1], offset=4.0), TypeError, "offset must be an integer; got float"),
    (lambda q, b: q.write(b, np.zeros(8, np.int32)[::2]), ValueError, r"shape \(4,\) and strides \(8,\)"),
    (lambda q, b: q.write(b, FOUR.reshape(2, 2).T), ValueError, "C order"),
    (lambda q, b: q.read(b, bytes(16)), ValueError, "read-only"),
    (lambda q, b: q.write(b, [0, 0, 0, 0]), TypeError, "got list"),
    (lambda q, b: q.write(b, np.array([1, 2], object)), TypeError, "Python objects"),
    (lambda q, b: q.write(FOUR, b), TypeError, "must be a Buffer or SVM; got ndarray"),
    (lambda q, b: q.copy(ints(q.context, [9]), b), ValueError, "source has 4 bytes and the target 16"),
    (lambda q, b: q.copy(b, b, target_offset=4, nbytes=8), ValueError, "overlaps"),
    (lambda q, b: q.copy(ints(q.context, [9]), b, nbytes=8), ValueError, "do not fit in a source of 4"),
    (
        lambda q, b: q.copy(ints(cl.Context(q.device), FOUR), b),
        ValueError,
        "source belongs to another context",
    ),
    (lambda q, b: q.fill(b, 1), TypeError, r"has no size.*np.float32\(1\)"),
    (lambda q, b: q.fill(b, b"abc"), ValueError, "got 3"),
    (lambda q, b: q.fill(b, np.int64(0), offset=4), ValueError, "8 bytes cannot fill 12 bytes at offset 4"),
    (lambda q, b: q.fill(b, 0, wait_for=[None]), TypeError, "event=True"),
    (lambda q, b: q.migrate([b, FOUR]), TypeError, "got ndarray"),
]


def test_a_wrong_transfer_is_explained_and_moves_nothing(context, queue):
    buffer = ints(context, [1, 2, 3, 4])
    for misuse, error, message in REFUSALS:
        with pytest.raises(error, match=message):
            misuse(queue, buffer)
    assert fetch(queue, buffer).tolist() == [1, 2, 3, 4]


def test_empty_work_does_nothing_and_can_be_waited_for(context, queue, add):
    nothing, buffer = np.zeros((3, 0), np.float32), ints(context, [7])
    empty = cl.Buffer.from_host(context, nothing)
    assert empty.nbytes == cl.Buffer(context, 0).nbytes == buffer.sub_buffer(0, 0).nbytes == 0
    user_event = cl.UserEvent(context)
    events = [
        queue.write(empty, nothing, blocking=False, wait_for=[user_event]),
        queue.read(buffer, nothing, offset=4, blocking=False),
        queue.copy(empty, empty, blocking=False),
        queue.copy(buffer, buffer, nbytes=0, blocking=False),
        queue.fill(empty, np.int32(1), blocking=False),
        queue.migrate(empty),
        add(queue, 0, None, buffer, 1, event=True),
        add(queue, (4, 0), (2, 2), empty, 1, event=True),
    ]
    assert not any(event.done for event in events)
    user_event.complete()
    cl.wait(events)
    assert fetch(queue, buffer).tolist() == [7]
    assert queue.map(empty, np.float32).array.shape == (0,)


def test_the_queue_holds_a_temporary_host_array_until_the_copy_is_over(context, queue):
    user_event, buffer, host = cl.UserEvent(context), cl.Buffer(context, 8 << 20), np.arange(2**20)
    watcher = weakref.ref(host)
    queue.write(buffer, host, blocking=False, wait_for=[user_event]).release()  # Waiting here would deadlock.
    del host
    assert watcher() is not None
    user_event.complete()
    queue.finish()
    assert watcher() is None
    np.testing.assert_array_equal(fetch(queue, buffer, np.int64), np.arange(2**20))


def test_a_buffer_over_host_memory_holds_it_until_the_driver_lets_go(context, queue, twice):
    host, target, user_event = (
        np.arange(2**18, dtype=np.int32),
        cl.Buffer(context, 2**20),
        cl.UserEvent(context),
    )
    watcher = weakref.ref(host)
    twice(
        queue, host.size, None, target, cl.Buffer.from_host(context, host, copy=False), wait_for=[user_event]
    )
    del host
    user_event.complete()
    np.testing.assert_array_equal(fetch(queue, target), 2 * np.arange(2**18))
    target.release()
    eventually(lambda: queue.finish() or watcher() is None)


def test_flags_are_checked(context):
    assert cl.MemFlags.READ_ONLY in cl.Buffer(context, 4, cl.MemFlags.READ_ONLY).flags
    with pytest.raises(ValueError, match="from_host"):
        cl.Buffer(context, 4, cl.MemFlags.USE_HOST_PTR)
    with pytest.raises(ValueError, match="read-only"):
        cl.Buffer.from_host(context, b"four", copy=False)
    with pytest.raises(ValueError, match="nbytes must not be negative"):
        cl.Buffer(context, -1)
    with pytest.raises(TypeError, match="size before the flags"):
        cl.Buffer(context, cl.MemFlags.READ_WRITE, 4)


def test_nothing_writes_to_a_read_only_host_array(context, queue):
    host, other, row = bytes(range(16)), ints(context, [0] * 4), np.zeros(4, np.int32)
    whole = cl.Buffer.from_host(context, host, cl.MemFlags.READ_ONLY, copy=False)
    boxes = {"source_shape": 4, "target_shape": 4}
    for write in [
        lambda buffer: queue.write(buffer, row),
        lambda buffer: queue.fill(buffer, 0),
        lambda buffer: queue.copy(other, buffer),
        lambda buffer: queue.map(buffer),
        lambda buffer: queue.write_rect(buffer, row, 4),
        lambda buffer: queue.copy_rect(other, buffer, 4, np.int32, **boxes),
        lambda buffer: cl.Recording(queue).fill(buffer, 0),
        lambda buffer: cl.Recording(queue).copy(other, buffer),
    ]:
        for buffer in (whole, whole.sub_buffer(0)):
            with pytest.raises(ValueError, match="read-only host array"):
                write(buffer)
    queue.copy(whole, other)
    with queue.map(whole, mode="r") as array:
        assert array.tobytes() == fetch(queue, other).tobytes() == bytes(range(16))


def test_migration_keeps_the_contents(context, queue):
    first, second = ints(context, [1, 2]), ints(context, [3])
    queue.migrate([first, second], to_host=True).wait()
    assert queue.migrate(first).command_type == cl.CommandType.MIGRATE_MEM_OBJECTS
    assert fetch(queue, first).tolist() + fetch(queue, second).tolist() == [1, 2, 3]


def test_a_sub_buffer_may_be_dropped_with_work_in_flight(context, queue):
    host = np.arange(2, dtype=np.int32)
    for turn in range(1000):
        whole = cl.Buffer(context, 256)
        queue.fill(whole, np.int32(turn), blocking=False)
        queue.write(whole.sub_buffer(0, 8), host, blocking=False)
        if turn % 3 == 0:
            assert fetch(queue, whole)[:3].tolist() == [0, 1, turn]


def test_a_sub_buffer_shares_memory_and_outlives_the_whole(context, queue, add, device):
    step = device.mem_base_addr_align // 32
    whole = ints(context, np.zeros(4 * step))
    part = whole.sub_buffer(4 * step)
    add(queue, 2, None, part.sub_buffer(4 * step, 8), 5)
    assert np.flatnonzero(fetch(queue, whole)).tolist() == [2 * step, 2 * step + 1]
    with pytest.raises(ValueError, match="overlaps"):
        queue.copy(whole, part, source_offset=4 * step + 4, nbytes=8)
    whole.release()
    assert fetch(queue, part.sub_buffer(4 * step, 12)).tolist() == [5, 5, 0]


def test_a_sub_buffer_must_be_aligned_and_must_fit(context, device):
    whole = ints(context, range(8))
    with pytest.raises(ValueError, match=f"alignment, {device.mem_base_addr_align // 8} bytes; got 4"):
        whole.sub_buffer(4, 12)
    with pytest.raises(ValueError, match="33 bytes at offset 0 does not fit in 32"):
        whole.sub_buffer(0, 33)


sizes = st.none() | st.integers(0, 40) | st.sampled_from([-1, 2**63 - 1, 2**63, 2**64 + 4])


@settings(seeded, max_examples=300)
@given(st.sampled_from(["write", "read", "copy", "overlap", "fill"]), sizes, sizes, st.integers(0, 40))
def test_a_range_moves_exactly_its_bytes_or_nothing(context, queue, kind, start, other_start, size):
    contents = np.arange(32, dtype=np.uint8)
    buffer, expected = cl.Buffer.from_host(context, contents), contents.copy()
    host, at, other_at = np.full(size, 200, np.uint8), start or 0, other_start or 0
    is_valid = 0 <= at <= 32 - size
    if kind in ("write", "read"):
        is_valid &= start is not None or size == 32
        move, incoming = (lambda: getattr(queue, kind)(buffer, host, offset=start)), host.copy()
    elif kind == "fill":
        is_valid &= at % 2 == size % 2 == 0
        move, incoming = (lambda: queue.fill(buffer, b"\xc8\xc8", offset=start, nbytes=size)), host
    else:
        source = buffer if kind == "overlap" else cl.Buffer.from_host(context, contents)
        is_valid &= 0 <= other_at <= 32 - size and (kind == "copy" or abs(at - other_at) >= size)
        where = {"source_offset": other_start, "target_offset": start, "nbytes": size}
        move, incoming = (lambda: queue.copy(source, buffer, **where)), contents[other_at : other_at + size]
    if not is_valid:
        with pytest.raises((ValueError, OverflowError)):
            move()
        assert (host == 200).all()
    elif move() or kind == "read":
        np.testing.assert_array_equal(host, contents[at : at + size])
    else:
        expected[at : at + size] = incoming
    np.testing.assert_array_equal(fetch(queue, buffer, np.uint8), expected)


@pytest.mark.parametrize("ending", ["none", "completes", "fails"])
@pytest.mark.parametrize("is_rect", [False, True])
def test_a_write_sends_what_an_earlier_read_leaves_in_the_array(context, queue, program, ending, is_rect):
    spin, user_event, other = program.kernel("spin"), cl.UserEvent(context), cl.Queue(context)
    source, host = ints(context, [1, 2, 3, 4]), np.zeros((2, 2), np.int32)
    targets = {queue: ints(context, [0] * 4), other: ints(context, [0] * 4)}
    spin(queue, 1, 1, ints(context, [1]), 2_000_000, wait_for=[] if ending == "none" else [user_event])
    read = queue.read(source, host, blocking=False)
    for each, target in targets.items():
        write = partial(each.write_rect, shape=(2, 2)) if is_rect else each.write
        write(target, host, blocking=False, wait_for=None if each is queue else [read])
    user_event.fail() if ending == "fails" else user_event.complete()
    for each, target in targets.items():
        if ending == "fails":
            with pytest.raises(cl.Error, match="skipped"):
                each.finish()
        else:
            assert fetch(each, target).tolist() == [1, 2, 3, 4]
