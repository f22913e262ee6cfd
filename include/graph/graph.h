/* Building a graph of ops. Kinds, attributes and their meanings are oneDNN Graph's.
 *
 * An op reads only tensors that exist already, so a graph is always valid and acyclic. A call that
 * fails leaves the graph as it was. Many threads may read a graph that none is changing. */
#ifndef GRAPH_GRAPH_H
#define GRAPH_GRAPH_H

#include "dims.h"
#include "memory.h"

typedef struct rvg_graph rvg_graph;

/* Tensors are numbered from 0 in the order they are made, and so are ops. */
typedef uint32_t rvg_id;
#define RVG_NO_ID UINT32_MAX

enum { RVG_MAX_OPS = 1 << 20 }; /* in one graph, End ops too */

typedef enum rvg_attr_type {
    RVG_ATTR_INT, /* booleans too */
    RVG_ATTR_FLOAT,
    RVG_ATTR_STRING,
    RVG_ATTR_INTS,
    RVG_ATTR_FLOATS,
} rvg_attr_type;

typedef struct rvg_attr {
    const char *name;
    rvg_attr_type type;
    size_t count; /* of a list */
    union rvg_attr_value {
        int64_t integer;
        float real;
        const char *string;
        const int64_t *integers;
        const float *reals;
    } value;
} rvg_attr;

#ifndef __cplusplus
#define RVG_ATTR(key, type, count, member, x) ((rvg_attr){(key), (type), (count), {.member = (x)}})
#else
#define RVG_ATTR(key, type, count, member, x) \
    rvg_make_attr(key, type, count, &rvg_attr::rvg_attr_value::member, x)

extern "C++" template <class Member, class Given>
rvg_attr rvg_make_attr(const char *name, rvg_attr_type type, size_t count,
                       Member rvg_attr::rvg_attr_value::*member, Given given)
{
    rvg_attr attr = {name, type, count, {0}};

    attr.value.*member = static_cast<Member>(given);
    return attr;
}
#endif

#define RVG_INT(key, x) RVG_ATTR(key, RVG_ATTR_INT, 1, integer, x)
#define RVG_FLOAT(key, x) RVG_ATTR(key, RVG_ATTR_FLOAT, 1, real, x)
#define RVG_STRING(key, x) RVG_ATTR(key, RVG_ATTR_STRING, 1, string, x)
#define RVG_INT_ARRAY(key, array, n) RVG_ATTR(key, RVG_ATTR_INTS, n, integers, array)
#define RVG_FLOAT_ARRAY(key, array, n) RVG_ATTR(key, RVG_ATTR_FLOATS, n, reals, array)
#define RVG_INTS(key, ...) \
    RVG_INT_ARRAY(key, RVG_ARRAY(int64_t, __VA_ARGS__), RVG_COUNT(int64_t, __VA_ARGS__))

typedef struct rvg_op_desc {
    const char *kind; /* such as "Convolution"; "Wildcard" stands for an op that the caller runs */
    const char *name; /* may be null */
    const rvg_id *inputs;
    size_t input_count;
    const rvg_attr *attrs;
    size_t attr_count;
    size_t output_count; /* 0 means 1, except for End, which has none */
    /* Optional, one for each output: what the caller knows of it, checked against what is inferred.
     * It gives TypeCast its type, Wildcard its shapes, and a graph output its strides. */
    const rvg_tensor_desc *output_descs;
    const char *const *output_names; /* optional, one for each output */
} rvg_op_desc;

/* Fields of an rvg_op_desc: {.kind = "Add", RVG_INPUTS(a, b), RVG_ATTRS(RVG_STRING(...))}. */
#define RVG_INPUTS(...) \
    .inputs = RVG_ARRAY(rvg_id, __VA_ARGS__), .input_count = RVG_COUNT(rvg_id, __VA_ARGS__)
#define RVG_ATTRS(...) \
    .attrs = RVG_ARRAY(rvg_attr, __VA_ARGS__), .attr_count = RVG_COUNT(rvg_attr, __VA_ARGS__)

RVG_API rvg_status rvg_graph_create(const rvg_allocator *allocator, rvg_graph **graph);
RVG_API void rvg_graph_destroy(rvg_graph *graph);

/* A copy with the same ids. `inputs`, one for each input or null, settles what was unknown. */
RVG_API rvg_status rvg_graph_copy(const rvg_graph *graph, const rvg_tensor_desc *inputs,
                                  rvg_graph **copy);

/* Names may be null. They, and everything else passed in, are copied; `data` is retained. */
RVG_API rvg_status rvg_graph_add_input(rvg_graph *graph, const char *name,
                                       const rvg_tensor_desc *desc, rvg_id *tensor);
