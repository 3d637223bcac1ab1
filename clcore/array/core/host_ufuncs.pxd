from clcore.array.core.strided cimport Strided

# What a ufunc does with some kinds of operand.
ctypedef struct Rule:
    int op  # 0 until it is known, and -1 where Python code does the work.
    signed char[2] inputs
    signed char output


cdef Strided apply_on_host(const Rule *rule, int count, first, second, Strided array, Strided out)
cdef Strided float_on_host(double value)
