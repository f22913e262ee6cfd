/* What happens to a product's sums on their way to memory: a bias, and a chain of post-ops.
 *
 * There are two kinds of epilogue. The register epilogue is part of the gemm kernel, and computes
 * clamp(x * scale + bias + residual) before the sums leave their registers; integer sums it
 * requantises, as cpu/requantization.h says. Any other chain needs
 * the stream epilogue: a kernel of its own, run on parts of the result while they are in L1. */
#ifndef PRIMITIVES_GEMM_EPILOGUE_H
#define PRIMITIVES_GEMM_EPILOGUE_H

#include "primitives/gemm/product.h"

enum { NO_ARG = -1 };

struct epilogue_desc {
    struct chain_desc chain; /* its view has one column axis */
    int bias; /* a slot with the chain's dims or only its columns; absent, or NO_ARG, for none */
    int64_t period; /* no call crosses a multiple of this many rows */

    enum gemm_unit unit;
    int64_t depth; /* of the product, if there is one */
    bool buffers;  /* the driver has the sums in memory anyway, so no register epilogue is used */
    bool narrows;  /* for GEMM_F16: the kernel takes an f16 bias, and rounds its sums to f16 */
    int64_t usual_columns; /* of a call; 0 for all */
    /* With `buffers`, this may make the sums from the buffer's port, in place of one load. */
    expr_id (*load_sums)(struct expr *e, int port, const void *context);
    const void *context;
};

struct epilogue {
    struct register_epilogue in_registers;
    bool has_stream; /* `chain` and `kernel` are a stream epilogue */
    bool joins_rows; /* it takes short, dense rows as one long one */
    int64_t sum_bytes, bias_bytes;
    int scale, bias, residual, destination; /* the register epilogue's arguments, or NO_ARG */
    struct requantization requantization;
    struct chain chain;
    struct kernel kernel;
};

/* `epilogue` must not move afterwards. */
rvg_status epilogue_plan(struct kernel_set *set, const struct epilogue_desc *given,
                         struct epilogue *epilogue);

/* Tells the product what it must know of its epilogue. */
void epilogue_describe(const struct epilogue *epilogue, struct product_desc *product);

/* A part of the chain's matrix. */
struct epilogue_call {
    char *const *args;
    struct tile tile;
    int64_t skipped_rows; /* after each of the tile's; only with `buffers` */
};

/* The scratch of epilogue_multiply, which includes the product's. */
int64_t epilogue_scratch_bytes(const struct epilogue *epilogue, const struct product *product);

/* Runs a product whose result is the tile. It fills in `call`'s extents and output, and its
 * stream epilogue. */
void epilogue_multiply(const struct epilogue *epilogue, const struct epilogue_call *where,
                       const struct product *product, struct product_call *call);

/* For a driver that makes a tile in several products. They write to what epilogue_begin returns,
 * which is `buffer` if there is a stream epilogue; epilogue_run_stream then runs that. */
struct product_output epilogue_begin(const struct epilogue *epilogue,
                                     const struct epilogue_call *where, char *buffer,
                                     int64_t buffer_stride);
void epilogue_run_stream(const struct epilogue *epilogue, const struct epilogue_call *where,
                         const char *buffer, int64_t buffer_stride);

/* The call for a part whose place is counted from `where`'s first element. */
struct epilogue_call epilogue_part(const struct epilogue_call *where, struct tile part);

#endif
