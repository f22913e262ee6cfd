/* What primitives compute, against loops in f64. */
#include <graph/rvgraph.h>
#include <math.h>

#include "base/arena.h"
#include "base/dtype.h"
#include "base/util.h"
#include "support/random.h"
#include "support/reference_types.h"
#include "support/test.h"

/* A dense tensor, with the numbers that it stands for. */
struct array {
    rvg_operand operand;
    void *memory;
    double *values;
    const struct array *scale, *zero_point;
};

struct trial {
    struct random random;
    struct arena arena;
    const void *inputs[4 * RVG_MAX_POST_OPS];
    size_t input_count;
};

static void *room(struct trial *t, size_t count, size_t size)
{
    void *memory = arena_allocate(&t->arena, count, size);

    ASSERT(memory, "out of memory");
    return memory;
}

static int64_t count_of(const struct array *array)
{
    return rvg_desc_elements(&array->operand.desc);
}

static double load(const struct array *array, int64_t i)
{
    switch (array->operand.desc.dtype) {
    case RVG_F32: return ((float *)array->memory)[i];
    case RVG_S32: return ((int32_t *)array->memory)[i];
    case RVG_S8: return ((int8_t *)array->memory)[i];
    case RVG_U8: return ((uint8_t *)array->memory)[i];
    default: return reference_decode(array->operand.desc.dtype, ((uint16_t *)array->memory)[i]);
    }
}

static void store(const struct array *array, int64_t i, double value)
{
    switch (array->operand.desc.dtype) {
    case RVG_F32: ((float *)array->memory)[i] = (float)value; break;
    case RVG_S32: ((int32_t *)array->memory)[i] = (int32_t)value; break;
    case RVG_S8:
    case RVG_U8: ((uint8_t *)array->memory)[i] = (uint8_t)(int)value; break;
    default: ((uint16_t *)array->memory)[i] = reference_encode(array->operand.desc.dtype, value);
    }
}

/* Integers from `low` through `high`, or for a float type a quarter of those. */
static struct array *filled(struct trial *t, rvg_tensor_desc desc, int low, int high)
{
    struct array *array = room(t, 1, sizeof *array);
    int64_t count = rvg_desc_elements(&desc);

    *array = (struct array){{desc}, room(t, count, 4), room(t, count, sizeof(double))};
    for (int64_t i = 0; i < count; i++) {
        store(array, i,
              (double)random_between(&t->random, low, high) / (dtype_is_float(desc.dtype) ? 4 : 1));
        array->values[i] = load(array, i);
    }
    return array;
}

/* The element of `part` that serves element i of a tensor of this shape, by broadcast or group. */
static double serving(const struct array *part, const rvg_tensor_desc *shape, int64_t i)
{
    const rvg_tensor_desc *own = &part->operand.desc;
    int64_t place = 0, stride = 1;

    for (int back = 1; back <= own->rank; back++) {
        int64_t size = shape->dims[shape->rank - back], parts = own->dims[own->rank - back];

        place += i % size / (size / parts) * stride;
        stride *= parts;
        i /= size;
    }
    return part->values[place];
}

static double scale_at(const struct array *array, int64_t i)
{
    return array->scale ? serving(array->scale, &array->operand.desc, i) : 1;
}

static double zero_at(const struct array *array, int64_t i)
{
    return array->zero_point ? serving(array->zero_point, &array->operand.desc, i) : 0;
}

static void scale_by(struct array *array, const struct array *scale, const struct array *zero_point)
{
    array->scale = scale;
    array->zero_point = zero_point;
    array->operand.scale = scale ? &scale->operand : NULL;
    array->operand.zero_point = zero_point ? &zero_point->operand : NULL;
    for (int64_t i = 0; i < count_of(array); i++)
        array->values[i] = (load(array, i) - zero_at(array, i)) * scale_at(array, i);
}

/* Makes it, its scale and its zero point the program's next inputs, or else constants. */
static void pass(struct trial *t, const struct array *array)
{
    if (!array)
        return;
    if (random_one_in(&t->random, 3))
        ASSERT_OK(arena_data(&t->arena, array->memory, rvg_desc_bytes(&array->operand.desc),
                             (rvg_data **)&array->operand.data));
    else
        t->inputs[t->input_count++] = array->memory;
    pass(t, array->scale);
    pass(t, array->zero_point);
}

