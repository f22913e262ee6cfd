/* Sequences and optionals. */
#include <inttypes.h>

#include "import/onnx/mappings.h"
#include "import/onnx/sequence.h"

enum { MAX_ITEMS = 1 << 12 };

struct value *onnx_sequence(struct node *node, struct sequence sequence)
{
    struct value *value = onnx_value(node, &node->nothing.desc, NULL);
    struct sequence *copy = onnx_allocate(node, 1, sizeof *copy);

    if (copy) {
        *copy = sequence;
        value->sequence = copy;
    }
    return value;
}

static struct value *sequence_of(struct node *node, value_list items)
{
    value_list *list = onnx_allocate(node, 1, sizeof *list);

    if (list)
        *list = items;
    return onnx_sequence(node, (struct sequence){list, items.count});
}

static bool is_short(struct node *node, int64_t count)
{
    return onnx_supports(node, count <= MAX_ITEMS,
                         "listing a sequence of open length, or of more than 4,096 tensors,");
}

static struct sequence read_appendable(struct node *node)
{
    const struct value *value = onnx_operand(node, 0);

    onnx_accept_open(node);
    if (!onnx_require(node, value->sequence, "'%s' must be a sequence", value->name))
        return (struct sequence){0};
    return *value->sequence;
}

static struct sequence read_sequence(struct node *node)
{
    struct sequence sequence = read_appendable(node);

    onnx_supports(node, !sequence.earlier_turns, "reading a sequence that a scan is making");
    return sequence;
}

static int64_t length_of(struct sequence sequence)
{
    return sequence.rows ? sequence.rows->desc.dims[0] : (int64_t)sequence.count;
}

static struct value *item_at(struct node *node, struct sequence sequence, int64_t index)
{
    if (sequence.rows)
        return onnx_row(node, sequence.rows, index);
    return sequence.items ? sequence.items->items[index] : &node->nothing;
}

static void append_items(struct node *node, value_list *list, struct sequence sequence,
                         int64_t first, int64_t end)
{
    for (int64_t i = first; is_short(node, end) && i < end; i++)
        onnx_append(node, list, item_at(node, sequence, i));
}

static value_list items_of(struct node *node, struct sequence sequence)
{
    value_list items = {0};

    append_items(node, &items, sequence, 0, length_of(sequence));
    return items;
}

/* From 0 to `last`. A negative position counts from the length. */
static int64_t read_position(struct node *node, size_t input, int64_t length, int64_t last)
{
    struct ints given = onnx_elements(node, onnx_optional(node, input));

    if (!given.given || !onnx_require(node, given.count == 1, "its position must be one integer"))
        return onnx_require(node, last >= 0, "the sequence is empty") ? last : 0;
    int64_t position = given.items[0] + (given.items[0] < 0 ? length : 0);

    onnx_require(node, position >= 0 && position <= last,
                 "position %" PRId64 " is outside a sequence of %" PRId64, given.items[0], length);
    return position;
}

void onnx_map_sequence_construct(struct node *node)
{
    onnx_accept_open(node);
    value_list items = {0};

    onnx_attribute(node, "dtype"); /* of SequenceEmpty */
    for (size_t i = 0; i < node->input_count; i++)
        onnx_append(node, &items, onnx_input(node, i));
    onnx_give(node, sequence_of(node, items));
}

/* A loop's appends share one list, and so take time in proportion to their number. */
static bool appends_in_place(struct node *node, struct sequence sequence)
{
    return sequence.items && sequence.items->count == sequence.count && !onnx_optional(node, 2);
}

void onnx_map_sequence_insert(struct node *node)
{
    struct sequence sequence = read_appendable(node);
    struct value *item = onnx_input(node, 1);
    int64_t length = length_of(sequence);
    value_list items = {0};

    if (!is_short(node, length))
        return;
    if (appends_in_place(node, sequence)) {
        onnx_append(node, sequence.items, item);
        sequence.count++;
        onnx_give(node, onnx_sequence(node, sequence));
        return;
    }
    int64_t position = read_position(node, 2, length, length);

    append_items(node, &items, read_sequence(node), 0, position);
    onnx_append(node, &items, item);
    append_items(node, &items, sequence, position, length);
    onnx_give(node, sequence_of(node, items));
}

void onnx_map_sequence_erase(struct node *node)
{
    struct sequence sequence = read_sequence(node);
    int64_t length = length_of(sequence);
    value_list items = {0};

    if (!is_short(node, length))
        return;
    int64_t position = read_position(node, 1, length, length - 1);

    append_items(node, &items, sequence, 0, position);
    append_items(node, &items, sequence, position + 1, length);
    onnx_give(node, sequence_of(node, items));
}

static struct value *rows_of(struct node *node, struct sequence sequence)
{
    if (sequence.rows || !onnx_require(node, sequence.count, "the sequence is empty"))
        return sequence.rows ? sequence.rows : &node->nothing;
    return onnx_stack(node, items_of(node, sequence), 0);
}

