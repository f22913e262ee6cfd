/* Einsum. Two tensors at a time become one, by a batched MatMul or an elementwise product, in the
 * order that einsum_order.c finds. */
#include <string.h>

#include "import/onnx/einsum.h"
#include "import/onnx/mappings.h"

/* A label is a position in this list. The digits stand for the axes of an ellipsis. */
static const char alphabet[EINSUM_LABELS + 1] =
    "01234567ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { ELLIPSIS = (1 << RVG_MAX_RANK) - 1 };

/* A tensor with a label for each axis, or only a list of labels. */
struct term {
    struct value *value;
    int rank, labels[RVG_MAX_RANK];
    label_set set;
};

struct einsum {
    struct node *node;
    struct term operands[EINSUM_OPERANDS], result;
    int64_t sizes[EINSUM_LABELS];
    const struct contraction *order;
};

static label_set only(int label)
{
    return (label_set)1 << label;
}

static void append(struct node *node, struct term *term, int label)
{
    if (!onnx_supports(node, term->rank < RVG_MAX_RANK, "a rank above 8"))
        return;
    term->labels[term->rank++] = label;
    term->set |= only(label);
}

static void append_in_order(struct node *node, struct term *term, label_set set)
{
    for (; set; set &= set - 1)
        append(node, term, __builtin_ctzll(set));
}

/* Those of `set` that it lacks, in the order of `from`. */
static void append_from(struct node *node, struct term *term, const struct term *from,
                        label_set set)
{
    for (int axis = 0; axis < from->rank; axis++)
        if (only(from->labels[axis]) & set & ~term->set)
            append(node, term, from->labels[axis]);
}

/* The first that has the label. */
static int axis_of(const struct term *term, int label)
{
    int axis = 0;

    while (axis < term->rank - 1 && term->labels[axis] != label)
        axis++;
    return axis;
}

/* Reading the equation */

static struct term parse_term(struct node *node, const char *text, size_t length,
                              label_set ellipsis)
{
    struct term term = {0};

    for (size_t i = 0; i < length; i++) {
        const char *letter = strchr(alphabet + RVG_MAX_RANK, text[i]);

        if (letter) {
            append(node, &term, (int)(letter - alphabet));
        } else if (!strncmp(text + i, "...", 3)) {
            onnx_require(node, !(term.set & ellipsis), "a term has two ellipses");
            append_in_order(node, &term, ellipsis);
            i += 2;
        } else {
            onnx_require(node, text[i] == ' ', "the equation cannot hold '%c' there", text[i]);
        }
    }
    return term;
}

static struct term parse_operand(struct node *node, const char *text, size_t length,
                                 struct value *x)
{
    int unnamed = x->desc.rank - parse_term(node, text, length, 0).rank;
    struct term term =
        parse_term(node, text, length, unnamed > 0 ? ELLIPSIS & ~(ELLIPSIS >> unnamed) : 0);

    onnx_has_dims(node, x);
    onnx_require(node, term.rank == x->desc.rank, "the equation does not suit '%s', %s", x->name,
                 rvg_desc_format(&x->desc).text);
    term.value = x;
    return term;
}

static void parse_equation(struct einsum *e)
{
    struct node *node = e->node;
    const char *text = onnx_text(node, "equation");
    label_set seen = 0, repeated = 0;

    for (size_t i = 0; i < node->input_count; i++) {
        size_t length = strcspn(text, ",-");
        const struct term *term = &e->operands[i];

        e->operands[i] = parse_operand(node, text, length, onnx_input(node, i));
        for (int axis = 0; axis < term->rank; axis++) {
            repeated |= seen & only(term->labels[axis]);
            seen |= only(term->labels[axis]);
        }
        text += length;
        onnx_require(node, (*text == ',') == (i + 1 < node->input_count),
                     "it needs one term for each input");
        text += *text == ',';
    }
    if (!*text)
        append_in_order(node, &e->result, seen & (~repeated | ELLIPSIS));
    else if (onnx_require(node, text[1] == '>', "the equation has a stray '-'"))
        e->result = parse_term(node, text + 2, strlen(text + 2), seen & ELLIPSIS);
    onnx_require(node, !(e->result.set & ~seen), "the result has a label that no input has");
    onnx_require(node, __builtin_popcountll(e->result.set) == e->result.rank,
                 "a label repeats in the result");
}

