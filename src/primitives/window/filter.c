#include "primitives/window/filter.h"

#include <math.h>

#include "base/dtype.h"

/* Planning */

static int64_t window_rows(const struct filter *filter)
{
    const struct window_axis *axes = filter->sweep->geometry.axes;

    return axes[AXIS_DEPTH].size * axes[AXIS_HEIGHT].size;
}

/* The kernel takes a bias and bounds, or requantises. Any other chain reads the sums from a buffer.
 */
static rvg_status plan_epilogue(struct plan *plan, int bias, struct filter *filter)
{
    int rank = primitive_destination(plan->desc)->rank;
    struct epilogue_desc desc = {chain_of_post_ops(plan->desc, view_channels_last(rank)),
                                 bias,
                                 1,
                                 filter->facts->unit,
                                 .buffers = filter->sweep->takes_pieces,
                                 .narrows = filter->op == DEPTHWISE_F16};
    const struct register_epilogue *registers = &filter->epilogue.in_registers;

    RVG_TRY(epilogue_plan(&plan->kernels, &desc, &filter->epilogue));
    desc.buffers = registers->scales || registers->adds_residual ||
                   (filter->facts->is_maximum && (registers->adds_bias || registers->clamps));
    return desc.buffers ? epilogue_plan(&plan->kernels, &desc, &filter->epilogue) : RVG_OK;
}

/* Narrow strips share cache lines. They take so few rows at once that the lines of one, its outputs
 * included, are still in L1 for the next. */
static int64_t rows_at_once(const struct filter *filter, int64_t l1_bytes)
{
    const struct sweep *sweep = filter->sweep;
    const struct window_axis *axes = sweep->geometry.axes, *height = &axes[AXIS_HEIGHT];
    int64_t strip = filter->weights.channels;
    int64_t row_bytes = axes[AXIS_WIDTH].input * min_of(sweep->pixel_bytes, RVG_ALIGNMENT);

    if (strip * filter->facts->input_bytes >= RVG_ALIGNMENT || sweep->block <= strip || !row_bytes)
        return sweep->step;
    int64_t overlap = window_extent(height) - height->stride;
    int64_t most = (l1_bytes * 3 / 4 / row_bytes - overlap) / (height->stride + 1);

    return divide_up(sweep->step, divide_up(sweep->step, max_of(most, 1)));
}

/* Each output row whose window meets the padding is a pass of its own over the strips. Of a small
 * image, they take so few channels at once that those passes find their rows in L1. */
static int64_t channels_at_once(const struct filter *filter, int64_t l1_bytes)
{
    const struct sweep *sweep = filter->sweep;
    const struct window_axis *axes = sweep->geometry.axes;
    int64_t strip = filter->weights.channels, bytes = filter->facts->input_bytes;
    int64_t unit = max_of(strip, RVG_ALIGNMENT / bytes);
    int64_t pixels = axes[AXIS_HEIGHT].input * axes[AXIS_WIDTH].input +
                     axes[AXIS_HEIGHT].output * axes[AXIS_WIDTH].output;
    int64_t units = l1_bytes * 7 / 8 / pixels / (unit * bytes);

    return units ? min_of(sweep->block, units * unit) : sweep->block;
}

/* A buffer stays in L1, so it may hold only a part of a slab. */
static void plan_output(const struct plan *plan, struct filter *filter)
{
    const struct sweep *sweep = filter->sweep;
    struct image result = image_of(primitive_destination(plan->desc));
    int64_t l1_bytes = target_core(&plan->kernels.target)->l1_bytes;

    filter->part_rows = rows_at_once(filter, l1_bytes);
    filter->part_channels = channels_at_once(filter, l1_bytes);
    filter->output_bytes = filter->epilogue.has_stream
                               ? filter->facts->sum_bytes
                               : dtype_bytes(primitive_destination(plan->desc)->dtype);
    filter->output_pixel = result.stride[AXIS_WIDTH] * filter->output_bytes;
    filter->output_row = result.stride[AXIS_HEIGHT] * filter->output_bytes;
    if (!filter->epilogue.has_stream)
        return;

    int64_t strip = filter->weights.channels, width = sweep->geometry.axes[AXIS_WIDTH].output;
    int64_t strips = max_of(l1_bytes / (width * strip * filter->output_bytes), 1);

    filter->part_channels = min_of(filter->part_channels, strips * strip);
    filter->output_pixel = round_up(filter->part_channels * filter->output_bytes, RVG_ALIGNMENT);
    filter->output_row = width * filter->output_pixel;
    filter->part_rows = min_of(max_of(l1_bytes / 2 / filter->output_row, 1), filter->part_rows);
    filter->buffer_bytes = filter->part_rows * filter->output_row;
}

