/* What the mapping of one ONNX node onto graph ops is written with.
 *
 * The first error sticks to the node. After it, these functions do nothing and give harmless
 * results (a rank-0 value, an empty list), so a mapping reads as the operator's formula. */
#ifndef IMPORT_ONNX_NODE_H
#define IMPORT_ONNX_NODE_H

#include "import/onnx/model.h"

struct value {
    const char *name;
    rvg_tensor_desc desc;
    rvg_data *data; /* of a constant */
    rvg_id id;      /* a constant has none until an op of the graph reads it */
    /* The elements of a result of shape arithmetic, of which some are open dims. It is no constant,
     * and likewise has no id until an op reads it. */
    const int64_t *sizes;
    const struct op_call *origin; /* of a few integers that the program computes; see computed.c */
    size_t last_tried;            /* to find its sizes; see computed.c */
    bool follows_shapes;          /* it would be a constant if the named dimensions were fixed */
    struct value *nonzero;        /* the positions that are not 0, once a node has asked for them */
    struct value *unmerged;       /* the source of a reshape that waits; see merged.c */
    /* The code of an ONNX type that graphs lack, or 0. See emulated.c. */
    int emulated;
    struct value *narrow;    /* of such a value that is no constant: what it is an exact cast of */
    struct value *logarithm; /* or else: what it is the exponential of */
    /* These two are no tensors. An optional that has a value is that value. */
    const struct sequence *sequence;
    bool is_absent;
};

/* The building of one graph. */
struct import {
    const struct onnx_model *model;
    struct arena arena;
    rvg_graph *graph;
    struct relations *relations;
    rvg_graph *folded;           /* validates the ops that are folded, and infers their shapes */
    struct value **values;       /* by symbol */
    struct token_places *places; /* that the last GroupQueryAttention found, or null */
    int64_t random_streams;      /* how many the nodes so far draw from */
    const struct scheduled_node *scan; /* whose subgraph is being imported as a scan, or null */
    size_t node_count;                 /* imported so far; an unrolled one counts each time */
};

struct node {
    struct import *import;
    const struct scheduled_node *source;
    const char *kind; /* from the operator's row */
    int64_t opset;
    struct value **inputs; /* mappings read them through onnx_input */
    size_t input_count, output_count, outputs_given;
    bool decides_shapes; /* its results must be known while the graph is built */
    uint64_t attributes_read;
    bool rounds_once, accepts_open, accepts_emulated;
    bool is_channels_last; /* its images, as only some operators of ONNX Runtime have them */
    const struct delegation *delegation; /* within onnx_delegate, else null */
    struct value *result;                /* of that */
    int64_t must_match[2]; /* sizes of a refused op that only the program can compare */
    rvg_status status;
    struct value nothing;
};

typedef void onnx_mapping(struct node *node);

struct onnx_operator {
    const char *name;
    size_t max_inputs;
    onnx_mapping *map;
    const char *kind;    /* the graph op that does its work, if one does under another name */
    unsigned parameters; /* bit i: input i must be known while the graph is built */
};

const struct onnx_operator *onnx_operator_named(const char *name); /* or null */

struct ints {
    const int64_t *items;
    size_t count;
    bool given;
};

struct floats {
    const float *items;
    size_t count;
};

#define INTS(...) \
    ((struct ints){(int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)})
#define DIMS(desc) ((struct ints){(desc).dims, (desc).rank})
#define INTS_ATTR(key, list) RVG_INT_ARRAY(key, (list).items, (list).count)

/* node.c: reading the node. An attribute that its mapping never asks for is refused. */

/* Gives values to the graph's symbols, from those of its inputs and of the graphs around it. */
rvg_status onnx_import_nodes(struct import *import, const struct scheduled_graph *graph);

/* For an operator that is another one with something before or after it. */
struct delegation {
    const char *name;            /* of that other one */
    struct value *const *inputs; /* in place of the node's; null ones are left out */
    size_t input_count;
    int64_t opset;                /* if not the model's */
    const char *attribute_prefix; /* if the node has its attributes under longer names */
};

/* Maps the node as that operator, and returns its first output. Any others become the node's. */
struct value *onnx_delegate(struct node *node, struct delegation to);

