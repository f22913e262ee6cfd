/* What the primitives that only move data have in common. */
#ifndef PRIMITIVES_COPY_COPY_H
#define PRIMITIVES_COPY_COPY_H

#include "primitives/scaled_weights.h"

/* Whether the result goes unchanged to one destination of this type, so that bits may be copied. */
bool stores_unchanged(const struct primitive_desc *desc, rvg_dtype dtype);

#define GATHER_FAULT "an index of a gather is out of range"

/* Reads the index that lies `offset` bytes into a gather's indices, and counts it from the start of
 * an axis of `count`. One that is out of range is the job's fault, and gives false. */
static inline bool gather_index(const struct job *job, int64_t offset, bool is_wide, int64_t count,
                                int64_t *index)
{
    const void *entry = job->args[GATHER_INDICES] + offset;

    *index = is_wide ? *(const int64_t *)entry : *(const int32_t *)entry;
    *index += *index < 0 ? count : 0;
    if (*index >= 0 && *index < count)
        return true;
    *job->fault = GATHER_FAULT;
    return false;
}

struct scaled_slots gather_scaled_slots(const struct primitive_desc *desc);

extern const struct implementation nibble_pair_copy, nibble_copy, scaled_gather;

#endif
