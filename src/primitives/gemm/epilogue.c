#include "primitives/gemm/epilogue.h"

#include <math.h>
#include <string.h>

#include "base/runtime_size.h"
#include "cpu/function.h"
#include "primitives/gemm/requantizing.h"

enum { PORT_SUMS };
enum { PREFETCHING_DEPTH = 64 };

/* Recognising what registers can do */

struct matcher {
    const struct chain_desc *chain;
    int column_axis;
    rvg_dtype sums;
    bool takes_residual;
    struct epilogue *epilogue;
};

static bool has_contiguous_columns(const struct matcher *m, int arg)
{
    const struct memory_desc *memory = &m->chain->desc->args[arg].memory;

    return memory->dtype == m->sums && memory_is_contiguous(memory, m->column_axis);
}

static bool match_addend(struct matcher *m, int arg)
{
    const struct memory_desc *memory = &m->chain->desc->args[arg].memory;
    struct register_epilogue *registers = &m->epilogue->in_registers;
    bool is_one_row = memory_distinct_elements(memory) == memory->dims[m->column_axis];

    if (!has_contiguous_columns(m, arg) || registers->adds_residual || registers->clamps)
        return false;
    if (is_one_row && !registers->adds_bias) {
        m->epilogue->bias = arg;
        return registers->adds_bias = true;
    }
    if (!is_one_row && !m->takes_residual)
        return false;
    m->epilogue->residual = arg;
    return registers->adds_residual = true;
}

static bool match_bounds(struct register_epilogue *registers, float low, float high)
{
    registers->low = fminf(fmaxf(registers->clamps ? registers->low : -INFINITY, low), high);
    registers->high = fminf(fmaxf(registers->clamps ? registers->high : INFINITY, low), high);
    registers->clamps = true;
    return !isnan(low) && !isnan(high);
}

static bool match_literal(struct register_epilogue *registers, const char *function, float literal)
{
    if (strcmp(function, "maximum") == 0)
        return match_bounds(registers, literal, INFINITY);
    if (strcmp(function, "minimum") == 0)
        return match_bounds(registers, -INFINITY, literal);
    if (strcmp(function, "multiply") != 0 || registers->scales || registers->adds_bias ||
        registers->adds_residual || registers->clamps)
        return false;
    registers->scale = literal;
    return registers->scales = true;
}

static bool match_post_op(struct matcher *m, const struct post_op *op, struct value sums)
{
    const char *function = function_name(op->function);
    bool sums_first = same_value(op->inputs[0], sums);
    struct value other = op->inputs[sums_first];

    if (!function || op->dtype != RVG_F32 || op->inputs[2].kind != VALUE_NONE ||
        !same_value(op->inputs[!sums_first], sums))
        return false;
    if (other.kind == VALUE_ARG)
        return strcmp(function, "add") == 0 && match_addend(m, other.index);
    if (other.kind == VALUE_PARAM)
        return match_literal(&m->epilogue->in_registers, function, op->params[other.index]);
    if (other.kind != VALUE_NONE || !sums_first)
        return false;
    if (strcmp(function, "relu") == 0)
        return match_bounds(&m->epilogue->in_registers, 0, INFINITY);
    return strcmp(function, "clamp") == 0 &&
           match_bounds(&m->epilogue->in_registers, op->params[0], op->params[1]);
}

static bool match_chain(struct matcher *m)
{
    const struct post_ops *ops = m->chain->ops;
    struct value sums = RESULT_VALUE;

    for (int i = 0; i < ops->count; sums = (struct value){VALUE_POST_OP, i++})
        if (!match_post_op(m, &ops->ops[i], sums))
            return false;
    m->epilogue->destination = ops->stores[0].arg;
    return ops->store_count == 1 && same_value(ops->stores[0].value, sums) &&
           has_contiguous_columns(m, ops->stores[0].arg);
}

