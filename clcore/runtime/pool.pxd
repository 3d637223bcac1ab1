from clcore.runtime.handle cimport Handle
from clcore.runtime.memory cimport Buffer
from clcore.runtime.queue cimport Queue

cdef enum:
    BIN_COUNT = 512

ctypedef struct Bin:
    void **blocks
    size_t count, room


cdef class Pool(Handle):
    cdef readonly Queue queue
    cdef readonly size_t used_bytes, cached_bytes
    cdef size_t ceiling, capacity, max_block
    cdef Bin bins[BIN_COUNT]
    cdef list held_back  # Freed blocks that another queue may still be using.
    cdef size_t reserved  # The bytes of allocations in progress, during which other threads may run.

    cdef Buffer take(self, size_t nbytes)
    cdef void *miss(self, int index, size_t size, bint *reused) except NULL
    cdef void store(self, int index, void *block) noexcept
    cdef void free_block(self, int index, void *block) noexcept
    cdef size_t shrink(self, size_t keep) noexcept
    cdef size_t bin_size(self, int index) noexcept
