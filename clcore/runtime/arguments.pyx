"""Check and convert a launch's arguments by the kernel's signature, before anything reaches the driver."""

cimport cython
from cpython.buffer cimport PyObject_CheckBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport Py_INCREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.string cimport memcpy

from clcore.runtime.handle cimport BUFFER, IMAGE, PIPE, SAMPLER, SVM_BLOCK, Kind, same_context, to_size
from clcore.runtime.host cimport HostView, view_host
from clcore.runtime.memory cimport Memory, Storage, use_on
from clcore.runtime.values cimport OUT_OF_RANGE, element_named, store_scalar, store_vector

import warnings

import numpy as np

from clcore.runtime.build.signature import dtype_mismatch
from clcore.runtime.enums import MemObjectType
from clcore.runtime.errors import NotInPlaceError

cdef dict ROLES = {
    "buffer": POINTER, "value": SCALAR, "struct": STRUCT, "local": LOCAL, "image": IMAGE_ARG,
    "sampler": SAMPLER_ARG, "pipe": PIPE_ARG,
}
cdef dict REMEDIES = {
    POINTER: "a Buffer, SVM or None",
    STRUCT: "a NumPy record or bytes",
    LOCAL: "LocalMemory(nbytes)",
    IMAGE_ARG: "an Image",
    SAMPLER_ARG: "a Sampler",
    PIPE_ARG: "a Pipe",
}

# Room for a struct whose size only the driver knows. No device takes more than 4 KiB of arguments.
cdef size_t UNKNOWN_STRUCT_BYTES = 4096


@cython.final
cdef class LocalMemory:
    """LocalMemory(nbytes)

    The argument for a `local` pointer: each work-group gets that many bytes.
    """

    def __init__(self, nbytes):
        self.nbytes = to_size(nbytes, "nbytes")

    def __repr__(self):
        return f"LocalMemory({self.nbytes})"


@cython.final
cdef class Signature:
    def __cinit__(self, str name, tuple parameters):
        cdef Rule *rule
        self.name = name
        self.parameters = parameters
        self.count = len(parameters)
        self.fitting = [None] * self.count
        self.rules = <Rule *>PyMem_Calloc(self.count + 1, sizeof(Rule))
        if self.rules == NULL:
            raise MemoryError()
        self.frame_size = self.count * sizeof(Argument)
        for index, parameter in enumerate(parameters):
            rule = &self.rules[index]
            rule.role = VECTOR if parameter.kind == "value" and parameter.lanes > 1 else ROLES[parameter.kind]
            rule.lanes, rule.nbytes, rule.offset = parameter.lanes, parameter.nbytes, self.frame_size
            rule.writes = not parameter.readonly
            if parameter.kind == "value":
                rule.element = element_named(parameter.element)
            if rule.role == IMAGE_ARG:
                name = parameter.element.removesuffix("_t").upper()
                rule.image_type = MemObjectType.__members__.get(name, 0)
            if rule.role in (VECTOR, STRUCT):
                self.frame_size += ((rule.nbytes or UNKNOWN_STRUCT_BYTES) + 7) // 8 * 8

    def __dealloc__(self):
        PyMem_Free(self.rules)

    cdef str label(self, int index):
        return f"{self.name}() argument {index + 1} {self.parameters[index].name!r}"

    cdef int check_count(self, Py_ssize_t given) except -1:
        if given != self.count:
            raise TypeError(
                f"{self.name}({', '.join(map(str, self.parameters))}) takes {self.count} "
                f"argument{'s' * (self.count != 1)} after the queue and the two sizes; got {given}")
        return 0

    cdef int convert_all(self, tuple values, Handle queue, Argument *frame) except -1:
        """Fill a frame. On success its handles count as in use, until end_frame_use()."""
        if self.convert_each(PySequence_Fast_ITEMS(values), len(values), queue, frame):
            raise NotInPlaceError(f"{self.name}() can write only to contiguous, aligned arrays here")
        return 0

    cdef int convert_each(self, PyObject **values, Py_ssize_t given, Handle queue, Argument *frame) except -1:
        """As convert_all(), but gives 1, with nothing in use, if a view needs a copy to be written."""
        cdef int index = 0
        self.check_count(given)
        try:
            for index in range(self.count):
                self.convert(index, <object>values[index], queue, frame)
        except NotInPlaceError:
            end_frame_use(frame, index)
            return 1
        except BaseException:
            end_frame_use(frame, index)
            raise
        return 0

    cdef int convert(self, int index, value, Handle queue, Argument *frame) except -1:
        cdef const Rule *rule = &self.rules[index]
        cdef Argument *argument = &frame[index]
        cdef char *room = <char *>frame + rule.offset
        cdef int outcome
        argument.handle = NULL
        argument.is_svm = False
        argument.size = rule.nbytes
        argument.value = &argument.small
        if rule.role == SCALAR:
            outcome = store_scalar(value, rule.element, &argument.small)
        elif rule.role == VECTOR:
            outcome = store_vector(value, rule.element, rule.lanes, rule.nbytes, room)
            argument.value = room
        elif rule.role == STRUCT:
            argument.size = store_struct(self, index, value, room)
            argument.value = room
            return 0
        elif rule.role == LOCAL:
            if not isinstance(value, LocalMemory):
                raise wrong_type(self, index, value)
            argument.size = (<LocalMemory>value).nbytes or 1  # OpenCL has no empty local memory.
            argument.value = NULL
            return check_local(self, index, frame)
        else:
            return store_handle(self, index, value, queue, argument)
        if outcome == OUT_OF_RANGE:
            raise OverflowError(
                f"{self.label(index)} is {self.parameters[index].type}, which cannot hold {value!r}")
        if outcome:
            raise wrong_type(self, index, value)
        return 0


