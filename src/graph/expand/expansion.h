/* Writing an op as a formula of other ops. Shapes are known. The first failure sticks, and what is
 * asked for after it is a stand-in, so formulas need no checks. */
#ifndef GRAPH_EXPAND_EXPANSION_H
#define GRAPH_EXPAND_EXPANSION_H

#include <graph/partition.h>

#include "graph/infer/infer.h"

struct expansion {
    rvg_graph *graph;
    struct op *op;
    /* One for each output, in any type and any shape with the same elements. */
    struct tensor *results[MAX_INFERRED_OUTPUTS];
    rvg_status status;
};

/* The formula of a composite op, whose arithmetic is in f32. */
typedef void expand_function(struct expansion *e);

#define EXPANSION(kind, function, ...) expand_function function;
#include "graph/expand/expansions.def"
#undef EXPANSION

bool is_among(rvg_ids ops, const struct op *op);

/* repeats.c: the reshape of a Broadcast that an elementwise op can go ahead of, or null; whether
 * the op is better left as a post-op; and the formula of an op that goes ahead. */
struct op *merged_repeats_read_by(const struct op *op);
bool follows_convolution(const struct op *op, rvg_ids partition);
expand_function expand_reader_of_repeats;

/* enlarged_source.c: whether the op is a convolution that can go ahead of an Interpolate of its
 * partition; and the formula of such an op. */
bool reads_enlarged_source(const struct op *op, rvg_ids partition);
expand_function expand_reader_of_enlarged;

/* sampled_source.c: whether the op is a gather that can go ahead of ops of its partition, or of
 * those from `first_added` on; and the formula of such an op. */
bool samples_computed_source(const struct op *op, rvg_ids partition, size_t first_added);
expand_function expand_sampler_of_computed;

/* An op with no name takes that of the one it is part of. */
struct tensor *term_of(struct expansion *e, rvg_op_desc desc);
struct tensor *term_input(struct expansion *e, size_t slot); /* as f32 */
struct tensor *term_literal(struct expansion *e, rvg_dtype dtype, double number);
struct tensor *term_extent(struct expansion *e, int64_t dim); /* an s64 scalar */
struct tensor *term_cast(struct expansion *e, struct tensor *x, rvg_dtype dtype);
struct tensor *term_reshape(struct expansion *e, struct tensor *x, const rvg_tensor_desc *shape);

/* Input `slot`, with the rank of the first input: its dims on `axes`, and 1 on the others. */
struct tensor *term_input_along(struct expansion *e, size_t slot, uint32_t axes);

/* Keeps the dims. Bit i of `axes` stands for axis i. */
struct tensor *term_reduce(struct expansion *e, const char *kind, struct tensor *x, uint32_t axes);

/* Sums over the axes along which `operand` is broadcast to x. */
struct tensor *term_sum_to(struct expansion *e, struct tensor *x, const struct tensor *operand);

/* The axes of the first input, but for the channels. */
uint32_t axes_across_channels(const struct op *op);

static inline struct tensor *term_number(struct expansion *e, double number)
{
    return term_literal(e, RVG_F32, number);
}

static inline struct tensor *term_unary(struct expansion *e, const char *kind, struct tensor *x)
{
    return term_of(e, (rvg_op_desc){kind, RVG_INPUTS(x->id)});
}

static inline struct tensor *term_binary(struct expansion *e, const char *kind, struct tensor *a,
                                         struct tensor *b)
{
    return term_of(e, (rvg_op_desc){kind, RVG_INPUTS(a->id, b->id)});
}

/* These take `e` from the scope. At most one argument may add ops, since compilers differ in the
 * order of evaluation, and a compiled file must not depend on the compiler. */
#define ADD(a, b) term_binary(e, "Add", a, b)
#define SUBTRACT(a, b) term_binary(e, "Subtract", a, b)
#define MULTIPLY(a, b) term_binary(e, "Multiply", a, b)
#define SELECT(condition, a, b) \
    term_of(e, (rvg_op_desc){"Select", RVG_INPUTS((condition)->id, (a)->id, (b)->id)})

#endif
