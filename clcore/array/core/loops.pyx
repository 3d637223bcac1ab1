"""Strided loops on the host: NumPy's own inner loops, ours for what it has none for, and a nest to run them.

Calling an inner loop skips the dispatch that is most of the cost of a small NumPy call. It also skips the
check of the floating-point flags, so there are no warnings, as on a device.
"""

from libc.stdint cimport INT64_MAX, INT64_MIN, UINT64_MAX, int8_t, int16_t, int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from clcore.array.core.engine cimport DTYPES, ITEMSIZES, KINDS, MAX_DTYPES

import numpy as np


cdef extern from "numpy/arrayobject.h":
    pass

# NumPy's own declarations for Cython have left out `types` since 2.5.
cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        int nargs, ntypes
        const char *types
        void **functions
        void **data

cdef enum:
    SHORT_LOOP = 16  # A shorter inner loop costs more in calls than another would in cache misses.
    STAGED = 256  # In elements, each of at most two doubles.


cdef void run_nest(Loop loop, Nest *nest) noexcept:
    """Run a loop over all of a nest, in no particular order. This changes the nest."""
    cdef Py_ssize_t[<int>MAX_RANK] counts
    cdef int axis, operand, inner
    simplify(nest)
    inner = nest.rank - 1
    if nest.extents[inner] < SHORT_LOOP:
        for axis in range(nest.rank):
            if nest.extents[axis] > nest.extents[inner]:
                inner = axis
    cdef Py_ssize_t length = nest.extents[inner]
    nest.extents[inner] = 1
    for axis in range(nest.rank):
        counts[axis] = 0
    while True:
        loop.function(nest.data, &length, nest.steps[inner], loop.context)
        for axis in reversed(range(nest.rank)):
            counts[axis] += 1
            if counts[axis] < nest.extents[axis]:
                break
            counts[axis] = 0
            for operand in range(nest.count):
                nest.data[operand] -= (nest.extents[axis] - 1) * nest.steps[axis][operand]
        else:
            return
        for operand in range(nest.count):
            nest.data[operand] += nest.steps[axis][operand]


cdef inline void simplify(Nest *nest) noexcept:
    """Drop the axes of length 1, and merge each axis with the next where all steps allow. One is left."""
    cdef int axis, operand, rank = 0
    cdef bint is_continued
    for axis in range(nest.rank):
        if nest.extents[axis] == 1:
            continue
        is_continued = rank > 0
        for operand in range(nest.count if rank else 0):
            is_continued &= nest.steps[rank - 1][operand] == nest.steps[axis][operand] * nest.extents[axis]
        rank -= is_continued
        nest.extents[rank] = nest.extents[axis] * (nest.extents[rank] if is_continued else 1)
        for operand in range(nest.count):
            nest.steps[rank][operand] = nest.steps[axis][operand]
        rank += 1
    if rank == 0:
        nest.extents[0] = rank = 1
        for operand in range(nest.count):
            nest.steps[0][operand] = 0
    nest.rank = rank


cdef Loop numpy_loop(ufunc, tuple dtypes) except *:
    """A ufunc's loop for exactly these dtypes of inputs and result. Its function is NULL if there is none."""
    cdef PyUFuncObject *table = <PyUFuncObject *>ufunc
    cdef Loop loop = Loop(NULL, NULL)
    cdef int row
    numbers = [dtype.num for dtype in dtypes]
    for row in range(table.ntypes if table.nargs == len(dtypes) else 0):
        if numbers == [table.types[row * table.nargs + at] for at in range(table.nargs)]:
            loop.function = <InnerLoop>table.functions[row]
            loop.context = table.data[row] if table.data != NULL else NULL
            break
    return loop


cdef inline void move(char *target, const char *source, Py_ssize_t itemsize) noexcept:
    """With a constant size, each of these is one load and one store."""
    if itemsize == 8:
        memcpy(target, source, 8)
    elif itemsize == 4:
        memcpy(target, source, 4)
    elif itemsize == 1:
        target[0] = source[0]
    elif itemsize == 2:
        memcpy(target, source, 2)
    else:
        memcpy(target, source, 16)