/* One term */

/* With the axes of `like`, and a size of 1 along those that it lacks. */
static struct value *arranged(const struct einsum *e, const struct term *term,
                              const struct term *like)
{
    int64_t order[RVG_MAX_RANK] = {0}, dims[RVG_MAX_RANK] = {0};
    size_t count = 0;
    bool is_permuted = false;

    for (int axis = 0; axis < like->rank; axis++) {
        int label = like->labels[axis];

        dims[axis] = term->set & only(label) ? e->sizes[label] : 1;
        if (term->set & only(label)) {
            order[count] = axis_of(term, label);
            is_permuted |= order[count] != (int64_t)count;
            count++;
        }
    }
    struct value *x = is_permuted
                          ? onnx_transpose(e->node, term->value, (struct ints){order, count})
                          : term->value;

    return onnx_reshape(e->node, x, (struct ints){dims, like->rank});
}

/* Notes the sizes of its labels. An axis of size 1 is broadcast, and so needs no label. */
static struct term squeezed(struct einsum *e, struct term term)
{
    struct term rest = {0};
    int64_t dims[RVG_MAX_RANK] = {0};

    for (int axis = 0; axis < term.rank; axis++) {
        int label = term.labels[axis];
        int64_t size = term.value->desc.dims[axis];

        onnx_equate(e->node, size, term.value->desc.dims[axis_of(&term, label)],
                    "the sides of a diagonal");
        if (size == 1)
            continue;
        if (e->sizes[label] != 1)
            onnx_equate(e->node, size, e->sizes[label], "the sizes of a label");
        dims[rest.rank] = e->sizes[label] = size;
        append(e->node, &rest, label);
    }
    rest.value = onnx_reshape(e->node, term.value, (struct ints){dims, rest.rank});
    return rest;
}

/* Leaves one axis for each label that is kept. A diagonal is a sum with zeros beside it. */
static struct term sum_all_but(struct node *node, struct term term, label_set kept)
{
    struct term rest = {0};
    struct value *x = term.value;
    unsigned axes = 0;

    for (int axis = 0; axis < term.rank; axis++) {
        int first = axis_of(&term, term.labels[axis]);

        if (first != axis) {
            int64_t size = x->desc.dims[axis];
            struct value *rows = onnx_positions_along(node, size, term.rank - 1 - first);
            struct value *is_on =
                APPLY(node, "Equal", rows, onnx_positions_along(node, size, term.rank - 1 - axis));

            x = APPLY(node, "Select", is_on, x, onnx_scalar(node, x, 0));
        }
        axes |= (unsigned)(first != axis || !(kept & only(term.labels[axis]))) << axis;
    }
    append_from(node, &rest, &term, kept);
    if (axes)
        onnx_round_once(node);
    rest.value = axes ? onnx_reduce_numbers(node, "ReduceSum", x, axes, false) : x;
    return rest;
}

/* Two terms */

static struct term multiply_elements(const struct einsum *e, const struct term *a,
                                     const struct term *b)
{
    struct term product = {0};

    append_from(e->node, &product, a->rank < b->rank ? b : a, a->set | b->set);
    append_from(e->node, &product, a->rank < b->rank ? a : b, a->set | b->set);

    struct value *left = arranged(e, a, &product);

    product.value = APPLY(e->node, "Multiply", left, arranged(e, b, &product));
    return product;
}

/* The labels that one axis can stand for: memory has gaps after each open axis, so those from the
 * last open one on. */
static struct term mergeable(const struct einsum *e, const struct term *term, label_set set)
{
    struct term group = {0};

    for (int axis = 0; axis < term->rank; axis++) {
        int label = term->labels[axis];

        if (!(set & only(label)))
            continue;
        if (rvg_dim_is_open(e->sizes[label]))
            group = (struct term){0};
        append(e->node, &group, label);
    }
    return group;
}

