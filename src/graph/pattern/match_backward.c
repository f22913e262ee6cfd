/* Matching from a result back towards its inputs. */
#include "graph/literal.h"
#include "graph/pattern/goal.h"

static bool feed(struct matcher *m, const struct goal *dot, struct tensor *tensor,
                 const struct goal *next)
{
    if (!dot)
        return match_next(m, next);
    struct goal goal = *dot;

    goal.tensor = tensor;
    goal.next = next;
    return match_next(m, &goal);
}

static struct goal operand(const struct goal *goal, size_t child, struct tensor *tensor,
                           const struct goal *next)
{
    const struct node *node = goal->node->children.items[child];

    return (struct goal){match_result, next, node, tensor, node->has_dot ? goal->dot : NULL};
}

/* The inputs of `op` from `index` on are the results of the node's children. */
static bool match_inputs(struct matcher *m, const struct goal *goal)
{
    struct goal rest = *goal;

    rest.run = match_inputs;
    if (rest.index++ == goal->node->children.count)
        return match_next(m, goal->next);
    struct goal input = operand(goal, goal->index, goal->op->inputs[goal->index], &rest);

    return match_next(m, &input);
}

static bool match_swapped_inputs(struct matcher *m, const struct goal *goal)
{
    bool has_second = goal->node->children.count > 1;
    struct goal second = operand(goal, has_second, goal->op->inputs[0], goal->next);
    struct goal first = operand(goal, 0, goal->op->inputs[1], has_second ? &second : goal->next);

    return match_next(m, &first);
}

/* A stage that lists no inputs may be fed through any. */
static bool match_operands(struct matcher *m, const struct goal *goal)
{
    const struct op *op = goal->op;
    size_t listed = goal->node->children.count;

    if (listed > op->input_count || (m->rule->replacement && listed != op->input_count))
        return match_miss(m, (struct miss){CHECK_INPUTS, op});
    if (listed || !goal->dot)
        return match_inputs(m, goal) ||
               (listed && op_has_class(op, CLASS_COMMUTATIVE) && match_swapped_inputs(m, goal));
    for (size_t i = 0; i < op->input_count; i++)
        if (feed(m, goal->dot, op->inputs[i], goal->next))
            return true;
    return false;
}

/* Takes the producer as an op of the node's, and goes on with `then`. */
static bool take_producer(struct matcher *m, const struct goal *goal, goal_function *then)
{
    struct op *op = goal->tensor->producer;
    struct goal inputs = *goal, attrs = {match_attrs, &inputs, goal->node, .op = op};

    if (!op || !kind_set_has(&goal->node->kinds, op->kind))
        return match_miss(m, (struct miss){CHECK_KIND, op, goal->node});
    if (m->rule->replacement && op->outputs[0] != goal->tensor)
        return false;
    inputs.run = then;
    inputs.op = op;
    return admit_op(m, op, &attrs);
}

static goal_function match_terms;

/* Shares the terms between the two inputs in every way. */
static bool split_terms(struct matcher *m, const struct goal *goal)
{
    size_t terms = goal->index;

    for (size_t some = terms & -terms; some != terms; some = (some - terms) & terms) {
        struct goal right = {match_terms,         goal->next, goal->node,
                             goal->op->inputs[1], goal->dot,  terms & ~some};
        struct goal left = {match_terms, &right, goal->node, goal->op->inputs[0], goal->dot, some};

        if (match_next(m, &left))
            return true;
    }
    return false;
}

/* The tensor is the sum or product of the terms whose bits are set in `index`. */
static bool match_terms(struct matcher *m, const struct goal *goal)
{
    if (goal->index & (goal->index - 1))
        return take_producer(m, goal, split_terms);
    struct goal term = operand(goal, __builtin_ctzll(goal->index), goal->tensor, goal->next);

    return match_next(m, &term);
}

/* The tensor is the result of the pipe's first `index` stages. */
static bool match_stages(struct matcher *m, const struct goal *goal)
{
    struct goal earlier = *goal;
    const struct node *last = goal->node->children.items[--earlier.index];

    return match_next(m, &(struct goal){match_result, goal->next, last, goal->tensor,
                                        earlier.index ? &earlier : goal->dot});
}