/* Whether the node is free of errors, this one included. */
bool onnx_check(struct node *node, rvg_status status);
bool onnx_require(struct node *node, bool condition, const char *format, ...) RVG_PRINTF(3);
bool onnx_supports(struct node *node, bool condition, const char *what);
bool onnx_has_shape(struct node *node, const struct value *value); /* of plain numbers */
bool onnx_has_dims(struct node *node, const struct value *value);  /* which may be open */
bool onnx_is_constant(struct node *node, const struct value *value);
void *onnx_allocate(struct node *node, size_t count, size_t size);

/* Says that the mapping is right for inputs whose dims are open. Without it, they are refused. Such
 * a mapping computes sizes only with the functions of dims.c. */
void onnx_accept_open(struct node *node);

struct value *onnx_input(struct node *node, size_t index);
struct value *onnx_optional(struct node *node, size_t index); /* null if it is left out */

/* As onnx_input, but it may be any value, such as a sequence. */
struct value *onnx_operand(struct node *node, size_t index);

/* Refuses a value that is not a tensor of the graph's types. */
rvg_status onnx_check_tensor(const struct value *value);

/* Sets the next output. The second takes a type other than the one that onnx_round_once implies. */
void onnx_give(struct node *node, struct value *value);
void onnx_give_as(struct node *node, struct value *value, rvg_dtype dtype);
bool onnx_wants(const struct node *node, size_t output);

const Onnx__AttributeProto *onnx_attribute(struct node *node, const char *name);
int64_t onnx_int(struct node *node, const char *name, int64_t fallback);
float onnx_float(struct node *node, const char *name, float fallback);
const char *onnx_text(struct node *node, const char *name); /* empty if it is left out */
struct ints onnx_ints(struct node *node, const char *name);

/* The index of a string attribute among `choices`, which end with null; the first is the default.
 */
int onnx_choice(struct node *node, const char *name, const char *const *choices);

/* The elements of a constant; not `given` if the value is null. */
struct ints onnx_elements(struct node *node, const struct value *value);

/* Likewise, but they may be open dims, as in the result of a Shape. Those that only the program
 * knows become computed dimensions. */
struct ints onnx_sizes(struct node *node, const struct value *value);

/* A list that was an attribute in older opsets, and is an input in newer ones. */
struct ints onnx_list(struct node *node, const char *attribute, size_t input);
struct ints onnx_size_list(struct node *node, const char *attribute, size_t input);

/* Likewise; `input` may be null. */
struct floats onnx_float_list(struct node *node, const char *attribute, const struct value *input);

/* From 0 to below `rank`; a negative axis counts from the end. */
int onnx_axis(struct node *node, int64_t axis, int rank);
unsigned onnx_axis_set(struct node *node, struct ints axes, int rank);

/* legacy.c. Makes a node of an opset before 7 read as a later one. */
void onnx_upgrade(struct node *node);

/* emulated.c: constants in double, and in the integer types that graphs lack. */

bool onnx_is_double(const struct value *value);
int64_t onnx_wrap_emulated(int type, int64_t integer);

/* Refuses an element that its emulation cannot hold. */
void onnx_check_emulated(struct node *node, const struct value *value, int64_t index);

/* The mapping for a node that reads or makes such a type; else its own. */
onnx_mapping *onnx_emulate(struct node *node);

/* build.c: making values. */

struct op_call {
    const char *kind;
    struct value *const *inputs; /* null ones are skipped */
    size_t input_count;
    const rvg_attr *attrs;
    size_t attr_count;
    rvg_dtype dtype; /* of the result, where it does not follow from the inputs */
};

#define OPERANDS(...)                          \
    .inputs = (struct value *[]){__VA_ARGS__}, \
    .input_count = sizeof((struct value *[]){__VA_ARGS__}) / sizeof(struct value *)

/* One that is left out is all zeros. */
const rvg_attr *onnx_op_attribute(const struct op_call *op, const char *name);

/* The shape of a StaticReshape with its zeros copied. Its -1 stays. */
struct value onnx_reshape_target(const struct op_call *op);

bool onnx_is_elementwise(const struct op_call *op);

/* Adds the op to the graph as it is, or folds it. Mappings use onnx_apply. */
struct value *onnx_add_op(struct node *node, struct op_call op);

