#include "graph/copy.h"

#include <stdlib.h>
#include <string.h>

#include "graph/edit.h"
#include "graph/fix_dims.h"

static rvg_status copy_text(struct arena *arena, const char **text)
{
    return ALLOCATED(*text = **text ? arena_copy(arena, *text, strlen(*text) + 1, 1) : "");
}

static rvg_status copy_tensor(rvg_graph *graph, const struct tensor *source, struct tensor **copy)
{
    RVG_TRY(NEW(&graph->arena, *copy, 1));
    **copy = (struct tensor){graph->tensors.count, source->name, source->desc};
    RVG_TRY(copy_text(&graph->arena, &(*copy)->name));
    RVG_TRY(PUSH(&graph->arena, graph->tensors, *copy));
    (*copy)->data = source->data ? rvg_data_retain(source->data) : NULL;
    return RVG_OK;
}

/* The caller then fills in the copy's inputs and outputs, and links it. */
static rvg_status copy_op(rvg_graph *graph, const struct op *source, struct op **copy)
{
    struct arena *arena = &graph->arena;
    struct op *op;

    RVG_TRY(ALLOCATED(*copy = op = arena_copy(arena, source, 1, sizeof *source)));
    op->id = graph->ops.count;
    op->dims = &graph->dims;
    op->prev = op->next = op->replaced_by = NULL;
    RVG_TRY(copy_text(arena, &op->name));
    RVG_TRY(NEW(arena, op->inputs, op->input_count));
    RVG_TRY(NEW(arena, op->readings, op->input_count));
    RVG_TRY(NEW(arena, op->outputs, op->output_count));
    RVG_TRY(op_copy_attrs(arena, op, source->attrs));
    return PUSH(arena, graph->ops, op);
}

static rvg_status clone_op(rvg_graph *clone, const struct op *source)
{
    struct op *op;

    RVG_TRY(copy_op(clone, source, &op));
    for (size_t i = 0; i < op->input_count; i++)
        op->inputs[i] = clone->tensors.items[source->inputs[i]->id];
    for (size_t i = 0; i < op->output_count; i++) {
        op->outputs[i] = clone->tensors.items[source->outputs[i]->id];
        if (!op->removed)
            op->outputs[i]->producer = op;
    }
    return op->kind == OP_End ? PUSH(&clone->arena, clone->ends, op) : RVG_OK;
}

static rvg_status fill_clone(rvg_graph *clone, const rvg_graph *graph)
{
    struct tensor *copy;

    RVG_TRY(dims_copy(&clone->dims, &graph->dims));
    FOR_EACH (const struct state, state, graph->states)
        RVG_TRY(PUSH(&clone->arena, clone->states, *state));
    FOR_EACH (struct tensor *, tensor, graph->tensors)
        RVG_TRY(copy_tensor(clone, *tensor, &copy));
    FOR_EACH (struct tensor *, input, graph->inputs)
        RVG_TRY(PUSH(&clone->arena, clone->inputs, clone->tensors.items[(*input)->id]));
    FOR_EACH (struct op *, op, graph->ops)
        RVG_TRY(clone_op(clone, *op));
    FOR_EACH (struct op *, op, graph->ops)
        if ((*op)->replaced_by)
            clone->ops.items[(*op)->id]->replaced_by = clone->ops.items[(*op)->replaced_by->id];
    FOR_EACH_OP (op, graph)
        graph_link_op(clone, NULL, clone->ops.items[op->id]);
    return RVG_OK;
}

static rvg_status keep_or_destroy(rvg_status status, rvg_graph **graph)
{
    if (status != RVG_OK) {
        rvg_graph_destroy(*graph);
        *graph = NULL;
    }
    return status;
}

rvg_status graph_clone(const rvg_allocator *allocator, const rvg_graph *graph, rvg_graph **clone)
{
    RVG_TRY(rvg_graph_create(allocator, clone));
    return keep_or_destroy(fill_clone(*clone, graph), clone);
}

/* The tensors that a part mentions, sorted by their ids in the whole graph. */
struct counterpart {
    rvg_id id;
    struct tensor *copy;
};

struct extraction {
    rvg_graph *part;
    VEC(struct counterpart) tensors;
};

static int compare_counterparts(const void *a, const void *b)
{
    rvg_id left = ((const struct counterpart *)a)->id, right = ((const struct counterpart *)b)->id;

    return (left > right) - (left < right);
}

