"""Keep-alive lists for host memory that a driver may still use.

The memory is held here, out of reach of destructors and the garbage collector, until the driver is done with
it. So dropping an array or an event never has to wait.
"""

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

cdef Py_ssize_t SEARCH_LIMIT = 1024  # A list grows this long only behind a user event.

# For each queue's address, its (EventRef, held object) pairs, oldest first.
cdef dict by_queue = {}
# The host arrays that serve as a buffer's memory.
cdef list by_memory = []
cdef int (*release_hook)() except -1


@cython.final
@cython.internal
cdef class HostMemory:
    cdef int freed
    cdef object held


cdef int keep_until(void *queue, EventRef ref, held) except -1:
    """Hold an object until a command of a queue is complete."""
    by_queue.setdefault(<size_t>queue, deque()).append((ref, held))
    return release_finished()


cdef int keep_with_memory(Handle memory, held) except -1:
    """Hold an object until the driver has destroyed a memory object."""
    cdef HostMemory entry = HostMemory.__new__(HostMemory)
    entry.held = held
    check(memory.api.clSetMemObjectDestructorCallback(memory.ptr, clcore_note_freed, &entry.freed),
          "clSetMemObjectDestructorCallback")
    by_memory.append(entry)
    return 0


cdef bint may_be_filling(HostView data, bint may_guess) except -1:
    """Whether an unfinished read may write to this memory. With `may_guess`, a long list counts as yes."""
    for entries in by_queue.values():
        if may_guess and len(entries) > SEARCH_LIMIT:
            return True
        for ref, held in entries:
            if type(held) is HostView and (<HostView>held).is_target and data.may_overlap(held):
                if not (<EventRef>ref).is_complete():
                    return True
    return False


cdef list latest_events():
    """For each queue, the event of the last command that something is kept for."""
    return [entries[-1][0] for entries in list(by_queue.values()) if entries]


cdef list private_list():
    """A list that the garbage collector does not empty, for handles that a destructor must still find."""
    cdef list hidden = []
    PyObject_GC_UnTrack(<void *>hidden)
    return hidden


cdef void set_release_hook(int (*hook)() except -1) noexcept:
    """Have each release_finished() end with this function or, given NULL, with none."""
    global release_hook
    release_hook = hook


cdef int release_finished() except -1:
    """Drop the objects that the drivers have finished with."""
    global clcore_memory_was_freed
    if process.detached or not (by_queue or clcore_memory_was_freed or release_hook):
        return 0
    # Dropping an object may run any code, in any thread, so that is left until the lists are in order.
    finished = []
    for address, entries in list(by_queue.items()):
        while entries and (<EventRef>entries[0][0]).is_complete():
            finished.append(entries.popleft())
        if not entries and by_queue.get(address) is entries:
            del by_queue[address]
    if clcore_memory_was_freed:
        clcore_memory_was_freed = 0
        for index in reversed(range(len(by_memory))):
            if (<HostMemory>by_memory[index]).freed:
                finished.append(by_memory.pop(index))
    del finished
    return release_hook() if release_hook else 0


def outstanding():
    """How many objects are still kept for a driver."""
    release_finished()
    return sum(map(len, by_queue.values())) + len(by_memory)
