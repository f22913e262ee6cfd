/* A form is a kind of step that several ops can become. Its function builds one from the first of
 * the builder's ops and as many more as fit, or returns false. */
#ifndef BACKEND_DNNL_LOWER_FORMS_H
#define BACKEND_DNNL_LOWER_FORMS_H

#include "backend_dnnl/lower/step_builder.h"

/* The first op's primitive with post-ops or, if that op is elementwise, a chain of post-ops alone.
 */
bool build_with_post_ops(struct step_builder *builder);

#endif
