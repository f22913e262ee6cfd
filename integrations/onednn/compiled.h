/* A compiled partition. oneDNN passes weights only when it executes, so the program takes them as
 * inputs. With the constant tensor cache on, a second program is compiled with them built in. */
#ifndef ONEDNN_COMPILED_H
#define ONEDNN_COMPILED_H

#include <stdatomic.h>

#include "onednn/api.h"

/* That second program. It never changes, and each execution that uses it holds a reference. */
struct specialisation {
    struct arena arena;
    atomic_size_t references;
    rvg_program *program; /* null where it could not be compiled */
    void **constants;     /* the memory that it was made from; null for other inputs */
    unsigned generation;  /* of the cache's setting */
};

void specialisation_release(struct specialisation *specialisation);

struct dnnl_graph_compiled_partition {
    struct arena arena;
    dnnl_graph_graph_t graph; /* it holds a reference */
    const struct part *part;
    struct network network;
    logical_tensor *ports; /* the part's inputs and then its outputs, as they were compiled */
    size_t *positions; /* of each in the caller's lists, which execution gives in the same order */
    bool keeps_shapes; /* that the graph's inputs had */
    dnnl_graph_inplace_pair_t *in_place;
    size_t in_place_count;
    rvg_program *program;
    struct specialisation *latest; /* under the shared lock */
};

/* The inputs that `constants` has memory for, if it is not null, are built in and are no ports. */
rvg_status compile_part(dnnl_graph_compiled_partition_t compiled, void *const *constants,
                        rvg_program **program);

#endif
