// A C++ program that uses each macro of the API. test_headers.py builds and runs it.
#include <graph/rvgraph.h>

#include <cstdio>
#include <memory>
#include <vector>

// The arguments have the types that C++ programs have at hand, which braces would not narrow.
static rvg_status build(rvg_graph *graph, size_t rows, int columns, double slope)
{
    const std::vector<float> scales = {0.5f};
    rvg_id x, y;

    RVG_TRY(rvg_graph_add_input(graph, "x", &RVG_DESC(RVG_F32, rows, columns), &x));
    // Each description outlives its statement, and those after it.
    const rvg_op_desc leak = {
        .kind = "LeakyReLU", RVG_INPUTS(x), RVG_ATTRS(RVG_FLOAT("alpha", slope))};
    const rvg_op_desc turn = {
        .kind = "StaticReshape",
        RVG_INPUTS(x + 1),
        RVG_ATTRS(RVG_INTS("shape", columns, rows), RVG_INT("special_zero", false))};
    const rvg_op_desc codes = {.kind = "Quantize",
                               RVG_INPUTS(x + 2),
                               RVG_ATTRS(RVG_FLOAT_ARRAY("scales", scales.data(), scales.size()),
                                         RVG_STRING("qtype", "per_tensor")),
                               .output_descs = &RVG_DESC(RVG_S8, columns, rows)};

    for (const rvg_op_desc &op : {leak, turn, codes})
        RVG_TRY_AT(rvg_graph_add_op(graph, &op, &y), "adding %s", op.kind);
    return y == x + 3 ? RVG_OK : RVG_FAIL(RVG_INVALID, "the result is tensor %u", y);
}

static rvg_status run(const rvg_graph *graph)
{
    const rvg_context_options options = {.threads = 1};
    float x[] = {1, -4, 2, -8, 3, -12};
    int8_t y[6];
    const rvg_tensor input = {RVG_DESC(RVG_F32, 2, 3), x}, output = {RVG_DESC(RVG_S8, 3, 2), y};
    rvg_context *context;

    RVG_TRY(rvg_context_create(&options, &context));
    const std::unique_ptr<rvg_context, decltype(&rvg_context_release)> owner(context,
                                                                             rvg_context_release);

    RVG_TRY(rvg_graph_run(context, graph, &input, 1, &output, 1));
    for (int code : y)
        std::printf("%d ", code);
    return RVG_OK;
}

int main()
{
    rvg_graph *graph = nullptr;
    bool has_failed = rvg_graph_create(nullptr, &graph) || build(graph, 2, 3, 0.25) || run(graph);

    std::puts(has_failed ? rvg_last_error() : "");
    rvg_graph_destroy(graph);
    return has_failed;
}
