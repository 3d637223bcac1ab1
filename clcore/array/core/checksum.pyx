"""A checksum that tells whether host memory has changed. It runs at about the speed of reading the memory."""

from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
    PyThread_type_lock,
)

import os


cdef extern from *:
    """
    #include <string.h>
    #ifdef __GNUC__
    typedef uint64_t clcore_words __attribute__((vector_size(32), aligned(1), may_alias));
    #else
    typedef uint64_t clcore_words;
    #endif

    /* A step of a xorshift generator, plus the next word. It is one-to-one in each, so a change to a single
       word always shows. The shifts make the result depend on the order of the words. */
    #define CLCORE_MIX(state, word) (state ^= state << 7, state = (state ^ state >> 9) + (word))
    #define CLCORE_READ(lane) ((const clcore_words *)(data + at))[lane]

    #if defined(__GNUC__) && defined(__x86_64__) && defined(__GLIBC__)
    __attribute__((target_clones("avx2", "default")))
    #endif
    static uint64_t clcore_checksum(const char *data, size_t nbytes) {
        clcore_words a = {0}, b = {0}, c = {0}, d = {0};  /* Four chains keep the processor busy. */
        uint64_t lanes[4 * sizeof a / 8], total = 0;
        size_t at, lane;
        a += 0x9E3779B97F4A7C15u, b += a + a, c += b + a, d += c + b;
        for (at = 0; at + 4 * sizeof a <= nbytes; at += 4 * sizeof a) {
            CLCORE_MIX(a, CLCORE_READ(0)), CLCORE_MIX(b, CLCORE_READ(1));
            CLCORE_MIX(c, CLCORE_READ(2)), CLCORE_MIX(d, CLCORE_READ(3));
        }
        const clcore_words chains[] = {a, b, c, d};
        memcpy(lanes, chains, sizeof lanes);
        for (lane = 0; lane < sizeof lanes / 8; lane++)
            total *= 0xBF58476D1CE4E5B9u, CLCORE_MIX(total, lanes[lane]);
        for (; at < nbytes; at++)
            total *= 0xBF58476D1CE4E5B9u, CLCORE_MIX(total, (unsigned char)data[at]);
        return total;
    }
    """
    uint64_t clcore_checksum(const char *data, size_t nbytes) nogil

cdef enum:
    MOST_THREADS = 8
    SHARE_BYTES = 4 << 20  # Less than this does not repay the start of a thread.

cdef size_t threads = min(
    len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, MOST_THREADS)

ctypedef struct Share:
    const char *data
    size_t nbytes
    uint64_t checksum
    PyThread_type_lock busy  # Held until another thread has done this share. NULL if none does it.


cdef void add_up(void *argument) noexcept nogil:
    cdef Share *share = <Share *>argument
    share.checksum = clcore_checksum(share.data, share.nbytes)
    if share.busy != NULL:
        PyThread_release_lock(share.busy)


cdef uint64_t checksum_of(const char *data, size_t nbytes) noexcept:
    """A finalizer may call this, so its threads are bare ones, which run no Python."""
    cdef Share[<int>MOST_THREADS] shares
    cdef size_t index, count = min(nbytes // <size_t>SHARE_BYTES, threads)
    cdef uint64_t total = 0
    if count < 2:
        return clcore_checksum(data, nbytes)
    cdef size_t size = nbytes // count // 128 * 128
    for index in reversed(range(count)):
        shares[index] = Share(
            data + size * index, size if index + 1 < count else nbytes - size * index, 0, NULL)
        if index:
            shares[index].busy = <PyThread_type_lock>PyThread_allocate_lock()
        if shares[index].busy != NULL:
            PyThread_acquire_lock(shares[index].busy, WAIT_LOCK)
        if shares[index].busy == NULL or <long>PyThread_start_new_thread(add_up, &shares[index]) == -1:
            add_up(&shares[index])
    for index in range(count):
        if shares[index].busy != NULL:
            PyThread_acquire_lock(shares[index].busy, WAIT_LOCK)
            PyThread_free_lock(shares[index].busy)
        total = total * 0x9E3779B97F4A7C15ULL + shares[index].checksum
    return total
