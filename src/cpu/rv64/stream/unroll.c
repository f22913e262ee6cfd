/* Writes a short row as straight-line code. The rows are then the inner loop, so the scheduler sees
 * a row's start, its strips and its folds across the lanes together, and values that every row
 * shares can stay in registers. */
#include "base/util.h"
#include "cpu/rv64/stream/code.h"

/* Bounds the code, and the time to schedule it. */
enum { MOST_OPS = 512 };

/* A longer row spends little of its time on what unrolling saves. */
enum { MOST_UNROLLED_STRIPS = 16 };

static bool is_in_strip(const struct machine_op *op)
{
    return (op->variation & (VARIES_BY_COLUMN | VARIES_AT_END)) == VARIES_BY_COLUMN;
}

bool can_unroll(const struct code *code, int64_t columns, int64_t lanes)
{
    int64_t strips = divide_up(columns, lanes), ops = 0;

    for (int port = 0; port < code->port_count; port++)
        if (code->ports[port].columns == COLUMNS_STRIDED || code->ports[port].taps != TAPS_NONE)
            return false;
    FOR_EACH (const struct machine_op, op, code->ops) {
        if (op->is_accumulator && op->variation & VARIES_BY_COLUMN)
            return false;
        ops += is_in_strip(op) ? strips : 1;
    }
    return strips > 0 && strips <= MOST_UNROLLED_STRIPS && ops <= MOST_OPS;
}

/* What feeds no fold runs so many strips behind what does. Its inputs from the row's start then
 * have time to arrive, and it hides the latency of the folds at the row's end. */
enum { LAG = 3 };

struct unroller {
    const struct code *code;
    int64_t columns, lanes;
    struct arena *arena;
    struct code *unrolled;
    bool *feeds_fold;
    op_id *copies; /* by strip and op; for an accumulator, the copy of its latest update */
};

static op_id *copy_of(const struct unroller *u, op_id id, int64_t strip)
{
    return &u->copies[(is_in_strip(&u->code->ops.items[id]) ? strip : 0) * u->code->ops.count + id];
}

/* An accumulator becomes a chain of plain values, which starts from one that rows may share. */
static rvg_status copy_op(struct unroller *u, op_id id, int64_t strip)
{
    const struct machine_op *op = &u->code->ops.items[id];
    bool is_short = strip > 0 && (strip + 1) * u->lanes > u->columns;
    struct machine_op copy = *op;

    copy.variation = op->is_accumulator ? 0 : op->variation & ~VARIES_AT_END;
    if (op->variation & VARIES_AT_END)
        copy.variation |= VARIES_BY_ROW;
    for (int i = 0; i < OP_INPUTS; i++) {
        copy.inputs[i] = *copy_of(u, op->inputs[i], strip);
        copy.variation |= u->unrolled->ops.items[copy.inputs[i]].variation;
    }
    if (op->form == FORM_ACCESS || op->form == FORM_POSITION)
        copy.immediate += strip * u->lanes * stream_column_stride(&u->code->ports[op->port], NULL);
    if (op_is_scalar(op) || op->opcode == RV_FSW)
        copy.strip_length = EITHER_STRIP;
    else if (is_short)
        copy.strip_length = op->form == FORM_ACCESS || op->updates ? SHORT_STRIP : EITHER_STRIP;
    copy.keeps_tail = is_short && op->updates;
    copy.is_accumulator = false;
    copy.updates = 0;
    *copy_of(u, op->updates ? op->updates : id, strip) = (op_id)u->unrolled->ops.count;
    return PUSH(u->arena, u->unrolled->ops, copy);
}

/* Copies the ops that run before a row's strips, or after them. */
static rvg_status copy_outside_strips(struct unroller *u, bool at_end)
{
    for (op_id id = 1; id < (op_id)u->code->ops.count; id++) {
        const struct machine_op *op = &u->code->ops.items[id];

        if (!is_in_strip(op) && !(op->variation & VARIES_AT_END) == !at_end)
            RVG_TRY(copy_op(u, id, 0));
    }
    return RVG_OK;
}

static rvg_status copy_strip(struct unroller *u, int64_t strip, bool feeding_folds)
{
    for (op_id id = 1; id < (op_id)u->code->ops.count; id++)
        if (is_in_strip(&u->code->ops.items[id]) && u->feeds_fold[id] == feeding_folds)
            RVG_TRY(copy_op(u, id, strip));
    return RVG_OK;
}

rvg_status unroll_row(const struct code *code, int64_t columns, int64_t lanes, struct arena *arena,
                      struct code *unrolled)
{
    struct unroller u = {code, columns, lanes, arena, unrolled};
    int64_t strips = divide_up(columns, lanes);

    *unrolled = (struct code){.ports = code->ports, .port_count = code->port_count};
    RVG_TRY(NEW(arena, u.copies, strips * code->ops.count));
    RVG_TRY(NEW(arena, u.feeds_fold, code->ops.count));
    for (size_t id = code->ops.count; id-- > 1;) {
        u.feeds_fold[id] |= code->ops.items[id].updates != 0;
        for (int i = 0; i < OP_INPUTS; i++)
            u.feeds_fold[code->ops.items[id].inputs[i]] |= u.feeds_fold[id];
    }
    RVG_TRY(PUSH(arena, unrolled->ops, code->ops.items[0]));
    RVG_TRY(copy_outside_strips(&u, false));
    for (int64_t strip = 0; strip < strips + LAG; strip++) {
        if (strip < strips)
            RVG_TRY(copy_strip(&u, strip, true));
        if (strip == strips - 1)
            RVG_TRY(copy_outside_strips(&u, true));
        if (strip >= LAG)
            RVG_TRY(copy_strip(&u, strip - LAG, false));
    }
    return RVG_OK;
}
