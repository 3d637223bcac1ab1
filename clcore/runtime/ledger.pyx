"""What is known of a queue's commands: how far the host has run ahead, and which may fail without a word.

When a command is abandoned because an event that it waits for fails, clFinish still succeeds, and on some
drivers later commands run as if nothing had happened. PoCL 7 likewise skips a kernel that it cannot link. So
each such cause is kept as a suspect until it is over, and a failure is raised by the first wait that depends
on it. A queue with no suspects pays nothing for this.
"""

cimport cython

from clcore.runtime.cl cimport CL_COMPLETE, CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
from clcore.runtime.driver cimport check, failure, process
from clcore.runtime.handle cimport alive, end_use
from clcore.runtime.sync.event_ref cimport event_outcome
from clcore.runtime.sync.keepalive cimport collect
from clcore.runtime.waiting cimport await_briefly, await_event, poll

from collections import deque
from weakref import ref

from clcore.runtime.errors import Error
from clcore.runtime.linker import LINKER_ADVICE

# A driver holds up to 1.5 kB for each waiting command, so the host stays within two periods of the device.
cdef Position PERIOD = 4096
# NVIDIA's queues hold 339 to 1,019 commands, by their kind, and one more stalls every thread.
cdef Position SHALLOW_PERIOD = 128
# How long to wait for a queue that only the waiting thread itself might be able to set going.
cdef double PATIENCE_SECONDS = 1
cdef Py_ssize_t KEPT_FAILURES = 16

cdef unsigned long long reports = 0
cdef dict streams = {}  # Weak references, by id.


@cython.final
cdef class Suspect:
    """An event from outside the queue (a gate), a watched launch, or a stretch of another queue."""

    cdef Position position
    cdef EventRef ticket
    cdef str kernel
    cdef bint is_gate
    cdef Ledger other
    cdef Position other_position
    cdef unsigned long long since  # Failures of `other` that were reported before this do not count.

    def __dealloc__(self):
        process.open_gates -= self.is_gate


@cython.final
cdef class Failure:
    cdef Position position
    cdef str cause
    cdef unsigned long long reported  # Its number among all reports, or 0.


@cython.final
cdef class Ledger:
    def __cinit__(self):
        self.suspects, self.failures = deque(), []
        self.period = self.next_checkpoint = PERIOD

    cdef int add_gate(self, EventRef ticket) except -1:
        """The latest command waits for a user event, or one from other code."""
        cdef Suspect suspect = add_suspect(self)
        suspect.ticket, suspect.is_gate = ticket, True
        process.open_gates += 1
        return 0

    cdef int add_launch(self, const clcore_api *api, cl_event event, str name) except -1:
        """Takes over a reference to the latest launch's event."""
        cdef EventRef ticket = EventRef.__new__(EventRef)
        ticket.api, ticket.event = api, event
        cdef Suspect suspect = add_suspect(self)
        suspect.ticket, suspect.kernel = ticket, name
        return 0

    cdef int follow(self, Ledger other, Position position) except -1:
        """The latest command waits for another queue to reach a position."""
        cdef Suspect suspect
        if other is not self and (other.suspects or other.failures):
            suspect = add_suspect(self)
            suspect.other, suspect.other_position, suspect.since = other, position, reports
        return 0

    cdef bint reap(self, Position position) except -1:
        """Clear the suspects up to a position, or record their failures. Tells whether all were over."""
        cdef Suspect suspect
        cdef Failure found
        cdef cl_int outcome
        while self.suspects and (<Suspect>self.suspects[0]).position <= position:
            suspect, cause = self.suspects[0], None
            if suspect.other is not None:
                if not suspect.other.reap(suspect.other_position):
                    return False
                for found in list(suspect.other.failures):
                    if found.position <= suspect.other_position and not 0 < found.reported <= suspect.since:
                        cause = cause or found.cause
            elif (outcome := event_outcome(suspect.ticket.api, suspect.ticket.event)) > CL_COMPLETE:
                return False
            elif outcome and suspect.is_gate:
                cause = f"An event of wait_for failed with status {outcome}, so work behind it was skipped."
            elif outcome:
                cause = (f"The driver did not run {suspect.kernel}(): it followed a failed command, or "
                         f"could not be linked. {LINKER_ADVICE}")
            if self.suspects and self.suspects[0] is suspect:  # Or another thread has dealt with it.
                self.suspects.popleft()
                if cause is not None:
                    record_failure(self, suspect.position, cause)
        return True

    cdef int conclude(self, Position position, cl_int status, str call) except -1:
        """After a wait for the command at a position: raise if it failed, or if one before it did."""
        global reports
        cdef Failure found
        collect()
        cause = None
        if self.suspects or self.failures:
            self.reap(position)
            for found in list(self.failures):
                if not found.reported and found.position <= position:
                    reports += 1
                    found.reported, cause = reports, cause or found.cause
        if status or cause is not None:
            raise failure(status or CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, call, cause or "")
        return 0

    cdef int wait(self, const clcore_api *api, cl_event event, void *queue, Position position) except -1:
        """Wait for the command at a position. The caller keeps alive its event, and any queue to flush."""
        cdef cl_int status = await_event(api, event, queue, self.on_host)
        if status == 0 and self.in_order:
            settle(self, position)
        return self.conclude(position, status, "clWaitForEvents")


