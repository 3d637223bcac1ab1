"""The Array class: its operators and indexing. Its other methods are in methods.py."""

cimport cython
from cpython.buffer cimport PyBUF_FORMAT, PyBUF_FULL_RO, PyBUF_WRITABLE, PyObject_GetBuffer
from cpython.mem cimport PyMem_Malloc
from cpython.object cimport Py_EQ, Py_NE

from clcore.array.core.engine cimport DTYPES, is_integer
from clcore.array.core.exchange cimport read_number
from clcore.array.core.foreign cimport calling_module, is_called_from
from clcore.array.core.host_indexing cimport get_element, get_selection, set_element, set_selection
from clcore.array.core.nodes cimport CAST_OP, Node, pending_node, scalar_node
from clcore.array.core.slicing cimport basic_view
from clcore.array.core.strided cimport Strided, copy_of, link_scalar, size_of, storage
from clcore.array.core.ufunc cimport Ufunc, kind_of
from clcore.array.core.writes cimport assign_array, check_writeable, store

import sys

import numpy
from numpy import generic, matrix, ndarray

from clcore.array.core.exchange import kernel_argument
from clcore.array.core.hooks import Methods, slow_paths
from clcore.array.core.plain_calls import plain_product
from clcore.array.core.snapshots import buffer_for, forget
from clcore.array.core.strided import set_array_type
from clcore.array.core.ufunc import ufunc


cdef extern from *:
    """
    #define clcore_clear_exporter(buffer) Py_CLEAR((buffer)->obj)
    /* numpy.asarray() probes for two protocols that an array refuses. Cython's `raise` would build a
       traceback for each, only for NumPy to discard. The caller of these must own no references. */
    #define clcore_refuse_attribute(text) return (PyErr_SetString(PyExc_AttributeError, text), NULL)
    #define clcore_refuse_buffer(text) return (PyErr_SetString(PyExc_TypeError, text), -1)
    """
    void clcore_clear_exporter(Py_buffer *buffer)
    void clcore_refuse_attribute(const char *text)
    void clcore_refuse_buffer(const char *text)
    void *PyEval_GetGlobals()

cdef Ufunc ADD = ufunc("add", 2)
cdef Ufunc SUBTRACT = ufunc("subtract", 2)
cdef Ufunc MULTIPLY = ufunc("multiply", 2)
cdef Ufunc DIVIDE = ufunc("divide", 2)
cdef Ufunc FLOOR_DIVIDE = ufunc("floor_divide", 2)
cdef Ufunc REMAINDER = ufunc("remainder", 2)
cdef Ufunc BITWISE_AND = ufunc("bitwise_and", 2)
cdef Ufunc BITWISE_OR = ufunc("bitwise_or", 2)
cdef Ufunc BITWISE_XOR = ufunc("bitwise_xor", 2)
cdef Ufunc LEFT_SHIFT = ufunc("left_shift", 2)
cdef Ufunc RIGHT_SHIFT = ufunc("right_shift", 2)
cdef Ufunc POWER = ufunc("power", 2)
cdef Ufunc NEGATIVE = ufunc("negative", 1)
cdef Ufunc POSITIVE = ufunc("positive", 1)
cdef Ufunc ABSOLUTE = ufunc("absolute", 1)
cdef Ufunc INVERT = ufunc("invert", 1)
cdef Ufunc SQUARE = ufunc("square", 1)
# In the order of Py_LT to Py_GE.
cdef tuple COMPARISONS = tuple([
    ufunc(name, 2) for name in ("less", "less_equal", "equal", "not_equal", "greater", "greater_equal")])
# NumPy's scalars call these for their operators, as in `numpy.float64(2) * a`.
cdef dict OPERATORS = {
    getattr(numpy, each.__name__): each for each in (ADD, SUBTRACT, MULTIPLY, DIVIDE, *COMPARISONS)}
