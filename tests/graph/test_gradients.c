/* Each backward op against central differences of its forward op. */
#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "support/graph_text.h"
#include "support/random.h"

enum { MAX_PORTS = 8, MAX_ELEMENTS = 256, PROBES = 12 };

#define STEP 0x1p-7f
#define FROM_SOURCE(kind, attrs) \
    "x g : f32[3,17]; y = " kind " x " attrs "; d = " kind "Backward x g " attrs
#define EITHER(kind, attrs)  \
    FROM_SOURCE(kind, attrs) \
    " use_dst=0", "x g : f32[3,17]; y = " kind " x " attrs "; d = " kind "Backward y g " attrs
#define WITH_WEIGHTS(kind, x, w, g, attrs, data_attrs)                                        \
    "x : " x "; w : " w "; g : " g "; y = " kind " x w " attrs "; d = " kind                  \
    "BackwardData g w " attrs " " data_attrs "; e = " kind "BackwardWeights x g " attrs " " w \
    "; out y d e"
#define AVERAGE(x, g, attrs) \
    "x : " x "; g : " g "; y = AvgPool x " attrs "; d = AvgPoolBackward g " attrs " " x
#define WITH_SOURCE(kind, x, g, attrs) \
    "x : " x "; g : " g "; y = " kind " x " attrs "; d = " kind "Backward x g " attrs

/* The outputs are y, and then the gradients of sum(y * g) by the first inputs. g is the last. */
static const char *const cases[] = {
    FROM_SOURCE("Abs", ""),
    FROM_SOURCE("GELU", "mode=gelu_erf"),
    FROM_SOURCE("GELU", "mode=gelu_tanh"),
    FROM_SOURCE("HardSigmoid", "alpha=0.25 beta=0.5"),
    FROM_SOURCE("HardSwish", ""),
    FROM_SOURCE("Mish", ""),
    FROM_SOURCE("SoftPlus", "beta=-1.5"),
    FROM_SOURCE("LeakyReLU", "alpha=0.1"),
    FROM_SOURCE("Linear", "alpha=0.5 beta=2.0"),
    FROM_SOURCE("Pow", "beta=3"),
    FROM_SOURCE("SiLU", "alpha=1.7"),
    FROM_SOURCE("Square", ""),
    "x g : f32[40]; k = 5; s = Add x k; y = Log s; d = LogBackward s g",
    EITHER("Exp", ""),
    EITHER("Clamp", "min=-1.0 max=2.0"),
    EITHER("Elu", "alpha=0.7"),
    EITHER("ReLU", ""),
    EITHER("Sigmoid", ""),
    EITHER("Tanh", ""),
    "x g : f32[40]; k = 5; s = Add x k; y = Sqrt s; d = SqrtBackward s g use_dst=0",
    "x g : f32[40]; k = 5; s = Add x k; y = Sqrt s; d = SqrtBackward y g",
    "x g : f32[2,5,3]; y = SoftMax x; d = SoftMaxBackward g y",
    "x g : f32[2,5,3]; y = LogSoftmax x; d = LogSoftmaxBackward g y",
    "x : f32[4,6]; g : f32[4,1]; p y = SoftMax x; s = Subtract x y; e = Exp s; d = Multiply e g",
    "b : f32[3]; x g : f32[2,3,4]; y = BiasAdd x b data_format=NCX; d = BiasAddBackward g "
    "data_format=NCX",
    "x : f32[2,3,4]; s : f32[3]; g : f32[2,3,4]; y = PReLU x s data_format=NCX; d e = "
    "PReLUBackward x s g data_format=NCX; out y d e",
    "x : f32[2,3,4]; s : f32[3,1]; g : f32[2,3,4]; y = PReLU x s; d e = PReLUBackward x s g; out y "
    "d e",
    "x : f32[2,3,5]; a b : f32[5]; g : f32[2,3,5]; y m v = LayerNorm x a b; d e f = "
    "LayerNormBackward x g m v a b; out y d e f",
    "x g : f32[2,3,5]; y m v = LayerNorm x begin_norm_axis=1 use_affine=0; d = LayerNormBackward x "
    "g m v begin_norm_axis=1 use_affine=0",
    "x : f32[2,3,5]; a b : f32[3]; g : f32[2,3,5]; y p q m v = BatchNormForwardTraining x a a a b "
    "data_format=NCX; d e f = BatchNormTrainingBackward x g m v a data_format=NCX; out y d e f",
    "x : f32[6,3]; r : f32[3]; g : f32[6,3]; y p q m v = BatchNormForwardTraining x r r; d = "
    "BatchNormTrainingBackward x g m v",
    WITH_WEIGHTS("Convolution", "f32[2,4,6,5]", "f32[6,2,3,2]", "f32[2,6,3,3]",
                 "data_format=NCX weights_format=OIX groups=2 strides=[2,1] dilations=[1,2] "
                 "pads_begin=[1,0] pads_end=[1,0]",
                 "f32[2,4,6,5]"),
    WITH_WEIGHTS("Convolution", "f32[1,8,3]", "f32[3,3,4]", "f32[1,3,4]",
                 "strides=[3] auto_pad=SAME_LOWER", "dst_shape=[1,8,3]"),
    WITH_WEIGHTS("Convolution", "f32[1,3,4,3,2]", "f32[2,2,2,2,3]", "f32[1,2,3,2,3]", "",
                 "f32[1,3,4,3,2]"),
    WITH_WEIGHTS(
        "ConvTranspose", "f32[2,4,3,3]", "f32[4,3,2,3]", "f32[2,6,5,4]",
        "data_format=NCX weights_format=IOX groups=2 strides=[2,1] pads_begin=[1,0] pads_end=[0,1]",
        ""),
    WITH_WEIGHTS("ConvTranspose", "f32[1,4,3]", "f32[3,2,3]", "f32[1,11,2]",
                 "strides=[2] dilations=[2]", ""),
    AVERAGE(
        "f32[1,2,5,6]", "f32[1,2,3,3]",
        "data_format=NCX kernel=[3,2] strides=[2,2] pads_begin=[1,0] pads_end=[1,0] exclude_pad=1"),
    AVERAGE("f32[2,7,3]", "f32[2,4,3]", "kernel=[3] strides=[2] auto_pad=SAME_UPPER exclude_pad=0"),
    WITH_SOURCE("MaxPool", "f32[1,2,5,6]", "f32[1,2,3,4]",
                "data_format=NCX kernel=[3,2] strides=[2,1] dilations=[1,2] pads_begin=[1,0] "
                "pads_end=[1,0]"),
    WITH_SOURCE("Interpolate", "f32[1,2,3,5]", "f32[1,2,7,3]",
                "data_format=NCX mode=linear sizes=[7,3]"),
    WITH_SOURCE("Interpolate", "f32[1,4,3]", "f32[1,10,3]", "mode=nearest scales=[2.5]"),
    WITH_SOURCE("Interpolate", "f32[1,4,3]", "f32[1,6,3]",
                "mode=linear sizes=[6] coordinate_transformation_mode=align_corners"),
};

