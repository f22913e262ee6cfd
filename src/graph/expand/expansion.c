#include "graph/expand/expansion.h"

#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "graph/edit.h"
#include "graph/expand/expand.h"
#include "graph/literal.h"
#include "graph/sparse.h"

static expand_function *const expansions[OP_KIND_COUNT] = {
#define EXPANSION(kind, function, ...) [OP_##kind] = (function),
#include "graph/expand/expansions.def"
#undef EXPANSION
};

bool op_is_composite(const struct op *op)
{
    return expansions[op->kind] && (op->kind != OP_SoftMax || op->output_count > 1) &&
           !is_sparse_constant(op);
}

bool op_may_go_ahead(const struct op *op)
{
    return samples_computed_source(op, (rvg_ids){0}, 0);
}

static bool only_moves_elements(const struct op *op)
{
    return op->kind == OP_Pad ||
           (op->kind == OP_Interpolate && op_string_is(op, "mode", "nearest"));
}

/* Those whose formulas pass an open dimension on, or whose inference has refused it. */
static bool takes_open_dims(const struct op *op)
{
    return op->kind == OP_Pad || op->kind == OP_Interpolate || op->kind == OP_ConvTranspose ||
           op->kind == OP_SoftMax || op->kind == OP_Dropout || op_has_class(op, CLASS_RECURRENT);
}

rvg_status check_composite(const struct op *op)
{
    rvg_dtype dtype = op->inputs[0]->desc.dtype;

    if (dtype == RVG_DTYPE_UNKNOWN || dtype_is_float(dtype) || only_moves_elements(op))
        return RVG_OK;
    return RVG_FAIL(RVG_UNSUPPORTED, "%s is not computed in %s", op_kind_name(op),
                    rvg_dtype_name(dtype));
}

bool is_among(rvg_ids ops, const struct op *op)
{
    FOR_EACH (const rvg_id, id, ops)
        if (*id == op->id)
            return true;
    return false;
}

struct tensor *term_of(struct expansion *e, rvg_op_desc desc)
{
    struct op *op = NULL;

    desc.name = desc.name ? desc.name : e->op->name;
    if (e->status == RVG_OK)
        e->status = graph_insert_op(e->graph, e->op, &desc, &op);
    return e->status == RVG_OK ? op->outputs[0] : e->op->inputs[0];
}

struct tensor *term_extent(struct expansion *e, int64_t dim)
{
    return term_of(e, (rvg_op_desc){"Extent", RVG_ATTRS(RVG_INT("dim", dim))});
}

struct tensor *term_cast(struct expansion *e, struct tensor *x, rvg_dtype dtype)
{
    const rvg_tensor_desc desc = {dtype, RVG_UNKNOWN};

    if (x->desc.dtype == dtype)
        return x;
    return term_of(e, (rvg_op_desc){"TypeCast", RVG_INPUTS(x->id), .output_descs = &desc});
}

struct tensor *term_input(struct expansion *e, size_t slot)
{
    return term_cast(e, e->op->inputs[slot], RVG_F32);
}

struct tensor *term_literal(struct expansion *e, rvg_dtype dtype, double number)
{
    struct tensor *literal = e->op->inputs[0];

    if (e->status == RVG_OK)
        e->status = literal_add(e->graph, dtype, number, &literal);
    return e->status == RVG_OK ? literal : e->op->inputs[0];
}

struct tensor *term_reshape(struct expansion *e, struct tensor *x, const rvg_tensor_desc *shape)
{
    if (desc_same_shape(&x->desc, shape))
        return x;
    return term_of(e, (rvg_op_desc){"StaticReshape", RVG_INPUTS(x->id),
                                    RVG_ATTRS(RVG_INT_ARRAY("shape", shape->dims, shape->rank))});
}

struct tensor *term_input_along(struct expansion *e, size_t slot, uint32_t axes)
{
    rvg_tensor_desc shape = e->op->inputs[0]->desc;

    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes >> axis & 1 ? shape.dims[axis] : 1;
    return term_reshape(e, term_input(e, slot), &shape);
}

struct tensor *term_reduce(struct expansion *e, const char *kind, struct tensor *x, uint32_t axes)
{
    int64_t list[RVG_MAX_RANK];
    size_t count = 0;

    for (int axis = 0; axis < x->desc.rank; axis++)
        if (axes >> axis & 1 && x->desc.dims[axis] != 1)
            list[count++] = axis;
    if (!count)
        return x;
    return term_of(e, (rvg_op_desc){kind, RVG_INPUTS(x->id),
                                    RVG_ATTRS(RVG_INT_ARRAY("axes", list, count),
                                              RVG_INT("keep_dims", true))});
}

struct tensor *term_sum_to(struct expansion *e, struct tensor *x, const struct tensor *operand)
{
    int missing = x->desc.rank - operand->desc.rank;
    uint32_t axes = 0;

    for (int axis = 0; axis < x->desc.rank; axis++)
        axes |= (uint32_t)(axis < missing || operand->desc.dims[axis - missing] == 1) << axis;
    return term_reduce(e, "ReduceSum", x, axes);
}

uint32_t axes_across_channels(const struct op *op)
{
    return (1U << op->inputs[0]->desc.rank) - 1 - (1U << op->facts.axis);
}

/* The result for an output, as a new tensor that nothing reads, so that the output can take over
 * its producer. */
