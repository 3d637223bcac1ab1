"""Softmax as a NumPy user writes it, which becomes one kernel."""

import numpy as np

import clcore.array as xp

x = xp.asarray(np.random.default_rng(0).random((512, 1024), "float32"))
e = xp.exp(x - xp.max(x, axis=1, keepdims=True))
p = e / xp.sum(e, axis=1, keepdims=True)  # nothing has run yet
print(xp.explain(p))  # the kernels it will take, their schedules and source
xp.evaluate(p)  # one launch; does not wait
xp.synchronize()
print(np.asarray(p).sum(axis=1))  # looking at a value evaluates it, so neither call is required
