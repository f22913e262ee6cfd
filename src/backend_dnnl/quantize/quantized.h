/* Dequantisation is put off for as long as possible. Until something needs a tensor's real values,
 * it stays as integers with their scales, which products and post-ops read directly. */
#ifndef BACKEND_DNNL_QUANTIZE_QUANTIZED_H
#define BACKEND_DNNL_QUANTIZE_QUANTIZED_H

#include "backend_dnnl/quantize/scaling.h"

/* Puts the real values of a tensor, or of an op's inputs, in memory. */
rvg_status materialise(struct lowering *l, const struct tensor *tensor);
rvg_status materialise_inputs(struct lowering *l, const struct op *op);

rvg_status lower_dequantize(struct lowering *l, const struct op *op);
rvg_status lower_grouped_quantize(struct lowering *l, const struct op *op);

/* Whether a view or a cast of a quantised tensor can be done to its integers and scales instead. */
bool stays_quantized(const struct lowering *l, const struct op *op, struct quantized *result);
rvg_status place_quantized(struct lowering *l, const struct op *op, const struct quantized *result);

/* Writes a tensor's values to `destination`, quantised by `quantize` if that is not null. */
rvg_status emit_values(struct lowering *l, const struct tensor *tensor, const struct op *quantize,
                       const struct view *destination);

#endif
