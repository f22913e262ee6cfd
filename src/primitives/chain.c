#include "primitives/chain.h"

#include <string.h>

#include "base/dtype.h"
#include "base/runtime_size.h"
#include "base/util.h"

struct matrix_view view_row_major(int rank)
{
    struct matrix_view view = {.column_axes = rank > 0};

    for (int axis = 0; axis < rank; axis++)
        view.order[axis] = axis;
    return view;
}

struct matrix_view view_channels_last(int rank)
{
    struct matrix_view view = view_row_major(rank);

    for (int i = 1; i < rank; i++)
        view.order[i] = i == rank - 1 ? 1 : i + 1;
    return view;
}

OUT_OF_LINE struct chain_desc chain_of_post_ops(const struct primitive_desc *desc,
                                                struct matrix_view view)
{
    return (struct chain_desc){desc, &desc->attributes.post, .dims = primitive_destination(desc),
                               .view = view};
}

static const struct chain_port *find_port(const struct chain *chain, struct value source)
{
    FOR_EACH (const struct chain_port, port, chain->ports)
        if (same_value(port->source, source))
            return port;
    return NULL;
}

int chain_port_of(const struct chain *chain, int arg)
{
    return find_port(chain, (struct value){VALUE_ARG, arg})->port;
}

static rvg_status add_source(struct chain *chain, const struct chain_desc *desc,
                             struct arena *arena, struct value source)
{
    struct chain_port port = {source};

    if ((source.kind != VALUE_ARG && source.kind != VALUE_INDEX) || find_port(chain, source))
        return RVG_OK;
    if (source.kind == VALUE_INDEX) {
        port.strides[source.index] = 1;
    } else {
        const struct memory_desc *memory = &desc->desc->args[source.index].memory;

        for (int axis = 0; axis < memory->rank; axis++)
            port.strides[axis] = memory->strides[axis] * dtype_bytes(memory->dtype);
    }
    return PUSH(arena, chain->ports, port);
}

static rvg_status add_sources(struct chain *chain, const struct chain_desc *desc,
                              struct arena *arena)
{
    const struct post_ops *ops = chain->ops;

    for (int arg = 0; arg < MAX_ARGS; arg++)
        if (desc->slots >> arg & 1)
            RVG_TRY(add_source(chain, desc, arena, (struct value){VALUE_ARG, arg}));
    for (int i = 0; i < ops->count; i++)
        for (int input = 0; input < MAX_POST_OP_INPUTS; input++)
            RVG_TRY(add_source(chain, desc, arena, ops->ops[i].inputs[input]));
    for (int i = 0; i < ops->store_count; i++) {
        RVG_TRY(add_source(chain, desc, arena, ops->stores[i].value));
        RVG_TRY(add_source(chain, desc, arena, (struct value){VALUE_ARG, ops->stores[i].arg}));
    }
    return add_source(chain, desc, arena, chain->yield);
}

static uint32_t post_op_bit(struct value value)
{
    return value.kind == VALUE_POST_OP ? UINT32_C(1) << value.index : 0;
}

/* It goes backwards, so that a table takes in all the post-ops that it can. */
static rvg_status add_tables(struct chain *chain, const struct chain_desc *desc,
                             struct arena *arena)
{
    const struct post_ops *ops = chain->ops;
    uint32_t needed = post_op_bit(chain->yield);

    for (int i = 0; i < ops->store_count; i++)
        needed |= post_op_bit(ops->stores[i].value);
    for (int i = ops->count - 1; i >= 0; i--) {
        struct chain_port port = {{VALUE_POST_OP, i}};

        if (chain->skipped >> i & ~needed >> i & 1)
            continue;
        const struct chain_port *shared = desc->twin ? find_port(desc->twin, port.source) : NULL;

        if (shared)
            port.table = shared->table;
        else
            RVG_TRY(byte_table_of(desc->desc, ops, i, arena, &port.table));
        for (int input = 0; input < MAX_POST_OP_INPUTS; input++)
            needed |= post_op_bit(port.table ? port.table->key : ops->ops[i].inputs[input]);
        if (port.table) {
            chain->skipped |= port.table->post_ops;
            RVG_TRY(PUSH(arena, chain->ports, port));
        }
    }
    chain->skipped &= ~needed;
    return RVG_OK;
}

static int64_t *merged_stride(struct chain_port *port, bool columns, int merged)
{
    return columns ? &port->merged[merged].column : &port->merged[merged].row;
}

/* Whether, for every port, `axis` goes on where the last merged axis ends. */
static bool continues(struct chain *chain, bool columns, int axis)
{
    const struct chain_axes *axes = columns ? &chain->columns : &chain->rows;
    int last = axes->count - 1;

    FOR_EACH (struct chain_port, port, chain->ports)
        if (port->strides[axis] != *merged_stride(port, columns, last) * axes->dims[last])
            return false;
    return true;
}

