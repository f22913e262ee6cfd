/* A loop becomes a scan, whose size does not depend on its turns. A short one that cannot, as when
 * its shapes change from turn to turn, is unrolled. */
#include "import/onnx/loop.h"

#include <string.h>

#include "import/onnx/sequence.h"

enum { MAX_UNROLLED_TURNS = 1 << 10, MAX_UNROLLED_NODES = 1 << 16 };
enum { MAX_RESERVED_TURNS = 1 << 20 }; /* a higher limit only stands for "until the condition" */
enum { COUNTER, CONDITION };

static bool wants_result(const struct loop *loop, size_t result)
{
    return onnx_wants(loop->node, loop->states.count + result);
}

/* A body may declare its counter and its condition as vectors. */
static struct value *as_declared(const struct loop *loop, size_t input, struct value *scalar)
{
    rvg_tensor_desc declared;
    bool is_vector = loop->node->status == RVG_OK && input < loop->body->proto->n_input &&
                     onnx_describe_input(loop->body->proto->input[input], &declared) == RVG_OK &&
                     declared.rank == 1;

    return is_vector ? onnx_reshape(loop->node, scalar, INTS(1)) : scalar;
}

/* Imports one turn. It moves the states and the condition on, and gives the turn's results. */
static struct value **take_turn(struct loop *loop, struct value *counter, value_list rows)
{
    struct node *node = loop->node;
    value_list inputs = {0};

    if (loop->has_controls) {
        struct value *is_running = onnx_cast(node, onnx_dim_value(node, 1), RVG_BOOLEAN);

        onnx_append(node, &inputs, as_declared(loop, COUNTER, counter));
        onnx_append(node, &inputs, as_declared(loop, CONDITION, is_running));
    }
    FOR_EACH (struct value *, state, loop->states)
        onnx_append(node, &inputs, *state);
    FOR_EACH (struct value *, row, rows)
        onnx_append(node, &inputs, *row);
    struct value **outputs = onnx_import_subgraph(node, loop->body, inputs);

    if (!outputs)
        return NULL;
    if (loop->condition)
        loop->condition = onnx_condition(node, outputs[0]);
    outputs += loop->has_controls;
    FOR_EACH (struct value *, state, loop->states)
        *state = *outputs++;
    return outputs;
}

/* Unrolling */

/* As in ONNX Runtime, it has the shape that the body declares, with 0 for what that leaves open. */
static struct value *empty_result(const struct loop *loop, size_t result)
{
    const Onnx__GraphProto *body = loop->body->proto;
    rvg_tensor_desc row = {0}, empty = {.rank = 1};

    onnx_check(loop->node, onnx_describe_input(
                               body->output[body->n_output - loop->result_count + result], &row));
    for (int axis = 0; axis < row.rank && empty.rank < RVG_MAX_RANK; axis++)
        empty.dims[empty.rank++] = row.dims[axis] == RVG_UNKNOWN ? 0 : row.dims[axis];
    return onnx_constant(loop->node, row.dtype, DIMS(empty));
}

static bool goes_on(const struct loop *loop, int64_t turn)
{
    struct node *node = loop->node;
    const struct import *import = node->import;

    if (turn == loop->turns || node->status != RVG_OK ||
        (loop->condition && loop->condition->data && !onnx_load(loop->condition, 0).integer))
        return false;
    onnx_supports(node,
                  !rvg_dim_is_open(loop->turns) && !loop->limit &&
                      (!loop->condition || loop->condition->data),
                  "a loop that must be unrolled, but whose turns are not known,");
    onnx_supports(node, turn < MAX_UNROLLED_TURNS, "unrolling more than 1,024 turns");
    return onnx_supports(node,
                         import->node_count < 2 * import->model->node_count + MAX_UNROLLED_NODES,
                         "unrolling more than 65,536 nodes");
}

static void unroll(struct loop *loop)
{
    struct node *node = loop->node;
    value_list *stacks = onnx_allocate(node, loop->result_count, sizeof *stacks);

    for (int64_t turn = 0; stacks && goes_on(loop, turn); turn++) {
        value_list rows = {0};

        FOR_EACH (struct value *, sequence, loop->sequences)
            onnx_append(node, &rows, onnx_row(node, *sequence, turn));
        struct value **results = take_turn(loop, onnx_dim_value(node, turn), rows);

        for (size_t i = 0; results && i < loop->result_count; i++)
            onnx_append(node, &stacks[i], results[i]);
    }
    for (size_t i = 0; stacks && node->status == RVG_OK && i < loop->result_count; i++)
        if (wants_result(loop, i))
            loop->results[i] =
                stacks[i].count ? onnx_stack(node, stacks[i], 0) : empty_result(loop, i);
}

