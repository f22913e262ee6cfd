/* What the mappings of quantised operators share. */
#ifndef IMPORT_ONNX_QUANTIZATION_H
#define IMPORT_ONNX_QUANTIZATION_H

#include "import/onnx/mappings.h"

/* What the integers of a quantised tensor stand for. */
struct grid {
    struct value *scale, *zero; /* the zero point may be null */
    int64_t axis, block;        /* for more than one scale; a block of 0 spans the other axes */
};

/* map_quantized.c */

/* It may have open dims, and so may any input that is read after it. */
struct value *onnx_open_input(struct node *node, size_t index);

/* The scale and the zero point are this input and the next. */
struct grid onnx_grid_at(struct node *node, size_t input, int64_t axis);

struct value *onnx_quantize(struct node *node, struct value *x, struct grid grid, rvg_dtype dtype);
struct value *onnx_dequantize(struct node *node, struct value *x, struct grid grid,
                              rvg_dtype dtype);

struct value *onnx_flattened(struct node *node, struct value *x); /* null stays null */

/* Products and gathers keep weights as integers only if their zero points are bytes. */
struct value *onnx_in_bytes(struct node *node, struct value *zeros);

/* map_integer.c */

struct quantized_value {
    struct value *integers;
    struct grid grid;
};

/* To u8, over a range that holds all elements and 0. */
struct quantized_value onnx_quantize_dynamically(struct node *node, struct value *x);

/* (a x b) in f32, summed as integers. `b` may have a scale and a zero point for each column. */
struct value *onnx_scaled_product(struct node *node, struct quantized_value a,
                                  struct quantized_value b);

#endif
