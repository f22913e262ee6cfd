/* Choosing the nodes that rvgraph runs, and grouping them without cycles. */
#include <string.h>

#include "onnxruntime/ep_context.h"
#include "onnxruntime/submodel.h"

/* What a node's outputs depend on. */
enum origin { FROM_CONSTANTS, FROM_SHAPES, FROM_DATA };

/* A path from a claimed node through another's to a claimed one rises a level. So the claimed nodes
 * of one level can run as one. */
struct verdict {
    const OrtNode *node;
    struct values inputs, implicit_inputs, outputs;
    enum origin origin;
    bool is_claimed;
    bool is_exported; /* something outside its group reads an output */
    size_t level;
    size_t latest_level; /* at which all its readers can still have its outputs */
};

struct survey {
    const struct provider *provider;
    const OrtGraph *graph;
    struct arena arena;
    struct nodes nodes;       /* each after its producers */
    struct verdict *verdicts; /* by the nodes' ids */
};

static struct verdict *verdict_of(const struct survey *s, const OrtNode *node)
{
    size_t id;

    return node && ORT(Node_GetId, node, &id) == RVG_OK ? &s->verdicts[id] : NULL;
}

static struct verdict *producer_of(const struct survey *s, const OrtValueInfo *value)
{
    const OrtNode *node = NULL;

    return value && ORT(ValueInfo_GetValueProducer, value, &node, NULL) == RVG_OK
               ? verdict_of(s, node)
               : NULL;
}

static enum origin origin_of(const struct survey *s, const OrtValueInfo *value)
{
    const struct verdict *producer = producer_of(s, value);

    if (producer)
        return producer->origin;
    return !value || is_constant(value) ? FROM_CONSTANTS : FROM_DATA;
}

