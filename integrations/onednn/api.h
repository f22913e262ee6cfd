/* The oneDNN Graph C API on rvgraph: what its files share. */
#ifndef ONEDNN_API_H
#define ONEDNN_API_H

#include <graph/rvgraph.h>
#include <oneapi/dnnl/dnnl_graph.h>
#include <stdatomic.h>

#include "base/arena.h"
#include "base/util.h"

typedef dnnl_graph_logical_tensor_t logical_tensor;

/* Refuses wrong arguments, in a function of the API. */
#define REQUIRE(condition)                                                             \
    do {                                                                               \
        if (!(condition))                                                              \
            return answer(RVG_FAIL(RVG_INVALID, "%s needs %s", __func__, #condition)); \
    } while (0)

/* settings.c */

/* oneDNN's statuses have no messages, so ours are printed if it is asked to be verbose. */
dnnl_status_t answer(rvg_status status);
void remark(const char *text);

struct precision {
    dnnl_fpmath_mode_t fpmath;
    bool applies_to_integers;
};

bool is_fpmath_mode(dnnl_fpmath_mode_t mode);
rvg_fpmath fpmath_of(dnnl_fpmath_mode_t mode);

/* The process's context for these settings. It is never released. */
rvg_status shared_context(struct precision precision, rvg_context **context);

/* Whether inputs with the constant property may be packed once, and how often that was set. */
bool caches_constants(unsigned *generation);

/* engine.c */

struct dnnl_graph_allocator {
    dnnl_graph_host_allocate_f allocate;
    dnnl_graph_host_deallocate_f deallocate;
};

struct dnnl_engine {
    struct dnnl_graph_allocator allocator;
};

struct dnnl_stream {
    dnnl_engine_t engine;
    struct dnnl_graph_allocator allocator; /* the engine's */
};

/* It points to `allocator`, unless that is the default. */
rvg_allocator allocator_of(struct dnnl_graph_allocator *allocator);

/* Memory from the caller, or from its allocator, may have any alignment. These give the bytes that
 * are sure to hold a program's scratchpad, and where in such memory that is: null if it does not
 * fit. */
size_t room_for_scratchpad(const rvg_program *program);
void *scratchpad_in(void *memory, size_t bytes, const rvg_program *program);

/* tensor.c */

struct dnnl_graph_tensor {
    logical_tensor logical;
    dnnl_engine_t engine;
    void *data;
    void *owned;
    struct dnnl_graph_allocator allocator; /* of what it owns */
    int64_t scalar;                        /* the data of a host scalar */
};

/* The type and the shape, as far as they are known. The layout is dense. */
rvg_status shape_of(const logical_tensor *logical, rvg_tensor_desc *desc);

/* Likewise, with the layout. */
rvg_status desc_of(const logical_tensor *logical, rvg_tensor_desc *desc);

/* Gives `logical` the type, shape and strides of a port. */
void describe_port(logical_tensor *logical, const rvg_port *port);

/* names.c: these give a null name for what is no enumerator. */

struct attr_name {
    const char *name;
    rvg_attr_type type;
};

const char *kind_name(dnnl_graph_op_kind_t kind);
struct attr_name attr_name(dnnl_graph_op_attr_t attr);

/* op.c */

struct logical_tensors {
    logical_tensor *items;
    size_t count, capacity;
};

struct op {
    size_t id;
    dnnl_graph_op_kind_t kind;
    const char *name;
    struct logical_tensors inputs, outputs;
    VEC(rvg_attr) attrs;
};

struct dnnl_graph_op {
    struct arena arena;
    struct op op;
};

rvg_status op_copy(struct arena *arena, const struct op *op, struct op *copy);

/* network.c */

/* One for each id. */
struct tensor {
    const logical_tensor *logical; /* its producer's, or else its first reader's */
    const struct op *producer;
    bool is_read, is_ended; /* by an op other than End, and by End */
};

/* Ops that were connected by the ids of their tensors. */
struct network {
    const struct op **ops; /* each after its producers */
    size_t op_count;
    struct tensor *tensors; /* by rising id */
    size_t tensor_count;
};

rvg_status network_connect(struct arena *arena, const struct op *ops, size_t count,
                           struct network *network);

/* The place of a tensor that the network has, among `tensors`. */
size_t network_index(const struct network *network, size_t id);

/* Adds the op as a `kind`, with `descs` for its outputs. `ids` has the graph's id of each of the
 * network's tensors, and gets those of the outputs. */
rvg_status network_add_op(struct arena *arena, const struct network *network, const struct op *op,
                          const char *kind, const rvg_tensor_desc *descs, rvg_id *ids,
                          rvg_graph *graph);

/* graph.c */

/* A graph is shared by its partitions, and a partition by what was compiled from it. */
struct dnnl_graph_graph {
    struct arena arena;
    atomic_size_t references;
    struct precision precision;
    VEC(struct op) ops;
    bool is_finalized;
    struct network network;
    struct part *parts;
    size_t part_count;
};

struct part {
    size_t id;
    bool is_supported;
    struct op *ops; /* each after its producers */
    size_t op_count;
    struct logical_tensors inputs, outputs;
};

struct dnnl_graph_partition {
    dnnl_graph_graph_t graph; /* it holds a reference */
    const struct part *part;
};

/* cut.c */
rvg_status cut_graph(dnnl_graph_graph_t graph, bool fuses);

#endif
