/* Matching a pipe from its first stage on. Each stage is found among the readers of the value
 * before it, and is then matched backwards. */
#include "base/tensor_desc.h"
#include "graph/pattern/goal.h"

enum { MAX_CANDIDATES = 16 };

static bool enter(struct matcher *m, const struct node *node, struct op *op,
                  const struct goal *next);
static goal_function follow_stages, repeat;

/* `tensor` is the value for the next stage. */
static bool set_value(struct matcher *m, const struct goal *goal)
{
    struct tensor *earlier = m->value;

    m->value = goal->tensor;
    bool matched = match_next(m, goal->next);

    m->value = earlier;
    return matched;
}

static bool is_value(struct matcher *m, const struct goal *goal)
{
    return goal->tensor == m->value
               ? match_next(m, goal->next)
               : match_miss(m, (struct miss){CHECK_INPUTS, m->ops[m->count - 1]});
}

static bool bind_value(struct matcher *m, const struct goal *goal)
{
    return bind_variable(m, goal->node->variable, (struct binding){true, m->value}, goal->next);
}

/* The node's last op is `op`, or one that lies fewer than `reach` ops downstream. */
static bool find_last_op(struct matcher *m, const struct node *node, struct op *op, size_t reach,
                         const struct goal *next)
{
    static const struct goal dot = {is_value};

    if (op->is_matched || ++m->steps > MAX_MATCH_STEPS || !kind_set_has(&node->all_kinds, op->kind))
        return false;
    for (size_t i = 0; i < op->output_count; i++) {
        struct goal done = {set_value, next, .tensor = op->outputs[i]};

        if (match_next(m, &(struct goal){match_result, &done, node, op->outputs[i],
                                         node->has_dot && m->value ? &dot : NULL}))
            return true;
        if (reach > 1)
            FOR_EACH_READER (reader, op->outputs[i])
                if (find_last_op(m, node, reader->op, reach - 1, next))
                    return true;
    }
    return false;
}

/* The pipe's stages from `index` on begin at `op`. Stages that hold no op may be passed over. */
static bool enter_stages(struct matcher *m, const struct goal *goal)
{
    if (goal->index == goal->node->children.count)
        return false;
    const struct node *stage = goal->node->children.items[goal->index];
    struct goal rest = *goal;

    rest.run = follow_stages;
    rest.index++;
    if (kind_set_has(&stage->opening, goal->op->kind) && enter(m, stage, goal->op, &rest))
        return true;
    rest.run = enter_stages;
    if (stage->min_ops || m->value)
        return !stage->min_ops && match_next(m, &rest);
    for (size_t i = 0; i < goal->op->input_count; i++) {
        struct goal fed = {set_value, &rest, .tensor = goal->op->inputs[i]};

        if (match_next(m, &(struct goal){match_result, &fed, stage, fed.tensor}))
            return true;
    }
    return false;
}

/* Ends a repetition: what it took must leave no cycle. */
static bool end_repetition(struct matcher *m, const struct goal *goal)
{
    if (goal->node->max > 1 && !match_is_acyclic(m))
        return false;
    if (goal->was_reached)
        *goal->was_reached = true;
    return repeat(m, goal);
}

/* The node begins at `op`, which reads the value if there is one. */
static bool enter(struct matcher *m, const struct node *node, struct op *op,
                  const struct goal *next)
{
    if (!kind_set_has(&node->opening, op->kind))
        return match_miss(m, (struct miss){CHECK_KIND, op, node});
    switch (node->type) {
    case NODE_CHOICE:
        FOR_EACH (const struct node *const, child, node->children)
            if (kind_set_has(&(*child)->opening, op->kind) && enter(m, *child, op, next))
                return true;
        return false;
    case NODE_PIPE: return match_next(m, &(struct goal){enter_stages, next, node, .op = op});
    case NODE_LET:
        return enter(m, node->children.items[0], op, &(struct goal){bind_value, next, node});
    case NODE_REPEAT: /* the goal has an `op` only if the repetition starts the pattern */
        return enter(
            m, node->children.items[0], op,
            &(struct goal){end_repetition, next, node, .index = 1, .op = m->value ? NULL : op});
    default: return find_last_op(m, node, op, node->has_dot ? node->reach : 1, next);
    }
}

