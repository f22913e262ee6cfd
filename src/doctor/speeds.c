/* Each core times short runs of a probe with its own clock, and the cores' medians are added. A
 * core keeps working until the last has finished, so every run meets the full competition. */
#include "doctor/speeds.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/timing.h"
#include "base/util.h"
#include "cpu/ime_guard.h"
#include "cpu/rv64/asm/instruction.h"
#include "doctor/probes.h"

enum { RUN_NS = 250000, SPARE_SECONDS = 120 };

/* The clock is read after each turn. The memory is several times the largest cache of a board. */
enum { TURN_BYTES = 256 << 10, MEMORY_BYTES = 256 << 20 };

enum level { LEVEL_MEMORY, LEVEL_L1, LEVEL_L2 };

static const struct speed {
    const char *name;
    enum access access; /* 0 for arithmetic */
    enum level level;
    struct arithmetic_unit unit;
    enum extension extension;
    bool needs_rvv;
} speeds[] = {
    {"read L1", ACCESS_READ, LEVEL_L1},
    {"read L2", ACCESS_READ, LEVEL_L2},
    {"read memory", ACCESS_READ},
    {"write memory", ACCESS_WRITE},
    {"copy memory", ACCESS_COPY},
    {"f32", .unit = {RV_VFMACC_VF, 32, 32}},
    {"f16", .unit = {RV_VFWMACC_VF, 16, 32}, EXTENSION_ZVFH},
    {"f16 sums", .unit = {RV_VFMACC_VF, 16, 16}, EXTENSION_ZVFH},
    {"bf16", .unit = {RV_VFWMACCBF16_VF, 16, 32}, EXTENSION_ZVFBFWMA},
    {"int8", .unit = {RV_VWMACC_VX, 8, 16}},
    {"int16", .unit = {RV_VWMACC_VX, 16, 32}, .needs_rvv = true},
    {"int8 ime", .unit = {RV_SMT_VMADOT, 8, 32}, EXTENSION_XSMTVDOT},
};

/* What the measurements of one process share. */
struct meter {
    const struct target *machine;
    const struct examination *examination;
    char *memory; /* mapped on first use, until the process ends */
    int64_t turns_of_memory;
    _Atomic int64_t next_turn; /* all cores walk on from here, so none finds its memory in cache */
};

struct team {
    struct meter *meter;
    const struct speed *speed;
    atomic_int size, started, finished;
};

struct member {
    struct team *team;
    int index, cpu;
    struct kernel kernel;
    pthread_t thread;
    double *rates; /* of each run, in bytes or operations a nanosecond; sorted in the end */
    bool has_measured;
};

static bool uses_ime(const struct speed *speed)
{
    return speed->extension == EXTENSION_XSMTVDOT;
}

static int64_t turn_of_accesses(const struct member *member)
{
    struct meter *meter = member->team->meter;
    enum level level = member->team->speed->level;
    int64_t l1_bytes = target_core(meter->machine)->l1_bytes, done = 0;
    const int64_t footprints[] = {
        [LEVEL_MEMORY] = TURN_BYTES, [LEVEL_L1] = l1_bytes / 2, [LEVEL_L2] = l1_bytes * 4};
    int64_t turn = level == LEVEL_MEMORY ? meter->next_turn++ : member->index;
    const struct memory_probe_args args = {meter->memory +
                                               turn % meter->turns_of_memory * TURN_BYTES,
                                           min_of(footprints[level], TURN_BYTES)};

    for (; done < TURN_BYTES; done += args.bytes)
        kernel_call(&member->kernel, &args);
    return done;
}

/* Gives the bytes or operations that it did. */
static int64_t take_turn(const struct member *member)
{
    const struct team *team = member->team;

    if (team->speed->access)
        return turn_of_accesses(member);
    uint32_t vlen = target_has_rvv(team->meter->machine) ? current_vlen() : 0;

    kernel_call(&member->kernel, NULL);
    return 2 * arithmetic_probe_multiply_adds(&team->speed->unit, vlen);
}

static double time_run(const struct member *member)
{
    int64_t start = now_ns(), elapsed = 0, work = 0;

    for (; elapsed < RUN_NS; elapsed = now_ns() - start)
        work += take_turn(member);
    return (double)work / (double)elapsed;
}

static void *take_part(void *self)
{
    struct member *member = self;
    struct team *team = member->team;
    const struct examination *examination = team->meter->examination;
    struct ime_guard guard;
    cpu_set_t one = {0};

    CPU_SET(member->cpu, &one);
    sched_setaffinity(0, sizeof one, &one); /* where that is denied, the scheduler spreads them */
    member->has_measured = ime_enter(&guard, uses_ime(team->speed));
    team->started++;
    while (member->has_measured && team->started < team->size)
        take_turn(member);
    for (int run = -examination->warmup; member->has_measured && run < examination->runs; run++)
        member->rates[max_of(run, 0)] = time_run(member);
    team->finished++;
    while (member->has_measured && team->finished < team->size)
        take_turn(member);
    return NULL;
}

