"""The verifier. The builder runs it on each new op, so that an error points to the user's own line."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from clcore.ir.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    KIND_NAMES,
    MAX_LANES,
    UINT32,
    UINT64,
    DType,
)
from clcore.ir.fragments import WGMMA_WIDTH
from clcore.ir.kernel import (
    LOOPS,
    MAX_DEPTH,
    MAX_OPS,
    OPENERS,
    Kernel,
    Op,
    VerifyError,
    break_targets,
    require_kernel,
)
from clcore.ir.table import ATOMICS, COPY_OPS, ELEMENTWISE, INDICES, REDUCTIONS, RING_OPS, ROLES
from clcore.ir.uniformity import check_uniformity

ARRAYS = frozenset({"buffer", "local", "register"})
WMMA_WIDTH = 32
_MAX_UNROLL = 1024
_NOT_VALUES = ARRAYS | {"variable", "tensor", "ring"}


class _RuleError(Exception):
    """A rule is broken. The verifier adds the names of the kernel and the op, and raises VerifyError."""


def _require(condition: object, message: str) -> None:
    if not condition:
        raise _RuleError(message)


def _expect(op: Op, dtype: DType, lanes: int, what: str) -> None:
    if op.dtype is not dtype or op.lanes != lanes:
        hint = "; convert it with astype()" if op.lanes == lanes else ""
        raise _RuleError(f"{what} must be {Op('', dtype, lanes).type_name}, not {op.type_name}{hint}")


def _kinds(dtype: DType, kinds: Sequence[str], hint: str = "") -> None:
    if dtype.kind not in kinds:
        raise _RuleError(f"takes {', '.join(KIND_NAMES[kind] for kind in kinds)}, not {dtype}{hint}")


def _elementwise(op: Op, *args: Op) -> None:
    row = ELEMENTWISE[op.code]
    if len(args) != len(row.operands):
        raise _RuleError(f"takes {len(row.operands)} operands, not {len(args)}")
    dtype = args[op.code == "select"].dtype
    if dtype.kind not in row.c:
        _kinds(dtype, list(row.c), "; use // or astype()" if op.code == "divide" else "")
    for role, arg in zip(row.operands, args, strict=True):
        wanted = dtype if role == "T" else BOOL if role == "B" else INT32
        if arg.dtype is not wanted or (arg.lanes != op.lanes and not (role == "B" and arg.lanes == 1)):
            _expect(arg, wanted, op.lanes, "the condition" if role == "B" else "each operand")
    _expect(op, dtype if row.result == "T" else BOOL, op.lanes, "the result")


def _element(array: Op, index: Op, writes: bool) -> None:
    _require(array.code in ARRAYS, "needs an array")
    if not index.dtype.is_integer or index.lanes != 1:
        raise _RuleError(f"the index must be a scalar integer, not {index.type_name}")
    if writes and array.attr.readonly:
        raise _RuleError(f"buffer {array.attr.name!r} is read-only")


def _access(op: Op, array: Op, index: Op, value: Op) -> None:
    _element(array, index, op.code == "store")
    _expect(value, array.dtype, value.lanes, f"a value for {array.attr.name!r}")
    _require(not op.attr or value.lanes.bit_count() == 1, "an aligned access has 1, 2, 4, 8 or 16 lanes")


def _load(op: Op, array: Op, index: Op, mask: Op | None = None, other: Op | None = None) -> None:
    _access(op, array, index, op)
    if mask:
        _expect(mask, BOOL, 1, "the mask")
        _expect(other or Op("missing"), op.dtype, op.lanes, "the value under a false mask")


def _atomic(op: Op, array: Op, index: Op, *values: Op) -> None:
    row = ATOMICS[op.code]
    _element(array, index, True)
    _require(array.code != "register", "needs a buffer or a local array")
    _require(array.dtype.bits >= 32, f"needs a 32 or 64-bit dtype, not {array.dtype}")
    _require(len(values) == row.operands, f"takes {row.operands} values")
    _kinds(array.dtype, row.kinds)
    for value in (op, *values):
        _expect(value, array.dtype, 1, f"a value for {array.attr.name!r}")


def _variable_access(op: Op, variable: Op, value: Op | None = None) -> None:
    _require(variable.code == "variable", "needs a variable")
    _expect(value or op, variable.dtype, variable.lanes, f"a value for {variable.attr.name!r}")


def _bounds(op: Op, bounds: tuple[int, int] | None) -> None:
    if bounds is not None:
        _kinds(op.dtype, "iu")
        low, high = op.dtype.limits
        _require(low <= bounds[0] <= bounds[1] <= high, f"bounds {bounds} are not a range of {op.dtype}")


def _assume(op: Op, value: Op) -> None:
    _expect(value, op.dtype, op.lanes, "the operand")
    _bounds(op, op.attr)


def _bitcast(op: Op, value: Op) -> None:
    _require(BOOL not in (op.dtype, value.dtype), "bool has no bit pattern to share; use astype()")
    _require(
        op.dtype.bits * op.lanes == value.dtype.bits * value.lanes
        and (op.lanes == value.lanes or op.lanes.bit_count() == 1),
        f"{value.type_name} cannot be split or merged into {op.dtype}",
    )


def _vectorize(op: Op, *lanes: Op) -> None:
    _require(len(lanes) == op.lanes > 1, "takes one operand for each of its 2 or more lanes")
    for lane in lanes:
        _expect(lane, op.dtype, 1, "each lane")


def _devectorize(op: Op, vector: Op) -> None:
    _require(vector.lanes > 1 and 0 <= op.attr < vector.lanes, f"{vector.type_name} has no lane {op.attr}")
    _expect(op, vector.dtype, 1, "the result")


def _index(op: Op) -> None:
    _require(op.attr in (0, 1, 2), f"the axis is 0, 1 or 2, not {op.attr!r}")
    _require(op.dtype in (INT32, INT64) and op.lanes == 1, "gives a scalar int32 or int64")


def _loop(op: Op, start: Op, stop: Op, step: Op) -> None:
    _kinds(op.dtype, "iu")
    for bound in (op, start, stop, step):
        _expect(bound, op.dtype, 1, "each of start, stop and step")
    _require(step.code != "const" or step.attr != 0, "the step must not be zero")
    _require(
        op.attr in (None, "full") or (isinstance(op.attr, int) and 0 < op.attr <= _MAX_UNROLL),
        f"unroll is True, False or a positive count up to {_MAX_UNROLL}, not {op.attr!r}",
    )


def _shuffle(op: Op, value: Op, source: Op) -> None:
    _expect(value, op.dtype, op.lanes, "the operand")
    _require(source.dtype.is_integer and source.lanes == 1, "the source must be a scalar integer")


def _subgroup_reduce(op: Op, value: Op) -> None:
    _require(op.attr[0] in REDUCTIONS, f"combines with one of {', '.join(REDUCTIONS)}, not {op.attr[0]!r}")
    _elementwise(op._replace(code=op.attr[0]), value, value)


def _match(op: Op, value: Op) -> None:
    _expect(value, UINT32, 1, "the operand")


def _wmma(op: Op, a: Op, b: Op, c: Op) -> None:
    _require(
        a.dtype.is_half or a.dtype is op.dtype is FLOAT64, f"multiplies float16 or bfloat16, not {a.dtype}"
    )
    lanes, dtype = (4, FLOAT32) if a.dtype.is_half else (1, FLOAT64)
    _expect(a, a.dtype, 2 * lanes, "fragment a")
    _expect(b, a.dtype, lanes, "fragment b")
    _expect(c, dtype, 4, "fragment c")
    _expect(op, dtype, 4, "the result")


def _start_copy(op: Op, target: Op, source: Op, to: Op, index: Op, mask: Op) -> None:
    _element(target, to, True)
    _element(source, index, False)
    _require(
        (target.code, source.code, target.dtype) == ("local", "buffer", source.dtype),
        "copies from a buffer to a local array of its dtype",
    )
    _require(op.attr * target.dtype.itemsize in (4, 8, 16), "copies 4, 8 or 16 bytes")
    _expect(mask, BOOL, 1, "the mask")


def _load_matrices(op: Op, array: Op, index: Op) -> None:
    _element(array, index, False)
    _require(array.code == "local" and array.dtype is UINT32, "needs a local array of uint32")
    _expect(op, UINT32, 4, "the result")


def _scalars(operands: Sequence[Op], *dtypes: DType) -> None:
    _require(len(operands) == len(dtypes), f"takes {len(dtypes)} numbers, not {len(operands)}")
    for operand, dtype in zip(operands, dtypes, strict=True):
        _expect(operand, dtype, 1, "a number")


def _tensor(op: Op, source: Op, scratch: Op, *numbers: Op) -> None:
    _require(source.code == "buffer" and source.dtype.is_half, "needs a buffer of float16 or bfloat16")
    _require(
        scratch.code == "buffer" and scratch.dtype is UINT64 and not scratch.attr.readonly,
        "its scratch must be a writable buffer of uint64",
    )
    _expect(op, source.dtype, 1, "the result")
    _scalars(numbers, *[INT64] * 4, *[INT32] * 3)


def _ring(op: Op) -> None:
    _require(op.dtype.is_half, f"holds float16 or bfloat16, not {op.dtype}")
    _require(
        0 < op.attr.stages <= WGMMA_WIDTH and op.attr.blocks > 0, "needs 1 to 128 stages, and some blocks"
    )


def _wait_blocks(op: Op, ring: Op, turn: Op) -> None:
    _require(ring.code == "ring", "needs a ring")
    _scalars([turn], UINT32)


def _fetch_block(op: Op, ring: Op, tensor: Op, turn: Op, *corner: Op) -> None:
    _wait_blocks(op, ring, turn)
    _require(tensor.code == "tensor" and tensor.dtype is ring.dtype, f"needs a tensor of {ring.dtype}")
    _require(0 <= op.attr < ring.attr.blocks, f"a stage has no block {op.attr}")
    _scalars(corner, *[INT32] * 3)


def _sums(op: Op, sums: Op) -> None:
    _require(
        sums.code == "register" and sums.dtype is FLOAT32 and sums.attr.size in (32, 64, 96, 128),
        "the sums must be a register array of 32, 64, 96 or 128 float32",
    )


def _wgmma(op: Op, sums: Op, ring: Op, turn: Op, *blocks: Op) -> None:
    _sums(op, sums)
    _wait_blocks(op, ring, turn)
    _scalars(blocks, UINT32, UINT32)


def _array(op: Op) -> None:
    _require(op.attr.size > 0, f"the size must be positive, not {op.attr.size}")


def _condition(op: Op, condition: Op) -> None:
    _expect(condition, BOOL, 1, "the condition")


def _no_operands(op: Op) -> None:
    pass


_RULES: dict[str, Callable[..., None]] = {
    **dict.fromkeys(ELEMENTWISE, _elementwise),
    **dict.fromkeys(ATOMICS, _atomic),
    **dict.fromkeys(INDICES, _index),
    **dict.fromkeys(("const", "buffer", "forever", "else", "end", "fence"), _no_operands),
    "scalar": lambda op: _bounds(op, op.attr.bounds),
    "local": _array,
    "register": _array,
    "variable": lambda op, value: _expect(value, op.dtype, op.lanes, "the first value"),
    "read": _variable_access,
    "write": _variable_access,
    "load": _load,
    "store": _access,
    "cast": lambda op, value: _expect(value, value.dtype, op.lanes, "the operand"),
    "bitcast": _bitcast,
    "vectorize": _vectorize,
    "devectorize": _devectorize,
    "assume": _assume,
    "loop": _loop,
    "if": _condition,
    "break_if": _condition,
    "barrier": lambda op: _require(
        op.attr in ("all", "local"), f"memory is 'all' or 'local', not {op.attr!r}"
    ),
    "shuffle": _shuffle,
    "subgroup_reduce": _subgroup_reduce,
    "unordered_reduce": _subgroup_reduce,
    "match": _match,
    "wmma": _wmma,
    "load_matrices": _load_matrices,
    "start_copy": _start_copy,
    "wait_copies": _no_operands,
    "tensor": _tensor,
    "ring": _ring,
    "fetch_block": _fetch_block,
    "wait_blocks": _wait_blocks,
    "wgmma": _wgmma,
    "wait_wgmma": _sums,
}
# How many of an op's first operands are memory rather than values.
_TAKE_MEMORY = {
    **dict.fromkeys(
        ("load", "store", "read", "write", "load_matrices", "wait_blocks", "wait_wgmma", *ATOMICS), 1
    ),
    **dict.fromkeys(("start_copy", "tensor", "fetch_block", "wgmma"), 2),
}
_NO_RESULT = frozenset({"store", "write", "forever", "break_if", "if", "else", "end", "barrier", "fence"})
_NO_RESULT |= COPY_OPS | (RING_OPS - _NOT_VALUES)


def subgroup_width(op: Op) -> int:
    """Return how many work-items take part in a collective op."""
    if op.code in ("match", "wmma", "load_matrices"):
        return WMMA_WIDTH
    return int(op.attr if op.code == "shuffle" else op.attr[1])


class Verifier:
    """Checks ops one at a time, and raises VerifyError for the first invalid one."""

    def __init__(self, name: str, local_size: tuple[int, int, int] | None) -> None:
        self.name, self.local_size = name, local_size
        self.ops: list[Op] = []
        self.visible: list[bool] = []
        self.blocks: list[tuple[str, list[int]]] = []  # Each open block's op, and the values made in it.
        self._if_ended_at = -1

    def add(self, op: Op, everywhere: bool = False) -> int:
        """Append `op` and return its position. With `everywhere`, its value outlives the open blocks."""
        position = len(self.ops)
        try:
            self._check(op, everywhere)
        except _RuleError as error:
            raise VerifyError(f"kernel {self.name!r}, op {op.code} (%{position}): {error}") from None
        if op.code == "end" or op.code == "else":
            opener, values = self.blocks.pop()
            for value in values:
                self.visible[value] = False
            self._if_ended_at = position if opener == "if" and op.code == "end" else -1
        if op.code in OPENERS or op.code == "else":
            self.blocks.append((op.code, []))
        if self.blocks and not everywhere:
            self.blocks[-1][1].append(position)
        self.ops.append(op)
        self.visible.append(op.lanes > 0)
        return position

    def forbid_else(self) -> None:
        self._if_ended_at = -1

    def reopen_if(self) -> None:
        """Remove the `end` of the last `if`, so that an `else` can take its place."""
        if not self.ops or self._if_ended_at != len(self.ops) - 1:
            raise VerifyError(f"kernel {self.name!r}, op else: otherwise() must come straight after a when()")
        del self.ops[-1], self.visible[-1]
        self.blocks.append(("if", []))

    def _check(self, op: Op, everywhere: bool) -> None:
        code, ops = op.code, self.ops
        if code not in _RULES:
            raise _RuleError("there is no such op")
        # A `with` block adds its `end` even while an error unwinds.
        if len(ops) >= MAX_OPS and code != "end":
            raise _RuleError(f"a kernel has at most {MAX_OPS} ops; use build.loop() for a long Python loop")
        if not (isinstance(op.lanes, int) and 0 < op.lanes <= MAX_LANES) and code not in _NO_RESULT:
            raise _RuleError(f"a value has 1 to {MAX_LANES} lanes, not {op.lanes!r}")
        for number, arg in enumerate(op.args):
            if not 0 <= arg < len(ops):
                raise _RuleError(f"uses %{arg} before it is defined")
            if not self.visible[arg]:
                reason = "was made in a block that has ended; carry it out in a variable"
                raise _RuleError(f"%{arg} ({ops[arg].code}) {reason if ops[arg].lanes else 'has no value'}")
            if ops[arg].code in _NOT_VALUES and number >= _TAKE_MEMORY.get(code, 0):
                raise _RuleError(f"%{arg} ({ops[arg].code}) is not a value; load or read it")
        try:
            _RULES[code](op, *[ops[arg] for arg in op.args])
        except TypeError as error:
            raise _RuleError("has the wrong operands or attribute") from error
        if ROLES[code] != "pure":
            self._check_position(op, everywhere)

    def _check_constant_index(self, op: Op) -> None:
        """Check the bounds of an access that always runs. This catches a Python habit such as x[-1]."""
        array, index = self.ops[op.args[0]], self.ops[op.args[1]]
        if index.code == "const":
            last = index.attr + (op.lanes or self.ops[op.args[2]].lanes) - 1
            _require(index.attr >= 0, f"index {index.attr} is negative; indices do not count from the end")
            _require(
                array.code == "buffer" or last < array.attr.size,
                f"index {last} is out of bounds for {array.attr.name!r}, of {array.attr.size} elements",
            )

    def _check_position(self, op: Op, everywhere: bool) -> None:
        if op.code in ("buffer", "scalar", "local"):
            _require(everywhere or not self.blocks, "must be declared outside every block")
        elif op.code in ("load", "store") and not self.blocks and len(op.args) < 4:
            self._check_constant_index(op)
        elif op.code in OPENERS:
            _require(len(self.blocks) < MAX_DEPTH, f"blocks nest at most {MAX_DEPTH} deep")
        elif op.code == "end":
            _require(self.blocks, "there is no block to end")
        elif op.code == "else":
            _require(self.blocks and self.blocks[-1][0] == "if", "does not follow an if")
        elif op.code == "break_if":
            _require(any(code in LOOPS for code, _ in self.blocks), "is not in a loop")
        elif op.code in RING_OPS:
            _require(op.code != "ring" or not self.blocks, "must be declared outside every block")
            _require(
                self.local_size and self.local_size[0] % WGMMA_WIDTH == 0 and self.local_size[1:] == (1, 1),
                f"needs Builder(local_size=...) with a multiple of {WGMMA_WIDTH} work-items, on one axis",
            )
        elif ROLES[op.code] == "collective":
            width = subgroup_width(op)
            _require(width > 0 and width.bit_count() == 1, f"the width must be a power of two, not {width}")
            _require(
                self.local_size and math.prod(self.local_size) % width == 0,
                f"needs Builder(local_size=...) with a multiple of {width} work-items",
            )


def check_loops_end(kernel: Kernel) -> None:
    """Reject a `forever` that has no `break_if`, because a running kernel cannot be interrupted."""
    left = set(break_targets(kernel.ops).values())
    for position, op in enumerate(kernel.ops):
        if op.code == "forever" and position not in left:
            raise VerifyError(f"{kernel._describe(position)}: has no break_if, so it would never end")


def local_bytes(kernel: Kernel) -> list[tuple[int, int]]:
    """Return the position and the size in bytes of each local array."""
    return [(at, op.attr.size * op.dtype.itemsize) for at, op in enumerate(kernel.ops) if op.code == "local"]


def check_local_memory(kernel: Kernel, limit: int) -> None:
    total = 0
    for position, size in local_bytes(kernel):
        total += size
        if total > limit:
            raise VerifyError(
                f"{kernel._describe(position)}: brings local memory to {total} bytes; the limit is {limit}"
            )


def verify(kernel: Kernel, *, local_mem_size: int | None = None) -> None:
    """Raise `VerifyError`, naming the op, if `kernel` breaks a rule or needs more local memory than given."""
    require_kernel(kernel)
    verifier = Verifier(kernel.name, kernel.local_size)
    for op in kernel.ops:
        verifier.add(op)
    if verifier.blocks:
        raise VerifyError(f"kernel {kernel.name!r}, op {verifier.blocks[-1][0]}: its block has no end")
    check_loops_end(kernel)
    check_uniformity(kernel)
    if local_mem_size is not None:
        check_local_memory(kernel, local_mem_size)