static bool enter_readers(struct matcher *m, const struct node *node, const struct goal *next)
{
    FOR_EACH_READER (reader, m->value) {
        if (++m->steps > MAX_MATCH_STEPS / 2 && reader != m->value->readers)
            return match_miss(m, (struct miss){CHECK_STEPS, reader->op});
        if (!reader->op->is_matched && enter(m, node, reader->op, next))
            return true;
    }
    return false;
}

/* The pipe's stages from `index` on follow the value. */
static bool follow_stages(struct matcher *m, const struct goal *goal)
{
    struct goal rest = *goal;

    if (rest.index++ == goal->node->children.count)
        return match_next(m, goal->next);
    const struct node *stage = goal->node->children.items[goal->index];

    if (stage->type == NODE_REPEAT)
        return match_next(m, &(struct goal){repeat, &rest, stage});
    return enter_readers(m, stage, &rest) || (!stage->min_ops && match_next(m, &rest));
}

/* The ops that a repetition might take next, the earliest first, and the values that they read. */
struct candidates {
    struct candidate {
        struct op *op;
        struct tensor *value;
    } items[MAX_CANDIDATES + 1];
    size_t count;
    const struct node *awaited; /* a later stage, until some reader of the match leads to it */
    size_t reach;               /* the most ops before that stage */
};

static bool repeats_one_op(const struct node *node)
{
    if (node->type == NODE_LET)
        return repeats_one_op(node->children.items[0]);
    return node->type == NODE_REPEAT && node->max_ops == node->max;
}

/* Finds the next required stage, and how many ops may come before it. It gives up where those ops
 * could lie anywhere but downstream. */
static void await_stage(const struct goal *repetition, struct candidates *list)
{
    if (repetition->op || !repeats_one_op(repetition->node))
        return;
    list->reach = repetition->node->max - repetition->index;
    for (const struct goal *goal = repetition->next; goal; goal = goal->next) {
        if (goal->run == bind_value)
            continue;
        if (goal->run != follow_stages)
            return;
        for (size_t i = goal->index; i < goal->node->children.count; i++) {
            const struct node *stage = goal->node->children.items[i];

            if (stage->min_ops)
                list->awaited = stage;
            if (stage->min_ops || !repeats_one_op(stage))
                return;
            list->reach += stage->max_ops;
        }
    }
}

/* Whether the match gives the op only a broadcast operand. The op is then better left to the
 * producer of its full-size operand, as a post-op. */
static bool is_left_to_larger_input(const struct matcher *m, const struct op *op)
{
    if (!op_has_class(op, CLASS_ELEMENTWISE))
        return false;
    int64_t elements = desc_most_elements(&op->outputs[0]->desc);
    bool has_larger = false;

    for (size_t i = 0; i < op->input_count; i++) {
        const struct op *producer = op->inputs[i]->producer;

        if (!producer || desc_most_elements(&op->inputs[i]->desc) != elements)
            continue;
        if (producer->is_matched)
            return false;
        has_larger |= group_of(m->grouping, producer)->size == 1 &&
                      !op_has_class(producer, CLASS_ELEMENTWISE | CLASS_VIEW);
    }
    return has_larger;
}

static void offer(struct matcher *m, const struct goal *goal, struct candidate candidate,
                  struct candidates *list)
{
    const struct group *groups = m->grouping->groups;
    struct op *op = candidate.op;

