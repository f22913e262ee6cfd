/* Adds to each of some sums the dot product of one line of a matrix with a vector. */
#ifndef CPU_DOT_PRODUCTS_H
#define CPU_DOT_PRODUCTS_H

#include "cpu/stream.h"

/* It is called as a stream kernel with these ports, and a row for each line. The sums are f32. */
enum { DOTS_MATRIX, DOTS_VECTOR, DOTS_SUMS };

/* The operands are floats, and contiguous along the depth. */
struct dot_products_desc {
    rvg_dtype matrix, vector;
    int64_t usual_depth;
};

rvg_status dot_products_create(struct kernel_set *set, struct dot_products_desc desc,
                               struct kernel *kernel);

/* False if it has no loop for these types. */
bool generic_dot_products_find(struct dot_products_desc desc, struct kernel *kernel);

#endif