cdef inline int store_handle(Signature self, int index, value, Handle queue, Argument *argument) except -1:
    cdef const Rule *rule = &self.rules[index]
    argument.size = sizeof(void *)
    argument.is_held = False
    if value is None and rule.role == POINTER:
        argument.value = NULL
        return 0
    if not isinstance(value, Handle):
        if rule.role != POINTER or not hasattr(type(value), "_kernel_argument"):
            raise wrong_type(self, index, value)
        if (dtype := getattr(value, "dtype", None)) is not None and dtype is not self.fitting[index]:
            check_dtype(self, index, dtype, queue)
        value = <Storage?>value._kernel_argument(queue, rule.writes)
        if value is None:
            argument.value = NULL
            return 0
        argument.is_held = True
    cdef Handle handle = <Handle>value
    cdef Kind wanted = (
        BUFFER if rule.role == POINTER else IMAGE if rule.role == IMAGE_ARG else PIPE if rule.role == PIPE_ARG
        else SAMPLER)
    if handle.kind != wanted and not (wanted == BUFFER and handle.kind == SVM_BLOCK):
        raise wrong_type(self, index, value)
    if not handle.live or handle.context_ptr != queue.context_ptr:
        same_context(handle, queue, self.label(index))
    if rule.image_type and rule.image_type != (<Memory>handle).image_type:
        raise TypeError(f"{self.label(index)} is {self.parameters[index].type}; got an {handle.type.name}")
    if wanted != SAMPLER:
        use_on(<Storage>handle, queue)
    if not handle.live:  # Another thread may have released it during the step above.
        same_context(handle, queue, self.label(index))
    argument.is_svm = handle.kind == SVM_BLOCK and handle.ptr != NULL
    argument.value = handle.ptr if argument.is_svm or handle.ptr == NULL else <void *>&handle.ptr
    argument.handle = <PyObject *>handle
    handle.in_use += 1
    if argument.is_held:
        Py_INCREF(handle)
    return 0


cdef check_dtype(Signature self, int index, dtype, Handle queue):
    parameter = self.parameters[index]
    if not parameter.element and self.description is not None:
        parameter = self.description.with_pointee(queue.context, self.name, index)
    if mismatch := dtype_mismatch(parameter, dtype.name):
        warnings.warn(f"{self.label(index)} {mismatch}", RuntimeWarning)
    else:
        self.fitting[index] = dtype