static struct tensor *stand_in_for(struct expansion *e, size_t slot, size_t first_op)
{
    const rvg_tensor_desc *wanted = &e->op->outputs[slot]->desc;
    struct tensor *result = term_reshape(e, term_cast(e, e->results[slot], wanted->dtype), wanted);
    bool is_free = result->producer && result->producer->id >= first_op && !result->readers;

    for (size_t other = 0; other < e->op->output_count; other++)
        is_free = is_free && (other == slot || e->results[other] != result);
    return is_free ? result : term_unary(e, "Reorder", result);
}

static rvg_status expand(rvg_graph *graph, struct op *op, expand_function *formula)
{
    struct expansion e = {graph, op};
    size_t first_op = graph->ops.count;

    if (op_is_composite(op))
        RVG_TRY(check_composite(op));
    for (size_t slot = 0; slot < op->input_count + op->output_count; slot++)
        if (!desc_is_known(
                &(slot < op->input_count ? op->inputs[slot] : op->outputs[slot - op->input_count])
                     ->desc))
            return RVG_FAIL(RVG_INVALID, "compiling needs every shape and type");
    if (op_is_composite(op) && op_is_open(op) && !takes_open_dims(op))
        return RVG_FAIL(RVG_UNSUPPORTED, "it cannot have an open dimension");
    formula(&e);
    for (size_t slot = 0; slot < op->output_count; slot++)
        e.results[slot] = stand_in_for(&e, slot, first_op);
    RVG_TRY(e.status);
    for (size_t slot = 0; slot < op->output_count; slot++)
        graph_swap_producers(op->outputs[slot], e.results[slot]);
    graph_remove_op(graph, op, NULL);
    for (size_t id = graph->ops.count; id-- > first_op;)
        if (!op_is_read(graph->ops.items[id]))
            graph_remove_op(graph, graph->ops.items[id], NULL);
    return RVG_OK;
}

rvg_status graph_expand_op(rvg_graph *graph, struct op *op)
{
    RVG_TRY_AT(expand(graph, op, expansions[op->kind]), "%s", op_label(op).text);
    return RVG_OK;
}

/* The tensor's producer, and theirs in turn, if nothing reads them any more. Those are the ops
 * that a formula has gone ahead of. */
static void remove_unread(rvg_graph *graph, const struct tensor *tensor)
{
    struct op *op = tensor->producer;

    if (!op || op_is_read(op))
        return;
    graph_remove_op(graph, op, NULL);
    for (size_t slot = 0; slot < op->input_count; slot++)
        remove_unread(graph, op->inputs[slot]);
}

/* For a formula that reads past the op's neighbours. */
static rvg_status expand_reader(rvg_graph *graph, struct op *op, expand_function *formula)
{
    RVG_TRY_AT(expand(graph, op, formula), "%s", op_label(op).text);
    for (size_t slot = 0; slot < op->input_count; slot++)
        remove_unread(graph, op->inputs[slot]);
    return RVG_OK;
}

/* One round over a partition. Ops with ids from `first_added` on come from this round. */
typedef rvg_status round_function(rvg_graph *graph, struct op *op, rvg_ids partition,
                                  size_t first_added);

static rvg_status go_ahead_of_enlargements(rvg_graph *graph, struct op *op, rvg_ids partition,
                                           size_t first_added)
{
    (void)first_added;
    return reads_enlarged_source(op, partition)
               ? expand_reader(graph, op, expand_reader_of_enlarged)
               : RVG_OK;
}

static rvg_status expand_composites(rvg_graph *graph, struct op *op, rvg_ids partition,
                                    size_t first_added)
{
    const struct op *reshape = merged_repeats_read_by(op);

    if (op_is_composite(op))
        return graph_expand_op(graph, op);
    if (reshape && reshape->id >= first_added && reshape->inputs[0]->producer->id >= first_added &&
        !follows_convolution(op, partition))
        return expand_reader(graph, op, expand_reader_of_repeats);
    return RVG_OK;
}

static rvg_status go_ahead_with_gathers(rvg_graph *graph, struct op *op, rvg_ids partition,
                                        size_t first_added)
{
    return samples_computed_source(op, partition, first_added)
               ? expand_reader(graph, op, expand_sampler_of_computed)
               : RVG_OK;
}

static rvg_status run_round(struct arena *arena, rvg_graph *graph, rvg_ids *ops,
                            round_function *visit)
{
    size_t first_added = graph->ops.count, live = 0;
    VEC(rvg_id) ids = {0};

    FOR_EACH (const rvg_id, id, *ops) {
        rvg_id added = graph->ops.count;

        RVG_TRY(visit(graph, graph->ops.items[*id], *ops, first_added));
        RVG_TRY(PUSH(arena, ids, *id));
        for (; added < graph->ops.count; added++)
            RVG_TRY(PUSH(arena, ids, added));
    }
    FOR_EACH (const rvg_id, id, ids)
        if (!graph->ops.items[*id]->removed)
            ids.items[live++] = *id;
    *ops = (rvg_ids){ids.items, live};
    return RVG_OK;
}

rvg_status graph_expand_ops(struct arena *arena, rvg_graph *graph, rvg_ids *ops)
{
    RVG_TRY(run_round(arena, graph, ops, go_ahead_of_enlargements));
    RVG_TRY(run_round(arena, graph, ops, expand_composites));
    return run_round(arena, graph, ops, go_ahead_with_gathers);
}