static bool has_columns(const struct matcher *m, int arg, bool is_one_row)
{
    const struct memory_desc *memory = &m->chain->desc->args[arg].memory;

    return memory_is_contiguous(memory, m->column_axis) &&
           (!is_one_row || memory_distinct_elements(memory) == memory->dims[m->column_axis]);
}

/* Leaves the epilogue as it is unless registers can do the whole chain. */
static rvg_status match_integer_chain(struct matcher *m, struct arena *arena)
{
    const struct post_ops *ops = m->chain->ops;
    struct epilogue *epilogue = m->epilogue;
    struct requantizing match;

    RVG_TRY(match_requantizing(m->chain, arena, &match));
    if (!match.form.applies || ops->store_count > 1 || !has_columns(m, match.scale, true) ||
        !has_columns(m, match.bias, true) || !has_columns(m, ops->stores[0].arg, false) ||
        (match.adds_residual && !has_columns(m, match.residual, false)))
        return RVG_OK;
    epilogue->in_registers = (struct register_epilogue){
        .adds_bias = true, .adds_residual = match.adds_residual, .requantization = match.form};
    epilogue->requantization = match.numbers;
    epilogue->scale = match.scale;
    epilogue->bias = match.bias;
    epilogue->residual = match.adds_residual ? match.residual : NO_ARG;
    epilogue->destination = ops->stores[0].arg;
    return RVG_OK;
}

/* Planning */

/* Gives a bias of one axis the chain's dims. */
static void broadcast_bias(struct memory_desc *bias, const struct memory_desc *dims,
                           int column_axis)
{
    struct memory_desc wide = {bias->dtype, dims->rank};

    memcpy(wide.dims, dims->dims, sizeof wide.dims);
    wide.strides[column_axis] = bias->strides[0];
    *bias = wide;
}

static rvg_status open_chain(struct epilogue *epilogue, struct chain_desc chain, int bias,
                             rvg_dtype sums, struct expr *e)
{
    expr_port(e, (struct port){sums});
    chain.slots = bias == NO_ARG ? 0 : UINT64_C(1) << bias;
    chain.tabulates = !epilogue->in_registers.requantization.applies;
    return chain_open(&epilogue->chain, &chain, e);
}

/* Whether, for every port, each row goes on where the one before ends. */
static bool has_dense_rows(const struct chain *chain)
{
    FOR_EACH (const struct chain_port, port, chain->ports)
        if (port->merged[0].row != chain->columns.extent * port->merged[0].column)
            return false;
    return chain->rows.count == 1 && chain->columns.extent > 1;
}

static bool has_float_matrix(const struct expr *e)
{
    FOR_EACH (const struct port, port, e->ports)
        if (port->dtype == RVG_F32 && port->columns == COLUMNS_CONTIGUOUS && !port->same_every_row)
            return true;
    return false;
}

/* `bias` is one that the register epilogue does not add. */
static rvg_status plan_stream(struct kernel_set *set, const struct epilogue_desc *desc,
                              const struct chain_desc *chain, int bias, struct epilogue *epilogue)
{
    struct expr e = expr_make(set->arena);

    RVG_TRY(open_chain(epilogue, *chain, bias, gemm_facts(desc->unit)->sums, &e));
    expr_id sums = desc->load_sums ? desc->load_sums(&e, PORT_SUMS, desc->context)
                                   : expr_load(&e, PORT_SUMS, 0);
    enum expr_type type = expr_type_for(gemm_facts(desc->unit)->sums);

    if (!epilogue->chain.allows_f16)
        sums = expr_convert(&e, type, sums);
    if (bias != NO_ARG) {
        expr_id addend = expr_load(&e, chain_port_of(&epilogue->chain, bias), 0);

        sums = expr_add(&e, sums, expr_convert(&e, expr_type_of(&e, sums), addend));
    }
    chain_append(&epilogue->chain, &e, expr_convert(&e, type, sums));
    epilogue->has_stream = true;
    /* Integer sums have a scale for each column, which then stays in registers. But a matrix of
     * floats gains more from being fetched in order. */
    bool keeps_scales = desc->unit == GEMM_INT8 && (desc->buffers || !has_float_matrix(&e));
    enum stream_order order = keeps_scales ? DOWN_ROWS : ANY_ORDER;
    int64_t extent = epilogue->chain.columns.extent;

    epilogue->joins_rows = !desc->buffers && has_dense_rows(&epilogue->chain) &&
                           extent <= gemm_geometry(&set->target, desc->unit).panel;
    int64_t columns = epilogue->joins_rows ? 0 : desc->usual_columns ? desc->usual_columns : extent;

    return stream_create_for(set, "epilogue", &e, order, 0, columns, &epilogue->kernel);
}

