/* A chain of post-ops as part of a driver's kernel.
 *
 * The driver sees the chain's dims as a matrix: some axes, flattened, are its columns, and all the
 * others, flattened, are its rows. It adds its own ports to an expression, opens the chain, builds
 * its results and appends the chain. At run time it binds its own ports and calls chain_run. */
#ifndef PRIMITIVES_CHAIN_H
#define PRIMITIVES_CHAIN_H

#include "cpu/stream.h"
#include "primitives/byte_table.h"

struct matrix_view {
    uint8_t order[RVG_MAX_RANK]; /* every axis, outermost first */
    int64_t column_axes;         /* how many of the last in `order` make the columns */
};

/* Row-major, with the last axis as the columns. */
struct matrix_view view_row_major(int rank);

/* The pixels of all images by the channels. */
struct matrix_view view_channels_last(int rank);

struct tile {
    int64_t row, column; /* its first */
    int64_t rows, columns;
};

/* The rows or the columns: their axes, innermost first, merged wherever every port allows. */
struct chain_axes {
    int count; /* at least 1 */
    int64_t dims[RVG_MAX_RANK];
    int64_t extent; /* their product */
};

struct chain_port {
    struct value source; /* a VALUE_ARG, a VALUE_INDEX, or the VALUE_POST_OP that has `table` */
    const struct byte_table *table;
    int port;
    struct {
        int64_t row, column;
    } merged[RVG_MAX_RANK];        /* strides in bytes, by merged axis */
    int64_t strides[RVG_MAX_RANK]; /* and by axis of dims */
};

struct chain {
    const struct post_ops *ops;
    struct value yield;
    uint32_t skipped; /* bit i: tables leave post-op i with no reader */
    bool allows_f16;
    struct chain_axes rows, columns;
    VEC(struct chain_port) ports;
    VEC(struct port) own_ports; /* the driver's: those that the expression had before */
};

struct chain_desc {
    const struct primitive_desc *desc;
    const struct post_ops *ops;     /* one of desc's two chains; null for none */
    struct value yield;             /* what chain_append returns; VALUE_NONE means the result */
    const struct memory_desc *dims; /* of the chain */
    struct matrix_view view;
    uint64_t slots; /* bit i: the driver wants a port for argument i, which has the chain's dims */
    const struct chain *twin; /* or null: one of the same post-ops, whose tables it shares */
    bool tabulates;           /* tables stand for the post-ops that they can */
};

/* The usual description: the post-ops of `desc`, over its destination's dims. */
struct chain_desc chain_of_post_ops(const struct primitive_desc *desc, struct matrix_view view);

/* Adds a port to `e` for each argument and index that is used. Memory comes from e's arena, which
 * must outlive the chain. */
rvg_status chain_open(struct chain *chain, const struct chain_desc *desc, struct expr *e);

/* The port of an argument that the chain uses, or that was named in `slots`. */
int chain_port_of(const struct chain *chain, int arg);

/* Appends the post-ops and stores, which read `result` as VALUE_RESULT, and returns the yield. An
 * unknown function, or inputs that do not fit it, stick to `e` as RVG_INVALID. */
expr_id chain_append(const struct chain *chain, struct expr *e, expr_id result);

/* Points the chain's ports at the tile's first element, and returns the largest part of the tile,
 * starting there, in which each of them has one stride for rows and one for columns. `bindings` is
 * indexed by port. */
struct tile chain_bind(const struct chain *chain, char *const *args, struct tile tile,
                       struct port_binding *bindings);

/* Runs a stream kernel over the tile, in as many such parts as it takes. The driver has set `taps`,
 * and its own ports for the tile's first element; these are left as they were. */
void chain_run(const struct chain *chain, const struct kernel *kernel, char *const *args,
               struct tile tile, struct stream_args *stream);

/* Likewise, for a driver that has few ports of its own, and so needs no room for the chain's. */
void chain_run_short(const struct chain *chain, const struct kernel *kernel, char *const *args,
                     const struct tile *tile, const struct short_stream_args *own);

/* Like chain_run, for a kernel whose rows are `step` rows of the matrix apart. `tile.rows` counts
 * the kernel's rows. */
void chain_run_stepped(const struct chain *chain, const struct kernel *kernel, char *const *args,
                       struct tile tile, int64_t step, struct stream_args *stream);

#endif