# To these an array may pass for one of NumPy's. See _protocols/callers.py.
cdef tuple NUMPY_ONLY_MODULES = ("skimage.", "scipy.ndimage.", "matplotlib.", "pandas.")
cdef int UINT8_CODE = DTYPES.index("uint8")
cdef tuple HOST_OPERANDS = (ndarray, generic, list, tuple, range, int, float, complex)


cdef bint needs_memoryview(Strided array) except -1:
    """NumPy asks for a memoryview before it tries __array__, which would then never hear of dtype and copy.

    So only callers that cannot do without one get one: scikit-image's fused functions, and a bytearray.
    """
    if is_called_from(("skimage.",)):
        return True
    return (
        array.code == UINT8_CODE and PyEval_GetGlobals() != NULL
        and not {"bytearray", "extend"}.isdisjoint(sys._getframe().f_code.co_names))


cdef inline bint is_operand(value) except -1:
    """Other types, such as Dask's arrays, get their turn at the operator."""
    return kind_of(value) >= 0 or isinstance(value, HOST_OPERANDS)


cdef inline bint outranks(value) except -1:
    """A masked array or a matrix means more than its elements, so the operator is its own."""
    return isinstance(value, ndarray) and value.__array_priority__ > Methods.__array_priority__


cdef inline bint is_repetition(Strided self, other) except -1:
    """[0] * a.sum() repeats the list, as it does for NumPy's integers."""
    return self._is_scalar and isinstance(other, (list, tuple)) and self.dtype.kind in "iu"


cdef inline object forward(Ufunc function, Strided self, other):
    if kind_of(other) >= 0 or (isinstance(other, HOST_OPERANDS) and not outranks(other)):
        return function.apply(self, other, None)
    return NotImplemented


cdef inline object reflected(Ufunc function, Strided self, other):
    return function.apply(other, self, None) if is_operand(other) else NotImplemented


cdef inline bint is_text(value) except -1:
    return isinstance(value, (ndarray, generic)) and value.dtype.kind in "SUT"


cdef inline object in_place(Ufunc function, Strided self, other):
    if self._is_scalar or not (is_operand(other) or slow_paths.updates_in_place(other)):
        return NotImplemented
    return function.apply(self, other, self)


