/* Shape arithmetic: evaluates the constants that must be known while the graph is built. Those are
 * what decides a shape, and single values, which may become attributes. The pass fold_constants
 * computes all others. Floats go through the C library, since a kernel's last bit could move a
 * size across a whole number. Elements may be open dims; where a result is then no formula of
 * dims, or the bounds do not decide it, the op is left to the graph. */
#include <inttypes.h>
#include <string.h>

#include "import/onnx/number.h"

/* Larger results are left to the graph, and so cannot decide a shape. */
enum { MAX_FOLDED_ELEMENTS = 1 << 16, MAX_OPEN_ELEMENTS = 64 };

struct folding {
    struct node *node;
    const struct op_call *op;
    struct number (*element)(const struct folding *folding);
    enum function function;
    struct value *inputs[3], *result;
    int64_t position[RVG_MAX_RANK]; /* of the result's element */
};

/* An element that only the program can compute. */
static const struct number undecided = {RVG_UNKNOWN, .is_open = true};

static struct number from_dim(int64_t dim)
{
    return (struct number){dim, (float)dim, rvg_dim_is_open(dim), (double)dim};
}

static struct number is_less(struct node *node, int64_t a, int64_t b)
{
    if (onnx_is_at_most(node, b, a))
        return onnx_from_integer(false);
    if (onnx_bounds(node, a).high < onnx_bounds(node, b).low ||
        onnx_bounds(node, onnx_derive(node, RVG_DIM_SUBTRACT, a, b)).high < 0)
        return onnx_from_integer(true);
    return undecided;
}

static struct number negated(struct number truth)
{
    return truth.is_open ? truth : onnx_from_integer(!truth.integer);
}

static struct number is_equal(struct node *node, int64_t a, int64_t b)
{
    if (a == b)
        return onnx_from_integer(true);
    return is_less(node, a, b).integer == true || is_less(node, b, a).integer == true
               ? onnx_from_integer(false)
               : undecided;
}

/* Dims are rounded down, and ONNX's integers towards zero. */
static struct number quotient(struct node *node, int64_t a, int64_t b)
{
    if (onnx_bounds(node, b).low < 1)
        return undecided;
    if (onnx_bounds(node, a).low >= 0)
        return from_dim(onnx_derive(node, RVG_DIM_DIVIDE, a, b));
    if (onnx_bounds(node, a).high > 0)
        return undecided;
    a = onnx_derive(node, RVG_DIM_DIVIDE, onnx_derive(node, RVG_DIM_SUBTRACT, 0, a), b);
    return from_dim(onnx_derive(node, RVG_DIM_SUBTRACT, 0, a));
}

static struct number on_dims(struct node *node, enum function function, int64_t a, int64_t b)
{
    switch (function) {
    case ADD: return from_dim(onnx_derive(node, RVG_DIM_ADD, a, b));
    case SUBTRACT: return from_dim(onnx_derive(node, RVG_DIM_SUBTRACT, a, b));
    case MULTIPLY: return from_dim(onnx_derive(node, RVG_DIM_MULTIPLY, a, b));
    case DIVIDE: return quotient(node, a, b);
    case MINIMUM: return from_dim(onnx_derive(node, RVG_DIM_MIN, a, b));
    case MAXIMUM: return from_dim(onnx_derive(node, RVG_DIM_MAX, a, b));
    case NEGATE: return on_dims(node, SUBTRACT, 0, a);
    case ABS: return on_dims(node, MAXIMUM, a, on_dims(node, NEGATE, a, 0).integer);
    case EQUAL: return is_equal(node, a, b);
    case LESS: return is_less(node, a, b);
    case LESS_EQUAL: return negated(is_less(node, b, a));
    case GREATER: return is_less(node, b, a);
    case GREATER_EQUAL: return negated(is_less(node, a, b));
    case COPY: return from_dim(a);
    default: return undecided;
    }
}

/* An operand that is a number may be so large that it would pass for a dim, or the result would not
 * fit a formula. */
static struct number compute_open(const struct folding *folding, struct number a, struct number b)
{
    struct node trial = *folding->node;

    if (a.is_open != rvg_dim_is_open(a.integer) || b.is_open != rvg_dim_is_open(b.integer))
        return undecided;
    struct number result = on_dims(&trial, folding->function, a.integer, b.integer);

    if (trial.status == RVG_OUT_OF_MEMORY)
        onnx_check(folding->node, trial.status);
    return trial.status == RVG_OK ? result : undecided;
}

