"""Basic indexing: integers, slices, None and Ellipsis, all of which give views."""

from cpython.number cimport PyNumber_AsSsize_t
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack

from clcore.array.core.engine cimport is_integer
from clcore.array.core.nodes cimport BUFFER_OP
from clcore.array.core.strided cimport new_view, size_of, storage

from numpy import integer


cdef inline bint is_integer_scalar(part) noexcept:
    """One that is pending does not count, since the device may be able to use it without a wait."""
    return (isinstance(part, Strided) and (<Strided>part)._is_scalar and is_integer((<Strided>part).code)
            and storage(<Strided>part).op == BUFFER_OP)


cdef Strided basic_view(Strided array, key, bint *is_element):
    """The view for a basic key, or None for any other. Sets `is_element` if NumPy would give a scalar."""
    cdef tuple parts = key if type(key) is tuple else (key,)
    cdef int integers = 0, slices = 0, added = 0, ellipses = 0
    for part in parts:
        if type(part) is slice:
            slices += 1
        elif part is None:
            added += 1
        elif part is Ellipsis:
            ellipses += 1
        elif type(part) is int or isinstance(part, integer) or is_integer_scalar(part):
            integers += 1
        else:
            return None
    if ellipses > 1:
        raise IndexError("an index can only have a single ellipsis ('...')")
    cdef int untouched = array.rank - integers - slices
    if untouched < 0:
        raise IndexError(
            f"too many indices for array: array is {array.rank}-dimensional, "
            f"but {integers + slices} were indexed")
    cdef Strided view = new_view(array, array.rank - integers + added)
    cdef Py_ssize_t start, stop, step, offset = array._offset
    cdef int place, source = 0, target = 0
    is_element[0] = view.rank == 0 and not ellipses
    for place in range(len(parts) + (untouched > 0 and not ellipses)):
        part = parts[place] if place < len(parts) else Ellipsis
        if part is Ellipsis:
            for _ in range(untouched):
                view.extents[target], view.steps[target] = array.extents[source], array.steps[source]
                source, target = source + 1, target + 1
        elif part is None:
            view.extents[target], view.steps[target] = 1, 0
            target += 1
        elif type(part) is slice:
            PySlice_Unpack(part, &start, &stop, &step)
            view.extents[target] = PySlice_AdjustIndices(array.extents[source], &start, &stop, step)
            view.steps[target] = array.steps[source] * (step if view.extents[target] > 1 else 1)
            offset += start * array.steps[source]
            source, target = source + 1, target + 1
        else:
            start = PyNumber_AsSsize_t(part, IndexError)
            if not -array.extents[source] <= start < array.extents[source]:
                raise IndexError(
                    f"index {start} is out of bounds for axis {source} with size {array.extents[source]}")
            offset += (start + array.extents[source] if start < 0 else start) * array.steps[source]
            source += 1
    view._offset = offset if size_of(view) else 0
    return view
