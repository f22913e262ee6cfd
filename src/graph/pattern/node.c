#include "graph/pattern/node.h"

#include <math.h>

#include "base/util.h"

enum { MANY_VARIANTS = 1 << 20 };

void kind_set_merge(struct kind_set *set, const struct kind_set *other)
{
    for (size_t i = 0; i < COUNT_OF(set->bits); i++)
        set->bits[i] |= other->bits[i];
}

size_t kind_set_count(const struct kind_set *set)
{
    size_t count = 0;

    for (size_t i = 0; i < COUNT_OF(set->bits); i++)
        count += __builtin_popcountll(set->bits[i]);
    return count;
}

enum op_kind kind_set_member(const struct kind_set *set, size_t index)
{
    for (size_t i = 0; i < COUNT_OF(set->bits); i++)
        for (uint64_t bits = set->bits[i]; bits; bits &= bits - 1)
            if (index-- == 0)
                return 64 * i + __builtin_ctzll(bits);
    return OP_KIND_COUNT;
}

static void derive_choice(struct node *node)
{
    node->min_ops = MAX_MATCH_OPS;
    node->variants = 0;
    FOR_EACH (const struct node *, child, node->children) {
        node->min_ops = min_of(node->min_ops, (*child)->min_ops);
        node->max_ops = max_of(node->max_ops, (*child)->max_ops);
        node->variants = min_of(node->variants + (*child)->variants, MANY_VARIANTS);
        kind_set_merge(&node->opening, &(*child)->opening);
    }
}

/* For a node that matches all of its children. */
static void derive_sequence(struct node *node)
{
    FOR_EACH (const struct node *, child, node->children) {
        if (node->min_ops == 0)
            kind_set_merge(&node->opening, &(*child)->opening);
        node->min_ops += (*child)->min_ops;
        node->max_ops += (*child)->max_ops;
        node->variants = min_of(node->variants * (*child)->variants, MANY_VARIANTS);
    }
}

static void derive_dot(struct node *node)
{
    node->has_dot = node->type == NODE_DOT;
    FOR_EACH (const struct node *, child, node->children) {
        if (node->type == NODE_PIPE && child != node->children.items) {
            node->reach += (*child)->max_ops; /* its dots are filled within the pipe */
        } else if ((*child)->has_dot) {
            node->has_dot = true;
            node->reach = max_of(node->reach, (*child)->reach);
        }
    }
}

static bool names_variable(const struct node *node)
{
    return node->type == NODE_VARIABLE || node->type == NODE_MEASURE ||
           (node->type == NODE_RUN && node->variable != NO_VARIABLE);
}

static void derive(struct node *node)
{
    size_t own_ops = node->type == NODE_CHAIN ? node->children.count - 1 : node->type == NODE_OP;

    node->all_kinds = node->kinds;
    node->opening = (struct kind_set){0};
    node->min_ops = node->max_ops = node->reach = 0;
    node->size = node->variants = 1;
    node->variables = names_variable(node) ? 1U << node->variable : 0;
    FOR_EACH (const struct node *, child, node->children) {
        kind_set_merge(&node->all_kinds, &(*child)->all_kinds);
        node->size += (*child)->size;
        node->variables |= (*child)->variables;
    }
    derive_dot(node);
    node->reach += own_ops;
    if (own_ops) {
        node->min_ops = node->max_ops = own_ops;
        node->variants = kind_set_count(&node->kinds);
        node->opening = node->has_dot ? node->all_kinds : node->kinds;
    }
    (node->type == NODE_CHOICE ? derive_choice : derive_sequence)(node);
    if (node->type == NODE_REPEAT) {
        node->min = node->min_ops ? node->min : 0; /* a body that can be empty is optional */
        node->min_ops *= node->min;
        node->max_ops *= node->max;
        node->variants += node->min == 0;
    }
}

rvg_status node_make(struct arena *arena, const struct node *draft, const struct node **node)
{
    struct node *made;

    RVG_TRY(ALLOCATED(made = arena_copy(arena, draft, 1, sizeof *draft)));
    derive(made);
    *node = made;
    if (made->size <= MAX_RULE_NODES && made->max_ops <= MAX_MATCH_OPS)
        return RVG_OK;
    return at_location(made->location,
                       RVG_FAIL(RVG_UNSUPPORTED, "this is past the limit of %d terms or %d ops",
                                MAX_RULE_NODES, MAX_MATCH_OPS));
}

/* Adds the children of a node of the draft's own sort, else the node. */
static rvg_status splice(struct arena *arena, struct node *draft, const struct node *node)
{
    if (node->type != draft->type || node->type == NODE_OP ||
        kind_set_member(&node->kinds, 0) != kind_set_member(&draft->kinds, 0))
        return PUSH(arena, draft->children, node);
    FOR_EACH (const struct node *, child, node->children)
        RVG_TRY(PUSH(arena, draft->children, *child));
    return RVG_OK;
}

bool node_is_bare_op(const struct node *node)
{
    return node->type == NODE_OP && !node->children.count && !node->attrs.count;
}

