/* The steps that rank elements, and running sums and products. */
#include "backend_dnnl/lower/describe.h"

/* Gives the source as primitives/bundles.h has it, and makes the space the result's axes in that
 * order: the op's axis comes last, and before it the innermost of the others. A vector gets another
 * axis first. */
static struct memory_desc source_as_lines(struct step_builder *builder, const struct op *op)
{
    struct memory_desc source = *memory_now(builder, op->inputs[0]);
    struct memory_desc result = row_major(op->outputs[0]);
    int by_stride[RVG_MAX_RANK], order[RVG_MAX_RANK] = {0}, count = 0;

    axes_by_stride(&source, by_stride);
    for (int i = 0; i < source.rank; i++)
        if (by_stride[i] != op->facts.axis)
            order[count++] = by_stride[i];
    order[count] = op->facts.axis;
    source = map_permute(&source, order);
    builder->space = map_permute(&result, order);
    result = memory_dense(result.dtype, result.rank, memory_shape(&builder->space).dims, NULL);
    builder->frame = map_unpermute(&result, order);
    if (count)
        return source;
    builder->space = map_broadcast(&result, 2, (int64_t[]){1, memory_dim(&result, 0)});
    return map_broadcast(&source, 2, (int64_t[]){1, memory_dim(&source, 0)});
}

/* ArgMax and ArgMin take a NaN first. For TopK it is the largest. */
bool describe_top_k(struct step_builder *builder, const struct op *op)
{
    struct memory_desc source = source_as_lines(builder, op);
    bool smallest = op->kind == OP_TopK ? !op_int(op, "largest") : op->kind == OP_ArgMin;

    builder->desc.params.top_k = (struct top_k_params){smallest, op->kind != OP_TopK || !smallest};
    set_source(builder, TOP_K_SOURCE, op->inputs[0], &source, ROW_MAJOR);
    return op->kind != OP_TopK || set_destination(builder, TOP_K_INDICES, op->outputs[1],
                                                  &builder->frame, &builder->space);
}

bool describe_suppression(struct step_builder *builder, const struct op *op)
{
    static const int slots[] = {SUPPRESSION_BOXES, SUPPRESSION_SCORES, SUPPRESSION_LIMIT,
                                SUPPRESSION_OVERLAP_THRESHOLD, SUPPRESSION_SCORE_THRESHOLD};
    struct memory_desc count = row_major(op->outputs[1]);

    builder->desc.params.suppression.has_centres = op_int(op, "center_point_box");
    for (size_t i = 0; i < op->input_count; i++)
        set_source(builder, slots[i], op->inputs[i], memory_now(builder, op->inputs[i]),
                   slots[i] == SUPPRESSION_SCORES ? ROW_MAJOR : FOLLOWS_INPUTS);
    builder->space = builder->frame = row_major(op->outputs[0]);
    return set_destination(builder, SUPPRESSION_COUNT, op->outputs[1], &count, &count);
}

/* The result keeps the source's layout. */
bool describe_cumulation(struct step_builder *builder, const struct op *op)
{
    struct memory_desc source = source_as_lines(builder, op);

    builder->space = dense_like(&source, &source);
    builder->desc.params.reduction.algorithm = op->kind == OP_CumSum ? REDUCE_SUM : REDUCE_PRODUCT;
    set_source(builder, SOURCE, op->inputs[0], &source, FOLLOWS_INPUTS);
    return true;
}
