# The scalar types that a kernel can take by value. The rows of ELEMENTS in values.pyx.
cdef enum Element:
    CHAR, UCHAR, SHORT, USHORT, INT, UINT, LONG, ULONG, BOOL, HALF, BFLOAT16, FLOAT, DOUBLE

cdef enum Outcome:
    CONVERTED, WRONG_TYPE, OUT_OF_RANGE

cdef Element element_named(str name) except *
cdef int store_scalar(value, Element element, void *target) except -1
cdef int store_vector(value, Element element, int lanes, size_t nbytes, char *target) except -1