/* On the first `count` members. */
static rvg_status measure_together(struct member *members, int count, double *total)
{
    struct team *team = members->team;
    int running = 0;

    team->size = count;
    team->started = team->finished = 0;
    while (running < count &&
           pthread_create(&members[running].thread, NULL, take_part, &members[running]) == 0)
        running++;
    team->size = running;
    for (int i = 0; i < running; i++)
        pthread_join(members[i].thread, NULL);
    if (running < count)
        return RVG_FAIL(RVG_SYSTEM_ERROR, "cannot start %d threads", count);
    *total = 0;
    for (int i = 0; i < count; i++) {
        if (!members[i].has_measured)
            return RVG_FAIL(RVG_SYSTEM_ERROR, "the matrix instructions failed their test on CPU %d",
                            members[i].cpu);
        *total += sort_for_median(members[i].rates, team->meter->examination->runs);
    }
    return RVG_OK;
}

static rvg_status map_memory(struct meter *meter)
{
    int64_t bytes = min_of(MEMORY_BYTES, sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4);
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

    if (memory == MAP_FAILED)
        return RVG_FAIL(RVG_OUT_OF_MEMORY, "cannot map %d MiB: %s", (int)(bytes >> 20),
                        strerror(errno));
    meter->memory = memory;
    meter->turns_of_memory = bytes / TURN_BYTES;
    return RVG_OK;
}

/* One for each of the first CPUs that this thread may use, each with a kernel of its own, since a
 * portable one writes its result. The CPUs with matrix instructions come first. */
static rvg_status form_team(struct team *team, struct kernel_set *set, struct member **members,
                            int *count)
{
    const struct examination *examination = team->meter->examination;
    const struct speed *speed = team->speed;
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return RVG_FAIL(RVG_SYSTEM_ERROR, "cannot list the CPUs: %s", strerror(errno));
    *count =
        (int)min_of(examination->threads, uses_ime(speed) ? ime_cpu_count() : CPU_COUNT(&allowed));
    RVG_TRY(NEW(set->arena, *members, *count));
    for (int i = 0, cpu = 0; i < *count; i++, cpu++) {
        struct member *member = &(*members)[i];

        while (!CPU_ISSET(cpu, &allowed))
            cpu++;
        *member = (struct member){team, i, cpu};
        RVG_TRY(NEW(set->arena, member->rates, examination->runs));
        RVG_TRY(speed->access ? memory_probe_create(set, speed->access, &member->kernel)
                              : arithmetic_probe_create(set, &speed->unit, &member->kernel));
    }
    return kernel_set_map(set);
}

static rvg_status measure_with(struct team *team, struct kernel_set *set,
                               struct task_result *result)
{
    struct member *members;

    if (team->speed->access && !team->meter->memory)
        RVG_TRY(map_memory(team->meter));
    RVG_TRY(form_team(team, set, &members, &result->cores));
    RVG_TRY(measure_together(members, 1, &result->one_core));
    result->all_cores = result->one_core;
    return result->cores > 1 ? measure_together(members, result->cores, &result->all_cores)
                             : RVG_OK;
}

static rvg_status measure(void *meter, size_t index, struct task_result *result)
{
    struct team team = {meter, &speeds[index]};
    struct arena arena = {0};
    struct kernel_set set = {*team.meter->machine, &arena};
    rvg_status status = measure_with(&team, &set, result);

    kernel_set_unmap(&set);
    arena_free(&arena);
    return status;
}

rvg_status measure_speeds(struct arena *arena, const struct target *machine,
                          const struct examination *examination, struct task_results *results)
{
    int64_t timed_ns = (int64_t)(examination->runs + examination->warmup) * RUN_NS * 2;

    RVG_TRY(NEW(arena, results->items, COUNT_OF(speeds)));
    results->count = COUNT_OF(speeds);
    for (size_t i = 0; i < results->count; i++) {
        struct task_result *result = &results->items[i];

        *result = task_needing(speeds[i].name, machine, speeds[i].extension);
        if (speeds[i].needs_rvv && !target_has_rvv(machine))
            *result = (struct task_result){result->name, VERDICT_SKIPPED, "it needs RVV"};
        result->unit = speeds[i].access ? "GB/s" : "GOPS";
    }
    return run_tasks(results, measure, &(struct meter){machine, examination},
                     SPARE_SECONDS + timed_ns / 1000000000);
}
