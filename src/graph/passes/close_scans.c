/* After this pass each scan is a stretch of the ops, and only its ScanEnd is read from outside. */
#include "graph/edit.h"
#include "graph/passes/pass.h"
#include "graph/scan.h"

static bool is_read_outside(const struct op *op, const bool *is_inside)
{
    for (size_t i = 0; i < op->output_count; i++)
        FOR_EACH_READER (reader, op->outputs[i])
            if (!is_inside[reader->op->id])
                return true;
    return false;
}

/* From the last op back, so that what a moved op reads is moved in turn. */
static rvg_status close_scan(rvg_graph *graph, struct op *begin, struct op *end, bool *is_inside)
{
    struct op *first = begin;

    is_inside[end->id] = true;
    for (struct op *op = end->prev, *earlier; op != begin; op = earlier) {
        earlier = op->prev;
        if (op->kind == OP_ScanBegin || op->kind == OP_ScanEnd || op->kind == OP_SetExtent)
            return RVG_FAIL(RVG_UNSUPPORTED, "%s cannot be in a scan", op_label(op).text);
        is_inside[op->id] = op->kind != OP_End && !is_read_outside(op, is_inside);
        if (!is_inside[op->id]) {
            graph_move_op(graph, op, first);
            first = op;
        }
    }
    if (is_read_outside(begin, is_inside))
        return RVG_FAIL(RVG_INVALID, "a tensor of one of its turns is read after its ScanEnd");
    for (const struct op *op = begin; op != end->next; op = op->next)
        is_inside[op->id] = false;
    return RVG_OK;
}

rvg_status close_scans(struct partitioning *state)
{
    bool *is_inside = NULL;

    FOR_EACH_OP (op, state->graph) {
        if (op->kind != OP_ScanBegin)
            continue;
        if (op->outputs[SCAN_TOKEN]->reader_count != 1 || scan_end_of(op)->kind != OP_ScanEnd ||
            scan_begin_of(scan_end_of(op)) != op)
            return RVG_FAIL(RVG_INVALID, "%s needs one ScanEnd", op_label(op).text);
        if (!is_inside)
            RVG_TRY(NEW(&state->arena, is_inside, state->graph->ops.count));
        RVG_TRY_AT(close_scan(state->graph, op, scan_end_of(op), is_inside), "%s",
                   op_label(op).text);
    }
    return RVG_OK;
}