static rvg_operand passed(struct trial *t, const struct array *array)
{
    pass(t, array);
    return array->operand;
}

/* Returns how many of its steps move data. */
static size_t run(struct trial *t, const rvg_primitive_desc *primitive, void *const *outputs)
{
    static rvg_context *context;
    rvg_program *program;
    size_t steps = 0;

    if (!context)
        ASSERT_OK(rvg_context_create(&(rvg_context_options){.threads = 1}, &context));
    ASSERT_OK(rvg_primitive_compile(context, primitive, &program));
    const rvg_program_info *info = rvg_program_query(program);

    ck_assert_uint_eq(info->input_count, t->input_count);
    ASSERT_OK(rvg_program_execute(program, t->inputs, outputs, NULL));
    for (size_t i = 0; i < info->step_count; i++)
        steps += strcmp(info->steps[i].kernel, "none") != 0;
    rvg_program_destroy(program);
    return steps;
}

/* `wanted` is before the output's scale, zero point and rounding. */
static void check_output(const struct array *output, const double *wanted)
{
    rvg_dtype dtype = output->operand.desc.dtype;

    for (int64_t i = 0; i < count_of(output); i++) {
        double exact = wanted[i] / scale_at(output, i) + zero_at(output, i);
        double slack = 1e-3 + fabs(exact) * (dtype == RVG_BF16 ? 0x1p-8 : 1e-5);

        if (is_integer_byte(dtype))
            exact = fmin(fmax(exact, dtype == RVG_S8 ? -128 : 0), dtype == RVG_S8 ? 127 : 255);
        ASSERT(fabs(load(output, i) - exact) <= slack + (dtype_is_float(dtype) ? 0 : 0.5),
               "element %d is %g, and should be %g", (int)i, load(output, i), exact);
    }
}

static double *product_of(struct trial *t, const struct array *a, const struct array *b)
{
    int64_t depth = b->operand.desc.dims[0], columns = b->operand.desc.dims[1];
    int64_t count = a->operand.desc.dims[0] * columns;
    double *sums = room(t, count, sizeof *sums);

    for (int64_t i = 0; i < count; i++)
        for (int64_t k = 0; k < depth; k++)
            sums[i] += a->values[i / columns * depth + k] * b->values[k * columns + i % columns];
    return sums;
}

enum post_kind {
    TANH,
    POW,
    HARD_SWISH,
    SUM,
    SIGNED_SUM,
    ADD,
    SUBTRACT_FROM,
    PRELU,
    SELECT,
    POST_KINDS
};

static double post_op_of(enum post_kind kind, double x, double y, double condition, double old)
{
    switch (kind) {
    case TANH: return tanh(x);
    case POW: return -0.5 * x;
    case HARD_SWISH: return x * fmin(fmax(0.25 * x + 0.75, 0), 1);
    case SUM: return x + 0.5 * (old - 3);
    case SIGNED_SUM: return x + (old > 127 ? old - 256 : old);
    case ADD: return x + y;
    case SUBTRACT_FROM: return y - x;
    case PRELU: return x < 0 ? x * y : x;
    default: return condition ? x : y;
    }
}

static rvg_post_op describe_post_op(struct trial *t, enum post_kind kind,
                                    const rvg_operand *operands)
{
    const rvg_post_op post_ops[] = {
        [TANH] = {"Tanh"},
        [POW] = {"ScaledPow", RVG_ATTRS(RVG_FLOAT("alpha", -0.5F), RVG_FLOAT("beta", 1))},
        [HARD_SWISH] = {"ScaledHardSwish",
                        RVG_ATTRS(RVG_FLOAT("alpha", 0.25F), RVG_FLOAT("beta", 0.75F))},
        [SUM] = {"Sum", RVG_ATTRS(RVG_FLOAT("scale", 0.5F), RVG_INT("zero_point", 3))},
        [SIGNED_SUM] = {"Sum", RVG_ATTRS(RVG_STRING("type", "s8"))},
        [ADD] = {"Add", operands + 1, 1},
        [SUBTRACT_FROM] = {"Subtract", operands + 1, 1, .position = 1},
        [PRELU] = {"PReLU", operands + 1, 1},
        [SELECT] = {"Select", operands, 2, .position = 1}};
    rvg_post_op post_op = post_ops[kind];

    post_op.attrs = arena_copy(&t->arena, post_op.attrs, post_op.attr_count, sizeof(rvg_attr));
    return post_op;
}

