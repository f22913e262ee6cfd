/* Choosing the nodes that rvgraph runs, and grouping them without cycles. */
#include <string.h>

#include "onnxruntime/ep_context.h"
#include "onnxruntime/verdict.h"

static void find_origin(const struct choice *c, struct verdict *v)
{
    v->origin = v->is_claimed ? FROM_CONSTANTS : FROM_DATA;
    FOR_EACH (const OrtValueInfo *, input, v->inputs)
        v->origin = max_of(v->origin, origin_of(c, *input));
    if (v->is_claimed && (strcmp(v->type, "Shape") == 0 || strcmp(v->type, "Size") == 0))
        v->origin = FROM_SHAPES;
}

/* It begins as claimed, so that the first node of a bundle can tell where the others' inputs come
 * from. */
static rvg_status add_verdict(struct choice *c, const OrtNode *node)
{
    struct values implicit;
    size_t id, subgraphs;

    ORT_TRY(Node_GetId, node, &id);
    struct verdict *v = &c->by_id[id];

    *v = (struct verdict){node, c->all.count, .is_claimed = true, .bundle = v,
                          .latest_level = SIZE_MAX};
    ORT_TRY(Node_GetOperatorType, node, &v->type);
    ORT_TRY(Node_GetNumSubgraphs, node, &subgraphs);
    ORT_LIST(&c->arena, v->inputs, Node, Inputs, node);
    ORT_LIST(&c->arena, implicit, Node, ImplicitInputs, node);
    ORT_LIST(&c->arena, v->outputs, Node, Outputs, node);
    FOR_EACH (const OrtValueInfo *, input, implicit)
        RVG_TRY(PUSH(&c->arena, v->inputs, *input));
    v->has_subgraphs = subgraphs > 0;
    find_origin(c, v);
    return PUSH(&c->arena, c->all, v);
}

static rvg_status list_nodes(struct choice *c)
{
    struct nodes nodes;
    size_t id, ids = 0;

    ORT_LIST(&c->arena, nodes, Graph, Nodes, c->graph);
    FOR_EACH (const OrtNode *, node, nodes) {
        ORT_TRY(Node_GetId, *node, &id);
        ids = id >= ids ? id + 1 : ids;
    }
    RVG_TRY(NEW(&c->arena, c->by_id, ids));
    FOR_EACH (const OrtNode *, node, nodes)
        RVG_TRY(add_verdict(c, *node));
    return RVG_OK;
}

/* While bundles are formed, `bundle` leads step by step to the first node. */
static struct verdict *first_of(struct verdict *v)
{
    while (v->bundle != v)
        v = v->bundle = v->bundle->bundle;
    return v;
}

static void join_bundles(struct verdict *a, struct verdict *b)
{
    a = first_of(a);
    b = first_of(b);
    a->bundle = b->bundle = a->place < b->place ? a : b;
}

static void form_bundles(const struct choice *c)
{
    FOR_EACH (struct verdict *, v, c->all)
        FOR_EACH (const OrtValueInfo *, input, (*v)->inputs) {
            struct verdict *producer = producer_of(c, *input);

            if (producer && !can_be_port(*input))
                join_bundles(producer, *v);
        }
    for (size_t i = c->all.count; i-- > 0;) {
        struct verdict *v = c->all.items[i], *first = v->bundle = first_of(v);

        if (v != first) {
            v->next = first->next;
            first->next = v;
        }
    }
}

static void leave_bundle(const struct choice *c, struct verdict *first, const char *reason)
{
    for (struct verdict *v = first; v; v = v->next) {
        const char *name;

        v->is_claimed = false;
        v->origin = FROM_DATA;
        if (ORT(Node_GetName, v->node, &name) == RVG_OK)
            say(c->provider->logger, ORT_LOGGING_LEVEL_INFO, "leaves '%s': %s", name, reason);
    }
}

static rvg_status try_bundles(const struct choice *c)
{
    FOR_EACH (struct verdict *, each, c->all) {
        struct verdict *v = *each;

        find_origin(c, v);
        rvg_status status = v->bundle == v ? try_bundle(c, v) : RVG_OK;

        if (status == RVG_OUT_OF_MEMORY)
            return status;
        if (status != RVG_OK)
            leave_bundle(c, v, rvg_last_error());
    }
    return RVG_OK;
}

static void rise_above_producers(const struct choice *c, struct verdict *v)
{
    v->level = 0;
    FOR_EACH (const OrtValueInfo *, input, v->inputs) {
        const struct verdict *producer = producer_of(c, *input);
        size_t level = producer ? producer->level + (v->is_claimed && !producer->is_claimed) : 0;

        v->level = level > v->level ? level : v->level;
    }
}

