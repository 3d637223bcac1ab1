"""The launch: sizes, buffers, errors, and what it must not do."""

import sys

import numpy as np
import pytest

import clcore as cl
from tests.runtime.support import fetch, ints

SOURCE = """
kernel void shape(global ulong *facts) {
    for (int axis = 0; axis < 3; axis++) {
        facts[axis] = get_global_size(axis);
        facts[3 + axis] = get_local_size(axis);
        facts[6 + axis] = get_global_offset(axis);
    }
}

kernel void is_null(global int *answer, constant int *maybe) { answer[0] = maybe == 0; }

kernel void mirror(global int *data, local int *first, local int *second) {
    size_t i = get_local_id(0);
    first[i] = data[i];
    second[i] = 100;
    barrier(CLK_LOCAL_MEM_FENCE);
    data[i] = first[get_local_size(0) - 1 - i] + second[0];
}

__attribute__((reqd_work_group_size(4, 1, 1))) kernel void fussy(void) {}

kernel void many(global int *total, MANY) { total[0] = SUM; }
"""
NAMES = [f"a{at}" for at in range(100)]


@pytest.fixture
def own(context):
    terms = [f"{at} * {name}" for at, name in enumerate(NAMES)]
    defines = {"MANY": ", ".join(f"int {name}" for name in NAMES), "SUM": " + ".join(terms)}
    return cl.Program(context, SOURCE, defines=defines)


@pytest.mark.parametrize(
    ("total", "group", "offset", "expected"),
    [
        (np.int64(6), 2, None, [6, 1, 1, 2, 1, 1, 0, 0, 0]),
        ([4, 2, 6], (2, 1, 3), (7, 8, np.uint8(9)), [4, 2, 6, 2, 1, 3, 7, 8, 9]),
    ],
)
def test_the_kernel_sees_the_sizes_and_the_offset(context, queue, own, total, group, offset, expected):
    facts = cl.Buffer(context, 72)
    assert own.kernel("shape")(queue, total, group, facts, offset=offset) is None
    assert fetch(queue, facts, np.uint64).tolist() == expected


def test_none_and_an_empty_buffer_are_null_pointers(context, queue, own):
    answer = ints(context, [-1])
    for maybe, expected in ((None, 1), (ints(context, [0]), 0), (cl.Buffer(context, 0), 1)):
        own.kernel("is_null")(queue, 1, 1, answer, maybe)
        assert fetch(queue, answer).tolist() == [expected]


def test_local_memory_is_given_by_size_and_must_fit(context, queue, own, device):
    mirror, data, room = own.kernel("mirror"), ints(context, range(4)), device.local_mem_size
    mirror(queue, 4, 4, data, cl.LocalMemory(16), cl.LocalMemory(16))
    assert fetch(queue, data).tolist() == [103, 102, 101, 100]
    with pytest.raises(
        ValueError, match=f"'second' brings local memory to {room + 16} bytes; the limit is {room}"
    ):
        mirror(queue, 4, 4, data, cl.LocalMemory(16), cl.LocalMemory(room))
    with pytest.raises(TypeError, match=r"'first' is local int \*, and takes LocalMemory"):
        mirror(queue, 4, 4, data, data, data)


def test_a_kernels_own_local_arrays_count_towards_the_limit(context, queue, device):
    source = """
    #define KERNEL(name, size) kernel void name(global int *at, local char *given) { \\
        local char own[size]; own[at[0]] = 1; given[at[0]] = 2; barrier(CLK_LOCAL_MEM_FENCE); \\
        at[0] = own[at[1]] + given[at[1]]; }
    KERNEL(half_full, ROOM / 2) KERNEL(overfull, ROOM * 8)
    """
    room, data = device.local_mem_size, ints(context, [0, 0])
    for name, given in (("overfull", 4), ("half_full", room)):
        with pytest.raises((cl.Error, ValueError), match=r"(?i)local|shared"):  # A GPU's build fails.
            cl.Program(context, source, defines={"ROOM": room}).kernel(name)(
                queue, 1, 1, data, cl.LocalMemory(given)
            )
    assert fetch(queue, data).tolist() == [0, 0]


def test_a_hundred_arguments(context, queue, own):
    total = ints(context, [0])
    own.kernel("many")(queue, 1, 1, total, *range(100))
    assert fetch(queue, total).tolist() == [sum(at * at for at in range(100))]


def test_a_wrong_group_size_is_explained(queue, own):
    with pytest.raises(
        cl.Error, match=r"fussy\(\) over \(8,\) in groups of \(2,\); it needs groups of \(4, 1"
    ):
        own.kernel("fussy")(queue, 8, 2)