static struct array *broadcast_operand(struct trial *t, rvg_tensor_desc shape)
{
    shape.dtype = (rvg_dtype[]){RVG_F32, RVG_BF16, RVG_S8}[random_between(&t->random, 0, 2)];
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = random_one_in(&t->random, 2) ? 1 : shape.dims[axis];
    return filled(t, shape, -1, 1);
}

/* Describes a chain, and applies it to `values`. */
static const rvg_post_op *random_chain(struct trial *t, size_t length, const struct array *output,
                                       double *values)
{
    const rvg_tensor_desc *shape = &output->operand.desc;
    rvg_post_op *chain = room(t, length, sizeof *chain);
    bool has_sum = false;

    for (size_t place = 0; place < length; place++) {
        enum post_kind kind = random_between(&t->random, 0, POST_KINDS - 1);
        struct array *condition = broadcast_operand(t, *shape), *y = broadcast_operand(t, *shape);
        rvg_operand *operands = room(t, 2, sizeof *operands);

        kind = kind == SIGNED_SUM && shape->dtype != RVG_U8 ? SUM : kind;
        if (kind == SELECT)
            operands[0] = passed(t, condition);
        if (kind >= ADD)
            operands[1] = passed(t, y);
        if ((kind == SUM || kind == SIGNED_SUM) && !has_sum)
            t->inputs[t->input_count++] = output->memory;
        has_sum |= kind == SUM || kind == SIGNED_SUM;
        chain[place] = describe_post_op(t, kind, operands);
        for (int64_t i = 0; i < count_of(output); i++)
            values[i] = post_op_of(kind, values[i], serving(y, shape, i),
                                   serving(condition, shape, i), load(output, i));
    }
    return chain;
}

TEST_SERIES(a_product_with_any_chain_and_types, 36)
{
    static const rvg_dtype types[][3] = {{RVG_F32, RVG_F32, RVG_F32}, {RVG_BF16, RVG_BF16, RVG_F32},
                                         {RVG_U8, RVG_S8, RVG_U8},    {RVG_S8, RVG_S8, RVG_S32},
                                         {RVG_F32, RVG_S8, RVG_BF16}, {RVG_F16, RVG_F32, RVG_S8}};
    const rvg_dtype *type = types[_i % COUNT_OF(types)];
    struct trial t = {{_i}};
    int64_t rows = random_between(&t.random, 1, 9), columns = random_between(&t.random, 1, 40);
    int64_t depth = random_between(&t.random, 1, 20);
    size_t length = _i >= 33 ? RVG_MAX_POST_OPS : random_between(&t.random, 0, 5);
    struct array *a = filled(&t, RVG_DESC(type[0], rows, depth), 0, 6);
    struct array *b = filled(&t, RVG_DESC(type[1], depth, columns), -3, 3);
    struct array *c = filled(&t, RVG_DESC(type[2], rows, columns), -100, 100);
    const struct array *one_scale = filled(&t, RVG_DESC(RVG_F32, 1), 1, 3);

    if (is_integer_byte(type[0]))
        scale_by(a, one_scale, filled(&t, RVG_DESC(type[0], 1), 0, 3));
    if (is_integer_byte(type[1]) && random_one_in(&t.random, 2))
        scale_by(b, filled(&t, RVG_DESC(RVG_F32, 1, columns), 1, 3), NULL);
    if (is_integer_byte(type[2])) {
        const struct array *scales = filled(&t, RVG_DESC(RVG_F32, rows, 1), 1, 8);

        scale_by(c, scales, filled(&t, RVG_DESC(RVG_S32, 1, columns), -9, 9));
    }
    rvg_operand operands[2];
    double *wanted = product_of(&t, a, b);

    operands[0] = passed(&t, a);
    operands[1] = passed(&t, b);
    const rvg_post_op *chain = random_chain(&t, length, c, wanted);

    pass(&t, c->scale);
    pass(&t, c->zero_point);
    run(&t, &(rvg_primitive_desc){"MatMul", operands, 2, .outputs = &c->operand, 1, chain, length},
        &c->memory);
    check_output(c, wanted);
    arena_free(&t.arena);
}

