"""Build a kernel in op IR, and run it both in the interpreter and on a device."""

import numpy as np

import clcore as cl
from clcore import codegen, ir

build = ir.Builder("scaled_root")
x = build.buffer("x", "float32", readonly=True)
y = build.buffer("y", "float32")
n = build.scalar("n", "int64")
i = build.group_id(0) * 64 + build.local_id(0)
with build.when(i < n):  # and: with build.loop(count) as k; build.barrier()
    y[i] = ir.sqrt(x[i]) * 2
kernel = build.finish()  # immutable, hashable, verified; str() lists its ops
print(codegen.render(kernel))  # OpenCL C; needs no driver; takes an optional target

host, expected, result = np.arange(100, dtype="float32"), np.empty(100, "float32"), np.empty(100, "float32")
ir.interpret(kernel, 128, 64, host, expected, 100)  # the reference, in NumPy
with cl.Context() as context:
    queue, out = cl.Queue(context), cl.Buffer(context, 400)
    cl.compile(context, kernel)(queue, 128, 64, cl.Buffer.from_host(context, host), out, 100)
    queue.read(out, result)
np.testing.assert_allclose(result, expected, rtol=1e-6)
