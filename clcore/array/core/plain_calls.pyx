"""Records the plain calls of products and reductions without running Python.

Each function gives None for any other call, which the function of the namespace then takes, with its errors.
"""

from clcore.array.core.engine cimport BOOL_CODE, ITEMSIZES, KINDS, MAX_RANK
from clcore.array.core.facts cimport is_selection
from clcore.array.core.nodes cimport Node, operation_id, pending_node
from clcore.array.core.strided cimport Strided, link_array, new_view, publish, size_of, storage

from functools import partial

cdef int CONTRACT_OP = operation_id("contract", None), SUM_OP = operation_id("reduce", "add")


def plain_product(first, second):
    """first @ second, for vectors or matrices of one numeric dtype that are not empty. Otherwise None."""
    if not (isinstance(first, Strided) and isinstance(second, Strided)):
        return None
    cdef Strided a = <Strided>first, b = <Strided>second
    if not (0 < a.rank <= 2 and 0 < b.rank <= 2 and a.code == b.code != BOOL_CODE
            and a.extents[a.rank - 1] == b.extents[0] and size_of(a) and size_of(b)):
        return None
    cdef int rank = a.rank + b.rank - 1
    cdef Py_ssize_t[3] domain = [a.extents[0], 0, 0]
    domain[rank - 1] = b.extents[0]
    if b.rank == 2:
        domain[rank - 2] = b.extents[1]
        b = with_axes(b, 2, 1, 0)
        a = with_axes(a, 3, 0, 1) if a.rank == 2 else a
    cdef Node node = pending_node(storage(a).engine, CONTRACT_OP, a.code, rank, rank - 1, domain, 2)
    link_array(node, a)
    link_array(node, b)
    return publish(node)


cdef Strided with_axes(Strided matrix, int rank, int first, int last):
    """A view whose first and last axes are these of a matrix. A middle one has length 1."""
    cdef Strided view = new_view(matrix, rank)
    view.extents[1], view.steps[1], view._offset = 1, 0, matrix._offset
    view.extents[0], view.steps[0] = matrix.extents[first], matrix.steps[first]
    view.extents[rank - 1], view.steps[rank - 1] = matrix.extents[last], matrix.steps[last]
    return view


def _product(tuple arguments, dict options):
    return plain_product(arguments[0], arguments[1]) if len(arguments) == 2 and not options else None


cdef bint mark_axes(axis, int rank, bint *is_reduced) except -1:
    """Gives False unless `axis` is None, or one or more distinct axes that are in range."""
    cdef int at
    for at in range(rank):
        is_reduced[at] = axis is None
    axes = () if axis is None else axis if type(axis) is tuple else (axis,)
    for each in axes:
        if type(each) is not int or not -rank <= each < rank or is_reduced[each % rank]:
            return False
        is_reduced[each % rank] = True
    return axis is None or len(axes) > 0


def _reduction(int op, tuple arguments, dict options):
    """A call with an array that is not empty, and at most `axis` and `keepdims`, that needs no conversion."""
    cdef bint[MAX_RANK] is_reduced
    cdef bint has_axis = "axis" in options, has_keepdims = "keepdims" in options
    cdef int axis, count = 0, kept
    if not (0 < len(arguments) <= 2 - has_axis and len(options) == has_axis + has_keepdims
            and isinstance(arguments[0], Strided)):
        return None
    cdef Strided x = <Strided>arguments[0]
    axes = arguments[1] if len(arguments) == 2 else options.get("axis")
    keepdims = options.get("keepdims", False)
    if KINDS[x.code] not in b"fiu" or (op == SUM_OP and KINDS[x.code] != b"f" and ITEMSIZES[x.code] < 8):
        return None
    if not (0 < x.rank <= MAX_RANK // 2 and size_of(x) and type(keepdims) is bool
            and mark_axes(axes, x.rank, is_reduced) and not is_selection(x)):
        return None
    for axis in range(x.rank):
        count += is_reduced[axis]
    kept = x.rank if keepdims else x.rank - count
    cdef Strided view = new_view(x, kept + count)
    cdef int[2] places = [0, kept]  # The next axis of the view that is kept, and the next that is reduced.
    view._offset = x._offset
    for axis in range(x.rank):
        if is_reduced[axis] and keepdims:
            view.extents[places[0]], view.steps[places[0]] = 1, 0
            places[0] += 1
        view.extents[places[is_reduced[axis]]] = x.extents[axis]
        view.steps[places[is_reduced[axis]]] = x.steps[axis]
        places[is_reduced[axis]] += 1
    cdef Node node = pending_node(storage(x).engine, op, x.code, view.rank, kept, view.extents, 1)
    link_array(node, view)
    return publish(node)


# By the name of NumPy's function. Each takes the tuple of arguments and the dict of options.
PLAIN_CALLS = {
    "dot": _product,
    "matmul": _product,
    "sum": partial(_reduction, SUM_OP),
    "max": partial(_reduction, operation_id("reduce", "maximum")),
    "min": partial(_reduction, operation_id("reduce", "minimum")),
}
