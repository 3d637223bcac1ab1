"""Shortcuts for indexing an array that is on the host: one element by integers, and a few by index arrays.

They record nothing. Each gives None or False for any call that is not plain, and the general path takes that.
"""

cimport numpy as cnp
from cpython.long cimport PyLong_AsLongAndOverflow
from libc.string cimport memcpy

from clcore.array.core cimport engine as settings
from clcore.array.core.engine cimport DTYPES, ITEMSIZES, KINDS, is_integer
from clcore.array.core.evaluation cimport evaluate_node, is_for_host
from clcore.array.core.exchange cimport upload
from clcore.array.core.loops cimport load_integer
from clcore.array.core.nodes cimport Node, store_number
from clcore.array.core.residence cimport host_node, is_private
from clcore.array.core.strided cimport dense_array, host_view, size_of, storage
from clcore.runtime.handle cimport alive, counters

import numpy as np

cdef object ndarray = np.ndarray


cdef inline char *element_address(Strided array, key) noexcept:
    """NULL unless the key is an int for each axis, and each is in range."""
    cdef bint is_tuple = type(key) is tuple
    cdef Py_ssize_t index, offset = array._offset
    cdef int axis, overflow = 0
    if array.rank != (len(<tuple>key) if is_tuple else 1):
        return NULL
    for axis in range(array.rank):
        part = (<tuple>key)[axis] if is_tuple else key
        if type(part) is not int:
            return NULL
        index = PyLong_AsLongAndOverflow(part, &overflow)
        index += array.extents[axis] * (index < 0)
        if overflow or not 0 <= index < array.extents[axis]:
            return NULL
        offset += index * array.steps[axis]
    return storage(array).data + offset * ITEMSIZES[array.code]


cdef Strided get_element(Strided array, key):
    cdef char *address = element_address(array, key) if is_on_host(array) else NULL
    if address == NULL:
        return None
    cdef Node node = storage(array)
    alive(node.engine.queue)
    node = host_node(node.engine, array.code, ITEMSIZES[array.code], address)
    cdef Strided element = dense_array(node, 0, NULL)
    element._is_scalar = True
    counters.host_ops += 1
    return element


cdef inline bint copy_number(char *target, Strided array, value) except -1:
    """Write a 0-d array of an array's dtype, or a Python number that the dtype can take."""
    cdef double[2] number
    if type(value) is int or type(value) is float or type(value) is complex:
        if not store_number(value, array.code, <char *>number):
            return False
        memcpy(target, number, ITEMSIZES[array.code])
        return True
    if not is_alike(value, array) or (<Strided>value).rank:
        return False
    memcpy(number, host_address(value), ITEMSIZES[array.code])
    memcpy(target, number, ITEMSIZES[array.code])
    return True


cdef inline bint is_alike(value, Strided array) noexcept:
    return (isinstance(value, Strided) and (<Strided>value).code == array.code and is_on_host(<Strided>value)
            and storage(<Strided>value).engine is storage(array).engine)


cdef bint set_element(Strided array, key, value) except -1:
    cdef char *address = element_address(array, key) if is_on_host(array) else NULL
    if address == NULL or not is_free_to_write(array):
        return False
    alive(storage(array).engine.queue)
    if not copy_number(address, array, value):
        return False
    note_write(array)
    return True


cdef bint settles_on_host(Strided array) except -1:
    if storage(array).is_small and storage(array).data == NULL and is_for_host(storage(array)):
        evaluate_node(storage(array))
    return is_on_host(array)


cdef tuple numpy_key(Strided array, key):
    """The key for NumPy, if the array and its index arrays are on the host and select few elements."""
    cdef list parts = []
    cdef double per_index = size_of(array), indices = 1
    cdef int axis = 0, used
    if per_index == 0 or not settles_on_host(array):
        return None
    shape = None
    for part in key if type(key) is tuple else (key,):
        if isinstance(part, Strided):
            if storage(part).engine is not storage(array).engine or not settles_on_host(part):
                return None
            part = host_view(part).copy()  # It may be a view of the target.
        if type(part) is ndarray and part.ndim and part.dtype.kind in "biu":
            used = part.ndim if part.dtype.kind == "b" else 1
            if part.shape != shape:
                indices, shape = indices * part.size, part.shape
        elif type(part) is int or (type(part) is slice and is_plain(part)):
            used = 1
        else:
            return None
        for axis in range(axis, min(axis + used, array.rank)):
            per_index /= array.extents[axis] if type(part) is not slice else 1
        axis += 1
        parts.append(part)
    is_small = shape is not None and per_index * indices <= settings.host_limit
    return tuple(parts) if is_small and is_on_host(array) else None


cdef inline bint is_plain(slice part) except -1:
    return all([bound is None or type(bound) is int for bound in (part.start, part.stop, part.step)])


cdef Strided get_elements(Strided vector, Strided index):
    """vector[index], for an index of one axis whose values are all in range."""
    cdef Py_ssize_t at, position, itemsize = ITEMSIZES[vector.code], count = index.extents[0]
    cdef Node node = host_node(storage(vector).engine, vector.code, count * itemsize, NULL)
    cdef char *source = host_address(vector)
    cdef char *positions = host_address(index)
    for at in range(count):
        position = load_integer(positions + at * index.steps[0] * ITEMSIZES[index.code], index.code)
        position += vector.extents[0] * (position < 0 and KINDS[index.code] == b"i")
        if not 0 <= position < vector.extents[0]:
            return None
        memcpy(node.data + at * itemsize, source + position * vector.steps[0] * itemsize, itemsize)
    alive(node.engine.queue)
    counters.host_ops += 1
    return dense_array(node, 1, &count)


cdef Strided get_selection(Strided array, key):
    cdef Strided index = <Strided>key if isinstance(key, Strided) else None
    if (index is not None and array.rank == index.rank == 1 and is_integer(index.code) and is_on_host(array)
            and is_on_host(index) and index.extents[0] <= settings.host_limit
            and storage(index).engine is storage(array).engine):
        return get_elements(array, index)
    parts = numpy_key(array, key)
    if parts is None:
        return None
    alive(storage(array).engine.queue)
    selected = upload(storage(array).engine, host_view(array)[parts])
    counters.host_ops += 1
    return selected


cdef bint set_selection(Strided array, key, value) except -1:
    cdef Node node
    if isinstance(value, Strided) and settles_on_host(value) and is_alike(value, array):
        values = host_view(value).copy() if size_of(value) <= settings.host_limit else None
    elif is_on_host(array) or storage(array).is_small:
        values = np.empty((), DTYPES[array.code])
        values = values if copy_number(<char *>cnp.PyArray_DATA(values), array, value) else None
    else:
        return False
    parts = None if values is None else numpy_key(array, key)
    if parts is None or not is_free_to_write(array):
        return False
    node = storage(array)
    node.engine.lock()  # NumPy may let other threads run.
    try:
        if node is not storage(array) or node.data == NULL or node.readers != NULL or not is_private(node):
            return False
        host_view(array)[parts] = values
        note_write(array)
    finally:
        node.engine.unlock()
    return True
