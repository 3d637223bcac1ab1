from clcore.runtime.arguments cimport Argument, Grid, Signature, set_argument
from clcore.runtime.cl cimport cl_event, cl_int, cl_uint, clcore_api
from clcore.runtime.handle cimport Handle
from clcore.runtime.queue cimport Queue


cdef class Kernel(Handle):
    cdef readonly str name
    cdef Signature declared
    cdef void *program_ptr  # It is retained, since a driver may invalidate a program that only kernels hold.
    cdef object description  # The program's Description, kept for any later wrapper of that program.
    # OpenCL keeps arguments in the kernel object, so each launch in progress needs an object to itself.
    cdef bint busy
    cdef list spares
    cdef void *vectorcall

    cdef int check_queue(self, queue) except -1
    cdef void *clone(self) except NULL
    cdef int enqueue(
        self, Queue queue, const Grid *grid, const Argument *frame, cl_uint count, const cl_event *waits,
        cl_event *event, bytes svm=*) except -1
    cdef object explain(self, cl_int status, int index, Queue queue, const Grid *grid, const Argument *frame)


# Set while a profile is being taken. It is called in place of enqueue_grid().
cdef cl_int (*profile_hook)(
    Kernel, const Argument *, Queue, void *, const Grid *, cl_uint, const cl_event *, cl_event *,
) noexcept nogil

cdef Kernel create_kernel(Handle program, str name)


cdef inline cl_int enqueue_grid(
    const clcore_api *api, void *queue, void *kernel, const Grid *grid, cl_uint count, const cl_event *waits,
    cl_event *event,
) noexcept nogil:
    return api.clEnqueueNDRangeKernel(
        queue, kernel, grid.rank, <size_t *>grid.offset if grid.has_offset else NULL, grid.total,
        <size_t *>grid.group if grid.has_group else NULL, count, waits, event)


cdef inline cl_int launch_grid(
    Kernel origin, const Argument *frame, Queue queue, void *kernel, const Grid *grid, cl_uint count,
    const cl_event *waits, cl_event *event,
) noexcept nogil:
    hook = profile_hook  # Read once, since another thread may end the profile.
    if hook != NULL:
        return hook(origin, frame, queue, kernel, grid, count, waits, event)
    return enqueue_grid(origin.api, queue.ptr, kernel, grid, count, waits, event)
