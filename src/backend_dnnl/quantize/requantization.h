/* Shortens the way from an integer product's sums to the 8-bit result. The scale and zero point of
 * the Quantize move ahead of the additions and bounds between them, into factors that all rows
 * share, so that an element takes one multiply-add. A result within a rounding error of a tie may
 * change. */
#ifndef BACKEND_DNNL_QUANTIZE_REQUANTIZATION_H
#define BACKEND_DNNL_QUANTIZE_REQUANTIZATION_H

#include "primitives/post_ops.h"

/* Rewrites the finished chain of an integer product, if it ends in a Quantize. */
void shorten_requantization(struct post_ops *chain);

#endif
