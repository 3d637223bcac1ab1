"""The checks of the binding: transfers, mapping, launches, events, images and shared virtual memory."""

from __future__ import annotations

import threading
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clcore as cl
from clcore.check.comparing import Check, WrongResult, compare, require, sample
from clcore.runtime.info import all_info

COUNT = 1_000_003
TRIPLE = """
kernel void triple(global uint *x, uint plus) { x[get_global_id(0)] = 3 * x[get_global_id(0)] + plus; }
"""
ARGUMENTS = """
typedef struct { char small; long large; } pair;
kernel void arguments(global long *out, char a, ushort b, int c, long d, float e, int4 f, pair g,
                      constant int *h) {
    long all[] = {a, b, c, d, 4 * e, f.x, f.w, g.small, g.large, h[1]};
    out[get_global_id(0)] = all[get_global_id(0)];
}
"""
GRID = """
kernel void grid(global int *out) {
    int x = get_global_id(0), y = get_global_id(1), z = get_global_id(2);
    out[(z * 40 + y) * 70 + x] = (z * 40 + y) * 70 + x;
}
"""
MIRROR = """
kernel void mirror(global uint *x, local uint *tile) {
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
}
"""
FLIP = """
kernel void flip(read_only image2d_t source, sampler_t sampler, write_only image2d_t target) {
    int x = get_global_id(0), y = get_global_id(1);
    float4 pixel = read_imagef(source, sampler, (int2)(x, y));
    write_imagef(target, (int2)(get_image_width(target) - 1 - x, y), pixel);
}
"""


def built(queue: cl.Queue, source: str) -> cl.Kernel:
    program = cl.Program(queue.context, source)
    return program.kernel(program.kernel_names[0])