/* [batch..., rows, columns], or without the batch if it has none of it. */
static struct value *as_matrices(const struct einsum *e, const struct term *term, struct term like,
                                 const struct term *rows, const struct term *columns)
{
    struct node *node = e->node;
    int64_t dims[RVG_MAX_RANK + 2];

    like = like.set & term->set ? like : (struct term){0};
    int first = like.rank;

    append_from(node, &like, rows, rows->set);
    append_from(node, &like, columns, columns->set);

    struct value *x = arranged(e, term, &like);

    if (node->status != RVG_OK)
        return x;
    memcpy(dims, x->desc.dims, sizeof x->desc.dims);
    dims[first] = onnx_product(node, x, first, first + rows->rank);
    dims[first + 1] = onnx_product(node, x, first + rows->rank, like.rank);
    return onnx_reshape(node, x, (struct ints){dims, first + 2});
}

/* Whatever is not a row, a column or the depth is a part of the batch, and may be broadcast. */
static struct term multiply_matrices(const struct einsum *e, const struct term *a,
                                     const struct term *b, label_set summed)
{
    struct node *node = e->node;
    struct term rows = mergeable(e, a, a->set & ~b->set),
                columns = mergeable(e, b, b->set & ~a->set);
    struct term depth = mergeable(e, a, summed), product = {0};
    int64_t dims[RVG_MAX_RANK] = {0};

    append_from(node, &product, a, ~(rows.set | depth.set));
    append_from(node, &product, b, ~(columns.set | depth.set));

    struct value *left = as_matrices(e, a, product, &rows, &depth);
    struct value *matrices =
        APPLY(node, "MatMul", left, as_matrices(e, b, product, &depth, &columns));

    append_from(node, &product, &rows, rows.set);
    append_from(node, &product, &columns, columns.set);
    for (int axis = 0; axis < product.rank; axis++)
        dims[axis] = e->sizes[product.labels[axis]];
    product.value = onnx_reshape(node, matrices, (struct ints){dims, product.rank});
    return product;
}

/* Weights belong on the right of a product, where they are packed once. Failing that, the result's
 * last axis does. */
static bool belongs_right(const struct einsum *e, const struct term *term, const struct term *other)
{
    if (!term->value->data != !other->value->data)
        return term->value->data;
    return e->result.rank && only(e->result.labels[e->result.rank - 1]) & term->set & ~other->set;
}

/* A MatMul takes floats, and needs a depth and an element that is read more than once. */
static struct term multiply(const struct einsum *e, const struct term *a, const struct term *b,
                            label_set kept)
{
    label_set summed = a->set & b->set & ~kept;
    bool swaps = belongs_right(e, a, b);

    if (summed && a->set != b->set && !onnx_is_integral(a->value->desc.dtype))
        return multiply_matrices(e, swaps ? b : a, swaps ? a : b, summed);
    onnx_round_once(e->node);
    return multiply_elements(e, a, b);
}

static struct term contract(const struct einsum *e, operand_set set)
{
    const struct contraction *step = &e->order[set];

    if (!step->first)
        return sum_all_but(e->node, e->operands[__builtin_ctz(set)], step->labels);
    struct term a = contract(e, step->first), b = contract(e, set ^ step->first);

    return sum_all_but(e->node, multiply(e, &a, &b, step->labels), step->labels);
}

void onnx_map_einsum(struct node *node)
{
    onnx_accept_open(node);
    struct einsum e = {node};
    label_set sets[EINSUM_OPERANDS];
    size_t count = node->input_count;

    if (!onnx_supports(node, count > 0 && count <= EINSUM_OPERANDS, "that many operands"))
        return;
    parse_equation(&e);
    for (int label = 0; label < EINSUM_LABELS; label++)
        e.sizes[label] = 1;
    for (size_t i = 0; i < count && node->status == RVG_OK; i++) {
        e.operands[i] = squeezed(&e, e.operands[i]);
        sets[i] = e.operands[i].set;
    }
    if (!(e.order = einsum_find_order(node, sets, count, e.result.set, e.sizes)))
        return;
    if (count > 2)
        onnx_round_once(node);
    struct term whole = contract(&e, (1U << count) - 1);

    onnx_give(node, arranged(&e, &whole, &e.result));
}
