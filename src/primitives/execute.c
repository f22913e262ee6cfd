/* Shares a primitive's items among threads. */

#include "base/rounding_mode.h"
#include "base/util.h"
#include "cpu/ime_guard.h"
#include "primitives/open_step.h"
#include "primitives/primitive.h"

/* A rough cost of a step, which only decides how many threads to wake. */
enum { FLOPS_PER_CYCLE = 16, IME_FLOPS_PER_CYCLE = 128, BYTES_PER_CYCLE = 4 };

/* Each run has a cost of its own, so none is shorter than an even share divided by this. */
enum { RUNS_PER_THREAD = 4 };

/* How a phase's items are cut into runs. */
struct schedule {
    int64_t items, threads;
    int64_t shortest, grain; /* every run but the last is that long, and a multiple of this */
};

struct phase {
    const struct primitive *primitive;
    struct job job; /* what all runs have in common */
    struct schedule schedule;
    const struct box_cut *cut; /* of a step that is run by regions; else null */
    _Atomic int64_t next;      /* the first item that no thread has taken */
    _Atomic uint32_t moved_to; /* the VLEN that a thread found after a run, if it was another */
};

static bool uses_ime(const struct primitive *primitive)
{
    return primitive->plan.kernels.uses_ime;
}

static size_t aligned(size_t bytes)
{
    return round_up(bytes, RVG_ALIGNMENT);
}

static bool is_run_by_regions(const struct primitive *primitive)
{
    return primitive->is_open && !primitive->implementation->count_items;
}

/* For regions, each thread has shared scratch of its own, before the rest. */
static size_t bytes_for_each_thread(const struct primitive *primitive)
{
    return aligned(primitive->plan.thread_bytes) +
           (is_run_by_regions(primitive) ? aligned(primitive->plan.shared_bytes) : 0);
}

size_t primitive_scratch_bytes(const struct primitive *primitive, int threads)
{
    const struct plan *plan = &primitive->plan;
    int64_t most_items = 0;

    if (is_run_by_regions(primitive))
        return threads * bytes_for_each_thread(primitive);
    for (int phase = 0; phase < MAX_PHASES; phase++)
        most_items = max_of(most_items, plan->items[phase]);
    return aligned(plan->shared_bytes) + min_of(threads, most_items) * aligned(plan->thread_bytes);
}

double primitive_balance(const struct primitive *primitive, int threads)
{
    double worst = 1;

    for (int phase = 0; phase < MAX_PHASES && primitive->plan.items[phase]; phase++) {
        int64_t items = primitive->plan.items[phase];
        double balance = (double)items / (double)round_up(items, threads);

        worst = balance < worst ? balance : worst;
    }
    return worst;
}

/* The arithmetic is taken to shrink as the argument does that shrinks most. */
static double cycles_of(const struct primitive *primitive, const int64_t *extents)
{
    const struct primitive_desc *desc = primitive->plan.desc;
    double share = 1, bytes = primitive->is_open ? 0 : (double)primitive->moved_bytes;

    for (unsigned arg = 0; primitive->is_open && arg < desc->arg_count; arg++) {
        const struct memory_desc *memory = &desc->args[arg].memory;
        double present = (double)memory_present_elements(memory, extents);
        double most = (double)memory_distinct_elements(memory);

        bytes += present * rvg_dtype_bits(memory->dtype) / 8;
        share = present < share * most ? present / most : share;
    }
    double rate = uses_ime(primitive) ? IME_FLOPS_PER_CYCLE : FLOPS_PER_CYCLE;

    return primitive->plan.flops * share / rate + bytes / BYTES_PER_CYCLE;
}

/* How many threads the step's work would repay. */
static int64_t worthwhile_threads(const struct phase *phase, const struct workers *workers)
{
    enum { PLENTY = RUNS_PER_THREAD * MAX_THREADS };
    double cycles = cycles_of(phase->primitive, phase->job.extents);

    return cycles >= (double)workers->wake_cycles * PLENTY
               ? PLENTY
               : (int64_t)(cycles / (double)workers->wake_cycles);
}

static struct schedule schedule_of(int64_t items, int64_t grain, int64_t worthwhile,
                                   const struct workers *workers)
{
    int64_t threads = max_of(min_of(workers->count, worthwhile), 1);

    if (threads == 1 || !shares_evenly(divide_up(items, grain), threads))
        return (struct schedule){items, threads, divide_up(items, threads), 1};
    int64_t runs = threads * min_of(worthwhile / threads, RUNS_PER_THREAD);

    return (struct schedule){items, threads, max_of(items / runs / grain, 1) * grain, grain};
}

/* Each run is half of an even share of what is left. A slow thread's first run then ends in time,
 * and the short runs at the end even the threads out. */
static bool take_run(struct phase *phase, struct job *job)
{
    const struct schedule *s = &phase->schedule;

    job->first = phase->next;
    do {
        int64_t left = s->items - job->first;

        if (!left)
            return false;
        int64_t length = max_of(left / (2 * s->threads * s->grain) * s->grain, s->shortest);

        job->end = job->first + min_of(length, left);
    } while (!atomic_compare_exchange_weak(&phase->next, &job->first, job->end));
    return true;
}

/* The VLEN of the core that this thread is on, if the primitive's code is for another; else 0.
 * A K3 has cores of two lengths, and its kernel can move a running thread between them. */