TEST_SERIES(scales_and_zero_points_in_groups, 4)
{
    struct trial t = {{_i}};
    struct array *a = filled(&t, RVG_DESC(RVG_F32, 3, 64), -8, 8);
    struct array *b = filled(&t, RVG_DESC(RVG_U8, 64, 10), 0, 15);
    struct array *c = filled(&t, RVG_DESC(RVG_F32, 3, 10), 0, 0);
    const struct array *scales = filled(&t, RVG_DESC(RVG_F16, 4, 10), 1, 4);
    rvg_operand operands[2];

    scale_by(b, scales, filled(&t, RVG_DESC(RVG_U8, _i % 2 ? 4 : 2, _i < 2 ? 10 : 5), 0, 15));
    operands[0] = passed(&t, a);
    operands[1] = passed(&t, b);
    run(&t, &(rvg_primitive_desc){"MatMul", operands, 2}, &c->memory);
    check_output(c, product_of(&t, a, b));
    arena_free(&t.arena);
}

TEST(a_quantised_layer_with_a_sum_is_one_step)
{
    struct trial t = {{1}};
    struct array *a = filled(&t, RVG_DESC(RVG_U8, 12, 16), 0, 9);
    struct array *b = filled(&t, RVG_DESC(RVG_S8, 16, 40), -9, 9);
    struct array *c = filled(&t, RVG_DESC(RVG_U8, 12, 40), 0, 99);
    const struct array *scale = filled(&t, RVG_DESC(RVG_F32, 1), 2, 2);
    rvg_operand operands[2];

    scale_by(a, scale, filled(&t, RVG_DESC(RVG_U8, 1), 4, 4));
    scale_by(b, filled(&t, RVG_DESC(RVG_F32, 1, 40), 1, 3), NULL);
    scale_by(c, filled(&t, RVG_DESC(RVG_F32, 1, 40), 2, 8), NULL);
    double *wanted = product_of(&t, a, b);

    for (int64_t i = 0; i < count_of(c); i++)
        wanted[i] = fmax(wanted[i] + load(c, i), 0);
    operands[0] = passed(&t, a);
    operands[1] = passed(&t, b);
    t.inputs[t.input_count++] = c->memory;
    pass(&t, c->scale);
    rvg_primitive_desc layer = {
        "MatMul", operands, 2, .outputs = &c->operand, 1, RVG_POST_OPS({"Sum"}, {"ReLU"})};

    ck_assert_uint_eq(run(&t, &layer, &c->memory), 1);
    check_output(c, wanted);
    arena_free(&t.arena);
}

