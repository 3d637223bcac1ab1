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
    /* A bell that any thread may ring any number of times. `guard` protects `rung`. */
    static PyThread_type_lock clcore_bell, clcore_guard;
    static int clcore_rung;

    static int clcore_make_bell(void) {
        clcore_bell = PyThread_allocate_lock();
        clcore_guard = PyThread_allocate_lock();
        return clcore_bell && clcore_guard && PyThread_acquire_lock(clcore_bell, NOWAIT_LOCK);
    }

    static void CLCORE_CALL clcore_ring(cl_event event, cl_int state, void *data) {
        PyThread_acquire_lock(clcore_guard, WAIT_LOCK);
        if (!clcore_rung) PyThread_release_lock(clcore_bell);
        clcore_rung = 1;
        PyThread_release_lock(clcore_guard);
    }

    static void clcore_await_bell(long long microseconds) {
        if (PyThread_acquire_lock_timed(clcore_bell, microseconds, 0) != PY_LOCK_ACQUIRED) return;
        PyThread_acquire_lock(clcore_guard, WAIT_LOCK);
        clcore_rung = 0;
        PyThread_release_lock(clcore_guard);
    }
    #define clcore_ring_now() clcore_ring(NULL, 0, NULL)
    """
    bint clcore_make_bell()
    clcore_on_event clcore_ring
    void clcore_ring_now()
    void clcore_await_bell(long long microseconds) nogil

# PoCL 3 never calls back for a failed event, so waiting callbacks are also looked at this often.
cdef long long POLL_MICROSECONDS = 20_000
cdef double EXIT_PATIENCE_SECONDS = 1

cdef list waiting = []
cdef object thread = None
cdef object running = threading.Lock()

if not clcore_make_bell():
    raise MemoryError()


cdef int call_when_over(EventRef ticket, function) except -1:
    global thread
    check(ticket.api.clSetEventCallback(ticket.event, CL_COMPLETE, clcore_ring, NULL), "clSetEventCallback")
    if thread is None:
        thread = threading.Thread(target=_dispatch, name="clcore-callbacks", daemon=True)
        try:
            thread.start()
        except RuntimeError:
            thread = None
            raise
    waiting.append((ticket, function))
    clcore_ring_now()
    return 0


def _dispatch():
    cdef long long timeout
    while True:
        timeout = POLL_MICROSECONDS if waiting else -1
        with nogil:
            clcore_await_bell(timeout)
        with running:
            if process.detached:
                return
            run_due()


def stop_callbacks():
    """At exit: callbacks whose commands are over still run, and the others never do."""
    # The lock is kept, so that nothing runs while the interpreter is taken down.
    if thread is not None and running.acquire(timeout=EXIT_PATIENCE_SECONDS):
        run_due()


cdef run_due():
    cdef EventRef ticket
    batch, later = waiting[:], []
    del waiting[:len(batch)]
    for ticket, function in batch:
        state = event_outcome(ticket.api, ticket.event)
        if state > CL_COMPLETE or process.detached:
            later.append((ticket, function))
            continue
        try:
            function(ExecutionStatus(state))
        except BaseException:
            threading.excepthook(threading.ExceptHookArgs((*sys.exc_info(), thread)))
    waiting[:0] = later
