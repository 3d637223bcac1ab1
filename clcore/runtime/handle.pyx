"""The lifetime policy that every kind of handle shares, and the counters behind stats()."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.number cimport PyIndex_Check, PyNumber_Index
from cpython.ref cimport _Py_REFCNT
from libc.string cimport memset

from clcore.runtime.cl cimport (
    CL_EVENT_CONTEXT, CL_KERNEL_CONTEXT, CL_MEM_CONTEXT, CL_PROGRAM_CONTEXT, CL_QUEUE_CONTEXT,
    CL_SAMPLER_CONTEXT,
)
from clcore.runtime.driver cimport api_for, check, entry_index, failure, refuse_fork

import sys

from clcore.runtime.errors import ReleasedError

ctypedef cl_int (*ReferenceCall)(void *) noexcept nogil
ctypedef cl_int (*DeviceInfoCall)(void *, void *, cl_uint, size_t, void *, size_t *) noexcept nogil
ctypedef cl_int (*IndexedInfoCall)(void *, cl_uint, cl_uint, size_t, void *, size_t *) noexcept nogil

# For each Kind: its name in stats(), the noun in its clRetain*, clRelease* and clGet*Info calls, and the
# query that gives its context.
cdef tuple KINDS = (
    ("Platform", None, 0),
    ("Device", "Device", 0),
    ("Context", "Context", 0),
    ("Queue", "CommandQueue", CL_QUEUE_CONTEXT),
    ("Buffer", "MemObject", CL_MEM_CONTEXT),
    ("Image", "MemObject", CL_MEM_CONTEXT),
    ("Pipe", "MemObject", CL_MEM_CONTEXT),
    ("Sampler", "Sampler", CL_SAMPLER_CONTEXT),
    ("Program", "Program", CL_PROGRAM_CONTEXT),
    ("Kernel", "Kernel", CL_KERNEL_CONTEXT),
    ("Event", "Event", CL_EVENT_CONTEXT),
    ("SVM", None, 0),
    ("Mapping", None, 0),
    ("Pool", None, 0),
    ("Recording", None, 0),
)
cdef int[<int>KIND_COUNT] RELEASES = [entry_index(f"clRelease{noun}") if noun else -1 for _, noun, _ in KINDS]
wrapper_classes = {}


@cython.final
cdef class Stats:
    """What stats() found: the live handles of each kind, and this process's counts so far."""

    cdef readonly dict live
    cdef readonly unsigned long long launches, builds, host_copies, host_ops, device_ops

    def __repr__(self):
        live = {kind: count for kind, count in self.live.items() if count}
        return (f"Stats(live={live}, launches={self.launches}, builds={self.builds}, "
                f"host_copies={self.host_copies}, host_ops={self.host_ops}, device_ops={self.device_ops})")


def stats():
    """The live handles of each kind, and how many launches and builds this process has made."""
    cdef Stats found = Stats.__new__(Stats)
    found.live = {KINDS[kind][0]: counters.live[kind] for kind in range(<int>DEVICE, <int>KIND_COUNT)}
    found.launches, found.builds = counters.launches, counters.builds
    found.host_copies, found.host_ops = counters.host_copies, counters.host_ops
    found.device_ops = counters.device_ops
    return found


cdef inline void *entry(Handle handle, int index) noexcept:
    return (<void **>handle.api)[index]


