/* Cutting a graph into parts, with rvgraph's partitioner. */
#include "onednn/api.h"

struct cut {
    dnnl_graph_graph_t owner;
    const struct network *network;
    struct arena arena;
    rvg_graph *graph; /* its op i is the network's op i */
    rvg_id *ids;
    struct tensor_use {
        bool is_foreign;           /* rvgraph has no description for it */
        bool is_exported;          /* from the part that makes it */
        size_t maker, last_reader; /* parts, counted from 1 */
    } *uses;
};

static struct tensor_use *use_of(const struct cut *c, const logical_tensor *logical)
{
    return &c->uses[network_index(c->network, logical->id)];
}

static rvg_tensor_desc shape_or_unknown(const struct cut *c, const logical_tensor *logical)
{
    rvg_tensor_desc desc;

    use_of(c, logical)->is_foreign = shape_of(logical, &desc) != RVG_OK;
    return use_of(c, logical)->is_foreign ? (rvg_tensor_desc){.rank = RVG_UNKNOWN} : desc;
}

static bool any_is_foreign(const struct cut *c, struct logical_tensors list)
{
    bool found = false;

    for (size_t i = 0; i < list.count; i++)
        found |= use_of(c, &list.items[i])->is_foreign;
    return found;
}

/* What rvgraph refuses is left to the caller, as an unsupported partition. */
static rvg_status add_op(struct cut *c, const struct op *op)
{
    rvg_status status = RVG_UNSUPPORTED;
    rvg_tensor_desc *descs;

    RVG_TRY(NEW(&c->arena, descs, op->outputs.count));
    for (size_t i = 0; i < op->outputs.count; i++)
        descs[i] = shape_or_unknown(c, &op->outputs.items[i]);
    rvg_set_error("op %zu has a tensor whose type or rank rvgraph lacks", op->id);
    if (!any_is_foreign(c, op->inputs) && !any_is_foreign(c, op->outputs))
        status =
            network_add_op(&c->arena, c->network, op, kind_name(op->kind), descs, c->ids, c->graph);
    if (status == RVG_OK || status == RVG_OUT_OF_MEMORY)
        return status;
    remark(rvg_last_error());
    return network_add_op(&c->arena, c->network, op, "Wildcard", descs, c->ids, c->graph);
}

static rvg_status build_graph(struct cut *c)
{
    const struct network *network = c->network;

    RVG_TRY(NEW(&c->arena, c->ids, network->tensor_count));
    RVG_TRY(NEW(&c->arena, c->uses, network->tensor_count));
    RVG_TRY(rvg_graph_create(NULL, &c->graph));
    for (size_t i = 0; i < network->tensor_count; i++) {
        rvg_tensor_desc desc = shape_or_unknown(c, network->tensors[i].logical);

        if (!network->tensors[i].producer)
            RVG_TRY(rvg_graph_add_input(c->graph, NULL, &desc, &c->ids[i]));
    }
    for (size_t i = 0; i < network->op_count; i++)
        RVG_TRY(add_op(c, network->ops[i]));
    for (size_t i = 0; i < network->tensor_count; i++)
        if (network->tensors[i].producer && !network->tensors[i].is_read &&
            !network->tensors[i].is_ended)
            RVG_TRY(rvg_graph_add_output(c->graph, NULL, c->ids[i]));
    return RVG_OK;
}

static rvg_status add_part(struct cut *c, rvg_ids ops, bool is_supported)
{
    static atomic_size_t next_id;
    dnnl_graph_graph_t owner = c->owner;
    struct part *part = &owner->parts[owner->part_count++];

    *part = (struct part){next_id++, is_supported};
    RVG_TRY(NEW(&owner->arena, part->ops, ops.count));
    for (; part->op_count < ops.count; part->op_count++)
        part->ops[part->op_count] = *c->network->ops[ops.items[part->op_count]];
    return RVG_OK;
}