static void merge_axes(struct chain *chain, const struct chain_desc *desc, bool columns)
{
    struct chain_axes *axes = columns ? &chain->columns : &chain->rows;
    int rank = desc->dims->rank, border = rank - desc->view.column_axes;

    *axes = (struct chain_axes){.dims = {1}, .extent = 1};
    for (int i = (columns ? rank : border) - 1; i >= (columns ? border : 0); i--) {
        int axis = desc->view.order[i];
        int64_t dim = desc->dims->dims[axis];

        axes->extent *= dim;
        if (dim == 1)
            continue;
        if (axes->count && continues(chain, columns, axis)) {
            axes->dims[axes->count - 1] *= dim;
            continue;
        }
        FOR_EACH (struct chain_port, port, chain->ports)
            *merged_stride(port, columns, axes->count) = port->strides[axis];
        axes->dims[axes->count++] = dim;
    }
    axes->count = max_of(axes->count, 1);
}

static struct port describe(const struct chain *chain, const struct chain_port *port,
                            const struct primitive_desc *desc)
{
    if (port->table)
        return (struct port){chain->ops->ops[port->source.index].dtype, COLUMNS_BROADCAST,
                             .same_every_row = true};

    bool is_index = port->source.kind == VALUE_INDEX;
    rvg_dtype dtype = is_index ? RVG_S32 : desc->args[port->source.index].memory.dtype;
    bool written = !is_index && desc->args[port->source.index].flags & ARG_WRITTEN;
    int64_t stride = port->merged[0].column;
    struct port described = {dtype, COLUMNS_STRIDED, .same_every_row = !port->merged[0].row,
                             .is_index = is_index};

    if (stride == 0 && !written)
        described.columns = COLUMNS_BROADCAST;
    else if (stride == (is_index ? 1 : dtype_bytes(dtype)) || chain->columns.extent == 1)
        described.columns = COLUMNS_CONTIGUOUS;
    return described;
}

AT_LOAD rvg_status chain_open(struct chain *chain, const struct chain_desc *desc, struct expr *e)
{
    static struct post_ops none; /* as a constant, its zeros would be stored in the library */

    *chain = (struct chain){desc->ops ? desc->ops : &none, desc->yield};
    chain->allows_f16 = desc->desc->attributes.chains_in_f16;
    FOR_EACH (const struct port, port, e->ports)
        RVG_TRY(PUSH(e->arena, chain->own_ports, *port));
    RVG_TRY(add_sources(chain, desc, e->arena));
    if (desc->tabulates)
        RVG_TRY(add_tables(chain, desc, e->arena));
    merge_axes(chain, desc, true);
    merge_axes(chain, desc, false);
    FOR_EACH (struct chain_port, port, chain->ports)
        port->port = expr_port(e, describe(chain, port, desc->desc));
    return e->status;
}

/* One appending of a chain. */
struct chain_values {
    const struct chain *chain;
    struct expr *e;
    expr_id result;
    expr_id post_ops[MAX_POST_OPS];
};

static expr_id value_of(const struct chain_values *values, struct value value)
{
    if (value.kind == VALUE_POST_OP)
        return values->post_ops[value.index];
    if (value.kind == VALUE_RESULT || value.kind == VALUE_NONE)
        return values->result;

    const struct chain_port *port = find_port(values->chain, value);

    return expr_load(values->e, port->port, 0);
}

static expr_id append_post_op(const struct chain_values *values, int index)
{
    const struct post_op *op = &values->chain->ops->ops[index];
    const struct chain_port *port = find_port(values->chain, (struct value){VALUE_POST_OP, index});
    expr_id inputs[MAX_POST_OP_INPUTS] = {0};

    if (port) {
        expr_id key = value_of(values, port->table->key);

        return port->table->is_identity
                   ? key
                   : expr_look_up(values->e, port->port, port->table->key_dtype, key);
    }
    for (int i = 0; i < MAX_POST_OP_INPUTS; i++)
        if (!value_is_literal(op->inputs[i]))
            inputs[i] = value_of(values, op->inputs[i]);
    return post_op_apply(values->e, op, inputs, values->chain->allows_f16);
}

/* Stores the values that post-op `made` made, or with -1 those that none did. Storing each at once
 * frees its register. */
static void append_stores(const struct chain_values *values, int made)
{
    const struct post_ops *ops = values->chain->ops;

    for (const struct store *store = ops->stores; store < ops->stores + ops->store_count; store++) {
        const struct chain_port *port =
            find_port(values->chain, (struct value){VALUE_ARG, store->arg});

        if (made == (store->value.kind == VALUE_POST_OP ? store->value.index : -1))
            expr_store(values->e, port->port, 0, value_of(values, store->value));
    }
}