static struct number compute(const struct folding *folding, struct number a, struct number b)
{
    if (a.is_open || b.is_open)
        return compute_open(folding, a, b);
    if (!onnx_is_integral(folding->inputs[0]->desc.dtype) || onnx_is_double(folding->inputs[0]))
        return onnx_from_real(onnx_on_reals(folding->function, a.precise, b.precise));
    if (!onnx_require(folding->node, folding->function != DIVIDE || b.integer,
                      "an integer is divided by zero"))
        return a;
    return onnx_from_integer(onnx_on_integers(folding->function, a.integer, b.integer));
}

static struct number convert(struct number x, rvg_dtype to)
{
    int64_t high = INT64_MAX >> (64 - rvg_dtype_bits(to) - (to == RVG_U8));
    int64_t low = to == RVG_U8 ? 0 : -high - 1;

    if (to == RVG_BOOLEAN)
        return onnx_from_integer(x.precise != 0);
    x.integer = onnx_on_integers(MINIMUM, onnx_on_integers(MAXIMUM, x.integer, low), high);
    return x;
}

/* The element at `position`, whose last axes are the value's; an axis of 1 is broadcast. */
static struct number load_at(const struct value *value, const int64_t *position, int rank)
{
    const rvg_tensor_desc *desc = &value->desc;
    int64_t index = 0;

    for (int axis = 0; axis < desc->rank; axis++)
        if (desc->dims[axis] != 1)
            index = index * desc->dims[axis] + position[rank - desc->rank + axis];
    return onnx_load(value, index);
}

static struct number elementwise(const struct folding *folding)
{
    const rvg_attr *attrs = folding->op->attrs;
    struct number x[3] = {0};

    for (size_t i = 0; i < folding->op->input_count; i++)
        x[i] = load_at(folding->inputs[i], folding->position, folding->result->desc.rank);
    if (folding->function == POW)
        x[1] = onnx_from_real(attrs[0].value.real);
    if (folding->function == CLAMP)
        return onnx_from_real(onnx_on_reals(
            MINIMUM, onnx_on_reals(MAXIMUM, x[0].real, attrs[0].value.real), attrs[1].value.real));
    if (folding->function == SELECT)
        return x[0].integer ? x[1] : x[2];
    if (folding->function == CAST && x[0].is_open)
        return folding->result->desc.dtype == RVG_BOOLEAN
                   ? negated(is_equal(folding->node, x[0].integer, 0))
                   : x[0];
    if (folding->function == CAST)
        return convert(x[0], folding->result->desc.dtype);
    return compute(folding, x[0], x[1]);
}

/* The functions below find attributes by their positions in build.c. */

static struct number transposed(const struct folding *folding)
{
    int rank = folding->result->desc.rank;
    int64_t source[RVG_MAX_RANK] = {0};

    for (int axis = 0; axis < rank; axis++)
        source[(folding->op->attrs[0].value.integers[axis] + rank) % rank] =
            folding->position[axis];
    return load_at(folding->inputs[0], source, rank);
}

static struct number sliced(const struct folding *folding)
{
    const int64_t *starts = folding->op->attrs[0].value.integers;
    const int64_t *steps = folding->op->attrs[2].value.integers;
    int64_t source[RVG_MAX_RANK] = {0};

    for (int axis = 0; axis < folding->result->desc.rank; axis++)
        source[axis] = starts[axis] + folding->position[axis] * steps[axis];
    return load_at(folding->inputs[0], source, folding->result->desc.rank);
}

static struct number joined(const struct folding *folding)
{
    int64_t axis = folding->op->attrs[0].value.integer, source[RVG_MAX_RANK];

    memcpy(source, folding->position, sizeof source);
    for (struct value *const *part = folding->op->inputs;; part++) {
        if (*part && source[axis] < (*part)->desc.dims[axis])
            return load_at(*part, source, (*part)->desc.rank);
        source[axis] -= *part ? (*part)->desc.dims[axis] : 0;
    }
}

static struct number padded(const struct folding *folding)
{
    const struct value *x = folding->inputs[0];
    const int64_t *before = folding->op->attrs[0].value.integers;
    const char *mode = folding->op->attrs[2].value.string;
    int64_t source[RVG_MAX_RANK] = {0};

