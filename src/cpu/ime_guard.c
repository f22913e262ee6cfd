#include "cpu/ime_guard.h"

#include <pthread.h>
#include <stddef.h>

#include "cpu/rv64/ime/known_answer.h"

/* Facts of the machine. They are written once, under the lock, before any code can need them. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_detected;
static const char *why_unused;
static cpu_set_t ime_cpus;

static _Thread_local enum { UNTESTED, PASSED, FAILED } this_thread;

static bool set_affinity(const cpu_set_t *cpus)
{
    return sched_setaffinity(0, sizeof *cpus, cpus) == 0;
}

/* SpacemiT's kernel answers the trap by pinning the thread elsewhere, where it then passes. */
static const char *test_on(int cpu)
{
    cpu_set_t one, after;

    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (!set_affinity(&one))
        return "a thread cannot be pinned to the cores that have them";
    const char *failure = ime_test();

    if (!failure && (sched_getaffinity(0, sizeof after, &after) != 0 || !CPU_EQUAL(&after, &one)))
        return "the process may use no core that has them";
    return failure;
}

/* A process that is kept off the first CPUs stays off them. It tries its own, since a container may
 * number them otherwise. */
static const char *find_cpus(int expected)
{
    const char *failure = NULL;
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return "the thread's affinity is unknown";
    for (int cpu = 0; cpu < CPU_SETSIZE && !failure; cpu++) {
        if (cpu == expected && ime_cpu_count() > 0)
            break;
        if (CPU_ISSET(cpu, &allowed)) {
            failure = test_on(cpu);
            CPU_SET(cpu, &ime_cpus);
        }
    }
    set_affinity(&allowed);
    if (failure)
        CPU_ZERO(&ime_cpus);
    return failure;
}

bool ime_detect(int cpus)
{
    pthread_mutex_lock(&lock);
    if (!is_detected)
        why_unused = find_cpus(cpus);
    is_detected = true;
    pthread_mutex_unlock(&lock);
    return !why_unused;
}

const char *ime_why_unused(void)
{
    return why_unused;
}

int ime_cpu_count(void)
{
    return CPU_COUNT(&ime_cpus);
}

/* To those of its own CPUs that have them, or else to any that do. */
static bool pin(struct ime_guard *guard)
{
    cpu_set_t both;

    if (sched_getaffinity(0, sizeof guard->affinity, &guard->affinity) != 0)
        return false;
    CPU_AND(&both, &guard->affinity, &ime_cpus);
    if (CPU_EQUAL(&both, &guard->affinity))
        return true;
    return guard->has_pinned = set_affinity(CPU_COUNT(&both) ? &both : &ime_cpus);
}

bool ime_enter(struct ime_guard *guard, bool needed)
{
    guard->has_pinned = false;
    if (!needed)
        return true;
    if (this_thread == FAILED || !pin(guard))
        return false;
    if (this_thread == UNTESTED) {
        pthread_mutex_lock(&lock);
        this_thread = ime_test() ? FAILED : PASSED;
        pthread_mutex_unlock(&lock);
    }
    if (this_thread == FAILED)
        ime_leave(guard);
    return this_thread == PASSED;
}

void ime_leave(const struct ime_guard *guard)
{
    if (guard->has_pinned)
        set_affinity(&guard->affinity);
}
