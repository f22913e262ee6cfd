/* Recurrent layers against a reference in f64. Each port ends at a guard page, and the scratchpad
 * starts as NaN. */
#include <math.h>
#include <stdlib.h>

#include "backend_dnnl/runtime/executable.h"
#include "support/guarded.h"
#include "support/recurrent_test.h"

enum { MAX_STEPS = 7, MAX_WIDTH = 40, DEPTH = 3 };

struct form {
    bool is_open;
    bool has_state; /* the states are those of the program */
    bool has_bytes; /* the source and the weights come through a Dequantize */
};

static const float DATA_SCALE = 1.f / 127;
enum { DATA_ZERO = 128 };

static rvg_id add_input(rvg_graph *graph, rvg_tensor_desc desc)
{
    rvg_id id;

    ASSERT_OK(rvg_graph_add_input(graph, NULL, &desc, &id));
    return id;
}

static rvg_id add_constant(rvg_graph *graph, rvg_tensor_desc desc, const void *values)
{
    rvg_data *data;
    rvg_id id;

    ASSERT_OK(rvg_data_create(NULL, values, rvg_desc_bytes(&desc), &data));
    ASSERT_OK(rvg_graph_add_constant(graph, NULL, &desc, data, &id));
    rvg_data_release(data);
    return id;
}

/* It lasts until the next call. */
static const float *floats_of(const struct layer *l, size_t slot)
{
    static float values[MOST_ELEMENTS];

    for (int64_t i = 0; i < input_elements_of(l, slot); i++)
        values[i] = (float)l->inputs[slot][i];
    return values;
}

/* Rounds the layer's own weights too, with a scale for each row. */
static rvg_id add_byte_weights(rvg_graph *graph, struct layer *l, size_t slot)
{
    static int8_t bytes[MOST_ELEMENTS];
    float scales[4 * MOST_WIDTH] = {0};
    rvg_tensor_desc desc = input_desc_of(l, slot);
    double *weights = l->inputs[slot];

    for (int64_t i = 0; i < input_elements_of(l, slot); i++)
        scales[i / desc.dims[1]] = fmaxf(scales[i / desc.dims[1]], fabsf((float)weights[i]) / 127);
    for (int64_t i = 0; i < input_elements_of(l, slot); i++) {
        bytes[i] = (int8_t)lrint(weights[i] / scales[i / desc.dims[1]]);
        weights[i] = bytes[i] * (double)scales[i / desc.dims[1]];
    }
    desc.dtype = RVG_S8;
    rvg_id id = add_constant(graph, desc, bytes);
    rvg_op_desc op = {"Dequantize", RVG_INPUTS(id),
                      RVG_ATTRS({"scales", RVG_ATTR_FLOATS, desc.dims[0], {.reals = scales}},
                                RVG_STRING("qtype", "per_channel"), RVG_INT("axis", 0))};

    ASSERT_OK(rvg_graph_add_op(graph, &op, &id));
    return id;
}

static rvg_id add_source(rvg_graph *graph, rvg_tensor_desc desc, bool has_bytes)
{
    desc.dtype = has_bytes ? RVG_U8 : RVG_F32;
    rvg_id id = add_input(graph, desc);
    rvg_op_desc op = {"Dequantize", RVG_INPUTS(id),
                      RVG_ATTRS({"scales", RVG_ATTR_FLOATS, 1, {.reals = &DATA_SCALE}},
                                RVG_INTS("zps", DATA_ZERO))};

    if (has_bytes)
        ASSERT_OK(rvg_graph_add_op(graph, &op, &id));
    return id;
}

/* Its inputs are x, the states and the lengths; its outputs are y and the states. */
static rvg_graph *graph_of(struct layer *l, struct form form)
{
    int64_t steps = l->steps, batch = l->batch;
    rvg_graph *graph = graph_from_text("");
    rvg_id inputs[8], outputs[3];
    size_t count = 1;

    if (form.is_open) {
        ASSERT_OK(rvg_dims_add(rvg_graph_dims(graph), "steps", 0, MAX_STEPS, &steps));
        ASSERT_OK(rvg_dims_add(rvg_graph_dims(graph), "batch", 0, MOST_BATCH, &batch));
    }
    inputs[0] = add_source(graph, RVG_DESC(RVG_F32, steps, batch, l->depth), form.has_bytes);
    for (; count < input_count_of(l); count++)
        inputs[count] = count == HIDDEN_SLOT || count == CELL_SLOT
                            ? add_input(graph, RVG_DESC(RVG_F32, batch, l->width))
                        : form.has_bytes && count < BIAS_SLOT
                            ? add_byte_weights(graph, l, count)
                            : add_constant(graph, input_desc_of(l, count), floats_of(l, count));
    if (l->has_lengths)
        inputs[count++] = add_input(graph, RVG_DESC(RVG_S32, batch));
    ASSERT_OK(add_layer(l, graph, "", (rvg_ids){inputs, count}, 1 + states_of(l), outputs));
    for (size_t i = 0; i <= states_of(l); i++)
        ASSERT_OK(rvg_graph_add_output(graph, (const char *[]){"y", "h", "c"}[i], outputs[i]));
    for (size_t i = 0; form.has_state && i < states_of(l); i++)
        ASSERT_OK(rvg_graph_add_state(graph, 1 + i, inputs[HIDDEN_SLOT + i]));
    return graph;
}

