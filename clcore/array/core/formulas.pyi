from clcore.array.core.ndarray import Array
from clcore.schedule.math.formulas import Formula

def formula_of(result: Array, *operands: Array) -> Formula | None: ...
