/* Scans, which graph/expand/scan.h describes. The body is lowered once, like any ops, and the
 * runtime repeats its steps. Only addresses differ from turn to turn. */
#ifndef BACKEND_DNNL_LOWER_SCANS_H
#define BACKEND_DNNL_LOWER_SCANS_H

#include "backend_dnnl/lower/lowering.h"

rvg_status lower_scan_begin(struct lowering *l, const struct op *op);
rvg_status lower_scan_end(struct lowering *l, const struct op *op);

#endif
