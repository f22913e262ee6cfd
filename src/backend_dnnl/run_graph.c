/* The one call that compiles and runs a whole graph. */
#include <graph/program.h>

#include "backend_dnnl/partition.h"

struct port_arrays {
    rvg_tensor_desc *descs;
    void **data;
};

static rvg_status split(struct arena *arena, const rvg_tensor *tensors, size_t count,
                        struct port_arrays *arrays)
{
    if (count && !tensors)
        return RVG_FAIL(RVG_INVALID, "rvg_graph_run: a list of tensors is null");
    RVG_TRY(NEW(arena, arrays->descs, count));
    RVG_TRY(NEW(arena, arrays->data, count));
    for (size_t i = 0; i < count; i++) {
        if (tensors[i].desc.layout == RVG_LAYOUT_ANY ||
            rvg_desc_elements(&tensors[i].desc) == RVG_UNKNOWN)
            return RVG_FAIL(RVG_INVALID,
                            "rvg_graph_run: a tensor with memory needs a known shape and layout");
        arrays->descs[i] = tensors[i].desc;
        arrays->data[i] = tensors[i].data;
    }
    return RVG_OK;
}

static size_t output_count_of(const rvg_graph *graph)
{
    size_t unread = 0;

    FOR_EACH (struct tensor *const, tensor, graph->tensors)
        unread += (*tensor)->producer && !(*tensor)->readers;
    return graph->ends.count ? graph->ends.count : unread;
}

rvg_status rvg_graph_run(rvg_context *context, const rvg_graph *graph, const rvg_tensor *inputs,
                         size_t input_count, const rvg_tensor *outputs, size_t output_count)
{
    if (!context || !graph)
        return RVG_FAIL(RVG_INVALID, "rvg_graph_run: the context or the graph is null");
    if (input_count != graph->inputs.count || output_count != output_count_of(graph))
        return RVG_FAIL(RVG_INVALID,
                        "the graph has %zu inputs and %zu outputs, but was given %zu and %zu",
                        graph->inputs.count, output_count_of(graph), input_count, output_count);
    struct arena arena = arena_make(&context->allocator);
    struct port_arrays in, out;
    rvg_program *program = NULL;
    rvg_status status = split(&arena, inputs, input_count, &in);

    if (status == RVG_OK)
        status = split(&arena, outputs, output_count, &out);
    if (status == RVG_OK)
        status = rvg_graph_compile(context, graph, in.descs, out.descs, &program);
    if (status == RVG_OK)
        status = rvg_program_execute(program, (const void *const *)in.data, out.data, NULL);
    rvg_program_destroy(program);
    arena_free(&arena);
    return status;
}
