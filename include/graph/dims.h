/* Open dimensions: sizes that are given each time that a program runs. See docs/lengths.md.
 *
 * A *dim* is an int64_t that is either a plain number or *open*. An open one stands for a named
 * dimension, or for a formula of such, in one table. It may stand wherever a graph takes a size: in
 * a description, and in the attributes that give a shape or a slice. Formulas are simplified, so
 * equal sums are equal as numbers; no other arithmetic on an open dim means anything. */
#ifndef GRAPH_DIMS_H
#define GRAPH_DIMS_H

#include "tensor.h"

/* The table of a graph, a program or an archive's entry. It lives as long as its owner. */
typedef struct rvg_dims rvg_dims;

enum { RVG_MAX_NAMED_DIMS = 64 };

typedef struct rvg_dim_info {
    const char *name; /* null unless it is a named or a computed dimension */
    int64_t dim;
    int64_t low, high; /* it is never outside these */
} rvg_dim_info;

RVG_API bool rvg_dim_is_open(int64_t dim);

/* The named dimensions, in the order in which programs take their extents; null past the last. */
RVG_API size_t rvg_dims_count(const rvg_dims *dims);
RVG_API const rvg_dim_info *rvg_dims_get(const rvg_dims *dims, size_t index);

/* Likewise the computed dimensions, whose extents the program finds itself, by rvg_graph_add_dim.
 */
RVG_API const rvg_dim_info *rvg_dims_get_computed(const rvg_dims *dims, size_t index);

/* Whether it is one of those, or a formula that has one. */
RVG_API bool rvg_dims_is_computed(const rvg_dims *dims, int64_t dim);

/* Of any dim. A plain number is its own bounds. */
RVG_API rvg_dim_info rvg_dims_query(const rvg_dims *dims, int64_t dim);

/* Text such as "past + length", and "f32[1,past + length,64]". What is too long is cut short. */
typedef struct rvg_dims_text {
    char text[256];
} rvg_dims_text;
RVG_API rvg_dims_text rvg_dims_format(const rvg_dims *dims, int64_t dim);
RVG_API rvg_dims_text rvg_dims_format_desc(const rvg_dims *dims, const rvg_tensor_desc *desc);

/* The rest changes a table, and so the graph that owns it. */

/* A dimension from `low` to `high`, both included. Equal bounds give that number, and a name that
 * was added before, with the same bounds, gives the same dim. */
RVG_API rvg_status rvg_dims_add(rvg_dims *dims, const char *name, int64_t low, int64_t high,
                                int64_t *dim);

typedef enum rvg_dim_op {
    RVG_DIM_ADD,
    RVG_DIM_SUBTRACT,
    RVG_DIM_MULTIPLY,
    RVG_DIM_DIVIDE, /* rounds down; the divisor is positive, or a factor of the dividend */
    RVG_DIM_MIN,
    RVG_DIM_MAX,
} rvg_dim_op;

/* The result is a plain number if it is the same for all extents. */
RVG_API rvg_status rvg_dims_derive(rvg_dims *dims, rvg_dim_op op, int64_t a, int64_t b,
                                   int64_t *dim);

/* The formula of another table's dim, in which `named` has a dim of this table for each of that
 * table's named dimensions. A computed dimension cannot go to another table. */
RVG_API rvg_status rvg_dims_substitute(rvg_dims *dims, const rvg_dims *other, int64_t others_dim,
                                       const int64_t *named, int64_t *dim);

#endif
