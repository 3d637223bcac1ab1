"""DLPack's capsules: the layout of its structs, and who frees them."""

cimport cython
from cpython.exc cimport PyErr_Fetch, PyErr_Restore
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t


cdef extern from "Python.h":
    int Py_IsInitialized() nogil

ctypedef void (*Deleter)(void *) noexcept nogil

ctypedef struct Layout:
    void *data
    int32_t device_type, device_number, rank
    uint8_t type_code, bits
    uint16_t lanes
    int64_t *shape
    int64_t *strides
    uint64_t byte_offset

# Before DLPack 1.0, and since.
ctypedef struct Legacy:
    Layout layout
    PyObject *owner
    Deleter deleter

ctypedef struct Versioned:
    uint32_t major, minor
    PyObject *owner
    Deleter deleter
    uint64_t flags
    Layout layout

cdef enum:
    READ_ONLY = 1
    IS_COPY = 2


cdef void let_go(void *block, PyObject *owner) noexcept nogil:
    # A consumer may call this from any thread, and even after the interpreter has gone.
    if Py_IsInitialized():
        with gil:
            Py_XDECREF(owner)
    PyMem_RawFree(block)


cdef void delete_legacy(void *block) noexcept nogil:
    let_go(block, (<Legacy *>block).owner)


cdef void delete_versioned(void *block) noexcept nogil:
    let_go(block, (<Versioned *>block).owner)


cdef void delete_unused(object capsule) noexcept:
    """A consumer renames the capsule, and then it is the one to call the deleter."""
    cdef PyObject *kind
    cdef PyObject *error
    cdef PyObject *traceback
    PyErr_Fetch(&kind, &error, &traceback)  # A consumer that refuses a capsule drops it while raising.
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(PyCapsule_GetPointer(capsule, "dltensor_versioned"))
    elif PyCapsule_IsValid(capsule, "dltensor"):
        delete_legacy(PyCapsule_GetPointer(capsule, "dltensor"))
    PyErr_Restore(kind, error, traceback)


def pack(
    owner, size_t data, size_t byte_offset, tuple device, tuple dtype, tuple shape, tuple strides, *,
    bint versioned, bint read_only, bint is_copy,
):
    """A capsule that keeps `owner` alive. `dtype` is (code, bits, lanes), and strides count elements."""
    cdef Layout layout
    layout.data, layout.byte_offset, layout.rank = <void *>data, byte_offset, len(shape)
    layout.device_type, layout.device_number = device
    layout.type_code, layout.bits, layout.lanes = dtype
    cdef Versioned *block = <Versioned *>PyMem_RawCalloc(1, sizeof(Versioned) + 16 * len(shape))
    if block == NULL:
        raise MemoryError()
    layout.shape = <int64_t *>(block + 1)
    layout.strides = layout.shape + layout.rank
    for axis in range(layout.rank):
        layout.shape[axis], layout.strides[axis] = shape[axis], strides[axis]
    Py_INCREF(owner)
    if not versioned:
        (<Legacy *>block)[0] = Legacy(layout, <PyObject *>owner, delete_legacy)
        return PyCapsule_New(block, "dltensor", delete_unused)
    flags = READ_ONLY * read_only | IS_COPY * is_copy
    block[0] = Versioned(1, 0, <PyObject *>owner, delete_versioned, flags, layout)
    return PyCapsule_New(block, "dltensor_versioned", delete_unused)


@cython.final
cdef class Tensor:
    """Tensor(capsule) consumes a capsule. The producer keeps the memory until this object is dropped."""

    cdef void *block
    cdef Deleter deleter
    cdef readonly size_t data, byte_offset
    cdef readonly tuple device, dtype, shape, strides
    cdef readonly bint read_only

    def __cinit__(self, capsule):
        cdef Versioned *versioned
        cdef Layout *layout
        if PyCapsule_IsValid(capsule, "dltensor_versioned"):
            versioned = <Versioned *>PyCapsule_GetPointer(capsule, "dltensor_versioned")
            if versioned.major != 1:
                raise BufferError(f"the tensor is of DLPack {versioned.major}, and clcore reads DLPack 1")
            PyCapsule_SetName(capsule, "used_dltensor_versioned")
            self.block, self.deleter, layout = versioned, versioned.deleter, &versioned.layout
            self.read_only = versioned.flags & READ_ONLY
        elif PyCapsule_IsValid(capsule, "dltensor"):
            self.block = PyCapsule_GetPointer(capsule, "dltensor")
            PyCapsule_SetName(capsule, "used_dltensor")
            self.deleter, layout = (<Legacy *>self.block).deleter, &(<Legacy *>self.block).layout
        else:
            raise BufferError(f"__dlpack__() must give an unused DLPack capsule; got {capsule!r}")
        self.data, self.byte_offset = <size_t>layout.data, layout.byte_offset
        self.device = (layout.device_type, layout.device_number)
        self.dtype = (layout.type_code, layout.bits, layout.lanes)
        self.shape = tuple([layout.shape[axis] for axis in range(layout.rank)])
        strides, step = [], 1
        for axis in reversed(range(layout.rank)):  # No strides mean C order.
            strides.insert(0, step if layout.strides == NULL else layout.strides[axis])
            step *= self.shape[axis]
        self.strides = tuple(strides)

    def __dealloc__(self):
        if self.deleter != NULL:
            self.deleter(self.block)
