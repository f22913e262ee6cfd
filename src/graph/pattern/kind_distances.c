#include "graph/pattern/kind_distances.h"

#include <string.h>

#include "base/util.h"

static void start_at(struct distances *distances, const struct op *op)
{
    memset(distances, UINT8_MAX, sizeof *distances);
    distances->to[op->kind] = 0;
}

static void go_through(struct distances *restrict distances,
                       const struct distances *restrict neighbour)
{
    for (size_t kind = 0; kind < OP_KIND_COUNT; kind++)
        distances->to[kind] = neighbour->to[kind] < distances->to[kind] ? neighbour->to[kind] + 1
                                                                        : distances->to[kind];
}

rvg_status kind_distances_measure(struct arena *arena, const rvg_graph *graph,
                                  struct kind_distances *measured)
{
    struct distances *up, *down;

    RVG_TRY(NEW(arena, up, graph->ops.count));
    RVG_TRY(NEW(arena, down, graph->ops.count));
    FOR_EACH_OP (op, graph) {
        start_at(&up[op->id], op);
        start_at(&down[op->id], op);
        for (size_t i = 0; i < op->input_count; i++)
            if (op->inputs[i]->producer)
                go_through(&up[op->id], &up[op->inputs[i]->producer->id]);
    }
    for (const struct op *op = graph_last_op(graph); op; op = graph_op_before(graph, op))
        for (size_t i = 0; i < op->input_count; i++)
            if (op->inputs[i]->producer)
                go_through(&down[op->inputs[i]->producer->id], &down[op->id]);
    *measured = (struct kind_distances){up, down};
    return RVG_OK;
}

bool is_within(const struct distances *distances, const struct kind_set *kinds, size_t edges)
{
    for (size_t i = 0; i < COUNT_OF(kinds->bits); i++)
        for (uint64_t bits = kinds->bits[i]; bits; bits &= bits - 1)
            if (distances->to[64 * i + __builtin_ctzll(bits)] <= edges)
                return true;
    return false;
}
