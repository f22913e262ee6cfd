#include "graph/expand/scan.h"

#include <string.h>

#include "graph/edit.h"
#include "graph/scan.h"

static void add_begin(struct expansion *e, struct scan *scan)
{
    rvg_id inputs[MAX_INFERRED_OUTPUTS];
    struct op *op = NULL;

    for (size_t i = 0; i < scan->count; i++)
        inputs[i] = scan->tensors[i]->id;
    rvg_op_desc desc = {"ScanBegin",
                        e->op->name,
                        inputs,
                        scan->count,
                        RVG_ATTRS(RVG_INT("turns", scan->turns),
                                  RVG_INT("reverse", scan->is_reversed),
                                  RVG_INT("states", (int64_t)scan->state_count)),
                        1 + scan->count};

    if (e->status == RVG_OK)
        e->status = graph_insert_op(e->graph, e->op, &desc, &op);
    scan->token = op ? op->outputs[SCAN_TOKEN] : scan->tensors[0];
    for (size_t i = 0; op && i < scan->count; i++)
        scan->tensors[i] = after_token(op->outputs)[i];
}

static void add_end(struct expansion *e, struct scan *scan)
{
    rvg_id inputs[1 + MAX_INFERRED_OUTPUTS] = {scan->token->id};
    rvg_op_desc desc = {"ScanEnd", e->op->name, inputs, 1 + scan->count,
                        .output_count = scan->count};
    struct op *op = NULL;

    for (size_t i = 0; i < scan->count; i++)
        inputs[1 + i] = scan->tensors[i]->id;
    if (e->status == RVG_OK)
        e->status = graph_insert_op(e->graph, e->op, &desc, &op);
    for (size_t i = 0; op && i < scan->count; i++)
        scan->tensors[i] = op->outputs[i];
}

/* One turn is plain ops, which spares copying the states in and out. */
void scan_begin(struct expansion *e, struct scan *scan)
{
    if (scan->turns != 1)
        add_begin(e, scan);
    for (size_t i = scan->state_count; scan->turns == 1 && i < scan->count; i++) {
        const rvg_tensor_desc *sequence = &scan->tensors[i]->desc;
        rvg_tensor_desc row = {.rank = sequence->rank - 1};

        memcpy(row.dims, sequence->dims + 1, row.rank * sizeof *row.dims);
        scan->tensors[i] = term_reshape(e, scan->tensors[i], &row);
    }
}

void scan_end(struct expansion *e, struct scan *scan)
{
    if (scan->turns != 1)
        add_end(e, scan);
    for (size_t i = scan->state_count; scan->turns == 1 && i < scan->count; i++) {
        const rvg_tensor_desc *row = &scan->tensors[i]->desc;
        rvg_tensor_desc sequence = {.rank = row->rank + 1, {1}};

        memcpy(sequence.dims + 1, row->dims, row->rank * sizeof *row->dims);
        scan->tensors[i] = term_reshape(e, scan->tensors[i], &sequence);
    }
}
