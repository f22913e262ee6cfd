#include "primitives/window/filter.h"

#include <math.h>

#include "base/dtype.h"
#include "base/runtime_size.h"

/* A kernel's pass over output rows whose windows have the same rows in the padding. The passes of a
 * part lie one after another in the scratch. */
struct row_pass {
    int64_t output_rows, rows;
    int64_t offsets[]; /* of the weights, and then of the inputs: see struct depthwise_args */
};

static int64_t pass_bytes(int64_t output_rows, int64_t rows)
{
    return (int64_t)sizeof(struct row_pass) + (output_rows + 2) * rows * (int64_t)sizeof(int64_t);
}

/* Planning */

static int64_t window_rows(const struct filter *filter)
{
    const struct window_axis *axes = filter->sweep->geometry.axes;

    return axes[AXIS_DEPTH].size * axes[AXIS_HEIGHT].size;
}

/* A buffer of sums stays in L1, so it may hold only some channels of a row. */
static int64_t buffered_channels(const struct plan *plan, const struct filter *filter)
{
    int64_t strip_bytes = filter->sweep->geometry.axes[AXIS_WIDTH].output *
                          filter->weights.channels * filter->facts->sum_bytes;
    int64_t strips = max_of(target_core(&plan->kernels.target)->l1_bytes / strip_bytes, 1);

    return min_of(filter->sweep->block, strips * filter->weights.channels);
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
                                 .narrows = filter->op == DEPTHWISE_F16,
                                 .usual_columns = buffered_channels(plan, filter)};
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

