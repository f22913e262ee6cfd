/* Fourier transforms, and the tables that go with them: windows and mel filters. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "import/onnx/fourier.h"
#include "import/onnx/mappings.h"

/* A constant input of one integer. It is required if the fallback is below `least`. */
static int64_t integer_input(struct node *node, size_t input, int64_t least, int64_t fallback)
{
    struct value *value = fallback < least ? onnx_input(node, input) : onnx_optional(node, input);
    struct ints given = onnx_elements(node, value);

    if (!value)
        return fallback;
    onnx_require(node, given.count == 1 && given.items[0] >= least && given.items[0] <= INT32_MAX,
                 "'%s' must be one integer from %" PRId64 " to 2^31 - 1", value->name, least);
    return node->status == RVG_OK && given.count ? given.items[0] : least;
}

/* As f32. Its last axis holds the parts of each number. ONNX Runtime's STFT also takes a real
 * signal without that axis. */
static struct value *signal_input(struct node *node, bool may_lack_parts)
{
    onnx_accept_open(node);
    onnx_round_once(node);
    struct value *x = onnx_input(node, 0);

    if (may_lack_parts && x->desc.rank == 2)
        x = onnx_reshape(node, x, INTS(x->desc.dims[0], x->desc.dims[1], REAL));
    int64_t parts = x->desc.rank >= 2 ? x->desc.dims[x->desc.rank - 1] : 0;

    onnx_has_dims(node, x);
    onnx_supports(node, !rvg_dim_is_open(parts), "an open number of parts");
    onnx_require(node, parts == REAL || parts == COMPLEX,
                 "the signal is %s, and must end in an axis of 1 or 2 parts",
                 rvg_desc_format(&x->desc).text);
    return onnx_cast(node, x, RVG_F32);
}

static int64_t length_input(struct node *node, size_t input, int64_t fallback)
{
    int64_t length = onnx_optional(node, input) ? integer_input(node, input, 1, 0) : fallback;

    onnx_supports(node, !rvg_dim_is_open(length), "a transform of an open length");
    onnx_require(node, length > 0, "a transform cannot have length %" PRId64, length);
    return length;
}

/* Swaps an axis with the last but one. */
static struct value *with_samples_on(struct node *node, struct value *x, int axis)
{
    int64_t order[RVG_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    int last = x->desc.rank - 2;

    if (axis == last || node->status != RVG_OK)
        return x;
    order[axis] = last;
    order[last] = axis;
    return onnx_transpose(node, x, (struct ints){order, x->desc.rank});
}

/* Each bin of a one-sided spectrum also stands for its conjugate, unless it is its own. The signal
 * is then the real part of the inverse transform. */
static struct value *with_conjugates(struct node *node, struct value *x, int64_t length)
{
    int axis = x->desc.rank - 2;
    int64_t bins = onnx_derive(node, RVG_DIM_MIN, x->desc.dims[axis], length / 2 + 1);
    int64_t most = onnx_bounds(node, bins).high;
    struct value *weights = onnx_constant(node, RVG_F32, INTS(most, 1));

    for (int64_t bin = 0; weights->data && bin < most; bin++)
        onnx_store(weights, bin, (struct number){.real = 2 * bin % length ? 2 : 1});
    x = onnx_slice(node, x, axis, 0, bins);
    return APPLY(node, "Multiply", x, onnx_slice(node, weights, 0, 0, bins));
}

void onnx_map_dft(struct node *node)
{
    struct value *x = signal_input(node, false);
    bool is_inverse = onnx_int(node, "inverse", 0), is_one_sided = onnx_int(node, "onesided", 0);
    bool gives_reals = is_inverse && is_one_sided;
    int64_t given =
        node->opset < 20 ? onnx_int(node, "axis", 1) : integer_input(node, 2, -RVG_MAX_RANK, -2);
    int axis = onnx_axis(node, given, x->desc.rank);

    if (!onnx_require(node, axis < x->desc.rank - 1, "the last axis cannot be transformed"))
        return;
    int64_t samples = x->desc.dims[axis];
    int64_t length =
        length_input(node, 1, gives_reals && !rvg_dim_is_open(samples) ? 2 * samples - 2 : samples);

    if (node->status != RVG_OK)
        return;
    x = with_samples_on(node, x, axis);
    x = onnx_fourier(node, gives_reals ? with_conjugates(node, x, length) : x,
                     (struct fourier){length, is_one_sided && !is_inverse ? length / 2 + 1 : length,
                                      gives_reals ? REAL : COMPLEX, is_inverse,
                                      is_inverse ? 1 / (double)length : 1});
    onnx_give(node, with_samples_on(node, x, axis));
}

/* [batch, frames, length, parts]. Frames are gathered in the longest pieces that they all share. */
static struct value *frames_of(struct node *node, struct value *x, int64_t length, int64_t step)
{
    int64_t batch = x->desc.dims[0], samples = x->desc.dims[1], parts = x->desc.dims[2];
    int64_t piece = greatest_common_divisor(length, step), per_step = step / piece,
            per_frame = length / piece;
    int64_t frames =
        onnx_count_steps(node, length - 1, samples, step); /* by where their last samples are */
    int64_t pieces = onnx_derive(node, RVG_DIM_DIVIDE, samples, piece);
    struct value *starts = onnx_iota(node, RVG_S32, frames);

    starts = APPLY(node, "Multiply", starts, onnx_integer(node, starts, per_step));
    starts = onnx_reshape(node, starts, INTS(frames, 1));
    struct value *indices = APPLY(node, "Add", starts, onnx_iota(node, RVG_S32, per_frame));

