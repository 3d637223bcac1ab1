"""Waiting for an event in a way that Ctrl-C can end.

No signal interrupts a driver's own wait, so the main thread never enters one. It polls for a moment, which is
the quickest way to see short work end, and then has a helper thread wait in the driver. Polling alone would
be slower, since Intel's CPU runtime has the waiting thread run a share of the kernel. That runtime keeps the
thread for as long as others keep the queue busy, so on a CPU every thread waits through a helper.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from clcore.runtime.cl cimport CL_COMPLETE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
from clcore.runtime.sync.event_ref cimport EventRef, event_ref_for, event_state

import os
import threading
import time


cdef extern from "pythread.h" nogil:
    ctypedef void *PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock)
    int PyThread_acquire_lock(PyThread_type_lock, bint wait)
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, bint interruptible)
    void PyThread_release_lock(PyThread_type_lock)
    unsigned long PyThread_start_new_thread(void (*)(void *) noexcept nogil, void *)
    unsigned long PyThread_get_thread_ident()
    const unsigned long PYTHREAD_INVALID_THREAD_ID
    const int PY_LOCK_ACQUIRED

# About what it takes to wake a thread and be woken by it.
cdef double POLL_SECONDS = 50e-6
# A GPU needs none of the host's cores, so for this long it is cheaper to spin than to be woken.
cdef double GPU_SPIN_SECONDS = 5e-3
# A signal that lands on another thread does not wake this one, so it checks this often.
cdef long long SIGNAL_CHECK_MICROSECONDS = 20_000

ctypedef struct WaitRequest:
    PyThread_type_lock go, done
    const clcore_api *api
    cl_event event
    cl_int status

cdef unsigned long main_thread = threading.main_thread().ident
# Helpers are never freed. There is one for each wait that is in progress or was interrupted.
cdef list helpers = []


cdef void serve_requests(void *data) noexcept nogil:
    cdef WaitRequest *request = <WaitRequest *>data
    while True:
        PyThread_acquire_lock(request.go, True)
        request.status = request.api.clWaitForEvents(1, &request.event)
        PyThread_release_lock(request.done)


@cython.final
@cython.internal
cdef class Helper:
    """A thread that runs no Python, and waits in the driver."""

    cdef WaitRequest request
    cdef EventRef ref  # The event that it is waiting for, or None if it is idle.
    cdef bint abandoned

    def __dealloc__(self):
        if self.request.go != NULL:
            PyThread_free_lock(self.request.go)
        if self.request.done != NULL:
            PyThread_free_lock(self.request.done)

    cdef bint start(self) noexcept:
        self.request.go, self.request.done = PyThread_allocate_lock(), PyThread_allocate_lock()
        if self.request.go == NULL or self.request.done == NULL:
            return False
        PyThread_acquire_lock(self.request.go, False)
        PyThread_acquire_lock(self.request.done, False)
        return PyThread_start_new_thread(serve_requests, &self.request) != PYTHREAD_INVALID_THREAD_ID

    cdef cl_int wait(self, EventRef ref, double spin) except? 1:
        cdef bint is_done, was_complete = False
        cdef double deadline = clcore_seconds() + spin
        self.ref = ref
        self.request.api, self.request.event = ref.api, ref.event
        PyThread_release_lock(self.request.go)
        with nogil:
            while not (is_done := PyThread_acquire_lock(self.request.done, False)):
                if clcore_seconds() >= deadline:
                    break
                clcore_yield()
        try:
            while not is_done:
                PyErr_CheckSignals()
                with nogil:
                    is_done = PY_LOCK_ACQUIRED == PyThread_acquire_lock_timed(
                        self.request.done, SIGNAL_CHECK_MICROSECONDS, True)
                if was_complete:  # The event is complete, but the driver has still not returned the helper.
                    break
                was_complete = not is_done and ref.is_complete()
        except BaseException:
            self.abandoned = True
            raise
        if not is_done:
            self.abandoned = True
            return ref.api.clWaitForEvents(1, &ref.event)
        self.ref = None
        return self.request.status


cdef Helper idle_helper():
    """Returns None if no thread can be started, as when memory has run out."""
    cdef Helper helper, idle = None
    for helper in helpers:
        if helper.abandoned and PyThread_acquire_lock(helper.request.done, False):
            helper.abandoned, helper.ref = False, None
        if helper.ref is None:
            idle = helper
    if idle is None:
        idle = Helper.__new__(Helper)
        if not idle.start():
            return None
        helpers.append(idle)
    return idle


cdef cl_int poll(const clcore_api *api, cl_event event, bint on_host) noexcept nogil:
    """A flushed command's state, once it is complete or a moment has passed."""
    cdef double deadline = clcore_seconds() + POLL_SECONDS
    cdef cl_int state
    while (state := event_state(api, event)) > CL_COMPLETE and clcore_seconds() < deadline:
        if on_host:
            clcore_yield()
    return state


cdef cl_int await_event(const clcore_api *api, cl_event event, void *queue, bint on_host) except? 1:
    """Returns the status of clWaitForEvents. The caller keeps alive the event, and any queue to flush."""
    cdef bint uses_helper = on_host or PyThread_get_thread_ident() == main_thread
    cdef cl_int status = 0, state = CL_COMPLETE
    cdef Helper helper
    with nogil:
        if uses_helper:
            if queue != NULL:
                api.clFlush(queue)  # If this fails, so does the flush within clWaitForEvents.
            state = poll(api, event, on_host)
        if state <= CL_COMPLETE:
            status = api.clWaitForEvents(1, &event)
    if uses_helper and state == CL_COMPLETE:
        return status
    if state > CL_COMPLETE:
        ref = event_ref_for(api, event)
        if (helper := idle_helper()) is not None:
            status = helper.wait(ref, 0 if on_host else GPU_SPIN_SECONDS)
        else:
            await_briefly(api, event, float("inf"))
            status = api.clWaitForEvents(1, &event)
    # Drivers differ in which of the two reports a failure.
    if status == 0 and event_state(api, event) < 0:
        return CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
    return status


cdef bint await_briefly(const clcore_api *api, cl_event event, double seconds) except -1:
    """Wait, for no longer than this, for a flushed command. Returns whether it has ended."""
    cdef double deadline = clcore_seconds() + seconds
    while event_state(api, event) > CL_COMPLETE:
        if clcore_seconds() >= deadline:
            return False
        PyErr_CheckSignals()
        time.sleep(2e-4)
    return True


def _after_fork():
    global main_thread
    main_thread = PyThread_get_thread_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
