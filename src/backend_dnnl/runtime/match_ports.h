/* Whether a caller's tensors suit ports that may be open, and at which extents. */
#ifndef BACKEND_DNNL_RUNTIME_MATCH_PORTS_H
#define BACKEND_DNNL_RUNTIME_MATCH_PORTS_H

#include <graph/program.h>

#include "base/dims.h"

/* Compares types and dims, of which an unknown one matches any, and adds the named dimensions that
 * they tell. A failure names the input or the dimension. */
rvg_status match_ports(const rvg_dims *dims, const rvg_port *ports, size_t count,
                       const rvg_tensor_desc *given, struct dim_values *named);

#endif
