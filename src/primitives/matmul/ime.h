#ifndef PRIMITIVES_MATMUL_IME_H
#define PRIMITIVES_MATMUL_IME_H

#include "primitives/implementation.h"

extern const struct implementation ime_matmul;

#endif
