from libc.stdint cimport uint64_t


cdef uint64_t checksum_of(const char *data, size_t nbytes) noexcept
