/* Sequences of tensors. They exist only while the graph is built. */
#ifndef IMPORT_ONNX_SEQUENCE_H
#define IMPORT_ONNX_SEQUENCE_H

#include "import/onnx/subgraph.h"

/* It never changes, but later ones may share its items, and add more after them. */
struct sequence {
    value_list *items;
    size_t count;
    /* In place of items, the rows of one tensor. Their number may be open. */
    struct value *rows;
    /* Of a loop's state, in a scan: the value that stands for what earlier turns have appended. The
     * items follow those, and the only thing that it allows is to append more. */
    const struct value *earlier_turns;
};

struct value *onnx_sequence(struct node *node, struct sequence sequence);

#endif