/* A 1x1 convolution of channels-last data is a product. Its result is rounded to bytes. */
TEST(a_depthwise_convolution_reads_the_rounded_result)
{
    enum { SIDE = 5, PIXELS = SIDE * SIDE, IN = 3, OUT = 6 };
    struct trial t = {{2}};
    struct array *x = filled(&t, RVG_DESC(RVG_F32, PIXELS, IN), -9, 9);
    struct array *mix = filled(&t, RVG_DESC(RVG_F32, IN, OUT), -9, 9);
    struct array *filter = filled(&t, RVG_DESC(RVG_S8, 3, 3, 1, OUT), -9, 9);
    struct array *y = filled(&t, RVG_DESC(RVG_F32, 1, SIDE, SIDE, OUT), 0, 0);
    struct array *scale = filled(&t, RVG_DESC(RVG_F32, 1), 2, 2);
    double *mixed = product_of(&t, x, mix), *wanted = room(&t, count_of(y), sizeof *wanted);
    rvg_operand operands[3];

    for (int64_t i = 0; i < count_of(y); i++)
        for (int64_t tap = 0; tap < 9; tap++) {
            int64_t row = i / OUT / SIDE + tap / 3 - 1, column = i / OUT % SIDE + tap % 3 - 1;

            if (row >= 0 && row < SIDE && column >= 0 && column < SIDE)
                wanted[i] += fmax(rint(mixed[(row * SIDE + column) * OUT + i % OUT] * 2), 0) / 2 *
                             filter->values[tap * OUT + i % OUT];
        }
    x->operand.desc = RVG_DESC(RVG_F32, 1, SIDE, SIDE, IN);
    mix->operand.desc = RVG_DESC(RVG_F32, 1, 1, IN, OUT);
    operands[0] = passed(&t, x);
    operands[1] = passed(&t, mix);
    pass(&t, scale);
    operands[2] = passed(&t, filter);
    rvg_post_op depthwise = {
        "Convolution", &operands[2], 1,
        RVG_ATTRS(RVG_INT("groups", OUT), RVG_INTS("pads_begin", 1, 1), RVG_INTS("pads_end", 1, 1)),
        .intermediate = &(rvg_operand){{RVG_U8}, .scale = &scale->operand}};

    run(&t, &(rvg_primitive_desc){"Convolution", operands, 2, .post_ops = &depthwise, 1},
        &y->memory);
    check_output(y, wanted);
    arena_free(&t.arena);
}

TEST(a_sum_after_other_operands_takes_no_copy)
{
    float y[] = {100, 200};
    struct trial t = {.inputs = {(float[]){1, 2}, (float[]){10, 20}, y}, 3};
    const rvg_operand pair = {RVG_DESC(RVG_F32, 2)};
    rvg_primitive_desc sum = {"Add", RVG_OPERANDS(pair, pair), RVG_RESULTS(pair),
                              RVG_POST_OPS({"Sum"})};

    ck_assert_uint_eq(run(&t, &sum, (void *[]){y}), 1);
    ck_assert(y[0] == 111 && y[1] == 222);
}

TEST(a_sum_before_a_softmax_reads_all_of_the_old_output)
{
    struct trial t = {{3}, .input_count = 2};
    float x[] = {1, 2, 3}, y[] = {2, 1, 1};

    t.inputs[0] = x;
    t.inputs[1] = y;
    run(&t,
        &(rvg_primitive_desc){
            "Abs", RVG_OPERANDS({RVG_DESC(RVG_F32, 3)}), RVG_RESULTS({RVG_DESC(RVG_F32, 3)}),
            RVG_POST_OPS({"Sum"}, {"SoftMax", RVG_ATTRS(RVG_INT("axis", 0))}, {"Sum"})},
        (void *[]){y});
    ck_assert_float_eq_tol(y[0], 2 + 1 / (2 + M_E), 1e-5);
    ck_assert_float_eq_tol(y[2], 1 + M_E / (2 + M_E), 1e-5);
}

TEST(any_op_is_a_primitive_and_each_output_is_converted)
{
    struct trial t = {.inputs = {(float[]){1.25F, 9.5F, -3, 4.75F}, (float[]){10, 5}}, 2};
    int8_t values[2];
    int32_t indices[2];

    run(&t,
        &(rvg_primitive_desc){
            "TopK", RVG_OPERANDS({RVG_DESC(RVG_F32, 4)}), RVG_ATTRS(RVG_INT("k", 2)),
            RVG_RESULTS({RVG_DESC(RVG_S8, 2)}, {RVG_DESC(RVG_S32, 2)}),
            RVG_POST_OPS({"Round"}, {"NotEqual", RVG_OPERANDS({RVG_DESC(RVG_F32, 2)})},
                         {"Linear", RVG_ATTRS(RVG_FLOAT("beta", 2.5F))})},
        (void *[]){values, indices});
    ck_assert_mem_eq(values, ((int8_t[]){2, 2}), sizeof values);
    ck_assert_mem_eq(indices, ((int32_t[]){1, 3}), sizeof indices);
}

