/* Recurrent layers against a reference in f64. Each port ends at a guard page, and the scratchpad
 * starts as NaN. */
#include <math.h>
#include <stdlib.h>

#include "support/graph_text.h"
#include "support/guarded.h"
#include "support/random.h"

enum { MAX_STEPS = 7, MAX_BATCH = 8, MAX_WIDTH = 40, DEPTH = 3, MAX_GATES = 4 };
enum kind { RNN, GRU, LSTM, KINDS };

struct layer {
    enum kind kind;
    int64_t steps, batch, width;
    bool is_open, is_reversed, has_lengths;
    bool is_variant; /* linear_before_reset, or use_peepholes */
    bool has_state;  /* the states are those of the program */
    float weights[MAX_GATES * MAX_WIDTH * DEPTH], recurrent[MAX_GATES * MAX_WIDTH * MAX_WIDTH];
    float bias[MAX_GATES * MAX_WIDTH], peepholes[3 * MAX_WIDTH];
};

static int64_t gates_of(const struct layer *l)
{
    return (int64_t[]){1, 3, 4}[l->kind];
}

static size_t states_of(const struct layer *l)
{
    return 1 + (l->kind == LSTM);
}

static double dot(const float *row, const double *vector, int64_t count)
{
    double sum = 0;

    for (int64_t i = 0; i < count; i++)
        sum += row[i] * vector[i];
    return sum;
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double input_sum(const struct layer *l, const double *x, int64_t row)
{
    return dot(l->weights + row * DEPTH, x, DEPTH) + l->bias[row];
}

static double hidden_sum(const struct layer *l, const double *hidden, int64_t row)
{
    return dot(l->recurrent + row * l->width, hidden, l->width);
}

static void reference_step(const struct layer *l, const double *x, double *hidden, double *cell)
{
    double sums[MAX_GATES * MAX_WIDTH] = {0}, reset[MAX_WIDTH] = {0}, late[MAX_WIDTH] = {0};
    int64_t w = l->width;

    for (int64_t row = 0; row < gates_of(l) * w; row++)
        sums[row] = input_sum(l, x, row) + hidden_sum(l, hidden, row);
    for (int64_t i = 0; l->kind == GRU && i < w; i++)
        reset[i] = sigmoid(sums[w + i]) * hidden[i];
    for (int64_t i = 0; l->kind == GRU && i < w; i++)
        late[i] = l->is_variant ? sigmoid(sums[w + i]) *
                                      (hidden_sum(l, hidden, 2 * w + i) + l->bias[3 * w + i])
                                : hidden_sum(l, reset, 2 * w + i);
    for (int64_t i = 0; i < w; i++) {
        double first = sigmoid(sums[i]), peeps = l->is_variant;

        if (l->kind == RNN) {
            hidden[i] = tanh(sums[i]);
        } else if (l->kind == GRU) {
            hidden[i] =
                first * hidden[i] + (1 - first) * tanh(input_sum(l, x, 2 * w + i) + late[i]);
        } else {
            cell[i] =
                sigmoid(sums[2 * w + i] + peeps * l->peepholes[2 * w + i] * cell[i]) * cell[i] +
                sigmoid(sums[i] + peeps * l->peepholes[i] * cell[i]) * tanh(sums[3 * w + i]);
            hidden[i] =
                sigmoid(sums[w + i] + peeps * l->peepholes[w + i] * cell[i]) * tanh(cell[i]);
        }
    }
}

static rvg_id add_input(rvg_graph *graph, rvg_tensor_desc desc)
{
    rvg_id id;

    ASSERT_OK(rvg_graph_add_input(graph, NULL, &desc, &id));
    return id;
}

static rvg_id add_constant(rvg_graph *graph, rvg_tensor_desc desc, const float *values)
{
    rvg_data *data;
    rvg_id id;

    ASSERT_OK(rvg_data_create(NULL, values, rvg_desc_bytes(&desc), &data));
    ASSERT_OK(rvg_graph_add_constant(graph, NULL, &desc, data, &id));
    rvg_data_release(data);
    return id;
}

/* Its inputs are x, the states and the lengths; its outputs are y and the states. */
static rvg_graph *graph_of(const struct layer *l)
{
    int64_t steps = l->steps, batch = l->batch, rows = gates_of(l) * l->width;
    int64_t biases = rows + (l->kind == GRU && l->is_variant) * l->width;
    rvg_attr attrs[] = {
        RVG_INT("reverse", l->is_reversed),
        RVG_INT(l->kind == GRU ? "linear_before_reset" : "use_peepholes", l->is_variant)};
    rvg_graph *graph = graph_from_text("");
    rvg_id inputs[8], outputs[3];
    size_t count = 0;

    if (l->is_open) {
        ASSERT_OK(rvg_dims_add(rvg_graph_dims(graph), "steps", 0, MAX_STEPS, &steps));
        ASSERT_OK(rvg_dims_add(rvg_graph_dims(graph), "batch", 0, MAX_BATCH, &batch));
    }
    inputs[count++] = add_input(graph, (rvg_tensor_desc){RVG_F32, 3, {steps, batch, DEPTH}});
    inputs[count++] = add_constant(graph, (rvg_tensor_desc){RVG_F32, 2, {rows, DEPTH}}, l->weights);
    inputs[count++] =
        add_constant(graph, (rvg_tensor_desc){RVG_F32, 2, {rows, l->width}}, l->recurrent);
    inputs[count++] = add_constant(graph, (rvg_tensor_desc){RVG_F32, 1, {biases}}, l->bias);
    for (size_t i = 0; i < states_of(l); i++)
        inputs[count++] = add_input(graph, (rvg_tensor_desc){RVG_F32, 2, {batch, l->width}});
    if (l->kind == LSTM && l->is_variant)
        inputs[count++] =
            add_constant(graph, (rvg_tensor_desc){RVG_F32, 1, {3 * l->width}}, l->peepholes);
    if (l->has_lengths)
        inputs[count++] = add_input(graph, (rvg_tensor_desc){RVG_S32, 1, {batch}});
    rvg_op_desc op = {(const char *[]){"RNN", "GRU", "LSTM"}[l->kind],
                      NULL,
                      inputs,
                      count,
                      attrs,
                      l->kind == RNN ? 1 : 2,
                      1 + states_of(l)};

    ASSERT_OK(rvg_graph_add_op(graph, &op, outputs));
    for (size_t i = 0; i < op.output_count; i++)
        ASSERT_OK(rvg_graph_add_output(graph, (const char *[]){"y", "h", "c"}[i], outputs[i]));
    for (size_t i = 0; l->has_state && i < states_of(l); i++)
        ASSERT_OK(rvg_graph_add_state(graph, 1 + i, inputs[4 + i]));
    return graph;
}

struct values {
    float x[MAX_STEPS * MAX_BATCH * DEPTH], states[2][MAX_BATCH * MAX_WIDTH];
    int32_t lengths[MAX_BATCH];
};

static void check_near(float value, double expected, const char *what)
{
    ASSERT(fabs(value - expected) < 2e-5, "%s has %g, not %g", what, value, expected);
}

static void check_sequence(const struct layer *l, const struct values *given, int64_t entry,
                           void *const *outputs)
{
    double states[2][MAX_WIDTH] = {0}, x[DEPTH];

    for (int64_t i = 0; i < 2 * l->width; i++)
        states[i % 2][i / 2] = given->states[i % 2][entry * l->width + i / 2];
    for (int64_t turn = 0; turn < l->steps; turn++) {
        int64_t time = l->is_reversed ? l->steps - 1 - turn : turn, row = time * l->batch + entry;
        bool is_live = !l->has_lengths || time < given->lengths[entry];

        for (int i = 0; i < DEPTH; i++)
            x[i] = given->x[row * DEPTH + i];
        if (is_live)
            reference_step(l, x, states[0], states[1]);
        for (int64_t i = 0; i < l->width; i++)
            check_near(((float *)outputs[0])[row * l->width + i], is_live ? states[0][i] : 0, "y");
    }
    for (size_t state = 0; state < states_of(l); state++)
        for (int64_t i = 0; i < l->width; i++)
            check_near(((float *)outputs[1 + state])[entry * l->width + i], states[state][i],
                       "a state");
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

static void run_and_check(const struct layer *l, const rvg_program *program, struct random *random)
{
    const rvg_program_info *info = rvg_program_query(program);
    size_t state_bytes = l->batch * l->width * sizeof(float);
    size_t x_bytes = l->steps * l->batch * DEPTH * sizeof(float),
           length_bytes = l->batch * sizeof(int32_t);
    struct values given;

    random_fill(random, given.x, sizeof given.x / sizeof(float));
    for (int i = 0; i < 2; i++)
        random_fill(random, given.states[i], sizeof given.states[i] / sizeof(float));
    for (int i = 0; i < MAX_BATCH; i++)
        given.lengths[i] = (int32_t)random_between(random, 0, l->steps);
    void *inputs[4] = {guarded_copy(given.x, x_bytes, x_bytes)};
    void *outputs[3] = {guarded_copy(NULL, 0, l->steps * state_bytes)};

    for (size_t i = 1; i <= states_of(l); i++) {
        inputs[i] =
            guarded_copy(given.states[i - 1], state_bytes,
                         l->has_state ? rvg_desc_bytes(&info->inputs[i].desc) : state_bytes);
        outputs[i] = l->has_state ? inputs[i] : guarded_copy(NULL, 0, state_bytes);
    }
    inputs[1 + states_of(l)] = guarded_copy(given.lengths, length_bytes, length_bytes);
    ASSERT_OK(rvg_program_execute_at(program, (int64_t[]){l->steps, l->batch},
                                     (const void *const *)inputs, outputs,
                                     guarded_copy(NULL, 0, info->scratchpad_bytes), NULL));
    for (int64_t entry = 0; entry < l->batch; entry++)
        check_sequence(l, &given, entry, outputs);
    while (guarded.count--)
        guarded_free(guarded.memory[guarded.count], guarded.bytes[guarded.count]);
    guarded.count = 0;
}

static void draw_sizes(struct layer *l, struct random *random)
{
    l->steps = random_between(random, 0, MAX_STEPS);
    l->batch = random_one_in(random, 3) ? 1 : random_between(random, 0, MAX_BATCH);
}

#ifdef __riscv
enum { LAYERS = 12 };
#else
enum { LAYERS = 240 };
#endif

TEST_SERIES(random_layers_agree_with_the_reference, LAYERS)
{
    struct random random = {_i};
    static struct layer l;
    rvg_context *context = context_with_threads(NULL, 1 + 2 * random_one_in(&random, 3));
    rvg_program *program;

    l = (struct layer){_i % KINDS, .width = random_between(&random, 1, MAX_WIDTH),
                       .is_open = _i / KINDS % 2};
    l.is_variant = _i / KINDS / 2 % 2;
    l.is_reversed = random_one_in(&random, 2);
    l.has_lengths = random_one_in(&random, 3);
    l.has_state = random_one_in(&random, 2);
    draw_sizes(&l, &random);
    random_fill(&random, l.weights, sizeof l.weights / sizeof(float));
    random_fill(&random, l.bias, sizeof l.bias / sizeof(float));
    random_fill(&random, l.peepholes, sizeof l.peepholes / sizeof(float));
    for (size_t i = 0; i < sizeof l.recurrent / sizeof(float); i++)
        l.recurrent[i] = random_float(&random, -0.2f, 0.2f);
    rvg_graph *graph = graph_of(&l);

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    for (int run = 0; run < (l.is_open ? 6 : 1); run++, draw_sizes(&l, &random))
        run_and_check(&l, program, &random);
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

#define LAYER_INPUTS "x : f32[9,2,3]; w : f32[12,3]; b : f32[12]; h : f32[2,4];"

/* The weights are widened for the product with an f32 state, and that is done once. */
TEST(a_scan_holds_only_the_steps_that_differ_from_turn_to_turn)
{
    rvg_context *context = context_with_rules(NULL);
    rvg_graph *graph = graph_from_text(LAYER_INPUTS "r : f8_e4m3[12,4];"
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
        {"y = ScanBegin x turns=9 reverse=0 states=0", "ScanBegin"},
    };

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        rvg_graph *graph = graph_from_text(LAYER_INPUTS "r : f32[12,4]");

        ASSERT_FAILS(graph_add_text(graph, cases[i][0]), RVG_INVALID, cases[i][1]);
        rvg_graph_destroy(graph);
    }
}