rvg_status node_join(struct arena *arena, enum node_type type, const struct node *left,
                     const struct node *right, const struct node **node)
{
    struct node draft = {type, left->location};

    if (type == NODE_CHOICE && node_is_bare_op(left) && node_is_bare_op(right)) {
        draft = *left;
        kind_set_merge(&draft.kinds, &right->kinds);
    } else {
        RVG_TRY(splice(arena, &draft, left));
        RVG_TRY(splice(arena, &draft, right));
    }
    return node_make(arena, &draft, node);
}

bool is_whole(double number)
{
    return number == floor(number) && fabs(number) <= 0x1p53;
}

double calculate(enum op_kind kind, double a, double b)
{
    switch (kind) {
    case OP_Add: return a + b;
    case OP_Subtract: return a - b;
    case OP_Multiply: return a * b;
    default: return a / b;
    }
}

rvg_status node_arithmetic(struct arena *arena, enum op_kind kind, bool in_any_grouping,
                           const struct node *left, const struct node *right,
                           const struct node **node)
{
    bool regroups = in_any_grouping && (kind == OP_Add || kind == OP_Multiply);
    struct node draft = {regroups ? NODE_CHAIN : NODE_OP, left->location};

    if (left->type == NODE_NUMBER && right->type == NODE_NUMBER) {
        draft = *left;
        draft.number = calculate(kind, left->number, right->number);
        return node_make(arena, &draft, node);
    }
    kind_set_add(&draft.kinds, kind);
    RVG_TRY(node_as_operand(arena, &left));
    RVG_TRY(node_as_operand(arena, &right));
    RVG_TRY(splice(arena, &draft, left));
    RVG_TRY(splice(arena, &draft, right));
    if (draft.children.count > MAX_CHAIN_TERMS)
        return at_location(draft.location,
                           RVG_FAIL(RVG_UNSUPPORTED,
                                    "a sum or product is past the limit of %d terms",
                                    MAX_CHAIN_TERMS));
    return node_make(arena, &draft, node);
}

/* A draft of `node` with its own array of children, which starts with a leaf if one is asked for.
 */
static rvg_status redraft(struct arena *arena, const struct node *node, const struct node *leaf,
                          struct node *draft)
{
    *draft = *node;
    draft->children.count = draft->children.capacity = 0;
    draft->children.items = NULL;
    if (leaf) {
        RVG_TRY(node_make(arena, leaf, &leaf));
        RVG_TRY(PUSH(arena, draft->children, leaf));
    }
    FOR_EACH (const struct node *, child, node->children)
        RVG_TRY(PUSH(arena, draft->children, *child));
    return RVG_OK;
}

/* How many of the children can receive the node's input: all of a choice's, the first of a pipe's.
 */
static size_t leading_children(const struct node *node)
{
    if (node->type == NODE_CHOICE)
        return node->children.count;
    return node->type == NODE_PIPE || node->type == NODE_LET || node->type == NODE_REPEAT;
}

/* Whether every way to match the node comes to a dot that the stage before it fills. */
static bool is_always_fed(const struct node *node)
{
    size_t count = node->type == NODE_PIPE ? 1 : node->children.count, fed = 0;

    for (size_t i = 0; i < count; i++)
        fed += is_always_fed(node->children.items[i]);
    return node->type == NODE_CHOICE ? fed == count : fed || node->type == NODE_DOT;
}

rvg_status node_as_stage(struct arena *arena, bool always_first, const struct node **node)
{
    const struct node *old = *node, dot = {NODE_DOT, old->location};
    size_t leading = leading_children(old);
    struct node draft;

    if (!leading && old->has_dot && !is_always_fed(old))
        return FAIL_NEAR(old->location, "this needs a '.' in each of its choices");
    if (!leading &&
        (old->has_dot || (old->type == NODE_OP && !old->children.count && !always_first)))
        return RVG_OK;
    if (!leading && old->type != NODE_OP)
        return FAIL_NEAR(old->location, "what follows '->' must be an op, or hold a '.'");
    RVG_TRY(redraft(arena, old, leading ? NULL : &dot, &draft));
    for (size_t i = 0; i < leading && i < draft.children.count; i++)
        RVG_TRY(node_as_stage(arena, always_first, &draft.children.items[i]));
    return node_make(arena, &draft, node);
}

rvg_status node_as_operand(struct arena *arena, const struct node **node)
{
    const struct node *any;
    struct node draft;

    if ((*node)->type == NODE_REPEAT) {
        RVG_TRY(node_make(arena, &(struct node){NODE_ANY, (*node)->location}, &any));
        RVG_TRY(node_as_stage(arena, false, node));
        return node_join(arena, NODE_PIPE, any, *node, node);
    }
    size_t leading = leading_children(*node);

    if (!leading)
        return RVG_OK;
    RVG_TRY(redraft(arena, *node, NULL, &draft));
    for (size_t i = 0; i < leading && i < draft.children.count; i++)
        RVG_TRY(node_as_operand(arena, &draft.children.items[i]));
    return node_make(arena, &draft, node);
}
