/* The part of the scratchpad that an open program has beyond a fixed one: its extents, and room to
 * stage its ports.
 *
 * Steps have the strides of the upper bounds, and the caller's tensors are dense at their extents.
 * Those agree as long as only the outermost axis that has several elements is short. In any other
 * execution the port is staged: copied to or from memory that has the steps' strides. */
#ifndef BACKEND_DNNL_RUNTIME_FRAME_H
#define BACKEND_DNNL_RUNTIME_FRAME_H

#include "backend_dnnl/runtime/executable.h"

/* Checks the states and the requirements, and derives `ports` and `frame_bytes`. */
rvg_status plan_frame(struct executable *executable);

/* Fills `extents` from the named ones, and checks all that the steps rely on. */
rvg_status evaluate_extents(const struct executable *executable, const int64_t *named,
                            int64_t *extents);

/* Takes the value that a step has written for the dim with this index. If that is still to be
 * computed, the stages up to its own follow, and `*stage` moves on. Else it must have the value. */
rvg_status take_extent(const struct executable *executable, size_t index, size_t *stage,
                       int64_t *extents);

/* A port at these extents: in the strides that the steps have, and in the caller's. */
rvg_tensor_desc planned_desc_at(const rvg_port *port, const int64_t *extents);
rvg_tensor_desc callers_desc_at(const rvg_port *port, const int64_t *extents);

bool needs_staging(const rvg_port *port, const int64_t *extents);

enum staging { INTO_FRAME, OUT_OF_FRAME };
void stage_port(const rvg_port *port, const int64_t *extents, enum staging direction, char *callers,
                char *staged);

#endif