static uint32_t wrong_vlen(const struct primitive *primitive)
{
    const struct target *target = &primitive->plan.kernels.target;
    uint32_t vlen = target_has_rvv(target) ? current_vlen() : 0;

    return vlen == target->vlen ? 0 : vlen;
}

/* A run that ends on the wrong core cannot be done again: it may have overwritten its input. */
static void run_job(struct phase *phase, const struct job *job)
{
    int callers_rounding = round_to_nearest();

    if (phase->cut)
        open_step_run(phase->primitive->implementation, job, phase->cut);
    else
        phase->primitive->implementation->run(job);
    restore_rounding(callers_rounding);
    uint32_t vlen = wrong_vlen(phase->primitive);

    if (vlen)
        phase->moved_to = vlen;
}

/* One thread's task. On the wrong core, it leaves the runs to the others. */
static void take_runs(void *argument, size_t thread)
{
    struct phase *phase = argument;
    struct job job = phase->job;
    size_t skipped = thread * bytes_for_each_thread(phase->primitive);

    job.scratch += skipped;
    job.shared += phase->cut ? skipped : 0;
    job.shared_holds = &(int64_t){0};
    struct ime_guard guard;

    if (phase->next == phase->schedule.items || !ime_enter(&guard, uses_ime(phase->primitive)))
        return;
    while (!wrong_vlen(phase->primitive) && take_run(phase, &job))
        run_job(phase, &job);
    ime_leave(&guard);
}

static rvg_status check_vlen(const struct primitive *primitive, uint32_t wrong)
{
    if (!wrong)
        return RVG_OK;
    return RVG_FAIL(RVG_SYSTEM_ERROR,
                    "the code is for VLEN %u, but a thread ran on a core with VLEN %u; keep the "
                    "threads on the kind of core where the context was made",
                    primitive->plan.kernels.target.vlen, wrong);
}

static int64_t count_items(const struct phase *phase, int64_t threads, struct box_cut *cut)
{
    const struct primitive *primitive = phase->primitive;

    if (phase->cut)
        return open_step_cut(&primitive->plan, phase->job.extents, threads, cut);
    return primitive->implementation->count_items
               ? primitive->implementation->count_items(&phase->job)
               : primitive->plan.items[phase->job.phase];
}

static rvg_status run_phase(struct phase *phase, const struct workers *workers, struct box_cut *cut)
{
    const struct primitive *primitive = phase->primitive;
    int64_t worthwhile = workers->count > 1 ? worthwhile_threads(phase, workers) : 1;
    int64_t items = count_items(phase, min_of(workers->count, worthwhile), cut);

    phase->job.first = 0;
    phase->job.end = items;
    if (worthwhile > 1 && items > 1 && !wrong_vlen(primitive)) {
        int64_t grain = phase->cut ? 1 : max_of(primitive->plan.grain[phase->job.phase], 1);

        phase->schedule = schedule_of(items, grain, min_of(worthwhile, items), workers);
        phase->next = 0;
        if (phase->schedule.threads > 1)
            workers->parallel_for(workers->user, take_runs, phase, phase->schedule.threads);
        phase->job.first = phase->next;
    }
    /* The whole of a small step, or what threads on the wrong cores left. */
    if (phase->job.first < phase->job.end) {
        RVG_TRY(check_vlen(primitive, wrong_vlen(primitive)));
        run_job(phase, &phase->job);
    }
    return check_vlen(primitive, phase->moved_to);
}

/* NOLINTBEGIN(readability-non-const-parameter): the jobs write the scratch */
rvg_status primitive_execute(const struct primitive *primitive, char *const *args,
                             const int64_t *extents, char *scratch, const struct workers *workers)
{
    const struct plan *plan = &primitive->plan;
    _Atomic(const char *) fault = NULL;
    struct box_cut cut;
    struct phase phase = {.primitive = primitive,
                          .cut = is_run_by_regions(primitive) ? &cut : NULL,
                          .job = {.desc = plan->desc,
                                  .state = plan->state,
                                  .args = args,
                                  .shared = scratch,
                                  .scratch = scratch + aligned(plan->shared_bytes),
                                  .fault = &fault,
                                  .shared_holds = &(int64_t){0},
                                  .extents = extents}};

    struct workers usable = *workers;
    struct ime_guard guard;
    rvg_status status = RVG_OK;

    /* A core without them is a tenth as fast, so its share would not repay a second packing. */
    if (uses_ime(primitive))
        usable.count = (int)min_of(usable.count, ime_cpu_count());
    if (!ime_enter(&guard, uses_ime(primitive)))
        return RVG_FAIL(RVG_SYSTEM_ERROR,
                        "this thread cannot use the matrix instructions, though the one that made "
                        "the first context could; name a target without _xsmtvdot");
    for (int i = 0; i < (phase.cut ? 1 : MAX_PHASES) && plan->items[i] && !fault && !status; i++) {
        phase.job.phase = i;
        status = run_phase(&phase, &usable, &cut);
    }
    ime_leave(&guard);
    RVG_TRY(status);
    return fault ? RVG_FAIL(RVG_INVALID, "%s", (const char *)fault) : RVG_OK;
}
/* NOLINTEND(readability-non-const-parameter) */