def fetch(queue: cl.Queue, memory: cl.Buffer | cl.SVM, dtype: str = "uint32") -> NDArray[Any]:
    host = np.zeros(memory.nbytes // np.dtype(dtype).itemsize, dtype)
    queue.read(memory, host)
    return host


def _uploaded(queue: cl.Queue, count: int = COUNT) -> tuple[NDArray[Any], cl.Buffer]:
    host = sample(count, "uint32")
    return host, cl.Buffer.from_host(queue.context, host)


def _round_trip(count: int, queue: cl.Queue) -> None:
    host, buffer = sample(count, "uint8"), cl.Buffer(queue.context, count)
    queue.write(buffer, host)
    compare(fetch(queue, buffer, "uint8"), host)


def _pinned(queue: cl.Queue) -> None:
    host, buffer = _uploaded(queue)
    pinned = cl.pinned_empty(queue.context, COUNT, "uint32")
    queue.read(buffer, pinned, blocking=False).wait()
    pinned += 1
    queue.write(buffer, pinned, blocking=False)
    compare(fetch(queue, buffer), host + 1)


def _copy_and_fill(queue: cl.Queue) -> None:
    (host, source), target = _uploaded(queue), cl.Buffer(queue.context, 4 * COUNT)
    queue.fill(target, np.uint32(7))
    queue.copy(source, target, source_offset=12, target_offset=4, nbytes=4 * (COUNT - 3))
    compare(fetch(queue, target), np.concatenate([[7], host[3:], [7, 7]]))


def _rectangles(queue: cl.Queue) -> None:
    host, part = sample((37, 101, 67), "int16"), np.zeros((11, 53, 29), "int16")
    buffer = cl.Buffer.from_host(queue.context, host)
    queue.read_rect(buffer, part, host.shape, (3, 5, 7))
    queue.write_rect(buffer, part, host.shape, (20, 1, 2))
    host[20:31, 1:54, 2:31] = host[3:14, 5:58, 7:36]
    compare(fetch(queue, buffer, "int16"), host.ravel())


def _sub_buffer(queue: cl.Queue) -> None:
    (host, buffer), start = _uploaded(queue), queue.device.mem_base_addr_align // 8
    built(queue, TRIPLE)(queue, 1009, None, buffer.sub_buffer(4 * start, 4 * 1009), 1)
    host[start : start + 1009] = 3 * host[start : start + 1009] + 1
    compare(fetch(queue, buffer), host)


def _mapped(queue: cl.Queue, memory: cl.Buffer | cl.SVM | None = None) -> None:
    """The host and a kernel take turns, and each must see what the other wrote."""
    host, triple = sample(COUNT, "uint32"), built(queue, TRIPLE)
    memory = cl.Buffer(queue.context, host.nbytes) if memory is None else memory
    with queue.map(memory, "uint32", mode="w") as array:
        array[:] = host
    triple(queue, COUNT, None, memory, 1)
    with queue.map(memory, "uint32", offset=12) as array:
        compare(array, 3 * host[3:] + 1)
        array[:] = host[3:]
    triple(queue, COUNT, None, memory, 2)
    compare(fetch(queue, memory)[3:], 3 * host[3:] + 2)


def _svm(kind: str, queue: cl.Queue) -> None:
    capabilities = all_info(queue.device).get("svm_capabilities", 0)
    require(capabilities & cl.SvmCapabilities[f"{kind.upper()}_GRAIN_BUFFER"], f"{kind}-grained SVM")
    _mapped(queue, cl.SVM(queue.context, 4 * COUNT, fine_grain=kind == "fine"))


def _arguments(queue: cl.Queue) -> None:
    out = cl.Buffer.from_host(queue.context, np.zeros(10, "int64"))
    table = cl.Buffer.from_host(queue.context, np.array([8, 9], "int32"))
    scalars, vector = (-3, 65_000, -70_000, -(1 << 40)), np.array([4, 5, 6, 7], "int32")
    pair = np.array((-5, 1 << 50), np.dtype("int8, int64", align=True))[()]
    built(queue, ARGUMENTS)(queue, 10, None, out, *scalars, 2.75, vector, pair, table)
    compare(fetch(queue, out, "int64"), [*scalars, 11, 4, 7, -5, 1 << 50, 9])


def _grid(queue: cl.Queue) -> None:
    expected = np.zeros((9, 40, 70), "int32")
    out = cl.Buffer.from_host(queue.context, expected)
    built(queue, GRID)(queue, (67, 37, 5), None, out, offset=(3, 2, 1))
    expected[1:6, 2:39, 3:] = np.arange(expected.size).reshape(expected.shape)[1:6, 2:39, 3:]
    compare(fetch(queue, out, "int32"), expected.ravel())


def _local_memory(queue: cl.Queue) -> None:
    mirror = built(queue, MIRROR)
    group = min(mirror.limits().work_group_size, queue.device.max_work_item_sizes[0], 256)
    host, buffer = _uploaded(queue, 1009 * group)
    mirror(queue, host.size, group, buffer, cl.LocalMemory(4 * group))
    compare(fetch(queue, buffer), host.reshape(-1, group)[:, ::-1].ravel())


def _recording(queue: cl.Queue) -> None:
    (host, buffer), recording = _uploaded(queue), cl.Recording(queue)
    recording.launch(built(queue, TRIPLE), COUNT, None, buffer, cl.Placeholder("plus", 1))
    recording.replay()
    recording.replay(plus=2)
    compare(fetch(queue, buffer), 9 * host + 5)


def _binary(queue: cl.Queue) -> None:
    (host, buffer), program = _uploaded(queue), cl.Program(queue.context, TRIPLE)
    triple = cl.Program.from_binaries(queue.context, program.binaries).kernel("triple")
    triple.declare(program.kernel("triple").parameters)(queue, COUNT, None, buffer, 1)
    compare(fetch(queue, buffer), 3 * host + 1)


def _ordered(out_of_order: bool, queue: cl.Queue) -> None:
    """Launches on two queues wait for each other, and the first for a user event."""
    if out_of_order:
        properties = queue.device.queue_on_host_properties
        require(cl.QueueProperties.OUT_OF_ORDER_EXEC_MODE_ENABLE in properties, "out-of-order queues")
    (host, buffer), triple = _uploaded(queue), built(queue, TRIPLE)
    queues = [cl.Queue(queue.context, out_of_order=out_of_order) for _ in range(2)]
    start = cl.UserEvent(queue.context)
    last: cl.Event = start
    for step in range(6):
        last = triple(queues[step % 2], COUNT, None, buffer, step, wait_for=last, event=True)
        queues[step % 2].flush()
        host = 3 * host + step
    if last.done:
        raise WrongResult("a launch ended before the event that it waits for")
    start.complete()
    last.wait()
    compare(fetch(queue, buffer), host)


def _callback(queue: cl.Queue) -> None:
    called = threading.Event()
    queue.fill(cl.Buffer(queue.context, COUNT), 0, blocking=False).on_complete(lambda _: called.set())
    queue.finish()
    if not called.wait(10):
        raise WrongResult("an event's callback was not called")


def _timestamps(queue: cl.Queue) -> None:
    (host, buffer), timed = _uploaded(queue), cl.Queue(queue.context, profiling=True)
    event = built(queue, TRIPLE)(timed, COUNT, None, buffer, 1, event=True)
    event.wait()
    compare(fetch(queue, buffer), 3 * host + 1)
    if not event.start_ns <= event.end_ns > 0:
        raise WrongResult(f"a launch ran from {event.start_ns} ns to {event.end_ns} ns")


def _images(queue: cl.Queue) -> None:
    require(queue.device.image_support, "images")
    host, format = sample((211, 307, 4), "float32"), (cl.ChannelOrder.RGBA, cl.ChannelType.FLOAT)
    source, target = (cl.Image(queue.context, (211, 307), format) for _ in range(2))
    source.write(queue, host)
    built(queue, FLIP)(queue, (307, 211), None, source, cl.Sampler(queue.context), target)
    found = np.zeros_like(host)
    target.read(queue, found)
    compare(found, host[:, ::-1])


CHECKS = [
    Check("transfers", "a few bytes", partial(_round_trip, 13)),
    Check("transfers", "many megabytes", partial(_round_trip, 70_000_027)),
    Check("transfers", "pinned memory", _pinned),
    Check("transfers", "copy and fill", _copy_and_fill),
    Check("transfers", "rectangles", _rectangles),
    Check("mapping", "a buffer", _mapped),
    Check("launches", "each kind of argument", _arguments),
    Check("launches", "three axes with offsets", _grid),
    Check("launches", "local memory", _local_memory),
    Check("launches", "a sub-buffer", _sub_buffer),
    Check("launches", "a recording", _recording),
    Check("launches", "a program from its binary", _binary),
    Check("events", "two queues", partial(_ordered, False)),
    Check("events", "out-of-order queues", partial(_ordered, True)),
    Check("events", "a callback", _callback),
    Check("events", "timestamps", _timestamps),
    Check("images", "read, sample and write", _images),
    Check("svm", "coarse-grained", partial(_svm, "coarse")),
    Check("svm", "fine-grained", partial(_svm, "fine")),
]