static rvg_status plan_kernel(struct plan *plan, const struct filter *filter, int64_t channels,
                              struct kernel *kernel)
{
    const struct window_axis *width = &filter->sweep->geometry.axes[AXIS_WIDTH];
    const struct register_epilogue *registers = &filter->epilogue.in_registers;
    struct depthwise_desc desc = {.op = filter->op,
                                  .channels = channels,
                                  .inputs = width->input,
                                  .outputs = width->output,
                                  .rows = window_rows(filter),
                                  .columns = width->size,
                                  .stride = width->stride,
                                  .dilation = width->dilation,
                                  .padding = width->pad_begin,
                                  .input_pixel = filter->sweep->pixel_bytes,
                                  .output_pixel = filter->output_pixel,
                                  .output_bytes = filter->output_bytes,
                                  .adds_bias = registers->adds_bias,
                                  .has_zero =
                                      depthwise_takes_bytes(filter->op) &&
                                      memory_is_present(&plan->desc->args[CONV_SOURCE_ZERO].memory),
                                  .requantization = registers->requantization,
                                  .low = registers->clamps ? registers->low : -INFINITY,
                                  .high = registers->clamps ? registers->high : INFINITY};

    return depthwise_create(&plan->kernels, &desc, kernel);
}

rvg_status filter_plan(struct plan *plan, const struct sweep *sweep, enum depthwise_op op,
                       int weights, struct filter *filter)
{
    int64_t strip = depthwise_strip(&plan->kernels.target, op);

    *filter = (struct filter){sweep,
                              op,
                              depthwise_facts(op),
                              {.channels = strip},
                              .whole_rows = window_interior(&sweep->geometry.axes[AXIS_HEIGHT])};
    if (weights != NO_ARG)
        RVG_TRY(strips_plan(plan, weights, op, &filter->weights));
    RVG_TRY(plan_epilogue(plan, weights == NO_ARG ? NO_ARG : weights + 1, filter));
    plan_output(plan, filter);
    filter->scratch_bytes = filter->buffer_bytes + (2 + filter->part_rows) * window_rows(filter) *
                                                       (int64_t)sizeof(int64_t);
    plan->flops += 2 * (double)memory_elements(primitive_destination(plan->desc)) *
                   (double)sweep->geometry.taps;
    if (sweep->channels >= strip)
        RVG_TRY(plan_kernel(plan, filter, strip, &filter->full));
    return sweep->channels % strip
               ? plan_kernel(plan, filter, sweep->channels % strip, &filter->last)
               : RVG_OK;
}

/* Running */

/* Output rows whose windows have the same rows in the padding. */
struct alike {
    struct range outputs, depths, rows;
};

static struct alike rows_alike(const struct filter *filter, struct range depths, int64_t first,
                               int64_t end)
{
    const struct window_axis *height = &filter->sweep->geometry.axes[AXIS_HEIGHT];

    if (first >= filter->whole_rows.first && first < filter->whole_rows.end)
        return (struct alike){
            {first, min_of(end, filter->whole_rows.end)}, depths, {0, height->size}};
    return (struct alike){{first, first + 1}, depths, window_taps(height, first)};
}

static void list_rows(const struct filter *filter, const struct alike *alike,
                      const struct input_rows *input, int64_t *list, struct depthwise_args *args)
{
    const struct window_axis *height = &filter->sweep->geometry.axes[AXIS_HEIGHT];
    int64_t strip_bytes = filter->weights.channels * filter->facts->input_bytes;

    args->output_rows = range_size(alike->outputs);
    args->rows = range_size(alike->depths) * range_size(alike->rows);
    args->weight_offsets = list;
    args->input_offsets = list + args->rows;
    for (int64_t depth = alike->depths.first; depth < alike->depths.end; depth++)
        for (int64_t row = alike->rows.first; row < alike->rows.end; row++) {
            int64_t *entry = list++;

            *entry = (depth * height->size + row) * filter->weights.row_bytes;
            for (int64_t y = alike->outputs.first; y < alike->outputs.end; y++)
                *(entry += args->rows) = input_row(input, depth, window_input(height, y, row));
            entry[args->rows] = list[args->rows - 1] + strip_bytes; /* the next strip's first row */
        }
}

