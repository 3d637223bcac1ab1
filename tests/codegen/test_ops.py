"""Every legal op, dtype and width on the device, against the interpreter and against NumPy."""

import pytest

from clcore import ir
from tests.codegen.running import interpreted, on_device
from tests.ir import cases


@pytest.mark.parametrize("lanes", cases.WIDTHS)
@pytest.mark.parametrize("dtype", ir.DTYPES)
def test_every_op(queue, dtype, lanes):
    chosen = cases.cases(dtype)
    out = cases.outputs(chosen)
    # CPU runtimes vectorize across a group. For vectors too, that only multiplies the time to build.
    local_size = 16 if lanes == 1 else 1
    kernel = cases.table_kernel(dtype, lanes, chosen, local_size)
    launch = kernel, cases.COUNT // lanes, local_size, *cases.inputs(dtype), *out.values()
    got, reference = (
        dict(zip(out, args[5:], strict=True)) for args in (on_device(queue, *launch), interpreted(*launch))
    )
    wrong = []
    for row, (name, result) in enumerate(chosen):
        ulps = cases.tolerance(name, dtype)
        found = got[result][row]
        wrong += cases.report(name, dtype, found, cases.answer(name, dtype, result), ulps) or cases.report(
            name, dtype, found, reference[result][row], ulps
        )
    assert not wrong, "\n".join(wrong)
