/* A convolution as products of pixels by output channels. */
#include "primitives/convolution/patch.h"
#include "primitives/gemm/epilogue.h"
#include "primitives/gemm/grid.h"
#include "primitives/gemm/runs.h"

struct direct {
    struct convolution convolution;
    bool is_matrix;      /* each pixel reads one of the source's, and these are evenly spaced */
    int64_t band_rows;   /* of a matrix: each group takes its turn while these are in L2 */
    int64_t group_bytes; /* of the weights */
    struct patch patch;
    struct epilogue epilogue;
    struct product product;
    struct grid grid;
    struct matrix_view view;
};

static rvg_status plan_source(struct plan *plan, struct direct *direct,
                              struct product_desc *product)
{
    const struct convolution *c = &direct->convolution;
    struct patch *patch = &direct->patch;
    int64_t pixel_stride;

    direct->is_matrix = convolution_is_matrix(plan->desc, c, &pixel_stride);
    if (direct->is_matrix) {
        int64_t pixel_bytes = (c->source.channels + c->result.dims[1]) * c->source_bytes;

        product->rows = c->source.batch * c->pixels;
        direct->band_rows =
            c->groups == 1
                ? product->rows
                : block_size(product->rows,
                             max_of(target_core(&plan->kernels.target)->l2_bytes / 4 / pixel_bytes,
                                    LEAST_BAND),
                             GEMM_MAX_ROWS);
        product->a = (struct pack_strides){pixel_stride * c->source_bytes,
                                           c->source.channel_stride * c->source_bytes};
        return RVG_OK;
    }
    RVG_TRY(patch_plan(&plan->kernels, c, patch));
    product->rows = patch->axes[AXIS_HEIGHT].band * patch->axes[AXIS_WIDTH].band;
    product->segments = patch->segments;
    product->segment_offsets = patch->segment_offsets;
    return RVG_OK;
}

static rvg_status plan_weights(struct plan *plan, struct direct *direct,
                               struct product_desc *product)
{
    enum { GROUP, FIRST_TAP, INPUT = FIRST_TAP + MAX_SPATIAL, OUTPUT };
    const struct convolution *c = &direct->convolution;
    const struct arg *weights = &plan->desc->args[CONV_WEIGHTS];
    struct image w = image_of(&weights->memory);
    struct memory_desc matrices = {
        weights->memory.dtype,
        OUTPUT + 1,
        {c->groups, w.size[0], w.size[1], w.size[2], c->inputs, c->outputs},
        {c->outputs * w.batch_stride, w.stride[0], w.stride[1], w.stride[2], w.channel_stride,
         w.batch_stride}};
    int64_t depth_stride = 0;

    product->b_is_packed = weights->flags & ARG_CONSTANT && product->depth > 0;
    if (product->b_is_packed) {
        struct packing packing =
            weights_packing(&plan->kernels.target, &product->types, &matrices, FIRST_TAP);

        direct->group_bytes = packing.bytes / c->groups;
        return plan_packing(plan, CONV_WEIGHTS, &packing);
    }
    if (product->depth > 0 && !merged_stride(&matrices, FIRST_TAP, OUTPUT, &depth_stride))
        return DECLINE("weights that are not constant must be channels-last");
    direct->group_bytes = matrices.strides[GROUP] * c->source_bytes;
    product->b =
        (struct pack_strides){depth_stride * c->source_bytes, w.batch_stride * c->source_bytes};
    return RVG_OK;
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    struct direct *direct;

    RVG_TRY(NEW(plan->kernels.arena, direct, 1));
    const struct convolution *c = &direct->convolution;

    direct->convolution = convolution_of(desc);
    direct->view = view_channels_last(c->result.rank);
    struct product_desc product = {.depth = c->inputs * c->window.taps, .columns = c->outputs};

