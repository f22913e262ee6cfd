#include "backend_dnnl/lower/lower.h"

#include "backend_dnnl/lower/computed_dims.h"
#include "backend_dnnl/lower/layouts.h"
#include "backend_dnnl/lower/one_row.h"
#include "backend_dnnl/lower/order.h"
#include "backend_dnnl/lower/ports.h"
#include "backend_dnnl/lower/precision.h"
#include "backend_dnnl/lower/requirements.h"
#include "backend_dnnl/lower/scans.h"
#include "backend_dnnl/lower/select_step.h"
#include "backend_dnnl/lower/states.h"
#include "backend_dnnl/lower/step_builder.h"
#include "backend_dnnl/lower/steps.h"
#include "backend_dnnl/lower/view_ops.h"
#include "backend_dnnl/memory/storage.h"
#include "backend_dnnl/memory/weights.h"
#include "backend_dnnl/quantize/quantized.h"
#include "backend_dnnl/schedule/schedule.h"
#include "backend_dnnl/sparse/constant.h"
#include "backend_dnnl/support/check.h"
#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/sparse.h"

/* An empty tensor needs no step, and no memory. */
static rvg_status lower_empty(struct lowering *l, const struct op *op)
{
    for (size_t i = 0; i < op->output_count; i++) {
        struct memory_desc memory = row_major(op->outputs[i]);
        struct view view;

        if (!is_empty(op->outputs[i]))
            return RVG_FAIL(RVG_UNSUPPORTED, "a tensor with no elements has no statistics");
        RVG_TRY(new_scratch(l, &memory, &view));
        RVG_TRY(place_tensor(l, op->outputs[i], &view));
    }
    return RVG_OK;
}

static bool is_grouped_quantize(const struct op *op)
{
    return is_quantize(op) && op_string_is(op, "qtype", "per_group");
}

/* Whether the op only changes how its input is read, and so needs no kernel. */
static bool is_addressing(const struct lowering *l, const struct op *op)
{
    struct quantized unused;

    return op_has_class(op, CLASS_VIEW) || op->kind == OP_Extent || is_dequantize(op) ||
           is_sparse_constant(op) || stays_quantized(l, op, &unused) ||
           (is_widening_cast(op) && !l->is_alone);
}

static rvg_status lower_first(struct lowering *l, struct op *const *ops, size_t count,
                              size_t *taken)
{
    const struct op *op = ops[0];
    struct quantized quantized;

    *taken = 1;
    if (op->kind == OP_ScanBegin)
        return lower_scan_begin(l, op);
    if (op->kind == OP_ScanEnd)
        return lower_scan_end(l, op);
    if (op->kind == OP_SetExtent)
        return lower_set_extent(l, op);
    if (is_empty(op->outputs[0]))
        return lower_empty(l, op);
    if (is_sparse_constant(op))
        return lower_sparse_constant(l, op);
    if (l->is_alone && !(op->kind == OP_MatMul && is_sparse_constant(op->inputs[1]->producer)))
        RVG_TRY(materialise_inputs(l, op));
    if (op->kind == OP_Extent)
        return lower_extent(l, op);
    if (is_dequantize(op))
        return lower_dequantize(l, op);
    if (stays_quantized(l, op, &quantized))
        return place_quantized(l, op, &quantized);
    if (is_addressing(l, op))
        return lower_view(l, op);
    if (is_grouped_quantize(op))
        return lower_grouped_quantize(l, op);
    if (op->kind == OP_Concat)
        return lower_concat(l, ops, count, taken);
    return lower_fused(l, ops, count, taken);
}

static rvg_status lower_ops(struct lowering *l, struct op *const *ops, size_t count)
{
    for (size_t i = 0, taken; i < count; i += taken)
        RVG_TRY_AT(lower_first(l, ops + i, count - i, &taken), "%s", op_label(ops[i]).text);
    return RVG_OK;
}

static rvg_status lower_each_op(struct lowering *l)
{
    l->partition = 0;
    l->is_alone = true;
    FOR_EACH_OP (op, l->request->graph)
        if (op->kind != OP_End) {
            RVG_TRY_AT(keep_to_known_dims(l, op), "%s", op_label(op).text);
            RVG_TRY(lower_ops(l, &op, 1));
        }
    return RVG_OK;
}

