/* Turns the steps of each partition into loops over tiles, wherever that pays. It knows no pattern:
 * only which step reads what another writes, and how. */
#ifndef BACKEND_DNNL_SCHEDULE_H
#define BACKEND_DNNL_SCHEDULE_H

#include "backend_dnnl/lower/lowering.h"

/* Each piece of scratch is still a buffer of its own. Steps may change places within a partition.
 */
rvg_status schedule_loops(struct lowering *l);

#endif
