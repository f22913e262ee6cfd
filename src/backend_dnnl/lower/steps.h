/* Appending steps to the executable. */
#ifndef BACKEND_DNNL_LOWER_STEPS_H
#define BACKEND_DNNL_LOWER_STEPS_H

#include "backend_dnnl/lower/lowering.h"

/* Scratch for a dense tensor. */
rvg_status new_scratch(struct lowering *l, const struct memory_desc *memory, struct view *view);

/* Likewise, but a constant for a result that can be computed at once. */
rvg_status new_result(struct lowering *l, const struct memory_desc *memory, bool of_constants,
                      struct view *view);

/* The primitive for `desc`, portable or for the request's target. */
rvg_status find_primitive(struct lowering *l, const struct primitive_desc *desc, bool portable,
                          struct primitive **primitive);

/* Takes over the reference to the primitive, also when it fails. */
rvg_status emit_step(struct lowering *l, struct primitive *primitive, const struct view *args);

/* A step for an op that moves no data. */
rvg_status emit_addressing(struct lowering *l, const char *name);

/* An elementwise step or a copy, whose last argument is its destination. If that is a constant, so
 * are the others, and it is computed at once. */
rvg_status emit_plain(struct lowering *l, const struct primitive_desc *desc,
                      const struct view *args);

/* It converts between types, and emits nothing if the views are equal or empty. */
rvg_status emit_copy(struct lowering *l, enum primitive_kind kind, const struct view *from,
                     const struct view *to);

/* Records where a tensor is, and copies it to each output that is somewhere else. A state waits
 * for update_states. */
rvg_status place_tensor(struct lowering *l, const struct tensor *tensor, const struct view *view);

#endif
