/* The order and the registers of the vector work on a tile: neighbouring outputs of one row.
 *
 * Each input is loaded once, as early as a register is free for it, and goes into every sum that it
 * belongs to. A complete sum passes through the register epilogue between the multiplies of the
 * next. */
#ifndef CPU_RV64_DEPTHWISE_SCHEDULE_H
#define CPU_RV64_DEPTHWISE_SCHEDULE_H

#include "cpu/depthwise.h"

enum { MAX_TILE = 32, MAX_RESIDENT_ROWS = 9, MAX_STAGES = 6 };

enum action_kind {
    LOAD_INPUT,    /* group = the input at `row` and `position` */
    WIDEN,         /* group = the bytes that were just loaded into it, less the zero point */
    LOAD_WEIGHT,   /* weight = the one at `position` */
    BEGIN,         /* group = bias */
    BEGIN_PRODUCT, /* group = group * weight + bias */
    ACCUMULATE,    /* group += input * weight */
    STORE,         /* the output at `position` = group */

    /* The stages of the register epilogue, each on group. */
    TO_FLOAT,
    SCALE,
    REQUANTIZE,
    ADD_BIAS,
    NARROW,
    NEGATE,
    APPLY_HIGH,
    APPLY_LOW,
};

/* Registers are counted in groups, but for the weight's: two narrow weights may share a group. */
struct action {
    enum action_kind kind;
    int group, input, weight, row;
    int element_bytes;         /* of the vector type that it needs; 0 if any serves */
    int64_t position;          /* counted from the tile's first */
    uint32_t written, touched; /* sets of groups */
};

struct tile_shape {
    const struct depthwise_desc *desc;
    int groups; /* that the register file has */
    int stage_count;
    enum action_kind stages[MAX_STAGES]; /* between a sum and its store */
    int64_t first, outputs;              /* of the row */
};

struct tile_schedule {
    struct arena *arena;
    VEC(struct action) actions;
    VEC(struct term) terms;
};

/* The bias takes a group, and so does a scale. */
static inline int constant_groups(const struct depthwise_desc *desc)
{
    return 1 + desc->requantization.applies;
}

/* Whether those and all weights can stay in registers, in that order from group 0. */
bool weights_can_stay(const struct tile_shape *shape);

/* Where they do: loading the weights, and a whole tile. */
rvg_status schedule_weights(const struct tile_shape *shape, struct tile_schedule *schedule);
rvg_status schedule_resident(const struct tile_shape *shape, struct tile_schedule *schedule);

/* Elsewhere the tile's sums stay, in groups 0 onwards, during a loop over the window's rows. These
 * give the most outputs in such a tile, what comes before the loop, its body, and what follows. */
int64_t most_looping_outputs(const struct depthwise_desc *desc, int groups);
rvg_status schedule_beginning(const struct tile_shape *shape, struct tile_schedule *schedule);
rvg_status schedule_window_row(const struct tile_shape *shape, struct tile_schedule *schedule);
rvg_status schedule_epilogue(const struct tile_shape *shape, struct tile_schedule *schedule);

#endif
