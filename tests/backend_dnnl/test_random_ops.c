/* Dropout and stochastic rounding, whose draws follow from the seed and the position alone. */
#include <graph/rvgraph.h>

#include "backend_dnnl/runtime/context.h"
#include "support/random.h"
#include "support/test.h"

enum { ROWS = 131, COLUMNS = 67, COUNT = ROWS * COLUMNS, MOST_INPUTS = 4 };

/* Column-major where it is `turned`. */
static rvg_tensor_desc matrix(rvg_dtype dtype, bool turned)
{
    return (rvg_tensor_desc){
        dtype, 2, {ROWS, COLUMNS}, turned ? RVG_LAYOUT_STRIDED : RVG_LAYOUT_DENSE, {1, ROWS}};
}

static void run(const char *kind, const rvg_tensor *inputs, size_t count, rvg_tensor output,
                int threads)
{
    rvg_context *context;
    rvg_graph *graph;
    rvg_id ids[MOST_INPUTS], result;

    ASSERT_OK(rvg_context_create(&(rvg_context_options){.threads = threads}, &context));
    context->workers.wake_cycles = 0; /* so that small steps are shared */
    ASSERT_OK(rvg_graph_create(NULL, &graph));
    for (size_t i = 0; i < count; i++)
        ASSERT_OK(rvg_graph_add_input(graph, NULL, &inputs[i].desc, &ids[i]));
    ASSERT_OK(rvg_graph_add_op(
        graph, &(rvg_op_desc){kind, NULL, ids, count, .output_descs = &output.desc}, &result));
    ASSERT_OK(rvg_graph_run(context, graph, inputs, count, &output, 1));
    rvg_graph_destroy(graph);
    rvg_context_release(context);
}

static float next_draw(struct random *random)
{
    return (float)(random_bits(random) >> 40) * 0x1p-24f;
}

static const float *filled_with(float value)
{
    static float values[COUNT];

    for (int i = 0; i < COUNT; i++)
        values[i] = value;
    return values;
}

TEST_LOOP(dropout_is_the_same_for_any_threads_and_layout, 2)
{
    static float y[COUNT];
    int64_t seed = 77, offset = 5;
    float probability = 0.75f;
    struct random random = {seed};
    rvg_tensor inputs[] = {{matrix(RVG_F32, _i), (void *)filled_with(3)},
                           {RVG_DESC(RVG_S64, 1), &seed},
                           {RVG_DESC(RVG_S64, 1), &offset},
                           {RVG_DESC(RVG_F32, 1), &probability}};

    run("Dropout", inputs, 4, (rvg_tensor){matrix(RVG_F32, false), y}, 1 + 2 * _i);
    for (int64_t i = 0; i < offset; i++)
        next_draw(&random);
    for (int i = 0; i < COUNT; i++)
        ASSERT(y[i] == (next_draw(&random) >= probability ? 12 : 0), "element %d is %g", i, y[i]);
}

TEST_LOOP(stochastic_casts_are_the_same_for_any_threads_and_layout, 2)
{
    enum { BF16_ONE = 0x3f80 };
    static uint16_t y[COUNT];
    int64_t seed = -9;
    struct random random = {seed};
    rvg_tensor inputs[] = {{matrix(RVG_F32, _i), (void *)filled_with(1 + 0x1p-9f)},
                           {RVG_DESC(RVG_S64, 1), &seed}};

    run("StochasticCast", inputs, 2, (rvg_tensor){matrix(RVG_BF16, false), y}, 1 + 2 * _i);
    for (int i = 0; i < COUNT; i++)
        ASSERT(y[i] == BF16_ONE + (next_draw(&random) < 0.25f), "element %d is %#x", i, y[i]);
}