static bool is_from_data(const struct survey *s, const struct verdict *v, const char *input)
{
    for (size_t i = 0; i < v->inputs.count; i++)
        if (strcmp(name_of(v->inputs.items[i]), input) == 0)
            return origin_of(s, v->inputs.items[i]) == FROM_DATA;
    return true;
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

enum { MADE_UP_SIZE = 32 };

/* A node alone, with a made-up size for each unknown dimension. */
struct trial {
    rvg_tensor *inputs;
    rvg_bounds *bounds;
    bool is_exact, can_try;
    bool has_open_value; /* data decides its shapes, but only as a dimension, which must be open */
};

static rvg_status make_up_input(const struct survey *s, const struct verdict *v,
                                const rvg_model *model, size_t index, struct trial *trial)
{
    rvg_tensor_desc *desc = &trial->inputs[index].desc;
    const char *name = rvg_model_input_name(model, index);
    bool decides_shapes = rvg_model_input_decides_shapes(model, index);
    int dim = rvg_model_input_value_dim(model, index);

    *desc = *rvg_model_input_desc(model, index);
    if (decides_shapes && is_from_data(s, v, name)) {
        if (dim == RVG_UNKNOWN)
            return RVG_FAIL(RVG_UNSUPPORTED, "its shapes depend on the values of '%s'", name);
        trial->bounds[dim] = (rvg_bounds){RVG_BOUNDS_GIVEN, 1, MADE_UP_SIZE};
        trial->has_open_value = true;
        desc->rank = (int)max_of(desc->rank, 0);
    } else {
        trial->can_try &= !decides_shapes && desc->rank != RVG_UNKNOWN;
    }
    trial->is_exact &= rvg_desc_elements(desc) != RVG_UNKNOWN;
    for (int axis = 0; axis < desc->rank; axis++)
        if (desc->dims[axis] == RVG_UNKNOWN)
            desc->dims[axis] = MADE_UP_SIZE;
    return RVG_OK;
}

/* Where the trial proves nothing the node is taken: a group that fails later still runs, on ONNX
 * Runtime's own kernels. */
static rvg_status try_model(struct survey *s, const struct verdict *v, const rvg_model *model)
{
    struct trial trial = {.is_exact = true, .can_try = v->origin != FROM_SHAPES};
    rvg_graph *graph;

    RVG_TRY(NEW(&s->arena, trial.inputs, rvg_model_input_count(model)));
    RVG_TRY(NEW(&s->arena, trial.bounds, rvg_model_dim_count(model)));
    for (size_t i = 0; i < rvg_model_input_count(model); i++)
        RVG_TRY(make_up_input(s, v, model, i, &trial));
    if (!trial.can_try)
        return trial.has_open_value ? RVG_FAIL(RVG_UNSUPPORTED, "its shapes depend on data")
                                    : RVG_OK;
    rvg_status status = rvg_model_graph_for_bounds(model, trial.inputs, trial.bounds, &graph);

    if (status == RVG_OK)
        status = check_partitions(s->provider->probing, graph);
    rvg_graph_destroy(graph);
    return status == RVG_INVALID && !trial.is_exact ? RVG_OK : status;
}

static rvg_status try_node(struct survey *s, struct verdict *v)
{
    struct selection selection = {s->graph, {&v->node, 1}, v->inputs, v->outputs, BORROW_WEIGHTS};
    const char *domain, *owner, *type;
    struct submodel submodel;
    rvg_model *model = NULL;

    ORT_TRY(Node_GetDomain, v->node, &domain);
    ORT_TRY(Node_GetEpName, v->node, &owner);
    ORT_TRY(Node_GetOperatorType, v->node, &type);
    if (owner && *owner)
        return RVG_FAIL(RVG_UNSUPPORTED, "%s belongs to %s", type, owner);
    if (!is_known_domain(domain) || strcmp(type, "EPContext") == 0)
        return RVG_FAIL(RVG_UNSUPPORTED, "%s belongs to %s", type, domain);
    rvg_status status = submodel_write(&selection, &submodel);

    if (status == RVG_OK)
        status = submodel_open(&submodel, type, &model);
    if (status == RVG_OK)
        status = try_model(s, v, model);
    rvg_model_close(model);
    submodel_release(&submodel);
    return status;
}

static void rise_above(const struct survey *s, struct verdict *v, struct values inputs)
{
    for (size_t i = 0; i < inputs.count; i++) {
        const struct verdict *producer = producer_of(s, inputs.items[i]);
        size_t level = producer ? producer->level + (v->is_claimed && !producer->is_claimed) : 0;

        v->level = level > v->level ? level : v->level;
    }
}

static rvg_status judge(struct survey *s, const OrtNode *node)
{
    struct verdict *v = verdict_of(s, node);
    const char *type, *name;

    *v = (struct verdict){node, .latest_level = SIZE_MAX};
    ORT_LIST(&s->arena, v->inputs, Node, Inputs, node);
    ORT_LIST(&s->arena, v->implicit_inputs, Node, ImplicitInputs, node);
    ORT_LIST(&s->arena, v->outputs, Node, Outputs, node);
    ORT_TRY(Node_GetOperatorType, node, &type);
    ORT_TRY(Node_GetName, node, &name);
    for (size_t i = 0; i < v->inputs.count; i++)
        if (origin_of(s, v->inputs.items[i]) > v->origin)
            v->origin = origin_of(s, v->inputs.items[i]);
    if (strcmp(type, "Shape") == 0 || strcmp(type, "Size") == 0)
        v->origin = FROM_SHAPES;
    rvg_status status = try_node(s, v);

    v->is_claimed = status == RVG_OK;
    if (!v->is_claimed) {
        say(s->provider->logger, ORT_LOGGING_LEVEL_INFO, "leaves '%s': %s", name, rvg_last_error());
        v->origin = FROM_DATA;
    }
    rise_above(s, v, v->inputs);
    rise_above(s, v, v->implicit_inputs);
    return status == RVG_OUT_OF_MEMORY ? status : RVG_OK;
}

static void hold_back(const struct survey *s, const struct verdict *reader, struct values inputs)
{
    for (size_t i = 0; i < inputs.count; i++) {
        struct verdict *producer = producer_of(s, inputs.items[i]);

        if (producer && reader->level < producer->latest_level)
            producer->latest_level = reader->level;
    }
}

/* Weights that are dequantised or transposed belong with the node that reads them. */
static void delay_constants(const struct survey *s)
{
    for (size_t i = s->nodes.count; i-- > 0;) {
        struct verdict *v = verdict_of(s, s->nodes.items[i]);

        if (v->origin == FROM_CONSTANTS && v->latest_level != SIZE_MAX)
            v->level = v->latest_level;
        hold_back(s, v, v->inputs);
        hold_back(s, v, v->implicit_inputs);
    }
}

static void import_into(const struct survey *s, const struct verdict *reader, struct values inputs)
{
    for (size_t i = 0; i < inputs.count; i++) {
        struct verdict *producer = producer_of(s, inputs.items[i]);

        if (producer && (!reader->is_claimed || reader->level != producer->level))
            producer->is_exported = true;
    }
}

static rvg_status find_exports(const struct survey *s)
{
    for (size_t i = 0; i < s->nodes.count; i++) {
        struct verdict *v = verdict_of(s, s->nodes.items[i]);

        import_into(s, v, v->inputs);
        import_into(s, v, v->implicit_inputs);
        for (size_t output = 0; output < v->outputs.count && !v->is_exported; output++)
            if (v->outputs.items[output])
                ORT_TRY(ValueInfo_IsGraphOutput, v->outputs.items[output], &v->is_exported);
    }
    return RVG_OK;
}

/* Constants stay inputs of the fused node; source.c tells why. */
static rvg_status hand_over(OrtEpGraphSupportInfo *support, struct nodes group)
{
    OrtNodeFusionOptions options = {PLUGIN_API_VERSION, .drop_constant_initializers = false};

    return from_ort(ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, group.items,
                                                                       group.count, &options));
}

