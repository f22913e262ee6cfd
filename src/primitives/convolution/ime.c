/* An 8-bit convolution on the target's matrix instructions. */
#include "primitives/convolution/convolution.h"
#include "primitives/gemm/matrix_product.h"

enum { LEAST_GROUP_OUTPUTS = 4 };

struct ime {
    struct matrix_product product;
    bool is_matrix;
};

static rvg_status prepare(struct plan *plan)
{
    struct convolution c = convolution_of(plan->desc);
    const struct memory_desc *weights = &plan->desc->args[CONV_WEIGHTS].memory;
    struct image w = image_of(weights);
    struct matrix_product_desc desc = {
        c.window,
        c.source,
        {weights->dtype,
         WEIGHTS_RANK,
         {c.groups, w.size[AXIS_HEIGHT], w.size[AXIS_WIDTH], c.inputs, c.outputs},
         {c.outputs * w.batch_stride, w.stride[AXIS_HEIGHT], w.stride[AXIS_WIDTH], w.channel_stride,
          w.batch_stride}},
        view_channels_last(c.result.rank),
        1};
    struct ime *ime;
    int64_t pixel_stride;

    if (c.groups > 1 && c.outputs < LEAST_GROUP_OUTPUTS)
        return DECLINE("a group has too few outputs to repay packing its inputs");
    RVG_TRY(NEW(plan->kernels.arena, ime, 1));
    desc.source.channels = c.inputs;
    ime->is_matrix = convolution_is_matrix(plan->desc, &c, &pixel_stride);
    if (ime->is_matrix)
        matrix_product_describe_rows(&desc, c.source.batch * c.pixels,
                                     (struct pack_strides){pixel_stride, c.source.channel_stride});
    else if (c.result.rank == IMAGE_RANK)
        return DECLINE("the window has three dimensions");
    RVG_TRY(matrix_product_plan(plan, &desc, &ime->product));
    plan->state = ime;
    plan->followed_axes = SPATIAL_AXES;
    convolution_align(plan, ime->product.grid.panel, 1, 1);
    return RVG_OK;
}

static void run_tile(const struct job *job, struct tile tile)
{
    const struct ime *ime = job->state;
    struct window_geometry window = ime->product.planes.window;

    if (!ime->is_matrix)
        window = present_window(window, &job->desc->args[CONV_SOURCE].memory, job->extents);
    matrix_product_run(&ime->product, job, &window, job->args[CONV_SOURCE], tile);
}

static void run(const struct job *job)
{
    const struct ime *ime = job->state;

    for (int64_t item = job->first; item < job->end;)
        run_tile(job, grid_take(&ime->product.grid, &item, job->end));
}

static void run_region(const struct job *job, const struct region *region)
{
    const struct ime *ime = job->state;

    region_run_tiles(job, region, primitive_destination(job->desc), &ime->product.view, run_tile);
}

const struct implementation ime_convolution = {"ime", prepare, run, run_region};