    for (int axis = 0; axis < x->desc.rank; axis++) {
        int64_t at = folding->position[axis] - before[axis], size = x->desc.dims[axis];
        int64_t period = strcmp(mode, "wrap") == 0 ? size : 2 * (size - 1);

        if (at >= 0 && at < size)
            source[axis] = at;
        else if (strcmp(mode, "constant") == 0)
            return onnx_load(folding->inputs[1], 0);
        else if (strcmp(mode, "edge") == 0 || size == 1)
            source[axis] = at < 0 ? 0 : size - 1;
        else
            source[axis] = (at % period + period) % period;
        if (source[axis] >= size)
            source[axis] = period - source[axis];
    }
    return load_at(x, source, x->desc.rank);
}

static struct number gathered(const struct folding *folding)
{
    const struct value *data = folding->inputs[0], *indices = folding->inputs[1];
    int axis = (int)folding->op->attrs[0].value.integer, added = indices->desc.rank - 1;
    struct number picked = load_at(indices, folding->position + axis, indices->desc.rank);
    int64_t index = picked.integer, size = data->desc.dims[axis], source[RVG_MAX_RANK] = {0};

    if (picked.is_open)
        return undecided;
    if (!onnx_require(folding->node, index >= -size && index < size,
                      "index %" PRId64 " is outside an axis of %" PRId64, index, size))
        return onnx_from_integer(0);
    for (int i = 0; i < data->desc.rank; i++)
        if (i != axis)
            source[i] = folding->position[i < axis ? i : i + added];
    source[axis] = index < 0 ? index + size : index;
    return load_at(data, source, data->desc.rank);
}

static const struct folder {
    const char *kind;
    struct number (*element)(const struct folding *folding); /* null: the bytes stay as they are */
    enum function function;
} folders[] = {
    {"StaticReshape"},
    {"StaticTranspose", transposed},
    {"Slice", sliced},
    {"Concat", joined},
    {"Gather", gathered},
    {"Pad", padded},
    {"Broadcast", elementwise, COPY},
    {"TypeCast", elementwise, CAST},
    {"Select", elementwise, SELECT},
    {"Add", elementwise, ADD},
    {"Subtract", elementwise, SUBTRACT},
    {"Multiply", elementwise, MULTIPLY},
    {"Divide", elementwise, DIVIDE},
    {"Minimum", elementwise, MINIMUM},
    {"Maximum", elementwise, MAXIMUM},
    {"Negate", elementwise, NEGATE},
    {"Abs", elementwise, ABS},
    {"Sqrt", elementwise, SQRT},
    {"Reciprocal", elementwise, RECIPROCAL},
    {"Floor", elementwise, FLOOR},
    {"Ceil", elementwise, CEIL},
    {"Round", elementwise, ROUND},
    {"Pow", elementwise, POW},
    {"Power", elementwise, POWER},
    {"Sign", elementwise, SIGN},
    {"Exp", elementwise, EXP},
    {"Log", elementwise, LOG},
    {"Sin", elementwise, SIN},
    {"Cos", elementwise, COS},
    {"Clamp", elementwise, CLAMP},
    {"ReLU", elementwise, MAXIMUM}, /* an absent operand is 0 */
    {"Equal", elementwise, EQUAL},
    {"Less", elementwise, LESS},
    {"LessEqual", elementwise, LESS_EQUAL},
    {"Greater", elementwise, GREATER},
    {"GreaterEqual", elementwise, GREATER_EQUAL},
    {"And", elementwise, AND},
    {"BitwiseAnd", elementwise, AND},
    {"Or", elementwise, OR},
    {"Xor", elementwise, XOR},
    {"Not", elementwise, NOT},
};

static bool has_open_attribute(const struct op_call *op)
{
    for (const rvg_attr *attr = op->attrs; attr && attr < op->attrs + op->attr_count; attr++)
        for (size_t i = 0; attr->type == RVG_ATTR_INTS && i < attr->count; i++)
            if (rvg_dim_is_open(attr->value.integers[i]))
                return true;
    return false;
}

/* 16-bit floats are left to the graph where that can be, since its steps may round less often. */
static bool can_compute_in(const struct node *node, rvg_dtype dtype)
{
    return onnx_is_integral(dtype) || dtype == RVG_F32 ||
           (onnx_is_half(dtype) && node->decides_shapes);
}

static const struct folder *folder_for(const struct node *node, const struct op_call *op)
{
    const struct folder *folder = folders;

    for (size_t i = 0; i < op->input_count; i++)
        if (op->inputs[i] && !op->inputs[i]->data && !op->inputs[i]->sizes)
            return NULL;
    if (has_open_attribute(op))
        return NULL;
    while (strcmp(folder->kind, op->kind) != 0)
        if (++folder == folders + LENGTH(folders))
            return NULL;
    for (size_t i = 0; folder->element && i < op->input_count; i++)
        if (op->inputs[i] && !can_compute_in(node, op->inputs[i]->desc.dtype))
            return NULL;
    return folder;
}