/* Scanning. The scan's states are the condition and the counter, if they are needed, and then the
 * loop's tensors. A state that is a sequence must begin empty, and grow by one tensor in each turn:
 * the scan stacks those after its results. */

struct loop_scan {
    struct loop *loop;
    struct scan scan;
    bool counts;
    struct value **sequences; /* for each state that is one: what the body is given */
};

static bool stacks_anything(const struct loop *loop)
{
    bool stacks = false;

    for (size_t i = 0; i < loop->result_count; i++)
        stacks |= wants_result(loop, i);
    FOR_EACH (struct value *const, state, loop->states)
        stacks |= (*state)->sequence != NULL;
    return stacks;
}

static void list_controls(struct loop_scan *s, struct value *counter)
{
    const struct loop *loop = s->loop;
    struct node *node = loop->node;
    struct value *condition = loop->condition;

    if (loop->limit) {
        struct value *is_within = APPLY(node, "Less", counter, loop->limit);

        condition = condition ? APPLY(node, "And", condition, is_within) : is_within;
    }
    s->scan.tensors.count = 0;
    if (condition)
        onnx_append(node, &s->scan.tensors, condition);
    if (s->counts)
        onnx_append(node, &s->scan.tensors, counter);
}

static struct value *growing_sequence(struct node *node, const struct value *first)
{
    value_list *items = onnx_allocate(node, 1, sizeof *items);

    onnx_supports(node, !first->sequence->count && !first->sequence->rows,
                  "scanning a sequence that does not begin empty");
    return onnx_sequence(node, (struct sequence){items, .earlier_turns = first});
}

static struct value *appended_item(struct node *node, const struct value *given,
                                   const struct value *next)
{
    const struct sequence *grown = next->sequence;
    bool has_grown = grown && grown->items == given->sequence->items && grown->count == 1;

    onnx_supports(node, has_grown,
                  "scanning a sequence that does not grow by one tensor in each turn");
    return has_grown ? grown->items->items[0] : &node->nothing;
}

static void begin(struct loop_scan *s)
{
    struct loop *loop = s->loop;
    struct node *node = loop->node;

    list_controls(s, onnx_dim_value(node, 0));
    for (size_t i = 0; i < loop->states.count; i++)
        if (loop->states.items[i]->sequence)
            s->sequences[i] = growing_sequence(node, loop->states.items[i]);
        else
            onnx_append(node, &s->scan.tensors, loop->states.items[i]);
    s->scan.state_count = s->scan.tensors.count;
    FOR_EACH (struct value *, sequence, loop->sequences)
        onnx_append(node, &s->scan.tensors, *sequence);
    onnx_begin_scan(node, &s->scan);
}

static void add_body(struct loop_scan *s)
{
    struct loop *loop = s->loop;
    struct node *node = loop->node;
    struct value **next = s->scan.tensors.items + s->scan.is_conditional;
    struct value *counter = s->counts ? *next++ : onnx_dim_value(node, 0);

    for (size_t i = 0; i < loop->states.count; i++)
        loop->states.items[i] = s->sequences[i] ? s->sequences[i] : *next++;
    struct value **results = take_turn(loop, counter, (value_list){next, loop->sequences.count});

    list_controls(s, APPLY(node, "Add", counter, onnx_dim_value(node, 1)));
    for (size_t i = 0; i < loop->states.count; i++)
        if (!s->sequences[i])
            onnx_append(node, &s->scan.tensors, loop->states.items[i]);
    for (size_t i = 0; results && i < loop->result_count; i++)
        if (wants_result(loop, i))
            onnx_append(node, &s->scan.tensors, results[i]);
    for (size_t i = 0; i < loop->states.count; i++)
        if (s->sequences[i] && node->status == RVG_OK)
            onnx_append(node, &s->scan.tensors,
                        appended_item(node, s->sequences[i], loop->states.items[i]));
    onnx_end_scan(node, &s->scan);
}

