/* Chains that end in bytes: those that registers requantise, and those that tables stand for. All
 * scales are powers of two, so the reference is exact, ties included. */
#include <fenv.h>
#include <math.h>

#include "cpu/function.h"
#include "primitives/convolution/winograd.h"
#include "support/convolution_test.h"

static struct value append(struct trial *t, const char *function, rvg_dtype dtype, struct value x,
                           float first, float second)
{
    struct post_ops *chain = &t->desc.attributes.post;
    struct value value = trial_post_op(chain, function, x, NO_VALUE);
    struct post_op *op = &chain->ops[value.index];

    *op = (struct post_op){op->function, dtype, {x}, {first, second}};
    for (int i = 1; i < function_arity(op->function); i++)
        op->inputs[i] = (struct value){VALUE_PARAM, i - 1};
    return value;
}

static float random_byte(struct trial *t, rvg_dtype dtype, int low, int high)
{
    return (float)(random_between(&t->random, low, high) - (dtype == RVG_S8 ? 128 : 0));
}

static struct value dequantized(struct trial *t, rvg_dtype dtype, struct value x, float scale)
{
    return append(t, "dequantize", RVG_F32, x, scale, random_byte(t, dtype, 90, 160));
}

static struct value quantized(struct trial *t, rvg_dtype dtype, struct value x, float scale)
{
    return append(t, random_one_in(&t->random, 2) ? "quantize" : "quantize_round_first", dtype, x,
                  scale, random_byte(t, dtype, 90, 160));
}

/* x * quantize(relu(x)), which has the shape of a quantised SiLU. */
static struct value gated(struct trial *t, rvg_dtype from, rvg_dtype to, struct value x)
{
    struct post_ops *chain = &t->desc.attributes.post;
    struct value gate = trial_post_op(chain, "relu", dequantized(t, from, x, 0.125f), NO_VALUE);

    gate = dequantized(t, to, quantized(t, to, gate, 0.25f), 0x1p-5f);
    return quantized(t, to, trial_post_op(chain, "multiply", dequantized(t, from, x, 0.5f), gate),
                     0.5f);
}

static struct value plus_residual(struct trial *t, struct memory_desc result, struct value x)
{
    struct post_ops *chain = &t->desc.attributes.post;
    struct value terms[] = {
        dequantized(t, result.dtype, x, 0.25f),
        dequantized(t, result.dtype, trial_operand(t, trial_widen(t, result)), 0.5f)};
    bool first = random_one_in(&t->random, 2);
    struct value sum = trial_post_op(chain, "add", terms[first], terms[!first]);

    if (random_one_in(&t->random, 2))
        sum = trial_post_op(chain, "relu", sum, NO_VALUE);
    return quantized(t, result.dtype, sum, 0.5f);
}

static struct value factors(struct trial *t, struct memory_desc result, int low, int high,
                            int exponent)
{
    result.dtype = RVG_F32;
    memset(result.strides, 0, sizeof result.strides);
    result.strides[1] = result.dims[1] > 1;
    struct value value = trial_operand(t, result);

    for (int64_t n = 0; n < result.dims[1]; n++)
        trial_set(t, value.index, (struct position){{0, n}},
                  ldexp((double)random_between(&t->random, low, high), exponent));
    return value;
}

enum { CLAMPS = 1, LOOKS_UP = 2, ADDS = 4, IS_UNSIGNED = 8, FORMS = 16 };

static void requantize(struct trial *t, struct memory_desc result, int form)
{
    struct post_ops *chain = &t->desc.attributes.post;

    result.dtype = form & IS_UNSIGNED ? RVG_U8 : RVG_S8;
    struct value x =
        trial_post_op(chain, "multiplyadd", RESULT_VALUE, factors(t, result, 1, 3, -10));

    chain->ops[x.index].inputs[2] = factors(t, result, -100, 300, -1);
    chain->ops[x.index].dtype = result.dtype;
    if (form & CLAMPS)
        x = append(t, "clamp", result.dtype, x, random_byte(t, result.dtype, 0, 100),
                   random_byte(t, result.dtype, 150, 255));
    if (form & LOOKS_UP)
        x = gated(t, result.dtype, result.dtype, x);
    if (form & ADDS)
        x = plus_residual(t, result, x);
    trial_store(t, chain, x, result);
}