TEST(conversions_to_and_from_s64_round_and_saturate)
{
    int64_t wide[4];
    int32_t narrow[4];

    run(&(struct trial){.inputs = {(float[]){0.75F, -0.75F, 2.5F, 1e30F}}, 1},
        &(rvg_primitive_desc){"Reorder", RVG_OPERANDS({RVG_DESC(RVG_F32, 4)}),
                              RVG_RESULTS({RVG_DESC(RVG_S64, 4)})},
        (void *[]){wide});
    ck_assert_mem_eq(wide, ((int64_t[]){1, -1, 2, INT64_MAX}), sizeof wide);
    run(&(struct trial){.inputs = {(int64_t[]){1LL << 40, -(1LL << 40), INT32_MAX - 1, -7}}, 1},
        &(rvg_primitive_desc){"Reorder", RVG_OPERANDS({RVG_DESC(RVG_S64, 4)}),
                              RVG_RESULTS({RVG_DESC(RVG_S32, 4)})},
        (void *[]){narrow});
    ck_assert_mem_eq(narrow, ((int32_t[]){INT32_MAX, INT32_MIN, INT32_MAX - 1, -7}), sizeof narrow);
}

#define F32(...) {RVG_DESC(RVG_F32, __VA_ARGS__)}
#define INDICES(...) {RVG_DESC(RVG_S64, __VA_ARGS__)}

/* No rule gives most of these a post-op, so only a primitive asks lowering for one. */
TEST(an_op_of_each_step_takes_a_post_op)
{
    enum { MOST = 64 };
    const rvg_primitive_desc ops[] = {
        {"ArgMax", RVG_OPERANDS(F32(3, 4))},
        {"TopK", RVG_OPERANDS(F32(3, 4)), RVG_ATTRS(RVG_INT("k", 2)), .output_count = 2},
        {"CumSum", RVG_OPERANDS(F32(3, 4))},
        {"NonZero", RVG_OPERANDS({RVG_DESC(RVG_BOOLEAN, 1)}), .output_count = 2},
        {"NonMaxSuppression", RVG_OPERANDS(F32(1, 1, 4), F32(1, 1, 1), {{RVG_S64}}, {{RVG_F32}}),
         .output_count = 2},
        {"ScatterElements", RVG_OPERANDS(F32(3, 4), INDICES(1, 4), F32(1, 4))},
        {"ScatterND", RVG_OPERANDS(F32(3, 4), INDICES(1, 1), F32(1, 4))},
        {"TensorScatter", RVG_OPERANDS(F32(1, 3, 4), F32(1, 1, 4), INDICES(1))},
        {"Gather", RVG_OPERANDS(F32(3, 4), INDICES(2))},
        {"Attention", RVG_OPERANDS(F32(1, 2, 1, 4), F32(1, 2, 3, 4), F32(1, 2, 3, 4))},
        {"Concat", RVG_OPERANDS(F32(3, 4), F32(1, 4)), RVG_ATTRS(RVG_INT("axis", 0))},
        {"LayerNorm", RVG_OPERANDS(F32(3, 4), F32(4), F32(4)), .output_count = 3},
        {"MaxPool", RVG_OPERANDS(F32(1, 4, 3)), RVG_ATTRS(RVG_INTS("kernel", 2))},
        {"ConvolutionBackwardWeights", RVG_OPERANDS(F32(1, 4, 3), F32(1, 3, 2)),
         RVG_ATTRS(RVG_INTS("weights_shape", 2, 3, 2))},
        {"RNN", RVG_OPERANDS(F32(3, 1, 2), F32(2, 2), F32(2, 2), F32(2), F32(1, 2)),
         .output_count = 2}};

    for (size_t row = 0; row < COUNT_OF(ops); row++) {
        const rvg_operand any = {{RVG_F32, RVG_UNKNOWN}}, outputs[] = {any, any, any};
        rvg_primitive_desc op = ops[row];
        struct trial t = {{row}};
        float plain[3][MOST] = {0}, doubled[3][MOST] = {0};
        int64_t ones[] = {1, 1, 1, 1};

        while (t.input_count < op.input_count) {
            const rvg_tensor_desc *desc = &op.inputs[t.input_count].desc;

            t.inputs[t.input_count++] =
                desc->dtype == RVG_F32 ? filled(&t, *desc, 1, 4)->memory : ones;
        }
        op.outputs = outputs;
        op.output_count = max_of(op.output_count, 1);
        run(&t, &op, (void *[]){plain[0], plain[1], plain[2]});
        op.post_ops = &(rvg_post_op){"Multiply", RVG_OPERANDS(F32(1))};
        t.inputs[t.input_count++] = &(float){2};
        op.post_op_count = 1;
        run(&t, &op, (void *[]){doubled[0], doubled[1], doubled[2]});
        for (int i = 0; i < 3 * MOST; i++)
            ASSERT(fabsf(doubled[i / MOST][i % MOST] -
                         plain[i / MOST][i % MOST] * (i < MOST ? 2.0F : 1)) < 1e-4F,
                   "%s differs at %d", op.kind, i);
        arena_free(&t.arena);
    }
}