static struct {
    void *memory[8];
    size_t bytes[8], count;
} guarded;

/* `room` bytes that begin with a copy of `bytes` of the source. */
static void *guarded_copy(const void *source, size_t bytes, size_t room)
{
    void *memory = guarded.memory[guarded.count] = guarded_allocate(room, GUARD_AFTER);

    guarded.bytes[guarded.count++] = room;
    return bytes ? memcpy(memory, source, bytes) : memory;
}

/* As bytes, it rounds the layer's own source too. */
static void *guarded_source(struct layer *l, bool has_bytes)
{
    size_t count = input_elements_of(l, SOURCE_SLOT);

    if (!has_bytes)
        return guarded_copy(floats_of(l, SOURCE_SLOT), 4 * count, 4 * count);
    uint8_t *bytes = guarded_copy(NULL, 0, count);

    for (size_t i = 0; i < count; i++) {
        bytes[i] = (uint8_t)(lrint(l->inputs[SOURCE_SLOT][i] / DATA_SCALE) + DATA_ZERO);
        l->inputs[SOURCE_SLOT][i] = (bytes[i] - DATA_ZERO) * (double)DATA_SCALE;
    }
    return bytes;
}

static void execute(struct layer *l, struct form form, const rvg_program *program,
                    struct layer_results *results)
{
    const rvg_program_info *info = rvg_program_query(program);
    size_t state_bytes = l->batch * l->width * sizeof(float);
    size_t length_bytes = l->batch * sizeof(int32_t);
    void *inputs[4] = {guarded_source(l, form.has_bytes)};
    void *outputs[3] = {guarded_copy(NULL, 0, l->steps * state_bytes)};

    for (size_t i = 1; i <= states_of(l); i++) {
        inputs[i] =
            guarded_copy(floats_of(l, HIDDEN_SLOT + i - 1), state_bytes,
                         form.has_state ? rvg_desc_bytes(&info->inputs[i].desc) : state_bytes);
        outputs[i] = form.has_state ? inputs[i] : guarded_copy(NULL, 0, state_bytes);
    }
    inputs[1 + states_of(l)] = guarded_copy(l->lengths, length_bytes, length_bytes);
    ASSERT_OK(rvg_program_execute_at(program, (int64_t[]){l->steps, l->batch},
                                     (const void *const *)inputs, outputs,
                                     guarded_copy(NULL, 0, info->scratchpad_bytes), NULL));
    for (size_t i = 0; i <= states_of(l); i++)
        for (int64_t j = 0; j < (i ? 1 : l->steps) * l->batch * l->width; j++)
            results->outputs[i][j] = ((const float *)outputs[i])[j];
    while (guarded.count--)
        guarded_free(guarded.memory[guarded.count], guarded.bytes[guarded.count]);
    guarded.count = 0;
}

static void check_near(const struct layer *l, const struct layer_results *results,
                       const struct layer_results *expected, size_t outputs, double tolerance)
{
    for (size_t i = 0; i < outputs; i++)
        for (int64_t j = 0; j < (i ? 1 : l->steps) * l->batch * l->width; j++)
            ASSERT(fabs(results->outputs[i][j] - expected->outputs[i][j]) < tolerance,
                   "output %zu has %g, not %g", i, results->outputs[i][j], expected->outputs[i][j]);
}

static void draw_sizes(struct layer *l, struct random *random)
{
    l->steps = random_between(random, 0, MAX_STEPS);
    l->batch = random_one_in(random, 3) ? 1 : random_between(random, 0, MOST_BATCH);
}

#ifdef __riscv
enum { LAYERS = 12 };
#else
enum { LAYERS = 240 };
#endif

