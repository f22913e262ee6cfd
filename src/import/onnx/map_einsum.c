/* Einsum, as a batched MatMul for each operand after the first. */
#include <string.h>

#include "import/onnx/mappings.h"

/* A label is a position in this list. The digits stand for the axes of an ellipsis. */
static const char alphabet[] = "01234567ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { LABELS = sizeof alphabet - 1, ELLIPSIS = (1 << RVG_MAX_RANK) - 1, MAX_OPERANDS = 16 };

typedef uint64_t label_set;

struct term {
    struct value *value;
    int rank, labels[RVG_MAX_RANK];
    label_set set;
};

static label_set only(int label)
{
    return (label_set)1 << label;
}

static void append(struct node *node, struct term *term, int label)
{
    onnx_supports(node, !(term->set & only(label)), "a label that repeats within a term");
    if (onnx_supports(node, term->rank < RVG_MAX_RANK, "a rank above 8"))
        term->labels[term->rank++] = label;
    term->set |= only(label);
}

static void append_all(struct node *node, struct term *term, label_set set)
{
    for (int label = 0; label < LABELS; label++)
        if (set & only(label))
            append(node, term, label);
}

static struct term parse_term(struct node *node, const char *text, size_t length,
                              label_set ellipsis)
{
    struct term term = {0};

    for (size_t i = 0; i < length; i++) {
        const char *letter = strchr(alphabet + RVG_MAX_RANK, text[i]);

        if (letter) {
            append(node, &term, (int)(letter - alphabet));
        } else if (!strncmp(text + i, "...", 3)) {
            append_all(node, &term, ellipsis);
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

static int axis_of(const struct term *term, int label)
{
    int axis = 0;

    while (axis < term->rank - 1 && term->labels[axis] != label)
        axis++;
    return axis;
}

static struct value *arranged(struct node *node, const struct term *term, const struct term *like)
{
    int64_t order[RVG_MAX_RANK] = {0};

    for (int axis = 0; axis < like->rank; axis++)
        order[axis] = axis_of(term, like->labels[axis]);
    return like->rank > 1 ? onnx_transpose(node, term->value, (struct ints){order, like->rank})
                          : term->value;
}

static struct term sum_all_but(struct node *node, struct term term, label_set kept)
{
    struct term rest = {0};
    unsigned axes = 0;

    for (int axis = 0; axis < term.rank; axis++)
        if (kept & only(term.labels[axis]))
            append(node, &rest, term.labels[axis]);
        else
            axes |= 1U << axis;
    if (axes)
        onnx_round_once(node);
    rest.value = axes ? onnx_reduce(node, "ReduceSum", term.value, axes, false) : term.value;
    return rest;
}

/* [batch..., rows, columns] */
static struct value *as_matrices(struct node *node, const struct term *term, label_set batch,
                                 label_set rows)
{
    struct term like = {0};
    int first = __builtin_popcountll(batch), middle = first + __builtin_popcountll(rows);
    int64_t dims[RVG_MAX_RANK + 2];

    append_all(node, &like, batch);
    append_all(node, &like, rows);
    append_all(node, &like, term->set & ~batch & ~rows);

    struct value *x = arranged(node, term, &like);

    if (node->status != RVG_OK)
        return x;
    memcpy(dims, x->desc.dims, sizeof x->desc.dims);
    dims[first] = onnx_product(node, x, first, middle);
    dims[first + 1] = onnx_product(node, x, middle, like.rank);
    return onnx_reshape(node, x, (struct ints){dims, first + 2});
}

/* The labels of both terms along which neither is broadcast. Any other can be summed in each alone.
 */
static label_set paired_labels(const struct term *a, const struct term *b)
{
    label_set paired = 0;

    for (int axis = 0; axis < a->rank; axis++) {
        int label = a->labels[axis];

        if (b->set & only(label) &&
            (a->value->desc.dims[axis] == 1) == (b->value->desc.dims[axis_of(b, label)] == 1))
            paired |= only(label);
    }
    return paired;
}

static struct term contract(struct node *node, struct term a, struct term b, label_set kept)
{
    label_set needed = kept | paired_labels(&a, &b);

    a = sum_all_but(node, a, needed);
    b = sum_all_but(node, b, needed);

    label_set shared = a.set & b.set, batch = shared & kept;
    struct value *left = as_matrices(node, &a, batch, a.set & ~shared);
    struct term product = {
        APPLY(node, "MatMul", left, as_matrices(node, &b, batch, shared & ~batch))};
    rvg_tensor_desc shape = product.value->desc;

    append_all(node, &product, batch);
    append_all(node, &product, a.set & ~shared);
    append_all(node, &product, b.set & ~shared);
    for (int axis = __builtin_popcountll(batch); axis < product.rank; axis++) {
        const struct term *owner = a.set & only(product.labels[axis]) ? &a : &b;

        shape.dims[axis] = owner->value->desc.dims[axis_of(owner, product.labels[axis])];
    }
    product.value = onnx_reshape(node, product.value, (struct ints){shape.dims, product.rank});
    return product;
}

void onnx_map_einsum(struct node *node)
{
    onnx_accept_open(node);
    const char *text = onnx_text(node, "equation");
    struct term terms[MAX_OPERANDS] = {0}, result = {0};
    label_set seen = 0, repeated = 0;
    size_t count = node->input_count;

    if (!onnx_supports(node, count > 0 && count <= MAX_OPERANDS, "that many operands"))
        return;
    for (size_t i = 0; i < count; i++) {
        size_t length = strcspn(text, ",-");

        terms[i] = parse_operand(node, text, length, onnx_input(node, i));
        repeated |= seen & terms[i].set;
        seen |= terms[i].set;
        text += length;
        onnx_require(node, (*text == ',') == (i + 1 < count), "it needs one term for each input");
        text += *text == ',';
    }
    if (!*text)
        append_all(node, &result, seen & (~repeated | ELLIPSIS));
    else if (onnx_require(node, text[1] == '>', "the equation has a stray '-'"))
        result = parse_term(node, text + 2, strlen(text + 2), seen & ELLIPSIS);
    if (!onnx_require(node, !(result.set & ~seen), "the result has a label that no input has"))
        return;
    if (count > 2)
        onnx_round_once(node);
    for (size_t i = 1; i < count; i++) {
        label_set kept = result.set;

        for (size_t later = i + 1; later < count; later++)
            kept |= terms[later].set;
        terms[0] = contract(node, terms[0], terms[i], kept);
    }
    terms[0] = sum_all_but(node, terms[0], result.set);
    onnx_give(node, arranged(node, &terms[0], &result));
}
