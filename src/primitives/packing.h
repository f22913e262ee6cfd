/* Constant arguments, rearranged once at compile time. */
#ifndef PRIMITIVES_PACKING_H
#define PRIMITIVES_PACKING_H

#include "primitives/memory_desc.h"

enum { MAX_PACKING_PARAMS = 8 };

struct packing;

/* Plain C that gives the same bytes on every host, since a laptop packs for a board. */
struct packing_format {
    const char *name; /* unique; a key holds this, never the format's address */
    /* `packed` starts as zeros. */
    void (*pack)(const struct packing *packing, const void *source, void *packed);
};

/* With the source's content, this identifies packed weights. So that all input shapes share one
 * copy, nothing in it may depend on batch size or sequence length. */
struct packing {
    const struct packing_format *format;
    struct memory_desc source;
    int64_t params[MAX_PACKING_PARAMS];
    int64_t bytes;
};

#endif
