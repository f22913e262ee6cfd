/* Holds an implementation's `run_region` to its `run`, and to dependence.h. Each argument is given
 * as a loop would give it: only the part that the region needs exists, between guard pages. */
#include <math.h>
#include <stdlib.h>

#include "base/dtype.h"
#include "base/util.h"
#include "primitives/dependence.h"
#include "support/guarded.h"
#include "support/primitive_test.h"

enum { REGIONS = 2 };

struct region_trial {
    const struct trial *trial;
    struct random random;
    struct primitive_desc desc; /* as in a loop */
    struct region regions[REGIONS];
    const struct primitive *primitive;
    char *args[MAX_ARGS];
};

static struct range random_range(struct random *random, int64_t size, int64_t alignment)
{
    int64_t blocks = divide_up(size, alignment), first = random_between(random, 0, blocks - 1);
    int64_t end = random_between(random, first + 1, blocks);

    if (random_one_in(random, 4))
        return (struct range){0, size};
    return (struct range){first * alignment, min_of(end * alignment, size)};
}

/* The positions that a region needs along one axis of an argument, padding too. */
static struct range reach_of(const struct primitive_desc *desc, const struct region *region,
                             int arg, int axis)
{
    struct dependence d = dependence_of(desc, arg, axis);

    if (d.axis == WHOLE_AXIS)
        return (struct range){0, desc->args[arg].memory.dims[axis]};
    return (struct range){region->axes[d.axis].first / d.divisor * d.stride + d.low,
                          (region->axes[d.axis].end - 1) / d.divisor * d.stride + d.high + 1};
}

/* At times the source is a ring, or a product is told that its weights are reused. */
static void choose_regions(struct region_trial *r, const struct plan *whole)
{
    const struct memory_desc *result = primitive_destination(&r->desc);
    struct arg *source = &r->desc.args[SOURCE], *weights = &r->desc.args[MATMUL_WEIGHTS];
    int rows = result->rank - 2;
    bool has_ring = can_read_ring(&r->desc, SOURCE, rows) && !(source->flags & ARG_CONSTANT) &&
                    !random_one_in(&r->random, 3);
    bool reuses = r->desc.kind == PRIMITIVE_MATMUL && !(weights->flags & ARG_CONSTANT) &&
                  random_one_in(&r->random, 2);
    int64_t ring = 0;

    for (struct region *region = r->regions; region < r->regions + REGIONS; region++) {
        for (int axis = 0; axis < result->rank; axis++)
            region->axes[axis] =
                random_range(&r->random, result->dims[axis], region_alignment(whole, axis));
        if (reuses)
            region->axes[result->rank - 1] = (struct range){0, result->dims[result->rank - 1]};
        if (has_ring)
            ring = max_of(ring, range_size(reach_of(&r->desc, region, SOURCE, rows)));
    }
    ring += random_between(&r->random, 0, 1);
    source->ring = has_ring && ring < source->memory.dims[rows] ? ring : 0;
    weights->flags |= reuses ? ARG_REUSED : 0;
    r->desc.attributes.in_loop = true;
}

/* What exists of one argument. */
struct part {
    struct position first;
    struct memory_desc box; /* its dims are those of the part */
    int64_t offset;         /* of its first byte, from the argument's element [0, 0, ...] */
    size_t bytes;
    char *memory, *expected;
};

static int64_t byte_offset(const struct arg *arg, const struct part *part, struct position within,
                           bool wraps)
{
    int64_t offset = 0;

    for (int axis = 0; axis < arg->memory.rank; axis++) {
        int64_t at = part->first.at[axis] + within.at[axis];

        if (wraps && arg->ring && axis == arg->memory.rank - 2)
            at %= arg->ring;
        offset += at * arg->memory.strides[axis];
    }
    return offset * dtype_bytes(arg->memory.dtype);
}

static struct part find_part(const struct region_trial *r, const struct region *region, int index)
{
    const struct arg *arg = &r->desc.args[index];
    struct part part = {.box = arg->memory};
    int64_t element = dtype_bytes(arg->memory.dtype);

    for (int axis = 0; axis < arg->memory.rank; axis++) {
        struct range reach = reach_of(&r->desc, region, index, axis);
        int64_t first = max_of(reach.first, 0), end = min_of(reach.end, arg->memory.dims[axis]);

        if (first >= end)
            return (struct part){0};
        part.first.at[axis] = first;
        part.box.dims[axis] = arg->memory.strides[axis] ? end - first : 1;
    }
    struct part held = part;

    if (arg->ring) {
        held.first.at[arg->memory.rank - 2] = 0;
        held.box.dims[arg->memory.rank - 2] = arg->ring;
    }
    struct memory_span span = memory_span(&held.box);

    part.offset = byte_offset(arg, &held, (struct position){0}, false) + span.first * element;
    part.bytes = (span.last - span.first + 1) * element;
    return part;
}