@cython.final
@cython.no_gc_clear
cdef class Array(Strided, Methods):
    """An n-dimensional array on an OpenCL device, which behaves as NumPy's does.

    Array(shape, dtype) is empty(shape, dtype), as in NumPy. Most arrays are made by asarray() and the like.
    """

    def __init__(self, shape, dtype=None, buffer=None, offset=0, strides=None, order=None):
        if self.extents != NULL:
            raise TypeError("an Array cannot be initialized twice")
        if buffer is not None or offset or strides is not None:
            raise TypeError("a device array cannot lie in a host buffer; use numpy.ndarray, or frombuffer()")
        cdef Strided made = slow_paths.empty(shape, dtype, order or "C")
        cdef Node node = storage(made)
        self.extents = <Py_ssize_t *>PyMem_Malloc(2 * made.rank * sizeof(Py_ssize_t))
        if self.extents == NULL:
            raise MemoryError()
        self.steps, self.rank, self.code = self.extents + made.rank, made.rank, made.code
        for axis in range(self.rank):
            self.extents[axis], self.steps[axis] = made.extents[axis], made.steps[axis]
        del made
        self._writeable = self._is_blank = True
        self.hold(node)

    @property
    def __class__(self):
        if is_called_from(NUMPY_ONLY_MODULES) or (
                is_called_from(("abc", "numpy._core.numeric"))  # These ask on behalf of their callers.
                and calling_module(1).startswith(NUMPY_ONLY_MODULES)):
            return slow_paths.apparent_type(self)
        return Array

    @property
    def __array_interface__(self):
        """Only for callers that describe an array by it. Given strides, Pillow reads it with tobytes()."""
        if not is_called_from(("PIL.", "skimage.morphology.footprints")):
            clcore_refuse_attribute("a device array has no __array_interface__, or any memory on the host")
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "strides": self.strides}

    def __getbuffer__(self, Py_buffer *buffer, int flags):
        if not flags & PyBUF_FORMAT or (flags == PyBUF_FULL_RO and not needs_memoryview(self)):
            clcore_clear_exporter(buffer)
            clcore_refuse_buffer("a device array has no memory on the host; use its tobytes(), or to_numpy()")
        host = buffer_for(self, flags & PyBUF_WRITABLE != 0)
        clcore_clear_exporter(buffer)  # The copy takes the place of this array as the exporter.
        PyObject_GetBuffer(host, buffer, flags)

    def __array_ufunc__(self, theirs, method, /, *inputs, **options):
        cdef Ufunc ours = OPERATORS.get(theirs) if method == "__call__" and not options else None
        if ours is not None and len(inputs) == 2 and kind_of(inputs[0]) >= 0 and kind_of(inputs[1]) >= 0:
            return ours.apply(inputs[0], inputs[1], None)
        return slow_paths.apply_ufunc(self, theirs, method, inputs, options)

    def __hash__(self):
        if not self._is_scalar:
            raise TypeError("unhashable type: 'Array'")
        number = self.item()
        return hash(number) if number == number else id(self) >> 4  # Each NaN that item() gives hashes anew.

    def __bool__(self):
        if size_of(self) != 1:
            amount = "more than one element" if size_of(self) else "no elements"
            raise ValueError(
                f"The truth value of an array with {amount} is ambiguous. Use a.any() or a.all()")
        return bool(read_number(self))

    cpdef _number(self):
        if self.rank:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return read_number(self)

    def __int__(self):
        return int(self._number())

    def __float__(self):
        return float(self._number())

    def __index__(self):
        if self.rank or not is_integer(self.code):
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return read_number(self)

    def __len__(self):
        if self.rank == 0:
            raise TypeError("len() of unsized object")
        return self.extents[0]

    def __getitem__(self, key):
        cdef bint is_element = False
        cdef Strided view = get_element(self, key)
        if view is not None:
            return view
        view = basic_view(self, key, &is_element)
        if view is None:
            view = get_selection(self, key)
            return slow_paths.get_advanced(self, key) if view is None else view
        return copy_of(view, view.code) if is_element else view

    def __setitem__(self, key, value):
        cdef bint is_element = False
        cdef Node scalar, node
        self._is_scalar = False  # The standard lets any 0-d array be written, and then it is no NumPy scalar.
        if set_element(self, key, value):
            return
        cdef Strided view = basic_view(self, key, &is_element)
        check_writeable(self)
        if type(value) is ndarray:
            forget(self, value)
        if view is None:
            if not set_selection(self, key, value):
                slow_paths.set_advanced(self, key, value)
        elif isinstance(value, Strided) and not (is_element and (<Strided>value).rank):
            assign_array(view, <Strided>value)
        else:
            scalar = None
            if kind_of(value) >= 0 and not isinstance(value, Strided):
                scalar = scalar_node(storage(self).engine, value, view.code)
            if scalar is None:
                assign_array(view, slow_paths.as_assigned(view, value, is_element))
                return
            node = pending_node(scalar.engine, CAST_OP, view.code, view.rank, view.rank, view.extents, 1)
            link_scalar(node, scalar)
            store(view, node)

    def __delitem__(self, key):
        raise ValueError("cannot delete array elements")

    def _kernel_argument(self, queue, writes):
        return kernel_argument(self, queue, writes)

    def __richcmp__(self, other, int op):
        if (op == Py_EQ or op == Py_NE) and kind_of(other) < 0 and not self._is_scalar:
            if not is_operand(other) or is_text(other):
                return slow_paths.compare_with_object(self, other, op == Py_EQ)
        return forward(COMPARISONS[op], self, other)

    def __neg__(self):
        return NEGATIVE.apply(self, 0, None)

    def __pos__(self):
        return POSITIVE.apply(self, 0, None)

    def __abs__(self):
        return ABSOLUTE.apply(self, 0, None)

    def __invert__(self):
        return INVERT.apply(self, 0, None)

    def __add__(self, other):
        return forward(ADD, self, other)

    def __radd__(self, other):
        return reflected(ADD, self, other)

    def __iadd__(self, other):
        return in_place(ADD, self, other)

    def __sub__(self, other):
        return forward(SUBTRACT, self, other)

    def __rsub__(self, other):
        return reflected(SUBTRACT, self, other)

    def __isub__(self, other):
        return in_place(SUBTRACT, self, other)

    def __mul__(self, other):
        return NotImplemented if is_repetition(self, other) else forward(MULTIPLY, self, other)

    def __rmul__(self, other):
        if kind_of(other) < 0 and isinstance(other, matrix):  # Its * is the matrix product.
            return other * self.__array__(copy=True)
        return NotImplemented if is_repetition(self, other) else reflected(MULTIPLY, self, other)

    def __imul__(self, other):
        return in_place(MULTIPLY, self, other)

    def __matmul__(self, other):
        product = plain_product(self, other)
        return slow_paths.matmul(self, other) if product is None else product

    def __rmatmul__(self, other):
        return slow_paths.reflected_matmul(self, other)

    def __truediv__(self, other):
        return forward(DIVIDE, self, other)

    def __rtruediv__(self, other):
        return reflected(DIVIDE, self, other)

    def __itruediv__(self, other):
        return in_place(DIVIDE, self, other)

    def __floordiv__(self, other):
        return forward(FLOOR_DIVIDE, self, other)

    def __rfloordiv__(self, other):
        return reflected(FLOOR_DIVIDE, self, other)

    def __ifloordiv__(self, other):
        return in_place(FLOOR_DIVIDE, self, other)

    def __mod__(self, other):
        return forward(REMAINDER, self, other)

    def __rmod__(self, other):
        return reflected(REMAINDER, self, other)

    def __imod__(self, other):
        return in_place(REMAINDER, self, other)

    def __and__(self, other):
        return forward(BITWISE_AND, self, other)

    def __rand__(self, other):
        return reflected(BITWISE_AND, self, other)

    def __iand__(self, other):
        return in_place(BITWISE_AND, self, other)

    def __or__(self, other):
        return forward(BITWISE_OR, self, other)

    def __ror__(self, other):
        return reflected(BITWISE_OR, self, other)

    def __ior__(self, other):
        return in_place(BITWISE_OR, self, other)

    def __xor__(self, other):
        return forward(BITWISE_XOR, self, other)

    def __rxor__(self, other):
        return reflected(BITWISE_XOR, self, other)

    def __ixor__(self, other):
        return in_place(BITWISE_XOR, self, other)

    def __lshift__(self, other):
        return forward(LEFT_SHIFT, self, other)

    def __rlshift__(self, other):
        return reflected(LEFT_SHIFT, self, other)

    def __ilshift__(self, other):
        return in_place(LEFT_SHIFT, self, other)

    def __rshift__(self, other):
        return forward(RIGHT_SHIFT, self, other)

    def __rrshift__(self, other):
        return reflected(RIGHT_SHIFT, self, other)

    def __irshift__(self, other):
        return in_place(RIGHT_SHIFT, self, other)

    def __pow__(self, other, modulus=None):
        if modulus is not None:
            return NotImplemented
        if type(other) is int and other == 2:
            return SQUARE.apply(self, 0, None)
        return forward(POWER, self, other)

    def __rpow__(self, other, modulus=None):
        return reflected(POWER, self, other) if modulus is None else NotImplemented

    def __ipow__(self, other):
        return in_place(POWER, self, other)


set_array_type(Array)
