#include "backend_dnnl/sparse/product.h"

#include "backend_dnnl/lower/describe.h"
#include "backend_dnnl/lower/post_op_fusion.h"
#include "backend_dnnl/sparse/cost.h"
#include "backend_dnnl/sparse/pack.h"

/* What is known of a tensor as one matrix, for the next product that reads it so. */
struct sparse_weights {
    struct memory_desc matrix;
    int64_t count;
    struct view packed;
};

static bool is_pointwise(const struct op *op)
{
    const struct op_window *window = &op->facts.window;

    for (int axis = 0; axis < window->rank; axis++)
        if (window->size[axis] != 1 || window->pad_begin[axis] || window->pad_end[axis] ||
            (window->stride[axis] > 1 && op_is_open(op)))
            return false;
    return op_int(op, "groups") == 1;
}

/* The weights as [depth, columns]. False unless all rows of the source meet that one matrix. */
static bool as_one_matrix(const struct op *op, struct memory_desc *memory)
{
    bool is_filters = op->kind == OP_Convolution;
    struct memory_desc all = is_filters
                                 ? map_permute(memory, order_of(op->facts.weights_order).axes)
                                 : as_matmul_operand(memory, op, WEIGHTS_INPUT);
    int depth = is_filters ? 1 : all.rank - 2, column = is_filters ? 0 : all.rank - 1;

    *memory = (struct memory_desc){all.dtype,
                                   2,
                                   {all.dims[depth], all.dims[column]},
                                   {all.strides[depth], all.strides[column]}};
    return memory_distinct_elements(&all) == memory_distinct_elements(memory) && !all.open[depth] &&
           !all.open[column] && (!is_filters || is_pointwise(op));
}

static bool find_matrix(const struct lowering *l, const struct op *op, struct view *matrix)
{
    if (op->kind != OP_MatMul && op->kind != OP_Convolution)
        return false;
    const struct tensor *weights = op->inputs[WEIGHTS_INPUT];

    *matrix = placement_of(l, weights)->view;
    if (is_sparse_constant(weights->producer))
        *matrix = (struct view){.memory = row_major(weights)};
    else if (!view_is_constant(matrix) || dtype_bytes(matrix->memory.dtype) < 2)
        return false;
    return as_one_matrix(op, &matrix->memory) && memory_elements(&matrix->memory) > 0 &&
           matrix->memory.dims[0] <= SPARSE_MOST_DEPTH && matrix->memory.dims[1] <= INT32_MAX;
}

/* A sample spares reading all of the weights where they are far too full, as nearly all are. */
static bool looks_too_full(const struct view *matrix, int64_t most)
{
    enum { SAMPLES = 256, MARGIN = SAMPLES / 4, PRIME = 1000003 };
    const struct memory_desc *memory = &matrix->memory;
    int64_t elements = memory_elements(memory), found = 0;

    for (int64_t i = 0; i < SAMPLES; i++) {
        int64_t at = (i * (elements / SAMPLES) + i * i * PRIME) % elements;
        struct view element = *matrix;
        float weight = 1;

        element.offset +=
            at / memory->dims[1] * memory->strides[0] + at % memory->dims[1] * memory->strides[1];
        dtype_read_float(memory->dtype, view_address(&element), &weight);
        found += weight != 0;
    }
    return found > MARGIN + SAMPLES * most / elements;
}

/* Leaves the tensor's `sparse_weights` as they are if it has more than `most` that are not zero. */
static rvg_status pack_if_few(struct lowering *l, struct arena *scratch, const struct op *op,
                              const struct view *matrix, int64_t most)
{
    const struct tensor *weights = op->inputs[WEIGHTS_INPUT];
    struct sparse_layout layout = sparse_layout_of(matrix->memory.dims[0], matrix->memory.dims[1]);
    struct sparse_weights known = {matrix->memory};
    struct nonzeros nonzeros = {0};

    if (matrix->buffer && looks_too_full(matrix, most))
        return RVG_OK;
    RVG_TRY(matrix->buffer
                ? list_nonzeros(scratch, matrix, most, &nonzeros)
                : list_entries(scratch, weights->producer, op_int(op, "transpose_b"), &nonzeros));
    if ((known.count = (int64_t)nonzeros.count) > most)
        return RVG_OK;
    RVG_TRY(pack_nonzeros(l, &layout, &nonzeros, &known.packed));
    return ALLOCATED(placement_of(l, weights)->sparse_weights =
                         arena_copy(&l->arena, &known, 1, sizeof known));
}

static const struct sparse_weights *packed_as(const struct lowering *l, const struct op *op,
                                              const struct view *matrix)
{
    const struct sparse_weights *known = placement_of(l, op->inputs[WEIGHTS_INPUT])->sparse_weights;

    return known && memory_equal(&known->matrix, &matrix->memory) ? known : NULL;
}

rvg_status choose_sparse_weights(struct step_builder *builder)
{
    struct lowering *l = builder->lowering;
    const struct op *op = builder->ops[0];
    struct arena scratch = arena_make(&l->arena.allocator);
    struct view matrix;

    builder->sparse_weights = (struct view){0};
    if (!find_matrix(l, op, &matrix))
        return RVG_OK;
    int64_t most = most_sparse_weights(l, op, &matrix.memory);
    rvg_status status = most < 0 || packed_as(l, op, &matrix)
                            ? RVG_OK
                            : pack_if_few(l, &scratch, op, &matrix, most);
    const struct sparse_weights *known = packed_as(l, op, &matrix);

    arena_free(&scratch);
    if (known && known->count <= most)
        builder->sparse_weights = known->packed;
    return status;
}

bool build_sparse_product(struct step_builder *builder)
{
    const struct op *op = builder->ops[0];
    struct value value = RESULT_VALUE;

    if (!builder->sparse_weights.buffer)
        return false;
    begin_step(builder, PRIMITIVE_SPARSE_MATMUL);
    describe_rows(builder, op);
    builder->args[MATMUL_WEIGHTS] = (struct step_arg){builder->sparse_weights};
    open_chain(builder, &builder->desc.attributes.post);
    if (!add_bias(builder, op, &value))
        return false;
    take_result(builder, value);
    return store_post_chain(builder);
}
