"""The checks for other libraries' operands and callers. They are compiled, as every call pays for them."""

from cpython.object cimport PyObject, PyObject_Call

from clcore.array.core.strided cimport Strided

from functools import cache

import numpy as np

from clcore.array.core.errors import HostOnlyError


cdef extern from *:
    PyObject *PyEval_GetGlobals()
    void *PyEval_GetFrame()

cdef frozenset PLAIN = frozenset({np.ndarray, np.memmap, bool, int, float, str, type, type(None)})


@cache
def _has_own_protocols(kind):
    return (
        issubclass(kind, np.ndarray) or hasattr(kind, "__array_ufunc__")
        or hasattr(kind, "__array_function__"))


cpdef bint is_labelled(value) except -1:
    """Whether a value is an array that carries more than elements, such as labels, a mask or units."""
    return not isinstance(value, Strided) and type(value) not in PLAIN and _has_own_protocols(type(value))


cdef bint holds_labels(value) except -1:
    if type(value) is not list and type(value) is not tuple:
        return is_labelled(value)
    for each in value:
        if is_labelled(each):
            return True
    return False


cpdef bint has_labels(tuple arguments, dict options) except -1:
    """Whether a call has a labelled operand, even inside a sequence such as concatenate() takes."""
    for value in arguments:
        if holds_labels(value):
            return True
    for value in options.values():
        if holds_labels(value):
            return True
    return False


def with_fallbacks(ours, if_labelled, if_host_only, if_plain):
    """A function that calls ours, but leaves a call to a fallback unless that gives NotImplemented.

    `if_labelled`, which may be None, is tried first for labelled operands. `if_host_only` is tried after ours
    has raised HostOnlyError. Before all comes `if_plain`, unless it is None or gives None. Each takes the
    tuple of arguments and the dict of options.
    """

    def function(*arguments, **options):
        if if_plain is not None:
            result = if_plain(arguments, options)
            if result is not None:
                return result
        if if_labelled is not None and has_labels(arguments, options):
            result = if_labelled(arguments, options)
            if result is not NotImplemented:
                return result
        try:
            return PyObject_Call(ours, arguments, options)
        except HostOnlyError:
            result = if_host_only(arguments, options)
            if result is NotImplemented:
                raise
        return result

    return function


cdef str module_of(names):
    module = (<dict>names).get("__name__")
    return module if type(module) is str else ""


cdef bint is_within(str module, tuple prefixes) except -1:
    for prefix in prefixes if module else ():
        if module[0] == (<str>prefix)[0] and module.startswith(prefix):
            return True
    return False


cdef bint is_called_from(tuple prefixes) except -1:
    """Whether the name of the module whose Python code is running starts with one of these."""
    return PyEval_GetGlobals() != NULL and is_within(module_of(<object>PyEval_GetGlobals()), prefixes)


cpdef str calling_module(int skipped=0):
    """The module that the running code works for, after skipping some frames.

    NumPy's code and ours only pass a request on.
    """
    cdef str module
    if not skipped and not is_called_from(("numpy.", "clcore.")):  # This needs no frame object.
        return "" if PyEval_GetGlobals() == NULL else module_of(<object>PyEval_GetGlobals())
    frame = None if PyEval_GetFrame() == NULL else <object>PyEval_GetFrame()
    while frame is not None:
        module = module_of(frame.f_globals)
        if skipped <= 0 and not is_within(module, ("numpy.", "clcore.")):
            return module
        frame, skipped = frame.f_back, skipped - 1
    return ""