cdef void copy(char **data, const Py_ssize_t *count, const Py_ssize_t *steps, void *context) noexcept:
    cdef Py_ssize_t at, itemsize = <Py_ssize_t>context, source_step = steps[0], target_step = steps[1]
    cdef char *source = data[0]
    cdef char *target = data[1]
    if source_step == itemsize and target_step == itemsize and source != target:
        memcpy(target, source, count[0] * itemsize)
    elif source != target or source_step != target_step:
        for at in range(count[0]):
            move(target + at * target_step, source + at * source_step, itemsize)


cdef void select(char **data, const Py_ssize_t *count, const Py_ssize_t *steps, void *context) noexcept:
    cdef Py_ssize_t at
    cdef int chosen
    cdef char[16] element  # The result may be an input too.
    for at in range(count[0]):
        chosen = 1 + (data[0][at * steps[0]] == 0)
        move(element, data[chosen] + at * steps[chosen], <Py_ssize_t>context)
        move(data[3] + at * steps[3], element, <Py_ssize_t>context)


cdef void index(char **data, const Py_ssize_t *count, const Py_ssize_t *steps, void *context) noexcept:
    cdef Py_ssize_t at
    for at in range(count[0]):
        (<int64_t *>(data[1] + at * steps[1]))[0] = <Py_ssize_t>data[0] + at * steps[0]


cdef void gather(char **data, const Py_ssize_t *count, const Py_ssize_t *steps, void *context) noexcept:
    cdef Table table = (<Table *>context)[0]
    cdef Py_ssize_t at, position
    for at in range(count[0]):
        position = (<int64_t *>(data[0] + at * steps[0]))[0]
        move(data[1] + at * steps[1], table.data + position * table.itemsize, table.itemsize)


cdef void stage(char **data, const Py_ssize_t *count, const Py_ssize_t *steps, void *context) noexcept:
    cdef Staging *staging = <Staging *>context
    cdef double[2 * <int>STAGED] results
    cdef char *operands[2]
    cdef Py_ssize_t[2] computing = [steps[0], staging.itemsize], copying = [staging.itemsize, steps[1]]
    cdef Py_ssize_t start, length
    if steps[1] == staging.itemsize:
        staging.loop.function(data, count, steps, staging.loop.context)
        return
    for start in range(0, count[0], STAGED):
        length = min(count[0] - start, <Py_ssize_t>STAGED)
        operands[0], operands[1] = data[0] + start * steps[0], <char *>results
        staging.loop.function(operands, &length, computing, staging.loop.context)
        operands[0], operands[1] = <char *>results, data[1] + start * steps[1]
        copy(operands, &length, copying, <void *>staging.itemsize)


cdef void multiply(char **data, const Py_ssize_t *count, const Py_ssize_t *steps, void *context) noexcept:
    cdef Product *product = <Product *>context
    cdef char *operands[3]  # NumPy's loop advances these.
    cdef int at
    product.extents[0] = count[0]
    for at in range(3):
        operands[at], product.steps[at] = data[at], steps[at]
    product.loop.function(operands, product.extents, product.steps, product.loop.context)


cdef int64_t load_integer(const char *source, int dtype) noexcept:
    cdef int unused = 64 - 8 * ITEMSIZES[dtype]
    cdef int64_t value = (
        (<int64_t *>source)[0] if unused == 0 else (<int32_t *>source)[0] if unused == 32
        else (<int16_t *>source)[0] if unused == 48 else (<int8_t *>source)[0])
    if KINDS[dtype] == b"b":
        return value != 0
    return value if KINDS[dtype] == b"i" else <int64_t>(<uint64_t>value & (UINT64_MAX >> unused))


cdef inline void store_integer(char *target, int dtype, int64_t value) noexcept:
    if ITEMSIZES[dtype] == 8:
        (<int64_t *>target)[0] = value
    elif ITEMSIZES[dtype] == 4:
        (<int32_t *>target)[0] = <int32_t>value
    elif ITEMSIZES[dtype] == 2:
        (<int16_t *>target)[0] = <int16_t>value
    else:
        target[0] = value != 0 if KINDS[dtype] == b"b" else <char>value