/* Ops that no partition lists, End among them, become unsupported parts after the rest. */
static rvg_status list_parts(struct cut *c, const rvg_partitions *partitions)
{
    bool *is_listed;

    RVG_TRY(NEW(&c->arena, is_listed, c->network->op_count));
    RVG_TRY(NEW(&c->owner->arena, c->owner->parts, c->network->op_count));
    for (size_t i = 0; i < rvg_partitions_count(partitions); i++) {
        const rvg_partition_info *info = rvg_partitions_get(partitions, i);

        if (!info->supported)
            remark(info->reason);
        if (info->ops.count)
            RVG_TRY(add_part(c, info->ops, info->supported));
        for (size_t op = 0; op < info->ops.count; op++)
            is_listed[info->ops.items[op]] = true;
    }
    for (rvg_id op = 0; op < c->network->op_count; op++)
        if (!is_listed[op])
            RVG_TRY(add_part(c, (rvg_ids){&op, 1}, false));
    return RVG_OK;
}

static rvg_status find_inputs(struct cut *c, struct part *part, size_t number)
{
    for (const struct op *op = part->ops; op < part->ops + part->op_count; op++) {
        for (size_t i = 0; i < op->inputs.count; i++) {
            const logical_tensor *input = &op->inputs.items[i];
            struct tensor_use *use = use_of(c, input);

            if (!use->maker && c->network->tensors[use - c->uses].producer)
                return RVG_FAIL(RVG_UNSUPPORTED, "tensor %zu is read before it is made", input->id);
            if (use->maker == number || use->last_reader == number)
                continue;
            use->is_exported = true;
            use->last_reader = number;
            RVG_TRY(PUSH(&c->owner->arena, part->inputs, *input));
        }
        for (size_t i = 0; i < op->outputs.count; i++)
            use_of(c, &op->outputs.items[i])->maker = number;
    }
    return RVG_OK;
}

static rvg_status find_outputs(struct cut *c, struct part *part)
{
    for (const struct op *op = part->ops; op < part->ops + part->op_count; op++)
        for (size_t i = 0; i < op->outputs.count; i++) {
            const struct tensor_use *use = use_of(c, &op->outputs.items[i]);

            if (use->is_exported || !c->network->tensors[use - c->uses].is_read)
                RVG_TRY(PUSH(&c->owner->arena, part->outputs, op->outputs.items[i]));
        }
    return RVG_OK;
}

/* A part stands for the caller's own ops, not the rewritten ones, so its ports come from those. */
static rvg_status cut_with(struct cut *c, rvg_context *context)
{
    rvg_partitions *partitions;

    RVG_TRY(build_graph(c));
    RVG_TRY(rvg_graph_partition(context, c->graph, &partitions));
    rvg_status status = list_parts(c, partitions);

    rvg_partitions_destroy(partitions);
    RVG_TRY(status);
    for (size_t i = 0; i < c->owner->part_count; i++)
        RVG_TRY(find_inputs(c, &c->owner->parts[i], i + 1));
    for (size_t i = 0; i < c->owner->part_count; i++)
        RVG_TRY(find_outputs(c, &c->owner->parts[i]));
    return RVG_OK;
}

rvg_status cut_graph(dnnl_graph_graph_t graph, bool fuses)
{
    struct cut c = {graph, &graph->network};
    rvg_context *context;

    RVG_TRY(fuses ? shared_context(graph->precision, &context)
                  : rvg_context_create(&(rvg_context_options){.threads = 1, .no_fusion = true},
                                       &context));
    graph->part_count = 0;
    rvg_status status = cut_with(&c, context);

    if (!fuses)
        rvg_context_release(context);
    rvg_graph_destroy(c.graph);
    arena_free(&c.arena);
    if (status != RVG_OK)
        graph->part_count = 0;
    return status == RVG_UNSUPPORTED && fuses ? cut_graph(graph, false) : status;
}
