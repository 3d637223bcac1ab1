"""The op IR: write a kernel in Python, check it, and run it in NumPy. docs/ir.md teaches it."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from clcore.ir.builder import Builder
from clcore.ir.dtypes import DTYPES, DType, as_dtype
from clcore.ir.fragments import fragment_layout
from clcore.ir.functions import (
    apply,
    assume,
    devectorize,
    elementwise_function,
    fract,
    frexp,
    ilogb,
    modf,
    reduce_lanes,
    vectorize,
)
from clcore.ir.interpreter import InterpretError, OutOfBoundsError, interpret
from clcore.ir.kernel import Kernel, VerifyError
from clcore.ir.memory import Array, Variable
from clcore.ir.passes import optimize
from clcore.ir.table import ELEMENTWISE
from clcore.ir.values import Operand, Value
from clcore.ir.verifier import verify

__all__ = [
    "DTYPES",
    "Array",
    "Builder",
    "DType",
    "InterpretError",
    "Kernel",
    "Operand",
    "OutOfBoundsError",
    "Value",
    "Variable",
    "VerifyError",
    "apply",
    "as_dtype",
    "assume",
    "devectorize",
    "fract",
    "fragment_layout",
    "frexp",
    "ilogb",
    "interpret",
    "modf",
    "optimize",
    "reduce_lanes",
    "vectorize",
    "verify",
]

# ir.sqrt, ir.maximum, ir.select and the rest: a function for each elementwise row of the op table.
if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Value]: ...

else:
    globals().update({name: elementwise_function(name) for name in ELEMENTWISE})
    __all__ += list(ELEMENTWISE)
