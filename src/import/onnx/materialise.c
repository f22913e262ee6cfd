/* Adds the values to the graph that wait until an op reads them. */
#include "import/onnx/node.h"

static rvg_status add_reshape(rvg_graph *graph, const char *name, struct ints shape, rvg_id *id)
{
    rvg_op_desc op = {"StaticReshape", name, RVG_INPUTS(*id),
                      RVG_ATTRS(INTS_ATTR("shape", shape), RVG_INT("special_zero", false))};

    return rvg_graph_add_op(graph, &op, id);
}

static rvg_status add_size(struct import *import, const char *name, int64_t size, rvg_id *id)
{
    rvg_op_desc extent = {"Extent", name, NULL, 0, RVG_ATTRS(RVG_INT("dim", size))};
    rvg_data *data;

    if (rvg_dim_is_open(size))
        return rvg_graph_add_op(import->graph, &extent, id);
    RVG_TRY(arena_data(&import->arena, &size, sizeof size, &data));
    return rvg_graph_add_constant(import->graph, name, &(rvg_tensor_desc){RVG_S64}, data, id);
}

static rvg_status add_sizes(struct import *import, struct value *value)
{
    size_t count = rvg_desc_elements(&value->desc);
    rvg_id *parts, id;

    RVG_TRY(NEW(&import->arena, parts, count));
    for (size_t i = 0; i < count; i++) {
        RVG_TRY(add_size(import, value->name, value->sizes[i], &parts[i]));
        if (count > 1)
            RVG_TRY(add_reshape(import->graph, value->name, INTS(1), &parts[i]));
    }
    rvg_op_desc join = {"Concat", value->name, parts, count, RVG_ATTRS(RVG_INT("axis", 0))};
    rvg_op_desc cast = {"TypeCast", value->name,       &id,
                        1,          .output_count = 1, .output_descs = &value->desc};

    id = parts[0];
    if (count > 1)
        RVG_TRY(rvg_graph_add_op(import->graph, &join, &id));
    if (value->desc.rank != (count > 1))
        RVG_TRY(add_reshape(import->graph, value->name, DIMS(value->desc), &id));
    if (value->desc.dtype == RVG_S64) {
        value->id = id;
        return RVG_OK;
    }
    return rvg_graph_add_op(import->graph, &cast, &value->id);
}

rvg_status onnx_materialise(struct import *import, struct value *value)
{
    if (value->id != RVG_NO_ID)
        return RVG_OK;
    if (value->unmerged) { /* which the graph refuses, in its own words */
        rvg_id id = value->unmerged->id;

        RVG_TRY(add_reshape(import->graph, value->name, DIMS(value->desc), &id));
        value->id = id;
        return RVG_OK;
    }
    if (value->sizes)
        return add_sizes(import, value);
    return rvg_graph_add_constant(import->graph, value->name, &value->desc, value->data,
                                  &value->id);
}
