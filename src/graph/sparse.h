/* The op SparseToDense: a matrix that is given by its entries. */
#ifndef GRAPH_SPARSE_H
#define GRAPH_SPARSE_H

#include "graph/ir.h"

/* In CSR form, the rows are where each row's entries begin, and then their count. */
enum { SPARSE_VALUES, SPARSE_ROWS, SPARSE_COLUMNS };

struct sparse_entry {
    int32_t row, column;
    float value;
};

static inline bool is_sparse_constant(const struct op *op)
{
    return op && op->kind == OP_SparseToDense && op->input_count > SPARSE_COLUMNS &&
           op->inputs[SPARSE_VALUES]->data && op->inputs[SPARSE_ROWS]->data &&
           op->inputs[SPARSE_COLUMNS]->data;
}

static inline int64_t sparse_entry_count(const struct op *op)
{
    return op->inputs[SPARSE_COLUMNS]->desc.dims[0];
}

/* Checks constant indices. Unless `entries` is null, the values are constant too, and it lists
 * them there in the order given. */
rvg_status sparse_read(const struct op *op, struct sparse_entry *entries);

#endif
