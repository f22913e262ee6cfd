/* Getting a constant back from its packed forms. A file says where each element went, as a few
 * strided copies, so a later release needs no knowledge of an earlier one's packings. The
 * constant of a sparse product has no such copies, and is stored without its zeros. */
#ifndef ARCHIVE_RECOVERY_H
#define ARCHIVE_RECOVERY_H

#include "archive/runtime/archive.h"
#include "primitives/piece.h"

enum { MAX_PIECE_RANK = 8 }; /* in a file */

struct stored_piece {
    size_t blob; /* that holds the packed form */
    struct piece piece;
};

/* The kinds of section: a constant that is a blob, one that is put together, and one of zeros.h. */
void recovery_write_whole(struct encoder *e, size_t blob);
void recovery_write_pieces(struct encoder *e, size_t bytes, const struct stored_piece *pieces,
                           size_t count);
void recovery_write_marked(struct encoder *e, size_t bytes, size_t element_bytes, size_t blob);

rvg_status recover_constant(const rvg_archive *archive, const rvg_allocator *allocator,
                            size_t index, rvg_data **constant);

#endif