static void plan_output(const struct plan *plan, struct filter *filter)
{
    const struct sweep *sweep = filter->sweep;
    struct image result = image_of(primitive_destination(plan->desc));
    int64_t l1_bytes = target_core(&plan->kernels.target)->l1_bytes;

    filter->part_rows = rows_at_once(filter, l1_bytes);
    filter->part_channels = sweep->block;
    filter->pass_channels = channels_at_once(filter, l1_bytes);
    filter->output_bytes = filter->epilogue.has_stream
                               ? filter->facts->sum_bytes
                               : dtype_bytes(primitive_destination(plan->desc)->dtype);
    filter->output_pixel = result.stride[AXIS_WIDTH] * filter->output_bytes;
    filter->output_row = result.stride[AXIS_HEIGHT] * filter->output_bytes;
    if (!filter->epilogue.has_stream)
        return;

    filter->part_channels = buffered_channels(plan, filter);
    filter->output_pixel = round_up(filter->part_channels * filter->output_bytes, RVG_ALIGNMENT);
    filter->output_row = sweep->geometry.axes[AXIS_WIDTH].output * filter->output_pixel;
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

/* One pass takes all whole rows, and each other row has its own. */
static int64_t most_pass_bytes(const struct filter *filter)
{
    int64_t padded_rows =
        filter->sweep->geometry.axes[AXIS_HEIGHT].output - range_size(filter->whole_rows);

    return pass_bytes(filter->part_rows, window_rows(filter)) +
           min_of(padded_rows, filter->part_rows) * pass_bytes(0, window_rows(filter));
}

AT_LOAD rvg_status filter_plan(struct plan *plan, const struct sweep *sweep, enum depthwise_op op,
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
    filter->scratch_bytes = filter->buffer_bytes + most_pass_bytes(filter);
    plan->flops += 2 * (double)memory_elements(primitive_destination(plan->desc)) *
                   (double)sweep->geometry.taps;
    if (sweep->channels >= strip)
        RVG_TRY(plan_kernel(plan, filter, strip, &filter->full));
    return sweep->channels % strip
               ? plan_kernel(plan, filter, sweep->channels % strip, &filter->last)
               : RVG_OK;
}

/* Running */

/* The pass that begins with the first of these output rows. */
static void list_pass(const struct filter *filter, const struct input_rows *input,
                      struct range depths, struct range outputs, struct row_pass *pass)
{
    const struct window_axis *height = &filter->sweep->geometry.axes[AXIS_HEIGHT];
    struct range whole = filter->whole_rows;
    bool is_whole = outputs.first >= whole.first && outputs.first < whole.end;
    struct range taps =
        is_whole ? (struct range){0, height->size} : window_taps(height, outputs.first);
    int64_t strip_bytes = filter->weights.channels * filter->facts->input_bytes;
    int64_t rows = range_size(depths) * range_size(taps), *list = pass->offsets;

    outputs.end = is_whole ? min_of(outputs.end, whole.end) : outputs.first + 1;
    pass->output_rows = range_size(outputs);
    pass->rows = rows;
    for (int64_t depth = depths.first; depth < depths.end; depth++)
        for (int64_t tap = taps.first; tap < taps.end; tap++, list++) {
            int64_t *entry = list;

            *entry = (depth * height->size + tap) * filter->weights.row_bytes;
            for (int64_t y = outputs.first; y < outputs.end; y++)
                *(entry += rows) = input_row(input, depth, window_input(height, y, tap));
            entry[rows] = list[rows] + strip_bytes; /* the next strip's first row */
        }
}

static void list_passes(const struct filter *filter, const struct slab *part,
                        const struct input_rows *input, char *passes)
{
    const struct window_axis *depth = &filter->sweep->geometry.axes[AXIS_DEPTH];
    struct range depths = depth->size == 1 && !depth->pad_begin && !depth->pad_end
                              ? (struct range){0, 1}
                              : window_taps(depth, part->plane % depth->output);

    for (struct range outputs = part->rows; outputs.first < outputs.end;) {
        struct row_pass *pass = (struct row_pass *)passes;

        list_pass(filter, input, depths, outputs, pass);
        outputs.first += pass->output_rows;
        passes += pass_bytes(pass->output_rows, pass->rows);
    }
}

static void run_passes(const struct kernel *kernel, struct depthwise_args args, const char *passes,
                       int64_t output_rows)
{
    for (; output_rows > 0; output_rows -= args.output_rows) {
        const struct row_pass *pass = (const struct row_pass *)passes;

        args.output_rows = pass->output_rows;
        args.rows = pass->rows;
        args.weight_offsets = pass->offsets;
        args.input_offsets = pass->offsets + pass->rows;
        kernel_call(kernel, &args);
        args.output += pass->output_rows * args.output_row_stride;
        passes += pass_bytes(pass->output_rows, pass->rows);
    }
}

/* A last strip that is not full has a kernel of its own. */
static void run_strips(const struct filter *filter, struct depthwise_args args,
                       const struct slab *part, const char *passes)
{
    int64_t strip = filter->weights.channels;

    for (int64_t left = range_size(part->channels), done;; left -= done) {
        args.strips = max_of(min_of(left, filter->pass_channels) / strip, 1);
        run_passes(left < strip ? &filter->last : &filter->full, args, passes,
                   range_size(part->rows));
        done = args.strips * strip;
        if (done >= left)
            return;
        args.input += done * filter->facts->input_bytes;
        args.weights += args.strips * filter->weights.bytes;
        args.bias = args.bias ? args.bias + done * filter->facts->bias_bytes : NULL;
        args.scale = args.scale ? args.scale + done * filter->facts->bias_bytes : NULL;
        args.output += done * filter->output_bytes;
    }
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
    struct epilogue_call where = {job_args, slab_tile(&filter->sweep->geometry, part)};
    struct product_output output =
        epilogue_begin(&filter->epilogue, &where, scratch, filter->output_pixel);

    args.bias = output.bias;
    args.scale = output.scale;
    args.requantization = output.requantization;
    args.output_row_stride = filter->output_row;
    args.output = output.c;
    list_passes(filter, part, input, scratch + filter->buffer_bytes);
    run_strips(filter, args, part, scratch + filter->buffer_bytes);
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