cdef inline int64_t saturated(double value, int dtype) noexcept:
    cdef int unused = 64 - 8 * ITEMSIZES[dtype]
    if value != value:
        return 0
    if KINDS[dtype] == b"u":
        return <int64_t>(
            UINT64_MAX if value >= <double>(UINT64_MAX >> unused) else <uint64_t>value if value > 0 else 0)
    if value >= <double>(INT64_MAX >> unused):
        return INT64_MAX >> unused
    return INT64_MIN >> unused if value <= <double>(INT64_MIN >> unused) else <int64_t>value


cdef inline bint is_single(int dtype) noexcept:
    return ITEMSIZES[dtype] == (8 if KINDS[dtype] == b"c" else 4)


cdef inline void convert(char *target, int to, const char *source, int dtype) noexcept:
    """As the IR's cast does, and NumPy's does not, this saturates a float to an integer, and NaN gives 0."""
    cdef double[2] parts = [0, 0]
    cdef int64_t whole
    cdef int part
    if KINDS[dtype] in b"fc":
        for part in range(1 + (KINDS[dtype] == b"c")):
            parts[part] = (<float *>source)[part] if is_single(dtype) else (<double *>source)[part]
        if KINDS[to] == b"b":
            target[0] = parts[0] != 0 or parts[1] != 0
        elif KINDS[to] in b"iu":
            store_integer(target, to, saturated(parts[0], to))
    else:
        whole = load_integer(source, dtype)
        if KINDS[to] in b"biu":
            store_integer(target, to, whole)
        elif is_single(to):  # By way of a double, it would be rounded twice.
            parts[0] = <float><uint64_t>whole if KINDS[dtype] == b"u" else <float>whole
        else:
            parts[0] = <double><uint64_t>whole if KINDS[dtype] == b"u" else <double>whole
    for part in range((KINDS[to] == b"f") + 2 * (KINDS[to] == b"c")):
        if is_single(to):
            (<float *>target)[part] = <float>parts[part]
        else:
            (<double *>target)[part] = parts[part]


cdef void cast(char **data, const Py_ssize_t *count, const Py_ssize_t *steps, void *context) noexcept:
    cdef int source = <size_t>context // MAX_DTYPES, target = <size_t>context % MAX_DTYPES
    cdef Py_ssize_t at
    for at in range(count[0]):
        convert(data[1] + at * steps[1], target, data[0] + at * steps[0], source)


cdef object python_number(char *source, int dtype):
    if KINDS[dtype] == b"b":
        return source[0] != 0
    if KINDS[dtype] == b"i":
        return load_integer(source, dtype)
    if KINDS[dtype] == b"u":
        return <uint64_t>load_integer(source, dtype)
    if KINDS[dtype] == b"f":
        return <double>(<float *>source)[0] if is_single(dtype) else (<double *>source)[0]
    return np.frombuffer(source[:ITEMSIZES[dtype]], DTYPES[dtype]).item()


cdef Loop copy_loop(Py_ssize_t itemsize) noexcept:
    return Loop(copy, <void *>itemsize)


cdef Loop cast_loop(int source, int target) noexcept:
    """Its function is NULL if a 16-bit float has to be converted."""
    if source == target:
        return copy_loop(ITEMSIZES[source])
    if not KINDS[source] or not KINDS[target]:
        return Loop(NULL, NULL)
    cdef void *context = <void *><size_t>(source * MAX_DTYPES + target)
    return Loop(cast, context)


cdef Loop select_loop(Py_ssize_t itemsize) noexcept:
    return Loop(select, <void *>itemsize)


cdef Loop index_loop() noexcept:
    """Stores its first operand's address, which is no address but an element's number."""
    return Loop(index, NULL)


cdef Loop gather_loop(Table *table) noexcept:
    return Loop(gather, table)


cdef Loop staged_loop(Staging *staging) noexcept:
    """Has a loop write its results side by side, and then moves them to their places.

    NumPy's loops for negative, isnan, isinf, isfinite and signbit go wrong if their results lie apart.
    """
    return Loop(stage, staging)


cdef Loop product_loop(Product *product) noexcept:
    return Loop(multiply, product)
