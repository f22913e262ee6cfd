/* Running sums and products. An item is a bundle of lines, each in a lane of its own, so the order
 * is that of a plain loop. */
#include "base/dtype.h"
#include "primitives/bundles.h"
#include "primitives/copy/copy.h"
#include "primitives/validate.h"

enum { RESULT = SOURCE_SLOTS, ARGS };

/* The kernels, in the order of their calls. The second takes several steps along the lines before
 * it loads the total again, since few lanes cannot hide that wait. */
enum { FIRST_STEP, MANY_STEPS, ONE_STEP, KERNELS };
enum { STEPS_AT_ONCE = 8, FEW_LANES = 32 };

/* Lines that lie apart each need a line of the cache, and long ones may all compete for one set. */
enum { SIDE_BY_SIDE = 1024, SHORT_LINES = 32, LONG_LINES = 4, LONG_LINE = 256 };

struct cumulation {
    int64_t width, steps[KERNELS];
    struct kernel kernels[KERNELS];
};

static void run(const struct job *job)
{
    const struct cumulation *c = job->state;
    struct short_stream_args args;

    for (int64_t item = job->first; item < job->end; item++) {
        bind_bundle(job, c->width, item, ARGS, &args);
        for (int i = 0; i < KERNELS && args.rows; i++)
            advance_bundle(&args, ARGS, &c->kernels[i],
                           i == FIRST_STEP ? 1 : args.rows / c->steps[i], c->steps[i]);
    }
}

static int64_t count_items(const struct job *job)
{
    const struct cumulation *c = job->state;

    return count_bundles(job->desc, c->width, job->extents);
}

static rvg_status create_kernel(struct plan *plan, struct cumulation *c, int kernel)
{
    enum expr_op op = plan->desc->params.reduction.algorithm == REDUCE_SUM ? EXPR_ADD : EXPR_MUL;
    struct expr e = {.arena = plan->kernels.arena};
    int64_t strides[ARGS];

    for (int arg = 0; arg < ARGS; arg++)
        strides[arg] = add_bundle_port(&e, &plan->desc->args[arg].memory);
    expr_id total = expr_load(&e, RESULT, -strides[RESULT]);

    for (int64_t step = 0; step < c->steps[kernel]; step++) {
        expr_id term = expr_load(&e, SOURCE, step * strides[SOURCE]);

        total = kernel == FIRST_STEP ? term : expr_binary(&e, op, total, term);
        expr_store(&e, RESULT, step * strides[RESULT], total);
    }
    return stream_create(&plan->kernels,
                         &(struct stream_desc){"cumulation", &e, ROW_BY_ROW, 0, c->width},
                         &c->kernels[kernel]);
}

static rvg_status prepare(struct plan *plan)
{
    const struct memory_desc *source = &plan->desc->args[SOURCE].memory;
    int across = source->rank - 2;
    int64_t width = source->dims[across + 1] < LONG_LINE ? SHORT_LINES : LONG_LINES;
    struct cumulation *c;

    if (!stores_unchanged(plan->desc, dtype_is_float(source->dtype) ? RVG_F32 : source->dtype))
        return DECLINE("it only copies");
    RVG_TRY(NEW(plan->kernels.arena, c, 1));
    c->width = min_of(source->strides[across] == 1 ? SIDE_BY_SIDE : width, source->dims[across]);
    plan->state = c;
    plan->items[0] = count_bundles(plan->desc, c->width, NULL);
    for (int i = 0; i < KERNELS; i++) {
        c->steps[i] = i == MANY_STEPS && c->width <= FEW_LANES ? STEPS_AT_ONCE : 1;
        RVG_TRY(create_kernel(plan, c, i));
    }
    return RVG_OK;
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[SOURCE].memory;
    const struct memory_desc *result = primitive_destination(desc);

    (void)inner_dims;
    REQUIRE(result == &desc->args[RESULT].memory && source->rank >= 2 &&
                dtype_bytes(source->dtype) && memory_same_dims(source, result),
            "its arguments do not fit together");
    return RVG_OK;
}

static const struct implementation by_lanes = {"lanes", prepare, run, .count_items = count_items};

const struct primitive_class cumulation_class = {
    SOURCE_SLOTS, validate, (const struct implementation *const[]){&by_lanes, NULL}};