def test_a_wrong_launch_names_kernel_and_parameter_and_runs_nothing(context, queue, add):
    total, elsewhere, released = ints(context, [0]), cl.Context(queue.device), ints(context, [0])
    released.release()
    first = r"add\(\) argument 1 'total'"
    launches = cl.stats().launches
    for arguments, error, message in [
        ((queue, 1, None, total), TypeError, r"add\(global int \*total, int amount\) takes 2 .* got 1"),
        ((queue, 1, None, total, 1, 2), TypeError, "got 3"),
        ((queue, 1, None, np.zeros((2, 2), "f4"), 1), TypeError, f"{first}.*ndarray.*from_host"),
        ((queue, 1, None, np.zeros(2, "f4"), 1), TypeError, f"{first}.*ndarray"),
        ((queue, 1, None, total.int_ptr, 1), TypeError, f"{first}.*got int"),
        ((queue, 1, None, queue, 1), TypeError, f"{first}.*got Queue"),
        ((queue, 1, None, released, 1), cl.ReleasedError, first),
        ((queue, 1, None, ints(elsewhere, [0]), 1), ValueError, f"{first} belongs to another context"),
        ((queue, 1, None, total, total), TypeError, r"add\(\) argument 2 'amount' is int; got Buffer"),
        ((cl.Queue(elsewhere), 1, None, total, 1), ValueError, r"queue given to add\(\) belongs to another"),
        ((context, 1, None, total, 1), TypeError, r"add\(\) takes a Queue first; got Context"),
        ((queue, -1, None, total, 1), ValueError, r"add\(\): the global size must not be negative"),
        ((queue, 1.0, None, total, 1), TypeError, "the global size must be an integer; got float"),
        ((queue, 2**64, None, total, 1), OverflowError, "the global size"),
        ((queue, (2**32, 2**32), None, total, 1), OverflowError, r"2\*\*63 items"),
        ((queue, (1, 1, 1, 1), None, total, 1), ValueError, "1, 2 or 3 axes; got 4"),
        ((queue, (), None, total, 1), ValueError, "1, 2 or 3 axes; got 0"),
        ((queue, (1, 1), 1, total, 1), ValueError, "differ in their axes"),
        ((queue, 1, 0, total, 1), ValueError, "local size must be positive"),
    ]:
        with pytest.raises(error, match=message):
            add(*arguments)
    assert cl.stats().launches == launches
    assert fetch(queue, total).tolist() == [0]


def test_a_launch_runs_no_python_code_and_does_not_wait(context, queue, add):
    total, user_event, calls = ints(context, [0]), cl.UserEvent(context), []
    queue.marker(wait_for=[user_event])
    amount, pooled = np.int16(2), cl.Pool(queue).allocate(4)
    sys.setprofile(lambda frame, what, _: what == "call" and calls.append(frame.f_code.co_name))
    try:
        add(queue, 1, None, total, 1)
        add(queue, (1,), (1,), pooled, amount, offset=(0,))
        event = add(queue, 1, None, total, amount, wait_for=[user_event], event=True)
    finally:
        sys.setprofile(None)
    assert calls == []
    assert not event.done
    user_event.complete()
    assert fetch(queue, total).tolist() == [3]


class Supplier:
    """Stands for an array, whose buffer exists only for the launch."""

    def __init__(self, make):
        self.make, self.asked = make, []

    def _kernel_argument(self, queue, writes):
        self.asked.append((queue, writes))
        return self.make()


def test_an_object_can_supply_the_buffer(context, queue, twice):
    result = ints(context, [0])
    target, source = Supplier(lambda: result), Supplier(lambda: ints(context, [21]))
    twice(queue, 1, None, target, source)
    assert fetch(queue, result).tolist() == [42]
    assert (target.asked, source.asked) == ([(queue, True)], [(queue, False)])
    with pytest.raises(ZeroDivisionError):
        twice(queue, 1, None, source, Supplier(lambda: 1 // 0))
    with pytest.raises(TypeError, match="a recording takes Buffers; got Supplier"):
        cl.Recording(queue).launch(twice, 1, None, target, source)


def test_a_buffer_released_while_later_arguments_are_converted_is_still_used(context, queue, twice):
    target = ints(context, [0])
    alias = cl.Buffer.from_int_ptr(target.int_ptr)
    twice(queue, 1, None, target, Supplier(lambda: target.release() or ints(context, [4])))
    assert fetch(queue, alias).tolist() == [8]


def test_sub_group_size(add, device):
    if not device.summary.has_sub_groups:
        with pytest.raises(cl.UnsupportedError, match="sub-groups"):
            add.sub_group_size(64)
        pytest.skip("the device has no sub-groups")
    assert add.sub_group_size(64) >= 1