cdef object unknown_gate():
    """While this lives, it stands for a user event that other code may have put before some commands."""
    cdef Suspect suspect = Suspect.__new__(Suspect)
    suspect.is_gate = True
    process.open_gates += 1
    return suspect


cdef Suspect add_suspect(Ledger ledger):
    cdef Suspect suspect = Suspect.__new__(Suspect)
    suspect.position = ledger.position
    ledger.suspects.append(suspect)
    return suspect


cdef record_failure(Ledger ledger, Position position, str cause):
    cdef Failure found = Failure.__new__(Failure)
    found.position, found.cause = position, cause
    ledger.failures.append(found)
    if len(ledger.failures) > KEPT_FAILURES:
        # The first one that is yet to be reported is the cause of the rest.
        del ledger.failures[0 if (<Failure>ledger.failures[0]).reported else -2]


cdef void settle(Ledger ledger, Position position) noexcept:
    ledger.settled = max(ledger.settled, position)
    if ledger.settled == ledger.position:
        ledger.next_checkpoint, ledger.checkpoint, ledger.stalled = position + ledger.period, None, False


@cython.no_gc_clear
cdef class Stream(Handle):
    """The part of a Queue that commands need to know of."""

    def __cinit__(self):
        self.ledger = Ledger.__new__(Ledger)

    cdef int open(self, bint is_shallow) except -1:
        streams[id(self)] = ref(self)
        if is_shallow:
            self.ledger.period = self.ledger.next_checkpoint = SHALLOW_PERIOD
        return 0

    cdef void retire(self) noexcept:
        """The first step of drop(): weak references outlast a destructor, in which other threads may run."""
        streams.pop(id(self), None)
        self.ledger.probe = self.ledger.checkpoint = None  # An event of the queue may keep the ledger.

    cdef EventRef pending(self):
        """A flushed marker that is not over, or None if no command is left or the driver cannot tell."""
        cdef Ledger ledger = self.ledger
        cdef EventRef probe = ledger.probe
        cdef Position position = ledger.position
        if position == ledger.settled or not (self.live or self.doomed):
            return None
        if probe is not None and not probe.is_complete():
            return probe
        if position == ledger.probed:
            return None
        self.in_use += 1
        try:
            probe = mark(self)
            check(self.api.clFlush(self.ptr), "clFlush")
            ledger.probe, ledger.probed = probe, position
        except Error:
            return None
        finally:
            end_use(self)
        with nogil:
            state = poll(self.api, probe.event, ledger.on_host)
        return probe if state > CL_COMPLETE else None

    cdef int pace(self) except -1:
        """Wait for the marker of one period ago, unless that could be for ever, and set a new one."""
        cdef Ledger ledger = self.ledger
        cdef EventRef behind = ledger.checkpoint
        alive(self)
        self.in_use += 1
        try:
            ledger.reap(ledger.position)
            if behind is None or behind.is_complete():
                ledger.stalled = False
            elif not (process.open_gates or ledger.exposed):
                await_event(self.api, behind.event, NULL, ledger.on_host)  # The next wait reports a failure.
            elif ledger.stalled or ledger.suspects and (<Suspect>ledger.suspects[0]).is_gate:
                ledger.stalled = True
            else:
                ledger.stalled = not await_briefly(self.api, behind.event, PATIENCE_SECONDS)
            if not ledger.stalled:
                ledger.checkpoint = mark(self)
                check(self.api.clFlush(self.ptr), "clFlush")
            ledger.next_checkpoint = ledger.position + ledger.period
        finally:
            end_use(self)
        return 0

    cdef cl_int drain(self) except? 1:
        """Wait for every command. Gives the driver's status, and leaves reporting to Ledger.conclude()."""
        cdef Position position = self.ledger.position
        cdef cl_int status
        cdef EventRef marker
        alive(self)
        self.in_use += 1
        try:
            if position == self.ledger.settled and not self.ledger.exposed:
                with nogil:
                    status = self.api.clFinish(self.ptr)
            else:
                marker = mark(self)
                # The last one is released while the device works, where that takes no time.
                self.ledger.probe, self.ledger.probed = marker, position
                status = await_event(self.api, marker.event, self.ptr, self.ledger.on_host)
        finally:
            end_use(self)
        if status == 0:
            settle(self.ledger, position)
        return status


cdef list open_streams():
    return [queue for reference in list(streams.values()) if (queue := reference()) is not None]


cdef EventRef mark(Stream queue):
    cdef EventRef marker = EventRef.__new__(EventRef)
    cdef cl_int status
    marker.api = queue.api
    with nogil:
        status = queue.api.clEnqueueMarkerWithWaitList(queue.ptr, 0, NULL, &marker.event)
    check(status, "clEnqueueMarkerWithWaitList")
    return marker
