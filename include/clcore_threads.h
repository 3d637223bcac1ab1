/* What waiting needs from the operating system, beyond Python's own locks. */
#ifndef CLCORE_THREADS_H
#define CLCORE_THREADS_H

#ifdef _WIN32
#include <windows.h>

static inline double clcore_seconds(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / rate.QuadPart;
}

static inline void clcore_yield(void) { SwitchToThread(); }
#else
#include <sched.h>
#include <time.h>

static inline double clcore_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static inline void clcore_yield(void) { sched_yield(); }
#endif

#endif
