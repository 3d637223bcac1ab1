from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF
from libc.stdint cimport uint64_t

from clcore.runtime.cl cimport cl_int, cl_uint, clcore_api
from clcore.runtime.handle cimport Handle, end_use
from clcore.runtime.values cimport Element

cdef enum Role:
    POINTER, SCALAR, VECTOR, STRUCT, LOCAL, IMAGE_ARG, SAMPLER_ARG, PIPE_ARG

# What a parameter takes. `offset` is where a value of more than 8 bytes lies in a frame.
ctypedef struct Rule:
    Role role
    Element element
    int lanes
    bint writes
    cl_uint image_type
    size_t nbytes, offset

# A converted argument. A frame is one of these for each parameter, and then room for the large values.
ctypedef struct Argument:
    size_t size
    const void *value
    uint64_t small
    PyObject *handle  # The handle that this is, if any.
    bint is_svm
    bint is_held  # The frame owns a reference to `handle`. Otherwise the caller holds one.

ctypedef struct Grid:
    cl_uint rank
    size_t[3] total, group, offset
    bint has_group, has_offset, is_empty
    size_t footprint  # For a profile: the bytes that the launch touches, or 0 for all of its buffers.


cdef class LocalMemory:
    cdef readonly size_t nbytes


cdef class Signature:
    cdef str name
    cdef tuple parameters
    cdef int count
    cdef Rule *rules
    cdef size_t frame_size
    cdef size_t local_limit  # The bytes that local arguments may take together, or 0 for no limit.
    cdef str refusal  # Why the kernel cannot be launched with any arguments, or None.
    cdef object description  # The program's Description, which resolves the typedefs of pointers, or None.
    cdef list fitting  # For each parameter, the last array dtype that was found to suit it.

    cdef int check_count(self, Py_ssize_t given) except -1
    cdef int convert(self, int index, value, Handle queue, Argument *frame) except -1
    cdef int convert_all(self, tuple values, Handle queue, Argument *frame) except -1
    cdef int convert_each(self, PyObject **values, Py_ssize_t given, Handle queue, Argument *frame) except -1
    cdef str label(self, int index)


cdef int parse_grid(str name, total, group, offset, Grid *grid) except -1


cdef inline cl_int set_argument(
    const clcore_api *api, void *kernel, cl_uint index, const Argument *argument,
) noexcept nogil:
    if argument.is_svm:
        return api.clSetKernelArgSVMPointer(kernel, index, argument.value)
    return api.clSetKernelArg(kernel, index, argument.size, argument.value)


cdef inline void end_frame_use(Argument *frame, int count) noexcept:
    cdef int index
    for index in range(count):
        if frame[index].handle != NULL:
            end_use(<Handle>frame[index].handle)
            if frame[index].is_held:
                Py_DECREF(<object>frame[index].handle)
