"""Deferred errors: commands that fail after they are enqueued, without the driver's wait reporting it.

When a command is abandoned because an event in its wait list fails, clFinish still succeeds, and some drivers
go on to run the later commands. A driver may also skip a kernel that it cannot link. So a queue keeps a check
for each possible cause until that is complete, and a failure is raised by the first wait that depends on it.
A queue with no checks pays nothing for this.
"""

cimport cython

from clcore.runtime.cl cimport CL_COMPLETE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
from clcore.runtime.driver cimport failure, process
from clcore.runtime.sync.event_ref cimport event_outcome
from clcore.runtime.sync.keepalive cimport release_finished

from collections import deque

from clcore.runtime.quirks.linker import LINKER_ADVICE

LOST_QUEUE = (
    "Earlier work on this queue failed, and some drivers then run no more of it. Make a new Queue.")

cdef Py_ssize_t KEPT_FAILURES = 16

cdef unsigned long long reports = 0  # How many failures have been raised in this process.


@cython.final
@cython.internal
cdef class Check:
    """What a command depends on: an external event, its own launch, or another queue up to a position."""

    cdef Position position
    cdef EventRef event
    cdef str kernel
    cdef bint is_external
    cdef FailureTracker other
    cdef Position other_position
    cdef unsigned long long since  # Failures of `other` that were reported before this do not count.

    def __dealloc__(self):
        process.pending_user_events -= self.is_external


@cython.final
@cython.internal
cdef class Failure:
    cdef Position position
    cdef str cause
    cdef unsigned long long reported  # Its number among all reports, or 0 until it is raised.


cdef class FailureTracker:
    def __cinit__(self):
        self.checks, self.failures = deque(), []

    cdef int add_external_event(self, EventRef event) except -1:
        """Note that the latest command waits for a user event, or for an event from other code."""
        cdef Check check = add_check(self)
        check.event, check.is_external = event, True
        process.pending_user_events += 1
        return 0

    cdef int add_launch(self, EventRef event, str name) except -1:
        """Note that the latest command is a launch which the driver may skip."""
        cdef Check check = add_check(self)
        check.event, check.kernel = event, name
        return 0

    cdef int add_dependency(self, FailureTracker other, Position position) except -1:
        """Note that the latest command waits for another queue to reach a position."""
        cdef Check check
        if other is not self and (other.checks or other.failures):
            check = add_check(self)
            check.other, check.other_position, check.since = other, position, reports
        return 0

    cdef bint waits_for_external_event(self) except -1:
        return bool(self.checks) and (<Check>self.checks[0]).is_external

    cdef bint run_checks(self, Position position) except -1:
        """Resolve the checks up to a position, and record their failures. Returns whether all had ended."""
        cdef Check check
        cdef Failure found
        cdef cl_int outcome
        while self.checks and (<Check>self.checks[0]).position <= position:
            check, cause = self.checks[0], None
            if check.other is not None:
                if not check.other.run_checks(check.other_position):
                    return False
                for found in list(check.other.failures):
                    if found.position <= check.other_position and not 0 < found.reported <= check.since:
                        cause = cause or found.cause
            elif (outcome := event_outcome(check.event.api, check.event.event)) > CL_COMPLETE:
                return False
            elif outcome and check.is_external:
                cause = f"An event of wait_for failed with status {outcome}, so work behind it was skipped."
            elif outcome:
                cause = (f"The driver did not run {check.kernel}(): it followed a failed command, or "
                         f"could not be linked. {LINKER_ADVICE}")
            if self.checks and self.checks[0] is check:  # Otherwise another thread has resolved it.
                self.checks.popleft()
                if cause is not None:
                    record_failure(self, check.position, cause)
        return True

    cdef int raise_failures(self, Position position, cl_int status, str call) except -1:
        """After a wait for the command at a position, raise if it or an earlier command has failed."""
        global reports
        cdef Failure found
        release_finished()
        cause = None
        if self.checks or self.failures:
            self.run_checks(position)
            for found in list(self.failures):
                if not found.reported and found.position <= position:
                    reports += 1
                    found.reported, cause = reports, cause or found.cause
        if cause is not None:
            self.reported_at = self.position
        elif status and 0 < self.reported_at < position + (call == "clFinish"):  # finish() adds a marker.
            cause = LOST_QUEUE
        if status or cause is not None:
            raise failure(status or CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, call, cause or "")
        return 0


cdef object assume_user_event():
    """An object that counts as a pending user event while it lives, for a queue that other code uses."""
    cdef Check check = Check.__new__(Check)
    check.is_external = True
    process.pending_user_events += 1
    return check


cdef Check add_check(FailureTracker tracker):
    cdef Check check = Check.__new__(Check)
    check.position = tracker.position
    tracker.checks.append(check)
    return check


cdef record_failure(FailureTracker tracker, Position position, str cause):
    cdef Failure found = Failure.__new__(Failure)
    found.position, found.cause = position, cause
    tracker.failures.append(found)
    if len(tracker.failures) > KEPT_FAILURES:
        # The first failure is kept until it is reported, since it is the cause of the rest.
        del tracker.failures[0 if (<Failure>tracker.failures[0]).reported else -2]
