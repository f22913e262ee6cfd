/* Sizes that the program computes from its data. An integer becomes a dimension when a node first
 * needs it as a size. From then on it is a size like any other, and arithmetic on it is folded into
 * formulas. Arithmetic that was added before is folded again, so that a range up to n and a shape
 * with 2 * n follow one dimension in whichever order they come. */
#include <string.h>

#include "base/util.h"
#include "import/onnx/node.h"

enum { MAX_DEPTH = 24 };

bool onnx_is_computed(const struct node *node, int64_t dim)
{
    return rvg_dims_is_computed(node->import->relations->dims, dim);
}

static bool is_known(const struct value *value)
{
    return !value || value->data || value->sizes;
}

static bool is_small(const struct value *value)
{
    int64_t count = rvg_desc_elements(&value->desc);

    return count > 0 && count <= MAX_SIZES;
}

static bool could_be_sizes(const struct value *value)
{
    return (value->desc.dtype == RVG_S32 || value->desc.dtype == RVG_S64) && is_small(value);
}

static bool has_computed(const struct node *node, struct ints dims)
{
    for (size_t i = 0; i < dims.count; i++)
        if (onnx_is_computed(node, dims.items[i]))
            return true;
    return false;
}

static bool follows_shapes(const struct node *node, const struct value *value)
{
    if (value->sizes)
        return !has_computed(node, (struct ints){value->sizes, rvg_desc_elements(&value->desc)});
    return value->data || value->follows_shapes;
}

/* With its own lists, which may be changed. */
static struct op_call *copy_call(struct node *node, const struct op_call *op)
{
    struct arena *arena = &node->import->arena;
    struct op_call *copy = arena_copy(arena, op, 1, sizeof *op);
    rvg_attr *attrs = onnx_allocate(node, op->attr_count, sizeof *attrs);

    if (!attrs || !onnx_check(node, ALLOCATED(copy)))
        return NULL;
    copy->attrs = attrs;
    copy->inputs = arena_copy(arena, op->inputs, op->input_count, sizeof *op->inputs);
    onnx_check(node, ALLOCATED(copy->inputs));
    for (size_t i = 0; i < op->attr_count; i++) {
        attrs[i] = op->attrs[i];
        if (attrs[i].type == RVG_ATTR_INTS && attrs[i].count)
            onnx_check(node, ALLOCATED(attrs[i].value.integers =
                                           arena_copy(arena, attrs[i].value.integers,
                                                      attrs[i].count, sizeof(int64_t))));
    }
    return node->status == RVG_OK ? copy : NULL;
}

void onnx_note_origin(struct node *node, struct value *result, const struct op_call *op)
{
    result->follows_shapes = !has_computed(node, DIMS(result->desc));
    for (size_t i = 0; i < op->input_count; i++)
        result->follows_shapes &= !op->inputs[i] || follows_shapes(node, op->inputs[i]);
    if (could_be_sizes(result) || (result->desc.dtype == RVG_BOOLEAN && is_small(result)))
        result->origin = copy_call(node, op);
}

/* Memory is planned for the product of a shape's bounds, so those of several sizes start lower. */
static int64_t usual_bound(int64_t count)
{
    return count == 1 ? RVG_USUAL_COMPUTED_BOUND : count == 2 ? 64 : 8;
}

/* Adds the dimension for one element. `limits.high` is RVG_UNKNOWN unless it follows from the ops.
 */
static int64_t add_dim(struct node *node, struct value *value, int64_t index, rvg_bounds limits)
{
    struct import *import = node->import;
    int64_t count = rvg_desc_elements(&value->desc), dim = 0;
    const char *name =
        count == 1 ? value->name : arena_printf(&import->arena, "%s[%d]", value->name, (int)index);

    if (!onnx_check(node, ALLOCATED(name)) || !limits.high)
        return 0;
    const struct computed_bounds *chosen = find_computed_bounds(import->relations->computed, name);
    int64_t high = chosen ? chosen->bounds.high : usual_bound(count);

    if (limits.high != RVG_UNKNOWN)
        high = chosen ? min_of(high, limits.high) : min_of(limits.high, INT32_MAX);
    high = max_of(high, 1);
    int64_t low = min_of(max_of(limits.low, chosen ? chosen->bounds.low : 0), high - 1);

    if (count > 1)
        value = onnx_slice(node, onnx_reshape(node, value, INTS(count)), 0, index, 1);
    if (node->status == RVG_OK)
        node->status = rvg_graph_add_dim(import->graph, name, value->id, low, high, &dim);
    return dim;
}

/* The least or the greatest that any element of the op's known operands can be; else RVG_UNKNOWN.
 */
