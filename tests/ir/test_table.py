"""The op table: the interpreter gives the documented result for each row."""

import pytest

from clcore import ir
from clcore.ir.table import ELEMENTWISE
from tests.ir import cases


@pytest.mark.parametrize("dtype", ir.DTYPES)
def test_interpreter_agrees_with_numpy(dtype):
    chosen = cases.cases(dtype)
    out = cases.outputs(chosen)
    kernel = cases.table_kernel(dtype, 1, chosen, 16)
    ir.interpret(kernel, cases.COUNT, 16, *cases.inputs(dtype), *out.values())
    wrong = []
    for row, (name, result) in enumerate(chosen):
        expected = cases.answer(name, dtype, result)
        wrong += cases.report(name, dtype, out[result][row], expected, cases.tolerance(name, dtype))
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("dtype", ir.DTYPES)
def test_an_op_refuses_the_dtypes_that_its_row_lacks(dtype):
    build = ir.Builder("k")
    value, condition, exponent = (build.scalar("x", kind) for kind in (dtype, "bool", "int32"))
    for name, row in ELEMENTWISE.items():
        if dtype.kind not in row.c and not name.startswith("logical_"):
            with pytest.raises(ir.VerifyError, match=f"op {name} .*not {dtype}"):
                getattr(ir, name)(*cases.operands(name, value, value, value, condition, exponent))
