/* Whether rvgraph can run some nodes. The importer decides: they become a model of their own, with
 * a made-up size for each unknown dimension. */
#include <string.h>

#include "onnxruntime/submodel.h"
#include "onnxruntime/verdict.h"

enum { MADE_UP_SIZE = 32 };

struct trial {
    const struct choice *choice;
    struct arena arena;
    struct selection selection;
    bool has_subgraphs;
    rvg_tensor *inputs;
    rvg_bounds *bounds;
    bool is_exact, can_try;
    bool has_open_value; /* data decides its shapes, but only as a dimension, which must be open */
};

static rvg_status select_outputs(struct trial *t, const struct verdict *v)
{
    FOR_EACH (const OrtValueInfo *, output, v->outputs) {
        bool is_models = false;

        if (*output)
            ORT_TRY(ValueInfo_IsGraphOutput, *output, &is_models);
        if (*output && (is_models || can_be_port(*output)))
            RVG_TRY(PUSH(&t->arena, t->selection.outputs, *output));
    }
    return RVG_OK;
}

static rvg_status select_node(struct trial *t, const struct verdict *v)
{
    const char *owner;

    ORT_TRY(Node_GetEpName, v->node, &owner);
    if (owner && *owner)
        return RVG_FAIL(RVG_UNSUPPORTED, "%s belongs to %s", v->type, owner);
    if (strcmp(v->type, "EPContext") == 0)
        return RVG_FAIL(RVG_UNSUPPORTED, "it is compiled already");
    t->can_try &= v->origin != FROM_SHAPES;
    t->has_subgraphs |= v->has_subgraphs;
    RVG_TRY(PUSH(&t->arena, t->selection.nodes, v->node));
    FOR_EACH (const OrtValueInfo *, input, v->inputs) {
        const struct verdict *producer = producer_of(t->choice, *input);

        if (!producer || producer->bundle != v->bundle)
            RVG_TRY(PUSH(&t->arena, t->selection.inputs, *input));
    }
    return select_outputs(t, v);
}

/* A group is compiled for each value of such an input. That suits a flag, but not a list of sizes.
 */
static rvg_status make_up_value(struct trial *t, const rvg_model *model, size_t index)
{
    static const bool flag = true;
    const char *name = rvg_model_input_name(model, index);
    const OrtValueInfo *value = t->selection.inputs.items[place_among(t->selection.inputs, name)];
    int dim = rvg_model_input_value_dim(model, index);
    rvg_tensor *input = &t->inputs[index];

    if (origin_of(t->choice, value) != FROM_DATA) {
        t->can_try = false;
    } else if (dim != RVG_UNKNOWN) {
        t->bounds[dim] = (rvg_bounds){RVG_BOUNDS_GIVEN, 1, MADE_UP_SIZE};
        t->has_open_value = true;
        input->desc.rank = (int)max_of(input->desc.rank, 0);
    } else if (!t->has_subgraphs || input->desc.dtype != RVG_BOOLEAN) {
        return RVG_FAIL(RVG_UNSUPPORTED, "its shapes depend on the values of '%s'", name);
    } else if (!producer_of(t->choice, value) && rvg_desc_elements(&input->desc) == 1) {
        input->data = (void *)&flag;
    }
    return RVG_OK;
}

/* A scalar cannot be told from a tensor of unknown rank, and control flow is full of scalars. */
static rvg_status make_up_input(struct trial *t, const rvg_model *model, size_t index)
{
    rvg_tensor_desc *desc = &t->inputs[index].desc;

    *desc = *rvg_model_input_desc(model, index);
    if (t->has_subgraphs && desc->rank == RVG_UNKNOWN)
        desc->rank = 0;
    if (rvg_model_input_decides_shapes(model, index))
        RVG_TRY(make_up_value(t, model, index));
    t->can_try &= desc->rank != RVG_UNKNOWN;
    t->is_exact &= rvg_desc_elements(desc) != RVG_UNKNOWN;
    for (int axis = 0; axis < desc->rank; axis++)
        if (desc->dims[axis] == RVG_UNKNOWN)
            desc->dims[axis] = MADE_UP_SIZE;
    return RVG_OK;
}

static rvg_status check_partitions(rvg_context *context, const rvg_graph *graph)
{
    rvg_partitions *partitions;
    rvg_status status = RVG_OK;

    RVG_TRY(rvg_graph_partition(context, graph, &partitions));
    for (size_t i = 0; i < rvg_partitions_count(partitions); i++)
        if (!rvg_partitions_get(partitions, i)->supported)
            status = RVG_FAIL(RVG_UNSUPPORTED, "%s", rvg_partitions_get(partitions, i)->reason);
    rvg_partitions_destroy(partitions);
    return status;
}

/* Where the trial proves nothing the nodes are taken: a group that fails later still runs, on ONNX
 * Runtime's own kernels. */
static rvg_status try_model(struct trial *t, const rvg_model *model)
{
    rvg_graph *graph;

    RVG_TRY(NEW(&t->arena, t->inputs, rvg_model_input_count(model)));
    RVG_TRY(NEW(&t->arena, t->bounds, rvg_model_dim_count(model)));
    for (size_t i = 0; i < rvg_model_input_count(model); i++)
        RVG_TRY(make_up_input(t, model, i));
    if (!t->can_try)
        return t->has_open_value && !t->has_subgraphs
                   ? RVG_FAIL(RVG_UNSUPPORTED, "its shapes depend on data")
                   : RVG_OK;
    rvg_status status = rvg_model_graph_for_bounds(model, t->inputs, t->bounds, &graph);

    if (status == RVG_OK)
        status = check_partitions(t->choice->provider->probing, graph);
    rvg_graph_destroy(graph);
    return status == RVG_INVALID && !t->is_exact ? RVG_OK : status;
}

rvg_status try_bundle(const struct choice *c, const struct verdict *first)
{
    struct trial t = {c, .selection = {c->graph}, .is_exact = true, .can_try = true};
    struct submodel submodel = {0};
    rvg_model *model = NULL;
    rvg_status status = select_node(&t, first);

    for (const struct verdict *v = first->next; v && status == RVG_OK; v = v->next)
        status = select_node(&t, v);
    if (status == RVG_OK)
        status = submodel_write(&t.selection, &submodel);
    if (status == RVG_OK)
        status = submodel_open(&submodel, first->type, &model);
    if (status == RVG_OK)
        status = try_model(&t, model);
    rvg_model_close(model);
    submodel_release(&submodel);
    arena_free(&t.arena);
    return status;
}
