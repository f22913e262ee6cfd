/* Runs a trial again with open dimensions: its dims become the extents, under larger bounds. Each
 * argument ends at its extents, between guard pages, and holds NaN wherever it has no element. */
#include <math.h>

#include "base/dtype.h"
#include "primitives/dependence.h"
#include "support/guarded.h"
#include "support/primitive_test.h"

/* The index of a dimension is one of these, plus an axis. */
enum { OF_RESULT = 1, OF_SOURCE = OF_RESULT + RVG_MAX_RANK, DIMS = OF_SOURCE + RVG_MAX_RANK };

struct open_trial {
    struct trial trial; /* with the descriptor at the bounds */
    const struct trial *fixed;
    int64_t extents[DIMS];
    int64_t slack[DIMS]; /* up to the bound; negative for a dimension that stays fixed */
    struct block blocks[MAX_ARGS];
};

static bool has_scaled_weights(const struct primitive_desc *desc)
{
    if (desc->kind == PRIMITIVE_GATHER)
        return memory_is_present(&desc->args[GATHER_SCALE].memory);
    return (desc->kind == PRIMITIVE_MATMUL || desc->kind == PRIMITIVE_INNER_PRODUCT) &&
           memory_is_present(&desc->args[MATMUL_WEIGHTS_SCALE].memory);
}

static bool may_open_result(const struct primitive_desc *desc, int axis)
{
    const struct memory_desc *result = primitive_destination(desc);

    switch (desc->kind) {
    case PRIMITIVE_CONVOLUTION:
    case PRIMITIVE_LRN: return axis != 1;
    case PRIMITIVE_POOLING: return axis != 1 || result->dims[axis] > 1;
    case PRIMITIVE_REDUCTION: return !(folded_axes(desc) >> axis & 1);
    case PRIMITIVE_GATHER:
    case PRIMITIVE_MATMUL:
    case PRIMITIVE_INNER_PRODUCT: return axis < result->rank - 1 || !has_scaled_weights(desc);
    case PRIMITIVE_ELTWISE:
    case PRIMITIVE_BINARY:
    case PRIMITIVE_SOFTMAX:
    case PRIMITIVE_NORMALIZATION: return true;
    case PRIMITIVE_REORDER:
    case PRIMITIVE_CONCAT:
    case PRIMITIVE_SHUFFLE:
        return dtype_bytes(result->dtype) && dtype_bytes(desc->args[SOURCE].memory.dtype);
    default: return false;
    }
}

/* 0 for an axis that is never open. */
static int index_of(const struct primitive_desc *desc, unsigned arg, int axis)
{
    struct dependence d = dependence_of(desc, arg, axis);

    if (desc->kind == PRIMITIVE_NORMALIZATION && (arg == NORM_MEAN || arg == NORM_VARIANCE) &&
        folded_axes(desc) >> axis & 1)
        return 0;
    if (d.axis != WHOLE_AXIS && !may_open_result(desc, d.axis))
        return 0;
    if (d.axis != WHOLE_AXIS)
        return is_same_position(&d) && desc->args[arg].memory.dims[axis] ==
                                           primitive_destination(desc)->dims[d.axis]
                   ? OF_RESULT + d.axis
                   : OF_SOURCE + axis;
    switch (desc->kind) {
    case PRIMITIVE_REDUCTION:
    case PRIMITIVE_GATHER: return has_scaled_weights(desc) ? 0 : OF_SOURCE + axis;
    case PRIMITIVE_MATMUL:
    case PRIMITIVE_INNER_PRODUCT:
        return arg <= MATMUL_WEIGHTS && !has_scaled_weights(desc) ? OF_SOURCE : 0;
    default: return 0;
    }
}

/* At times a bound is so far away that the driver plans for other blocks. */
static void draw_bounds(struct open_trial *o)
{
    const struct primitive_desc *desc = &o->fixed->desc;
    struct random *random = &o->trial.random;
    int far = (int)random_between(random, 0, DIMS);

    for (int i = 1; i < DIMS; i++)
        o->slack[i] = max_of(random_between(random, o->fixed->checks_open ? 0 : -3, 5), -1);
    o->slack[far < DIMS ? far : OF_SOURCE] = random_one_in(random, 4) ? 4200 : 300;
    if (desc->kind != PRIMITIVE_CONVOLUTION && desc->kind != PRIMITIVE_POOLING)
        return;
    for (int axis = 2; axis < primitive_destination(desc)->rank; axis++) {
        o->slack[OF_RESULT + axis] = min_of(o->slack[OF_RESULT + axis], 300);
        o->slack[OF_SOURCE + axis] =
            o->slack[OF_RESULT + axis] * dependence_of(desc, SOURCE, axis).stride;
    }
}

/* Dense at the bounds, in the same order. An axis of size 1 need not become a broadcast. */
static void lay_out(struct open_trial *o, struct arg *arg, const struct memory_desc *fixed)
{
    int order[RVG_MAX_RANK];
    int64_t stride = 1;

    axes_by_stride(fixed, order);
    for (int i = fixed->rank - 1; i >= 0; i--) {
        int axis = order[i];
        bool grows = fixed->dims[axis] <= 1 &&
                     (arg->flags & ARG_WRITTEN ||
                      (!(arg->flags & ARG_CONSTANT) && random_one_in(&o->trial.random, 2)));

        if (!fixed->strides[axis] && !grows)
            continue;
        arg->memory.strides[axis] = fixed->strides[axis] < 0 ? -stride : stride;
        stride *= max_of(arg->memory.dims[axis], 1);
    }
    memory_normalise(&arg->memory);
}

