/* The gradient of a convolution's weights: a product of input channels and taps by output channels,
 * summed over all pixels, a few lines of the gradient at a time.
 *
 * A product reads its left operand along the sum, so the source is transposed into planes of one
 * channel. Each row of taps has a plane. At a stride of 1 its taps share that; else each has one.
 */
#include "primitives/convolution/weights_gradient.h"

#include "primitives/gemm/product.h"
#include "primitives/validate.h"

enum { MOST_COLUMNS = 128, MOST_PIXELS = 256 };

/* An item is one input channel of one block of output channels of one group. */
struct weights_gradient {
    struct window_geometry window;
    struct image source, gradient;
    int64_t inputs, outputs; /* of a group */
    int64_t run, runs;       /* a line is cut into runs of equal length */
    int64_t lines;           /* runs of all images */
    int64_t sharing_taps;
    int64_t pitch, plane, planes; /* in elements: of a run, of all runs; and for each channel */
    int64_t block_inputs, column_blocks;
    int64_t left_at, right_at, sums_at, carrier_at; /* in the scratch */
    struct carrier carrier;
    int64_t *row_offsets;
    struct product product;
    struct kernel transpose, fill, copy, stream_epilogue;
    struct chain chain;
};

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[GRADIENT_SOURCE].memory;
    const struct memory_desc *gradient = &desc->args[GRADIENT_OF_RESULT].memory;

    (void)inner_dims;
    REQUIRE(memory_is_present(source) && memory_is_present(gradient) &&
                memory_elements(gradient) > 0,
            "an operand is missing or empty");
    return validate_weights(&desc->params.convolution, source, primitive_destination(desc),
                            gradient);
}

bool is_depthwise_gradient(const struct primitive_desc *desc)
{
    int64_t groups = desc->params.convolution.groups;

    return desc->args[GRADIENT_SOURCE].memory.dims[1] == groups &&
           desc->args[GRADIENT_OF_RESULT].memory.dims[1] == groups;
}

rvg_status plan_gradient_store(struct plan *plan, struct chain *chain, struct kernel *kernel)
{
    const struct memory_desc *weights = primitive_destination(plan->desc);
    struct chain_desc post = chain_of_post_ops(plan->desc, (struct matrix_view){.column_axes = 1});
    struct expr e = expr_make(plan->kernels.arena);
    int port = expr_port(&e, (struct port){RVG_F32});

    for (int i = 0; i < weights->rank; i++)
        post.view.order[i] = (i + 1) % weights->rank;
    RVG_TRY(chain_open(chain, &post, &e));
    chain_append(chain, &e, expr_load(&e, port, 0));
    return stream_create_for(&plan->kernels, "store", &e, ALONG_ROWS, 0, weights->dims[0], kernel);
}

static struct product_desc choose_blocks(const struct target *target, struct weights_gradient *s)
{
    const struct window_axis *width = &s->window.axes[AXIS_WIDTH];
    int64_t room = target_core(target)->l2_bytes / 3 / F32_BYTES;
    struct product_desc product = {
        .columns = block_size(s->outputs, MOST_COLUMNS, gemm_geometry(target, GEMM_F32).panel),
        .b_is_packed = true,
        .epilogue.adds_residual = true};

    s->run = block_size(width->output, MOST_PIXELS, 1);
    s->runs = divide_up(width->output, s->run);
    s->lines =
        s->gradient.batch * s->gradient.size[AXIS_DEPTH] * s->gradient.size[AXIS_HEIGHT] * s->runs;
    s->sharing_taps = width->stride == 1 && width->dilation <= s->run ? width->size : 1;
    s->pitch = s->run + (s->sharing_taps - 1) * width->dilation;
    product.segments = block_size(s->lines, MOST_PIXELS / s->run, 1);
    product.depth = product.segments * s->run;
    s->plane = uncolliding_stride(target, product.segments * s->pitch) / F32_BYTES;
    s->planes = s->window.taps / s->sharing_taps;
    s->block_inputs = block_size(
        s->inputs, room / max_of(s->window.taps * product.columns, s->planes * s->plane), 1);
    s->column_blocks = divide_up(s->outputs, product.columns);
    product.rows = s->block_inputs * s->window.taps;
    return product;
}

