/* A convolution and a second stage that reads it from a ring, so that it never reaches memory. */
#include "base/dtype.h"
#include "cpu/depthwise.h"
#include "primitives/convolution/direct.h"
#include "primitives/window/filter.h"
#include "primitives/window/pool.h"
#include "primitives/window/sliding.h"

struct staged {
    struct direct direct;
    struct sweep sweep;
    struct filter filter; /* one of these two is planned */
    struct pool pool;
};

static char *scratch_after_ring(const struct job *job)
{
    return job->scratch + ((const struct staged *)job->state)->sweep.ring_bytes;
}

static void convolve(const struct job *job, struct tile tile, char *to)
{
    const struct staged *self = job->state;

    direct_run(&self->direct, &(struct epilogue_call){job->args, tile, to, self->sweep.pixel_bytes},
               scratch_after_ring(job));
}

static void filter_slab(const struct job *job, const struct slab *slab,
                        const struct input_rows *input)
{
    const struct staged *self = job->state;

    filter_run(&self->filter, job, slab, input, scratch_after_ring(job));
}

static void pool_slab(const struct job *job, const struct slab *slab,
                      const struct input_rows *input)
{
    const struct staged *self = job->state;

    pool_run(&self->pool, job->args, input, slab_tile(&self->sweep.geometry, slab),
             scratch_after_ring(job));
}

static rvg_status check_form(const struct plan *plan, const struct convolution *c,
                             const struct window_geometry *stage)
{
    if (winograd_is_cheaper(&plan->kernels.target, plan->desc))
        return DECLINE("Winograd's method saves more than fusion would");
    if (!dtype_is_float(plan->desc->args[CONV_SOURCE].memory.dtype))
        return DECLINE("the ring holds floats");
    if (c->groups > 1)
        return DECLINE("a block of channels would cut groups");
    if (window_extent(&stage->axes[AXIS_DEPTH]) > stage->axes[AXIS_DEPTH].stride)
        return DECLINE("windows that overlap in depth would have their inputs made twice");
    return RVG_OK;
}

/* Fusion saves writing and reading the inner tensor, but every block reads the whole source. */
static rvg_status check_gain(const struct plan *plan, const struct staged *self)
{
    enum { USUAL_THREADS = 8 };
    const struct convolution *c = &self->direct.convolution;
    int64_t l2_bytes = target_core(&plan->kernels.target)->l2_bytes;
    int64_t source_bytes =
        memory_elements(&plan->desc->args[CONV_SOURCE].memory) / c->source.batch * c->source_bytes;
    int64_t inner_bytes = c->pixels * c->outputs * (int64_t)sizeof(float);
    int64_t rereadings = divide_up(c->outputs, self->sweep.block) - 1;

    if (source_bytes > l2_bytes && rereadings > 2 * inner_bytes / source_bytes)
        return DECLINE("reading the source once for each block would cost more than fusion saves");
    if (self->sweep.ring_bytes > l2_bytes)
        return DECLINE("the rows that a window reads do not fit the cache");
    if (sweep_items(&self->sweep) < USUAL_THREADS && inner_bytes > l2_bytes / USUAL_THREADS)
        return DECLINE("there are too few rows to share among threads");
    return RVG_OK;
}

/* After a ReLU, a maximum that keeps NaN is one instruction for each tap. */
static bool is_maximum_of_positives(const struct stage *stage, const struct staged *self)
{
    const struct epilogue *inner = &self->direct.epilogue;

    return stage->pooling_algorithm == POOL_MAX && !inner->streams && inner->finish.clamps &&
           inner->finish.low >= 0 && every_window_has_input(&self->sweep.geometry);
}

static rvg_status plan_stage(struct plan *plan, struct staged *self)
{
    const struct stage *stage = &plan->desc->attributes.stage;
    struct memory_desc inner = self->direct.convolution.result;

    self->sweep.compute = filter_slab;
    if (stage->kind == STAGE_DEPTHWISE)
        return filter_plan(plan, &self->sweep, DEPTHWISE_F32, CONV_STAGE_WEIGHTS, &self->filter);
    if (is_maximum_of_positives(stage, self))
        return filter_plan(plan, &self->sweep, DEPTHWISE_MAX, NO_ARG, &self->filter);
    self->sweep.compute = pool_slab;
    inner.dtype = RVG_F32;
    return pool_plan(plan, &stage->window, stage->pooling_algorithm, &inner, self->sweep.block,
                     &self->pool);
}

/* One panel, or for a small image as many as L1 holds, up to a few. */
static int64_t choose_block(const struct target *target, const struct direct *direct)
{
    enum { MOST_PANELS = 4 };
    int64_t unit = round_up(direct->panel, depthwise_strip(target));
    int64_t room =
        target_core(target)->l1_bytes / (int64_t)sizeof(float) / unit / direct->convolution.pixels;

    return min_of(unit * min_of(max_of(room, 1), MOST_PANELS), direct->convolution.outputs);
}

static rvg_status prepare(struct plan *plan)
{
    const struct stage *stage = &plan->desc->attributes.stage;
    const struct target *target = &plan->kernels.target;
    struct staged *self;

    if (stage->kind == STAGE_NONE)
        return DECLINE("there is no second stage");

    struct convolution c = convolution_of(plan->desc);
    struct window_geometry geometry =
        window_geometry(&stage->window, &c.result, primitive_destination(plan->desc));

    RVG_TRY(check_form(plan, &c, &geometry));
    RVG_TRY(NEW(plan->kernels.arena, self, 1));
    RVG_TRY(direct_plan(plan, &plan->desc->attributes.inner, &self->direct));
    self->sweep = (struct sweep){geometry, c.source.batch, c.outputs,
                                 choose_block(target, &self->direct), .fill = convolve};
    self->sweep.pixel_bytes = round_up(self->sweep.block * (int64_t)sizeof(float), RVG_ALIGNMENT);
    sweep_fit_ring(&self->sweep, target);
    RVG_TRY(check_gain(plan, self));
    plan->flops = convolution_flops(&c);
    RVG_TRY(plan_stage(plan, self));
    plan->state = self;
    plan->items[self->filter.weights.phases] = sweep_items(&self->sweep);
    plan->grain[self->filter.weights.phases] = self->sweep.geometry.axes[AXIS_HEIGHT].output;
    plan->thread_bytes =
        self->sweep.ring_bytes +
        max_of(self->direct.scratch_bytes, self->pool.scratch_bytes + self->filter.scratch_bytes);
    return RVG_OK;
}

static void run(const struct job *job)
{
    const struct staged *self = job->state;

    if (job->phase < self->filter.weights.phases)
        strips_pack(&self->filter.weights, job);
    else
        sweep_run(&self->sweep, job);
}

const struct implementation staged_convolution = {"staged", prepare, run};
