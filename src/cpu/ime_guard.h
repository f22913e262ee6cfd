/* Only some cores of a chip have the matrix instructions, and no register tells which. So a thread
 * runs them only while it is pinned to those cores, and after it has passed a known-answer test. */
#ifndef CPU_IME_GUARD_H
#define CPU_IME_GUARD_H

#include <sched.h>
#include <stdbool.h>

/* Whether they work, on a chip whose first `cpus` CPUs should have them. The first call tests each
 * CPU that will be used, and its answer stands for the process. */
bool ime_detect(int cpus);

/* Why ime_detect said no. Null if it did not, or was never asked. */
const char *ime_why_unused(void);

/* The number of CPUs that passed. */
int ime_cpu_count(void);

struct ime_guard {
    bool has_pinned;
    cpu_set_t affinity; /* to give back */
};

/* Returns whether this thread may run them until it calls ime_leave. If not, nothing has changed.
 * Unless they are `needed`, both do nothing. */
bool ime_enter(struct ime_guard *guard, bool needed);
void ime_leave(const struct ime_guard *guard);

#endif
