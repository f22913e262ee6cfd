/* Post-ops that lead from one 8-bit value to another, and read nothing else but literals, are a
 * function of 256 values. A table then stands for them, as for a quantised SiLU. */
#ifndef PRIMITIVES_BYTE_TABLE_H
#define PRIMITIVES_BYTE_TABLE_H

#include "cpu/requantization.h"
#include "primitives/descriptor.h"

struct byte_table {
    struct value key;             /* an argument or a post-op */
    rvg_dtype key_dtype;          /* s8 or u8 */
    uint32_t post_ops;            /* bit i: post-op i depends on the key alone */
    bool is_identity;             /* the result is the key, in the key's type */
    uint8_t entries[BYTE_VALUES]; /* by the key's bits */
};

/* Gives the table of one of the chain's post-ops, from `arena`. That is null unless the post-op
 * quantises and depends on one byte alone. The portable kernels fill it, on every target. */
rvg_status byte_table_of(const struct primitive_desc *desc, const struct post_ops *chain, int index,
                         struct arena *arena, const struct byte_table **table);

#endif