/* A hidden state near a tie may round either way, so its steps are coarse and ties are rare. */
TEST_SERIES(random_layers_agree_with_the_reference, LAYERS)
{
    static struct layer l;
    static struct layer_results results, expected;
    struct random random = {_i};
    rvg_context *context = context_with_threads(NULL, 1 + 2 * random_one_in(&random, 3));
    struct form form = {_i / KINDS % 2, random_one_in(&random, 2), random_one_in(&random, 3)};
    rvg_program *program;

    l = (struct layer){_i % KINDS, .depth = DEPTH, random_between(&random, 1, MAX_WIDTH)};
    l.is_variant = _i / KINDS / 2 % 2;
    l.is_reversed = random_one_in(&random, 2);
    l.has_lengths = random_one_in(&random, 3);
    l.hidden_scale = form.has_bytes || random_one_in(&random, 8) ? 0.25f : 0;
    l.hidden_zero_point = random_one_in(&random, 2) ? 2 : 253;
    draw_sizes(&l, &random);
    draw_inputs(&l, &random);
    rvg_graph *graph = graph_of(&l, form);

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    for (int run = 0; run < (form.is_open ? 6 : 1); run++, draw_sizes(&l, &random)) {
        draw_data(&l, &random);
        execute(&l, form, program, &results);
        reference_layer(&l, &expected);
        check_near(&l, &results, &expected, 1 + states_of(&l), 2e-5);
    }
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

static void check_products_are_integer(const rvg_program *program)
{
    int products = 0;

    FOR_EACH (const struct step, step, program->executable->steps) {
        const struct primitive_desc *desc = step->primitive ? step->primitive->plan.desc : NULL;

        if (desc && (desc->kind == PRIMITIVE_MATMUL || desc->kind == PRIMITIVE_INNER_PRODUCT)) {
            ck_assert_int_eq(desc->args[MATMUL_SOURCE].memory.dtype, RVG_U8);
            ck_assert_int_eq(desc->args[MATMUL_WEIGHTS].memory.dtype, RVG_S8);
            products++;
        }
    }
    ck_assert_int_ge(products, 2);
}

TEST_SERIES(an_8_bit_layer_multiplies_bytes_and_stays_within_2_percent, KINDS)
{
    static struct layer l;
    static struct layer_results results, unrounded;
    rvg_context *context = context_with_rules(NULL);
    rvg_program *program;
    double largest = 0;

    l = (struct layer){_i, 12, 2, 64, 64};
    draw_inputs(&l, &(struct random){_i});
    reference_layer(&l, &unrounded);
    for (int64_t i = 0; i < l.steps * l.batch * l.width; i++)
        largest = fmax(largest, fabs(unrounded.outputs[0][i]));
    l.hidden_scale = DATA_SCALE;
    l.hidden_zero_point = DATA_ZERO;
    rvg_graph *graph = graph_of(&l, (struct form){.has_bytes = true});

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    check_products_are_integer(program);
    execute(&l, (struct form){.has_bytes = true}, program, &results);
    check_near(&l, &results, &unrounded, 1, 0.02 * largest);
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

#define LAYER_TEXT "x : f32[9,2,3]; w : f32[12,3]; b : f32[12]; h : f32[2,4];"

/* The weights are widened for the product with an f32 state, and that is done once. */
TEST(a_scan_holds_only_the_steps_that_differ_from_turn_to_turn)
{
    rvg_context *context = context_with_rules(NULL);
    rvg_graph *graph = graph_from_text(LAYER_TEXT "r : f8_e4m3[12,4];"
                                                  "y = GRU x w r b h activation=ReLU; out y");
    rvg_program *program;
    size_t scans = 0;

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    const rvg_program_info *info = rvg_program_query(program);

    for (const rvg_step_info *step = info->steps; step < info->steps + info->step_count; step++) {
        scans += step->scan.step_count > 0;
        ck_assert(!step->scan.step_count || (step->scan.step_count == 3 && step->scan.turns == 9));
    }
    ck_assert_uint_eq(scans, 1);
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

TEST(wrong_inputs_are_named)
{
    static const char *const cases[][2] = {
        {"y = LSTM x w r b h h", "must be [gates * width, width]"},
        {"y = GRU x r r b h", "must be [gates * width, depth]"},
        {"y = GRU x w r b h linear_before_reset=1", "one more gate"},
        {"y = GRU x w r b r", "must be [batch, width]"},
        {"y = GRU x w r b h b", "must be s32"},
        {"y = LSTM x w r b h h use_peepholes=1", "takes 7 before the lengths"},
        {"y = GRU x w r b h clip=-1.", "'clip'"},
        {"y = GRU x w r b h hidden_scale=-1.", "'hidden_scale' must be positive"},
        {"y = GRU x w r b h hidden_zero_point=128", "'hidden_scale' must be positive"},
        {"y = GRU x w r b h hidden_scale=1. hidden_zero_point=256", "from 0 to 255"},
        {"y = ScanBegin x turns=9 reverse=0 states=0", "ScanBegin"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rvg_graph *graph = graph_from_text(LAYER_TEXT "r : f32[12,4]");

        ASSERT_FAILS(graph_add_text(graph, cases[i][0]), RVG_INVALID, cases[i][1]);
        rvg_graph_destroy(graph);
    }
}
