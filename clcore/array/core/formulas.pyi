from clcore.array.core.ndarray import Array

def formula_of(
    result: Array, *operands: Array
) -> tuple[tuple[str, str, tuple[int, ...], bytes], ...] | None: ...
