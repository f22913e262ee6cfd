/* Forms, as in lower/forms.h, that read quantised operands as integers. A scale is applied after a
 * sum, and so must be constant along it. */
#ifndef BACKEND_DNNL_QUANTIZE_INTEGER_FORMS_H
#define BACKEND_DNNL_QUANTIZE_INTEGER_FORMS_H

#include "backend_dnnl/lower/step_builder.h"

bool build_integer_product(struct step_builder *builder);
bool build_weight_only_product(struct step_builder *builder);
bool build_weight_only_gather(struct step_builder *builder);
bool build_integer_pooling(struct step_builder *builder);
bool build_integer_fold(struct step_builder *builder);

#endif
