/* If. A condition that is known leaves only its branch. Otherwise the graph has both, and selects
 * their results. Each is then a conditional scan of one turn, so that only one runs; a branch that
 * no scan can hold always runs. */
#include "import/onnx/mappings.h"
#include "import/onnx/subgraph.h"

enum { THEN, ELSE };

static struct value **import_branch(struct node *node, int branch)
{
    return onnx_import_subgraph(node, &node->source->subgraphs[branch], (value_list){0});
}

static bool is_made_in(const struct scan *scan, const struct value *value)
{
    return !value->data && !value->sizes && (value->id == RVG_NO_ID || value->id > scan->token->id);
}

static struct value **scan_branch(struct node *node, int branch, struct value *is_taken)
{
    struct scan scan = {.turns = 1, .is_conditional = true, .state_count = 1};

    onnx_append(node, &scan.tensors, is_taken);
    onnx_begin_scan(node, &scan);
    struct value **results = import_branch(node, branch);

    for (size_t i = 0; results && i < node->output_count; i++)
        if (onnx_wants(node, i) && is_made_in(&scan, results[i]))
            onnx_append(node, &scan.tensors, results[i]);
    onnx_end_scan(node, &scan);
    for (size_t i = 0, next = 1; results && node->status == RVG_OK && i < node->output_count; i++)
        if (onnx_wants(node, i) && is_made_in(&scan, results[i]))
            results[i] = onnx_row(node, scan.tensors.items[next++], 0);
    return results;
}

/* What one branch needs of the open dimensions need not hold where it is not taken. Its failure may
 * likewise not matter at given shapes. */
static struct value **import_possible_branch(struct node *node, int branch, struct value *is_taken)
{
    if (node->status != RVG_OK)
        return NULL;
    bool is_scan = onnx_may_scan(node);
    struct value **results =
        is_scan ? scan_branch(node, branch, is_taken) : import_branch(node, branch);

    node->import->relations->revision = (struct revision){0};
    if (is_scan && !node->import->relations->has_declined)
        onnx_decline_scan(node);
    node->status = node->status == RVG_INVALID ? RVG_UNSUPPORTED : node->status;
    return results;
}

static struct value *lengthen(struct node *node, struct value *x, int axis, int64_t length)
{
    rvg_tensor_desc rest = x->desc;

    rest.dims[axis] = onnx_derive(node, RVG_DIM_SUBTRACT, length, x->desc.dims[axis]);
    if (!rest.dims[axis])
        return x;
    struct value *zeros = onnx_broadcast(node, onnx_scalar(node, x, 0), DIMS(rest));

    return x->desc.dims[axis] ? onnx_concat(node, x, zeros, axis) : zeros;
}

/* An axis on which they differ gets a computed length. */
static struct value *select_result(struct node *node, struct value *condition, struct value *a,
                                   struct value *b)
{
    if (!onnx_check(node, onnx_check_tensor(a)) || !onnx_check(node, onnx_check_tensor(b)) ||
        !onnx_require(node, a->desc.dtype == b->desc.dtype, "its branches give different types") ||
        !onnx_supports(node, a->desc.rank == b->desc.rank,
                       "a computed condition between results of different ranks"))
        return a;
    rvg_tensor_desc shape = a->desc;

    for (int axis = 0; axis < shape.rank && node->status == RVG_OK; axis++) {
        int64_t of_a = a->desc.dims[axis], of_b = b->desc.dims[axis];

        if (of_a == of_b || !onnx_has_dims(node, a) || !onnx_has_dims(node, b))
            continue;
        int64_t longer = onnx_derive(node, RVG_DIM_MAX, of_a, of_b);
        struct value *length = APPLY(node, "Select", condition, onnx_dim_value(node, of_a),
                                     onnx_dim_value(node, of_b));

        shape.dims[axis] = onnx_count_dim(node, length, longer);
        a = lengthen(node, a, axis, longer);
        b = lengthen(node, b, axis, longer);
    }
    struct value *result = APPLY(node, "Select", condition, a, b);

    for (int axis = 0; axis < shape.rank && node->status == RVG_OK; axis++)
        if (shape.dims[axis] != result->desc.dims[axis])
            result = onnx_slice(node, result, axis, 0, shape.dims[axis]);
    return result;
}

static void choose_at_run_time(struct node *node, struct value *condition)
{
    struct value **a = import_possible_branch(node, THEN, condition);
    struct value **b = import_possible_branch(node, ELSE, APPLY(node, "Not", condition));

    for (size_t i = 0; a && b && node->status == RVG_OK && i < node->output_count; i++)
        onnx_give(node, onnx_wants(node, i) ? select_result(node, condition, a[i], b[i]) : NULL);
}

void onnx_map_if(struct node *node)
{
    onnx_accept_open(node);
    const struct scheduled_graph *branches = node->source->subgraphs;
    struct value *condition = onnx_condition(node, onnx_input(node, 0));

    onnx_attribute(node, "then_branch");
    onnx_attribute(node, "else_branch");
    if (!onnx_require(node,
                      branches[THEN].output_count == node->output_count &&
                          branches[ELSE].output_count == node->output_count,
                      "each of its branches must give all its outputs"))
        return;
    if (!condition->data) {
        choose_at_run_time(node, condition);
        return;
    }
    struct value **results = import_branch(node, onnx_load(condition, 0).integer ? THEN : ELSE);

    for (size_t i = 0; results && i < node->output_count; i++)
        onnx_give(node, results[i]);
}
