/* Sliding down an image, one block of channels after another. The rows that the windows are about
 * to read are made in a ring, which is small enough to stay in cache. An item is one output row of
 * one block, so a thread makes rows twice only where its run begins. */
#ifndef PRIMITIVES_WINDOW_SWEEP_H
#define PRIMITIVES_WINDOW_SWEEP_H

#include "primitives/implementation.h"
#include "primitives/window/rows.h"

struct sweep {
    struct window_geometry geometry;
    int64_t images, channels;
    /* In an open image the padding moves, and kernels cannot leave it out. Then rows go in pieces
     * of equal width, whose inputs in the ring include their padding. The geometry's last axis is a
     * piece's, and this is the row's. */
    bool takes_pieces;
    struct window_axis row;
    int64_t block;       /* channels */
    int64_t step;        /* output rows in a slab */
    int64_t ring;        /* input rows, for each depth of the window */
    int64_t pixel_bytes; /* of the input */
    int64_t ring_bytes;  /* a multiple of RVG_ALIGNMENT */

    /* Writes whole rows of the input's pixels by its channels. Null where there is no ring. */
    void (*fill)(const struct job *job, const struct slab *slab, struct tile tile, char *to);
    /* Without a ring, `input` is null. */
    void (*compute)(const struct job *job, const struct slab *slab, const struct input_rows *input);
};

void sweep_take_pieces(struct sweep *sweep);

/* Given the geometry and pixel_bytes, takes the longest step whose ring has room in L2. One for
 * L1 would be too short: each turn from filling to computing costs more than L2 does. */
void sweep_fit_ring(struct sweep *sweep, const struct target *target);

int64_t sweep_items(const struct sweep *sweep);

/* The ring is the beginning of the job's scratch. */
void sweep_run(const struct sweep *sweep, const struct job *job);

/* The region is of [N, C, D, H, W], and has whole rows or whole pieces. */
void sweep_run_region(const struct sweep *sweep, const struct job *job,
                      const struct region *region);

#endif