struct run {
    rvg_program *program;
    const rvg_program_info *info;
    float inputs[MAX_PORTS][MAX_ELEMENTS], outputs[MAX_PORTS][MAX_ELEMENTS];
};

/* Distinct values in (-4, 4), each further than a step from the others and from every kink. */
static void fill_apart(struct random *random, float *values)
{
    for (int i = 0; i < MAX_ELEMENTS; i++) {
        int64_t other = random_between(random, 0, i);

        values[i] = values[other];
        values[other] = ((float)i + 0.5f) * 4 * STEP - 4;
    }
}

static void execute(struct run *run)
{
    const void *inputs[MAX_PORTS];
    void *outputs[MAX_PORTS];

    for (int i = 0; i < MAX_PORTS; i++) {
        inputs[i] = run->inputs[i];
        outputs[i] = run->outputs[i];
    }
    ASSERT_OK(rvg_program_execute(run->program, inputs, outputs, NULL));
}

static double loss_at(struct run *run, float *input, float step)
{
    double loss = 0;

    *input += step;
    execute(run);
    *input -= step;
    for (int64_t i = 0; i < rvg_desc_elements(&run->info->outputs[0].desc); i++)
        loss += (double)run->outputs[0][i] * run->inputs[run->info->input_count - 1][i];
    return loss;
}