TEST_LOOP(convolutions_of_every_form, 2 * FORMS)
{
    static const struct layer layers[] = {
        {1, 1, 3, 35, 2, {4, 5}, {{3, 3}, {2, 1}, .pad_begin = {1, 1}, .pad_end = {1, 2}}},
        {1, 1, 69, 24, 2, {2, 7}, {{1, 1}}},
        {2, 2, 5, 9, 1, {8}, {{2}, .pad_begin = {1}}},
        {1, 1, 16, 16, 2, {3, 4}, {{1, 1}}},
        {1, 21, 1, 1, 2, {3, 4}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
        {1, 1, 22, 70, 1, {9}, {{3}, .dilation = {2}}},
        {1, 1, 104, 4, 2, {3, 5}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
        {1, 1, 8, 28, 2, {5, 3}, {{2, 3}, .pad_begin = {0, 1}, .pad_end = {1, 1}}},
        {1, 1, 40, 3, 1, {13}, {{1}}}};
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct layer layer = layers[_i % COUNT_OF(layers)];

    layer.source_type = _i < FORMS ? RVG_S8 : RVG_U8;
    layer.weights_type = RVG_S8;
    struct memory_desc result = trial_convolution(t, layer);

    if (_i % 3)
        trial_drop_slot(t, CONV_WEIGHTS_ZERO);
    requantize(t, result, _i % FORMS);
    ASSERT(trial_run(t, NULL), "%s", rvg_last_error());
    trial_check(t, naive_convolution, 0);
    trial_end(t);
}

/* With the weights in registers, and with the sums there. */
TEST_SERIES(depthwise_filters_of_every_form, FORMS)
{
    static const struct layer layers[] = {
        {1, 70, 1, 1, 2, {4, 6}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 1}}},
        {1, 19, 1, 1, 2, {3, 12}, {{5, 5}, .pad_begin = {2, 2}, .pad_end = {2, 2}}},
        {1, 33, 1, 1, 2, {5, 100}, {{3, 3}, {2, 2}, .pad_begin = {1, 1}}}};
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct layer layer = layers[_i % COUNT_OF(layers)];

    layer.source_type = _i % 5 < 3 ? RVG_S8 : RVG_U8;
    layer.weights_type = RVG_S8;
    struct memory_desc result = trial_convolution(t, layer);

    requantize(t, memory_channels_last(RVG_F32, result.rank, result.dims), _i);
    ASSERT(trial_run(t, NULL), "%s", rvg_last_error());
    trial_check(t, naive_convolution, 0);
    trial_end(t);
}

TEST_SERIES(winograd_requantizes_alike, FORMS)
{
    struct trial *t = trial_begin(PRIMITIVE_CONVOLUTION, _i);
    struct layer layer = {1, 1, 3, 11, 2, {4, 5}, {{3, 3}, .pad_begin = {1, 1}, .pad_end = {1, 2}}};

    layer.source_type = RVG_S8;
    struct memory_desc result = trial_convolution(t, layer);

    trial_drop_slot(t, CONV_WEIGHTS_ZERO);
    requantize(t, result, _i);
    ASSERT(trial_run(t, target_has_rvv(&t->target) ? &winograd_at_any_cost : NULL), "%s",
           rvg_last_error());
    trial_check(t, naive_convolution, 0);
    trial_end(t);
}

/* Every key occurs, and the caller rounds upwards. In half of the trials a value inside the table's
 * post-ops is stored too. */
TEST_LOOP(tables_of_a_chain_alone, 8)
{
    rvg_dtype from = _i & 1 ? RVG_U8 : RVG_S8, to = _i & 2 ? RVG_U8 : RVG_S8;
    struct trial *t = trial_begin(PRIMITIVE_BINARY, _i);
    struct post_ops *chain = &t->desc.attributes.post;
    struct memory_desc memory = memory_dense(from, 1, (int64_t[]){259}, NULL);
    struct value x = trial_operand(t, memory);

    for (int i = 0; i < memory.dims[0]; i++)
        t->args[x.index][i] = (char)i;
    memory.dtype = to;
    trial_store(t, chain, gated(t, from, to, x), memory);
    memory.dtype = RVG_F32;
    if (_i & 4)
        trial_store(t, chain, (struct value){VALUE_POST_OP, 3}, memory);
    fesetround(FE_UPWARD);
    ASSERT(trial_run(t, NULL), "%s", rvg_last_error());
    fesetround(FE_TONEAREST);
    trial_check(t, NULL, 0);
    trial_end(t);
}
