"""The host's loops for the commonest random ops. They give the same bits as schedule/math/sampling.py.

That file explains the methods. A loop's operands are the position, the key, any parameter, and the result.
"""

cimport cython
from cython cimport floating
from libc.math cimport M_LN2, M_SQRT1_2, fabs, fma, fmaf, frexp, ldexp, sqrt
from libc.stdint cimport int64_t, uint32_t, uint64_t

import math

cdef enum:
    BITS, BELOW, UNIFORM, EXPONENTIAL, NORMAL

cdef dict METHODS = {
    "random_bits": BITS, "random_below": BELOW, "random_uniform": UNIFORM, "random_exponential": EXPONENTIAL,
    "random_normal": NORMAL,
}
cdef double[11] ATANH = [2 / (2 * k + 1) for k in range(11)]
cdef double[11] SINE = [
    (-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in tuple(range(11))]


cdef inline void philox(uint64_t position, uint64_t key, uint32_t *words) noexcept:
    cdef uint32_t low_key = <uint32_t>key, high_key = key >> 32
    cdef uint64_t first, second
    words[0], words[1], words[2], words[3] = <uint32_t>position, position >> 32, 0, 0
    for _ in range(10):
        first, second = words[0] * <uint64_t>0xD2511F53U, words[2] * <uint64_t>0xCD9E8D57U
        words[0], words[1] = <uint32_t>(second >> 32) ^ words[1] ^ low_key, <uint32_t>second
        words[2], words[3] = <uint32_t>(first >> 32) ^ words[3] ^ high_key, <uint32_t>first
        low_key, high_key = low_key + 0x9E3779B9U, high_key + 0xBB67AE85U


cdef inline uint64_t multiply_high(uint64_t a, uint64_t b) noexcept:
    cdef uint64_t a_low = <uint32_t>a, b_low = <uint32_t>b, a_high = a >> 32, b_high = b >> 32
    cdef uint64_t middle = a_high * b_low + (a_low * b_low >> 32)
    return a_high * b_high + (middle >> 32) + ((<uint32_t>middle + a_low * b_high) >> 32)


cdef inline uint64_t below(uint64_t high, uint64_t low, uint64_t span) noexcept:
    cdef uint64_t middle = high * span
    return multiply_high(high, span) + (middle + multiply_high(low, span) < middle) if span else high


cdef inline floating multiply_add(floating a, floating b, floating c) noexcept:
    return fmaf(a, b, c) if floating is float else fma(a, b, c)


cdef inline floating polynomial(floating x, const double *coefficients, int count) noexcept:
    cdef floating total = <floating>coefficients[count - 1]
    cdef int at
    for at in reversed(range(count - 1)):
        total = multiply_add(total, x, <floating>coefficients[at])
    return total


@cython.cdivision(True)
cdef inline floating logarithm(floating x) noexcept:
    cdef int exponent
    cdef floating one = 1, m = <floating>frexp(x, &exponent)
    if m < <floating>M_SQRT1_2:
        m, exponent = m + m, exponent - 1
    cdef floating s = (m - one) / (m + one)
    cdef floating series = polynomial(<floating>(s * s), ATANH, 5 if floating is float else 11)
    return multiply_add(<floating>exponent, <floating>M_LN2, <floating>(s * series))


cdef inline void draw_float(floating *result, int method, uint64_t first, uint64_t second) noexcept:
    """The two numbers have as many bits as the result."""
    cdef int bits = 8 * sizeof(floating), kept = 24 if floating is float else 53
    cdef floating half = 0.5, unit = <floating>ldexp(1, -kept), least = <floating>ldexp(1, 1 - bits)
    if method == UNIFORM:
        result[0] = <floating><int64_t>(first >> (bits - kept)) * unit
        return
    result[0] = <floating>fabs(logarithm(<floating>((<floating><int64_t>(first >> 1) + half) * least)))
    if method == EXPONENTIAL:
        return
    cdef floating turns = <floating><int64_t>(second >> (bits - kept)) * unit - half + unit * half
    cdef floating sine = turns * polynomial(<floating>(turns * turns), SINE, bits // 8 + 3)
    result[0] = <floating>sqrt(result[0] + result[0]) * sine


cdef void draw(char **data, const Py_ssize_t *count, const Py_ssize_t *steps, void *context) noexcept:
    """The context is twice the method, plus 1 for float32."""
    cdef int method = <size_t>context >> 1, last = 2 + (method == BELOW)
    cdef uint32_t[4] words
    cdef uint64_t first, second
    cdef char *result
    cdef Py_ssize_t at
    for at in range(count[0]):
        philox((<uint64_t *>(data[0] + at * steps[0]))[0], (<uint64_t *>(data[1] + at * steps[1]))[0], words)
        first, second = words[0] | <uint64_t>words[1] << 32, words[2] | <uint64_t>words[3] << 32
        result = data[last] + at * steps[last]
        if method == BITS:
            (<uint64_t *>result)[0] = first
        elif method == BELOW:
            (<uint64_t *>result)[0] = below(first, second, (<uint64_t *>(data[2] + at * steps[2]))[0])
        elif <size_t>context & 1:
            draw_float(<float *>result, method, words[0], words[1])
        else:
            draw_float(<double *>result, method, first, second)


cdef Loop sampling_loop(str op) except *:
    """Its function is NULL for any other op."""
    method = METHODS.get(op.rstrip("2346"))
    if method is None:
        return Loop(NULL, NULL)
    cdef void *context = <void *><size_t>(2 * method + op.endswith("32"))
    return Loop(draw, context)
