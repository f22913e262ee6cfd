/* The one call that compiles and runs a whole graph. */
#include <graph/program.h>

#include "backend_dnnl/partition.h"
#include "base/tensor_desc.h"
#include "graph/edit.h"

/* The inputs, or the outputs. */
struct side {
    const rvg_tensor *tensors;
    size_t count;
    rvg_tensor_desc *descs; /* for each call in turn */
    void **data;
};

static rvg_status split(struct arena *arena, struct side *side)
{
    if (side->count && !side->tensors)
        return RVG_FAIL(RVG_INVALID, "rvg_graph_run: a list of tensors is null");
    RVG_TRY(NEW(arena, side->descs, side->count));
    RVG_TRY(NEW(arena, side->data, side->count));
    for (size_t i = 0; i < side->count; i++) {
        const rvg_tensor *tensor = &side->tensors[i];

        if (tensor->desc.layout == RVG_LAYOUT_ANY ||
            rvg_desc_elements(&tensor->desc) == RVG_UNKNOWN)
            return RVG_FAIL(RVG_INVALID,
                            "rvg_graph_run: a tensor with memory needs a known shape and layout");
        side->descs[i] = tensor->desc;
        side->data[i] = tensor->data;
    }
    return RVG_OK;
}

/* So that all extents share one program. */
static void leave_open(const rvg_graph *graph, struct side *in, struct side *out)
{
    for (size_t i = 0; i < in->count; i++) {
        const rvg_tensor_desc *declared = &graph->inputs.items[i]->desc;

        for (int axis = 0; axis < declared->rank; axis++)
            if (dim_is_open(declared->dims[axis]))
                in->descs[i].dims[axis] = declared->dims[axis];
    }
    for (size_t i = 0; i < out->count; i++)
        for (int axis = 0; axis < out->descs[i].rank; axis++)
            out->descs[i].dims[axis] = RVG_UNKNOWN;
}

/* Compiling has seen neither the extents, nor that a state's strides may be the program's own. */
static rvg_status check_side(const struct side *side, const rvg_port *ports)
{
    for (size_t i = 0; i < side->count; i++) {
        const rvg_tensor_desc *given = &side->tensors[i].desc, *wanted = &side->descs[i];

        if (!desc_same_shape(given, wanted))
            return RVG_FAIL(RVG_INVALID, "'%s' is %s, but was described as %s", ports[i].name,
                            rvg_desc_format(wanted).text, rvg_desc_format(given).text);
        if (!desc_has_strides(given, wanted->strides))
            return RVG_FAIL(RVG_INVALID,
                            "'%s' is part of a state, and needs the strides of its buffer",
                            ports[i].name);
    }
    return RVG_OK;
}

static rvg_status execute(const rvg_program *program, struct side *in, struct side *out)
{
    const rvg_program_info *info = rvg_program_query(program);
    int64_t extents[RVG_MAX_NAMED_DIMS];

    for (size_t i = 0; i < in->count; i++)
        in->descs[i] = in->tensors[i].desc;
    for (size_t i = 0; i < out->count; i++)
        if (desc_is_computed(info->dims, &info->outputs[i].desc))
            return RVG_FAIL(RVG_UNSUPPORTED,
                            "the program computes the shape of '%s', which only "
                            "rvg_program_execute_for_shapes can tell",
                            info->outputs[i].name);
    RVG_TRY(rvg_program_find_extents(program, in->descs, extents));
    RVG_TRY(rvg_program_port_descs(program, extents, in->descs, out->descs));
    RVG_TRY(check_side(in, info->inputs));
    RVG_TRY(check_side(out, info->outputs));
    return rvg_program_execute_at(program, extents, (const void *const *)in->data, out->data, NULL,
                                  NULL);
}

rvg_status rvg_graph_run(rvg_context *context, const rvg_graph *graph, const rvg_tensor *inputs,
                         size_t input_count, const rvg_tensor *outputs, size_t output_count)
{
    if (!context || !graph)
        return RVG_FAIL(RVG_INVALID, "rvg_graph_run: the context or the graph is null");
    if (input_count != graph->inputs.count || output_count != rvg_graph_output_count(graph))
        return RVG_FAIL(
            RVG_INVALID, "the graph has %zu inputs and %zu outputs, but was given %zu and %zu",
            graph->inputs.count, rvg_graph_output_count(graph), input_count, output_count);
    struct arena arena = arena_make(&context->allocator);
    struct side in = {inputs, input_count}, out = {outputs, output_count};
    rvg_program *program = NULL;
    rvg_status status = split(&arena, &in);

    if (status == RVG_OK)
        status = split(&arena, &out);
    if (status == RVG_OK && graph->dims.open.count)
        leave_open(graph, &in, &out);
    if (status == RVG_OK)
        status = rvg_graph_compile(context, graph, in.descs, out.descs, &program);
    if (status == RVG_OK)
        status = execute(program, &in, &out);
    rvg_program_destroy(program);
    arena_free(&arena);
    return status;
}