    if (!op || op->is_matched)
        return;
    m->steps++;
    if (list->awaited &&
        is_within(&m->distances.downstream[op->id], &list->awaited->opening, list->reach))
        list->awaited = NULL;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].op == op)
            return;
    if (!kind_set_has(&goal->node->opening, op->kind)) {
        match_miss(m, (struct miss){CHECK_KIND, op, goal->node});
    } else if (goal->index == goal->node->max) {
        match_miss(m, (struct miss){CHECK_COUNT, op, goal->node});
    } else if (candidate.value && is_left_to_larger_input(m, op)) {
        match_miss(m, (struct miss){CHECK_BROADCAST, op});
    } else {
        size_t place = list->count;

        for (; place && groups[list->items[place - 1].op->id].rank > groups[op->id].rank; place--)
            list->items[place] = list->items[place - 1];
        list->items[place] = candidate;
        list->count += list->count < MAX_CANDIDATES;
    }
}

static void offer_readers(struct matcher *m, const struct goal *goal, struct tensor *value,
                          struct candidates *list)
{
    FOR_EACH_READER (reader, value) {
        if (m->steps > MAX_MATCH_STEPS / 2)
            return;
        offer(m, goal, (struct candidate){reader->op, value}, list);
    }
}

/* A repetition that nothing feeds grows towards the inputs too. */
static void find_candidates(struct matcher *m, const struct goal *goal, struct candidates *list)
{
    list->count = 0;
    list->awaited = NULL;
    if (looks_ahead(m))
        await_stage(goal, list);
    offer_readers(m, goal, m->value, list);
    for (size_t i = m->count; !m->follows_paths && i-- > 0;) {
        const struct op *op = m->ops[i];

        for (size_t slot = 0; slot < op->output_count; slot++)
            if (op->outputs[slot] != m->value)
                offer_readers(m, goal, op->outputs[slot], list);
        for (size_t slot = 0; goal->op && slot < op->input_count; slot++)
            offer(m, goal, (struct candidate){op->inputs[slot]->producer}, list);
    }
    m->saw_branch |= list->count > 1;
}

/* Two paths that reach one op would continue in the same way, so only the first is followed. */
static bool is_new_path(struct matcher *m, const struct node *node, const struct op *op)
{
    struct visit_mark *mark = &m->visit_marks[op->id], before = *mark;

    *mark = (struct visit_mark){node, m->attempt};
    return before.node != node || before.attempt != m->attempt;
}

static bool repeat_once_more(struct matcher *m, const struct goal *goal)
{
    struct tensor *value = m->value;
    bool matched = false, was_reached = false;
    struct goal again = {end_repetition,           goal->next, goal->node,
                         .index = goal->index + 1, goal->op,   &was_reached};
    struct candidates list;

    find_candidates(m, goal, &list);
    if (list.count && list.awaited)
        return match_miss(m, (struct miss){CHECK_REACH, list.items[0].op, list.awaited});
    for (size_t i = 0; i < list.count && !matched && (m->follows_paths || !was_reached); i++) {
        if (m->follows_paths && !is_new_path(m, goal->node, list.items[i].op))
            continue;
        m->value = list.items[i].value;
        matched = enter(m, goal->node->children.items[0], list.items[i].op, &again);
    }
    m->value = value;
    return matched;
}

/* After `index` repetitions: one more if it can, and else the next goal. */
static bool repeat(struct matcher *m, const struct goal *goal)
{
    const struct node *node = goal->node;

    if (node->max > 1 ? repeat_once_more(m, goal)
                      : !goal->index && enter_readers(m, node->children.items[0], goal->next))
        return true;
    return goal->index >= node->min && match_next(m, goal->next);
}

/* Repetitions first take every op that they can, the earliest first, and back off. If that finds
 * nothing, they try each single path. Both take time that is polynomial in the size of the match.
 */
bool match_starting_at(struct matcher *m, struct op *op)
{
    begin_attempt(m);
    bool matched = enter(m, m->rule->pattern, op, NULL);

    m->follows_paths = true;
    matched = matched || (m->saw_branch && enter(m, m->rule->pattern, op, NULL));
    end_attempt(m);
    return matched;
}
