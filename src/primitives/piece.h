/* Where a box of a constant's elements lies in its packed form. One description serves both ways:
 * to pack, and to get the constant back from a file that holds only the packed form. */
#ifndef PRIMITIVES_PIECE_H
#define PRIMITIVES_PIECE_H

#include <graph/tensor.h>

/* A place in both memories, or a step through both, in elements. */
struct places {
    int64_t source, packed;
};

struct piece {
    int bits; /* of an element: 4, 8, 16 or 32. Of two in a byte, the first is in the low half */
    int rank;
    struct places start;
    struct piece_axis {
        int64_t count;
        struct places stride;
    } axes[RVG_MAX_RANK + 1]; /* innermost first */
};

void piece_pack(const struct piece *piece, const void *source, void *packed);
void piece_unpack(const struct piece *piece, const void *packed, void *source);

#endif