static rvg_status plan_product(struct plan *plan, struct weights_gradient *s)
{
    struct product_desc product = choose_blocks(&plan->kernels.target, s);
    int64_t *segment_offsets, dilation = s->window.axes[AXIS_WIDTH].dilation;

    RVG_TRY(NEW(plan->kernels.arena, segment_offsets, product.segments));
    RVG_TRY(NEW(plan->kernels.arena, s->row_offsets, product.rows));
    for (int64_t i = 0; i < product.segments; i++)
        segment_offsets[i] = i * s->pitch * F32_BYTES;
    for (int64_t row = 0; row < product.rows; row++)
        s->row_offsets[row] =
            (row / s->sharing_taps * s->plane + row % s->sharing_taps * dilation) * F32_BYTES;
    product.segment_offsets = segment_offsets;
    RVG_TRY(product_plan(&plan->kernels, &product, &s->product));
    plan_reserve(plan, s->product.scratch_bytes);
    s->left_at = plan_reserve(plan, s->block_inputs * s->planes * s->plane * F32_BYTES);
    s->right_at = plan_reserve(plan, panels_bytes(&s->product.panels));
    s->sums_at = plan_reserve(plan, product.rows * product.columns * F32_BYTES);
    if (s->lines > SUM_SPAN * product.segments)
        RVG_TRY(carrier_create(&plan->kernels, product.rows * product.columns, &s->carrier));
    s->carrier_at = plan_reserve(plan, s->carrier.scratch_bytes);
    return RVG_OK;
}

static rvg_status plan_copies(struct kernel_set *set, struct weights_gradient *s)
{
    int64_t panel = s->product.panels.geometry.panel;
    int64_t step = s->pitch > 1 ? s->window.axes[AXIS_WIDTH].stride : 0;
    struct pack_desc transpose = {
        F32_BYTES,
        {s->source.channel_stride * F32_BYTES, s->source.stride[AXIS_WIDTH] * step * F32_BYTES},
        {s->planes * s->plane * F32_BYTES, F32_BYTES},
        s->block_inputs,
        s->pitch};
    struct pack_desc copy = {
        F32_BYTES,
        {s->gradient.stride[AXIS_WIDTH] * F32_BYTES, s->gradient.channel_stride * F32_BYTES},
        {panel * F32_BYTES, F32_BYTES},
        s->run,
        panel};

    RVG_TRY(pack_create(set, &transpose, &s->transpose));
    RVG_TRY(pack_create(
        set, &(struct pack_desc){F32_BYTES, {0}, transpose.destination, s->block_inputs, 1},
        &s->fill));
    return pack_create(set, &copy, &s->copy);
}

static rvg_status prepare(struct plan *plan)
{
    const struct convolution_params *params = &plan->desc->params.convolution;
    const struct memory_desc *source = &plan->desc->args[GRADIENT_SOURCE].memory;
    const struct memory_desc *gradient = &plan->desc->args[GRADIENT_OF_RESULT].memory;
    struct weights_gradient *s;

    RVG_TRY(require_f32_slots(plan->desc, GRADIENT_SLOTS));
    if (is_depthwise_gradient(plan->desc))
        return DECLINE("each product would have one column");
    RVG_TRY(NEW(plan->kernels.arena, s, 1));
    *s = (struct weights_gradient){
        window_geometry(&params->window, source, gradient), image_of(source), image_of(gradient),
        source->dims[1] / params->groups, gradient->dims[1] / params->groups};
    RVG_TRY(plan_product(plan, s));
    RVG_TRY(plan_copies(&plan->kernels, s));
    plan->state = s;
    plan->items[0] = params->groups * s->column_blocks * s->inputs;
    plan->flops = 2 * (double)memory_elements(gradient) * (double)(s->inputs * s->window.taps);
    return plan_gradient_store(plan, &s->chain, &s->stream_epilogue);
}

/* Some input channels by some output channels. The latter count through all groups. */
struct channel_block {
    const struct job *job;
    int64_t input, inputs, output, outputs;
};

/* One run of the gradient, and its place among those that are being summed. */
struct line {
    int64_t image, at[MAX_SPATIAL], count, segment;
};

static struct line line_at(const struct weights_gradient *s, int64_t index, int64_t segment)
{
    struct line line = {index / s->runs, .at[AXIS_WIDTH] = index % s->runs * s->run,
                        .segment = segment};

    for (int axis = AXIS_HEIGHT; axis >= 0; line.image /= s->gradient.size[axis--])
        line.at[axis] = line.image % s->gradient.size[axis];
    line.count = min_of(s->run, s->gradient.size[AXIS_WIDTH] - line.at[AXIS_WIDTH]);
    return line;
}

static void fill_zeros(const struct channel_block *block, char *plane, int64_t first, int64_t end)
{
    static const float zero;

    if (first < end)
        pack_call(&((const struct weights_gradient *)block->job->state)->fill, &zero,
                  plane + first * F32_BYTES, block->inputs, end - first);
}

