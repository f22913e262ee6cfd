/* The gradient of depthwise weights, where a product would have one column. Each tap's is a sum
 * over pixels of source times gradient, vectorised along the channels. */
#include <string.h>

#include "primitives/convolution/weights_gradient.h"
#include "primitives/gemm/operands.h"
#include "primitives/long_sum.h"

enum { PORT_SUMS, PORT_SOURCE, PORT_GRADIENT };

/* An item is one tap of one block of channels. */
enum { BLOCK_CHANNELS = 256 };

struct depthwise_gradient {
    struct window_geometry window;
    struct image source, gradient;
    struct kernel accumulate, stream_epilogue;
    struct chain chain;
    struct carrier carrier;
    int64_t carrier_at;
};

/* One item's sums. */
struct summing {
    const struct kernel *accumulate;
    struct long_sums sums;
    int64_t room; /* the pixels that are left of the span */
    struct short_stream_args stream;
};

static rvg_status plan_kernels(struct plan *plan, struct depthwise_gradient *s)
{
    struct expr e = expr_make(plan->kernels.arena);
    int64_t columns = min_of(s->source.channels, BLOCK_CHANNELS);

    for (int port = PORT_SUMS; port <= PORT_GRADIENT; port++)
        expr_port(&e, (struct port){RVG_F32, .same_every_row = port == PORT_SUMS});
    expr_id source = expr_load(&e, PORT_SOURCE, 0);

    expr_fold_into(&e, EXPR_ADD, PORT_SUMS, expr_mul(&e, source, expr_load(&e, PORT_GRADIENT, 0)));
    RVG_TRY(
        stream_create_for(&plan->kernels, "accumulate", &e, DOWN_ROWS, 0, columns, &s->accumulate));
    if (is_long_sum(memory_elements(&plan->desc->args[GRADIENT_OF_RESULT].memory) /
                    s->source.channels))
        RVG_TRY(carrier_create(&plan->kernels, columns, &s->carrier));
    s->carrier_at = plan_reserve(plan, s->carrier.scratch_bytes);
    return plan_gradient_store(plan, &s->chain, &s->stream_epilogue);
}

static rvg_status prepare(struct plan *plan)
{
    const struct convolution_params *params = &plan->desc->params.convolution;
    const struct memory_desc *source = &plan->desc->args[GRADIENT_SOURCE].memory;
    const struct memory_desc *gradient = &plan->desc->args[GRADIENT_OF_RESULT].memory;
    struct depthwise_gradient *s;

    RVG_TRY(require_f32_slots(plan->desc, GRADIENT_SLOTS));
    if (!is_depthwise_gradient(plan->desc))
        return DECLINE("a group has more than one channel");
    if (!memory_is_contiguous(source, 1) || !memory_is_contiguous(gradient, 1))
        return DECLINE("the operands are not channels-last");
    RVG_TRY(NEW(plan->kernels.arena, s, 1));
    *s = (struct depthwise_gradient){window_geometry(&params->window, source, gradient),
                                     image_of(source), image_of(gradient)};
    plan->state = s;
    plan->items[0] = divide_up(params->groups, BLOCK_CHANNELS) * s->window.taps;
    plan->thread_bytes = BLOCK_CHANNELS * sizeof(float);
    plan->flops = 2 * (double)memory_elements(gradient) * (double)s->window.taps;
    return plan_kernels(plan, s);
}

/* The ports are bound to the first pixel. */
static void add_pixels(struct summing *summing, int64_t pixels)
{
    struct short_stream_args *stream = &summing->stream;

    for (; pixels > 0; pixels -= stream->rows, summing->room -= stream->rows) {
        if (summing->room == 0) {
            long_sums_carry(&summing->sums);
            summing->room = SUM_SPAN;
        }
        stream->rows = min_of(pixels, summing->room);
        kernel_call(summing->accumulate, stream);
        for (int port = PORT_SOURCE; port <= PORT_GRADIENT; port++)
            stream->ports[port].first_index += stream->rows * stream->ports[port].row_stride;
    }
}

/* `line` counts the gradient's lines through all images. */
static void add_line(const struct job *job, struct tile tile, int64_t line, struct summing *summing)
{
    struct short_stream_args *stream = &summing->stream;
    const struct depthwise_gradient *s = job->state;
    const struct window_axis *width = &s->window.axes[AXIS_WIDTH];
    int64_t tap = tile.row / width->size;
    struct range pixels = window_outputs(width, tile.row % width->size);
    int64_t source = window_input(width, pixels.first, tile.row % width->size),
            gradient = pixels.first;

    if (pixels.first == pixels.end)
        return;
    source *= s->source.stride[AXIS_WIDTH];
    gradient *= s->gradient.stride[AXIS_WIDTH];
    for (int axis = AXIS_HEIGHT; axis >= 0; axis--) {
        const struct window_axis *along = &s->window.axes[axis];
        int64_t input = window_input(along, line % along->output, tap % along->size);

        if (input < 0 || input >= along->input)
            return;
        source += input * s->source.stride[axis];
        gradient += line % along->output * s->gradient.stride[axis];
        line /= along->output;
        tap /= along->size;
    }
    stream->ports[PORT_SOURCE] =
        (struct port_binding){{(const float *)job->args[GRADIENT_SOURCE] + source +
                               line * s->source.batch_stride + tile.column},
                              range_size(pixels) > 1 ? s->source.stride[AXIS_WIDTH] *
                                                           width->stride * (int64_t)sizeof(float)
                                                     : 0};
    stream->ports[PORT_GRADIENT] =
        (struct port_binding){{(const float *)job->args[GRADIENT_OF_RESULT] + gradient +
                               line * s->gradient.batch_stride + tile.column},
                              s->gradient.stride[AXIS_WIDTH] * (int64_t)sizeof(float)};
    add_pixels(summing, range_size(pixels));
}

static void run(const struct job *job)
{
    const struct depthwise_gradient *s = job->state;
    int64_t lines =
        s->gradient.batch * s->gradient.size[AXIS_DEPTH] * s->gradient.size[AXIS_HEIGHT];
    struct summing summing = {&s->accumulate,
                              {&s->carrier, job->scratch + s->carrier_at, job->scratch}};

    summing.stream.ports[PORT_SUMS] = (struct port_binding){{job->scratch}};
    for (int64_t item = job->first; item < job->end; item++) {
        int64_t channel = item / s->window.taps * BLOCK_CHANNELS;
        struct tile tile = {item % s->window.taps, channel, 1,
                            min_of(BLOCK_CHANNELS, s->source.channels - channel)};

        memset(job->scratch, 0, tile.columns * sizeof(float));
        summing.stream.columns = summing.sums.count = tile.columns;
        summing.room = SUM_SPAN;
        long_sums_begin(&summing.sums);
        for (int64_t line = 0; line < lines; line++)
            add_line(job, tile, line, &summing);
        long_sums_end(&summing.sums);
        chain_run_short(&s->chain, &s->stream_epilogue, job->args, &tile, &summing.stream);
    }
}

const struct implementation depthwise_weights_gradient = {"depthwise", prepare, run};