/* For an op with several results, which is never folded. False if the graph refuses it. */
enum { MAX_OP_RESULTS = 3 }; /* but for the ends of a scan */
bool onnx_add_results(struct node *node, struct op_call op, struct value **results, size_t count);

/* Gives the value its id in the graph, if it has none yet. */
rvg_status onnx_materialise(struct import *import, struct value *value);
struct value *onnx_value(struct node *node, const rvg_tensor_desc *desc, rvg_data *data);

/* A constant that the importer makes up; no file has to hold its bytes, so it is bounded. */
enum { MAX_MADE_ELEMENTS = 1 << 26 };

/* A constant for the caller to fill; its `data` is null after an error. */
struct value *onnx_constant(struct node *node, rvg_dtype dtype, struct ints dims);
struct value *onnx_vector(struct node *node, struct ints elements);
struct value *onnx_iota(struct node *node, rvg_dtype dtype, int64_t count); /* which may be open */
struct value *onnx_scalar(struct node *node, const struct value *like, float number);
struct value *onnx_integer(struct node *node, const struct value *like, int64_t number);

struct value *onnx_cast(struct node *node, struct value *x, rvg_dtype dtype);
struct value *onnx_reshape(struct node *node, struct value *x, struct ints dims);
struct value *onnx_transpose(struct node *node, struct value *x, struct ints order);
struct value *onnx_broadcast(struct node *node, struct value *x, struct ints dims);
struct value *onnx_slice(struct node *node, struct value *x, int axis, int64_t start, int64_t size);
struct value *onnx_concat(struct node *node, struct value *a, struct value *b, int axis);
struct value *onnx_gather(struct node *node, struct value *x, struct value *indices, int axis);
struct value *onnx_reduce(struct node *node, const char *kind, struct value *x, unsigned axes,
                          bool keep_dims);

/* `before` and `after` have an entry for each axis. Only the mode "constant" has a fill. */
struct value *onnx_pad_axes(struct node *node, struct value *x, const int64_t *before,
                            const int64_t *after, const char *mode, struct value *fill);

/* Adds `fill` at the ends of an axis. */
struct value *onnx_pad(struct node *node, struct value *x, int axis, int64_t before, int64_t after,
                       struct value *fill);

/* Fills an open axis up to its bound, which makes it fixed. */
struct value *onnx_fill_to_bound(struct node *node, struct value *x, int axis, struct value *fill);

/* The product of the dimensions from `first` to below `end`; RVG_UNKNOWN if one is unknown or open.
 */
int64_t onnx_extent(const struct value *value, int first, int end);

/* dims.c: sizes that may be open. RVG_UNKNOWN is not one. */

bool onnx_knows_dims(const struct value *value); /* none is RVG_UNKNOWN */
bool onnx_has_open_dims(const struct value *value);
rvg_dim_info onnx_bounds(const struct node *node, int64_t dim);
int64_t onnx_derive(struct node *node, rvg_dim_op op, int64_t a, int64_t b);

/* As onnx_extent, but it may be open. */
int64_t onnx_product(struct node *node, const struct value *value, int first, int end);

/* Whether it holds for all extents. */
bool onnx_is_at_most(struct node *node, int64_t a, int64_t b);

/* Like onnx_require, for two sizes that must be equal. If a named dimension can be defined so that
 * they are, the graph is built again. */
bool onnx_equate(struct node *node, int64_t a, int64_t b, const char *what);

/* For a size that the model is only defined for from `least` to `most`. If narrower bounds of a
 * named dimension would exclude the rest, the graph is built again. */
void onnx_narrow(struct node *node, int64_t dim, int64_t least, int64_t most);

/* Refuses a size that is negative, or still may be after onnx_narrow. */
bool onnx_check_size(struct node *node, int64_t size);

/* How many of first, first + step, ... come before `end`. The step is a number. */
int64_t onnx_count_steps(struct node *node, int64_t first, int64_t end, int64_t step);

/* The s64 scalar that holds the size when the program runs, and the vector of several. */
struct value *onnx_dim_value(struct node *node, int64_t dim);
struct value *onnx_dim_vector(struct node *node, struct ints dims);

/* computed.c: sizes that the program computes. */

enum { MAX_SIZES = 2 * RVG_MAX_RANK }; /* in one value, as in the pads of all axes */

bool onnx_is_computed(const struct node *node, int64_t dim);