static void check_case(rvg_context *context, const char *text, struct random *random)
{
    static struct run run, exact;
    rvg_graph *graph = graph_from_text(text);

    if (!strstr(text, "out "))
        ASSERT_OK(graph_add_text(graph, "out y d"));
    ASSERT(rvg_graph_compile(context, graph, NULL, NULL, &run.program) == RVG_OK, "%s: %s", text,
           rvg_last_error());
    run.info = rvg_program_query(run.program);
    for (size_t i = 0; i < run.info->input_count; i++)
        fill_apart(random, run.inputs[i]);
    execute(&run);
    exact = run;
    for (size_t port = 0; port + 1 < run.info->output_count; port++)
        for (int probe = 0; probe < PROBES; probe++) {
            int64_t i =
                random_between(random, 0, rvg_desc_elements(&run.info->inputs[port].desc) - 1);
            float *input = &run.inputs[port][i];
            double slope = (loss_at(&run, input, STEP) - loss_at(&run, input, -STEP)) / (2 * STEP);

            ASSERT(fabs(slope - exact.outputs[port + 1][i]) <= 2e-3 * (1 + fabs(slope)),
                   "%s: input %zu, element %d: %g, by differences %g", text, port, (int)i,
                   exact.outputs[port + 1][i], slope);
        }
    rvg_program_destroy(run.program);
    rvg_graph_destroy(graph);
}

TEST_LOOP(gradients_agree_with_finite_differences, 4)
{
    rvg_context *context = context_with_rules(NULL);

    for (size_t i = _i * COUNT_OF(cases) / 4; i < (_i + 1) * COUNT_OF(cases) / 4; i++)
        check_case(context, cases[i], &(struct random){i});
    rvg_context_release(context);
}

static void run_text(const char *text, const void *const *inputs, void *const *outputs)
{
    rvg_context *context = context_with_rules(NULL);
    rvg_graph *graph = graph_from_text(text);
    rvg_program *program;

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    ASSERT_OK(rvg_program_execute(program, inputs, outputs, NULL));
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

TEST(batch_norm_keeps_running_statistics)
{
    const float x[] = {1, 3, 5, 7}, mean = 10, variance = 1;
    float y[4], statistics[4];

    run_text("x : f32[4,1]; m v : f32[1]; y a b c d = BatchNormForwardTraining x m v momentum=0.75 "
             "epsilon=4.0",
             (const void *[]){x, &mean, &variance},
             (void *[]){y, statistics, statistics + 1, statistics + 2, statistics + 3});
    for (int i = 0; i < 4; i++) {
        ck_assert_float_eq_tol(y[i], (x[i] - 4) / 3, 1e-6);
        ck_assert_float_eq_tol(statistics[i], ((float[]){8.5f, 2, 4, 5})[i], 1e-6);
    }
}

TEST(the_statistics_of_a_masked_row_give_zeros)
{
    const float x[] = {-INFINITY, -INFINITY, 1000, 1000};
    float again[4];

    run_text("x : f32[2,2]; p s = SoftMax x mode=inf_as_zero; d = Subtract x s; e = Exp d; out e",
             (const void *[]){x}, (void *[]){again});
    for (int i = 0; i < 4; i++)
        ck_assert_float_eq_tol(again[i], i < 2 ? 0 : 0.5, 1e-4);
}

TEST(a_resampled_gradient_reaches_only_its_sources)
{
    const float x[6] = {0}, dy[] = {INFINITY, 1}, expected[] = {0, INFINITY, 0, 0, 1, 0};
    float dx[6];

    run_text("x : f32[1,6,1]; g : f32[1,2,1]; d = InterpolateBackward x g mode=nearest sizes=[2]",
             (const void *[]){x, dy}, (void *[]){dx});
    for (int i = 0; i < 6; i++)
        ck_assert_float_eq(dx[i], expected[i]);
}

/* An offset continues the stream of draws, whatever the shape. */
TEST(dropout_keeps_its_share_and_scales_it)
{
    enum { COUNT = 6000, SHIFT = 1000 };
    static float x[COUNT], y[COUNT], later[COUNT];
    static uint8_t mask[COUNT];
    const int64_t seed = 7, offsets[] = {0, SHIFT};
    const float probability = 0.25f;
    int kept = 0;

    for (int i = 0; i < COUNT; i++)
        x[i] = 3;
    run_text("x : f32[10,20,30]; s o : s64[]; p : f32[]; y m = Dropout x s o p",
             (const void *[]){x, &seed, offsets, &probability}, (void *[]){y, mask});
    run_text("x : f32[6000]; s o : s64[1]; p : f32[1]; y = Dropout x s o p",
             (const void *[]){x, &seed, offsets + 1, &probability}, (void *[]){later});
    for (int i = 0; i < COUNT; i++) {
        ASSERT(fabsf(y[i] - (mask[i] ? 4.0f : 0)) < 1e-6f, "element %d is %g", i, y[i]);
        ASSERT(i < SHIFT || later[i - SHIFT] == y[i], "element %d moved", i);
        kept += mask[i];
    }
    ck_assert_int_lt(abs(kept - COUNT * 3 / 4), 140); /* four standard deviations */
}
