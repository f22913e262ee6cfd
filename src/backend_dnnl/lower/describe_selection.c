/* The steps that rank elements, and running sums and products. */
#include "backend_dnnl/lower/describe.h"

/* Makes the result's axes, in this order, the space. */
static void set_permuted_frame(struct step_builder *builder, const struct op *op, const int *order)
{
    struct memory_desc shape = row_major(op->outputs[0]), permuted = map_permute(&shape, order);

    builder->space = memory_dense(shape.dtype, shape.rank, memory_shape(&permuted).dims, NULL);
    builder->frame = map_unpermute(&builder->space, order);
}

bool describe_top_k(struct step_builder *builder, const struct op *op)
{
    int order[RVG_MAX_RANK] = {0}, rank = op->outputs[0]->desc.rank;

    for (int i = 0; i < rank; i++)
        order[i] = i == rank - 1 ? op->facts.axis : i + (i >= op->facts.axis);
    struct memory_desc source = map_permute(memory_now(builder, op->inputs[0]), order);
    struct memory_desc result = row_major(op->outputs[0]);

    builder->desc.params.top_k.largest = op_int(op, "largest");
    set_source(builder, TOP_K_SOURCE, op->inputs[0], &source, ROW_MAJOR);
    set_permuted_frame(builder, op, order);
    builder->space = map_permute(&result, order);
    return set_destination(builder, TOP_K_INDICES, op->outputs[1], &builder->frame,
                           &builder->space);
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

/* The rows are the op's axis, and the columns the innermost of the others. The result keeps the
 * source's layout. */
bool describe_cumulation(struct step_builder *builder, const struct op *op)
{
    struct memory_desc source = *memory_now(builder, op->inputs[0]);
    int by_stride[RVG_MAX_RANK], order[RVG_MAX_RANK] = {0}, rank = source.rank, count = 0;

    axes_by_stride(&source, by_stride);
    for (int i = 0; i < rank; i++)
        if (by_stride[i] != op->facts.axis)
            order[count++] = by_stride[i];
    if (count) {
        order[count] = order[count - 1];
        order[count - 1] = op->facts.axis;
    }
    set_permuted_frame(builder, op, order);
    source = map_permute(&source, order);
    if (rank == 1)
        source.dims[source.rank++] = 1;
    builder->space = dense_like(&source, &source);
    builder->desc.params.reduction.algorithm = op->kind == OP_CumSum ? REDUCE_SUM : REDUCE_PRODUCT;
    set_source(builder, SOURCE, op->inputs[0], &source, FOLLOWS_INPUTS);
    return true;
}
