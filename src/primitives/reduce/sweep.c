/* Builds the expressions and the kernels of sweeps. */
#include "base/util.h"
#include "primitives/reduce/driver.h"

expr_id sweep_count(struct sweep_builder *b)
{
    return b->reduce->has_open_rows
               ? expr_load(b->e, PORT_COUNT, offsetof(struct row_count, elements))
               : expr_number(b->e, TYPE_F32, (double)b->reduce->elements);
}

expr_id sweep_share(struct sweep_builder *b)
{
    return b->reduce->has_open_rows
               ? expr_load(b->e, PORT_COUNT, offsetof(struct row_count, reciprocal))
               : expr_number(b->e, TYPE_F32, 1 / (double)b->reduce->elements);
}

expr_id sweep_slot(struct sweep_builder *b, int slot)
{
    return expr_convert(b->e, TYPE_F32, expr_load(b->e, chain_port_of(b->chain, slot), 0));
}

void sweep_set_slot(struct sweep_builder *b, int slot, expr_id value)
{
    expr_store(b->e, chain_port_of(b->chain, slot), 0, value);
}

expr_id sweep_statistic(struct sweep_builder *b, int statistic)
{
    return b->computed[statistic] ? b->computed[statistic]
                                  : expr_load(b->e, statistic, b->offsets[statistic]);
}

void sweep_set_statistic(struct sweep_builder *b, int statistic, expr_id value)
{
    if (b->is_pipelined)
        b->computed[statistic] = value;
    else
        expr_store(b->e, statistic, 0, value);
}

void sweep_fold(struct sweep_builder *b, int fold, expr_id value)
{
    const struct sweep_fold *into = &b->sweep->folds[fold];

    if (b->reduce->folds_in_memory)
        expr_store(b->e, into->statistic, 0,
                   expr_binary(b->e, into->op, sweep_statistic(b, into->statistic), value));
    else
        expr_fold_into(b->e, into->op, into->statistic, value);
}

struct expr sweep_expression(const struct reduce *reduce, bool lanes_are_rows)
{
    struct expr e = expr_make(reduce->plan->kernels.arena);

    for (int i = 0; i < MAX_STATISTICS; i++)
        expr_port(&e, lanes_are_rows ? (struct port){RVG_F32, .same_every_row = true}
                                     : (struct port){RVG_F32, COLUMNS_BROADCAST});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST, .same_every_row = true});
    expr_port(&e, (struct port){RVG_F32});
    return e;
}

static expr_id read_element(struct sweep_builder *b, const struct reduce_sweep *sweep, int buffer)
{
    if (sweep->reads_buffer)
        return expr_load(b->e, buffer, 0);
    expr_id x = sweep_slot(b, SOURCE);

    if (sweep->chain_desc.ops != &b->desc->attributes.inner)
        return x;
    return expr_convert(b->e, TYPE_F32, chain_append(b->chain, b->e, x));
}

expr_id sweep_append(struct sweep_builder *b, const struct reduce_sweep *sweep,
                     const struct chain *chain, int buffer)
{
    b->sweep = &sweep->desc;
    b->chain = chain;
    expr_id x = sweep->desc.kind == OVER_ELEMENTS ? read_element(b, sweep, buffer) : 0;
    expr_id y = sweep->desc.build(b, x);

    if (sweep->desc.output == RESULT)
        chain_append(chain, b->e, y);
    return sweep->desc.output == NEW_ELEMENTS ? y : x;
}

/* The buffer's port reads the parts, with a row for each slice. */
static rvg_status create_combining(struct reduce *reduce, struct reduce_sweep *sweep)
{
    int64_t parts_bytes = reduce->slices * reduce->most_rows * (int64_t)sizeof(float);
    const struct sweep_fold *folds = sweep->desc.folds;
    struct expr e = sweep_expression(reduce, true);

    for (int i = 0; i < sweep->fold_count; i++)
        expr_fold_into(&e, folds[i].op, folds[i].statistic,
                       expr_load(&e, PORT_BUFFER, folds[i].statistic * parts_bytes));
    return stream_create_for(&reduce->plan->kernels, "combine", &e, DOWN_ROWS, reduce->slices,
                             reduce->most_rows, &sweep->combine);
}

/* Beside a pipeline, a sweep's own kernel runs only the rows that fill and drain that. */
static struct stream_desc stream_of(const struct reduce *reduce, const struct reduce_sweep *sweep,
                                    const struct expr *e)
{
    const struct row_pipeline *pipeline = &reduce->pipeline;
    const struct chain *chain = &sweep->chain;
    int64_t rows = pipeline->stage_count ? pipeline->stage_count - 1 : reduce->most_rows;
    struct stream_desc stream = {sweep->desc.name, e, ANY_ORDER, 1, rows};

    if (sweep->desc.kind == OVER_ELEMENTS && reduce->across) {
        stream.usual_rows = min_of(reduce->slice_elements, chain->rows.dims[0]);
        stream.order = reduce->folds_in_memory ? ROW_BY_ROW
                       : reduce->side_by_side  ? ANY_ORDER
                                               : DOWN_ROWS;
    } else if (sweep->desc.kind == OVER_ELEMENTS) {
        stream.usual_rows = rows;
        stream.usual_columns = reduce->slice_elements;
        stream.has_fixed_columns =
            reduce->slices == 1 && !pipeline->stage_count && !reduce->has_open_rows;
        stream.lanes = sweep->fold_count ? pipeline->lanes : 0;
    }
    stream.usual_columns = min_of(stream.usual_columns, chain->columns.dims[0]);
    return stream;
}

rvg_status sweep_create_kernels(struct reduce *reduce, struct reduce_sweep *sweep)
{
    struct expr e = sweep_expression(reduce, sweep->desc.kind == OVER_ROWS || reduce->across);
    struct sweep_builder builder = {reduce->plan->desc, reduce, &e};

    for (int i = 0; reduce->folds_in_memory && i < sweep->fold_count && e.status == RVG_OK; i++)
        e.ports.items[sweep->desc.folds[i].statistic].same_every_row =
            false; /* as each row changes it */
    RVG_TRY(chain_open(&sweep->chain, &sweep->chain_desc, &e));
    expr_id element = sweep_append(&builder, sweep, &sweep->chain, PORT_BUFFER);

    if (sweep->passes_on && (sweep->desc.output == NEW_ELEMENTS || !sweep->reads_buffer))
        expr_store(&e, PORT_BUFFER, 0, element);
    struct stream_desc stream = stream_of(reduce, sweep, &e);

    RVG_TRY(stream_create(&reduce->plan->kernels, &stream, &sweep->kernel));
    return sweep->fold_count && reduce->slices > 1 ? create_combining(reduce, sweep) : RVG_OK;
}
