/* The discrete Fourier transform, as matrix products. */
#ifndef IMPORT_ONNX_FOURIER_H
#define IMPORT_ONNX_FOURIER_H

#include "import/onnx/node.h"

/* The parts of a number: a real one has 1, and a complex one 2. */
enum { REAL = 1, COMPLEX = 2 };

struct fourier {
    int64_t length;
    int64_t bins; /* how many results are wanted, from the first */
    int parts;    /* of a result; REAL drops the imaginary one */
    bool is_inverse;
    double scale;
};

/* Takes f32 [..., samples, parts] to [..., bins, parts]. Samples past the length are ignored, and
 * missing ones are zeros. All axes but the parts may be open. */
struct value *onnx_fourier(struct node *node, struct value *x, struct fourier transform);

/* cos(2 pi k / n), which is exact at quarter turns. */
double onnx_cosine(int64_t k, int64_t n);

#endif
