/* States: an input and an output in one buffer. */
#ifndef BACKEND_DNNL_LOWER_STATES_H
#define BACKEND_DNNL_LOWER_STATES_H

#include "backend_dnnl/lower/lowering.h"

/* Gives both ports the same strides: those that either has, or else dense ones with room for both.
 */
rvg_status lay_out_state(const rvg_dims *dims, rvg_tensor_desc *input, rvg_tensor_desc *output);

/* Moves each state's input into its output's buffer. Where the new value leaves alone what is still
 * to be read of the old, it is asked to go there too. */
rvg_status bind_states(struct lowering *l);

/* After all other steps, copies each new value that is not in place yet. */
rvg_status update_states(struct lowering *l);

#endif
