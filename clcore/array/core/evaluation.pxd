from cpython.pythread cimport PyThread_get_thread_ident

from clcore.array.core.engine cimport Engine
from clcore.array.core.nodes cimport Node
from clcore.runtime.memory cimport Buffer

cdef enum:
    LARGE_BYTES = 4 << 20  # From here on, a pass over an array costs more than a few launches.


cdef inline bint holds_lock(Engine engine) noexcept:
    return engine.holder == <unsigned long>PyThread_get_thread_ident()


# The caller of these three holds the engine's lock. They may also evaluate other nodes that arrays own.
cdef int run_node(Node node) except -1
cdef int run_nodes(Engine engine, list nodes) except -1
cdef int run_to_device(Node node) except -1

cdef Buffer take_buffer(Engine engine, size_t nbytes)  # With or without the lock.
cdef bint is_for_host(Node node) noexcept
cdef int evaluate_node(Node node) except -1
cdef int keep_within_bounds(Node node) except -1
cdef int await_other_queues(Node node) except -1
cdef object graph_of(Engine engine, list nodes)