/* Whether the last required stage before the repetition is within the ops that it may still take.
 */
static bool may_repeat(struct matcher *m, const struct goal *goal)
{
    const struct goal *earlier = goal->dot;
    const struct op *op = goal->tensor->producer;
    size_t ops = (goal->node->max - goal->index) * goal->node->children.items[0]->max_ops;

    if (!looks_ahead(m) || !op || !earlier || earlier->run != match_stages)
        return true;
    for (size_t i = earlier->index; i-- > 0;) {
        const struct node *stage = earlier->node->children.items[i];

        if (stage->min_ops)
            return is_within(&m->distances.upstream[op->id], &stage->all_kinds, ops) ||
                   match_miss(m, (struct miss){CHECK_REACH, op, stage});
        ops += stage->max_ops;
    }
    return true;
}

/* `index` repetitions lie downstream of the tensor. */
static bool match_repetitions(struct matcher *m, const struct goal *goal)
{
    const struct node *node = goal->node;
    struct goal earlier = *goal;

    earlier.index++;
    if (goal->index < node->max && may_repeat(m, goal) &&
        match_next(m, &(struct goal){match_result, goal->next, node->children.items[0],
                                     goal->tensor, &earlier}))
        return true;
    return goal->index >= node->min && feed(m, goal->dot, goal->tensor, goal->next);
}

static bool match_choice(struct matcher *m, const struct goal *goal)
{
    FOR_EACH (const struct node *const, child, goal->node->children)
        if (match_next(m,
                       &(struct goal){match_result, goal->next, *child, goal->tensor, goal->dot}))
            return true;
    return false;
}

/* The body of a `let` is matched at its first use. A later use matches it again only if it has a
 * '.' to check. */
static bool match_let(struct matcher *m, const struct goal *goal)
{
    const struct node *node = goal->node;
    struct goal body = {match_result, goal->next, node->children.items[0], goal->tensor, goal->dot};
    bool is_settled = m->bindings[node->variable].is_bound && !goal->dot;

    return bind_variable(m, node->variable, (struct binding){true, goal->tensor},
                         is_settled ? goal->next : &body);
}

static bool note_dimensions(struct matcher *m, const struct goal *goal)
{
    return add_equation(m, (struct equation){.tensor = goal->tensor, goal->node}, goal->next);
}

static bool match_variable(struct matcher *m, const struct goal *goal)
{
    const struct variable *variable = &m->rule->variables.items[goal->node->variable];
    struct goal shape = {note_dimensions, goal->next, goal->node, goal->tensor};

    if (variable->role == VARIABLE_DIMENSION)
        return match_next(m, &shape);
    return bind_variable(m, goal->node->variable, (struct binding){true, goal->tensor},
                         variable->shape ? &shape : goal->next);
}

static bool match_as(struct matcher *m, struct goal goal, goal_function *run, size_t index)
{
    goal.run = run;
    goal.index = index;
    return run(m, &goal);
}

bool match_result(struct matcher *m, const struct goal *goal)
{
    const struct node *node = goal->node;

    switch (node->type) {
    case NODE_ANY: return match_next(m, goal->next);
    case NODE_DOT: return feed(m, goal->dot, goal->tensor, goal->next);
    case NODE_VARIABLE: return match_variable(m, goal);
    case NODE_NUMBER:
        return literal_equals(goal->tensor, node->number)
                   ? match_next(m, goal->next)
                   : match_miss(m,
                                (struct miss){CHECK_NUMBER, .node = node, .tensor = goal->tensor});
    case NODE_OP: return take_producer(m, goal, match_operands);
    case NODE_CHAIN: return match_as(m, *goal, match_terms, (1U << node->children.count) - 1);
    case NODE_CHOICE: return match_choice(m, goal);
    case NODE_PIPE: return match_as(m, *goal, match_stages, node->children.count);
    case NODE_REPEAT: return match_as(m, *goal, match_repetitions, 0);
    default: return match_let(m, goal);
    }
}

bool match_ending_at(struct matcher *m, struct op *op)
{
    begin_attempt(m);
    return match_next(m, &(struct goal){match_result, NULL, m->rule->pattern, op->outputs[0]});
}