/* The bounds' strides, with the extents as dims. */
static struct memory_desc present_part(const struct open_trial *o, unsigned arg)
{
    struct memory_desc memory = o->trial.desc.args[arg].memory;

    memcpy(memory.dims, o->fixed->desc.args[arg].memory.dims, sizeof memory.dims);
    return memory;
}

/* Returns whether the argument needs memory of its own. */
static bool open_arg(struct open_trial *o, unsigned index)
{
    const struct memory_desc *fixed = &o->fixed->desc.args[index].memory;
    struct arg *arg = &o->trial.desc.args[index];
    bool moves = false;

    for (int axis = 0; axis < fixed->rank; axis++) {
        int dim = index_of(&o->fixed->desc, index, axis);

        if (!dim || o->slack[dim] < 0)
            continue;
        o->extents[dim] = fixed->dims[axis];
        memory_set_dim(&arg->memory, axis, dim_of(dim, fixed->dims[axis] + o->slack[dim]));
        moves |= fixed->strides[axis] || !(arg->flags & ARG_CONSTANT);
    }
    if (moves)
        lay_out(o, arg, fixed);
    return moves;
}

static void place_arg(struct open_trial *o, unsigned arg)
{
    struct memory_desc part = present_part(o, arg);
    struct block *block = &o->blocks[arg];
    int64_t size = dtype_bytes(part.dtype);
    struct position at = {0};

    block->bytes = bytes_spanned(&part);
    block->start = guarded_allocate(block->bytes, random_one_in(&o->trial.random, 4) ? GUARD_BEFORE
                                                                                     : GUARD_AFTER);
    o->trial.args[arg] = block->start - memory_span(&part).first * size;
    for (bool more = block->bytes && !(o->trial.desc.args[arg].flags & ARG_WRITTEN); more;
         more = position_next(&at, &part))
        memcpy(trial_element(&o->trial, arg, &at), trial_element(o->fixed, arg, &at), size);
}

/* Moves a result to the fixed trial, or compares it with the one there. Only gaps are left. */
static void take_result(struct open_trial *o, unsigned arg, bool compares)
{
    struct memory_desc part = present_part(o, arg);
    int64_t size = dtype_bytes(part.dtype);
    struct position at = {0};

    do {
        void *from = trial_element(&o->trial, arg, &at), *to = trial_element(o->fixed, arg, &at);

        ASSERT(!compares || memcmp(to, from, size) == 0 ||
                   (isnan(trial_get(&o->trial, arg, at)) && isnan(trial_get(o->fixed, arg, at))),
               "%s: open argument %u depends on the threads", o->trial.implementation, arg);
        memcpy(to, from, size);
        memset(from, GAP, size);
    } while (position_next(&at, &part));
    for (size_t i = 0; i < o->blocks[arg].bytes; i++)
        ASSERT((uint8_t)o->blocks[arg].start[i] == GAP,
               "%s: argument %u was written past an extent", o->trial.implementation, arg);
}

static void execute(struct open_trial *o, const struct primitive *primitive, int threads,
                    char *const *args)
{
    size_t bytes = primitive_scratch_bytes(primitive, threads);
    char *scratch = guarded_allocate(bytes, GUARD_AFTER);

    ASSERT_OK(primitive_execute(primitive, args, o->extents, scratch,
                                &(struct workers){threads, last_task_first}));
    guarded_free(scratch, bytes);
}

/* An empty result touches no argument. */
static void execute_empty(struct open_trial *o, const struct primitive *primitive)
{
    const struct memory_desc *result = primitive_destination(&o->trial.desc);

    for (int axis = 0; axis < result->rank; axis++) {
        int64_t *extent = &o->extents[result->open[axis]], kept = *extent;

        *extent = 0;
        if (result->open[axis])
            execute(o, primitive, 1 + axis % 2, (char *[MAX_ARGS]){0});
        *extent = kept;
    }
}

static void run(struct open_trial *o, const struct primitive *primitive)
{
    char *args[MAX_ARGS] = {0};

    bind_args(&o->trial, primitive, args);
    for (int threads = 1; threads <= 5; threads += 4) {
        execute(o, primitive, threads, args);
        for (unsigned arg = 0; arg < o->trial.desc.arg_count; arg++)
            if (o->trial.desc.args[arg].flags & ARG_WRITTEN && o->blocks[arg].bytes)
                take_result(o, arg, threads > 1);
    }
    free_packed_args(primitive, args);
    execute_empty(o, primitive);
}

const char *trial_run_open(const struct trial *trial)
{
    struct primitive_factory factory = {.target = trial->target, .executable = true};
    struct open_trial o = {*trial, trial};
    struct primitive *primitive;

    /* Winograd takes types that the direct form, which open images need, may not. */
    if (!primitive_class_of(trial->desc.kind)->implementations[0]->run_region ||
        (strstr(trial->implementation, "winograd") &&
         trial->desc.args[CONV_SOURCE].memory.dtype != RVG_F32))
        return NULL;
    draw_bounds(&o);
    for (unsigned arg = 0; arg < trial->desc.arg_count; arg++)
        if (open_arg(&o, arg))
            place_arg(&o, arg);
    if (!primitive_desc_is_open(&o.trial.desc))
        return NULL;
    ASSERT_OK(primitive_create(&factory, &o.trial.desc, NULL, &primitive));
    o.trial.implementation = primitive->implementation->name;
    run(&o, primitive);
    shared_release(primitive);
    for (struct block *block = o.blocks; block < o.blocks + MAX_ARGS; block++)
        if (block->start)
            guarded_free(block->start, block->bytes);
    return o.trial.implementation;
}
