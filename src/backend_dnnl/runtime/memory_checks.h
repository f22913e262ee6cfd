/* Keeps each argument inside the memory that it lies in, also where a file was forged. What the
 * upper bounds do not settle is checked in each execution. */
#ifndef BACKEND_DNNL_RUNTIME_MEMORY_CHECKS_H
#define BACKEND_DNNL_RUNTIME_MEMORY_CHECKS_H

#include "backend_dnnl/runtime/executable.h"

/* These refuse a dim that is not the executable's, and list one that may be negative. */
rvg_status check_open_axes(struct executable *executable, const struct memory_desc *memory);
rvg_status check_port_dims(struct executable *executable);

/* Checks an argument in each of `turns`, or adds it to the step's unchecked ones. */
rvg_status check_arg(const struct executable *executable, struct step *step, unsigned index,
                     int64_t turns);

/* Checks those. */
rvg_status check_args_at(const struct executable *executable, const struct step *step,
                         const int64_t *extents, int64_t turns);

#endif
