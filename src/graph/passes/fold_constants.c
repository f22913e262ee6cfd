/* Each op whose inputs are all constant is run now, by the kernels that would have run it later. */
#include <math.h>

#include "base/dtype.h"
#include "base/tensor_desc.h"
#include "graph/copy.h"
#include "graph/edit.h"
#include "graph/infer/infer.h"
#include "graph/passes/pass.h"
#include "graph/recurrent.h"

/* A result may be this much larger than its inputs. Past that, storing it costs more than
 * computing it, as for an outer product. */
enum { GROWTH_ALLOWANCE = 4 << 20 };

/* An output, or an input of an unsupported op, cannot be folded: some partition must write it. */
static bool stays_inside(const struct partitioning *state, const struct tensor *tensor)
{
    FOR_EACH_READER (reader, tensor)
        if (!backend_takes(state, reader->op))
            return false;
    return true;
}

/* Whether the op is a product with the tensor as its weights, or looks its rows up at run time. */
static bool reads_as_weights(const struct op *op, const struct tensor *tensor)
{
    if (op->kind == OP_Gather)
        return !op->inputs[1]->data;
    if (op_has_class(op, CLASS_RECURRENT))
        return op->inputs[LAYER_WEIGHTS] == tensor || op->inputs[LAYER_RECURRENT] == tensor;
    return (op->kind == OP_MatMul || op->kind == OP_Convolution) && op->inputs[1] == tensor;
}

/* Perhaps through views and casts. */
static bool reaches_weights(const struct tensor *tensor, int depth)
{
    FOR_EACH_READER (reader, tensor) {
        const struct op *op = reader->op;
        bool passes_on = op_has_class(op, CLASS_VIEW) || op->kind == OP_TypeCast;

        if (passes_on ? depth > 0 && reaches_weights(op->outputs[0], depth - 1)
                      : reads_as_weights(op, tensor))
            return true;
    }
    return false;
}

static bool is_foldable(const struct partitioning *state, const struct op *op)
{
    enum { MOST_VIEWS = 4 };
    size_t input_bytes = 0;

    if (op_is_open(op) || op->kind == OP_ScanBegin)
        return false;
    for (size_t i = 0; i < op->input_count; i++) {
        if (!op->inputs[i]->data)
            return false;
        input_bytes += rvg_desc_bytes(&op->inputs[i]->desc);
    }
    /* The transpose of a tied embedding is packed from the table, without a copy between. */
    bool is_tied = op->kind == OP_StaticTranspose && op->inputs[0]->reader_count > 1;

    if ((is_dequantize(op) || is_tied) && reaches_weights(op->outputs[0], MOST_VIEWS))
        return false;
    if (op->kind == OP_SparseToDense && reaches_weights(op->outputs[0], 0))
        return false;
    for (size_t i = 0; i < op->output_count; i++) {
        const struct tensor *output = op->outputs[i];

        if (!desc_is_known(&output->desc) || output->desc.layout == RVG_LAYOUT_STRIDED ||
            rvg_desc_bytes(&output->desc) > 2 * input_bytes + GROWTH_ALLOWANCE ||
            !stays_inside(state, output))
            return false;
    }
    return backend_takes(state, op);
}

/* Processors give NaNs different signs and payloads, but must write the same compiled file. */
static void make_nans_canonical(const rvg_tensor_desc *desc, void *elements)
{
    enum { F16_NAN = 0x7E00, BF16_NAN = 0x7FC0 };
    int64_t count = rvg_desc_elements(desc);
    float *floats = elements, value;
    uint16_t *halves = elements;

    for (int64_t i = 0; desc->dtype == RVG_F32 && i < count; i++)
        floats[i] = isnan(floats[i]) ? NAN : floats[i];
    for (int64_t i = 0; dtype_bytes(desc->dtype) == sizeof *halves && i < count; i++)
        if (dtype_read_float(desc->dtype, &halves[i], &value) && isnan(value))
            halves[i] = desc->dtype == RVG_F16 ? F16_NAN : BF16_NAN;
}

static rvg_status compute(struct partitioning *state, const struct op *op, rvg_data **results)
{
    const rvg_allocator *allocator = &state->arena.allocator;
    rvg_id ids[MAX_INFERRED_OUTPUTS];
    void *memory[MAX_INFERRED_OUTPUTS];
    rvg_graph *alone;

    for (size_t i = 0; i < op->output_count; i++) {
        op->outputs[i]->desc.layout = RVG_LAYOUT_DENSE;
        RVG_TRY(
            rvg_data_create(allocator, NULL, rvg_desc_bytes(&op->outputs[i]->desc), &results[i]));
        ids[i] = op->outputs[i]->id;
        memory[i] = rvg_data_bytes(results[i]);
    }
    RVG_TRY(graph_extract(allocator, state->graph, (rvg_ids){&op->id, 1}, (rvg_ids){0},
                          (rvg_ids){ids, op->output_count}, &alone));
    rvg_status status = state->backend.evaluate(state->backend.user, alone, NULL, memory);

    for (size_t i = 0; i < op->output_count && status == RVG_OK; i++)
        make_nans_canonical(&op->outputs[i]->desc, memory[i]);
    rvg_graph_destroy(alone);
    return status;
}

static rvg_status fold(struct partitioning *state, struct op *op)
{
    rvg_data *results[MAX_INFERRED_OUTPUTS] = {0};
    rvg_status status = RVG_OK;

    if (op->kind == OP_StaticReshape && op->inputs[0]->desc.layout == RVG_LAYOUT_DENSE)
        results[0] = rvg_data_retain(op->inputs[0]->data);
    else
        status = compute(state, op, results);
    if (status == RVG_OK)
        graph_fold_op(state->graph, op, results);
    for (size_t i = 0; i < op->output_count; i++)
        rvg_data_release(results[i]);
    return status;
}

rvg_status fold_constants(struct partitioning *state)
{
    FOR_EACH_OP (op, state->graph)
        if (is_foldable(state, op))
            RVG_TRY_AT(fold(state, op), "folding %s", op_label(op).text);
    return RVG_OK;
}
