/* A form, as in forms.h: a softmax, normalisation or reduction that computes the elementwise ops
 * before it as it reads its rows. */
#ifndef BACKEND_DNNL_LOWER_CHAINED_FOLD_H
#define BACKEND_DNNL_LOWER_CHAINED_FOLD_H

#include "backend_dnnl/lower/step_builder.h"

bool build_chained_fold(struct step_builder *builder);

/* How many ops a product at the front should take at most. It applies a scale in registers, but a
 * Select, or f32 arithmetic on f16 sums, only in a second pass over its result. A fold that follows
 * masks its rows for less. */
size_t ops_before_masking(const struct step_builder *builder);

#endif
