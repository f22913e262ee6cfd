/* The library's side of a graph. Tensors and ops never move, and their ids are never reused. */
#ifndef GRAPH_IR_H
#define GRAPH_IR_H

#include "base/dims.h"
#include "graph/op_table.h"

/* One input of one op, in the list of its tensor's readers. */
struct reader {
    struct op *op;
    struct reader *prev, *next;
};

struct tensor {
    rvg_id id;
    const char *name; /* never null */
    rvg_tensor_desc desc;
    rvg_data *data;      /* of a constant */
    struct op *producer; /* null for an input, a constant, and the output of a removed op */
    /* Live ops, End among them. An op that reads the tensor twice is listed twice. */
    struct reader *readers;
    size_t reader_count;
};

enum { MAX_WINDOW_RANK = 3 };

/* With defaults and auto_pad settled. Where sizes were rounded up, the last window may hang over
 * `pad_end`. */
struct op_window {
    int rank;
    int64_t size[MAX_WINDOW_RANK], stride[MAX_WINDOW_RANK], dilation[MAX_WINDOW_RANK];
    int64_t pad_begin[MAX_WINDOW_RANK], pad_end[MAX_WINDOW_RANK];
};

/* The attributes as inference normalised them. They hold once the inputs' shapes are known. */
struct op_facts {
    /* Reductions, softmaxes, LayerNorm and RMSNorm: bit i stands for axis i of the input. */
    uint32_t axes;
    /* The `axis` attribute, not negative. For an op with a data_format it is the channel axis,
     * along which inputs of rank 1 lie; but -1 for a PReLU whose slope broadcasts as in numpy. */
    int axis;
    /* Entry i is the input's axis that becomes axis i: of a StaticTranspose's result, or, for an
     * op with a data_format, of [N, C, spatial...]. */
    int8_t order[RVG_MAX_RANK];
    int8_t weights_order[RVG_MAX_RANK]; /* likewise, of [O, I, spatial...] */
    struct op_window window;
};

struct op {
    rvg_id id;
    enum op_kind kind;
    const char *name; /* never null */
    struct tensor **inputs, **outputs;
    size_t input_count, output_count;
    rvg_attr *attrs; /* all that the schema has, in its order */
    size_t attr_count;
    struct op_facts facts;
    rvg_dims *dims;          /* its graph's */
    struct reader *readings; /* one for each input */
    struct op *prev, *next;  /* among the live ops */
    bool is_matched;         /* by the match that is being tried */
    bool removed;
    struct op *replaced_by; /* of a removed op: the op that took over its work, if any did */
};

/* An input and an output in one buffer, by their positions. */
struct state {
    size_t input, output;
};

struct rvg_graph {
    struct arena arena;
    VEC(struct tensor *) tensors; /* by id */
    VEC(struct op *) ops;         /* by id, removed ones too */
    VEC(struct tensor *) inputs;
    VEC(struct op *) ends; /* output i is called ends.items[i]->name, and is that op's input */
    struct op *first;      /* of the live ops, which are in topological order */
    size_t live_op_count;
    rvg_dims dims;
    VEC(struct state) states;
};

/* The body may insert ops, and remove `each` and any op before it. */
#define FOR_EACH_OP(each, graph)                                    \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */ \
    for (struct op *each = (graph)->first; (each); (each) = (each)->next)

#define FOR_EACH_READER(each, tensor)                               \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */ \
    for (const struct reader *each = (tensor)->readers; (each); (each) = (each)->next)

/* For walking the live ops backwards. Both give null when there is none. */
static inline struct op *graph_last_op(const rvg_graph *graph)
{
    return graph->first ? graph->first->prev : NULL;
}

static inline struct op *graph_op_before(const rvg_graph *graph, const struct op *op)
{
    return op == graph->first ? NULL : op->prev;
}

static inline const char *op_kind_name(const struct op *op)
{
    return op_schema(op->kind)->name;
}

static inline bool op_has_class(const struct op *op, unsigned classes)
{
    return op_schema(op->kind)->classes & classes;
}

static inline bool is_dequantize(const struct op *op)
{
    return op->kind == OP_Dequantize || op->kind == OP_DynamicDequantize;
}

/* Null unless an op of this kind makes the tensor, and one op reads it once. */
static inline struct op *sole_producer(const struct tensor *tensor, enum op_kind kind)
{
    return tensor->reader_count == 1 && tensor->producer && tensor->producer->kind == kind
               ? tensor->producer
               : NULL;
}

bool op_is_read(const struct op *op);

/* Whether one of its tensors or attributes has an open dimension. */
bool op_is_open(const struct op *op);

/* The values of an attribute that is an integer or a list of them, of which any may be open. */
struct integers {
    int64_t *items;
    size_t count;
};
struct integers attr_integers(const rvg_attr *attr);

/* Gives the op its own copy of `attr_count` attributes and their lists. */
rvg_status op_copy_attrs(struct arena *arena, struct op *op, const rvg_attr *attrs);

/* Null if the op's kind has no such attribute. The typed getters then give 0 or "". */
const rvg_attr *op_attr(const struct op *op, const char *name);
int64_t op_int(const struct op *op, const char *name);
float op_float(const struct op *op, const char *name);
const char *op_string(const struct op *op, const char *name);
bool op_string_is(const struct op *op, const char *name, const char *value);

/* Item `index` of a list of integers, or `fallback` if the list is shorter. */
int64_t op_list_item(const struct op *op, const char *name, size_t index, int64_t fallback);

/* The float attributes in the table's order; returns how many. */
size_t op_floats(const struct op *op, float values[MAX_OP_ATTRS]);

/* "Add 'name'", or "Add #7" for an op with no name; for messages. */
struct op_label {
    char text[160];
};
struct op_label op_label(const struct op *op);

#endif
