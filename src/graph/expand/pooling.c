/* The gradients of pooling. */
#include <math.h>

#include "base/util.h"
#include "graph/expand/images.h"

static int64_t taps_of(const struct op_window *window)
{
    int64_t taps = 1;

    for (int axis = 0; axis < window->rank; axis++)
        taps *= window->size[axis];
    return taps;
}

/* One over the number of taps that each average counts along an axis. */
static struct tensor *shares_along(struct expansion *e, const struct tensor *gradient, int axis)
{
    const struct op_window *window = &e->op->facts.window;
    bool counts_padding = !op_int(e->op, "exclude_pad");
    int64_t first = counts_padding ? -window->pad_begin[axis] : 0;
    int64_t end = image_result(e->op).dims[FIRST_SPATIAL + axis] +
                  (counts_padding ? window->pad_end[axis] : 0);
    rvg_tensor_desc shape = {
        RVG_F32, window->rank - axis, {gradient->desc.dims[FIRST_SPATIAL + axis], 1, 1}};
    void *shares;
    struct tensor *table = term_table(e, shape, &shares);

    for (int64_t output = 0; shares && output < shape.dims[0]; output++) {
        int64_t start = output * window->stride[axis] - window->pad_begin[axis],
                dilation = window->dilation[axis];
        int64_t count = min_of(divide_up(max_of(end - start, 0), dilation), window->size[axis]) -
                        divide_up(max_of(first - start, 0), dilation);

        ((float *)shares)[output] = 1 / (float)max_of(count, 1);
    }
    return table;
}

void expand_average_pool_backward(struct expansion *e)
{
    const struct op_window *window = &e->op->facts.window;
    struct tensor *gradient = term_image(e, term_input(e, 0)), *shares = gradient;
    rvg_tensor_desc ones = {RVG_F32, gradient->desc.rank, {gradient->desc.dims[1], 1}};

    for (int axis = 0; axis < window->rank; axis++) {
        shares = MULTIPLY(shares, shares_along(e, gradient, axis));
        ones.dims[FIRST_SPATIAL + axis] = window->size[axis];
    }
    e->results[0] =
        term_unimage(e, term_spread(e, shares, term_broadcast(e, term_number(e, 1), &ones), NULL,
                                    max_of(ones.dims[0], 1)));
}

/* The number of the first tap that holds each window's maximum. Padding is NaN, which equals none.
 */
static struct tensor *winning_taps(struct expansion *e, const struct tensor *gradient)
{
    const struct op *op = e->op;
    const struct op_window *window = &op->facts.window;
    struct tensor *source = term_input(e, 0), *winner = term_number(e, -1);
    struct tensor *top = term_image(
        e, term_of(e, (rvg_op_desc){"MaxPool", RVG_INPUTS(source->id), op->attrs, op->attr_count}));
    const int64_t *outputs = gradient->desc.dims + FIRST_SPATIAL;

    source = term_image(e, source);
    for (int i = 0; i < window->rank; i++) {
        int64_t reach =
            (outputs[i] - 1) * window->stride[i] + (window->size[i] - 1) * window->dilation[i] + 1;

        source = term_padded(e, source, FIRST_SPATIAL + i,
                             (struct stretch){-window->pad_begin[i], reach}, NAN);
    }
    for (int64_t tap = taps_of(window) - 1; tap >= 0; tap--) {
        struct tensor *read = source, *number = term_number(e, (double)tap);

        for (int64_t i = window->rank - 1, rest = tap; i >= 0; rest /= window->size[i--])
            read = term_slice(e, read, FIRST_SPATIAL + (int)i,
                              (struct stretch){rest % window->size[i] * window->dilation[i],
                                               outputs[i], window->stride[i]});
        struct tensor *wins = term_binary(e, "Equal", read, top);

        winner = SELECT(wins, number, winner);
    }
    return winner;
}

struct routing {
    struct tensor *gradient, *winner;
};

/* What the windows that won through one tap give to a phase. `place` counts the phase's taps. */
static struct tensor *route_tap(struct expansion *e, struct routing padded,
                                const struct phase *phase, int64_t place)
{
    const struct op_window *window = &e->op->facts.window;
    int64_t tap = 0;

    for (int i = 0; i < window->rank; place /= phase->axes[i++].taps.count) {
        const struct phase_axis *axis = &phase->axes[i];
        struct stretch read = {place % axis->taps.count * axis->dilation, axis->count, 1};

        tap = tap * window->size[i] + axis->taps.first + place % axis->taps.count * axis->taps.step;
        padded.gradient = term_slice(e, padded.gradient, FIRST_SPATIAL + i, read);
        padded.winner = term_slice(e, padded.winner, FIRST_SPATIAL + i, read);
    }
    struct tensor *wins = term_binary(e, "Equal", padded.winner, term_number(e, (double)tap));
    struct tensor *zero = term_number(e, 0);

    return SELECT(wins, padded.gradient, zero);
}

static struct tensor *route_phase(struct expansion *e, const void *context,
                                  const struct phase *phase)
{
    struct routing padded = *(const struct routing *)context;
    int64_t taps = 1;

    if (!phase->has_taps)
        return term_broadcast(e, term_number(e, 0), &phase->shape);
    for (int i = 0; i < e->op->facts.window.rank; i++) {
        struct stretch read = phase_inputs(&phase->axes[i]);

        padded.gradient = term_padded(e, padded.gradient, FIRST_SPATIAL + i, read, 0);
        padded.winner = term_padded(e, padded.winner, FIRST_SPATIAL + i, read, -1);
        taps *= phase->axes[i].taps.count;
    }
    struct tensor *sum = route_tap(e, padded, phase, 0);

    for (int64_t place = 1; place < taps; place++)
        sum = ADD(sum, route_tap(e, padded, phase, place));
    return sum;
}

void expand_max_pool_backward(struct expansion *e)
{
    struct routing routing = {term_image(e, term_input(e, 1))};

    if (expansion_allows(e, taps_of(&e->op->facts.window), "taps") &&
        rvg_desc_elements(&routing.gradient->desc) > 0)
        routing.winner = winning_taps(e, routing.gradient);
    e->results[0] = term_unimage(e, term_phases(e, routing.gradient, 0, route_phase, &routing));
}