void onnx_map_sequence_at(struct node *node)
{
    struct sequence sequence = read_sequence(node);
    struct value *position = onnx_input(node, 1);
    int64_t length = length_of(sequence);

    if (!position->data || rvg_dim_is_open(length)) {
        position = onnx_reshape(node, position, (struct ints){0});
        onnx_give(node, onnx_gather(node, rows_of(node, sequence), position, 0));
        return;
    }
    int64_t index = read_position(node, 1, length, length - 1);

    if (node->status == RVG_OK)
        onnx_give(node, item_at(node, sequence, index));
}

void onnx_map_sequence_length(struct node *node)
{
    onnx_give(node, onnx_dim_value(node, length_of(read_sequence(node))));
}

/* The sizes of the parts of an axis: a list, or all of one size but for the last. */
static struct ints part_sizes(struct node *node, const struct value *split, int64_t dim)
{
    struct ints given = onnx_sizes(node, split);

    if (split->desc.rank || node->status != RVG_OK)
        return given;
    int64_t size = given.items[0];

    if (!onnx_require(node, size > 0, "its parts must have a positive size") ||
        !onnx_supports(node, !rvg_dim_is_open(size), "parts of one open size"))
        return (struct ints){0};
    int64_t count = onnx_count_steps(node, 0, dim, size);
    int64_t *sizes = is_short(node, count) ? onnx_allocate(node, count, sizeof *sizes) : NULL;

    for (int64_t i = 0; sizes && i < count; i++)
        sizes[i] = i + 1 < count ? size : onnx_derive(node, RVG_DIM_SUBTRACT, dim, i * size);
    return (struct ints){sizes, sizes ? count : 0};
}

static struct value *split_into(struct node *node, struct value *x, int axis, struct ints sizes)
{
    value_list items = {0};
    int64_t start = 0;

    for (size_t i = 0; i < sizes.count && onnx_check_size(node, sizes.items[i]); i++) {
        onnx_append(node, &items, onnx_slice(node, x, axis, start, sizes.items[i]));
        start = onnx_derive(node, RVG_DIM_ADD, start, sizes.items[i]);
    }
    onnx_equate(node, start, x->desc.dims[axis], "the sum of the sizes and the axis");
    return sequence_of(node, items);
}

void onnx_map_split_to_sequence(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *split = onnx_optional(node, 1);
    int axis = onnx_axis(node, onnx_int(node, "axis", 0), x->desc.rank);
    bool keeps_axis = onnx_int(node, "keepdims", 1);

    if (!onnx_has_dims(node, x))
        return;
    if (split) {
        onnx_give(node, split_into(node, x, axis, part_sizes(node, split, x->desc.dims[axis])));
        return;
    }
    if (keeps_axis) {
        value_list one = {&x, 1};

        x = onnx_stack(node, one, axis + 1);
    }
    onnx_give(node,
              onnx_sequence(node, (struct sequence){.rows = onnx_move_to_front(node, x, axis)}));
}

/* Rows end to end along an axis of their own. */
static struct value *join_rows(struct node *node, struct value *rows, int axis)
{
    rvg_tensor_desc joined = {.rank = rows->desc.rank - 1};

    for (int i = 0; i < joined.rank; i++)
        joined.dims[i] = rows->desc.dims[i + 1];
    joined.dims[axis] = onnx_derive(node, RVG_DIM_MULTIPLY, rows->desc.dims[0], joined.dims[axis]);
    return onnx_reshape(node, onnx_move_from_front(node, rows, axis), DIMS(joined));
}

void onnx_map_concat_from_sequence(struct node *node)
{
    struct sequence sequence = read_sequence(node);
    bool adds_axis = onnx_int(node, "new_axis", 0);

    onnx_require(node, onnx_attribute(node, "axis"), "it has no axis");
    if (!onnx_require(node, length_of(sequence), "the sequence is empty"))
        return;
    int rank = sequence.rows ? sequence.rows->desc.rank - 1 : item_at(node, sequence, 0)->desc.rank;
    int axis = onnx_axis(node, onnx_int(node, "axis", 0), rank + adds_axis);

    if (sequence.rows && onnx_has_dims(node, sequence.rows)) {
        onnx_give(node, (adds_axis ? onnx_move_from_front : join_rows)(node, sequence.rows, axis));
        return;
    }
    value_list items = items_of(node, sequence);
    struct op_call concat = {"Concat", items.items, items.count, RVG_ATTRS(RVG_INT("axis", axis))};

    onnx_give(node, adds_axis ? onnx_stack(node, items, axis) : onnx_apply(node, concat));
}

static bool has_element(const struct node *node)
{
    return node->input_count && node->inputs[0] && !node->inputs[0]->is_absent;
}

void onnx_map_optional(struct node *node)
{
    struct value *absent = onnx_value(node, &node->nothing.desc, NULL);

    onnx_attribute(node, "type");
    absent->is_absent = true;
    onnx_give(node, has_element(node) ? node->inputs[0] : absent);
}

void onnx_map_optional_has_element(struct node *node)
{
    struct value *answer = onnx_constant(node, RVG_BOOLEAN, (struct ints){0});

    if (answer->data)
        onnx_store(answer, 0, (struct number){has_element(node)});
    onnx_give(node, answer);
}

void onnx_map_optional_get_element(struct node *node)
{
    if (onnx_require(node, has_element(node), "the optional is empty"))
        onnx_give(node, node->inputs[0]);
}
