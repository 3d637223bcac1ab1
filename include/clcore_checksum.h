/* A checksum that tells whether host memory has changed. It runs at about the speed of reading the memory. */
#ifndef CLCORE_CHECKSUM_H
#define CLCORE_CHECKSUM_H

#include <stdint.h>
#include <string.h>

enum { CLCORE_LANES = 16 }; /* Independent sums, which the compiler keeps in vector registers. */

#if defined(__GNUC__) && defined(__x86_64__) && defined(__GLIBC__)
#define CLCORE_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define CLCORE_VECTORIZED
#endif

/* A step of a xorshift generator, plus the word. It is one-to-one in each argument, so a change to a single
   word always shows. The shifts make the result depend on the order of the words. */
static inline uint64_t clcore_mix(uint64_t state, uint64_t word) {
    state ^= state << 7;
    return (state ^ state >> 9) + word;
}

CLCORE_VECTORIZED static uint64_t clcore_checksum(const char *data, size_t nbytes) {
    uint64_t lanes[CLCORE_LANES], word, total = 0;
    size_t at = 0;
    int lane;
    for (lane = 0; lane < CLCORE_LANES; lane++)
        lanes[lane] = 0x9E3779B97F4A7C15u * (2 * lane + 1);
    for (; at + sizeof lanes <= nbytes; at += sizeof lanes) {
#ifdef __GNUC__
#pragma GCC unroll 16
#endif
        for (lane = 0; lane < CLCORE_LANES; lane++) {
            memcpy(&word, data + at + lane * sizeof word, sizeof word);
            lanes[lane] = clcore_mix(lanes[lane], word);
        }
    }
    for (lane = 0; lane < CLCORE_LANES; lane++)
        total = clcore_mix(total * 0xBF58476D1CE4E5B9u, lanes[lane]);
    for (; at < nbytes; at++)
        total = clcore_mix(total * 0xBF58476D1CE4E5B9u, (unsigned char)data[at]);
    return total;
}

#endif