RVG_API rvg_status rvg_graph_add_constant(rvg_graph *graph, const char *name,
                                          const rvg_tensor_desc *desc, rvg_data *data,
                                          rvg_id *tensor);

/* Validates the op, infers its outputs as far as the inputs are known, and gives their ids. */
RVG_API rvg_status rvg_graph_add_op(rvg_graph *graph, const rvg_op_desc *op, rvg_id *outputs);

/* Adds an End op called `name`, which makes the tensor the graph's next output. In a graph with no
 * End op, every op output that nothing reads is an output. */
RVG_API rvg_status rvg_graph_add_output(rvg_graph *graph, const char *name, rvg_id tensor);

/* Makes an output, given by its position, and an input tensor one buffer, which a program updates
 * in place. They have one type and rank, and may differ in length. */
RVG_API rvg_status rvg_graph_add_state(rvg_graph *graph, size_t output, rvg_id input);

/* Likewise by the ports' names. A '*' in both stands for the same text in each, so "present*" and
 * "past*" make a state of every output whose name begins so. */
RVG_API rvg_status rvg_graph_add_named_states(rvg_graph *graph, const char *outputs,
                                              const char *inputs);

/* The graph's open dimensions. Copies of the graph have the same ones. */
RVG_API rvg_dims *rvg_graph_dims(const rvg_graph *graph);

/* Adds a computed dimension, whose extent is the value of `tensor`, an s32 or s64 of one element,
 * and the op SetExtent that gives it that. Ops that are added later may use it. `low` is less than
 * `high`, and an execution fails if the value lies outside them. */
RVG_API rvg_status rvg_graph_add_dim(rvg_graph *graph, const char *name, rvg_id tensor, int64_t low,
                                     int64_t high, int64_t *dim);

/* Reading a graph back. What these return lives until the graph changes. An id or an index that is
 * out of range gives null, 0 or RVG_NO_ID. */

/* The ports, as tensors, in the order in which a program has them. */
RVG_API size_t rvg_graph_input_count(const rvg_graph *graph);
RVG_API rvg_id rvg_graph_input(const rvg_graph *graph, size_t index);
RVG_API size_t rvg_graph_output_count(const rvg_graph *graph);
RVG_API rvg_id rvg_graph_output(const rvg_graph *graph, size_t index);
RVG_API const char *rvg_graph_output_name(const rvg_graph *graph, size_t index);

/* The input that is one state with this output, if any is. */
RVG_API rvg_id rvg_graph_output_state(const rvg_graph *graph, size_t index);

RVG_API size_t rvg_graph_tensor_count(const rvg_graph *graph);
RVG_API const rvg_tensor_desc *rvg_graph_tensor_desc(const rvg_graph *graph, rvg_id tensor);
RVG_API const char *rvg_graph_tensor_name(const rvg_graph *graph, rvg_id tensor);
RVG_API rvg_data *rvg_graph_tensor_data(const rvg_graph *graph, rvg_id tensor);  /* of a constant */
RVG_API rvg_id rvg_graph_tensor_producer(const rvg_graph *graph, rvg_id tensor); /* its op */

/* The ids of ops are below this. In a rewritten graph, some are those of ops that are gone. */
RVG_API size_t rvg_graph_op_count(const rvg_graph *graph);

/* These visit the ops that are not gone, End ops too, each after the producers of its inputs. */
RVG_API rvg_id rvg_graph_first_op(const rvg_graph *graph);
RVG_API rvg_id rvg_graph_next_op(const rvg_graph *graph, rvg_id op);

RVG_API const char *rvg_graph_op_kind(const rvg_graph *graph, rvg_id op);
RVG_API const char *rvg_graph_op_name(const rvg_graph *graph, rvg_id op);
RVG_API size_t rvg_graph_op_input_count(const rvg_graph *graph, rvg_id op);
RVG_API rvg_id rvg_graph_op_input(const rvg_graph *graph, rvg_id op, size_t index);
RVG_API size_t rvg_graph_op_output_count(const rvg_graph *graph, rvg_id op);
RVG_API rvg_id rvg_graph_op_output(const rvg_graph *graph, rvg_id op, size_t index);

/* Every attribute of the op's kind, with its default where none was given. */
RVG_API size_t rvg_graph_op_attr_count(const rvg_graph *graph, rvg_id op);
RVG_API const rvg_attr *rvg_graph_op_attrs(const rvg_graph *graph, rvg_id op);
RVG_API const rvg_attr *rvg_graph_op_attr(const rvg_graph *graph, rvg_id op, const char *name);

#endif