static void take_outcome(struct loop_scan *s, int64_t most_turns)
{
    struct loop *loop = s->loop;
    struct node *node = loop->node;
    struct value **next = s->scan.tensors.items + s->scan.is_conditional;
    int64_t turns = s->scan.turns;

    if (s->scan.is_conditional && stacks_anything(loop)) {
        (*next)->name = node->source->name;
        turns = onnx_count_dim(node, *next, most_turns);
    }
    next += s->counts;
    for (size_t i = 0; i < loop->states.count; i++)
        if (!s->sequences[i])
            loop->states.items[i] = *next++;
    for (size_t i = 0; i < loop->result_count; i++)
        if (wants_result(loop, i))
            loop->results[i] = onnx_slice(node, *next++, 0, 0, turns);
    for (size_t i = 0; i < loop->states.count; i++)
        if (s->sequences[i])
            loop->states.items[i] = onnx_sequence(
                node, (struct sequence){.rows = onnx_slice(node, *next++, 0, 0, turns)});
}

/* Results need room for each turn. Where nothing bounds the turns closely, they are a computed
 * dimension like any other, and one turn more than its bound shows that it is passed. */
static int64_t turns_with_room(const struct loop *loop)
{
    const struct computed_bounds *chosen =
        find_computed_bounds(loop->node->import->relations->computed, loop->node->source->name);

    return 1 + (chosen ? chosen->bounds.high : RVG_USUAL_COMPUTED_BOUND);
}

static void scan(struct loop *loop)
{
    struct node *node = loop->node;
    bool is_conditional = loop->condition || loop->limit, stacks = stacks_anything(loop);
    int64_t room = is_conditional && stacks ? turns_with_room(loop) : INT64_MAX;
    int64_t most = onnx_bounds(node, loop->turns).high;
    bool lacks_bound = most > MAX_RESERVED_TURNS && most >= room;
    struct loop_scan s = {
        loop,
        {lacks_bound ? onnx_derive(node, RVG_DIM_MIN, loop->turns, room) : loop->turns,
         is_conditional}};

    s.counts = loop->has_controls && (loop->body->inputs[COUNTER]->used || loop->limit ||
                                      (is_conditional && stacks) || !loop->states.count);
    s.sequences = onnx_allocate(node, loop->states.count, sizeof *s.sequences);
    if (!s.sequences)
        return;
    begin(&s);
    if (node->status != RVG_OK || !s.scan.tensors.items)
        return;
    add_body(&s);
    if (node->status == RVG_OK)
        take_outcome(&s, lacks_bound ? RVG_UNKNOWN : loop->turns);
}

/* Whether its turns are known and few, or else may turn out so from a condition on constants. */
static bool may_unroll(const struct loop *loop)
{
    if (rvg_dim_is_open(loop->turns) || loop->limit)
        return false;
    return loop->condition ? loop->condition->data != NULL : loop->turns <= MAX_UNROLLED_TURNS;
}

/* A result that decides a shape is then folded. */
static bool prefers_unrolling(const struct loop *loop)
{
    if (!may_unroll(loop))
        return false;
    if (loop->turns <= 1 || (loop->condition && !onnx_load(loop->condition, 0).integer))
        return true;
    return loop->node->decides_shapes && !loop->condition;
}

void onnx_run_loop(struct loop *loop)
{
    struct node *node = loop->node;
    const struct scheduled_node *outer = node->import->scan;
    size_t controls = loop->has_controls, states = loop->states.count;

    onnx_require(node,
                 loop->body->input_count == 2 * controls + states + loop->sequences.count &&
                     loop->body->output_count >= controls + states &&
                     loop->body->output_count - controls >= node->output_count,
                 "its body's inputs and outputs do not match its own");
    /* The branch then declines, so that this loop can be the scan. */
    onnx_supports(node, !outer || strcmp(outer->row->name, "If") != 0 || loop->turns <= 1,
                  "a loop in a scanned branch");
    loop->result_count = loop->body->output_count - controls - states;
    if (!(loop->results = onnx_allocate(node, loop->result_count, sizeof *loop->results)))
        return;
    if (prefers_unrolling(loop) || !onnx_may_scan(node)) {
        unroll(loop);
        return;
    }
    bool has_other_way = may_unroll(loop);

    scan(loop);
    if (has_other_way)
        onnx_decline_scan(node);
}
