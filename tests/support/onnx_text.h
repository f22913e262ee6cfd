/* ONNX models written as text, one statement after another:
 *
 *   opset 13;  input x f32[n,?];  constant w f32[2] 0.5 -1;  external v f32[2] location=v.bin;
 *   Mul x w -> t;  Pad t pads - -> y mode=edge alpha=0.5 axis=1 perm=[1,0];  output y
 *
 * `-` is an input or output that is left out. An input may have values, and an output the
 * description and values that are expected of it. Both are written as a constant's are. After an
 * If, `then_branch` and `else_branch` each open a graph, which `yield y z` closes. After a loop,
 * `body a b` opens one with those inputs. */
#ifndef SUPPORT_ONNX_TEXT_H
#define SUPPORT_ONNX_TEXT_H

#include <graph/rvgraph.h>

#include "base/arena.h"

struct text_model {
    struct arena arena;
    uint8_t *bytes; /* of the file */
    size_t size;
    VEC(rvg_tensor) inputs, outputs;
};

/* Free its arena afterwards. */
struct text_model text_model_parse(const char *text);

/* Writes a file in a folder that is removed when the test ends. The path lasts until the next call.
 */
const char *write_test_file(const char *name, const void *bytes, size_t size);

/* Writes the model as model.onnx in that folder. */
const char *write_text_model(const char *text);

/* Runs the model on its inputs' values, and compares its outputs with theirs. */
void check_text_model(const char *text);

#endif
