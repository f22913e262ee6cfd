/* What the parts of the depthwise generator share. */
#ifndef CPU_RV64_DEPTHWISE_GENERATOR_H
#define CPU_RV64_DEPTHWISE_GENERATOR_H

#include "cpu/rv64/depthwise/schedule.h"
#include "cpu/rv64/requantize.h"

#define ARGUMENT(field) offsetof(struct depthwise_args, field)

enum { OFFSET = sizeof(int64_t) };

/* A register that points this many bytes past where it began. */
struct cursor {
    int reg;
    int64_t at;
};

struct depthwise_generator {
    struct assembler as;
    const struct depthwise_desc *desc;
    const struct depthwise_facts *facts;
    struct tile_shape shape; /* of the tile at hand */
    struct tile_schedule schedule;
    int lmul_log2; /* of the sums */
    int64_t strip; /* its channels, if it is full */
    bool resident;

    int input, weights, bias, scale, output; /* at the strip */
    int rows;                                /* the argument */
    int offsets;                             /* at the output row's input offsets */
    int origin;                              /* `input`, moved to the tile's first window */
    struct cursor inputs[MAX_RESIDENT_ROWS], weight, store;

    /* Of actions.c. */
    int64_t element_bytes; /* of the vector type; 0 if it is not known */
    int bias_vector;
    bool negated; /* sums are made with the wrong sign */
    int sign;     /* holds -1 if there is an upper bound, else 1 */
    int zero, minus_high, low;
    struct requantizer requantizer;

    /* Of prefetch.c. */
    int64_t lead;    /* how many pixels ahead of its loads a row is touched; 0 if it is not */
    int64_t row_end; /* as a position, in the last of the tiles that share their code */
    struct cursor next_rows[MAX_RESIDENT_ROWS]; /* of the next output row; `reg` is 0 for none */
};

static inline int seek(struct depthwise_generator *g, struct cursor *cursor, int64_t offset)
{
    asm_add_immediate(&g->as, cursor->reg, cursor->reg, offset - cursor->at);
    cursor->at = offset;
    return cursor->reg;
}

static inline void count_down(struct depthwise_generator *g, int counter, struct label top)
{
    EMIT(&g->as, RV_ADDI, counter, counter, -1);
    asm_branch(&g->as, RV_BNE, counter, ZERO, top);
}

static inline int64_t strip_weight_bytes(const struct depthwise_generator *g)
{
    return g->desc->rows * g->desc->columns * g->strip * g->facts->weight_bytes;
}

/* actions.c */

/* Sets vl, loads the scalars that actions need, and lists the epilogue's stages in the shape. */
void depthwise_begin_actions(struct depthwise_generator *g);

/* Loads the strip's bias, and its scale if it has one, into the groups from this one on. */
void depthwise_load_constants(struct depthwise_generator *g, int group);

/* Nothing need be known of the vector type before them. */
void depthwise_emit_actions(struct depthwise_generator *g, const struct action *actions,
                            size_t count);

/* prefetch.c */

int64_t depthwise_choose_lead(const struct depthwise_generator *g);
void depthwise_touch_row_starts(struct depthwise_generator *g);
void depthwise_fetch_next_strip(struct depthwise_generator *g);

/* Before a tile. It may take registers, which the caller releases. */
void depthwise_find_next_rows(struct depthwise_generator *g);

/* Before a LOAD_INPUT from `address`. */
void depthwise_touch_ahead(struct depthwise_generator *g, int address, const struct action *load);

#endif
