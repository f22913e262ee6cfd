/* An ONNX file as a model, and its graph. */
#include "import/onnx/node.h"

static rvg_status add_input(struct import *import, const struct symbol *symbol,
                            const rvg_tensor_desc *desc, const void *values)
{
    struct value *value = arena_allocate(&import->arena, 1, sizeof *value);

    if (!value)
        return RVG_OUT_OF_MEMORY;
    if (desc->rank == RVG_UNKNOWN)
        return RVG_FAIL(RVG_UNSUPPORTED,
                        "input '%s': the model does not declare its rank; give its shape",
                        symbol->name);
    *value = (struct value){symbol->name, *desc};
    import->values[symbol->index] = value;
    RVG_TRY(rvg_graph_add_input(import->graph, symbol->name, desc, &value->id));
    if (!values || !symbol->decides_shapes)
        return RVG_OK;
    if (desc->layout == RVG_LAYOUT_STRIDED || rvg_desc_elements(desc) == RVG_UNKNOWN)
        return RVG_FAIL(RVG_INVALID,
                        "input '%s': values that decide shapes must be dense, and of known shape",
                        symbol->name);
    value->id = RVG_NO_ID;
    return arena_data(&import->arena, values, rvg_desc_bytes(desc), &value->data);
}

/* Makes an input the named dimension that its value is. */
static rvg_status take_as_dim(struct import *import, struct value *value, int64_t dim)
{
    int32_t narrow = (int32_t)dim;

    value->id = RVG_NO_ID;
    value->data = NULL;
    if (rvg_dim_is_open(dim))
        return ALLOCATED(value->sizes = arena_copy(&import->arena, &dim, 1, sizeof dim));
    return arena_data(&import->arena, value->desc.dtype == RVG_S32 ? (void *)&narrow : &dim,
                      rvg_desc_bytes(&value->desc), &value->data);
}

static rvg_status take_value_dims(struct import *import, const rvg_model *declared)
{
    const struct model_input *inputs = declared->inputs;

    for (size_t i = 0; i < declared->input_count; i++) {
        int64_t dim = inputs[i].value_dim == RVG_UNKNOWN
                          ? RVG_UNKNOWN
                          : import->relations->model_dims[inputs[i].value_dim];

        if (dim != RVG_UNKNOWN)
            RVG_TRY(take_as_dim(import, import->values[inputs[i].id], dim));
    }
    return RVG_OK;
}

static rvg_status add_symbols(struct import *import, const rvg_model *declared,
                              const rvg_tensor *inputs)
{
    const struct onnx_model *model = import->model;

    import->values = arena_allocate(&import->arena, model->symbol_count, sizeof *import->values);
    if (!import->values)
        return RVG_OUT_OF_MEMORY;
    for (size_t i = 0; i < model->symbol_count; i++) {
        const struct symbol *symbol = model->symbols[i];

        import->values[i] = NULL;
        if (!symbol->data)
            continue;
        if (!(import->values[i] = arena_allocate(&import->arena, 1, sizeof(struct value))))
            return RVG_OUT_OF_MEMORY;
        *import->values[i] = (struct value){symbol->name, *symbol->desc, symbol->data, RVG_NO_ID,
                                            .emulated = symbol->emulated};
    }
    for (size_t i = 0; i < declared->input_count; i++)
        RVG_TRY(add_input(import, model->symbols[declared->inputs[i].id], &inputs[i].desc,
                          inputs[i].data));
    return RVG_OK;
}

static rvg_status build(struct import *import, const rvg_model *declared, const rvg_tensor *inputs)
{
    const struct scheduled_graph *graph = &import->model->graph;

    RVG_TRY(rvg_graph_create(&import->arena.allocator, &import->folded));
    RVG_TRY(add_symbols(import, declared, inputs));
    RVG_TRY(take_value_dims(import, declared));
    RVG_TRY(onnx_import_nodes(import, graph));
    for (size_t i = 0; i < graph->output_count; i++) {
        struct value *value = import->values[graph->outputs[i]->index];

        RVG_TRY_AT(onnx_check_tensor(value), "output %zu", i);
        RVG_TRY(onnx_materialise(import, value));
        RVG_TRY(rvg_graph_add_output(import->graph, declared->output_names[i], value->id));
    }
    return RVG_OK;
}

static rvg_status build_graph(const rvg_model *model, const rvg_tensor *inputs, rvg_graph *graph,
                              struct relations *relations)
{
    struct import import = {model->content, {model->arena.allocator}, graph, relations};
    rvg_status status = build(&import, model, inputs);

    rvg_graph_destroy(import.folded);
    arena_free(&import.arena);
    return status;
}

static struct model_input port_of(const struct symbol *symbol, const Onnx__ValueInfoProto *input,
                                  const rvg_tensor_desc *desc)
{
    struct model_input port = {symbol->name, desc, symbol->decides_shapes, .id = symbol->index};

    for (int axis = 0; axis < desc->rank; axis++)
        port.axis_names[axis] = onnx_axis_name(input, axis);
    return port;
}

/* One that could not be an input, as for its type, is only a constant. */
static rvg_status list_defaults(rvg_model *model, const struct onnx_model *onnx)
{
    rvg_tensor_desc *desc;

    RVG_TRY(NEW(&model->arena, model->defaults, onnx->defaults.count));
    RVG_TRY(NEW(&model->arena, desc, onnx->defaults.count));
    FOR_EACH (const struct default_input, input, onnx->defaults)
        if (onnx_describe_input(input->declaration, desc) == RVG_OK)
            model->defaults[model->default_count++] =
                port_of(input->symbol, input->declaration, desc++);
    return RVG_OK;
}

static rvg_status list_ports(rvg_model *model, const struct scheduled_graph *graph)
{
    RVG_TRY(NEW(&model->arena, model->inputs, graph->input_count));
    RVG_TRY(NEW(&model->arena, model->output_names, graph->output_count));
    for (size_t i = 0; i < graph->input_count; i++)
        model->inputs[i] =
            port_of(graph->inputs[i], graph->inputs[i]->input, graph->inputs[i]->desc);
    for (size_t i = 0; i < graph->output_count; i++)
        model->output_names[i] = graph->proto->output[i]->name;
    model->input_count = graph->input_count;
    model->output_count = graph->output_count;
    return RVG_OK;
}

rvg_status read_onnx_model(rvg_model *model, struct file_bytes file)
{
    struct onnx_model *onnx;

    RVG_TRY(NEW(&model->arena, onnx, 1));
    *onnx = (struct onnx_model){&model->arena, model->path, model->external};
    RVG_TRY(onnx_parse_file(onnx, file));
    RVG_TRY(onnx_list_data_files(onnx));
    RVG_TRY(onnx_schedule(onnx));
    RVG_TRY(onnx_find_operators(onnx));
    RVG_TRY(onnx_decode_symbols(onnx));
    onnx_find_shape_inputs(onnx);
    RVG_TRY(list_ports(model, &onnx->graph));
    RVG_TRY(list_defaults(model, onnx));
    model->data_files = onnx->data_files;
    model->content = onnx;
    model->build = build_graph;
    return RVG_OK;
}
