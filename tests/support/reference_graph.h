/* Builds a graph through the public API, and computes each tensor naively in f64 as it goes. */
#ifndef SUPPORT_REFERENCE_GRAPH_H
#define SUPPORT_REFERENCE_GRAPH_H

#include <graph/rvgraph.h>

#include "base/arena.h"
#include "support/random.h"
#include "support/test.h"

struct node {
    rvg_id id;
    rvg_tensor_desc desc;
    int64_t count;
    double *values; /* row-major */
};

struct reference_graph {
    rvg_graph *graph;
    struct random random;
    struct arena arena;
    VEC(struct node) inputs, outputs;
    uint64_t bits;    /* a hash of the outputs that reference_check saw last */
    double tolerance; /* as a share of the largest output, if that of f32 is too tight */
};

struct reference_graph *reference_begin(uint64_t seed);
void reference_end(struct reference_graph *g);

/* Random values in [-1, 1). An input may be strided. */
struct node node_input(struct reference_graph *g, rvg_tensor_desc desc);
struct node node_constant(struct reference_graph *g, rvg_tensor_desc desc);
struct node node_filled(struct reference_graph *g, rvg_tensor_desc desc, float value);
void node_output(struct reference_graph *g, struct node x);

/* `kind` is an op whose function has the same name. */
struct node node_unary(struct reference_graph *g, const char *kind, struct node x);
struct node node_binary(struct reference_graph *g, const char *kind, struct node a, struct node b);
struct node node_select(struct reference_graph *g, struct node condition, struct node a,
                        struct node b);
struct node node_index(struct reference_graph *g, struct node x, int axis);

struct node node_transpose(struct reference_graph *g, struct node x, const int64_t *order);
struct node node_reshape(struct reference_graph *g, struct node x, rvg_tensor_desc shape);
struct node node_broadcast(struct reference_graph *g, struct node x, rvg_tensor_desc shape);
struct node node_slice(struct reference_graph *g, struct node x, int axis, int64_t start,
                       int64_t size, int64_t step);
struct node node_concat(struct reference_graph *g, struct node a, struct node b, int axis);

/* Both have rank 2 or more. */
struct node node_matmul(struct reference_graph *g, struct node a, struct node b);
struct node node_softmax(struct reference_graph *g, struct node x, int axis);
struct node node_sum(struct reference_graph *g, struct node x, int axis, bool keep_dims);

/* These make their own constants. Images are NCHW, and windows are square with "same" padding. */
struct node node_layer_norm(struct reference_graph *g, struct node x);
struct node node_group_norm(struct reference_graph *g, struct node x, int64_t groups);
struct node node_batch_norm(struct reference_graph *g, struct node x, bool constant);
struct node node_convolution(struct reference_graph *g, struct node x, int64_t channels,
                             int64_t size, int64_t stride, int64_t groups);
struct node node_convolve(struct reference_graph *g, struct node x, struct node weights,
                          int64_t stride);
struct node node_max_pool(struct reference_graph *g, struct node x, int64_t size, int64_t stride);

/* Executes the program between guard pages, and compares its outputs with the reference. */
void reference_check(struct reference_graph *g, const rvg_program *program);

/* Compiles the whole graph, checks it, and returns the program. */
rvg_program *reference_compile(struct reference_graph *g, rvg_context *context);

/* The steps that move data, such as "convolution+add+relu pooling", with a loop's in brackets. */
struct step_summary {
    char text[1024];
};
struct step_summary summarise_steps(const rvg_program *program);

/* For the files that define nodes. */

struct index {
    int64_t at[RVG_MAX_RANK];
};
struct index index_of(const struct node *x, int64_t flat);

/* The index is of a shape of rank `rank` that x broadcasts to. */
double node_at(const struct node *x, struct index index, int rank);

/* Adds the op; the result's values are the caller's to fill. */
struct node node_op(struct reference_graph *g, const rvg_op_desc *op);

#endif
