"""The op IR, in which a kernel is written in Python, verified and interpreted. See docs/ir.md."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from clcore.ir import fingerprint as _fingerprint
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

# Each elementwise row of the op table becomes a function, such as ir.sqrt or ir.select.
if TYPE_CHECKING:

    def __getattr__(name: str) -> Callable[..., Value]: ...

else:
    globals().update({name: elementwise_function(name) for name in ELEMENTWISE})
    __all__ += list(ELEMENTWISE)

_fingerprint.seal(__name__)
