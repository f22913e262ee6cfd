/* Dynamic programming over the sets of operands, from the small to the large. */
#include <math.h>

#include "import/onnx/einsum.h"

/* Writing an element and reading it again costs about so many multiply-adds. */
enum { ELEMENT_COST = 16 };

/* Larger than any count of elements that memory could hold, and yet its sums stay finite. */
static const double IMPOSSIBLE = 1e200;

static double elements_of(label_set labels, const double *sizes)
{
    double elements = 1;

    for (; labels; labels &= labels - 1)
        elements *= sizes[__builtin_ctzll(labels)];
    return fmin(elements, IMPOSSIBLE);
}

static label_set labels_among(const label_set *operands, operand_set set)
{
    label_set labels = 0;

    for (; set; set &= set - 1)
        labels |= operands[__builtin_ctz(set)];
    return labels;
}

/* The first part holds the lowest operand, so each split is tried once. */
static void choose_split(struct contraction *table, operand_set set, const double *sizes)
{
    struct contraction *best = &table[set];
    operand_set others = set & (set - 1);
    double elements = elements_of(best->labels, sizes);

    best->cost = INFINITY;
    for (operand_set second = others; second; second = (second - 1) & others) {
        const struct contraction *a = &table[set ^ second], *b = &table[second];
        double cost = a->cost + b->cost;

        if (cost + elements >= best->cost)
            continue;
        cost += elements * elements_of((a->labels | b->labels) & ~best->labels, sizes);
        if (cost < best->cost)
            *best = (struct contraction){best->labels, set ^ second, cost};
    }
    best->cost +=
        __builtin_popcountll(best->labels) > RVG_MAX_RANK ? IMPOSSIBLE : ELEMENT_COST * elements;
}

const struct contraction *einsum_find_order(struct node *node, const label_set *operands,
                                            size_t count, label_set result, const int64_t *sizes)
{
    operand_set all = (1U << count) - 1;
    struct contraction *table = onnx_allocate(node, (size_t)all + 1, sizeof *table);
    double bounds[EINSUM_LABELS];

    if (node->status != RVG_OK)
        return NULL;
    for (int label = 0; label < EINSUM_LABELS; label++)
        bounds[label] = fmax((double)onnx_bounds(node, sizes[label]).high, 1);
    for (operand_set set = 1; set <= all; set++) {
        table[set].labels =
            labels_among(operands, set) & (result | labels_among(operands, all ^ set));
        if (set & (set - 1))
            choose_split(table, set, bounds);
    }
    return table;
}