/* All bytes but those of the part's elements are GAP, which is NaN in every float type. */
static struct part make_part(struct region_trial *r, const struct region *region, int index)
{
    const struct arg *arg = &r->desc.args[index];
    struct part part = find_part(r, region, index);
    struct position at = {0};

    part.memory =
        guarded_allocate(part.bytes, random_one_in(&r->random, 2) ? GUARD_BEFORE : GUARD_AFTER);
    part.expected = memset(malloc(part.bytes + 1), GAP, part.bytes);
    for (bool more = part.bytes > 0; more; more = position_next(&at, &part.box))
        memcpy(part.expected + byte_offset(arg, &part, at, true) - part.offset,
               r->trial->args[index] + byte_offset(arg, &part, at, false),
               dtype_bytes(arg->memory.dtype));
    if (!(arg->flags & ARG_WRITTEN))
        memcpy(part.memory, part.expected, part.bytes);
    r->args[index] = part.memory - part.offset;
    return part;
}

/* Packed constants, and tensors of 4-bit elements, are never tiles. */
static bool is_given_whole(const struct primitive *primitive, int arg)
{
    const struct memory_desc *memory = &primitive->plan.desc->args[arg].memory;

    return primitive_packing(primitive, arg) || !memory_is_present(memory) ||
           !memory_elements(memory) || !dtype_bytes(memory->dtype);
}

/* Of two NaNs, compiled C keeps either, and its vector loop and that loop's tail may differ. */
static void clear_signs_of_nans(char *floats, size_t bytes)
{
    for (float *x = (float *)floats; x < (float *)(floats + bytes); x++)
        *x = isnan(*x) ? fabsf(*x) : *x;
}

static void check_region(struct region_trial *r, const struct job *job, const struct region *region)
{
    const struct primitive *primitive = r->primitive;
    struct part parts[MAX_ARGS] = {0};

    for (unsigned arg = 0; arg < r->desc.arg_count; arg++)
        if (!is_given_whole(primitive, arg))
            parts[arg] = make_part(r, region, arg);
    spoil_scratch(&primitive->plan, job);
    primitive->implementation->run_region(job, region);
    for (struct part *part = parts; part < parts + r->desc.arg_count; part++) {
        if (!part->expected)
            continue;
        if (part->box.dtype == RVG_F32 && !target_has_rvv(&primitive->plan.kernels.target)) {
            clear_signs_of_nans(part->memory, part->bytes);
            clear_signs_of_nans(part->expected, part->bytes);
        }
        ASSERT(memcmp(part->memory, part->expected, part->bytes) == 0,
               "%s: a region leaves other bits in argument %td than the whole run does%s",
               primitive->implementation->name, part - parts,
               r->desc.args[SOURCE].ring ? ", with a ring" : "");
        guarded_free(part->memory, part->bytes);
        free(part->expected);
    }
}

/* Stands in for a loop, as the one item of a primitive whose state is the region trial. */
static void run_regions(const struct job *loop)
{
    struct region_trial *r = (struct region_trial *)loop->state;
    const struct primitive *primitive = r->primitive;
    const struct plan *plan = &primitive->plan;
    size_t shared_bytes = round_up(plan->shared_bytes, RVG_ALIGNMENT);
    size_t thread_bytes = round_up(plan->thread_bytes, RVG_ALIGNMENT);
    struct job job = {.desc = plan->desc,
                      .state = plan->state,
                      .args = r->args,
                      .shared = guarded_allocate(shared_bytes, GUARD_AFTER),
                      .scratch = guarded_allocate(thread_bytes, GUARD_AFTER),
                      .fault = loop->fault,
                      .shared_holds = &(int64_t){0}};

    bind_args(r->trial, primitive, r->args);
    for (int i = 0; i < REGIONS; i++)
        check_region(r, &job, &r->regions[i]);
    free_packed_args(primitive, r->args);
    guarded_free(job.shared, shared_bytes);
    guarded_free(job.scratch, thread_bytes);
}

void trial_check_regions(const struct trial *trial, const struct primitive *whole)
{
    struct primitive_factory factory = {.target = trial->target, .executable = true};
    struct region_trial r = {trial, trial->random, trial->desc};
    struct primitive *primitive;

    if (!whole->implementation->run_region)
        return;
    choose_regions(&r, &whole->plan);
    ASSERT_OK(primitive_create(&factory, &r.desc, whole->implementation, &primitive));
    for (int axis = 0; axis < primitive_destination(&r.desc)->rank; axis++)
        ASSERT(region_alignment(&primitive->plan, axis) == region_alignment(&whole->plan, axis),
               "%s: in a loop, axis %d is aligned otherwise", whole->implementation->name, axis);
    struct primitive loop = {.implementation = &(struct implementation){.run = run_regions},
                             .plan = {.kernels = primitive->plan.kernels, &r, .items = {1}}};

    r.primitive = primitive;
    ASSERT_OK(primitive_execute(&loop, NULL, NULL, (char[1]){0}, &(struct workers){1}));
    shared_release(primitive);
}
