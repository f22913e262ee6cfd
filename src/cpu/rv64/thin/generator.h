/* What the generators of thin products share. */
#ifndef CPU_RV64_THIN_GENERATOR_H
#define CPU_RV64_THIN_GENERATOR_H

#include "base/util.h"
#include "cpu/rv64/asm/assembler.h"
#include "cpu/thin_product.h"

struct thin_generator {
    struct assembler as;
    const struct thin_desc *desc;
    int64_t lanes, bytes; /* sums in one register, and the size of an operand's element */
    int group;            /* registers in a vector of sums */
    int a, b, c, rows;    /* the tile's place, and the rows that are left */
    int ahead, ahead_end, temporary;
};

/* Emits one tile of so many rows, and leaves the generator's registers as they are. */
typedef void thin_tile_emitter(struct thin_generator *g, int rows);

/* Covers all rows with tiles of at most `most` rows. */
void thin_emit_tiles(struct thin_generator *g, int most, thin_tile_emitter *emit_tile);

/* Fetches ahead as much as so many multiplications allow. */
void thin_emit_fetches(struct thin_generator *g, int64_t products);

/* The vtype for elements of this size, as many as a vector of sums has. */
int thin_vtype(const struct thin_generator *g, int64_t element_bytes);

/* Sets vl as well. */
void thin_set_lanes(struct thin_generator *g, int64_t lanes, int vtype);

/* Each emits a whole kernel. */
void thin_emit_outer(struct thin_generator *g);
void thin_emit_dots(struct thin_generator *g);

#endif
