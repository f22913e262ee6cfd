/* Checks a gather's indices and turns them into offsets in bytes, in scratch. Rows that share their
 * indices share that work, and what was checked cannot change before a kernel uses it. */
#ifndef PRIMITIVES_COPY_GATHER_OFFSETS_H
#define PRIMITIVES_COPY_GATHER_OFFSETS_H

#include "primitives/implementation.h"

/* Of one gathered axis. */
struct gather_offsets {
    int axis;               /* of the data */
    int indices_port, port; /* in the gather's kernel, which loads only from the second */
    bool by_row, by_column; /* which way the indices vary */
    int64_t taps, indices_tap_stride, tap_stride;
    int64_t capacity, bytes; /* scratch holds so many offsets for each tap, of this size */
    int64_t place;           /* in scratch */
    struct kernel kernel;
};

/* The caller has set the axis, the taps, and the indices' port and stride. Adds `port` to `e`. */
rvg_status gather_offsets_plan(struct plan *plan, struct gather_offsets *self, rvg_dtype dtype,
                               struct expr *e);

/* Before a job's first tile, when scratch holds garbage. */
void gather_offsets_forget(const struct job *job, const struct gather_offsets *self);

/* Cuts the rows and the columns of a kernel's call down to those whose offsets fit. */
void gather_offsets_limit(const struct gather_offsets *self, struct stream_args *call);

/* Makes the offsets for a call whose indices are bound, and binds them. An index that is out of
 * range is the job's fault, and gives false. */
bool gather_offsets_bind(const struct job *job, const struct gather_offsets *self,
                         struct stream_args *call);

#endif
