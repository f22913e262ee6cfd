/* f32 graphs in the modes that allow f16, against the f64 reference. Without Zvfh they stay f32. */
#include <math.h>

#include "base/dtype.h"
#include "base/util.h"
#include "cpu/target.h"
#include "support/graph_text.h"
#include "support/guarded.h"
#include "support/random_graph.h"

enum { ROWS = 20, DEPTH = 16, SEEDS = 24 };

static rvg_context *context_for(rvg_accumulation accumulation)
{
    rvg_context *context;

    ASSERT_OK(rvg_context_create(&(rvg_context_options){.threads = 1,
                                                        .fpmath = RVG_FPMATH_F16,
                                                        .accumulation = accumulation},
                                 &context));
    return context;
}

static rvg_tensor_desc matrix(int64_t rows, int64_t columns)
{
    return (rvg_tensor_desc){RVG_F32, 2, {rows, columns}};
}

static struct node scaled(struct reference_graph *g, struct node x, float factor)
{
    return node_binary(g, "Multiply", x, node_filled(g, matrix(1, 1), factor));
}

static struct node dense(struct reference_graph *g, struct node x, int64_t columns)
{
    return node_matmul(g, x, node_constant(g, matrix(x.desc.dims[1], columns)));
}

/* Checks the graph, ends it, and returns how many of its steps compute in f16. */
static int check(struct reference_graph *g, rvg_accumulation accumulation, double tolerance)
{
    rvg_context *context = context_for(accumulation);

    g->tolerance = tolerance;
    rvg_program *program = reference_compile(g, context);
    const rvg_program_info *info = rvg_program_query(program);
    int in_f16 = 0;

    for (const rvg_step_info *step = info->steps; step < info->steps + info->step_count; step++) {
        in_f16 += step->computes_in_f16;
        for (size_t i = 0; step->loop && i < step->loop->step_count; i++)
            in_f16 += step->loop->steps[i].computes_in_f16;
    }
    rvg_program_destroy(program);
    rvg_context_release(context);
    reference_end(g);
    return in_f16;
}

static bool has_f16(void)
{
    const char *why_generic;

    return target_detect(&why_generic).extensions & EXTENSION_ZVFH;
}

TEST_LOOP(random_graphs_stay_near_the_reference, 2)
{
    int in_f16 = 0;

    for (int seed = 0; seed < SEEDS; seed++)
        in_f16 +=
            check(seed % 8 ? random_graph(SEEDS * _i + seed) : random_network(SEEDS * _i + seed),
                  _i, 0.03);
    ck_assert_int_eq(in_f16 > 0, has_f16());
}

/* Widths of one, two, three and four vectors, and of several panels, at some VLEN. */
TEST(a_bias_a_residual_and_a_clamp_follow_f16_sums)
{
    static const int64_t widths[] = {9, 24, 41, 64, 200};

    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        struct reference_graph *g = reference_begin(i);
        struct node skip = dense(g, node_input(g, matrix(ROWS, DEPTH)), widths[i]);
        struct node y = node_binary(g, "Add", scaled(g, dense(g, skip, widths[i]), 0.3f),
                                    node_constant(g, matrix(1, widths[i])));

        y = node_binary(g, "Minimum", node_binary(g, "Add", y, skip),
                        node_filled(g, matrix(1, 1), 2));
        node_output(g, dense(g, node_unary(g, "ReLU", y), 9));
        ck_assert_int_eq(check(g, RVG_ACCUMULATE_F16, 0.01) >= 3, has_f16());
    }
}

/* In f16 these rows would be all -inf, and their softmax NaN. */
TEST_LOOP(a_mask_of_whole_rows_stays_finite, 4)
{
    struct reference_graph *g = reference_begin(_i);
    float lowest = _i % 2 ? -3.4e38f : -1e30f;
    struct node scores = dense(g, node_input(g, matrix(ROWS, DEPTH)), DEPTH);
    struct node mask = _i < 2 ? node_filled(g, scores.desc, lowest) : node_input(g, scores.desc);

    for (int i = 0; _i >= 2 && i < mask.count; i++)
        mask.values[i] = i < DEPTH || i % 3 == 0 ? lowest : 0;
    node_output(g, dense(g, node_softmax(g, node_binary(g, "Add", scores, mask), 1), 9));
    ck_assert_int_eq(check(g, RVG_ACCUMULATE_F16, 0.01) >= 2, has_f16());
}

/* Many small weights outweigh the greatest, so a bias in their exponentials would show. */
TEST_LOOP(a_softmax_in_f16_keeps_its_bound, 2)
{
    enum { COUNT = 1000 };
    uint16_t x[ROWS][COUNT], y[ROWS][COUNT];
    rvg_graph *graph = graph_from_text(_i ? "x : f16[20,1000]; y = SoftMax x; out y"
                                          : "x : f16[20,1000]; n = Multiply x x; m = Negate n; "
                                            "y = SoftMax m; out y");
    rvg_context *context = context_for(RVG_ACCUMULATE_F16);
    rvg_program *program;

    for (int row = 0; row < ROWS; row++)
        for (int i = 0; i < COUNT; i++)
            x[row][i] = f16_bits(i == 1 ? -INFINITY : i ? -(float)row - (float)i / 400 : 0);
    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    void *scratchpad = guarded_allocate(rvg_program_query(program)->scratchpad_bytes, GUARD_AFTER);

    ASSERT_OK(rvg_program_execute(program, (const void *[]){x}, (void *[]){y}, scratchpad));
    for (int row = 0; row < ROWS; row++) {
        double weights[COUNT], sum = 0;
        float value;

        for (int i = 0; i < COUNT; i++) {
            dtype_read_float(RVG_F16, &x[row][i], &value);
            sum += weights[i] = exp(_i ? value : -(double)value * value);
        }
        for (int i = 0; i < COUNT; i++) {
            dtype_read_float(RVG_F16, &y[row][i], &value);
            ASSERT(fabs(value - weights[i] / sum) <= 0.04 * weights[i] / sum + 0x1p-23,
                   "[%d, %d] is %g, not %g", row, i, value, weights[i] / sum);
        }
        ck_assert_int_eq(y[row][1], 0);
    }
    guarded_free(scratchpad, rvg_program_query(program)->scratchpad_bytes);
    rvg_program_destroy(program);
    rvg_context_release(context);
    rvg_graph_destroy(graph);
}

