/* Local response normalisation. One kernel writes the squares of some pixels to scratch, with zeros
 * between the pixels; a second sums each channel's neighbours there, and scales the source. */
#include <string.h>

#include "base/dtype.h"
#include "base/util.h"
#include "cpu/elementary.h"
#include "primitives/implementation.h"
#include "primitives/tiling.h"
#include "primitives/validate.h"

enum { PORT_SQUARES, ELEMENT = sizeof(float), TILE_ELEMENTS = ITEM_ELEMENTS / 4 };

struct lrn_stage {
    struct chain chain;
    struct kernel kernel;
};

struct lrn {
    struct lrn_stage square, scale;
    struct tiling tiling;
    int64_t before, after; /* the neighbours that can exist */
    int64_t pixel_bytes;
};

static expr_id factor_for(struct expr *e, const struct lrn_params *params, expr_id sum)
{
    expr_id base = expr_fma(e, sum, expr_float(e, params->alpha / (float)params->size),
                            expr_float(e, params->k));

    if (params->k > 0 && params->alpha >= 0 && params->beta != 0) /* no special case can arise */
        return expr_exp(e, expr_with(e, EXPR_MUL, expr_log(e, base), -params->beta));
    return expr_pow(e, base, expr_float(e, -params->beta));
}

static rvg_status plan_stage(struct plan *plan, bool scales, struct lrn_stage *stage)
{
    const struct memory_desc *source = &plan->desc->args[SOURCE].memory;
    struct chain_desc chain = chain_of_post_ops(plan->desc, view_channels_last(source->rank));
    struct expr e = expr_make(plan->kernels.arena);

    chain.ops = scales ? chain.ops : NULL;
    chain.slots = 1 << SOURCE;
    expr_port(&e, (struct port){RVG_F32, .taps = scales ? TAPS_STEPPED : TAPS_NONE});
    RVG_TRY(chain_open(&stage->chain, &chain, &e));

    expr_id x = expr_load(&e, chain_port_of(&stage->chain, SOURCE), 0);

    if (scales) {
        expr_id sum = expr_fold_taps(&e, EXPR_ADD, expr_load(&e, PORT_SQUARES, 0));
        expr_id result = expr_mul(&e, x, factor_for(&e, &plan->desc->params.lrn, sum));

        chain_append(&stage->chain, &e, result);
    } else {
        expr_store(&e, PORT_SQUARES, 0, expr_mul(&e, x, x));
    }
    return stream_create_for(&plan->kernels, scales ? "lrn" : "lrn_squares", &e, ANY_ORDER, 0,
                             source->dims[1], &stage->kernel);
}

static rvg_status prepare(struct plan *plan)
{
    const struct memory_desc *source = &plan->desc->args[SOURCE].memory;
    int64_t size = plan->desc->params.lrn.size, channels = source->dims[1];
    struct lrn *self;

    if (!dtype_is_float(source->dtype))
        return DECLINE("the source is not of a float type");
    RVG_TRY(NEW(plan->kernels.arena, self, 1));
    self->before = min_of((size - 1) / 2, channels - 1);
    self->after = min_of(size / 2, channels - 1);
    self->pixel_bytes = (self->before + channels + self->after) * ELEMENT;
    self->tiling =
        tiling_make(memory_elements(source) / channels, channels, channels, TILE_ELEMENTS);
    plan->state = self;
    plan->items[0] = tiling_count(&self->tiling);
    plan->thread_bytes = tiling_largest(&self->tiling).rows * self->pixel_bytes;
    plan->alignment[1] = channels;
    plan->flops = (double)memory_elements(source) * (double)(self->before + self->after + 4);
    RVG_TRY(plan_stage(plan, false, &self->square));
    return plan_stage(plan, true, &self->scale);
}

static void run_tile(const struct job *job, struct tile tile)
{
    const struct lrn *self = job->state;
    int64_t most = min_of(tiling_largest(&self->tiling).rows, tile.rows);
    struct short_stream_args stream;

    memset(job->scratch, 0, most * self->pixel_bytes);
    for (int64_t end = tile.row + tile.rows; tile.row < end; tile.row += most) {
        tile.rows = min_of(most, end - tile.row);
        stream.taps = 0;
        stream.ports[PORT_SQUARES] = (struct port_binding){
            {job->scratch + self->before * ELEMENT}, self->pixel_bytes, .tap_stride = ELEMENT};
        chain_run_short(&self->square.chain, &self->square.kernel, job->args, &tile, &stream);
        stream.taps = self->before + 1 + self->after;
        stream.ports[PORT_SQUARES].base = job->scratch;
        chain_run_short(&self->scale.chain, &self->scale.kernel, job->args, &tile, &stream);
    }
}

static void run(const struct job *job)
{
    const struct lrn *self = job->state;

    for (int64_t item = job->first; item < job->end;)
        run_tile(job, tiling_take(&self->tiling, &item, job->end));
}

static void run_region(const struct job *job, const struct region *region)
{
    const struct memory_desc *result = primitive_destination(job->desc);
    struct matrix_view view = view_channels_last(result->rank);

    region_run_tiles(job, region, result, &view, run_tile);
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[SOURCE].memory;

    (void)inner_dims;
    REQUIRE(memory_is_present(source) && memory_same_dims(source, primitive_destination(desc)),
            "the source and the destination differ in their dims");
    REQUIRE(source->rank >= 2, "the source has no channels");
    REQUIRE(desc->params.lrn.size > 0, "the size is not positive");
    return RVG_OK;
}

static const struct implementation two_passes = {"stream", prepare, run, run_region};

const struct primitive_class lrn_class = {
    SOURCE_SLOTS, validate, (const struct implementation *const[]){&two_passes, NULL}};
