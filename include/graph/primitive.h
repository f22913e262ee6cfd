/* Primitives: one op with its post-ops, for callers that build no graph. docs/primitives.md has
 * examples. */
#ifndef GRAPH_PRIMITIVE_H
#define GRAPH_PRIMITIVE_H

#include "program.h"

enum { RVG_MAX_POST_OPS = 32 };

/* A tensor that a primitive reads or writes. Its elements stand for (element - zero_point) * scale.
 *
 * A scale or a zero point is one value, or else has the tensor's rank and dims that divide the
 * tensor's. So for weights [K, N], the dims [1, N] give one to each column, and [K / 32, N] one to
 * each group of 32 in a column. */
typedef struct rvg_operand {
    rvg_tensor_desc desc;
    rvg_data *data; /* of a constant, which is built in; null for a port of the program */
    const struct rvg_operand *scale, *zero_point; /* each may be null, and has none of its own */
} rvg_operand;

/* An op that is applied to the result so far. Its kind is any of the graph API, or one of these:
 *
 *     Sum              x + scale * (the output's old element - zero_point)
 *     NotEqual         x != y
 *     ScaledPow        alpha * pow(x, beta)
 *     ScaledHardSwish  x * HardSigmoid(x, alpha, beta)
 *
 * Elementwise post-ops compute in f32, whatever the types of their inputs. */
typedef struct rvg_post_op {
    const char *kind;
    const rvg_operand *inputs; /* beside the result so far */
    size_t input_count;
    const rvg_attr *attrs;
    size_t attr_count;
    size_t position; /* of the result so far among the op's inputs */
    /* If not null, the result so far is first rounded to this type, scale and zero point, as if it
     * were stored and read again. Its shape is not read. */
    const rvg_operand *intermediate;
} rvg_post_op;

typedef enum rvg_rounding {
    RVG_ROUND_NEAREST_EVEN,
    RVG_ROUND_STOCHASTIC, /* from a seed, which is an s32 and the program's last input */
} rvg_rounding;

/* A zero in any field but `kind` means its default. */
typedef struct rvg_primitive_desc {
    const char *kind; /* as a post-op's, but not Sum */
    const rvg_operand *inputs;
    size_t input_count;
    const rvg_attr *attrs;
    size_t attr_count;
    /* Results are converted to their types, and saturate where those are integers. What is unknown
     * of them is inferred. Null stands for one that is wholly unknown. */
    const rvg_operand *outputs;
    size_t output_count;
    const rvg_post_op *post_ops; /* they follow the first output */
    size_t post_op_count;
    /* These stand in place of the context's options. */
    rvg_fpmath fpmath;
    bool fpmath_spares_integer_weights;
    rvg_accumulation accumulation;
    rvg_rounding rounding; /* of a sole output */
} rvg_primitive_desc;

/* Fields of an rvg_primitive_desc, and the first of an rvg_post_op too. RVG_ATTRS suits both. */
#define RVG_OPERANDS(...)                          \
    .inputs = RVG_ARRAY(rvg_operand, __VA_ARGS__), \
    .input_count = RVG_COUNT(rvg_operand, __VA_ARGS__)
#define RVG_RESULTS(...)                            \
    .outputs = RVG_ARRAY(rvg_operand, __VA_ARGS__), \
    .output_count = RVG_COUNT(rvg_operand, __VA_ARGS__)
#define RVG_POST_OPS(...)                            \
    .post_ops = RVG_ARRAY(rvg_post_op, __VA_ARGS__), \
    .post_op_count = RVG_COUNT(rvg_post_op, __VA_ARGS__)

/* An equal description is served from the context's cache of programs, without building a graph.
 *
 * The program's inputs are the operands that have no data, each followed by its scale and its zero
 * point: first the op's, then each post-op's, then the outputs' scales and zero points. A post-op's
 * intermediate comes before its inputs. The first Sum has one input: pass the output's memory. */
RVG_API rvg_status rvg_primitive_compile(rvg_context *context, const rvg_primitive_desc *primitive,
                                         rvg_program **program);

#endif
