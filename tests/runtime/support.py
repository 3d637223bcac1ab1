"""Kernels and small helpers that the runtime's tests share."""

import ctypes
import os
import signal
import time

import numpy as np

import clcore as cl

KERNELS = """
kernel void add(global int *total, int amount) { total[get_global_id(0)] += amount; }

kernel void twice(global int *target, global const int *source) {
    target[get_global_id(0)] = 2 * source[get_global_id(0)];
}

kernel void spin(global uint *state, ulong turns) {
    uint x = state[0];
    for (ulong turn = 0; turn < turns; turn++) x = (x ^ (x >> 7)) * 1664525u + 1013904223u;
    state[0] = x;
}
"""

# What every script in a new process starts with.
PRELUDE = """
import faulthandler, os, signal, sys, threading, time
import numpy as np
import clcore as cl
from tests.runtime.support import KERNELS, ctrl_c, fetch, ints, turns_for
context = cl.Context()
queue = cl.Queue(context)
program = cl.Program(context, KERNELS)
add, spin = program.kernel("add"), program.kernel("spin")
"""

# For scripts that are indented as it is: interrupted(wait) gives the seconds from Ctrl-C to the wait's end.
INTERRUPTING = """
        def interrupted(wait):
            sent = []
            timer = threading.Timer(0.05, lambda: (sent.append(time.monotonic()), ctrl_c()))
            timer.start()
            try:
                wait()
            except KeyboardInterrupt:
                return time.monotonic() - sent[0]
            raise AssertionError(f"{wait} ended by itself")

        signal.signal(signal.SIGINT, signal.default_int_handler)
"""


def ctrl_c():
    if os.name == "nt":  # There os.kill() ends the process. A real Ctrl-C also arrives on another thread.
        signal.raise_signal(signal.SIGINT)
    else:
        os.kill(os.getpid(), signal.SIGINT)


def ints(context, values):
    return cl.Buffer.from_host(context, np.array(values, np.int32))


def fetch(queue, memory, dtype=np.int32):
    host = np.empty(memory.nbytes // np.dtype(dtype).itemsize, dtype)
    queue.read(memory, host)
    return host


def turns_for(queue, spin, seconds):
    """The count with which the kernel `spin` runs for at least about this long."""
    state, turns, quickest = ints(queue.context, [1]), 100_000, float("inf")
    with cl.Queue(queue.context, profiling=True) as timed:
        for _ in range(20):  # They are short, so that one escapes the other users of the device.
            quickest = min(quickest, spin(timed, 1, 1, state, turns, event=True).duration_ns)
    return int(turns * seconds * 1e9 / quickest)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def has_svm(device, capability=cl.SvmCapabilities.COARSE_GRAIN_BUFFER):
    return device._api_version >= (2, 0) and capability in device.svm_capabilities


def has_pipes(device):
    return device._api_version >= (2, 0) and device.max_pipe_args > 0


def has_out_of_order(device):
    return cl.QueueProperties.OUT_OF_ORDER_EXEC_MODE_ENABLE in device.queue_on_host_properties


def set_quirks(monkeypatch=None, **flags):
    """Change the default platform's quirks for later contexts. A new process needs no monkeypatch."""
    platform = cl.default_device().platform
    (monkeypatch.setattr if monkeypatch else setattr)(platform, "_quirks", platform._quirks._replace(**flags))


def dispatch_table(handle):
    """The addresses of a driver's own entry points, which every handle points to."""
    return ctypes.POINTER(ctypes.c_size_t).from_address(handle.int_ptr)
