"""Run a kernel of your own OpenCL C: y += a * x."""

import numpy as np

import clcore as cl

SOURCE = """
kernel void axpy(global float *y, global const float *x, float a) {
    size_t i = get_global_id(0);
    y[i] += a * x[i];
}"""

assert cl.is_available()  # False, never an exception, where there is no driver
with cl.Context() as context:  # or Context(device), Context([devices]); see cl.devices()
    queue = cl.Queue(context, profiling=True)
    x = cl.Buffer.from_host(context, np.arange(8, dtype="float32"))
    y = cl.Buffer(context, x.nbytes)
    queue.fill(y, np.float32(1))
    axpy = cl.Program(context, SOURCE).kernel("axpy")  # also Program.from_file(context, path)
    axpy(queue, 8, None, y, x, 2)  # 2 becomes a float, since the kernel says so; no event is made
    event = axpy(queue, (8,), (4,), y, x, 0.5, event=True)
    result = np.empty(8, "float32")
    queue.read(y, result)  # and queue.write(buffer, host), queue.copy(source, target)
    print(result, event.duration_ns)
assert not any(cl.stats().live.values())  # stats() also counts .launches and .builds
