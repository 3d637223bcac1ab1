"""Elementwise work joins the passes of a transform. The plans run in the interpreter, beside NumPy."""

import numpy as np
import pytest

import clcore.array as xp
from clcore.schedule.kernels.fft import factoring
from clcore.schedule.planning import schedule
from clcore.schedule.plans import Plan
from tests.array.test_fft import assert_close, signal
from tests.schedule.reference import interpret_plan
from tests.schedule.test_table import graph_of  # noqa: F401

INPUTS = {
    "z": signal((2, 3, 36)),
    "x": signal((2, 3, 36), "float32"),
    "w": signal(600, "float32"),
    "h": signal((2, 1, 36))[::-1],
    "i": np.arange(72, dtype="int16").reshape(3, 24) % 7,
}

FUSED = [
    "np.fft.fft(z * w[:36])",
    "np.fft.ifft(np.fft.fft(z) * h, norm='ortho')",
    "abs(np.fft.fft(x[:, ::-1, 1:9])) ** 2",
    "np.fft.fft(z.T * w[:3, None], axis=0).astype('complex128')",
    "np.fft.fft(np.broadcast_to(w[:7], (5, 7)) + 1, 12, norm='forward') * w[:5, None]",
    "np.fft.fft(z + h, 20) - 1",
    "abs(np.fft.fft2(z * h)) + x",
    "np.fft.ifft(w[:530] * w[1:531], 540) * w[:540]",
    "np.fft.fft(z[..., :11] * w[:11]) * h[..., :11]",
    "np.fft.ifft(z * h, 11, axis=1) + 1",
    "abs(np.fft.rfft(x * w[:36])) ** 2",
    "np.fft.rfft(i.astype('float32')[:, 1:], 40) * h[0, 0, :21]",
    "np.fft.rfft(x * w[:36], 10, axis=1) * h",
    "np.fft.ihfft(x[..., :21] * 2) * h[..., :11]",
    "np.fft.irfft(np.fft.rfft(x) * h[..., :19]) * x",
    "np.fft.irfft(z * h, axis=1) + w[:36]",
    "np.fft.irfft(z[..., :5] * 2, 36) - x",
    "np.fft.hfft(z * h, 15) * w[:15]",
    "np.fft.irfft(w[:541] + 1j * w[1:542]) + 1",
    "np.fft.fft(np.sin(x) * np.cos(x) + np.tanh(x) * np.exp(-x * x))",
    "np.sin(y := abs(np.fft.fft(z)) / 8) * np.cos(y) + np.tanh(y) * np.exp(-y)",
]
# One map untangles a long or a prime real transform, or stores a value that is also read elsewhere.
WITH_A_MAP = [
    "abs(np.fft.rfft(w * w, 1080))",
    "abs(np.fft.rfft(x[..., :22] * 2))",
    "(y := np.fft.fft(z * h)) * y[..., ::-1]",
    "(y := z * h) + np.fft.fft(y)",
]


@pytest.mark.device_only
@pytest.mark.parametrize("program", FUSED + WITH_A_MAP)
@pytest.mark.parametrize(
    ("graph_of", "is_large"),
    [("gpu", True), *[pytest.param(name, False, marks=pytest.mark.thorough) for name in ("cpu", "gpu")]],
    indirect=["graph_of"],
)
def test_elementwise_work_takes_no_launch(program, is_large, graph_of, monkeypatch):  # noqa: F811
    monkeypatch.setattr(factoring, "SMALL_ON_GPU", 1 if is_large else 1 << 18)
    arrays = {name: xp.asarray(value) for name, value in INPUTS.items()}
    machine, graph, *leaves = graph_of(lambda: eval(program, {"np": xp, **arrays}))
    plan = Plan(graph, machine)
    schedule(plan)
    passes = sum(len(node.attribute.passes) for node in graph.nodes if node.op == "fft")
    assert len(plan.launches) == passes + (program in WITH_A_MAP)
    found = interpret_plan(plan, *leaves)[graph.outputs[0]]
    wide = {name: value.astype(np.result_type(value, "float64")) for name, value in INPUTS.items()}
    expected = eval(program, {"np": np, **wide})
    assert_close(found.reshape(expected.shape).astype("complex64"), expected, 8)