static bool has_its_inputs(const struct lowering *l, const struct op *op)
{
    for (size_t i = 0; i < op->input_count; i++)
        if (!placement_of(l, op->inputs[i])->view.buffer &&
            !placement_of(l, op->inputs[i])->quantized)
            return false;
    return true;
}

static rvg_status lower_in_fusing_order(struct lowering *l, struct op_chain **chain_of,
                                        struct op **ops, size_t count)
{
    RVG_TRY(order_for_fusion(l, chain_of, ops, count));
    return lower_ops(l, ops, count);
}

/* Views of the partition's inputs are lowered first, so that none stands between two ops that could
 * share a step. No op moves into a scan or out of it. */
static rvg_status lower_partition(struct lowering *l, rvg_ids ids, struct op_chain **chain_of,
                                  struct op **ops)
{
    size_t count = 0;

    l->is_alone = ids.count == 1;
    FOR_EACH (const rvg_id, id, ids) {
        struct op *op = l->request->graph->ops.items[*id];
        bool is_bracket = op->kind == OP_ScanBegin || op->kind == OP_ScanEnd;

        RVG_TRY_AT(keep_to_known_dims(l, op), "%s", op_label(op).text);
        if (is_bracket) {
            RVG_TRY(lower_in_fusing_order(l, chain_of, ops, count));
            count = 0;
        }
        if (is_bracket || (has_its_inputs(l, op) && is_addressing(l, op)))
            RVG_TRY(lower_ops(l, &op, 1));
        else
            ops[count++] = op;
    }
    return lower_in_fusing_order(l, chain_of, ops, count);
}

static rvg_status lower_partitions(struct lowering *l)
{
    const struct lowering_request *request = l->request;
    struct op_chain **chain_of;
    struct op **ops;

    if (!request->partitions)
        return lower_each_op(l);
    RVG_TRY(NEW(&l->arena, chain_of, request->graph->ops.count));
    RVG_TRY(NEW(&l->arena, ops, request->graph->ops.count));
    for (size_t index = 0; index < request->partition_count; index++) {
        l->partition = request->first_partition + index;
        RVG_TRY(lower_partition(l, request->partitions[index], chain_of, ops));
    }
    return RVG_OK;
}

static rvg_status check_known(const struct tensor *tensor)
{
    if (desc_is_known(&tensor->desc))
        return RVG_OK;
    return RVG_FAIL(RVG_INVALID, "tensor %u '%s' is %s: compiling needs every shape and type",
                    tensor->id, tensor->name, rvg_desc_format(&tensor->desc).text);
}

/* Ops are checked again, since some types and ranks may have been unknown during partitioning. */
static rvg_status check_graph(struct lowering *l)
{
    FOR_EACH (struct tensor *const, input, l->request->graph->inputs)
        RVG_TRY(check_known(*input));
    FOR_EACH_OP (op, l->request->graph) {
        if (op->kind != OP_End)
            RVG_TRY_AT(check_lowerable(&l->request->target, op), "%s", op_label(op).text);
        for (size_t i = 0; i < op->output_count; i++)
            RVG_TRY(check_known(op->outputs[i]));
    }
    return RVG_OK;
}

static rvg_status finish_executable(struct lowering *l)
{
    RVG_TRY(dims_copy(&l->executable->dims, dims_of(l)));
    return executable_finish(l->executable);
}

static const struct {
    const char *name;
    rvg_status (*run)(struct lowering *l);
} stages[] = {
    {"check_graph", check_graph},
    {"list_requirements", list_requirements},
    {"choose_precisions", choose_precisions},
    {"bind_ports", bind_ports},
    {"bind_scalings", bind_scalings},
    {"propagate_preferred_views", propagate_preferred_views},
    {"lower_partitions", lower_partitions},
    {"update_states", update_states},
    {"schedule_loops", schedule_loops},
    {"plan_storage", plan_storage},
    {"finish", finish_executable},
};

