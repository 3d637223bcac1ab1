"""What a compiled function is specialized on: the types of its arguments, and the globals that it reads."""

cimport cython
from cpython.dict cimport PyDict_GetItem
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from libc.string cimport memcpy

from clcore.array.core.strided cimport Strided, holder, storage

from types import FunctionType, MethodType, ModuleType

import numpy as np

from clcore.array.core.engine import engine_for

NARROW = NARROW_BOUND  # Below this, the sum of two integers fits 32 bits.
MISSING = object()

cdef tuple UNCHANGING = (int, float, str, type, type(None), FunctionType, ModuleType)
cdef object missing = MISSING, generic = np.generic, integer = np.integer


cpdef fetch(holder, name):
    """An item of a dict or an attribute of anything else, or MISSING."""
    cdef PyObject *found
    if type(holder) is dict:
        found = PyDict_GetItem(holder, name)
        return missing if found == NULL else <object>found
    try:
        return getattr(holder, name)
    except (AttributeError, ValueError):  # An empty cell raises the latter.
        return missing


@cython.final
cdef class Guards:
    """Guards(entries). Calling it tells whether each (holder, name, value) still has that value."""

    def __init__(self, entries):
        self.entries = tuple(entries)

    def __call__(self):
        return self.hold()

    cdef bint hold(self) except -1:
        cdef tuple entry
        for entry in self.entries:
            value, now = entry[2], fetch(entry[0], entry[1])
            if now is not value and not is_equal(now, value):
                return False
        return True


cdef bint is_equal(a, b) except -1:
    """The guard of a list has a copy of it."""
    if a is b or type(a) is not type(b):
        return a is b
    if isinstance(a, (list, tuple)):
        return len(a) == len(b) and all([is_equal(x, y) for x, y in zip(a, b)])
    if type(a) is MethodType:  # Each access of a method makes a new object.
        return a.__self__ is b.__self__ and a.__func__ is b.__func__
    return isinstance(a, (int, float, complex, str, generic)) and repr(a) == repr(b)


cpdef bint is_container(value):
    return isinstance(value, (tuple, list, slice, range))


cpdef items_of(value):
    return value if isinstance(value, (tuple, list)) else (value.start, value.stop, value.step)


cpdef bint has_unit_stride(Strided array):
    return array.rank > 0 and (array.steps[array.rank - 1] == 1 or array.extents[array.rank - 1] <= 1)


cpdef bint is_exported(Strided array):
    return storage(array).exported


cdef int append(Key *key, const void *data, Py_ssize_t size) except -1:
    if key.size + size > KEY_BYTES:
        raise TypeError("a compiled function cannot take so many values; pass a long list as an array")
    memcpy(key.data + key.size, data, size)
    key.size += size
    return 0


cdef inline int append_identity(Key *key, char tag, value) except -1:
    cdef void *address = <void *>value
    append(key, &tag, 1)
    return append(key, &address, sizeof(address))


cdef object flatten(tuple values, Key *key):
    """The values within all containers, in order. The containers' types and lengths go to the key."""
    cdef Py_ssize_t count = len(values)
    append(key, &count, sizeof(count))
    for value in values:
        if not isinstance(value, Strided) and is_container(value):
            return add_leaves(values, [], key)
    return values


cdef list add_leaves(values, list leaves, Key *key):
    cdef Py_ssize_t[2] place
    for value in values:
        if is_container(value):
            items = items_of(value)
            place[0], place[1] = len(leaves), len(items)
            append_identity(key, b"(", type(value))
            append(key, place, sizeof(place))
            add_leaves(items, leaves, key)
        else:
            leaves.append(value)
    return leaves


cdef inline bint is_narrow(long long value) noexcept:
    return -NARROW_BOUND < value < NARROW_BOUND


cdef Engine describe(leaves, Key *key):
    """Add the types of some leaves to the key. Gives the engine of their arrays, or else the default one."""
    cdef Engine engine = None
    cdef int overflow
    for value in leaves:
        if isinstance(value, Strided):
            engine = describe_array(<Strided>value, leaves, engine, key)
        elif type(value) is float or type(value) is bool or type(value) is complex:
            append_identity(key, b"n", type(value))
        elif isinstance(value, (int, integer)):
            number = PyLong_AsLongLongAndOverflow(value, &overflow)
            if overflow and isinstance(value, int):
                raise OverflowError(f"in compiled code an int is an int64, and {value} is not; try np.uint64")
            append_identity(key, b"i" if is_narrow(number) and not overflow else b"l", type(value))
        elif isinstance(value, (float, complex)) or (
                isinstance(value, generic) and value.dtype.kind in "bfcV"):
            append_identity(key, b"n", type(value))
        else:
            describe_constant(value, key, True)
    if engine is None:
        engine = engine_for()
    append_identity(key, key.is_narrow, engine)
    return engine


cdef int describe_constant(value, Key *key, bint is_outermost) except -1:
    """Most go by their identity. But a call may make a new string, method or closure that equals the last."""
    cdef bytes text
    if type(value) in (str, int, float) and len(text := f"{value!r}\0".encode()) < 64:
        append_identity(key, b"v", type(value))
        return append(key, <char *>text, len(text))
    if type(value) is MethodType:
        append_identity(key, b"m", value.__self__)
        return describe_constant(value.__func__, key, False)
    if is_outermost and type(value) is FunctionType and not (value.__kwdefaults__ or value.__dict__):
        held = [fetch(cell, "cell_contents") for cell in value.__closure__ or ()]
        held += value.__defaults__ or ()
        if all([isinstance(each, UNCHANGING) for each in held]):
            append_identity(key, b"f", value.__code__)
            append_identity(key, b"g", value.__globals__)
            for each in held:
                describe_constant(each, key, False)
            return 0
    return append_identity(key, b"o", value)


cdef Engine describe_array(Strided array, leaves, Engine engine, Key *key):
    cdef int axis
    cdef short first = 0
    if engine is not None and engine is not storage(array).engine:
        raise ValueError(
            f"arrays on different devices cannot be mixed: {engine.device!r} and {array.device!r}; "
            "move one with to_device()")
    for other in leaves:
        if isinstance(other, Strided) and holder(<Strided>other) is holder(array):
            break
        first += 1
    for axis in range(array.rank):
        key.is_narrow &= is_narrow(array.extents[axis]) and is_narrow(array.steps[axis])
    cdef char[4] traits = [
        b"a", array.code, array.rank, has_unit_stride(array) + 2 * array._is_scalar + 4 * is_exported(array)]
    append(key, traits, sizeof(traits))
    append(key, &first, sizeof(first))
    return storage(array).engine