static int64_t bound_of_known(const struct node *node, const struct op_call *op, bool is_high)
{
    int64_t bound = RVG_UNKNOWN;

    for (size_t i = 0; i < op->input_count; i++) {
        const struct value *input = op->inputs[i];

        if (input && is_known(input) && rvg_desc_elements(&input->desc) == 1) {
            rvg_dim_info bounds = onnx_bounds(node, onnx_load(input, 0).integer);

            bound = max_of(is_high ? bounds.high : bounds.low, RVG_UNKNOWN);
        }
    }
    return bound;
}

static bool is_made_by(const struct value *value, const char *kind)
{
    return value->origin && strcmp(value->origin->kind, kind) == 0;
}

/* What clamps have made of a value. */
static rvg_bounds clamped_bounds(const struct node *node, const struct value *value, int depth)
{
    bool is_minimum = is_made_by(value, "Minimum");

    if (depth == MAX_DEPTH || !(is_minimum || is_made_by(value, "Maximum")))
        return (rvg_bounds){.high = RVG_UNKNOWN};
    struct value *const *inputs = value->origin->inputs;
    rvg_bounds inner = clamped_bounds(node, inputs[is_known(inputs[0])], depth + 1);
    int64_t low = bound_of_known(node, value->origin, false);
    int64_t high = bound_of_known(node, value->origin, true);

    if (is_minimum)
        return (rvg_bounds){.low = min_of(inner.low, max_of(low, 0)),
                            .high = high > INT32_MAX ? inner.high : high};
    return (rvg_bounds){.low = max_of(inner.low, low),
                        .high =
                            min_of(inner.high, high) < 0 ? RVG_UNKNOWN : max_of(inner.high, high)};
}

static void add_dims(struct node *node, struct value *value, int64_t most)
{
    int64_t count = rvg_desc_elements(&value->desc);
    int64_t *sizes = onnx_allocate(node, count, sizeof *sizes);
    rvg_bounds limits = clamped_bounds(node, value, 0);

    if (most != RVG_UNKNOWN && (limits.high == RVG_UNKNOWN || most < limits.high))
        limits.high = most;
    for (int64_t i = 0; sizes && i < count; i++)
        sizes[i] = add_dim(node, value, i, limits);
    value->sizes = node->status == RVG_OK ? sizes : NULL;
}

/* Whether the operands that made it are sizes if it is, and no greater. */
static bool passes_sizes_on(const struct node *node, const struct value *value, bool may_grow)
{
    static const char *const moves[] = {"Concat", "StaticReshape", "StaticTranspose", "TypeCast",
                                        NULL};
    const struct op_call *op = value->origin;

    if (!strcmp(op->kind, "Slice")) /* that only reverses, as in the pads that PyTorch exports */
        return rvg_desc_elements(&op->inputs[0]->desc) == rvg_desc_elements(&value->desc);
    if (may_grow && !strcmp(op->kind, "Multiply"))
        return bound_of_known(node, op, false) > 0;
    if (may_grow && !strcmp(op->kind, "Add")) /* a large offset is that of a cast that wraps */
        return bound_of_known(node, op, false) >= 0 &&
               bound_of_known(node, op, true) <= RVG_USUAL_COMPUTED_BOUND;
    return onnx_is_among(op->kind, moves);
}

static void fold_again(struct node *node, struct value *value)
{
    struct node trial = *node;

    trial.decides_shapes = true;
    const struct value *folded = onnx_fold(&trial, value->origin);

    if (onnx_check(node, trial.status) && folded) {
        value->sizes = folded->sizes;
        value->data = folded->data;
    }
}

/* PyTorch's exporters write Where(shape == -1, 1, shape) ahead of an Expand. */
static bool fills_in_a_shape(const struct value *value)
{
    struct value *const *inputs = value->origin->inputs;

    return is_made_by(value, "Select") && is_known(inputs[1]) && is_made_by(inputs[0], "Equal") &&
           inputs[0]->origin->inputs[0] == inputs[2];
}

/* Where fixing the named dimensions would make it a constant, and the caller can, that is better:
 * all ops take a constant, and it needs no bound. */
static bool may_become_dims(const struct node *node, const struct value *value)
{
    return could_be_sizes(value) &&
           !(value->follows_shapes && node->import->relations->can_fix_dims);
}

/* With `is_size` the value ends up known, if it may become dims. Without, only if it follows from
 * what is known by now. */
static void resolve(struct node *node, struct value *value, bool is_size, int64_t most, int depth)
{
    /* Nothing new is known until the graph has another op. */
    size_t attempt = 2 * rvg_graph_op_count(node->import->graph) + is_size;

    if (is_known(value) || !value->origin || value->last_tried == attempt || node->status != RVG_OK)
        return;
    value->last_tried = attempt;
    const struct op_call *op = value->origin;
    bool are_sizes = is_size && passes_sizes_on(node, value, most == RVG_UNKNOWN);

    if (is_size && depth < MAX_DEPTH && fills_in_a_shape(value))
        resolve(node, op->inputs[2], true, most, depth + 1);
    for (size_t i = 0; depth < MAX_DEPTH && i < op->input_count && i < MAX_SIZES; i++)
        resolve(node, op->inputs[i], are_sizes, most, depth + 1);
    fold_again(node, value);
    if (is_size && !is_known(value) && may_become_dims(node, value))
        add_dims(node, value, most);
}

