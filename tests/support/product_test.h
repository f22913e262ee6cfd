/* What the tests of matmul and convolution share. */
#ifndef SUPPORT_PRODUCT_TEST_H
#define SUPPORT_PRODUCT_TEST_H

#include "support/primitive_test.h"

/* Half the time any chain, and else one that a GEMM kernel can keep in its registers. */
void trial_product_post_ops(struct trial *trial, struct memory_desc destination, int column_axis);

/* An operand less its zero point, if the trial has one in slot `zero`. */
double trial_integer(const struct trial *trial, int slot, struct position position, int zero,
                     int64_t column);

/* Gives each integer operand a zero point, or not, at random. */
void trial_zero_points(struct trial *trial, int first_slot, int64_t columns);

/* Stores an integer product as it is, or as a float times a scale for each element. */
void trial_integer_post_ops(struct trial *trial, struct memory_desc destination);

#endif
