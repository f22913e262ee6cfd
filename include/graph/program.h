/* Compiling and executing. A program is one compiled partition, or a whole compiled graph.
 * It is immutable, and many threads may execute it at once. */
#ifndef GRAPH_PROGRAM_H
#define GRAPH_PROGRAM_H

#include <stdio.h>

#include "partition.h"

typedef struct rvg_program rvg_program;

/* `inputs` and `outputs` describe the ports in order, and settle what the graph left unknown.
 * Either may be null, to take the graph's own descriptions. */
RVG_API rvg_status rvg_partition_compile(const rvg_partitions *partitions, size_t index,
                                         const rvg_tensor_desc *inputs,
                                         const rvg_tensor_desc *outputs, rvg_program **program);

/* All partitions as one program, with layouts and memory planned across them. Its ports are the
 * graph's inputs and outputs, in the order they were added. */
RVG_API rvg_status rvg_partitions_compile(const rvg_partitions *partitions,
                                          const rvg_tensor_desc *inputs,
                                          const rvg_tensor_desc *outputs, rvg_program **program);

/* Partitions and compiles. The same graph and ports are served from the context's cache. */
RVG_API rvg_status rvg_graph_compile(rvg_context *context, const rvg_graph *graph,
                                     const rvg_tensor_desc *inputs, const rvg_tensor_desc *outputs,
                                     rvg_program **program);

/* Compiles, through the cache, and executes. */
RVG_API rvg_status rvg_graph_run(rvg_context *context, const rvg_graph *graph,
                                 const rvg_tensor *inputs, size_t input_count,
                                 const rvg_tensor *outputs, size_t output_count);

RVG_API void rvg_program_destroy(rvg_program *program);

typedef struct rvg_port {
    const char *name;
    rvg_id tensor;
    /* Complete, with its strides filled in whatever the layout. Where a dimension is open, they are
     * those at the upper bounds; rvg_program_port_descs gives those of one execution. */
    rvg_tensor_desc desc;
} rvg_port;

/* The caller may pass the same memory for both. No other ports may overlap an output. */
typedef struct rvg_in_place_pair {
    size_t input, output;
} rvg_in_place_pair;

/* The partition of a step that copies an input or a constant straight to an output. */
#define RVG_NO_PARTITION SIZE_MAX

/* Steps that run tile by tile, so that the tensors between them stay in cache. */
typedef struct rvg_loop_info {
    const struct rvg_step_info *steps;
    size_t step_count;
    /* The last step's result, which for an image is [N, C, spatial...], and the part of it that one
     * turn of the loop computes. */
    rvg_tensor_desc result, tile;
    int axes[RVG_MAX_RANK]; /* that the loop walks along, outermost first */
    size_t axis_count;
    size_t cached_bytes; /* what each thread keeps of the tensors between the steps */
} rvg_loop_info;

/* Steps that run once for each time step of a recurrent layer. Their flops and bytes are those of
 * all turns. */
typedef struct rvg_scan_info {
    size_t step_count;
    int64_t turns; /* it may be an open dim */
} rvg_scan_info;

typedef struct rvg_step_info {
    size_t partition;           /* the index of the partition that it came from */
    const char *primitive;      /* such as "convolution", or "loop" */
    const char *implementation; /* such as "winograd" */
    const char *kernel;         /* "rvv", "generic", or "none" when it moves no data */
    const char *const *post_ops;
    size_t post_op_count;
    double flops;              /* of the direct algorithm */
    size_t bytes;              /* read and written, each element once */
    double balance_8;          /* the share of 8 threads' time that is work, by their item counts */
    const rvg_loop_info *loop; /* null unless it is one */
    /* Why it is in no loop with a later step of its partition that reads its result; else null. */
    const char *why_apart;
    rvg_scan_info scan;   /* that begins with this step; else it has no steps */
    bool computes_in_f16; /* it multiplies f16 operands, or is a chain that may run in f16 */
} rvg_step_info;

