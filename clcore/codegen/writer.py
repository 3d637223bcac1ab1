"""Writes one lowered kernel as a C function: its signature, declarations and statements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from clcore.codegen import syntax
from clcore.codegen.expressions import Expressions, aligned_vector, element
from clcore.codegen.liveness import accumulates_floats, analyze
from clcore.codegen.names import Names
from clcore.codegen.preamble import Preamble
from clcore.codegen.rings import hopper
from clcore.codegen.syntax import ATOM, SUM, WIDTHS, Expression, c_type
from clcore.ir.dtypes import BOOL, FLOAT64
from clcore.ir.kernel import LOOPS, Kernel, Op, block_ends
from clcore.ir.ranges import Ranges
from clcore.ir.table import INDICES, RING_OPS, ROLES

_FENCES = {"local": "CLK_LOCAL_MEM_FENCE", "all": "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"}
_LINE = 110
_NOTHING = Expression("")


class Writer:
    def __init__(self, kernel: Kernel, preamble: Preamble) -> None:
        self.kernel, self.ops, self.preamble, self.names = kernel, kernel.ops, preamble, Names()
        self.expressions = Expressions(Ranges.of(kernel, preamble.target.max_work_group_size), preamble)
        self.values = [_NOTHING] * len(self.ops)
        self.ends = block_ends(self.ops)
        self.parameters: list[str] = []
        self.lines: list[str] = []
        # For each open block, the C variables declared in it that are free for reuse, by type.
        self.free: list[defaultdict[str, list[str]]] = [defaultdict(list)]
        self.free_list_of: dict[int, list[str]] = {}  # Where each value's variable goes when it is free.
        self.variables = self.loops = 0
        self.alignments: dict[int, int] = defaultdict(int)
        for op in self.ops:
            if op.code in ("load", "store") and op.attr:
                value = op if op.code == "load" else self.ops[op.args[2]]
                self.alignments[op.args[0]] = max(
                    self.alignments[op.args[0]], value.lanes * value.dtype.itemsize
                )
            elif op.code in ("load_matrices", "start_copy"):
                least = 16 if op.code == "load_matrices" else 128  # Copies are fastest to whole lines.
                self.alignments[op.args[0]] = max(self.alignments[op.args[0]], least)

    def write(self, name: str) -> str:
        uses, inlined, last_uses = analyze(self.ops)
        values = self.values
        # A variable that is never written only gives its value a name, and so its uses need no copy.
        fixed = {at for at, op in enumerate(self.ops) if op.code == "variable"}
        fixed -= {op.args[0] for op in self.ops if op.code == "write"}
        for position, op in enumerate(self.ops):
            args = [values[arg] for arg in op.args]
            if op.dtype is FLOAT64:
                self.preamble.extensions["cl_khr_fp64"] = None
            # A statement reads before it assigns, so its result may reuse the variable of an operand.
            for dead in last_uses.get(position, ()):
                if dead in self.free_list_of:
                    self.free_list_of.pop(dead).append(values[dead].text)
            if op.code in _STATEMENTS:
                values[position] = Expression(_STATEMENTS[op.code](self, position, op, *args) or "")
                continue
            value = self.expressions.of(position, args)
            if op.code in ("read", "assume") and op.args[0] in fixed:
                fixed.add(position)
            if inlined[position] or op.code == "const" or position in fixed:
                values[position] = value
            elif uses[position]:
                values[position] = self._assign(position, op, value)
            else:
                self._line(f"{value.text};")
        return "\n".join([*self._heading(name), *self.lines, "}"])

    def _heading(self, name: str) -> list[str]:
        lines, target = [], self.preamble.target
        if self.kernel.local_size:
            lines.append(f"__attribute__((reqd_work_group_size{self.kernel.local_size}))")
        if self.kernel.local_size == (1, 1, 1):
            # This stops Intel's CPU runtime vectorizing across work-items, which here gains nothing and can
            # crash its compiler.
            lines.append("__attribute__((vec_type_hint(float4)))")
        widths = [target._hardware_width(self.kernel, op.attr) for op in self.ops if op.code == "shuffle"]
        if widths and not target.ptx:
            lines.append(f"__attribute__((intel_reqd_sub_group_size({max(widths)})))")
        signature = f"kernel void {name}({', '.join(self.parameters)}) {{"
        if len(signature) > _LINE:
            signature = f"kernel void {name}(\n    " + ",\n    ".join(self.parameters) + "\n) {"
        return [*lines, signature]

    def _line(self, text: str) -> None:
        self.lines.append("    " * len(self.free) + text)

    def _assign(self, position: int, op: Op, value: Expression) -> Expression:
        kind = c_type(op.dtype, op.lanes)
        for block in reversed(self.free):
            if free_list := block.get(kind):
                name = free_list.pop()
                self._line(f"{name} = {value.text};")
                break
        else:
            free_list, name = self.free[-1][kind], f"v{self.variables}"
            self.variables += 1
            self._line(f"{kind} {name} = {value.text};")
        self.free_list_of[position] = free_list
        return Expression(name)

    # Each of these methods writes a statement, and returns the name that it declares, if any.

    def _buffer(self, position: int, op: Op) -> str:
        name = self.names.claim(op.attr.name)
        pointer = f"global {'const ' * op.attr.readonly}{c_type(op.dtype)} *{'restrict ' * op.attr.restrict}"
        self.parameters.append(pointer + name)
        return name

    def _scalar(self, position: int, op: Op) -> str:
        name, kind = self.names.claim(op.attr.name), c_type(op.dtype)
        if op.dtype is BOOL or op.dtype.is_half:
            # A kernel cannot take these types by value. The launch recognises the typedef and sends the bits.
            self.preamble.typedefs[f"typedef {kind} clcore_{op.dtype};"] = None
            kind = f"clcore_{op.dtype}"
        self.parameters.append(f"{kind} {name}")
        return name

    def _array(self, position: int, op: Op) -> str:
        name, alignment = self.names.claim(op.attr.name), self.alignments[position]
        attribute = f" __attribute__((aligned({alignment})))" if alignment else ""
        self._line(f"{'local ' * (op.code == 'local')}{c_type(op.dtype)} {name}[{op.attr.size}]{attribute};")
        return name

    def _index(self, position: int, op: Op) -> str:
        name, function = f"{op.code}{op.attr}", "num_groups" if op.code == "group_count" else op.code
        self._line(f"const {c_type(op.dtype)} {name} = get_{function}({op.attr});")
        return name

    def _variable(self, position: int, op: Op, value: Expression) -> str:
        name = self.names.claim(op.attr.name)
        self._line(f"{c_type(op.dtype, op.lanes)} {name} = {value.text};")
        return name

    def _write(self, position: int, op: Op, variable: Expression, value: Expression) -> None:
        self._line(f"{variable.text} = {value.text};")

    def _store(self, position: int, op: Op, array: Expression, index: Expression, value: Expression) -> None:
        lanes = self.ops[op.args[2]].lanes
        if lanes == 1:
            self._line(f"{element(array, index).text} = {value.text};")
        elif op.attr:
            self._line(f"{aligned_vector(self.ops[op.args[0]], array, index, lanes).text} = {value.text};")
        elif lanes in WIDTHS:
            self._line(f"vstore{lanes}({value.text}, 0, &{element(array, index).text});")
        else:
            for lane in range(lanes):
                self._line(f"{element(array, index, lane).text} = {syntax.lane(value, lane).text};")

    def _open(self, text: str) -> None:
        self._line(f"{text} {{")
        self.free.append(defaultdict(list))

    def _keep_order(self, position: int) -> None:
        if not self.preamble.target.faulty_loop_vectorizer:
            return
        # The same compiler vectorizes a loop around another that takes no turn, and then reads the wrong
        # elements at a stride of -1.
        inside = self.ops[position + 1 : self.ends[position]]
        if any(op.code in LOOPS for op in inside) or accumulates_floats(self.ops, position):
            self._line("#pragma clang loop vectorize(disable)")

    def _loop(self, position: int, op: Op, start: Expression, stop: Expression, step: Expression) -> str:
        name, increment = f"i{self.loops}", self.ops[op.args[2]]
        self.loops += 1
        if op.attr:
            self._line("#pragma unroll" + ("" if op.attr == "full" else f" {op.attr}"))
        self._keep_order(position)
        constant = increment.attr if increment.code == "const" else 0
        test = f"{name} {'>' if constant < 0 else '<'} {stop.within(SUM)}"
        advance = f"{name}++" if constant == 1 else f"{name} += {step.text}"
        self._open(f"for ({c_type(op.dtype)} {name} = {start.text}; {test}; {advance})")
        return name

    def _forever(self, position: int, op: Op) -> None:
        self._keep_order(position)
        self._open("for (;;)")

    def _break_if(self, position: int, op: Op, condition: Expression) -> None:
        source = self.ops[op.args[0]]
        self._line("break;" if source.code == "const" and source.attr else f"if ({condition.text}) break;")

    def _if(self, position: int, op: Op, condition: Expression) -> None:
        self._open(f"if ({condition.text})")

    def _else(self, position: int, op: Op) -> None:
        self.free.pop()
        self._open("} else")

    def _end(self, position: int, op: Op) -> None:
        self.free.pop()
        if self.ops[position - 1].code == "else":
            self.lines.pop()
        self._line("}")

    def _barrier(self, position: int, op: Op) -> None:
        self._line(f"barrier({_FENCES[op.attr]});")

    def _fence(self, position: int, op: Op) -> None:
        # OpenCL 1.2 orders nothing between work-groups, so on NVIDIA use PTX's device-wide fence.
        ptx = self.preamble.target.ptx
        self._line('asm volatile("membar.gl;" ::: "memory");' if ptx else "mem_fence(CLK_GLOBAL_MEM_FENCE);")

    def _start_copy(self, position: int, op: Op, *operands: Expression) -> None:
        target, source, to, index, mask = operands
        function = self.preamble.start_copy(op.attr * self.ops[op.args[0]].dtype.itemsize)
        self._line(f"{function}(&{element(target, to).text}, &{element(source, index).text}, {mask.text});")

    def _wait_copies(self, position: int, op: Op) -> None:
        self._line(f'asm volatile("cp.async.commit_group; cp.async.wait_group {op.attr};" ::: "memory");')

    def _ring_op(self, position: int, op: Op, *operands: Expression) -> str:
        name = self.names.claim(op.attr.name if op.code == "ring" else op.code) if op.lanes else ""
        args, sources = [operand.within(ATOM) for operand in operands], [self.ops[arg] for arg in op.args]
        assert self.kernel.local_size
        for line in hopper.statement(op, name, sources, args, self.kernel.local_size[0] // 32):
            self._line(line)
        return name


_STATEMENTS: dict[str, Callable[..., str | None]] = {
    **{code: getattr(Writer, f"_{code}") for code, role in ROLES.items() if role == "control"},
    **dict.fromkeys(INDICES, Writer._index),
    **dict.fromkeys(RING_OPS, Writer._ring_op),
    "buffer": Writer._buffer,
    "scalar": Writer._scalar,
    "local": Writer._array,
    "register": Writer._array,
    "variable": Writer._variable,
    "write": Writer._write,
    "store": Writer._store,
    "start_copy": Writer._start_copy,
    "wait_copies": Writer._wait_copies,
    "barrier": Writer._barrier,
    "fence": Writer._fence,
}