/* A bias is present, and has the chain's dims. */
AT_LOAD OUT_OF_LINE static rvg_status
plan_epilogue(struct kernel_set *set, const struct epilogue_desc *desc, struct epilogue *epilogue)
{
    const struct epilogue empty = {.sum_bytes = gemm_facts(desc->unit)->sum_bytes,
                                   .bias_bytes = gemm_facts(desc->unit)->sum_bytes >> desc->narrows,
                                   .scale = NO_ARG,
                                   .bias = NO_ARG,
                                   .residual = NO_ARG,
                                   .destination = NO_ARG};
    const struct chain_desc *chain = &desc->chain;
    struct matcher m = {chain, chain->view.order[chain->dims->rank - 1],
                        desc->narrows ? RVG_F16 : gemm_facts(desc->unit)->sums,
                        .epilogue = epilogue};
    bool may_use_registers =
        !desc->buffers && (desc->unit == GEMM_F32 || desc->narrows ||
                           (desc->unit == GEMM_F16_SUMS && chain->desc->attributes.chains_in_f16));
    int bias = desc->bias;

    /* The kernel reads a residual that is wider than a panel in pieces. Only a deep product leaves
     * it the time to fetch each. */
    m.takes_residual =
        desc->depth >= PREFETCHING_DEPTH ||
        chain->dims->dims[m.column_axis] <= gemm_geometry(&set->target, desc->unit).panel;

    *epilogue = empty;
    if (!desc->buffers && gemm_facts(desc->unit)->sums == RVG_S32 && target_has_rvv(&set->target))
        RVG_TRY(match_integer_chain(&m, set->arena));
    if (epilogue->in_registers.requantization.applies ||
        (may_use_registers && (bias == NO_ARG || match_addend(&m, bias)) && match_chain(&m))) {
        RVG_TRY(open_chain(epilogue, *chain, bias, RVG_F32, &(struct expr){.arena = set->arena}));
        if (epilogue->chain.rows.dims[0] % desc->period == 0)
            return RVG_OK;
    }
    m.takes_residual = false;
    *epilogue = empty;
    if (may_use_registers && !desc->narrows && bias != NO_ARG && match_addend(&m, bias))
        bias = NO_ARG;
    return plan_stream(set, desc, chain, bias, epilogue);
}

AT_LOAD rvg_status epilogue_plan(struct kernel_set *set, const struct epilogue_desc *given,
                                 struct epilogue *epilogue)
{
    struct epilogue_desc desc = *given;
    struct chain_desc *chain = &desc.chain;
    struct primitive_desc primitive;

    chain->desc = memcpy(&primitive, chain->desc, primitive_desc_bytes(chain->desc));
    if (desc.bias != NO_ARG && !memory_is_present(&primitive.args[desc.bias].memory))
        desc.bias = NO_ARG;
    if (desc.bias != NO_ARG && primitive.args[desc.bias].memory.rank < chain->dims->rank)
        broadcast_bias(&primitive.args[desc.bias].memory, chain->dims,
                       chain->view.order[chain->dims->rank - 1]);
    return plan_epilogue(set, &desc, epilogue);
}

void epilogue_describe(const struct epilogue *epilogue, struct product_desc *product)
{
    product->epilogue = epilogue->in_registers;
    product->has_stream_epilogue = epilogue->has_stream;
}