/* The matrix is the result so far, and the product a post-op. Were it made dense, that would be a
 * second step. */
TEST(sparse_weights_feed_a_product)
{
    enum { ROWS = 16, SIDE = 128 };
    struct trial t = {{4}};
    struct array *x = filled(&t, RVG_DESC(RVG_F32, ROWS, SIDE), -9, 9);
    struct array *y = filled(&t, RVG_DESC(RVG_F32, ROWS, SIDE), 0, 0);
    struct array *values = filled(&t, RVG_DESC(RVG_F32, SIDE), -9, 9);
    struct array *rows = filled(&t, RVG_DESC(RVG_S32, SIDE), 0, SIDE - 1);
    struct array *columns = filled(&t, RVG_DESC(RVG_S32, SIDE), 0, SIDE - 1);
    struct array *dense = filled(&t, RVG_DESC(RVG_F32, SIDE, SIDE), 0, 0);
    const struct array *parts[] = {values, rows, columns};
    rvg_operand entries[COUNT_OF(parts)];

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        entries[i] = parts[i]->operand;
        ASSERT_OK(arena_data(&t.arena, parts[i]->memory, rvg_desc_bytes(&entries[i].desc),
                             &entries[i].data));
    }
    for (int i = 0; i < SIDE; i++)
        dense->values[(int)(rows->values[i] * SIDE + columns->values[i])] += values->values[i];
    double *wanted = product_of(&t, x, dense);
    rvg_primitive_desc layer = {
        "SparseToDense", entries, COUNT_OF(entries),
        RVG_ATTRS(RVG_INTS("shape", SIDE, SIDE), RVG_STRING("format", "coo")),
        RVG_POST_OPS({"MatMul", &x->operand, 1, .position = 1}, {"Abs"})};

    for (int64_t i = 0; i < count_of(y); i++)
        wanted[i] = fabs(wanted[i]);
    t.inputs[t.input_count++] = x->memory;
    ck_assert_uint_eq(run(&t, &layer, &y->memory), 1);
    check_output(y, wanted);
    arena_free(&t.arena);
}

TEST(stochastic_rounding_is_unbiased_and_follows_its_seed)
{
    enum { COUNT = 4000 };
    static float x[COUNT];
    static int8_t y[3][COUNT];
    rvg_primitive_desc cast = {
        "Reorder", RVG_OPERANDS({RVG_DESC(RVG_F32, COUNT)}),
        RVG_RESULTS({RVG_DESC(RVG_S8, COUNT), .scale = &(rvg_operand){{RVG_F32}}}),
        .rounding = RVG_ROUND_STOCHASTIC};
    double mean = 0;

    for (int i = 0; i < COUNT; i++)
        x[i] = 4.5F;
    for (int32_t call = 0; call < 3; call++)
        run(&(struct trial){.inputs = {x, &(float){2}, &(int32_t){call / 2}}, 3}, &cast,
            (void *[]){y[call]});
    for (int i = 0; i < COUNT; i++) {
        ASSERT(y[0][i] == 2 || y[0][i] == 3, "%d is no neighbour of 2.25", y[0][i]);
        mean += (double)y[0][i] / COUNT;
    }
    ck_assert_double_eq_tol(mean, 2.25, 0.03);
    ck_assert_mem_eq(y[0], y[1], COUNT);
    ck_assert_mem_ne(y[0], y[2], COUNT);
}
