/* The memory that the caller and the graph bring: inputs, outputs and constants. */
#ifndef BACKEND_DNNL_LOWER_PORTS_H
#define BACKEND_DNNL_LOWER_PORTS_H

#include "backend_dnnl/lower/lowering.h"

/* Gives each of them its buffer. */
rvg_status bind_ports(struct lowering *l);

#endif
