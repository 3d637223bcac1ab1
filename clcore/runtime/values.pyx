"""From Python and NumPy numbers to the bytes of an OpenCL scalar or vector. No Python code runs here."""

from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_Check
from cpython.number cimport PyNumber_Long
from libc.math cimport isinf, isnan
from libc.stdint cimport (
    INT16_MAX, INT16_MIN, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, INT8_MAX, INT8_MIN, UINT16_MAX,
    UINT32_MAX, UINT8_MAX, uint16_t, uint32_t, uint64_t, uint8_t,
)
from libc.string cimport memcpy, memset

import numpy as np


cdef extern from "Python.h":
    int PyFloat_Pack2(double value, char *target, int little_endian) except -1
    const int PY_LITTLE_ENDIAN

cdef tuple ELEMENTS = (
    "char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "bool", "half", "bfloat16", "float",
    "double",
)
cdef int[13] SIZES = [1, 1, 2, 2, 4, 4, 8, 8, 1, 2, 2, 4, 8]
cdef long long[9] LOWEST = [INT8_MIN, 0, INT16_MIN, 0, INT32_MIN, 0, INT64_MIN, 0, 0]
cdef long long[9] HIGHEST = [
    INT8_MAX, UINT8_MAX, INT16_MAX, UINT16_MAX, INT32_MAX, UINT32_MAX, INT64_MAX, INT64_MAX, 1]

cdef type GENERIC = np.generic, INTEGER = np.integer, FLOATING = np.floating, NUMPY_BOOL = np.bool_
cdef type COMPLEX = np.complexfloating, ARRAY = np.ndarray


cdef Element element_named(str name) except *:
    return <Element><int>ELEMENTS.index(name)


cdef inline bint is_integer(value) except -1:
    return PyLong_Check(value) or isinstance(value, (INTEGER, NUMPY_BOOL))


cdef int store_scalar(value, Element element, void *target) except -1:
    """Returns an Outcome."""
    return store_float(value, element, target) if element >= HALF else store_integer(value, element, target)


cdef inline int store_integer(value, Element element, void *target) except -1:
    cdef int overflow = 0
    if not PyLong_Check(value):
        if not is_integer(value):
            return WRONG_TYPE
        value = PyNumber_Long(value)
    cdef long long number = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow > 0 and element == ULONG and value.bit_length() == 64:
        number = <long long><uint64_t>value
    elif overflow or not LOWEST[<int>element] <= number <= HIGHEST[<int>element]:
        return OUT_OF_RANGE
    cdef int size = SIZES[<int>element]
    if size == 4:
        (<uint32_t *>target)[0] = <uint32_t>number
    elif size == 8:
        (<uint64_t *>target)[0] = <uint64_t>number
    elif size == 2:
        (<uint16_t *>target)[0] = <uint16_t>number
    else:
        (<uint8_t *>target)[0] = <uint8_t>number
    return CONVERTED


cdef inline int store_float(value, Element element, void *target) except -1:
    cdef double number
    cdef float single
    cdef uint32_t bits
    if PyFloat_CheckExact(value):
        number = PyFloat_AS_DOUBLE(value)
    elif isinstance(value, (FLOATING, float)) or is_integer(value) or type(value).__name__ == "bfloat16":
        try:
            number = value
        except OverflowError:
            return OUT_OF_RANGE
    else:
        return WRONG_TYPE
    if element == DOUBLE:
        (<double *>target)[0] = number
        return CONVERTED
    if element == HALF:
        try:
            PyFloat_Pack2(number, <char *>target, PY_LITTLE_ENDIAN)
        except OverflowError:
            return OUT_OF_RANGE
        return CONVERTED
    single = <float>number
    if element == FLOAT:
        (<float *>target)[0] = single
        return OUT_OF_RANGE if isinf(single) and not isinf(number) else CONVERTED
    memcpy(&bits, &single, 4)
    # To nearest even, through float32 as ml_dtypes does.
    bits = (bits >> 16) | 0x40 if isnan(single) else (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    (<uint16_t *>target)[0] = <uint16_t>bits
    return OUT_OF_RANGE if bits & 0x7FFF == 0x7F80 and not isinf(number) else CONVERTED


cdef int store_vector(value, Element element, int lanes, size_t nbytes, char *target) except -1:
    """From a sequence with a number for each lane, or from a complex number if there are two."""
    cdef int outcome = CONVERTED
    cdef int lane
    if lanes == 2 and isinstance(value, (complex, COMPLEX)):
        value = (value.real, value.imag)
    elif isinstance(value, ARRAY) and value.ndim == 1:
        value = tuple(value)
    elif isinstance(value, (ARRAY, GENERIC)) and value.dtype.names and value.size == 1:
        # A record with a field for each lane, and perhaps one of padding, as PyOpenCL's vector types have.
        value = value.item()[:3] if lanes == 3 and value.nbytes == nbytes else value.item()
    if not isinstance(value, (tuple, list)) or len(value) != lanes:
        return WRONG_TYPE
    memset(target, 0, nbytes)
    for lane in range(lanes):
        outcome = outcome or store_scalar(value[lane], element, target + lane * SIZES[<int>element])
    return outcome
