/* A constant without its zeros: a mark of 2 bits for each element, and then the elements that are
 * not zero. Pruning multiplies by a mask and so leaves many a -0, which has a mark of its own. */
#ifndef ARCHIVE_ZEROS_H
#define ARCHIVE_ZEROS_H

#include "base/codec.h"

enum { MOST_BYTES_FOR_MARKED_BYTE = 16 };

/* `*marked` is the arena's, and is null if it would save little. */
rvg_status mark_zeros(struct arena *arena, const rvg_data *constant, size_t *element_bytes,
                      rvg_data **marked);

/* Fills all of `constant`. Its other arguments come from a file. */
rvg_status restore_zeros(struct bytes marked, size_t element_bytes, rvg_data *constant);

#endif
