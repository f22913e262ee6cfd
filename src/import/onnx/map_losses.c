/* The losses of classifiers. */
#include "import/onnx/mappings.h"

enum { SCORES, TARGETS, WEIGHTS, CLASS_AXIS = 1 };
enum reduction { MEAN, SUM, NONE };

static struct value *total_of(struct node *node, struct value *x)
{
    return onnx_reduce(node, "ReduceSum", x, ~0U, false);
}

/* The loss of each target, before its weight. */
typedef struct value *loss_function(struct node *node, struct value *scores,
                                    struct value *is_target);

static struct value *sum_of_classes(struct node *node, struct value *x)
{
    return onnx_reduce(node, "ReduceSum", x, 1U << CLASS_AXIS, false);
}

static struct value *negated_score(struct node *node, struct value *scores, struct value *is_target)
{
    struct value *only = APPLY(node, "Select", is_target, scores, onnx_scalar(node, scores, 0));

    return APPLY(node, "Negate", sum_of_classes(node, only));
}

/* The sum of exponentials leaves out the 1 of a target that has the top score, so that a small loss
 * keeps its digits. */
static struct value *cross_entropy(struct node *node, struct value *scores, struct value *is_target)
{
    scores = APPLY(node, "Subtract", scores,
                   onnx_reduce(node, "ReduceMax", scores, 1U << CLASS_AXIS, true));

    struct value *terms = APPLY(node, "Exp", scores);

    terms = APPLY(node, "Select", is_target, onnx_with(node, "Subtract", terms, 1), terms);

    struct value *log = APPLY(node, "Log1p", sum_of_classes(node, terms));

    return APPLY(node, "Add", log, negated_score(node, scores, is_target));
}

/* A gather checks that each target is a class. */
static struct value *mask_of(struct node *node, struct value *targets, int64_t count)
{
    return onnx_one_hot_mask(node, onnx_gather(node, onnx_iota(node, RVG_S32, count), targets, 0),
                             count, CLASS_AXIS);
}

static struct value *loss_of(struct node *node, loss_function *loss)
{
    onnx_accept_open(node);
    onnx_round_once(node);

    struct value *scores = onnx_input(node, SCORES);
    enum reduction reduction =
        onnx_choice(node, "reduction", (const char *[]){"mean", "sum", "none", NULL});
    struct value *targets = onnx_cast(node, onnx_input(node, TARGETS), RVG_S64),
                 *weights = onnx_optional(node, WEIGHTS);
    struct value *ignored = onnx_integer(node, targets, onnx_int(node, "ignore_index", INT64_MIN));

    if (!onnx_has_dims(node, scores) || !onnx_has_dims(node, targets) ||
        !onnx_require(node, scores->desc.rank >= 2 && scores->desc.rank == targets->desc.rank + 1,
                      "the scores need one axis more than the targets"))
        return scores;
    struct value *is_ignored = APPLY(node, "Equal", targets, ignored),
                 *zero = onnx_scalar(node, scores, 0);

    targets = APPLY(node, "Select", is_ignored, onnx_scalar(node, targets, 0), targets);
    weights = weights ? onnx_gather(node, weights, targets, 0) : onnx_scalar(node, scores, 1);

    struct value *is_target = mask_of(node, targets, scores->desc.dims[CLASS_AXIS]);
    struct value *losses = APPLY(node, "Multiply", loss(node, scores, is_target), weights);

    losses = APPLY(node, "Select", is_ignored, zero, losses);
    losses = reduction == NONE ? losses : total_of(node, losses);
    if (reduction != MEAN)
        return losses;
    return APPLY(node, "Divide", losses,
                 total_of(node, APPLY(node, "Select", is_ignored, zero, weights)));
}

void onnx_map_log_likelihood_loss(struct node *node)
{
    onnx_give(node, loss_of(node, negated_score));
}

void onnx_map_cross_entropy_loss(struct node *node)
{
    onnx_give(node, loss_of(node, cross_entropy));
    if (onnx_wants(node, 1))
        onnx_give(node, onnx_apply(node, (struct op_call){"LogSoftmax",
                                                          OPERANDS(onnx_input(node, SCORES)),
                                                          RVG_ATTRS(RVG_INT("axis", CLASS_AXIS))}));
}