/* Leaving a bundle may raise the levels after it, and so part another. */
static void assign_levels(const struct choice *c)
{
    for (bool has_left = true; has_left;) {
        has_left = false;
        FOR_EACH (struct verdict *, v, c->all)
            rise_above_producers(c, *v);
        FOR_EACH (struct verdict *, v, c->all)
            if ((*v)->is_claimed && (*v)->level != (*v)->bundle->level) {
                leave_bundle(c, (*v)->bundle, "its values would pass between groups");
                has_left = true;
            }
    }
}

/* Weights that are dequantised or transposed belong with the node that reads them. So do sizes: a
 * list of them that came from another group would need a program for each value. */
static void delay_constants_and_sizes(const struct choice *c)
{
    for (size_t i = c->all.count; i-- > 0;) {
        struct verdict *v = c->all.items[i];
        bool is_alone = v->bundle == v && !v->next;

        if (v->origin != FROM_DATA && is_alone && v->latest_level != SIZE_MAX)
            v->level = v->latest_level;
        FOR_EACH (const OrtValueInfo *, input, v->inputs) {
            struct verdict *producer = producer_of(c, *input);

            if (producer && v->level < producer->latest_level)
                producer->latest_level = v->level;
        }
    }
}

static rvg_status find_exports(const struct choice *c, struct verdict *v)
{
    FOR_EACH (const OrtValueInfo *, input, v->inputs) {
        struct verdict *producer = producer_of(c, *input);

        if (producer && (!v->is_claimed || v->level != producer->level))
            producer->is_exported = true;
    }
    FOR_EACH (const OrtValueInfo *, output, v->outputs)
        if (*output && !v->is_exported)
            ORT_TRY(ValueInfo_IsGraphOutput, *output, &v->is_exported);
    return RVG_OK;
}

/* Constants stay inputs of the fused node; source.c tells why. */
static rvg_status hand_over(struct choice *c, OrtEpGraphSupportInfo *support, struct verdicts group)
{
    OrtNodeFusionOptions options = {PLUGIN_API_VERSION, .drop_constant_initializers = false};
    struct nodes nodes = {0};

    FOR_EACH (struct verdict *, v, group)
        RVG_TRY(PUSH(&c->arena, nodes, (*v)->node));
    return from_ort(ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(support, nodes.items,
                                                                       nodes.count, &options));
}

/* One that only works out shapes or constants, or that nothing reads, never is. A whole model is,
 * since it costs one call however small it is. */
static bool is_worth_a_program(const struct choice *c, struct verdicts group)
{
    bool has_data = false, has_outputs = false;

    FOR_EACH (struct verdict *, v, group) {
        has_data |= (*v)->origin == FROM_DATA;
        has_outputs |= (*v)->is_exported;
    }
    if (!has_data || !has_outputs)
        return false;
    if (group.count == c->all.count || c->provider->takes_small_groups || pays_off(c, group))
        return true;
    say(c->provider->logger, ORT_LOGGING_LEVEL_INFO,
        "leaves a group of %zu nodes that begins with %s: it is too small to gain time",
        group.count, group.items[0]->type);
    return false;
}

static rvg_status hand_over_levels(struct choice *c, OrtEpGraphSupportInfo *support)
{
    struct verdicts *levels;

    RVG_TRY(NEW(&c->arena, levels, c->all.count));
    FOR_EACH (struct verdict *, v, c->all) {
        RVG_TRY(find_exports(c, *v));
        if ((*v)->is_claimed)
            RVG_TRY(PUSH(&c->arena, levels[(*v)->level], *v));
        else if (is_our_context_node((*v)->node))
            RVG_TRY(hand_over(c, support, (struct verdicts){v, 1}));
    }
    for (size_t i = 0; i < c->all.count; i++)
        if (is_worth_a_program(c, levels[i]))
            RVG_TRY(hand_over(c, support, levels[i]));
    return RVG_OK;
}

static rvg_status choose_groups(struct choice *c, OrtEpGraphSupportInfo *support)
{
    RVG_TRY(list_nodes(c));
    form_bundles(c);
    RVG_TRY(try_bundles(c));
    assign_levels(c);
    delay_constants_and_sizes(c);
    return hand_over_levels(c, support);
}

rvg_status claim_nodes(const struct provider *provider, const OrtGraph *graph,
                       OrtEpGraphSupportInfo *support)
{
    struct choice c = {provider, graph};
    const OrtNode *parent;

    ORT_TRY(Graph_GetParentNode, graph, &parent);
    if (parent) /* a subgraph is offered before its node, and goes where that goes */
        return RVG_OK;
    rvg_status status = choose_groups(&c, support);

    arena_free(&c.arena);
    return status;
}
