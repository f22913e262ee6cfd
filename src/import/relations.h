/* What a model's ops imply about its named dimensions, such as that a mask is as long as the past
 * and the new tokens together. An importer that meets such a fact notes a revision and fails, and
 * the graph is then built again with the revised dimensions. */
#ifndef IMPORT_RELATIONS_H
#define IMPORT_RELATIONS_H

#include <graph/model.h>

struct revision {
    enum { REVISE_NOTHING, REVISE_DEFINITION, REVISE_BOUNDS } kind;
    size_t position; /* of the named dimension, in the graph's table */
    int64_t definition, low, high;
};

/* What a caller has said of a computed dimension, or an execution has shown. */
struct computed_bounds {
    struct computed_bounds *earlier;
    rvg_bounds bounds;
    char name[];
};

/* The nodes whose subgraphs have failed to be scans. Each costs a build, so once the list is full
 * no more are tried. */
struct declined_scans {
    const void *nodes[64];
    size_t count;
};

struct relations {
    rvg_dims *dims;            /* of the graph that is being built */
    const int64_t *model_dims; /* each of the model's named dimensions there, or RVG_UNKNOWN */
    const struct computed_bounds *computed;
    struct revision revision;
    /* A slice with an open end is first clamped, as ONNX defines it. If the graph then cannot be
     * built, such slices are taken to fit, and the program checks that they do. */
    bool has_clamped_slice, slices_fit;
    bool can_fix_dims; /* there are named dimensions, and the caller has a size for each */
    struct declined_scans declined;
    bool has_declined; /* one has joined those in this build */
};

/* The latest of this name, or null. */
const struct computed_bounds *find_computed_bounds(const struct computed_bounds *list,
                                                   const char *name);

/* Each notes a revision, unless there is one or none would help. */

/* Defines or narrows a named dimension, so that the two are one formula. */
rvg_status relate_equal(struct relations *relations, int64_t a, int64_t b);

/* Narrows a name's bounds, so that `dim` passes the number `limit` only where names add up. */
rvg_status relate_at_most(struct relations *relations, int64_t dim, int64_t limit);
rvg_status relate_at_least(struct relations *relations, int64_t dim, int64_t limit);

#endif
