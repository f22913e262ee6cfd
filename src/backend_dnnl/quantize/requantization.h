/* Shortens the way from an integer product's sums to the 8-bit result. The scale and zero point of
 * the Quantize move ahead of the additions and bounds between them, into factors that all rows
 * share, so that an element takes one multiply-add. A result within a rounding error of a tie may
 * change. */
#ifndef BACKEND_DNNL_QUANTIZE_REQUANTIZATION_H
#define BACKEND_DNNL_QUANTIZE_REQUANTIZATION_H

#include "backend_dnnl/lower/step_builder.h"

/* Rewrites the finished chain of an integer product, if it ends in a Quantize. */
void shorten_requantization(struct post_ops *chain);

/* Makes constants of a shortened chain's factors, one element for each column, if they can be known
 * now. The chain then begins with one multiply-add that gives bytes and holds no number, which a
 * kernel can do in registers. `axis` is that of the columns. Without the memory for the constants,
 * the chain stays as it is, and gives the same results. */
void precompute_factors(struct step_builder *builder, int axis);

#endif
