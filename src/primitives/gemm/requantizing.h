/* Recognises the chains that a kernel's registers can requantise: see cpu/requantization.h.
 *
 *     multiplyadd(result, scales, biases) to bytes -> clamp? -> table? -> quantised add?
 */
#ifndef PRIMITIVES_GEMM_REQUANTIZING_H
#define PRIMITIVES_GEMM_REQUANTIZING_H

#include "primitives/chain.h"

struct requantizing {
    struct requantization_form form;
    struct requantization numbers;
    int scale, bias; /* arguments of f32 */
    int residual;    /* an argument of bytes, if `adds_residual` */
    bool adds_residual;
};

/* `form.applies` tells whether the chain's first store is such a value. The caller checks the
 * arguments' strides. A table comes from `arena`. */
rvg_status match_requantizing(const struct chain_desc *chain, struct arena *arena,
                              struct requantizing *match);

#endif
