/* What loading a driver needs from C: stand-ins for missing entry points, and the signal handlers. */
#ifndef CLCORE_DRIVER_H
#define CLCORE_DRIVER_H

#include "clcore_cl.h"

/* Reported by a stand-in. No driver uses this code. */
enum { CLCORE_MISSING_ENTRY_POINT = -32000 };

#define CLCORE_FAIL_RETURNS return CLCORE_MISSING_ENTRY_POINT;
#define CLCORE_FAIL_STORES *status = CLCORE_MISSING_ENTRY_POINT; return NULL;
#define CLCORE_FAIL_GIVES_NULL return NULL;
#define CLCORE_FAIL_CANNOT
#define CLCORE_STAND_IN(name, slot, since, result, failure, parameters) \
    static result CLCORE_CALL missing_##name parameters { CLCORE_FAIL_##failure }
CLCORE_ENTRY_POINTS(CLCORE_STAND_IN)

typedef struct {
    const char *name;
    int slot, since;
    void *stand_in;
} clcore_entry_point;

#define CLCORE_ROW(name, slot, since, result, failure, parameters) {#name, slot, since, (void *)missing_##name},
static const clcore_entry_point clcore_entry_points[] = {CLCORE_ENTRY_POINTS(CLCORE_ROW)};
enum { CLCORE_ENTRY_POINT_COUNT = sizeof clcore_entry_points / sizeof clcore_entry_points[0] };

/* The CPU runtimes' LLVM replaces some 15 signal handlers while it starts. All are put back except
 * SIGFPE's, which PoCL needs in order to survive a kernel that divides by zero. */
#ifdef _WIN32
typedef int clcore_signals;
static void clcore_save_signals(clcore_signals *saved) {}
static void clcore_restore_signals(clcore_signals *saved) {}
#else
#include <signal.h>
typedef struct {
    struct sigaction actions[32];
} clcore_signals;

static void clcore_save_signals(clcore_signals *saved) {
    for (int number = 1; number < 32; number++) sigaction(number, NULL, &saved->actions[number]);
}

static void clcore_restore_signals(clcore_signals *saved) {
    for (int number = 1; number < 32; number++)
        if (number != SIGFPE) sigaction(number, &saved->actions[number], NULL);
}
#endif

/* A driver's own exit handlers hang or crash in a forked child, and while work is in flight. This one is
 * registered last, so it runs first and ends the process before them. Only glibc tells it the exit status. */
#ifdef __GLIBC__
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void clcore_exit_now(int status, void *unused) {
    fflush(NULL);
    _exit(status);
}

static void clcore_skip_exit_handlers(void) { on_exit(clcore_exit_now, NULL); }
#else
static void clcore_skip_exit_handlers(void) {}
#endif

#endif
