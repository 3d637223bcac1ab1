"""Host memory that a driver may still use. It is held here, beyond the reach of destructors and of the
garbage collector, until the driver is done with it; so nothing has to wait when it is dropped."""

cimport cython

from clcore.runtime.cl cimport clcore_on_memory
from clcore.runtime.driver cimport check, process

from collections import deque


cdef extern from *:
    """
    #include "clcore_cl.h"
    static volatile int clcore_memory_was_freed;
    static void CLCORE_CALL clcore_note_freed(cl_mem memory, void *flag) {
        *(volatile int *)flag = 1;
        clcore_memory_was_freed = 1;
    }
    """
    int clcore_memory_was_freed
    clcore_on_memory clcore_note_freed
    void PyObject_GC_UnTrack(void *)

cdef Py_ssize_t SEARCHED_LOANS = 1024  # So many pile up only behind a user event.

# For each queue's address, its (ticket, held object) pairs, oldest first.
cdef dict by_queue = {}
# The host arrays that serve as a buffer's memory.
cdef list by_memory = []
cdef int (*last_chore)() except -1


@cython.final
cdef class MemoryLoan:
    cdef int freed
    cdef object held


cdef int lend(void *queue, EventRef ticket, held) except -1:
    """Hold an object until a command of a queue is over."""
    by_queue.setdefault(<size_t>queue, deque()).append((ticket, held))
    return collect()


cdef int lend_to_memory(Handle memory, held) except -1:
    """Hold an object until the driver has destroyed a memory object."""
    cdef MemoryLoan loan = MemoryLoan.__new__(MemoryLoan)
    loan.held = held
    check(memory.api.clSetMemObjectDestructorCallback(memory.ptr, clcore_note_freed, &loan.freed),
          "clSetMemObjectDestructorCallback")
    by_memory.append(loan)
    return 0


cdef bint may_be_filling(HostView data, bint may_guess) except -1:
    """Whether a read that is not over may yet write to this memory. A guess of yes saves time."""
    for loans in by_queue.values():
        if may_guess and len(loans) > SEARCHED_LOANS:
            return True
        for ticket, held in loans:
            if type(held) is HostView and (<HostView>held).is_target and data.may_overlap(held):
                if not (<EventRef>ticket).is_complete():
                    return True
    return False


cdef list latest_tickets():
    return [loans[-1][0] for loans in list(by_queue.values()) if loans]


cdef list private_list():
    """For handles that a destructor must still find: the garbage collector empties other lists before it."""
    cdef list hidden = []
    PyObject_GC_UnTrack(<void *>hidden)
    return hidden


cdef void after_collecting(int (*chore)() except -1) noexcept:
    """Have each collect() end with this function or, given NULL, with none."""
    global last_chore
    last_chore = chore


cdef int collect() except -1:
    """Let go of what the drivers have finished with."""
    global clcore_memory_was_freed
    if process.detached or not (by_queue or clcore_memory_was_freed or last_chore):
        return 0
    # Dropping an object may run any code, in any thread, so that is left until the lists are in order.
    over = []
    for address, loans in list(by_queue.items()):
        while loans and (<EventRef>loans[0][0]).is_complete():
            over.append(loans.popleft())
        if not loans and by_queue.get(address) is loans:
            del by_queue[address]
    if clcore_memory_was_freed:
        clcore_memory_was_freed = 0
        for index in reversed(range(len(by_memory))):
            if (<MemoryLoan>by_memory[index]).freed:
                over.append(by_memory.pop(index))
    del over
    return last_chore() if last_chore else 0


def outstanding():
    """How many objects the drivers still have on loan."""
    collect()
    return sum(map(len, by_queue.values())) + len(by_memory)