AT_LOAD expr_id chain_append(const struct chain *chain, struct expr *e, expr_id result)
{
    struct chain_values values = {chain, e, result};

    append_stores(&values, -1);
    for (int i = 0; i < chain->ops->count; i++) {
        if (!(chain->skipped >> i & 1))
            values.post_ops[i] = append_post_op(&values, i);
        append_stores(&values, i);
    }
    return value_of(&values, chain->yield);
}

/* Splits a flat position into one for each merged axis. */
static void locate(const struct chain_axes *axes, int64_t position, int64_t *at)
{
    for (int i = 0; i < axes->count - 1; i++) {
        at[i] = position % axes->dims[i];
        position /= axes->dims[i];
    }
    at[axes->count - 1] = position;
}

static inline void bind_port(const struct chain_port *port, char *const *args, int64_t offset,
                             int64_t step, struct port_binding *bindings)
{
    struct port_binding *binding = &bindings[port->port];

    if (port->source.kind == VALUE_ARG)
        binding->base = args[port->source.index] + offset;
    else if (port->table)
        binding->base = port->table->entries;
    else
        binding->first_index = offset;
    binding->row_stride = port->merged[0].row * step;
    binding->column_stride = port->merged[0].column;
}

static struct tile bind_stepped(const struct chain *chain, char *const *args, struct tile tile,
                                int64_t step, struct port_binding *bindings)
{
    int64_t row[RVG_MAX_RANK], column[RVG_MAX_RANK];

    locate(&chain->rows, tile.row, row);
    locate(&chain->columns, tile.column, column);
    FOR_EACH (const struct chain_port, port, chain->ports) {
        int64_t offset = row[0] * port->merged[0].row + column[0] * port->merged[0].column;

        for (int i = 1; i < chain->rows.count; i++)
            offset += row[i] * port->merged[i].row;
        for (int i = 1; i < chain->columns.count; i++)
            offset += column[i] * port->merged[i].column;
        bind_port(port, args, offset, step, bindings);
    }

    int64_t rows_left = chain->rows.dims[0] - row[0];

    if ((tile.rows - 1) * step >= rows_left)
        tile.rows = divide_up(rows_left, step);
    tile.columns = min_of(tile.columns, chain->columns.dims[0] - column[0]);
    return tile;
}

OUT_OF_LINE struct tile chain_bind(const struct chain *chain, char *const *args, struct tile tile,
                                   struct port_binding *bindings)
{
    return bind_stepped(chain, args, tile, 1, bindings);
}

static void move_own_ports(const struct chain *chain, struct stream_args *stream, int64_t rows,
                           int64_t columns)
{
    for (size_t i = 0; (rows || columns) && i < chain->own_ports.count; i++) {
        const struct port *port = &chain->own_ports.items[i];
        struct port_binding *binding = &stream->ports[i];

        if (!port->same_every_row)
            binding->first_index += rows * binding->row_stride;
        binding->first_index += columns * stream_column_stride(port, binding);
    }
}

void chain_run_stepped(const struct chain *chain, const struct kernel *kernel, char *const *args,
                       struct tile tile, int64_t step, struct stream_args *stream)
{
    struct tile part = {0};

    for (int64_t row = 0; row < tile.rows; row += part.rows)
        for (int64_t column = 0; column < tile.columns; column += part.columns) {
            part = (struct tile){tile.row + row * step, tile.column + column, tile.rows - row,
                                 tile.columns - column};
            part = bind_stepped(chain, args, part, step, stream->ports);
            stream->rows = part.rows;
            stream->columns = part.columns;
            move_own_ports(chain, stream, row, column);
            kernel_call(kernel, stream);
            move_own_ports(chain, stream, -row, -column);
        }
}

OUT_OF_LINE void chain_run(const struct chain *chain, const struct kernel *kernel,
                           char *const *args, struct tile tile, struct stream_args *stream)
{
    const struct chain_port *port = chain->ports.items;

    if (chain->rows.count > 1 || chain->columns.count > 1 || !tile.rows || !tile.columns) {
        chain_run_stepped(chain, kernel, args, tile, 1, stream);
        return;
    }

    /* The usual case is one part, and tiles are small enough for this to matter. */
    for (size_t left = chain->ports.count; left > 0; left--, port++)
        bind_port(port, args, tile.row * port->merged[0].row + tile.column * port->merged[0].column,
                  1, stream->ports);
    stream->rows = tile.rows;
    stream->columns = tile.columns;
    kernel_call(kernel, stream);
}

void chain_run_short(const struct chain *chain, const struct kernel *kernel, char *const *args,
                     const struct tile *tile, const struct short_stream_args *own)
{
    struct stream_args stream;

    stream.taps = own->taps;
    memcpy(stream.ports, own->ports, chain->own_ports.count * sizeof *own->ports);
    chain_run(chain, kernel, args, *tile, &stream);
}
