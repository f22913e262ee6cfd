/* The compiled section of an entry: an executable without its code. Only a build with the same
 * fingerprint reads it, so it may change freely. */
#ifndef ARCHIVE_COMPILED_H
#define ARCHIVE_COMPILED_H

#include "archive/runtime/archive.h"
#include "backend_dnnl/runtime/executable.h"

void put_pairs(struct encoder *e, const rvg_in_place_pair *pairs, size_t count);

/* Writes one plan. `blobs` has the number of the blob that holds each of its weights. */
void compiled_write(struct encoder *e, const struct executable *executable, const size_t *blobs);

/* Trusts nothing: descriptors are validated, their kernels generated, and locations checked. */
rvg_status compiled_read(const rvg_archive *archive, size_t entry, rvg_context *context,
                         const struct target *target, struct executable **executable);

#endif
