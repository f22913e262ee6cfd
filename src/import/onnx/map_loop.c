/* Loop and Scan. */
#include "import/onnx/loop.h"
#include "import/onnx/mappings.h"

enum { TRIP_COUNT, FIRST_CONDITION, FIRST_STATE };

static bool is_true(const struct value *value)
{
    return value && onnx_is_scalar_constant(value) && onnx_load(value, 0).integer;
}

/* Exporters write a counted loop with a body that passes its condition on, or gives a constant. */
static bool never_stops(const struct loop *loop)
{
    const struct scheduled_graph *body = loop->body;

    if (body->input_count <= FIRST_CONDITION || !body->output_count)
        return false;
    const struct symbol *symbol = body->outputs[0];

    while (symbol && symbol->producer && symbol->producer->graph == body && !symbol->data) {
        const struct scheduled_node *producer = symbol->producer;
        bool passes_on =
            producer->row->map == onnx_map_identity || producer->row->map == onnx_map_cast;

        symbol = passes_on && producer->input_count ? producer->inputs[0] : NULL;
    }
    for (size_t i = 0; i < body->input_count; i++)
        if (symbol == body->inputs[i])
            return i == FIRST_CONDITION;
    const struct value *value = symbol ? loop->node->import->values[symbol->index] : NULL;

    return is_true(value) && onnx_load(value, 0).integer == 1;
}

static void read_trip_count(struct loop *loop, struct value *count)
{
    struct node *node = loop->node;

    loop->turns = UNBOUNDED;
    if (!count || !onnx_require(node, count->desc.dtype == RVG_S64, "its trip count must be int64"))
        return;
    count = onnx_reshape(node, count, (struct ints){0});
    if (!count->data && !count->sizes) {
        loop->limit = count;
        return;
    }
    struct number given = onnx_load(count, 0);

    if (given.is_open)
        loop->turns = onnx_derive(node, RVG_DIM_MAX, given.integer, 0);
    else if (given.integer < UNBOUNDED)
        loop->turns = given.integer > 0 ? given.integer : 0;
}

static void give_outputs(struct loop *loop)
{
    struct node *node = loop->node;

    for (size_t i = 0; i < node->output_count && node->status == RVG_OK; i++)
        onnx_give(node, i < loop->states.count ? loop->states.items[i]
                                               : loop->results[i - loop->states.count]);
}

/* As in ONNX Runtime, the body's condition counts also where the node has no first one. */
void onnx_map_loop(struct node *node)
{
    onnx_accept_open(node);
    struct loop loop = {node, node->source->subgraphs, true};
    struct value *first = onnx_optional(node, FIRST_CONDITION);

    onnx_attribute(node, "body");
    read_trip_count(&loop, onnx_optional(node, TRIP_COUNT));
    first =
        first ? onnx_condition(node, first) : onnx_cast(node, onnx_dim_value(node, 1), RVG_BOOLEAN);
    loop.condition = is_true(first) && never_stops(&loop) ? NULL : first;
    onnx_require(node, loop.condition || loop.limit || loop.turns != UNBOUNDED, "it never ends");
    for (size_t i = FIRST_STATE; i < node->input_count; i++)
        onnx_append(node, &loop.states, onnx_operand(node, i));
    onnx_run_loop(&loop);
    give_outputs(&loop);
}

static int64_t entry(struct node *node, const char *list, size_t index)
{
    struct ints items = onnx_ints(node, list);

    return index < items.count ? items.items[index] : 0;
}

static void read_sequence(struct loop *loop, struct value *x)
{
    struct node *node = loop->node;
    size_t index = loop->sequences.count;

    x = onnx_move_to_front(node, x,
                           onnx_axis(node, entry(node, "scan_input_axes", index), x->desc.rank));
    if (!onnx_has_dims(node, x))
        return;
    loop->turns = index ? loop->turns : x->desc.dims[0];
    onnx_equate(node, loop->turns, x->desc.dims[0], "the lengths of its sequences");
    onnx_append(node, &loop->sequences,
                entry(node, "scan_input_directions", index) ? onnx_reversed(node, x, 0) : x);
}

static struct value *arranged_result(struct node *node, struct value *y, size_t index)
{
    int axis = onnx_axis(node, entry(node, "scan_output_axes", index), y->desc.rank);

    return onnx_move_from_front(
        node, entry(node, "scan_output_directions", index) ? onnx_reversed(node, y, 0) : y, axis);
}

void onnx_map_scan(struct node *node)
{
    onnx_accept_open(node);
    struct loop loop = {node, node->source->subgraphs};
    uint64_t sequences = onnx_int(node, "num_scan_inputs", 0);

    onnx_attribute(node, "body");
    onnx_attribute(node, "scan_output_axes");
    onnx_attribute(node, "scan_output_directions");
    onnx_supports(node, node->opset > 8, "the batched form of opset 8");
    onnx_require(node, sequences && sequences <= node->input_count,
                 "num_scan_inputs is out of range");
    for (size_t i = 0; i < node->input_count && node->status == RVG_OK; i++)
        if (i < node->input_count - sequences)
            onnx_append(node, &loop.states, onnx_input(node, i));
        else
            read_sequence(&loop, onnx_input(node, i));
    onnx_run_loop(&loop);
    for (size_t i = 0; node->status == RVG_OK && i < loop.result_count; i++)
        if (loop.results[i])
            loop.results[i] = arranged_result(node, loop.results[i], i);
    give_outputs(&loop);
}
