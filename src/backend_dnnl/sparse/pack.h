/* Packs weights as primitives/matmul/sparse.h lays them out. */
#ifndef BACKEND_DNNL_SPARSE_PACK_H
#define BACKEND_DNNL_SPARSE_PACK_H

#include "backend_dnnl/lower/lowering.h"
#include "graph/sparse.h"
#include "primitives/matmul/sparse.h"

/* The weights that are not zero, of a matrix [depth, columns]: by block, column and row. */
struct nonzeros {
    struct sparse_entry *items;
    size_t count, capacity;
};

/* Of a constant matrix in memory. It stops once it has more than `most`. */
rvg_status list_nonzeros(struct arena *arena, const struct view *matrix, int64_t most,
                         struct nonzeros *nonzeros);

/* Of a sparse constant, or of its transpose. */
rvg_status list_entries(struct arena *arena, const struct op *op, bool transposes,
                        struct nonzeros *nonzeros);

rvg_status pack_nonzeros(struct lowering *l, const struct sparse_layout *layout,
                         const struct nonzeros *nonzeros, struct view *packed);

#endif
