/* Appends rows to a cache and sums all the rows so far, with one program for every length. */
#include <graph/rvgraph.h>
#include <stdio.h>

enum { WIDTH = 4, MOST_PAST = 1000, MOST_ROWS = 24 };

static rvg_status build(rvg_graph *graph)
{
    rvg_dims *dims = rvg_graph_dims(graph);
    int64_t past, length;
    rvg_id cache, rows, longer, sum;

    RVG_TRY(rvg_dims_add(dims, "past", 0, MOST_PAST, &past));
    RVG_TRY(rvg_dims_add(dims, "length", 1, MOST_ROWS, &length));
    RVG_TRY(rvg_graph_add_input(graph, "cache", &RVG_DESC(RVG_F32, past, WIDTH), &cache));
    RVG_TRY(rvg_graph_add_input(graph, "rows", &RVG_DESC(RVG_F32, length, WIDTH), &rows));
    RVG_TRY(rvg_graph_add_op(
        graph, &(rvg_op_desc){"Concat", RVG_INPUTS(cache, rows), RVG_ATTRS(RVG_INT("axis", 0))},
        &longer));
    RVG_TRY(rvg_graph_add_op(
        graph, &(rvg_op_desc){"ReduceSum", RVG_INPUTS(longer), RVG_ATTRS(RVG_INTS("axes", 0))},
        &sum));
    RVG_TRY(rvg_graph_add_output(graph, "longer", longer));
    RVG_TRY(rvg_graph_add_output(graph, "sum", sum));
    return rvg_graph_add_state(graph, 0, cache);
}

static rvg_status run(const rvg_program *program)
{
    static float cache[MOST_PAST + MOST_ROWS][WIDTH];
    const float rows[][WIDTH] = {{1, 2, 3, 4}, {10, 20, 30, 40}, {100, 200, 300, 400}};
    float sum[WIDTH];
    const void *inputs[] = {cache, rows};
    void *outputs[] = {cache, sum};

    for (int64_t past = 0, length = 3; length > 0; past += length--) {
        RVG_TRY(rvg_program_execute_at(program, (int64_t[]){past, length}, inputs, outputs, NULL,
                                       NULL));
        printf("%d rows: %g %g %g %g\n", (int)(past + length), sum[0], sum[1], sum[2], sum[3]);
    }
    return RVG_OK;
}

int main(void)
{
    rvg_context *context = NULL;
    rvg_graph *graph = NULL;
    rvg_program *program = NULL;
    bool failed = rvg_context_create(NULL, &context) != RVG_OK ||
                  rvg_graph_create(NULL, &graph) != RVG_OK || build(graph) != RVG_OK ||
                  rvg_graph_compile(context, graph, NULL, NULL, &program) != RVG_OK ||
                  run(program) != RVG_OK;

    if (failed)
        fprintf(stderr, "%s\n", rvg_last_error());
    rvg_program_destroy(program);
    rvg_graph_destroy(graph);
    rvg_context_release(context);
    return failed;
}