/* A level that only works out shapes or constants, or that nothing reads, is not worth a program.
 */
static rvg_status hand_over_levels(struct survey *s, OrtEpGraphSupportInfo *support)
{
    struct level {
        struct nodes nodes;
        bool has_data, has_outputs;
    } *levels;

    RVG_TRY(NEW(&s->arena, levels, s->nodes.count));
    for (size_t i = 0; i < s->nodes.count; i++) {
        const struct verdict *v = verdict_of(s, s->nodes.items[i]);
        struct nodes *nodes = &levels[v->level].nodes;

        if (!v->is_claimed)
            continue;
        RVG_TRY(PUSH(&s->arena, *nodes, v->node));
        levels[v->level].has_data |= v->origin == FROM_DATA;
        levels[v->level].has_outputs |= v->is_exported;
    }
    for (size_t i = 0; i < s->nodes.count; i++)
        if (levels[i].has_data && levels[i].has_outputs)
            RVG_TRY(hand_over(support, levels[i].nodes));
    return RVG_OK;
}

static rvg_status survey_graph(struct survey *s, OrtEpGraphSupportInfo *support)
{
    size_t id, ids = 0;

    ORT_LIST(&s->arena, s->nodes, Graph, Nodes, s->graph);
    for (size_t i = 0; i < s->nodes.count; i++) {
        ORT_TRY(Node_GetId, s->nodes.items[i], &id);
        ids = id >= ids ? id + 1 : ids;
    }
    RVG_TRY(NEW(&s->arena, s->verdicts, ids));
    for (size_t i = 0; i < s->nodes.count; i++) {
        RVG_TRY(judge(s, s->nodes.items[i]));
        if (is_our_context_node(s->nodes.items[i]))
            RVG_TRY(hand_over(support, (struct nodes){&s->nodes.items[i], 1}));
    }
    delay_constants(s);
    RVG_TRY(find_exports(s));
    return hand_over_levels(s, support);
}

rvg_status claim_nodes(const struct provider *provider, const OrtGraph *graph,
                       OrtEpGraphSupportInfo *support)
{
    struct survey s = {provider, graph};
    const OrtNode *parent;

    ORT_TRY(Graph_GetParentNode, graph, &parent);
    if (parent) /* the body of a loop may have new shapes on every turn */
        return RVG_OK;
    rvg_status status = survey_graph(&s, support);

    arena_free(&s.arena);
    return status;
}
