"""Completion callbacks. A driver's thread only wakes ours, since entering Python from it crashes at exit."""

from clcore.runtime.cl cimport CL_COMPLETE, clcore_on_event
from clcore.runtime.driver cimport check, process
from clcore.runtime.sync.event_ref cimport event_outcome

import sys
import threading

from clcore.runtime.enums import ExecutionStatus


cdef extern from *:
    """
    #include "clcore_cl.h"
    /* A signal that any thread may set any number of times. `guard` protects `is_set`. */
    static PyThread_type_lock clcore_wakeup, clcore_guard;
    static int clcore_is_set;

    static int clcore_make_wakeup(void) {
        clcore_wakeup = PyThread_allocate_lock();
        clcore_guard = PyThread_allocate_lock();
        return clcore_wakeup && clcore_guard && PyThread_acquire_lock(clcore_wakeup, NOWAIT_LOCK);
    }

    static void CLCORE_CALL clcore_wake(cl_event event, cl_int state, void *data) {
        PyThread_acquire_lock(clcore_guard, WAIT_LOCK);
        if (!clcore_is_set) PyThread_release_lock(clcore_wakeup);
        clcore_is_set = 1;
        PyThread_release_lock(clcore_guard);
    }

    static void clcore_await_wakeup(long long microseconds) {
        if (PyThread_acquire_lock_timed(clcore_wakeup, microseconds, 0) != PY_LOCK_ACQUIRED) return;
        PyThread_acquire_lock(clcore_guard, WAIT_LOCK);
        clcore_is_set = 0;
        PyThread_release_lock(clcore_guard);
    }
    #define clcore_wake_now() clcore_wake(NULL, 0, NULL)
    """
    bint clcore_make_wakeup()
    clcore_on_event clcore_wake
    void clcore_wake_now()
    void clcore_await_wakeup(long long microseconds) nogil

# Some drivers never call back for a failed event, so the waiting callbacks are also polled this often.
cdef long long POLL_MICROSECONDS = 20_000
cdef double EXIT_TIMEOUT_SECONDS = 1

cdef list waiting = []
cdef object thread = None
cdef object running = threading.Lock()

if not clcore_make_wakeup():
    raise MemoryError()


cdef int call_when_ended(EventRef ref, function) except -1:
    global thread
    check(ref.api.clSetEventCallback(ref.event, CL_COMPLETE, clcore_wake, NULL), "clSetEventCallback")
    if thread is None:
        thread = threading.Thread(target=_dispatch, name="clcore-callbacks", daemon=True)
        try:
            thread.start()
        except RuntimeError:
            thread = None
            raise
    waiting.append((ref, function))
    clcore_wake_now()
    return 0


def _dispatch():
    cdef long long timeout
    while True:
        timeout = POLL_MICROSECONDS if waiting else -1
        with nogil:
            clcore_await_wakeup(timeout)
        with running:
            if process.detached:
                return
            run_due()


def stop_callbacks():
    """At exit: callbacks whose commands have ended still run, and the others never do."""
    # The lock is kept, so that nothing runs while the interpreter is taken down.
    if thread is not None and running.acquire(timeout=EXIT_TIMEOUT_SECONDS):
        run_due()


cdef run_due():
    cdef EventRef ref
    batch, later = waiting[:], []
    del waiting[:len(batch)]
    for ref, function in batch:
        state = event_outcome(ref.api, ref.event)
        if state > CL_COMPLETE or process.detached:
            later.append((ref, function))
            continue
        try:
            function(ExecutionStatus(state))
        except BaseException:
            threading.excepthook(threading.ExceptHookArgs((*sys.exc_info(), thread)))
    waiting[:0] = later
