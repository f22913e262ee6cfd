/* Arithmetic on single elements, for fold.c. */
#ifndef IMPORT_ONNX_NUMBER_H
#define IMPORT_ONNX_NUMBER_H

#include "import/onnx/node.h"

/* clang-format off */
enum function {
    ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM, NEGATE, ABS, SQRT, RECIPROCAL, FLOOR, CEIL,
    POW, POWER, ROUND, SIGN, EXP, LOG, SIN, COS, CLAMP,
    EQUAL, LESS, LESS_EQUAL, GREATER, GREATER_EQUAL, AND, OR, XOR, NOT, SELECT, CAST, COPY
};
/* clang-format on */

struct number onnx_from_integer(int64_t integer);
struct number onnx_from_real(double real);

/* Integers wrap, as they do in the kernels. Floats of any type are rounded when they are stored. */
int64_t onnx_on_integers(enum function function, int64_t a, int64_t b);
double onnx_on_reals(enum function function, double a, double b);

#endif