void onnx_make_sizes(struct node *node, const struct value *value, int64_t most)
{
    resolve(node, (struct value *)value, true, onnx_bounds(node, most).high, 0);
}

struct value *onnx_element_of(struct node *node, struct value *list, int64_t index)
{
    while (!is_known(list) && list->desc.rank == 1 && is_made_by(list, "Concat")) {
        struct value *const *part = list->origin->inputs;

        for (; !*part || index >= (*part)->desc.dims[0]; part++)
            index -= *part ? (*part)->desc.dims[0] : 0;
        list = *part;
    }
    resolve(node, list, false, RVG_UNKNOWN, 0);
    return onnx_slice(node, onnx_reshape(node, list, INTS(rvg_desc_elements(&list->desc))), 0,
                      index, 1);
}

struct ints onnx_sizes_up_to(struct node *node, const struct value *value, int64_t most)
{
    onnx_make_sizes(node, value, most);
    return onnx_sizes(node, value);
}

int64_t onnx_count_dim(struct node *node, struct value *count, int64_t most)
{
    if (!is_known(count) && could_be_sizes(count))
        add_dims(node, count, onnx_bounds(node, most).high);
    struct ints sizes = onnx_sizes(node, count);

    return onnx_require(node, sizes.count == 1, "'%s' must be one integer", count->name)
               ? sizes.items[0]
               : 0;
}

void onnx_check_equal(struct node *node, int64_t a, int64_t b)
{
    int64_t computed = onnx_is_computed(node, a) ? a : b;
    struct value *other = onnx_dim_value(node, computed == a ? b : a), *unused;

    onnx_add_results(
        node, (struct op_call){"SetExtent", OPERANDS(other), RVG_ATTRS(RVG_INT("dim", computed))},
        &unused, 1);
}

/* The one that stays must fit the other's memory. Among equals a number goes first, and then the
 * earlier dim, so that replacing comes to an end. */
static bool precedes(const struct node *node, int64_t a, int64_t b)
{
    int64_t left = onnx_bounds(node, a).high, right = onnx_bounds(node, b).high;

    return left != right ? left < right : a < b;
}

static bool replace_in_operands(struct node *node, struct op_call *op, int64_t from, int64_t to)
{
    struct value **inputs = (struct value **)op->inputs;
    bool has_replaced = false;

    for (size_t i = 0; i < op->input_count; i++)
        for (int axis = 0; inputs[i] && axis < inputs[i]->desc.rank; axis++)
            if (inputs[i]->desc.dims[axis] == from) {
                inputs[i] = onnx_slice(node, inputs[i], axis, 0, to);
                has_replaced = true;
            }
    return has_replaced;
}

/* In a reshape, a size that is only a factor of the one that differs can follow from the rest. */
static bool replace_in_shape(const struct node *node, struct op_call *op, int64_t from, int64_t to)
{
    const rvg_attr *shape = onnx_op_attribute(op, "shape");
    int64_t *sizes = (int64_t *)shape->value.integers, *last_computed = NULL;
    bool has_replaced = false, may_infer = !strcmp(op->kind, "StaticReshape");

    for (size_t i = 0; i < shape->count; i++) {
        may_infer &= sizes[i] != RVG_UNKNOWN;
        has_replaced |= sizes[i] == from;
        sizes[i] = sizes[i] == from ? to : sizes[i];
        last_computed = onnx_is_computed(node, sizes[i]) ? &sizes[i] : last_computed;
    }
    if (has_replaced || !may_infer || !last_computed)
        return has_replaced;
    *last_computed = RVG_UNKNOWN;
    return true;
}

bool onnx_conform(struct node *node, struct op_call *op)
{
    int64_t a = node->must_match[0], b = node->must_match[1];
    int64_t to = precedes(node, a, b) ? a : b, from = to == a ? b : a;

    if (a == b || node->status != RVG_UNSUPPORTED || node->import->relations->revision.kind)
        return false;
    struct node trial = *node;

    trial.status = RVG_OK;
    struct op_call *changed = copy_call(&trial, op);

    if (changed && rvg_dim_is_open(from)) {
        onnx_check_equal(&trial, from, to);
        if (replace_in_operands(&trial, changed, from, to) ||
            replace_in_shape(&trial, changed, from, to)) {
            *op = *changed;
            node->status = RVG_OK;
        }
    }
    node->status = trial.status != RVG_OK ? trial.status : node->status;
    return node->status == RVG_OK;
}
