/* The gradients of recurrent layers, against differences of a forward pass in f64. */
#include <math.h>

#include "base/util.h"
#include "support/failing_allocator.h"
#include "support/recurrent_test.h"

#ifdef __riscv
enum { LAYERS = 12, PROBES = 3 };
#else
enum { LAYERS = 300, PROBES = 12 };
#endif

/* The gradients of the layer's outputs, and so the weights of a loss that is linear in them. */
struct loss {
    float outputs[3][MOST_ELEMENTS];
};

static double loss_of(const struct layer *l, const struct loss *loss)
{
    static struct layer_results results;
    double sum = 0;

    reference_layer(l, &results);
    for (size_t i = 0; i <= states_of(l); i++)
        for (int64_t j = 0; j < (i ? 1 : l->steps) * l->batch * l->width; j++)
            sum += results.outputs[i][j] * loss->outputs[i][j];
    return sum;
}

static double slope_of(struct layer *l, const struct loss *loss, double *element)
{
    const double step = 1e-6, given = *element;

    *element = given + step;
    double above = loss_of(l, loss);

    *element = given - step;
    double below = loss_of(l, loss);

    *element = given;
    return (above - below) / (2 * step);
}

/* The layer and its gradient. The ports are the layer's inputs, and then the loss. */
static rvg_status add_ops(const struct layer *l, rvg_graph *graph, size_t gradients)
{
    rvg_id inputs[12], outputs[LAYER_INPUTS], lengths = 0;
    size_t count = input_count_of(l);

    for (size_t i = 0; i < count; i++) {
        rvg_tensor_desc desc = input_desc_of(l, i);

        RVG_TRY(rvg_graph_add_input(graph, NULL, &desc, &inputs[i]));
    }
    if (l->has_lengths)
        RVG_TRY(rvg_graph_add_input(graph, NULL, &RVG_DESC(RVG_S32, l->batch), &lengths));
    inputs[count] = lengths;
    RVG_TRY(add_layer(l, graph, "", (rvg_ids){inputs, count + l->has_lengths}, 1, outputs));
    rvg_id peepholes = inputs[count - 1];

    count = HIDDEN_SLOT + states_of(l);
    inputs[count++] = outputs[0];
    RVG_TRY(rvg_graph_add_input(graph, NULL, &RVG_DESC(RVG_F32, l->steps, l->batch, l->width),
                                &inputs[count++]));
    for (size_t i = 0; i < states_of(l); i++)
        RVG_TRY(rvg_graph_add_input(graph, NULL, &RVG_DESC(RVG_F32, l->batch, l->width),
                                    &inputs[count++]));
    if (input_count_of(l) > PEEPHOLES_SLOT)
        inputs[count++] = peepholes;
    inputs[count] = lengths;
    RVG_TRY(add_layer(l, graph, "Backward", (rvg_ids){inputs, count + l->has_lengths}, gradients,
                      outputs));
    for (size_t i = 0; i < gradients; i++)
        RVG_TRY(rvg_graph_add_output(graph, (char[]){(char)('a' + i), '\0'}, outputs[i]));
    return RVG_OK;
}

/* Past a sequence's end, its source is NaN. */
static void execute(const struct layer *l, const rvg_program *program, const struct loss *loss,
                    float (*gradients)[MOST_ELEMENTS])
{
    static float given[LAYER_INPUTS][MOST_ELEMENTS];
    const void *inputs[12];
    void *outputs[LAYER_INPUTS];
    size_t count = 0;

    for (; count < input_count_of(l); count++) {
        for (int64_t i = 0; i < input_elements_of(l, count); i++)
            given[count][i] = (float)l->inputs[count][i];
        inputs[count] = given[count];
        outputs[count] = memset(gradients[count], 0xff, sizeof *gradients);
    }
    for (int64_t i = 0; l->has_lengths && i < input_elements_of(l, SOURCE_SLOT); i++)
        if (i / l->depth / l->batch >= l->lengths[i / l->depth % l->batch])
            given[SOURCE_SLOT][i] = NAN;
    if (l->has_lengths)
        inputs[count++] = l->lengths;
    for (size_t i = 0; i <= states_of(l); i++)
        inputs[count++] = loss->outputs[i];
    ASSERT_OK(rvg_program_execute(program, inputs, outputs, NULL));
}

