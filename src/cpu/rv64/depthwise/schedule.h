/* The order and the registers of the vector work on a tile: neighbouring outputs of one row.
 *
 * Each input is loaded once, as early as a register is free for it, and goes into every sum that it
 * belongs to. A complete sum passes through the register epilogue between the multiplies of the
 * next. */
#ifndef CPU_RV64_DEPTHWISE_SCHEDULE_H
#define CPU_RV64_DEPTHWISE_SCHEDULE_H

#include "cpu/depthwise.h"

enum { MAX_TILE = 32, MAX_RESIDENT_ROWS = 9 };

/* Registers are counted in groups. */
struct action {
    enum action_kind {
        LOAD_INPUT,    /* group = the input at `row` and `position` */
        WIDEN,         /* group = the bytes that were just loaded into it, less the zero point */
        LOAD_WEIGHT,   /* group = the weight at `position` */
        BEGIN,         /* group = bias */
        BEGIN_PRODUCT, /* group = group * weight + bias */
        ACCUMULATE,    /* group += input * weight */
        EPILOGUE,      /* stage `position` of the register epilogue, on group */
        STORE,         /* the output at `position` = group */
    } kind;
    int group, input, weight, row;
    int64_t position;          /* counted from the tile's first */
    uint32_t written, touched; /* sets of groups */
};

struct tile_shape {
    const struct depthwise_desc *desc;
    int groups;             /* that the register file has */
    int stages;             /* between a sum and its store */
    int64_t first, outputs; /* of the row */
};

struct tile_schedule {
    struct arena *arena;
    VEC(struct action) actions;
    VEC(struct term) terms;
};

/* Whether the bias and all weights can stay in registers: in groups 0 and 1 onwards. */
bool weights_can_stay(const struct depthwise_desc *desc, int groups);

/* The whole tile, where they do. */
rvg_status schedule_resident(const struct tile_shape *shape, struct tile_schedule *schedule);

/* Elsewhere the tile's sums stay, in groups 0 onwards, during a loop over the window's rows. These
 * give the most outputs in such a tile, the loop's body, and what follows it. */
int64_t most_looping_outputs(const struct depthwise_desc *desc, int groups);
rvg_status schedule_window_row(const struct tile_shape *shape, struct tile_schedule *schedule);
rvg_status schedule_epilogue(const struct tile_shape *shape, struct tile_schedule *schedule);

#endif