@cython.no_gc_clear
cdef class Handle:
    """An OpenCL object. It is freed by release(), by leaving its `with` block, or with its last reference."""

    def __init__(self, *arguments, **keywords):
        raise TypeError(f"a {type(self).__name__} is not made directly")

    def __dealloc__(self):
        # Runs after a subclass's attributes are gone, so a subclass whose drop() needs them closes first.
        self.close()

    cdef int adopt(self, void *ptr, Handle owner) except -1:
        """Take over one reference to a driver's handle, as a child of a context if there is one."""
        if self.live:
            raise TypeError(f"this {type(self).__name__} is already made")
        self.ptr = ptr
        self.live = True
        counters.live[<int>self.kind] += not self.permanent
        if owner is None:
            return 0
        self.api = owner.api
        self.context_ptr = owner.ptr
        self.owner = owner
        self.parent = <PyObject *>owner
        self.older, self.newer = owner.newest_child, NULL
        if self.older != NULL:
            (<Handle>self.older).newer = <PyObject *>self
        owner.newest_child = <PyObject *>self
        if not owner.live:  # Another thread released the context while the driver was making this.
            self.close()
            owner.refuse()
        return 0

    cdef int attach(self) except -1:
        """Fill in what a subclass knows of its handle, when another library made that."""
        return 0

    cdef void close(self) noexcept:
        if not self.live or self.permanent:
            return
        self.live = False
        counters.live[<int>self.kind] -= 1
        unlink(<PyObject *>self)
        # Children that are left at this point are the kernels which the context kept: they live on.
        while self.newest_child != NULL:
            unlink(self.newest_child)
        if self.in_use:
            self.release_pending = True
        elif not process.detached:
            self.drop()
        self.owner = None

    cdef void drop(self) noexcept:
        """Release the driver's handle."""
        if self.ptr == NULL:
            return
        cdef ReferenceCall release = <ReferenceCall>entry(self, RELEASES[<int>self.kind])
        if self.kind == EVENT:
            release(self.ptr)
        else:
            with nogil:
                release(self.ptr)

    cdef int refuse(self) except -1:
        refuse_fork()
        raise ReleasedError(f"this {type(self).__name__} has been released")

    cdef str describe(self):
        return f"{<size_t>self.ptr:#x}"

    def release(self):
        """Free this object now, and all that was made from it if it is a context. May be called again."""
        cdef PyObject *child
        while self.newest_child != NULL:
            child = self.newest_child
            unlink(child)
            if _Py_REFCNT(child) > 0:  # Otherwise it is in the middle of freeing itself.
                held = <Handle>child
                held.close()
        self.close()

    @property
    def released(self):
        """Whether this object has been released."""
        return not self.live

    @property
    def int_ptr(self):
        """The driver's handle, as an integer."""
        alive(self)
        return <size_t>self.ptr

    @property
    def context(self):
        """The Context that this object belongs to."""
        alive(self)
        if self.context_ptr == NULL or self.kind == CONTEXT:
            raise AttributeError(f"a {type(self).__name__} has no context")
        return self.owner if self.owner is not None else self._wrap("Context", <size_t>self.context_ptr)

    @classmethod
    def from_int_ptr(cls, value, retain=True):
        """Wrap a handle made elsewhere. With retain=False, the caller's reference passes to the wrapper."""
        cdef Handle self = cls.__new__(cls)
        cdef size_t address = to_size(value, "the handle")
        cdef void *context = NULL
        _, noun, context_query = KINDS[<int>self.kind]
        if noun is None:
            raise TypeError(f"a {cls.__name__} is not an OpenCL handle")
        if address == 0:
            raise ValueError(f"{cls.__name__}.from_int_ptr() needs a handle; got 0")
        wrapper_classes["Platform"]._open_all()
        refuse_fork()
        self.api = api_for(address)
        if context_query:
            call = f"clGet{noun}Info"
            ask = <InfoCall>entry(self, entry_index(call))
            check(ask(<void *>address, context_query, sizeof(context), &context, NULL), call)
        owner = self._wrap("Context", <size_t>context)
        call = f"clRetain{noun}"
        check((<ReferenceCall>entry(self, entry_index(call)))(<void *>address), call)
        self.adopt(<void *>address, owner)
        self.attach()
        if not retain:  # Only now, so that a failure above leaves the caller's reference alone.
            (<ReferenceCall>entry(self, RELEASES[<int>self.kind]))(<void *>address)
        return self

    @classmethod
    def _wrapping(cls, address):
        return cls.from_int_ptr(address)

    def _wrap(self, str kind, address):
        """The object for a handle that an info query returned."""
        if not address:
            return None
        return wrapper_classes[kind]._wrapping(address)

    @property
    def _api_version(self):
        alive(self)
        return self.api.major, self.api.minor

    def _query(self, str call, cl_uint code, Handle device=None, cl_uint index=0):
        """The bytes of one info query."""
        cdef size_t size = 0
        alive(self)
        if device is not None:
            alive(device)
        cdef cl_int status = ask_driver(self, call, code, device, index, 0, NULL, &size)
        if status == 0:
            value = PyBytes_FromStringAndSize(NULL, size)
            memset(PyBytes_AS_STRING(value), 0, size)
            if size:
                status = ask_driver(self, call, code, device, index, size, PyBytes_AS_STRING(value), NULL)
        if status:
            raise failure(status, call, f"The query was {code:#06x}.")
        return value

    def __enter__(self):
        alive(self)
        return self

    def __exit__(self, *exception):
        self.release()

    def __eq__(self, other):
        if not isinstance(other, Handle):
            return NotImplemented
        cdef Handle that = other
        # The driver may reuse a released handle's address.
        return self is that or (
            self.live and that.live and self.ptr != NULL and self.ptr == that.ptr and self.kind == that.kind)

    def __hash__(self):
        return <Py_hash_t>(<size_t>self.ptr >> 4)

    def __repr__(self):
        state = "released" if not self.live else "of a parent process" if process.forked else self.describe()
        return f"<clcore.{KINDS[<int>self.kind][0]} {state}>"

    def __reduce__(self):
        raise TypeError(f"a {type(self).__name__} belongs to this process's driver, and cannot be pickled")


cdef void unlink(PyObject *child) noexcept:
    if (<Handle>child).parent == NULL:
        return
    cdef PyObject *older = (<Handle>child).older
    cdef PyObject *newer = (<Handle>child).newer
    if older != NULL:
        (<Handle>older).newer = newer
    if newer != NULL:
        (<Handle>newer).older = older
    else:
        (<Handle>(<Handle>child).parent).newest_child = older
    (<Handle>child).parent = NULL


cdef cl_int ask_driver(
    Handle handle, str call, cl_uint code, Handle device, cl_uint index, size_t size, void *value,
    size_t *needed,
) except? -1:
    cdef void *function = entry(handle, entry_index(call))
    if call == "clGetKernelArgInfo":
        return (<IndexedInfoCall>function)(handle.ptr, index, code, size, value, needed)
    if call in ("clGetProgramBuildInfo", "clGetKernelWorkGroupInfo"):
        return (<DeviceInfoCall>function)(
            handle.ptr, NULL if device is None else device.ptr, code, size, value, needed)
    return (<InfoCall>function)(handle.ptr, code, size, value, needed)


cdef size_t to_size(value, str what) except? 0:
    """A count or an offset, with an error that names it."""
    if type(value) is not int:
        if not PyIndex_Check(value):
            raise TypeError(f"{what} must be an integer; got {type(value).__name__}")
        value = PyNumber_Index(value)
    cdef Py_ssize_t size
    try:
        size = value
    except OverflowError:
        raise OverflowError(f"{what} must be between 0 and {sys.maxsize}; got {value}") from None
    if size < 0:
        raise ValueError(f"{what} must not be negative; got {value}")
    return size


cdef int same_context(Handle handle, Handle other, str role) except -1:
    """Check that `handle` can be used together with `other`."""
    if not handle.live:
        raise ReleasedError(f"{role} is a {type(handle).__name__} that has been released")
    if handle.context_ptr != other.context_ptr:
        raise ValueError(f"{role} belongs to another context than the {type(other).__name__}")
    return 0
