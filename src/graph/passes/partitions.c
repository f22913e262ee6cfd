/* Turns the groups into partitions, with their ports and the edges between them. */
#include <string.h>

#include "graph/passes/grouping.h"
#include "graph/passes/pass.h"

struct id_list {
    rvg_id *items;
    size_t count, capacity;
};

struct formation {
    struct partitioning *state;
    struct arena *arena;
    size_t *partition_of;                  /* by the ids of live ops */
    struct id_list *live_ops, *caller_ops; /* by partition */
    /* By tensor: the last partition that read it, plus 1, and the edge that it took there. */
    size_t *last_reader, *last_edge;
    VEC(const struct miss *) misses; /* by edge */
};

static rvg_ids ids_of(struct id_list list)
{
    return (rvg_ids){list.items, list.count};
}

static rvg_status start_partition(struct formation *f, const struct group *group)
{
    struct partition partition = {{.pattern = NO_RULE_NAME,
                                   .supported = !group->unsupported,
                                   .reason = group->unsupported ? group->unsupported : ""}};

    if (group->size > 1) {
        memcpy(partition.tile, group->rule->tile, sizeof partition.tile);
        RVG_TRY(ALLOCATED(partition.info.pattern =
                              arena_printf(f->arena, "%s", group->rule->info.name)));
    }
    for (const struct group *member = group; member; member = member->next_member)
        f->partition_of[member->op->id] = f->state->partitions.count;
    return PUSH(f->arena, f->state->partitions, partition);
}

/* The live op that does the work of `op`, if any does. It shortens the paths that it walks. */
static const struct op *final_replacement(struct op *op)
{
    struct op *replacement = op;

    while (replacement && replacement->removed)
        replacement = replacement->replaced_by;
    for (struct op *next; op && op->removed; op = next) {
        next = op->replaced_by;
        op->replaced_by = replacement;
    }
    return replacement;
}

static rvg_status list_ops(struct formation *f)
{
    const rvg_graph *graph = f->state->graph;

    RVG_TRY(NEW(f->arena, f->live_ops, f->state->partitions.count));
    RVG_TRY(NEW(f->arena, f->caller_ops, f->state->partitions.count));
    FOR_EACH_OP (op, graph)
        if (op->kind != OP_End)
            RVG_TRY(PUSH(f->arena, f->live_ops[f->partition_of[op->id]], op->id));
    for (rvg_id id = 0; id < f->state->caller_op_count; id++) {
        const struct op *replacement = final_replacement(graph->ops.items[id]);

        if (replacement && replacement->kind != OP_End)
            RVG_TRY(PUSH(f->arena, f->caller_ops[f->partition_of[replacement->id]], id));
    }
    return RVG_OK;
}

static bool is_inside(const struct formation *f, const struct op *op, size_t index)
{
    return op && op->kind != OP_End && f->partition_of[op->id] == index;
}

static bool is_read_outside(const struct formation *f, const struct tensor *tensor, size_t index)
{
    FOR_EACH_READER (reader, tensor)
        if (!is_inside(f, reader->op, index))
            return true;
    return false;
}

static rvg_status add_input(struct formation *f, const struct op *op, size_t slot,
                            struct id_list *inputs)
{
    const struct tensor *tensor = op->inputs[slot];
    const struct miss *miss = &f->state->grouping->groups[op->id].misses[slot];
    size_t index = f->partition_of[op->id];

    if (f->last_reader[tensor->id] == index + 1) {
        if (tensor->producer && miss_is_closer(miss, f->misses.items[f->last_edge[tensor->id]]))
            f->misses.items[f->last_edge[tensor->id]] = miss;
        return RVG_OK;
    }
    f->last_reader[tensor->id] = index + 1;
    f->last_edge[tensor->id] = f->state->edges.count;
    if (tensor->producer) {
        RVG_TRY(PUSH(f->arena, f->misses, miss));
        RVG_TRY(PUSH(f->arena, f->state->edges,
                     (rvg_edge_info){f->partition_of[tensor->producer->id], index, tensor->id}));
    }
    return PUSH(f->arena, *inputs, tensor->id);
}

static rvg_status find_ports(struct formation *f, size_t index)
{
    struct partition *partition = &f->state->partitions.items[index];
    bool supported = partition->info.supported;
    struct id_list inputs = {0}, outputs = {0};

    partition->live_ops = ids_of(f->live_ops[index]);
    partition->info.ops = ids_of(f->caller_ops[index]);
    FOR_EACH (const rvg_id, id, partition->live_ops) {
        const struct op *op = f->state->graph->ops.items[*id];

        for (size_t i = 0; i < op->input_count; i++)
            if (!is_inside(f, op->inputs[i]->producer, index) &&
                !(supported && op->inputs[i]->data))
                RVG_TRY(add_input(f, op, i, &inputs));
        for (size_t i = 0; i < op->output_count; i++)
            if (!supported || is_read_outside(f, op->outputs[i], index))
                RVG_TRY(PUSH(f->arena, outputs, op->outputs[i]->id));
    }
    partition->info.inputs = ids_of(inputs);
    partition->info.outputs = ids_of(outputs);
    return RVG_OK;
}

static rvg_status explain_edge(struct formation *f, rvg_edge_info *edge, const struct miss *miss)
{
    const struct partition *partitions = f->state->partitions.items;

    edge->rule = "";
    if (miss->rule) {
        RVG_TRY(ALLOCATED(edge->rule = arena_printf(f->arena, "%s", miss->rule->info.name)));
        return ALLOCATED(edge->check = miss_describe(f->arena, miss));
    }
    if (!partitions[edge->from].info.supported || !partitions[edge->to].info.supported)
        edge->check = "one side is not supported";
    else
        edge->check = f->state->no_fusion ? "fusion is off" : "no rule reaches across it";
    return RVG_OK;
}

rvg_status form_partitions(struct partitioning *state)
{
    struct formation f = {state, &state->arena};

    if (!state->grouping)
        RVG_TRY(grouping_create(f.arena, state->graph, &state->backend, &state->grouping));
    RVG_TRY(NEW(f.arena, f.partition_of, state->graph->ops.count));
    RVG_TRY(NEW(f.arena, f.last_reader, state->graph->tensors.count));
    RVG_TRY(NEW(f.arena, f.last_edge, state->graph->tensors.count));
    for (const struct group *group = state->grouping->first; group; group = group->next)
        if (group->op->kind != OP_End)
            RVG_TRY(start_partition(&f, group));
    RVG_TRY(list_ops(&f));
    for (size_t i = 0; i < state->partitions.count; i++)
        RVG_TRY(find_ports(&f, i));
    for (size_t i = 0; i < f.misses.count; i++)
        RVG_TRY(explain_edge(&f, &state->edges.items[i], f.misses.items[i]));
    return RVG_OK;
}