static void draw_options(struct layer *l, struct random *random, int index)
{
    static const char *const activations[] = {
        "Tanh",       "Sigmoid",     "ReLU", "SoftPlus", "Linear", "LeakyReLU", "ThresholdedReLU",
        "ScaledTanh", "HardSigmoid", "Elu",  "SoftSign"};

    l->is_variant = index / KINDS % 2;
    l->is_reversed = random_one_in(random, 2);
    l->has_lengths = random_one_in(random, 3);
    l->is_coupled = l->kind == LSTM && random_one_in(random, 4);
    l->clip = random_one_in(random, 4) ? 0.7f : 0;
    for (int i = 0; i < ACTIVATIONS && index / KINDS / 2 % 2; i++)
        l->activations[i] = activations[random_between(random, 0, COUNT_OF(activations) - 1)];
}

TEST_SERIES(random_gradients_agree_with_the_reference, LAYERS)
{
    static float gradients[LAYER_INPUTS][MOST_ELEMENTS];
    static struct layer l;
    static struct loss loss;
    struct random random = {_i};
    rvg_context *context = context_with_threads(NULL, 1 + 2 * random_one_in(&random, 3));
    rvg_graph *graph = graph_from_text("");
    rvg_program *program;

    l = (struct layer){_i % KINDS};
    l.steps = random_between(&random, _i % 7 > 0, 5);
    l.batch = random_between(&random, _i % 11 > 0, 3);
    l.depth = random_between(&random, 1, 5);
    l.width = random_between(&random, 1, _i % 5 ? 6 : 19);
    draw_options(&l, &random, _i);
    draw_inputs(&l, &random);
    for (size_t i = 0; i <= states_of(&l); i++)
        random_fill(&random, loss.outputs[i], max_of(l.steps, 1) * l.batch * l.width);
    size_t count = random_one_in(&random, 5) ? 1 : input_count_of(&l);

    ASSERT_OK(add_ops(&l, graph, count));
    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    execute(&l, program, &loss, gradients);
    for (size_t slot = 0; slot < count; slot++)
        for (int probe = 0; probe < min_of(PROBES, input_elements_of(&l, slot)); probe++) {
            int64_t at = random_between(&random, 0, input_elements_of(&l, slot) - 1);
            double expected = slope_of(&l, &loss, &l.inputs[slot][at]);

            ASSERT(fabs(gradients[slot][at] - expected) < 2e-5 * (1 + fabs(expected)),
                   "gradient %zu has %g at %d, not %g", slot, gradients[slot][at], (int)at,
                   expected);
        }
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

TEST(wrong_inputs_of_a_gradient_are_named)
{
    static const char *const cases[][2] = {
        {"d = GRUBackward x w r b h y x h", "input 6 is f32[9,2,3], and must be [steps, batch, w"},
        {"d = GRUBackward x w r b h y y y", "input 7 is f32[9,2,4], and must be [batch, width]"},
        {"d = GRUBackward x w r b h y y h h", "must be s32"},
        {"d = RNNBackward x w r b h y y h", "must be [gates * width, width]"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        rvg_graph *graph = graph_from_text("x : f32[9,2,3]; w : f32[12,3]; r : f32[12,4];"
                                           "b : f32[12]; h : f32[2,4]; y : f32[9,2,4]");

        ASSERT_FAILS(graph_add_text(graph, cases[i][0]), RVG_INVALID, cases[i][1]);
        rvg_graph_destroy(graph);
    }
}

#ifndef __riscv
static enum kind failing_kind;

static rvg_status compile_a_gradient(const rvg_allocator *allocator)
{
    static struct layer l = {.steps = 2, 1, 1, 2, .is_variant = true, .has_lengths = true};
    rvg_context *context = NULL;
    rvg_graph *graph = graph_from_text("");
    rvg_program *program = NULL;

    l.kind = failing_kind;
    ASSERT_OK(add_ops(&l, graph, input_count_of(&l)));
    rvg_status status = rvg_context_create(
        &(rvg_context_options){"generic", *allocator, 1, .no_fusion = true}, &context);

    if (status == RVG_OK)
        status = rvg_graph_compile(context, graph, NULL, NULL, &program);
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
    return status;
}

TEST_LOOP(a_gradient_survives_failed_allocations, KINDS)
{
    failing_kind = _i;
    fail_each_allocation(compile_a_gradient);
}
#endif
