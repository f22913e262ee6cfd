/* Constant 4- or 8-bit integers with scales. They stay that small in memory, in one packing that
 * serves a product of any number of rows, and a gather of the same weights. */
#ifndef PRIMITIVES_SCALED_WEIGHTS_H
#define PRIMITIVES_SCALED_WEIGHTS_H

#include "cpu/weight_only.h"
#include "primitives/implementation.h"

/* Where a kind of primitive has them. */
struct scaled_slots {
    int integers, scale, zero;
    int64_t common_zero;
    bool is_transposed; /* they are [columns, depth] */
};

rvg_status validate_scaled_weights(const struct primitive_desc *desc, struct scaled_slots slots);

struct scaled_weights {
    struct scaled_slots slots;
    struct weight_format format;
    int64_t depth, chunks, panel;
};

/* Asks for the three slots as cpu/weight_only.h reads them, panel by panel. */
rvg_status scaled_weights_plan(struct plan *plan, struct scaled_slots slots,
                               struct scaled_weights *weights);

/* Some chunks of a panel, from `column` to its end. */
struct weight_panel scaled_weights_at(const struct scaled_weights *weights, char *const *args,
                                      int64_t column, int64_t chunk, int64_t chunks);

/* The most weights, up to `most`, that fill whole words and divide `count`; 0 if none do. */
int64_t whole_words_dividing(int64_t count, int bits, int64_t most);

#endif
