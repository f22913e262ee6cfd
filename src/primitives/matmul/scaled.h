/* A matmul whose constant weights are 4- or 8-bit integers with scales. They stay that small in
 * memory, in one packing for both implementations and for any number of rows. */
#ifndef PRIMITIVES_MATMUL_SCALED_H
#define PRIMITIVES_MATMUL_SCALED_H

#include "cpu/weight_only.h"
#include "primitives/matmul/batches.h"

rvg_status validate_scaled_weights(const struct primitive_desc *desc);

struct scaled_weights {
    struct weight_format format;
    int64_t depth, chunks, panel;
};

/* Asks for the weights, the scale and the zero as cpu/weight_only.h reads them, panel by panel. */
rvg_status scaled_weights_plan(struct plan *plan, struct scaled_weights *weights);

/* Some chunks of the panel that begins at `column`. */
struct weight_panel scaled_weights_at(const struct scaled_weights *weights, char *const *args,
                                      int64_t column, int64_t chunk, int64_t chunks);

/* The most weights, up to `most`, that fill whole words and divide `count`; 0 if none do. */
int64_t whole_words_dividing(int64_t count, int bits, int64_t most);

/* What both implementations plan alike. */
rvg_status scaled_product_plan(struct plan *plan, struct scaled_weights *weights,
                               struct batches *batches);

/* The first computes in integers, and the second in f32. */
extern const struct implementation rounded_matmul, scaled_matmul;

#endif
