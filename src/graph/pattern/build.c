#include "graph/pattern/build.h"

#include <float.h>
#include <math.h>

#include "base/util.h"
#include "graph/edit.h"
#include "graph/literal.h"
#include "graph/pattern/axis_attrs.h"
#include "graph/pattern/formula.h"

/* A node to build, which of its variants, and what its '.' stands for. */
struct part {
    const struct node *node;
    size_t variant;
    struct tensor *dot;
};

static rvg_status build(struct builder *builder, struct part part, struct tensor **result);

static rvg_status build_dot(struct part part, struct tensor **result)
{
    *result = part.dot;
    return part.dot ? RVG_OK : RVG_FAIL(RVG_INVALID, "nothing feeds a '.'");
}

/* A variant is a number with one digit for each child. This takes off the next digit. */
static struct part next_child(struct part *part, size_t index)
{
    struct part child = {part->node->children.items[index], part->variant, part->dot};

    child.variant %= child.node->variants;
    part->variant /= child.node->variants;
    return child;
}

/* Marks the node's variables as used, and those of their shapes. */
static rvg_status use_variables(struct builder *builder, const struct node *node)
{
    for (uint32_t left = node->variables; left; left &= left - 1) {
        int index = __builtin_ctz(left);
        const struct variable *variable = &builder->rule->variables.items[index];

        builder->used[index] = builder->given[index];
        if (!builder->used[index].is_bound)
            return RVG_FAIL(RVG_INVALID, "'%s' is not in every choice of the 'match'",
                            variable->name);
        if (variable->shape)
            RVG_TRY(use_variables(builder, variable->shape));
    }
    return RVG_OK;
}

static bool is_same_op(const struct op *a, const struct op *b)
{
    bool same = a->kind == b->kind && a->input_count == b->input_count;

    for (size_t i = 0; same && i < a->input_count; i++)
        same = a->inputs[i] == b->inputs[i];
    for (size_t i = 0; same && i < a->attr_count; i++)
        same = attr_equal(&a->attrs[i], &b->attrs[i]);
    return same;
}

/* What an expression says twice is computed once. The check of a rule has no use for that. */
static struct op *without_duplicate(const struct builder *builder, struct op *op)
{
    for (rvg_id id = builder->first_op; id < op->id; id++) {
        struct op *earlier = builder->graph->ops.items[id];

        if (!earlier->removed && is_same_op(earlier, op)) {
            graph_remove_op(builder->graph, op, NULL);
            return earlier;
        }
    }
    return op;
}

static rvg_status add_op(struct builder *builder, rvg_op_desc desc, struct tensor **result)
{
    struct tensor *factor;
    struct op *op;

    desc.name = builder->name;
    RVG_TRY(graph_insert_op(builder->graph, builder->before, &desc, &op));
    if (!op->output_count)
        return RVG_FAIL(RVG_INVALID, "%s has no result", desc.kind);
    *result = (builder->before ? without_duplicate(builder, op) : op)->outputs[0];
    if (!builder->jitter || (*result)->desc.dtype != RVG_F32)
        return RVG_OK;
    builder->jitter = builder->jitter >> 1 | builder->jitter << 31;
    RVG_TRY(literal_add(builder->graph, RVG_F32,
                        builder->jitter & 1 ? 1 + FLT_EPSILON : 1 - FLT_EPSILON, &factor));
    RVG_TRY(graph_insert_op(builder->graph, builder->before,
                            &(rvg_op_desc){"Multiply", RVG_INPUTS((*result)->id, factor->id)},
                            &op));
    *result = op->outputs[0];
    return RVG_OK;
}

/* A size that is open or unknown has no number. */
static rvg_status check_number(double number)
{
    return isnan(number) ? RVG_FAIL(RVG_UNSUPPORTED, "a formula gives no number") : RVG_OK;
}

/* `list` holds the entries of a list. `input` is the op's first. */
static rvg_status build_attr(struct builder *builder, const struct attr_pattern *pattern,
                             const rvg_tensor_desc *input, struct dims *list, rvg_attr *attr)
{
    *attr = pattern->attr;
    if (!pattern->formula)
        return RVG_OK;
    RVG_TRY(use_variables(builder, pattern->formula));
    if (attr->type == RVG_ATTR_INT)
        return formula_integer(pattern->formula, builder->used, &attr->value.integer);
    if (attr->type == RVG_ATTR_FLOAT) {
        attr->value.real = formula_value(pattern->formula, builder->used);
        return check_number(attr->value.real);
    }
    struct dims rest = unchanged_axes(attr->name, pattern->formula, input);

    RVG_TRY(list_values(pattern->formula, builder->used, &rest, list));
    *attr = RVG_INT_ARRAY(attr->name, list->items, list->count);
    return RVG_OK;
}