/* Running */

static int64_t buffer_stride_for(const struct product *product)
{
    return min_of(product->block_columns, product->desc.columns) * product->sum_bytes;
}

int64_t epilogue_scratch_bytes(const struct epilogue *epilogue, const struct product *product)
{
    int64_t buffer_bytes =
        epilogue->has_stream ? product->buffer_rows * buffer_stride_for(product) : 0;

    return product->scratch_bytes + round_up(buffer_bytes, RVG_ALIGNMENT);
}

struct product_output epilogue_begin(const struct epilogue *epilogue,
                                     const struct epilogue_call *where, char *buffer,
                                     int64_t buffer_stride)
{
    struct product_output output = {.c_stride = buffer_stride};
    struct port_binding ports[MAX_PORTS];

    output.c = buffer;
    if (epilogue->bias != NO_ARG)
        output.bias = where->args[epilogue->bias] + where->tile.column * epilogue->bias_bytes;
    if (epilogue->has_stream)
        return output;
    if (epilogue->scale != NO_ARG)
        output.scale = where->args[epilogue->scale] + where->tile.column * F32_BYTES;
    output.requantization = &epilogue->requantization;
    chain_bind(&epilogue->chain, where->args, where->tile, ports);
    const struct port_binding *destination =
        &ports[chain_port_of(&epilogue->chain, epilogue->destination)];

    output.c = (char *)destination->base;
    output.c_stride = destination->row_stride;

    if (epilogue->residual != NO_ARG) {
        const struct port_binding *port =
            &ports[chain_port_of(&epilogue->chain, epilogue->residual)];

        output.residual = port->base;
        output.residual_stride = port->row_stride;
    }
    return output;
}

void epilogue_run_stream(const struct epilogue *epilogue, const struct epilogue_call *where,
                         const char *buffer, int64_t buffer_stride)
{
    struct stream_args stream;

    if (!epilogue->has_stream)
        return;
    stream.taps = 0;
    stream.ports[PORT_SUMS] = (struct port_binding){{buffer}, buffer_stride, epilogue->sum_bytes};
    if (epilogue->joins_rows && where->tile.columns == epilogue->chain.columns.extent &&
        buffer_stride == where->tile.columns * epilogue->sum_bytes) {
        chain_bind(&epilogue->chain, where->args, where->tile, stream.ports);
        stream.rows = 1;
        stream.columns = where->tile.rows * where->tile.columns;
        kernel_call(&epilogue->kernel, &stream);
        return;
    }
    chain_run_stepped(&epilogue->chain, &epilogue->kernel, where->args, where->tile,
                      where->skipped_rows + 1, &stream);
}

struct epilogue_call epilogue_part(const struct epilogue_call *where, struct tile part)
{
    struct epilogue_call call = *where;

    call.tile = (struct tile){where->tile.row + part.row, where->tile.column + part.column,
                              part.rows, part.columns};
    return call;
}

struct stream_call {
    const struct epilogue *epilogue;
    const struct epilogue_call *where;
    const struct product_output *output;
};

static void run_stream_on_part(void *context, struct tile part)
{
    const struct stream_call *stream_call = context;
    struct epilogue_call call = epilogue_part(stream_call->where, part);

    epilogue_run_stream(stream_call->epilogue, &call, stream_call->output->c,
                        stream_call->output->c_stride);
}

void epilogue_multiply(const struct epilogue *epilogue, const struct epilogue_call *where,
                       const struct product *product, struct product_call *call)
{
    struct stream_call stream_call = {epilogue, where, &call->output};

    call->rows = where->tile.rows;
    call->columns = where->tile.columns;
    call->output = epilogue_begin(epilogue, where, call->scratch + product->scratch_bytes,
                                  buffer_stride_for(product));
    call->stream_epilogue = epilogue->has_stream ? run_stream_on_part : NULL;
    call->context = &stream_call;
    product_run(product, call);
    call->context = NULL;
}