    x = onnx_slice(node, x, 1, 0, onnx_derive(node, RVG_DIM_MULTIPLY, pieces, piece));
    x = onnx_gather(node, onnx_reshape(node, x, INTS(batch, pieces, piece * parts)), indices, 1);
    return onnx_reshape(node, x, INTS(batch, frames, length, parts));
}

void onnx_map_stft(struct node *node)
{
    struct value *x = signal_input(node, true), *window = onnx_optional(node, 2);
    bool is_one_sided = onnx_int(node, "onesided", 1);
    int64_t step = integer_input(node, 1, 1, 0);

    if (!onnx_require(node, x->desc.rank == 3 && (!window || window->desc.rank == 1),
                      "the signal must have rank 3, and the window rank 1"))
        return;
    int64_t samples = x->desc.dims[1];
    int64_t length = length_input(node, 3, window ? window->desc.dims[0] : samples);
    int64_t most = onnx_bounds(node, samples).high;

    if (window)
        onnx_equate(node, window->desc.dims[0], length, "the window's length and the frame's");
    onnx_supports(node, most <= INT32_MAX, "a signal of 2^31 samples");
    onnx_narrow(node, samples, onnx_bounds(node, samples).low ? length : 0, INT64_MAX);
    if (!onnx_require(node, length <= most, "a frame of %" PRId64 " does not fit the signal",
                      length))
        return;
    x = frames_of(node, x, length, step);
    if (window)
        x = APPLY(node, "Multiply", x, onnx_reshape(node, window, INTS(length, 1)));
    onnx_give(node, onnx_fourier(node, x,
                                 (struct fourier){length, is_one_sided ? length / 2 + 1 : length,
                                                  COMPLEX, .scale = 1}));
}

static void give_table(struct node *node, struct value *table)
{
    rvg_dtype dtype;

    if (onnx_check(node, onnx_dtype(onnx_int(node, "output_datatype", 1), &dtype)))
        onnx_give(node, onnx_wrap(node, table, dtype));
}

/* a - b cos(x) + c cos(2x), over one turn. */
static void give_window(struct node *node, double a, double b, double c)
{
    int64_t size = integer_input(node, 0, 0, -1), period = size - !onnx_int(node, "periodic", 1);
    struct value *window = onnx_constant(node, RVG_F32, INTS(size));

    for (int64_t i = 0; window->data && i < size; i++) {
        double weight =
            period ? a - b * onnx_cosine(i, period) + c * onnx_cosine(2 * i, period) : NAN;

        onnx_store(window, i, (struct number){.real = (float)weight});
    }
    give_table(node, window);
}

void onnx_map_hann_window(struct node *node)
{
    give_window(node, 0.5, 0.5, 0);
}

void onnx_map_hamming_window(struct node *node)
{
    if (node->opset < 29)
        give_window(node, 25.0 / 46, 21.0 / 46, 0);
    else
        give_window(node, onnx_float(node, "alpha", 0.54f), onnx_float(node, "beta", 0.46f), 0);
}

void onnx_map_blackman_window(struct node *node)
{
    give_window(node, 0.42, 0.5, 0.08);
}

/* In units of the mel scale, but for a constant factor. */
static double pitch_input(struct node *node, size_t input)
{
    struct value *hertz = onnx_cast(node, onnx_input(node, input), RVG_F32);

    if (!onnx_is_constant(node, hertz) ||
        !onnx_require(node, onnx_is_scalar_constant(hertz), "'%s' must be a scalar", hertz->name))
        return 0;
    return log1p(onnx_load(hertz, 0).real / 700.0);
}

/* One column of the matrix: it rises from bin edges[0] to 1 at edges[1], and falls to edges[2]. */
static void draw_triangle(struct value *matrix, int64_t band, const int64_t edges[3])
{
    for (int64_t bin = edges[0]; bin <= edges[1] || bin < edges[2]; bin++) {
        int64_t foot = bin < edges[1] ? edges[0] : edges[2];
        float weight =
            bin == edges[1] ? 1 : (float)llabs(bin - foot) / (float)llabs(edges[1] - foot);

        onnx_store(matrix, bin * matrix->desc.dims[1] + band, (struct number){.real = weight});
    }
}

void onnx_map_mel_weight_matrix(struct node *node)
{
    int64_t bands = integer_input(node, 0, 0, -1), length = integer_input(node, 1, 0, -1);
    int64_t rate = integer_input(node, 2, 1, 0), bins = length / 2 + 1, edges[3] = {0};
    double low = pitch_input(node, 3), high = pitch_input(node, 4);
    struct value *matrix = onnx_constant(node, RVG_F32, INTS(bins, bands));

    if (matrix->data)
        memset(rvg_data_bytes(matrix->data), 0, rvg_desc_bytes(&matrix->desc));
    for (int64_t i = 0; matrix->data && i < bands + 2; i++) {
        double hertz = 700 * expm1(low + (high - low) * (double)i / (double)(bands + 2));
        double bin = floor((double)(length + 1) * hertz / (double)rate);

        if (!onnx_require(node, bin >= (double)edges[2] && bin < (double)bins,
                          "the bands must rise from 0 Hz to at most half the sample rate"))
            return;
        memmove(edges, edges + 1, 2 * sizeof *edges);
        edges[2] = (int64_t)bin;
        if (i >= 2)
            draw_triangle(matrix, i - 2, edges);
    }
    give_table(node, matrix);
}