static rvg_status build_op(struct builder *builder, struct part part, struct tensor **result)
{
    const struct node *node = part.node;
    size_t kinds = kind_set_count(&node->kinds);
    enum op_kind kind = kind_set_member(&node->kinds, part.variant % kinds);
    rvg_attr attrs[MAX_OP_ATTRS];
    struct dims lists[MAX_OP_ATTRS];
    rvg_id inputs[MAX_CHAIN_TERMS];
    rvg_tensor_desc first = {0};

    if (node->children.count > MAX_CHAIN_TERMS)
        return RVG_FAIL(RVG_UNSUPPORTED, "an op is past the limit of %d inputs", MAX_CHAIN_TERMS);
    part.variant /= kinds;
    for (size_t i = 0; i < node->children.count; i++) {
        RVG_TRY(build(builder, next_child(&part, i), result));
        inputs[i] = (*result)->id;
        first = i ? first : (*result)->desc;
    }
    for (size_t i = 0; i < node->attrs.count; i++)
        RVG_TRY(build_attr(builder, &node->attrs.items[i], &first, &lists[i], &attrs[i]));
    const rvg_tensor_desc cast = {builder->dtype, RVG_UNKNOWN};

    return add_op(builder,
                  (rvg_op_desc){op_schema(kind)->name, NULL, inputs, node->children.count, attrs,
                                node->attrs.count,
                                .output_descs = kind == OP_TypeCast ? &cast : NULL},
                  result);
}

static rvg_status build_chain(struct builder *builder, struct part part, struct tensor **result)
{
    const char *kind = op_schema(kind_set_member(&part.node->kinds, 0))->name;

    RVG_TRY(build(builder, next_child(&part, 0), result));
    for (size_t i = 1; i < part.node->children.count; i++) {
        struct tensor *term;

        RVG_TRY(build(builder, next_child(&part, i), &term));
        RVG_TRY(add_op(builder, (rvg_op_desc){kind, RVG_INPUTS((*result)->id, term->id)}, result));
    }
    return RVG_OK;
}

static rvg_status build_pipe(struct builder *builder, struct part part, struct tensor **result)
{
    for (size_t i = 0; i < part.node->children.count; i++)
        RVG_TRY(build(builder, next_child(&part, i), &part.dot));
    return build_dot(part, result);
}

/* The variant after those of a '?' is its absence. */
static rvg_status build_choice(struct builder *builder, struct part part, struct tensor **result)
{
    FOR_EACH (const struct node *const, child, part.node->children) {
        if (part.variant < (*child)->variants)
            return build(builder, (struct part){*child, part.variant, part.dot}, result);
        part.variant -= (*child)->variants;
    }
    return build_dot(part, result);
}

static rvg_status build_let(struct builder *builder, struct part part, struct tensor **result)
{
    struct binding *binding = &builder->used[part.node->variable];

    if (!binding->is_bound)
        RVG_TRY(build(builder, next_child(&part, 0), &binding->tensor));
    binding->is_bound = true;
    *result = binding->tensor;
    return RVG_OK;
}

static rvg_status build_variable(struct builder *builder, const struct node *node,
                                 struct tensor **result)
{
    const struct binding *binding = &builder->given[node->variable];

    RVG_TRY(use_variables(builder, node));
    *result = binding->tensor;
    if (*result)
        return RVG_OK;
    RVG_TRY(check_number(binding->number));
    return literal_add(builder->graph, builder->dtype, binding->number, result);
}

static rvg_status build_node(struct builder *builder, struct part part, struct tensor **result)
{
    switch (part.node->type) {
    case NODE_VARIABLE: return build_variable(builder, part.node, result);
    case NODE_NUMBER: return literal_add(builder->graph, builder->dtype, part.node->number, result);
    case NODE_OP: return build_op(builder, part, result);
    case NODE_CHAIN: return build_chain(builder, part, result);
    case NODE_PIPE: return build_pipe(builder, part, result);
    case NODE_CHOICE:
    case NODE_REPEAT: return build_choice(builder, part, result);
    case NODE_LET: return build_let(builder, part, result);
    default: return build_dot(part, result);
    }
}

static bool feeds_a_jump(const struct node *node)
{
    static const enum op_kind jumps[] = {OP_Round,        OP_Floor, OP_Ceil,
                                         OP_Sign,         OP_Equal, OP_Greater,
                                         OP_GreaterEqual, OP_Less,  OP_LessEqual};

    for (size_t i = 0; i < COUNT_OF(jumps); i++)
        if (kind_set_has(node->type == NODE_PIPE ? &node->all_kinds : &node->kinds, jumps[i]))
            return true;
    return false;
}

/* The inputs of a step function get no jitter: at a tie it would flip the result, and the check
 * would then accept either answer. */
static rvg_status build(struct builder *builder, struct part part, struct tensor **result)
{
    uint32_t jitter = builder->jitter;

    if (!feeds_a_jump(part.node))
        return build_node(builder, part, result);
    builder->jitter = 0;
    rvg_status status = build_node(builder, part, result);

    builder->jitter = jitter;
    return status;
}

rvg_status build_expression(struct builder *builder, const struct node *node,
                            struct tensor **result)
{
    builder->first_op = builder->graph->ops.count;
    RVG_TRY(build(builder, (struct part){node, builder->variant}, result));
    if ((*result)->producer && (*result)->producer->id >= builder->first_op)
        return RVG_OK;
    return add_op(builder, (rvg_op_desc){"Reorder", RVG_INPUTS((*result)->id)}, result);
}