static bool infer(struct node *node, const struct op_call *op, rvg_tensor_desc *result)
{
    rvg_graph *graph = node->import->folded;
    rvg_tensor_desc cast = {op->dtype, RVG_UNKNOWN};
    rvg_id *inputs = onnx_allocate(node, op->input_count, sizeof *inputs), output;
    rvg_op_desc desc = {op->kind, NULL, inputs, 0, op->attrs, op->attr_count, 1};

    desc.output_descs = op->dtype ? &cast : NULL;
    for (size_t i = 0; i < op->input_count && node->status == RVG_OK; i++)
        if (op->inputs[i])
            onnx_check(node, rvg_graph_add_input(graph, op->inputs[i]->name, &op->inputs[i]->desc,
                                                 &inputs[desc.input_count++]));
    if (node->status != RVG_OK || !onnx_check(node, rvg_graph_add_op(graph, &desc, &output)))
        return false;
    *result = *rvg_graph_tensor_desc(graph, output);
    return true;
}

static bool is_needed_now(const struct node *node, const rvg_tensor_desc *desc)
{
    return can_compute_in(node, desc->dtype) &&
           rvg_desc_elements(desc) <= (node->decides_shapes ? MAX_FOLDED_ELEMENTS : 1);
}

/* Whether `sizes` can hold the element. An open one must fit its type, since it cannot wrap. */
static bool is_size(const struct node *node, struct number number, rvg_dtype dtype)
{
    rvg_dim_info bounds = onnx_bounds(node, number.integer);

    return number.is_open == rvg_dim_is_open(number.integer) &&
           (dtype == RVG_S64 ||
            (dtype == RVG_S32 && bounds.low >= INT32_MIN && bounds.high <= INT32_MAX));
}

/* Fills the result, which is a constant. If an element is open, it gets `sizes` instead. */
static struct value *evaluate(struct folding *folding)
{
    struct node *node = folding->node;
    struct value *result = folding->result;
    int64_t count = rvg_desc_elements(&result->desc), sizes[MAX_OPEN_ELEMENTS];
    bool is_open = false, are_sizes = count <= MAX_OPEN_ELEMENTS;

    for (int64_t i = 0; node->status == RVG_OK && i < count; i++) {
        struct number number = folding->element(folding);

        onnx_store(result, i, number);
        onnx_check_emulated(node, result, i);
        is_open |= number.is_open;
        are_sizes = are_sizes && is_size(node, number, result->desc.dtype);
        sizes[i % MAX_OPEN_ELEMENTS] = number.integer;
        for (int axis = result->desc.rank - 1;
             axis >= 0 && ++folding->position[axis] == result->desc.dims[axis];)
            folding->position[axis--] = 0;
    }
    if (!is_open || node->status != RVG_OK)
        return result;
    if (!are_sizes)
        return NULL;
    result->data = NULL;
    result->sizes = onnx_dim_vector(node, (struct ints){sizes, count})->sizes;
    return result;
}

/* A comparison's result has a plain type. */
static int emulated_result(const struct op_call *op, const rvg_tensor_desc *result)
{
    for (size_t i = 0; i < op->input_count && result->dtype == RVG_S64; i++)
        if (op->inputs[i] && op->inputs[i]->emulated)
            return op->inputs[i]->emulated;
    return 0;
}

struct value *onnx_fold(struct node *node, const struct op_call *op)
{
    const struct folder *folder = folder_for(node, op);
    struct folding folding = {node, op};
    rvg_tensor_desc desc;

    if (!folder)
        return NULL;
    if (!infer(node, op, &desc))
        return &node->nothing;
    if (!folder->element) {
        struct value *view = onnx_value(node, &desc, op->inputs[0]->data);

        view->emulated = op->inputs[0]->emulated;
        view->sizes = node->status == RVG_OK ? op->inputs[0]->sizes : NULL;
        return view;
    }
    for (size_t i = 0; i < LENGTH(folding.inputs); i++)
        folding.inputs[i] = i < op->input_count && op->inputs[i] ? op->inputs[i] : &node->nothing;
    if (!is_needed_now(node, &desc))
        return NULL;
    folding.function = folder->function;
    folding.result = onnx_constant(node, desc.dtype, DIMS(desc));
    folding.result->emulated = emulated_result(op, &desc);
    folding.element = folder->element;
    return evaluate(&folding);
}
