/* Dropout and stochastic rounding as elementwise ops, which fuse like any. An element's fate
 * depends on the seed and on the offset plus its row-major position alone, so not on threads,
 * layouts or VLEN. */
#include "graph/expand/expansion.h"

enum { SOURCE, SEED, OFFSET, PROBABILITY };

static struct tensor *scalar_input(struct expansion *e, size_t slot)
{
    return term_reshape(e, e->op->inputs[slot], &(rvg_tensor_desc){.rank = 0});
}

/* `stride` counts the elements of the fixed axes inside this one; the open ones follow here. */
static struct tensor *offset_along(struct expansion *e, struct tensor *x, int axis, int64_t stride)
{
    struct tensor *offset = term_cast(
        e,
        term_of(e, (rvg_op_desc){"GenIndex", RVG_INPUTS(x->id), RVG_ATTRS(RVG_INT("axis", axis))}),
        RVG_S64);

    if (stride != 1)
        offset = MULTIPLY(offset, term_literal(e, RVG_S64, (double)stride));
    for (int inner = axis + 1; inner < x->desc.rank; inner++)
        if (dim_is_open(x->desc.dims[inner]))
            offset = MULTIPLY(offset, term_extent(e, x->desc.dims[inner]));
    return offset;
}

static struct tensor *counter_of(struct expansion *e, struct tensor *x, struct tensor *offset)
{
    struct tensor *counter = offset;
    int64_t stride = 1;

    for (int axis = x->desc.rank; axis-- > 0;) {
        int64_t size = x->desc.dims[axis];

        if (size != 1)
            counter = ADD(offset_along(e, x, axis, stride), counter);
        stride *= dim_is_open(size) ? 1 : size;
    }
    return counter;
}

void expand_dropout(struct expansion *e)
{
    struct tensor *seed = scalar_input(e, SEED), *offset = scalar_input(e, OFFSET);
    struct tensor *probability = scalar_input(e, PROBABILITY), *zero = term_number(e, 0);
    struct tensor *scale = term_unary(e, "Reciprocal", SUBTRACT(term_number(e, 1), probability));
    struct tensor *x = term_input(e, SOURCE);
    struct tensor *draw = term_binary(e, "RandomUniform", counter_of(e, x, offset), seed);

    e->results[1] = term_binary(e, "GreaterEqual", draw, probability);
    e->results[0] = SELECT(e->results[1], MULTIPLY(x, scale), zero);
}

void expand_stochastic_cast(struct expansion *e)
{
    const rvg_tensor_desc result = {e->op->outputs[0]->desc.dtype, RVG_UNKNOWN};
    struct tensor *seed = scalar_input(e, SEED), *x = term_input(e, SOURCE);
    struct tensor *counter = counter_of(e, x, term_literal(e, RVG_S64, 0));
    struct tensor *draw = term_binary(e, "RandomUniform", counter, seed);

    e->results[0] = term_of(e, (rvg_op_desc){"RoundStochastically", RVG_INPUTS(x->id, draw->id),
                                             .output_descs = &result});
}
