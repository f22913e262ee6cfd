/* Constant arguments, rearranged once at compile time. */
#ifndef PRIMITIVES_PACKING_H
#define PRIMITIVES_PACKING_H

#include "base/runtime_size.h"
#include "primitives/memory_desc.h"
#include "primitives/piece.h"

enum { MAX_PACKING_PARAMS = 8, MAX_PIECES = 4 };

struct packing;

/* Plain C that gives the same bytes on every host, since a laptop packs for a board. */
struct packing_format {
    const char *name; /* unique; a key holds this, never the format's address */
    /* `packed` starts as zeros. */
    void (*pack)(const struct packing *packing, const void *source, void *packed);
    /* Says where `pack` puts the source's elements, and returns how many pieces that takes. A file
     * leaves out a constant that these restore. */
    int (*list_pieces)(const struct packing *packing, struct piece *pieces);
};

/* With the source's content, this identifies packed weights. So that all input shapes share one
 * copy, nothing in it may depend on batch size or sequence length. */
struct packing {
    const struct packing_format *format;
    struct memory_desc source;
    int64_t params[MAX_PACKING_PARAMS];
    int64_t bytes;
};

/* Matrices one after another, each cut into panels of columns, and each panel row-major. */
struct panel_layout {
    int64_t panel, vector; /* in columns; the last panel is padded to a multiple of `vector` */
    /* The room for one column of one row, in the source's elements. An element that has the room of
     * two is widened: a byte to 16 bits, and a 16-bit float to f32. */
    int64_t slot;
    int64_t matrix_axes;
    int64_t interleaves; /* if 1, the last axis but one runs through a slot, and none is widened */
    /* Where other data lies between the matrices: the first one's place, and their distance. */
    int64_t start_bytes, matrix_bytes;
};

/* `source` is [matrix..., row..., columns], with `matrix_axes` leading axes. */
struct packing packing_in_panels(const struct memory_desc *source, struct panel_layout layout);

/* Its parts, for a format that adds to it. */
struct panel_layout panel_layout_of(const struct packing *packing);
void pack_panels(const struct packing *packing, const void *source, void *packed);
int list_panels(const struct packing *packing, struct piece *pieces);

#endif
