/* Random graphs with open dimensions, and running such programs between guard pages. */
#ifndef SUPPORT_OPEN_GRAPH_H
#define SUPPORT_OPEN_GRAPH_H

#include <graph/rvgraph.h>

#include "support/random.h"
#include "support/test.h"

enum { MAX_OPEN_PORTS = 48 };

/* The same seed gives the same ops, whether or not some of their ports are made states. */
rvg_graph *random_open_graph(uint64_t seed, bool has_states);

/* A graph whose last named dimension is used only from some op on. With `is_computed`, a computed
 * dimension takes its value there, and its place. */
rvg_graph *random_late_graph(uint64_t seed, bool is_computed);

/* Either bound, 1, or something between, for each named dimension. */
void draw_extents(struct random *random, const rvg_dims *dims, int64_t *extents);

/* The memory of one execution. Inputs and outputs are one list. Each port ends where its extents
 * do, and all else in it, in a state and in the scratchpad, is NaN. */
struct guarded_run {
    const rvg_program *program;
    const int64_t *extents;
    size_t input_count, count;
    rvg_tensor_desc descs[MAX_OPEN_PORTS];
    void *memory[MAX_OPEN_PORTS], *scratchpad;
    size_t bytes[MAX_OPEN_PORTS];
};

/* An input's values depend on its position and theirs alone. Indices are 0 or 1. */
rvg_status run_begin(struct guarded_run *run, const rvg_program *program, const int64_t *extents);
rvg_status run_execute(struct guarded_run *run); /* gives the outputs their computed shapes */
void run_end(struct guarded_run *run);

/* For a program that may be forged: runs it at a few extents, unless that would take long. It may
 * fail, but not leave its memory. */
void run_if_quick(const rvg_program *program);

/* Element `index`, counted row-major, of a port of f32. */
float *run_element(const struct guarded_run *run, size_t port, int64_t index);

#endif