/* Remembers the op of a result that may yet turn out to be a size. */
void onnx_note_origin(struct node *node, struct value *result, const struct op_call *op);

/* Gives `sizes` to a few integers that are neither constants nor sizes yet. Each lies from 0 to
 * `most`, which may be open, or RVG_UNKNOWN. Any other value stays as it is. */
void onnx_make_sizes(struct node *node, const struct value *value, int64_t most);

/* One of a few integers. It is a constant or a size if it can be without a new dimension. */
struct value *onnx_element_of(struct node *node, struct value *list, int64_t index);

/* As onnx_sizes, where none may be above `most`. The second takes one integer. */
struct ints onnx_sizes_up_to(struct node *node, const struct value *value, int64_t most);
int64_t onnx_count_dim(struct node *node, struct value *count, int64_t most);

/* Makes the program check that they are equal. One of them is computed. */
void onnx_check_equal(struct node *node, int64_t a, int64_t b);

/* After the graph has refused an op for the sizes in `must_match`: clears the error, and changes
 * the op so that it has only one of them. False if that cannot be done. */
bool onnx_conform(struct node *node, struct op_call *op);

/* relate.c. After the graph has refused an op: equates the sizes that its operands must share. */
void onnx_relate_operands(struct node *node, const struct op_call *op);

/* merged.c: reshapes that merge open axes. */

/* After the graph has refused an op: if it is such a reshape, clears the error and gives its
 * result. */
struct value *onnx_postpone_reshape(struct node *node, const struct op_call *op);

/* The result of an op that reads one, if it can work on that reshape's source; else null. */
struct value *onnx_apply_to_merged(struct node *node, const struct op_call *op);

/* Gives such a result its elements, by picking them from the source. */
void onnx_finish_reshape(struct node *node, struct value *x);

/* The row-major position of each element of a shape, in s64. */
struct value *onnx_positions(struct node *node, struct ints dims);

/* Merges the axes before `end`, with room for the bounds of open ones. In the result, neighbours
 * along one of those axes are onnx_row_stride apart. */
struct value *onnx_rows(struct node *node, struct value *x, int end);
int64_t onnx_row_stride(const struct node *node, const struct value *x, int axis, int end);

/* arithmetic.c: ONNX's meaning of ops on narrow types. */

/* Applies a graph op. Arithmetic on bytes wraps. */
struct value *onnx_apply(struct node *node, struct op_call op);
#define APPLY(node, kind, ...) onnx_apply(node, (struct op_call){kind, OPERANDS(__VA_ARGS__)})

/* A binary op on x and a number of its type; a unary op with a float attribute. */
struct value *onnx_with(struct node *node, const char *kind, struct value *x, float number);
struct value *onnx_with_parameter(struct node *node, const char *kind, struct value *x,
                                  const char *name, float parameter);

/* Casts as ONNX does: to an integer it truncates and wraps, where onnx_cast rounds and saturates.
 */
struct value *onnx_wrap(struct node *node, struct value *x, rvg_dtype dtype);

bool onnx_is_half(rvg_dtype dtype);                             /* f16 or bf16 */
bool onnx_is_among(const char *kind, const char *const *kinds); /* which end with null */

/* Begins a formula of several ops. From here on its scalars and intermediates are f32 where they
 * would be f16 or bf16, and onnx_give rounds its results to the type of the node's first input. */
void onnx_round_once(struct node *node);

/* That rounding, for a part of a result that will only be moved. */
struct value *onnx_rounded(struct node *node, struct value *x);

/* number.c and fold.c: exact evaluation of shape arithmetic. */

/* An element. The members that are not of its type hold its conversions. */
struct number {
    int64_t integer;
    float real;
    bool is_open;   /* `integer` is an open dim */
    double precise; /* `real` before it is rounded; all floats but f32 are stored from it */
};

bool onnx_is_integral(rvg_dtype dtype);                  /* of a byte or more, and boolean too */
bool onnx_is_readable(const struct value *value);        /* a constant of one of those types */
bool onnx_is_scalar_constant(const struct value *value); /* readable, with one element */
struct number onnx_load(const struct value *value, int64_t index);
void onnx_store(struct value *value, int64_t index, struct number number);

/* Null if the op is left to the graph. */
struct value *onnx_fold(struct node *node, const struct op_call *op);

#endif
