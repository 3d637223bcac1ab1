"""For a driver that frees a failing command's event and then locks it.

That aborts the process unless something else still holds the event. So while any user event could yet fail,
every command gets an event, and no event is released before it has completed. install() replaces entries of
the platform's table, so that no caller has to know of this.
"""

from clcore.runtime.cl cimport CL_COMPLETE, cl_event, cl_int, cl_uint, clcore_api
from clcore.runtime.driver cimport entry_index, process
from clcore.runtime.handle cimport Handle
from clcore.runtime.sync.event_ref cimport event_state

cdef clcore_api real
cdef list held = []
cdef Py_ssize_t held_count = 0, next_pruning = 0


cdef void hold(cl_event event) noexcept with gil:
    global held_count, next_pruning
    cdef cl_event each
    held.append(<size_t>event)
    if len(held) >= next_pruning or not process.pending_user_events:
        candidates = held[:]
        del held[:len(candidates)]
        for address in candidates:
            each = <cl_event><size_t>address
            if process.pending_user_events and event_state(&real, each) != CL_COMPLETE:
                held.append(address)
            else:
                real.clReleaseEvent(each)
        next_pruning = 2 * len(held) + 64
    held_count = len(held)


cdef cl_int release(void *event) noexcept nogil:
    if not (process.pending_user_events or held_count):
        return real.clReleaseEvent(event)
    hold(event)
    return 0


cdef inline cl_event *wanted(cl_event *event, cl_event *own) noexcept nogil:
    own[0] = NULL
    return own if event == NULL and process.pending_user_events else event


cdef inline cl_int kept(cl_int status, cl_event *own) noexcept nogil:
    if status == 0 and own[0] != NULL:
        hold(own[0])
    return status


# The commands that clcore may enqueue without an event.


cdef cl_int launch(
    void *queue, void *kernel, cl_uint rank, const size_t *offset, const size_t *total, const size_t *group,
    cl_uint count, const cl_event *waits, cl_event *event,
) noexcept nogil:
    cdef cl_event own
    return kept(real.clEnqueueNDRangeKernel(
        queue, kernel, rank, offset, total, group, count, waits, wanted(event, &own)), &own)


cdef cl_int marker(void *queue, cl_uint count, const cl_event *waits, cl_event *event) noexcept nogil:
    cdef cl_event own
    return kept(real.clEnqueueMarkerWithWaitList(queue, count, waits, wanted(event, &own)), &own)


cdef cl_int barrier(void *queue, cl_uint count, const cl_event *waits, cl_event *event) noexcept nogil:
    cdef cl_event own
    return kept(real.clEnqueueBarrierWithWaitList(queue, count, waits, wanted(event, &own)), &own)


cdef cl_int copy(
    void *queue, void *source, void *target, size_t source_offset, size_t target_offset, size_t size,
    cl_uint count, const cl_event *waits, cl_event *event,
) noexcept nogil:
    cdef cl_event own
    return kept(real.clEnqueueCopyBuffer(
        queue, source, target, source_offset, target_offset, size, count, waits, wanted(event, &own)), &own)


cdef cl_int fill(
    void *queue, void *buffer, const void *pattern, size_t width, size_t offset, size_t size,
    cl_uint count, const cl_event *waits, cl_event *event,
) noexcept nogil:
    cdef cl_event own
    return kept(real.clEnqueueFillBuffer(
        queue, buffer, pattern, width, offset, size, count, waits, wanted(event, &own)), &own)


cdef cl_int copy_svm(
    void *queue, cl_uint blocking, void *target, const void *source, size_t size,
    cl_uint count, const cl_event *waits, cl_event *event,
) noexcept nogil:
    cdef cl_event own
    return kept(real.clEnqueueSVMMemcpy(
        queue, blocking, target, source, size, count, waits, wanted(event, &own)), &own)


cdef cl_int fill_svm(
    void *queue, void *address, const void *pattern, size_t width, size_t size,
    cl_uint count, const cl_event *waits, cl_event *event,
) noexcept nogil:
    cdef cl_event own
    return kept(real.clEnqueueSVMMemFill(
        queue, address, pattern, width, size, count, waits, wanted(event, &own)), &own)


def install(Handle platform not None):
    global real
    cdef clcore_api *api = <clcore_api *>platform.api
    if real.major:  # Only one platform can be patched.
        return
    real = api[0]
    (<void **>api)[entry_index("clReleaseEvent")] = <void *>release
    (<void **>api)[entry_index("clEnqueueNDRangeKernel")] = <void *>launch
    (<void **>api)[entry_index("clEnqueueMarkerWithWaitList")] = <void *>marker
    (<void **>api)[entry_index("clEnqueueBarrierWithWaitList")] = <void *>barrier
    (<void **>api)[entry_index("clEnqueueCopyBuffer")] = <void *>copy
    (<void **>api)[entry_index("clEnqueueFillBuffer")] = <void *>fill
    (<void **>api)[entry_index("clEnqueueSVMMemcpy")] = <void *>copy_svm
    (<void **>api)[entry_index("clEnqueueSVMMemFill")] = <void *>fill_svm