cdef int check_local(Signature self, int index, const Argument *frame) except -1:
    cdef size_t total = 0
    for earlier in range(index + 1):
        total += frame[earlier].size if self.rules[earlier].role == LOCAL else 0
    if 0 < self.local_limit < total:
        raise ValueError(
            f"{self.label(index)} brings local memory to {total} bytes; the limit is {self.local_limit}")
    return 0


cdef size_t store_struct(Signature self, int index, value, char *target) except 0:
    cdef size_t nbytes = self.rules[index].nbytes
    if isinstance(value, (np.ndarray, np.generic)):
        # A complex number is a pair of fields. A type of unknown size may be any number.
        is_number = value.ndim == 0 and (nbytes == 0 or value.dtype.kind == "c")
        if value.size != 1 or not (value.dtype.names or is_number):
            raise wrong_type(self, index, value)
        value = np.asarray(value)
    elif not PyObject_CheckBuffer(value):
        raise wrong_type(self, index, value)
    cdef HostView data = view_host(value, False)
    cdef size_t given = data.view.len
    if given != nbytes and not (nbytes == 0 and 0 < given <= UNKNOWN_STRUCT_BYTES):
        raise TypeError(
            f"{self.label(index)} is {self.parameters[index].type}, of {nbytes} bytes; got {given} bytes. "
            "A dtype needs align=True to be laid out as in C")
    memcpy(target, data.view.buf, given)
    return given


cdef object wrong_type(Signature self, int index, value):
    cdef const Rule *rule = &self.rules[index]
    got = type(value).__name__
    if isinstance(value, (tuple, list)):
        got += f" of {len(value)}"
    if rule.role == POINTER and isinstance(value, np.ndarray):
        got += ", which is in host memory: use Buffer.from_host()"
    remedy = f"{rule.lanes} numbers" if rule.role == VECTOR else REMEDIES.get(rule.role)
    needs = f", and takes {remedy}" if remedy else ""
    return TypeError(f"{self.label(index)} is {self.parameters[index].type}{needs}; got {got}")


cdef inline int parse_sizes(str name, str what, sizes, size_t *target) except -1:
    """Returns the number of axes."""
    cdef int axis, rank
    try:
        if not isinstance(sizes, (tuple, list)):
            target[0] = to_size(sizes, what)
            return 1
        rank = min(len(sizes), 4)
        if not 1 <= rank <= 3:
            raise ValueError(f"{what} must have 1, 2 or 3 axes; got {len(sizes)}")
        for axis in range(rank):
            target[axis] = to_size(sizes[axis], what)
        return rank
    except (TypeError, ValueError, OverflowError) as error:
        raise type(error)(f"{name}(): {error}") from None


cdef int parse_grid(str name, total, group, offset, Grid *grid) except -1:
    cdef cl_uint axis
    grid.rank = parse_sizes(name, "the global size", total, grid.total)
    grid.has_group = group is not None
    grid.has_offset = offset is not None
    grid.is_empty = False
    grid.footprint = 0
    if grid.has_group and <cl_uint>parse_sizes(name, "the local size", group, grid.group) != grid.rank:
        raise ValueError(f"{name}(): the global size {total} and the local size {group} differ in their axes")
    if grid.has_offset and <cl_uint>parse_sizes(name, "the offset", offset, grid.offset) != grid.rank:
        raise ValueError(f"{name}(): the global size {total} and the offset {offset} differ in their axes")
    for axis in range(grid.rank):
        grid.is_empty |= grid.total[axis] == 0
    if grid.rank > 1 and (  # A driver's count could wrap, so that it ran too few.
        <double>grid.total[0] * grid.total[1] * (grid.total[2] if grid.rank > 2 else 1) >= 2.0 ** 63
    ):
        raise OverflowError(f"{name}(): the global size {total} has 2**63 items or more")
    for axis in range(grid.rank if grid.has_group and not grid.is_empty else 0):
        if grid.group[axis] == 0:
            raise ValueError(f"{name}(): the local size must be positive, or None; got {group}")
    return 0