    RVG_TRY(choose_operand_types(&plan->kernels.target, desc, CONV_SOURCE_ZERO, &product.types));
    RVG_TRY(plan_source(plan, direct, &product));
    RVG_TRY(plan_weights(plan, direct, &product));
    struct epilogue_desc epilogue = {chain_of_post_ops(desc, direct->view), CONV_BIAS,
                                     direct->is_matrix ? product.rows : c->pixels,
                                     product.types.unit, product.depth};

    RVG_TRY(epilogue_plan(&plan->kernels, &epilogue, &direct->epilogue));
    epilogue_describe(&direct->epilogue, &product);
    RVG_TRY(product_plan(&plan->kernels, &product, &direct->product));
    direct->grid = (struct grid){1, c->source.batch * c->pixels, c->groups, c->outputs,
                                 direct->product.panels.geometry.panel};
    plan->state = direct;
    plan->items[0] = grid_items(&direct->grid);
    plan->grain[0] = grid_grain(&direct->grid);
    plan->thread_bytes =
        direct->patch.copy_bytes + epilogue_scratch_bytes(&direct->epilogue, &direct->product);
    plan->followed_axes = SPATIAL_AXES;
    plan->flops = convolution_flops(c);
    convolution_align(plan, direct->grid.panel, 1, 1);
    return RVG_OK;
}

static void multiply_groups(const struct direct *direct, const struct epilogue_call *where,
                            const struct band *band, char *scratch)
{
    static const float zero;
    const struct convolution *c = &direct->convolution;
    const struct gemm_types *types = &direct->product.desc.types;
    struct product_call call = {.a_zero = types->has_a_zero ? where->args[CONV_SOURCE_ZERO]
                                                            : (const char *)&zero,
                                .scratch = scratch + direct->patch.copy_bytes};
    struct tile part = {.rows = where->tile.rows};
    int64_t group = where->tile.column / c->outputs;

    call.column = where->tile.column % c->outputs;
    for (; part.column < where->tile.columns;
         part.column += part.columns, group++, call.column = 0) {
        const char *source = where->args[CONV_SOURCE] +
                             group * c->inputs * c->source.channel_stride * c->source_bytes;

        part.columns = min_of(c->outputs - call.column, where->tile.columns - part.column);
        call.a = direct->is_matrix ? source + where->tile.row * direct->product.desc.a.row
                                   : patch_read(&direct->patch, band, source, call.a_zero, scratch);
        call.row_offsets = band->pixel_offsets;
        call.b = where->args[CONV_WEIGHTS] + group * direct->group_bytes;
        if (types->has_b_zero)
            call.b_zero =
                where->args[CONV_WEIGHTS_ZERO] + group * c->outputs * types->b_zero_stride;
        struct epilogue_call in_group = epilogue_part(where, part);

        epilogue_multiply(&direct->epilogue, &in_group, &direct->product, &call);
    }
}

/* The tile's rows are pixels, counted through all images. Its columns are channels. */
static void run_tile(const struct job *job, struct tile tile)
{
    const struct direct *direct = job->state;
    const struct window_geometry *window = &direct->convolution.window;
    struct window_geometry present;

    if (direct->convolution.has_open_window) {
        present = present_window(*window, &job->desc->args[CONV_SOURCE].memory, job->extents);
        window = &present;
    }
    for (int64_t end = tile.row + tile.rows; tile.row < end; tile.row += tile.rows) {
        struct band band = direct->is_matrix
                               ? (struct band){.pixels = min_of(direct->band_rows, end - tile.row)}
                               : patch_band(&direct->patch, window, (struct range){tile.row, end});

        tile.rows = band.pixels;
        multiply_groups(direct, &(struct epilogue_call){job->args, tile}, &band, job->scratch);
    }
}

static void run(const struct job *job)
{
    const struct direct *direct = job->state;

    for (int64_t item = job->first; item < job->end;)
        run_tile(job, grid_take(&direct->grid, &item, job->end));
}

static void run_region(const struct job *job, const struct region *region)
{
    const struct direct *direct = job->state;

    region_run_tiles(job, region, &direct->convolution.result, &direct->view, run_tile);
}

const struct implementation direct_convolution = {"direct", prepare, run, run_region};