static void run_strips(const struct filter *filter, struct depthwise_args *args, int64_t channels)
{
    args->strips = channels / filter->weights.channels;
    int64_t full = args->strips * filter->weights.channels;

    if (full)
        kernel_call(&filter->full, args);
    if (full == channels)
        return;

    struct depthwise_args last = *args;

    last.strips = 1;
    last.input += full * filter->facts->input_bytes;
    last.weights += args->strips * filter->weights.bytes;
    last.bias = args->bias ? args->bias + full * filter->facts->bias_bytes : NULL;
    last.scale = args->scale ? args->scale + full * filter->facts->bias_bytes : NULL;
    last.output += full * filter->output_bytes;
    kernel_call(&filter->last, &last);
}

/* Stores as much of each row of the buffer as lies in the result. */
static void store_pieces(const struct filter *filter, char *const *args, const struct slab *part,
                         const char *buffer)
{
    const struct sweep *sweep = filter->sweep;
    int64_t above = part->plane * sweep->geometry.axes[AXIS_HEIGHT].output;

    for (int64_t y = part->rows.first; y < part->rows.end; y++, buffer += filter->output_row) {
        struct tile tile = {(above + y) * sweep->row.output + part->pixels.first,
                            part->channels.first, range_size(part->pixels),
                            range_size(part->channels)};

        epilogue_run_stream(&filter->epilogue, &(struct epilogue_call){args, tile}, buffer,
                            filter->output_pixel);
    }
}

/* `args` has the part's input and weights. */
static void run_part(const struct filter *filter, char *const *job_args, const struct slab *part,
                     const struct input_rows *input, struct depthwise_args args, char *scratch)
{
    const struct window_geometry *geometry = &filter->sweep->geometry;
    const struct window_axis *depth = &geometry->axes[AXIS_DEPTH];
    struct range depths = depth->size == 1 && !depth->pad_begin && !depth->pad_end
                              ? (struct range){0, 1}
                              : window_taps(depth, part->plane % depth->output);
    struct epilogue_call where = {job_args, slab_tile(geometry, part)};
    struct product_output output =
        epilogue_begin(&filter->epilogue, &where, scratch, filter->output_pixel);

    args.bias = output.bias;
    args.scale = output.scale;
    args.requantization = output.requantization;
    args.output_row_stride = filter->output_row;
    for (int64_t y = part->rows.first; y < part->rows.end; y += args.output_rows) {
        struct alike alike = rows_alike(filter, depths, y, part->rows.end);

        list_rows(filter, &alike, input, (int64_t *)(scratch + filter->buffer_bytes), &args);
        args.output = output.c + (y - part->rows.first) * filter->output_row;
        run_strips(filter, &args, range_size(part->channels));
    }
    if (filter->sweep->takes_pieces)
        store_pieces(filter, job_args, part, scratch);
    else
        epilogue_run_stream(&filter->epilogue, &where, scratch, filter->output_pixel);
}

void filter_run(const struct filter *filter, const struct job *job, const struct slab *slab,
                const struct input_rows *input, char *scratch)
{
    const struct strips *weights = &filter->weights;

    for (int64_t c = slab->channels.first; c < slab->channels.end; c += filter->part_channels) {
        struct depthwise_args args = {
            .input = input->base + (c - slab->channels.first) * filter->facts->input_bytes,
            .weights = strips_data(weights, job) + c / weights->channels * weights->bytes,
            .zero = depthwise_takes_bytes(filter->op) ? job->args[CONV_SOURCE_ZERO] : NULL};

        for (int64_t y = slab->rows.first; y < slab->rows.end; y += filter->part_rows)
            run_part(filter, job->args,
                     &(struct slab){slab->plane,
                                    {y, min_of(y + filter->part_rows, slab->rows.end)},
                                    {c, min_of(c + filter->part_channels, slab->channels.end)},
                                    slab->pixels},
                     input, args, scratch);
    }
}