TEST(squares_may_pass_the_greatest_f16)
{
    struct reference_graph *g = reference_begin(0);
    struct node x = scaled(g, dense(g, node_input(g, matrix(ROWS, DEPTH)), DEPTH), 500);
    struct node length =
        node_unary(g, "Sqrt", node_sum(g, node_binary(g, "Multiply", x, x), 1, true));

    node_output(g, dense(g, node_binary(g, "Divide", x, length), 9));
    ck_assert_int_eq(check(g, RVG_ACCUMULATE_F16, 0.01) > 0, has_f16());
}

TEST(angles_keep_their_digits)
{
    struct reference_graph *g = reference_begin(0);
    struct node positions = node_input(g, matrix(ROWS, 1));

    for (int i = 0; i < ROWS; i++)
        positions.values[i] = 4001 + i;
    node_output(g, dense(g, node_unary(g, "Sin", dense(g, positions, DEPTH)), 9));
    ck_assert_int_eq(check(g, RVG_ACCUMULATE_F16, 0.01), has_f16());
}

TEST_LOOP(weights_out_of_range_stay_f32, 2)
{
    struct reference_graph *g = reference_begin(0);
    float weight = _i ? 1e6f : 1e-9f;
    struct node x = node_matmul(g, node_input(g, matrix(ROWS, DEPTH)),
                                node_filled(g, matrix(DEPTH, DEPTH), weight));

    node_output(g, scaled(g, dense(g, x, 9), 1 / weight));
    ck_assert_int_eq(check(g, RVG_ACCUMULATE_F16, 1e-5), 0);
}

TEST(constants_round_to_the_nearest_f16)
{
    for (uint16_t bits = 0; bits < 0x7c00; bits++) {
        float low, high = 65536;

        dtype_read_float(RVG_F16, &bits, &low);
        if (bits < 0x7bff)
            dtype_read_float(RVG_F16, &(uint16_t){bits + 1}, &high);
        float middle = (low + high) / 2;

        ASSERT(f16_bits(-low) == (bits | 0x8000) && f16_bits(nextafterf(middle, 0)) == bits &&
                   f16_bits(middle) == bits + bits % 2 &&
                   f16_bits(nextafterf(middle, high)) == bits + 1,
               "around %g", middle);
    }
    ck_assert(f16_bits(1e30f) == 0x7c00 && f16_bits(1e-30f) == 0 && f16_bits(NAN) > 0x7c00);
}

static double silu(double x)
{
    return x / (1 + exp(-x));
}

static double quick_gelu(double x)
{
    return x / (1 + exp(-1.702 * x));
}

static double gelu(double x)
{
    return x * erfc(-x * M_SQRT1_2) / 2;
}

static double gelu_tanh(double x)
{
    return x / (1 + exp(-M_2_SQRTPI * M_SQRT2 * (x + 0.044715 * x * x * x)));
}

static double hard_swish(double x)
{
    return x * fmin(fmax(x / 6 + 0.5, 0), 1);
}

static double leaky_relu(double x)
{
    return x < 0 ? 0.1 * x : x;
}

static double clamp(double x)
{
    return isnan(x) ? x : fmin(fmax(x, -1), 6);
}

/* The bound is that of docs/accuracy.md. */
TEST_LOOP(activations_in_f16_keep_their_bound, 7)
{
    enum { COUNT = 4096, STEP = 16 };
    static const struct {
        const char *op;
        double (*exact)(double);
    } cases[] = {{"SiLU x", silu},
                 {"SiLU x alpha=1.702", quick_gelu},
                 {"GELU x", gelu},
                 {"GELU x mode=gelu_tanh", gelu_tanh},
                 {"HardSwish x", hard_swish},
                 {"LeakyReLU x alpha=0.1", leaky_relu},
                 {"Clamp x min=-1.0 max=6.0", clamp}};
    uint16_t x[COUNT], y[COUNT];
    char text[128];
    rvg_program *program;

    snprintf(text, sizeof text, "x : f16[%d]; y = %s; out y", COUNT, cases[_i].op);
    rvg_graph *graph = graph_from_text(text);
    rvg_context *context = context_for(RVG_ACCUMULATE_F16);

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    for (int first = 0; first < STEP; first++) {
        for (int i = 0; i < COUNT; i++)
            x[i] = STEP * i + first;
        ASSERT_OK(rvg_program_execute(program, (const void *[]){x}, (void *[]){y}, NULL));
        for (int i = 0; i < COUNT; i++) {
            float in, out;

            dtype_read_float(RVG_F16, &x[i], &in);
            dtype_read_float(RVG_F16, &y[i], &out);
            ASSERT(isinf(in) ||
                       (isnan(in) ? isnan(out)
                                  : fabs(out - cases[_i].exact(in)) <=
                                        2e-3 * (fmin(fabsf(in), 0.5) + fabsf(out)) + 0x1p-24),
                   "%s of %g is %g", cases[_i].op, in, out);
        }
    }
    rvg_program_destroy(program);
    rvg_context_release(context);
    rvg_graph_destroy(graph);
}
