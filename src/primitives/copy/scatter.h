/* Scatter. The first phase copies the data, unless the result is the same memory, and the second
 * writes the updates. That is one item, so that updates to one place apply in order. */
#ifndef PRIMITIVES_COPY_SCATTER_H
#define PRIMITIVES_COPY_SCATTER_H

#include "cpu/pack.h"
#include "primitives/implementation.h"
#include "primitives/nest.h"

enum { COPY, UPDATE }; /* the phases */
enum { FROM, TO };     /* the tensors of a nest */

/* Moves boxes between two tensors' last axes. Strides are in bytes. */
struct mover {
    int rank;
    int64_t strides[NEST_TENSORS][RVG_MAX_RANK];
    struct pack_desc matrix; /* of the last two */
    bool reduces;            /* with a stream kernel; else a pack kernel copies */
    struct kernel kernel;
};

struct scatter {
    int64_t bytes;
    int destination;
    int index_axes; /* the first axes of the updates, along which the index changes */
    int line_axis;  /* the last of those that is not just 1 long */
    int cut_axis;   /* along which the copy is shared out */
    int64_t cut_step;
    /* What a step along an index axis adds to each slot's address. The result's is in the data's.
     */
    int64_t steps[RVG_MAX_RANK][SCATTER_SLOTS];
    bool adds_floats; /* each update is one f32 that is added */
    struct mover copy, clear, update;
};

static inline bool appends(const struct primitive_desc *desc)
{
    return desc->params.scatter.mode <= SCATTER_CIRCULAR;
}

void scatter_run(const struct job *job);
int64_t scatter_count_items(const struct job *job);

#endif
