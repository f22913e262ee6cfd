/* What the loops of Winograd's convolution share: blocks of tiles, and where these read and write.
 */
#ifndef PRIMITIVES_CONVOLUTION_WINOGRAD_RUNS_H
#define PRIMITIVES_CONVOLUTION_WINOGRAD_RUNS_H

#include "primitives/convolution/winograd.h"

/* Tiles side by side, on one subgrid. */
struct tile_run {
    int64_t tile;                      /* the first, counted through all images */
    int64_t image, first[MAX_SPATIAL]; /* the first output */
    int64_t place, tiles;              /* among those of its list */
    struct range inside;               /* the columns of its inputs that are not padding */
    int64_t columns;
    struct range rows_inside;
    /* In bytes, of each of those rows' first column inside, in plane 0 and channel 0. */
    int64_t offsets[MAX_POINTS];
    int64_t stored_rows, stored_columns; /* its outputs, less those past the result's edges */
};

struct runs {
    int count;
    int64_t tiles;
    struct tile_run items[MAX_BLOCK_TILES];
};

/* Some channels of one group, or all those of several in one bundle. */
struct winograd_block {
    const struct winograd *winograd;
    const struct job *job;
    const char *padding; /* a row of it, along either axis */
    int64_t first_tile;  /* since which this thread has gone through these channels in order */
    int64_t group, groups;
    int64_t column, columns; /* counted from the group's first */
};

/* Up to `most` tiles. They are counted through all images. */
struct tile_run run_from(const struct winograd *w, int64_t tile, int64_t most);

/* Appends some of a run's tiles. */
void runs_add(const struct winograd *w, struct runs *runs, const struct tile_run *run,
              struct range tiles);

/* A run's columns `inside`, at one tap of the depth and from a group's first channel. */
struct run_inputs {
    const char *source;     /* the plane and the channel */
    const int64_t *offsets; /* the run's */
    struct range rows;      /* those that are not padding */
};

static inline struct run_inputs run_inputs(const struct winograd_block *block,
                                           const struct tile_run *run, int64_t group, int64_t tap)
{
    const struct convolution *c = &block->winograd->convolution;
    const struct window_axis *depth = &c->window.axes[AXIS_DEPTH];
    int64_t z = window_input(depth, run->first[AXIS_DEPTH], tap);
    int64_t offset =
        group * c->inputs * c->source.channel_stride + z * c->source.stride[AXIS_DEPTH];

    if (z < 0 || z >= depth->input)
        return (struct run_inputs){0};
    return (struct run_inputs){block->job->args[CONV_SOURCE] + offset * c->source_bytes,
                               run->offsets, run->rows_inside};
}

static inline struct port_binding run_row(const struct winograd_block *block,
                                          const struct run_inputs *inputs, int row)
{
    const struct winograd *w = block->winograd;

    if (row < inputs->rows.first || row >= inputs->rows.end)
        return (struct port_binding){{block->padding}};
    return (struct port_binding){
        {inputs->source + inputs->offsets[row]}, w->source_steps.pixel, w->source_steps.channel};
}

/* One of the rows that are stored. */
struct epilogue_call run_outputs(const struct winograd_block *block, const struct tile_run *run,
                                 int row);

/* Clears `is_even` for those of a run's tiles that must not be transformed. */
void screen_tiles(const struct winograd_block *block, const struct tile_run *run, bool *is_even);

/* Computes and stores the tiles' outputs as plain sums over their windows. */
void sum_windows(const struct winograd_block *block, const struct runs *runs);

#endif
