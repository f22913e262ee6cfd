/* A form, as in forms.h: a softmax, normalisation or reduction that computes the elementwise ops
 * before it as it reads its rows. */
#ifndef BACKEND_DNNL_LOWER_CHAINED_FOLD_H
#define BACKEND_DNNL_LOWER_CHAINED_FOLD_H

#include "backend_dnnl/lower/step_builder.h"

bool build_chained_fold(struct step_builder *builder);

#endif