typedef struct rvg_program_info {
    const char *target;
    const rvg_port *inputs, *outputs;
    size_t input_count, output_count;
    const rvg_in_place_pair *in_place;
    size_t in_place_count;
    const rvg_step_info *steps;
    size_t step_count;
    size_t weight_bytes;
    size_t scratchpad_bytes; /* all that an execution needs, on the context's threads */
    size_t tile_bytes;       /* of which the primitives' own working memory */
    size_t live_bytes;       /* the largest set of intermediate tensors alive at once */
    const rvg_dims *dims;
    /* The caller must pass the same memory for both: the larger rvg_desc_bytes of the two. They
     * have equal strides, which hold for all extents. */
    const rvg_in_place_pair *states;
    size_t state_count;
} rvg_program_info;

/* Lives as long as the program. */
RVG_API const rvg_program_info *rvg_program_query(const rvg_program *program);

/* `scratchpad` has scratchpad_bytes, aligned to RVG_ALIGNMENT, and then nothing is allocated.
 * With null, the context lends one, which it keeps for the next call. */
RVG_API rvg_status rvg_program_execute(const rvg_program *program, const void *const *inputs,
                                       void *const *outputs, void *scratchpad);

/* Executes, and writes the time that each step took. */
RVG_API rvg_status rvg_program_profile(const rvg_program *program, const void *const *inputs,
                                       void *const *outputs, void *scratchpad, double *step_us);

/* Programs with open dimensions. `extents` has a value for each named dimension of the program's
 * `dims`; one that is out of its bounds is RVG_INVALID. A port that is not strided is dense at
 * those extents. For a program without open dimensions, `extents` may be null. */

/* The extents at which the inputs have these types and dims. It does not look at their layouts. */
RVG_API rvg_status rvg_program_find_extents(const rvg_program *program,
                                            const rvg_tensor_desc *inputs, int64_t *extents);

/* Likewise for a program with a dimension that is an input's value, as a model's "total_value" is
 * that of its input "total". Only such inputs are read from `inputs`; the others may be null. */
#define RVG_VALUE_SUFFIX "_value"
RVG_API rvg_status rvg_program_read_extents(const rvg_program *program,
                                            const rvg_tensor_desc *descs, const void *const *inputs,
                                            int64_t *extents);

/* Describes each port at these extents, with its strides. Either array may be null. An axis that
 * the program computes has its upper bound, so this tells the memory that an output needs. */
RVG_API rvg_status rvg_program_port_descs(const rvg_program *program, const int64_t *extents,
                                          rvg_tensor_desc *inputs, rvg_tensor_desc *outputs);

/* A program may hold a second plan, for one row. This gives the one that runs at these extents, to
 * query or list its steps. It has the program's ports and dims, and lives as long as it does. */
RVG_API const rvg_program *rvg_program_plan(const rvg_program *program, const int64_t *extents);

/* As rvg_program_profile, and `step_us` follows the steps of that plan; it may be null. */
RVG_API rvg_status rvg_program_execute_at(const rvg_program *program, const int64_t *extents,
                                          const void *const *inputs, void *const *outputs,
                                          void *scratchpad, double *step_us);

/* What only an execution can tell of a program with computed dimensions. */
typedef struct rvg_outcome {
    rvg_tensor_desc *outputs; /* the caller's array, which success fills; it may be null */
    /* If it failed because a computed dimension passed its upper bound: that one, and its value. */
    const rvg_dim_info *passed;
    int64_t needed;
} rvg_outcome;

/* As rvg_program_execute_at. `outcome` may be null. */
RVG_API rvg_status rvg_program_execute_for_shapes(const rvg_program *program,
                                                  const int64_t *extents, const void *const *inputs,
                                                  void *const *outputs, void *scratchpad,
                                                  double *step_us, rvg_outcome *outcome);

/* Lists the generated code of a step as assembly; nothing for portable kernels. */
RVG_API rvg_status rvg_program_list_code(const rvg_program *program, size_t step, FILE *out);

#endif
