/* The figures are cycles of the K1's model. The sparse product's are a little high, and the dense
 * one's a little low, so that a close call goes to the dense one. */
#include "backend_dnnl/sparse/cost.h"

#include <math.h>

#include "base/tensor_desc.h"
#include "primitives/matmul/sparse.h"

/* Of the sparse product. A weight costs the greater of its instructions and its line's load. */
static const double CALL = 1500, TRANSPOSED_ELEMENT = 2.2, ROW_OF_BLOCK = 100, COLUMN_OF_BLOCK = 15;
static const double WEIGHT = 4.5, LOADED_VECTOR = 2.55;

/* Measured on x86, where the other figures keep about their proportions. */
static const double PORTABLE_TRANSPOSING = 3;

/* Of the dense one, which waits for its weights if it has few rows. */
static const double MULTIPLIED_VECTOR = 1.04, STREAMED_BYTE = 0.17;

struct product_size {
    struct sparse_layout layout;
    int64_t vector, lanes;
    double weight_bytes, vector_elements; /* of the dense product */
    double transposing;                   /* the cost of one element */
};

static double dense_cycles(const struct product_size *p, int64_t rows)
{
    double weights = (double)p->layout.depth * (double)round_up(p->layout.columns, p->vector);

    return weights * fmax((double)rows * MULTIPLIED_VECTOR / p->vector_elements,
                          p->weight_bytes * STREAMED_BYTE);
}

static double weight_cycles(const struct product_size *p, int64_t rows)
{
    int64_t vectors = divide_up(rows, p->vector);

    return rows ? fmax(WEIGHT, LOADED_VECTOR * (double)(vectors + (vectors == 3))) : 0;
}

static double break_even(const struct product_size *p, int64_t rows)
{
    const struct sparse_layout *layout = &p->layout;
    int64_t chunks = divide_up(layout->columns, SPARSE_CHUNK), whole_lines = rows / p->lanes;
    double each_row = p->transposing * (double)(layout->depth * chunks + layout->columns) +
                      ROW_OF_BLOCK * (double)(layout->blocks * chunks);
    double each_line = COLUMN_OF_BLOCK * (double)layout->blocks * (double)layout->columns;
    double fixed = CALL + (double)rows * each_row + (double)divide_up(rows, p->lanes) * each_line;

    return (dense_cycles(p, rows) - fixed) /
           ((double)whole_lines * weight_cycles(p, p->lanes) + weight_cycles(p, rows % p->lanes));
}

static bool may_sum_in_f16(const struct lowering *l, const struct op *op)
{
    return arithmetic_of(l)->accumulation == RVG_ACCUMULATE_F16 ||
           op_string_is(op, "accumulation_mode", "f16") ||
           op_string_is(op, "accumulation_mode", "any");
}

/* The result's rows if each open dimension were 1. */
static int64_t fewest_rows(const struct op *op, int64_t columns)
{
    const rvg_tensor_desc *result = &op->outputs[0]->desc;
    int64_t elements = 1;

    for (int axis = 0; axis < result->rank; axis++)
        elements *= dim_is_open(result->dims[axis]) ? 1 : result->dims[axis];
    return elements / columns;
}

/* Open rows must gain at every count. The worst are among the first two lines' worth. */
int64_t most_sparse_weights(const struct lowering *l, const struct op *op,
                            const struct memory_desc *weights)
{
    const struct target *target = &l->request->target;
    bool is_narrow = weights->dtype != RVG_F32 || computes_in_f16(l, op);
    struct product_size p = {sparse_layout_of(weights->dims[0], weights->dims[1]),
                             sparse_vector(target), sparse_most_lanes(target), is_narrow ? 2 : 4};
    int64_t most_rows = desc_most_elements(&op->outputs[0]->desc) / p.layout.columns;
    int64_t step = fewest_rows(op, p.layout.columns);

    p.transposing = TRANSPOSED_ELEMENT * (target_has_rvv(target) ? 1 : PORTABLE_TRANSPOSING);
    p.vector_elements = (double)p.vector * (is_narrow && may_sum_in_f16(l, op) ? 2 : 1);
    double most = break_even(&p, most_rows);

    for (int64_t rows = step; rows < most_rows && rows <= 2 * p.lanes * step; rows += step)
        most = fmin(most, break_even(&p, rows));
    return most < 0 ? -1 : (int64_t)most;
}