/* Fills the line's part of the plane that begins with this tap. */
static void transpose_source(const struct channel_block *block, const struct line *line,
                             int64_t tap)
{
    const struct weights_gradient *s = block->job->state;
    const struct window_axis *width = &s->window.axes[AXIS_WIDTH];
    int64_t channel = block->output / s->outputs * s->inputs + block->input;
    int64_t offset = line->image * s->source.batch_stride + channel * s->source.channel_stride;
    int64_t start = window_input(width, line->at[AXIS_WIDTH], tap % width->size);
    int64_t first = min_of(divide_up(max_of(-start, 0), width->stride), s->pitch);
    int64_t end = min_of(divide_up(max_of(width->input - start, 0), width->stride),
                         s->pitch - s->run + line->count);
    char *plane = block->job->scratch + s->left_at +
                  (tap / s->sharing_taps * s->plane + line->segment * s->pitch) * F32_BYTES;

    for (int axis = AXIS_HEIGHT; axis >= 0; axis--) {
        const struct window_axis *along = &s->window.axes[axis];

        tap /= along[1].size;
        int64_t input = window_input(along, line->at[axis], tap % along->size);

        if (input < 0 || input >= along->input)
            end = first;
        else
            offset += input * s->source.stride[axis];
    }
    fill_zeros(block, plane, 0, first);
    if (first < end)
        pack_call(&s->transpose,
                  (const float *)block->job->args[GRADIENT_SOURCE] + offset +
                      (start + first * width->stride) * s->source.stride[AXIS_WIDTH],
                  plane + first * F32_BYTES, block->inputs, end - first);
    fill_zeros(block, plane, max_of(first, end), s->pitch);
}

static void copy_gradient(const struct channel_block *block, const struct line *line)
{
    const struct weights_gradient *s = block->job->state;
    const float *from = (const float *)block->job->args[GRADIENT_OF_RESULT] +
                        line->image * s->gradient.batch_stride;
    int64_t panel = s->product.panels.geometry.panel;

    for (int axis = 0; axis < MAX_SPATIAL; axis++)
        from += line->at[axis] * s->gradient.stride[axis];
    for (int64_t column = 0; column < block->outputs; column += panel)
        pack_call(&s->copy, from + (block->output + column) * s->gradient.channel_stride,
                  block->job->scratch + s->right_at +
                      panels_offset(&s->product.panels, line->segment * s->run, column),
                  line->count, min_of(panel, block->outputs - column));
}

/* Both operands are zeros where there is no pixel. */
static void copy_lines(const struct channel_block *block, int64_t first)
{
    const struct weights_gradient *s = block->job->state;
    int64_t segments = s->product.desc.segments;

    if (first == 0 || first + segments > s->lines || s->gradient.size[AXIS_WIDTH] % s->run)
        memset(block->job->scratch + s->left_at, 0, s->sums_at - s->left_at);
    for (int64_t segment = 0; segment < min_of(segments, s->lines - first); segment++) {
        struct line line = line_at(s, first + segment, segment);

        for (int64_t tap = 0; tap < s->window.taps; tap += s->sharing_taps)
            transpose_source(block, &line, tap);
        copy_gradient(block, &line);
    }
}

static void sum_block(const struct channel_block *block)
{
    const struct job *job = block->job;
    const struct weights_gradient *s = job->state;
    int64_t stride = s->product.desc.columns * F32_BYTES;
    char *sums = job->scratch + s->sums_at;
    struct product_call call = {.rows = block->inputs * s->window.taps,
                                .columns =
                                    round_up(block->outputs, s->product.panels.geometry.panel),
                                .a = job->scratch + s->left_at,
                                .row_offsets = s->row_offsets,
                                .b = job->scratch + s->right_at,
                                .output = {sums, NULL, sums, stride, stride},
                                .scratch = job->scratch};
    struct long_sums totals = {&s->carrier, job->scratch + s->carrier_at, sums,
                               call.rows * s->product.desc.columns};
    struct short_stream_args stream;

    memset(sums, 0, call.rows * stride);
    long_sums_begin(&totals);
    for (int64_t line = 0, terms = 1; line < s->lines; line += s->product.desc.segments, terms++) {
        copy_lines(block, line);
        product_run(&s->product, &call);
        if (terms % SUM_SPAN == 0)
            long_sums_carry(&totals);
    }
    long_sums_end(&totals);
    stream.taps = 0;
    stream.ports[0] = (struct port_binding){{sums}, stride, F32_BYTES};
    chain_run_short(
        &s->chain, &s->stream_epilogue, job->args,
        &(struct tile){block->input * s->window.taps, block->output, call.rows, block->outputs},
        &stream);
}

static void run(const struct job *job)
{
    const struct weights_gradient *s = job->state;
    struct channel_block block = {job};

    for (int64_t item = job->first; item < job->end; item += block.inputs) {
        int64_t column = item / s->inputs % s->column_blocks * s->product.desc.columns;

        block.input = item % s->inputs;
        block.inputs = min_of(min_of(job->end - item, s->inputs - block.input), s->block_inputs);
        block.output = item / s->inputs / s->column_blocks * s->outputs + column;
        block.outputs = min_of(s->product.desc.columns, s->outputs - column);
        sum_block(&block);
    }
}

static const struct implementation gemm = {"gemm", prepare, run};
static const struct implementation *const implementations[] = {&depthwise_weights_gradient, &gemm,
                                                               NULL};

const struct primitive_class weights_gradient_class = {GRADIENT_SLOTS, validate, implementations};