/* Copies a tensor when it is first met. Among equal entries, bsearch always finds the same one. */
static rvg_status counterpart_of(struct extraction *extraction, const struct tensor *tensor,
                                 struct tensor **copy)
{
    struct counterpart wanted = {tensor->id};
    struct counterpart *found =
        bsearch(&wanted, extraction->tensors.items, extraction->tensors.count, sizeof wanted,
                compare_counterparts);

    if (!found)
        return RVG_FAIL(RVG_INVALID, "tensor %u is not in the partition", tensor->id);
    if (!found->copy)
        RVG_TRY(copy_tensor(extraction->part, tensor, &found->copy));
    *copy = found->copy;
    return RVG_OK;
}

static rvg_status list_tensors(struct extraction *extraction, const rvg_graph *graph, rvg_ids ops)
{
    struct arena *arena = &extraction->part->arena;

    FOR_EACH (const rvg_id, id, ops) {
        const struct op *op = graph->ops.items[*id];

        for (size_t i = 0; i < op->input_count; i++)
            RVG_TRY(PUSH(arena, extraction->tensors, (struct counterpart){op->inputs[i]->id}));
        for (size_t i = 0; i < op->output_count; i++)
            RVG_TRY(PUSH(arena, extraction->tensors, (struct counterpart){op->outputs[i]->id}));
    }
    if (!extraction->tensors.items)
        return RVG_FAIL(RVG_INVALID, "the partition has no ops");
    qsort(extraction->tensors.items, extraction->tensors.count, sizeof(struct counterpart),
          compare_counterparts);
    return RVG_OK;
}

static rvg_status extract_op(struct extraction *extraction, const struct op *source)
{
    struct op *op;

    RVG_TRY(copy_op(extraction->part, source, &op));
    for (size_t i = 0; i < op->input_count; i++)
        RVG_TRY(counterpart_of(extraction, source->inputs[i], &op->inputs[i]));
    for (size_t i = 0; i < op->output_count; i++) {
        RVG_TRY(counterpart_of(extraction, source->outputs[i], &op->outputs[i]));
        op->outputs[i]->producer = op;
    }
    graph_link_op(extraction->part, NULL, op);
    return RVG_OK;
}

static rvg_status fill_part(rvg_graph *part, const rvg_graph *graph, rvg_ids ops, rvg_ids inputs,
                            rvg_ids outputs)
{
    struct extraction extraction = {part};
    struct tensor *port;

    RVG_TRY(list_tensors(&extraction, graph, ops));
    RVG_TRY(dims_copy(&part->dims, &graph->dims));
    FOR_EACH (const rvg_id, id, inputs) {
        RVG_TRY(counterpart_of(&extraction, graph->tensors.items[*id], &port));
        RVG_TRY(PUSH(&part->arena, part->inputs, port));
    }
    FOR_EACH (const rvg_id, id, ops)
        RVG_TRY(extract_op(&extraction, graph->ops.items[*id]));
    FOR_EACH (const rvg_id, id, outputs) {
        RVG_TRY(counterpart_of(&extraction, graph->tensors.items[*id], &port));
        RVG_TRY(rvg_graph_add_output(part, port->name, port->id));
    }
    graph_forget_unused_dims(part);
    return RVG_OK;
}

rvg_status graph_extract(const rvg_allocator *allocator, const rvg_graph *graph, rvg_ids ops,
                         rvg_ids inputs, rvg_ids outputs, rvg_graph **part)
{
    RVG_TRY(rvg_graph_create(allocator, part));
    return keep_or_destroy(fill_part(*part, graph, ops, inputs, outputs), part);
}

rvg_status rvg_graph_copy(const rvg_graph *graph, const rvg_tensor_desc *inputs, rvg_graph **copy)
{
    if (!graph || !copy)
        return RVG_FAIL(RVG_INVALID, "rvg_graph_copy: a pointer is null");
    *copy = NULL;
    rvg_status status = graph_clone(&graph->arena.allocator, graph, copy);

    if (status == RVG_OK && inputs)
        status = graph_bind_inputs(*copy, inputs);
    if (status != RVG_OK) {
        rvg_graph_destroy(*copy);
        *copy = NULL;
    }
    return status;
}
