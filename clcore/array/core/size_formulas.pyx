"""Evaluates the formulas of schedule/symbolic.pyx without Python: a plan's numbers, from a graph's sizes."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport fabs, sqrt

from array import array


cdef extern from "clcore_python.h":
    int clcore_bit_length(size_t)

cdef enum Operation:
    INPUT, ADD, SUB, MUL, FLOORDIV, MOD, LSHIFT, RSHIFT, AND, OR,
    LESS, EQUAL, MIN, MAX, GCD, BIT_LENGTH, ISQRT

cdef dict CODES = {
    "input": INPUT, "add": ADD, "sub": SUB, "mul": MUL, "floordiv": FLOORDIV, "mod": MOD, "lshift": LSHIFT,
    "rshift": RSHIFT, "and": AND, "or": OR, "less": LESS, "equal": EQUAL, "min": MIN, "max": MAX, "gcd": GCD,
    "bit_length": BIT_LENGTH, "isqrt": ISQRT,
}

# Every value must be smaller than this in magnitude, so that no operation on two of them can overflow.
cdef int64_t LIMIT = <int64_t>1 << 62


@cython.cdivision(True)
cdef inline int64_t apply(int operation, int64_t a, int64_t b) noexcept:
    """What Python's ints give, or a value past the limit if that is too large or an error."""
    cdef int64_t value
    if operation == ADD:
        return a + b
    elif operation == SUB:
        return a - b
    elif operation == MUL:
        return a * b if fabs(<double>a * <double>b) <= <double>LIMIT else LIMIT
    elif operation == FLOORDIV:
        return LIMIT if b == 0 else a / b - (a % b != 0 and (a ^ b) < 0)
    elif operation == MOD:
        return LIMIT if b == 0 else a % b + (b if a % b != 0 and (a ^ b) < 0 else 0)
    elif operation == LSHIFT:
        return apply(MUL, a, <int64_t>1 << b) if 0 <= b < 62 else LIMIT
    elif operation == RSHIFT:
        return a >> min(b, 63) if b >= 0 else LIMIT
    elif operation == AND:
        return a & b
    elif operation == OR:
        return a | b
    elif operation == LESS:
        return a < b
    elif operation == EQUAL:
        return a == b
    elif operation == MIN:
        return min(a, b)
    elif operation == MAX:
        return max(a, b)
    elif operation == GCD:
        while b:
            a, b = b, a % b
        return max(a, -a)
    elif operation == BIT_LENGTH:
        return clcore_bit_length(max(a, -a)) if a else 0
    if a < 0:
        return LIMIT
    value = <int64_t>sqrt(<double>a)
    return value - (value * value > a) + ((value + 1) * (value + 1) <= a)


@cython.final
cdef class Formulas:
    def __init__(self, formulas, results):
        cdef int number
        self.instructions = <Instruction *>PyMem_Calloc(len(formulas) + 1, sizeof(Instruction))
        self.registers = <int64_t *>PyMem_Calloc(len(formulas) + 1, sizeof(int64_t))
        self.results = <int *>PyMem_Calloc(len(results) + 1, sizeof(int))
        if self.instructions == NULL or self.registers == NULL or self.results == NULL:
            raise MemoryError()
        for number, (operation, first, second, low, high) in enumerate(formulas):
            low, high = max(low, <object>(1 - LIMIT)), min(high, <object>(LIMIT - 1))
            if operation == "constant" and low <= first <= high:
                self.registers[number] = first
                continue
            if operation == "constant" or low > high:  # It is out of range whatever the inputs are.
                operation, first, second, low, high = "add", 0, 0, 1, 0
            if operation == "input":
                self.input_count = max(self.input_count, first + 1)
            self.instructions[self.count] = Instruction(CODES[operation], number, first, second, low, high)
            self.count += 1
        self.result_count = len(results)
        for number in range(self.result_count):
            self.results[number] = results[number]

    def __dealloc__(self):
        PyMem_Free(self.instructions)
        PyMem_Free(self.registers)
        PyMem_Free(self.results)

    cdef bytes evaluate(self, const Py_ssize_t *inputs):
        """The results as 64-bit integers, or None if a value leaves its range."""
        cdef int64_t *registers = self.registers
        cdef const Instruction *each
        cdef int64_t value
        cdef int index
        for index in range(self.count):
            each = &self.instructions[index]
            if each.operation == INPUT:
                value = inputs[each.first]
            else:
                value = apply(each.operation, registers[each.first], registers[each.second])
            if not each.low <= value <= each.high:
                return None
            registers[each.target] = value
        cdef bytes found = PyBytes_FromStringAndSize(NULL, self.result_count * sizeof(int64_t))
        for index in range(self.result_count):
            (<int64_t *>PyBytes_AS_STRING(found))[index] = registers[self.results[index]]
        return found

    def __call__(self, inputs):
        """evaluate(), with lists of ints."""
        if len(inputs) < self.input_count:
            raise ValueError(f"the formulas have {self.input_count} inputs; got {len(inputs)}")
        cdef bytes packed = array("q", inputs).tobytes()
        found = self.evaluate(<Py_ssize_t *>PyBytes_AS_STRING(packed))
        return None if found is None else array("q", found).tolist()
