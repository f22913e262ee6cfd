/* Connecting ops, which may come in any order, by the ids of their tensors. */
#include <stdlib.h>

#include "onednn/api.h"

static int compare_ids(const void *left, const void *right)
{
    size_t a = ((const struct tensor *)left)->logical->id,
           b = ((const struct tensor *)right)->logical->id;

    return (a > b) - (a < b);
}

size_t network_index(const struct network *network, size_t id)
{
    struct tensor wanted = {&(logical_tensor){id}};
    const struct tensor *found =
        bsearch(&wanted, network->tensors, network->tensor_count, sizeof wanted, compare_ids);

    return found - network->tensors;
}

static rvg_status list_tensors(struct arena *arena, const struct op *ops, size_t count,
                               struct network *network)
{
    struct tensor *tensors;
    size_t mentions = 0;

    for (size_t i = 0; i < count; i++)
        mentions += ops[i].inputs.count + ops[i].outputs.count;
    RVG_TRY(NEW(arena, tensors, mentions));
    mentions = 0;
    for (const struct op *op = ops; op != ops + count; op++) {
        for (size_t i = 0; i < op->inputs.count; i++)
            tensors[mentions++].logical = &op->inputs.items[i];
        for (size_t i = 0; i < op->outputs.count; i++)
            tensors[mentions++].logical = &op->outputs.items[i];
    }
    qsort(tensors, mentions, sizeof *tensors, compare_ids);
    *network = (struct network){.tensors = tensors};
    for (size_t i = 0; i < mentions; i++)
        if (i == 0 || compare_ids(&tensors[i], &tensors[network->tensor_count - 1]) != 0)
            tensors[network->tensor_count++] = tensors[i];
    return RVG_OK;
}

static rvg_status attach(struct network *network, const struct op *op)
{
    for (size_t i = 0; i < op->inputs.count; i++) {
        struct tensor *tensor = &network->tensors[network_index(network, op->inputs.items[i].id)];

        if (!tensor->producer && !tensor->is_read)
            tensor->logical = &op->inputs.items[i];
        *(op->kind == dnnl_graph_op_end ? &tensor->is_ended : &tensor->is_read) = true;
    }
    for (size_t i = 0; i < op->outputs.count; i++) {
        const logical_tensor *logical = &op->outputs.items[i];
        struct tensor *tensor = &network->tensors[network_index(network, logical->id)];

        if (tensor->producer)
            return RVG_FAIL(RVG_INVALID, "tensor %zu is produced twice", logical->id);
        tensor->producer = op;
        tensor->logical = logical;
    }
    return RVG_OK;
}

struct visit {
    enum { UNSEEN, WAITING, ORDERED } state;
    size_t inputs_seen;
};

/* Depth first, with a stack of its own, since chains of ops can be long. */
static rvg_status order_from(struct network *network, const struct op *ops, struct visit *visits,
                             const struct op **stack)
{
    for (size_t depth = visits[stack[0] - ops].state == UNSEEN; depth;) {
        const struct op *op = stack[depth - 1];
        struct visit *visit = &visits[op - ops];

        visit->state = visit->inputs_seen < op->inputs.count ? WAITING : ORDERED;
        if (visit->state == ORDERED) {
            network->ops[network->op_count++] = stack[--depth];
            continue;
        }
        size_t id = op->inputs.items[visit->inputs_seen++].id;
        const struct op *producer = network->tensors[network_index(network, id)].producer;

        if (producer && visits[producer - ops].state == WAITING)
            return RVG_FAIL(RVG_INVALID, "tensor %zu depends on itself", id);
        if (producer && visits[producer - ops].state == UNSEEN)
            stack[depth++] = producer;
    }
    return RVG_OK;
}

rvg_status network_connect(struct arena *arena, const struct op *ops, size_t count,
                           struct network *network)
{
    const struct op **stack;
    struct visit *visits;

    RVG_TRY(list_tensors(arena, ops, count, network));
    RVG_TRY(NEW(arena, network->ops, count));
    RVG_TRY(NEW(arena, stack, count));
    RVG_TRY(NEW(arena, visits, count));
    for (size_t i = 0; i < count; i++)
        RVG_TRY(attach(network, &ops[i]));
    for (size_t i = 0; i < count; i++) {
        stack[0] = &ops[i];
        RVG_TRY(order_from(network, ops, visits, stack));
    }
    return RVG_OK;
}

rvg_status network_add_op(struct arena *arena, const struct network *network, const struct op *op,
                          const char *kind, const rvg_tensor_desc *descs, rvg_id *ids,
                          rvg_graph *graph)
{
    rvg_id *inputs, *outputs;

    RVG_TRY(NEW(arena, inputs, op->inputs.count));
    RVG_TRY(NEW(arena, outputs, op->outputs.count + 1));
    for (size_t i = 0; i < op->inputs.count; i++)
        inputs[i] = ids[network_index(network, op->inputs.items[i].id)];
    rvg_op_desc desc = {kind,
                        op->name,
                        inputs,
                        op->inputs.count,
                        op->attrs.items,
                        op->attrs.count,
                        op->outputs.count,
                        op->outputs.count ? descs : NULL};

    RVG_TRY(rvg_graph_add_op(graph, &desc, outputs));
    for (size_t i = 0; i < op->outputs.count; i++)
        ids[network_index(network, op->outputs.items[i].id)] = outputs[i];
    return RVG_OK;
}
