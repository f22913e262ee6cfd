/* The two halves of compiling, for those who do something else in between. */
#ifndef BACKEND_DNNL_COMPILE_H
#define BACKEND_DNNL_COMPILE_H

#include "backend_dnnl/lower/lower.h"
#include "backend_dnnl/partition.h"
#include "base/codec.h"

/* All that one compilation owns. Begin with a context and an arena. */
struct compilation {
    rvg_context *context;
    struct arena arena;
    struct encoder key; /* in the cache of programs; without an arena, that is not consulted */
    rvg_graph *graph;   /* a copy, bound to the caller's shapes */
    rvg_partitions *partitions;
    struct lowering_request request;
    struct executable *executable;
};

/* These do all that rvg_graph_compile, rvg_partitions_compile and rvg_partition_compile do before
 * lowering. They fill in `request`, or `executable` if the cache has it. */
rvg_status request_graph(struct compilation *c, const rvg_graph *graph,
                         const rvg_tensor_desc *inputs, const rvg_tensor_desc *outputs);
rvg_status request_partitions(struct compilation *c, const rvg_partitions *partitions,
                              const rvg_tensor_desc *inputs, const rvg_tensor_desc *outputs);
rvg_status request_partition(struct compilation *c, const rvg_partitions *partitions, size_t index,
                             const rvg_tensor_desc *inputs, const rvg_tensor_desc *outputs);
void compilation_free(struct compilation *c);

/* The ends of a public call, which compiles `subject`. The second lowers the request unless there
 * is an executable, makes the program, and frees the compilation. */
rvg_status compilation_begin(struct compilation *c, rvg_context *context, const void *subject,
                             rvg_program **program);
rvg_status compilation_end(struct compilation *c, rvg_status status, rvg_program **program);

/* These take the executable from the cache of programs, and put it there, under the key. */
bool find_executable(struct compilation *c);
rvg_status keep_executable(struct compilation *c);

/* As lower(), but by way of the context's cache folder, if it has one. */
rvg_status lower_through_store(const struct lowering_request *request,
                               struct executable **executable);

#endif