static void dump_steps(const struct executable *executable, const struct log *log)
{
    static const char *const spaces[SPACE_COUNT] = {"tile",    "input",   "output",
                                                    "weights", "scratch", "extents"};

    for (size_t i = 0; i < executable->steps.count; i++) {
        const struct step *step = &executable->steps.items[i];
        if (step->scan.step_count)
            log_line(log, LOG_DUMPS, "  scan of %zu steps, %s times:", step->scan.step_count,
                     rvg_dims_format(&executable->dims, step->scan.turns).text);
        if (step->loop)
            log_line(log, LOG_DUMPS, "  loop of %zu steps:", step_span(step));
        log_line(log, LOG_DUMPS, "  step %zu: %s, %s", i,
                 step->primitive ? primitive_kind_name(step->primitive->plan.desc->kind)
                                 : step->view_name,
                 step->primitive ? step->primitive->implementation->name : "view");

        for (unsigned arg = 0; step->primitive && arg < step->primitive->plan.desc->arg_count;
             arg++) {
            const struct arg *described = &step->primitive->plan.desc->args[arg];
            struct location at = step->args[arg];

            if (memory_is_present(&described->memory))
                log_line(log, LOG_DUMPS, "    %s %s at %s %u + %s",
                         described->flags & ARG_WRITTEN ? "writes" : "reads",
                         memory_format(&described->memory).text, spaces[at.space], at.index,
                         rvg_dims_format(&executable->dims, at.offset).text);
        }
    }
}

static rvg_status run_stages(struct lowering *l)
{
    const rvg_context *context = l->request->context;

    RVG_TRY(ALLOCATED(l->memo));
    RVG_TRY(NEW(&l->arena, l->placements, l->request->graph->tensors.count));
    RVG_TRY(NEW(&l->arena, l->builder, 1));
    l->builder->lowering = l;
    RVG_TRY(executable_create(&context->allocator, &l->request->target, &l->executable));
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        rvg_status status = stages[i].run(l);

        RVG_TRY(dims_take_status(dims_of(l))); /* which may have caused any other failure */
        RVG_TRY(status);
        log_line(log_of(l), LOG_DECISIONS, "lowering %s: %zu steps", stages[i].name,
                 l->executable->steps.count);
    }
    if (log_wants(log_of(l), LOG_DUMPS))
        dump_steps(l->executable, log_of(l));
    return RVG_OK;
}

static rvg_status lower_plan(const struct lowering_request *request, struct executable **executable)
{
    struct lowering_request expanded = *request;
    rvg_graph *copy = NULL;
    struct lowering l = {.request = &expanded,
                         .arena = arena_make(&request->context->allocator),
                         .extents = {SPACE_EXTENTS},
                         .memo = context_lend_memo(request->context),
                         .partition = RVG_NO_PARTITION};
    rvg_status status = expand_request(&l.arena, &expanded, &copy);

    if (status == RVG_OK)
        status = run_stages(&l);
    forget_weights(&l);
    rvg_graph_destroy(copy);
    context_return_memo(request->context, l.memo);
    arena_free(&l.arena);
    if (status != RVG_OK)
        shared_release(l.executable);
    *executable = status == RVG_OK ? l.executable : NULL;
    return status;
}

/* The general plan serves one row too, so a graph that is not valid with one row just has that. */
static rvg_status add_one_row_plan(struct lowering_request request, struct executable *general)
{
    struct arena arena = arena_make(&request.context->allocator);
    uint64_t row_dims = row_dims_of(request.graph);
    rvg_graph *copy = NULL;

    if (!row_dims)
        return RVG_OK;
    rvg_status status = narrow_request(&arena, general, row_dims, &request, &copy);

    if (status == RVG_OK)
        status = lower_plan(&request, &general->one_row);
    general->row_dims = status == RVG_OK ? row_dims : 0;
    rvg_graph_destroy(copy);
    arena_free(&arena);
    if (status != RVG_INVALID && status != RVG_UNSUPPORTED)
        return status;
    log_line(&request.context->log, LOG_DECISIONS, "no plan for one row: %s", rvg_last_error());
    return RVG_OK;
}

rvg_status lower(const struct lowering_request *request, struct executable **executable)
{
    RVG_TRY(lower_plan(request, executable));
    rvg_status status = add_one_row_plan(*request, *executable);

    if (status != RVG_OK) {
        shared_release(*executable);
        *executable = NULL;
    }
    return status;
}
