#include "archive/source.h"

#include <string.h>

#include "archive/recovery.h"
#include "base/tensor_desc.h"
#include "base/util.h"

static const char *const fpmath_names[] = {[RVG_FPMATH_STRICT] = "strict",
                                           [RVG_FPMATH_BF16] = "bf16",
                                           [RVG_FPMATH_F16] = "f16",
                                           [RVG_FPMATH_TF32] = "tf32",
                                           [RVG_FPMATH_ANY] = "any"};

static const char *const truth_names[] = {"false", "true"};
static const char *const accumulation_names[] = {
    [RVG_ACCUMULATE_F32] = "f32", [RVG_ACCUMULATE_F16] = "f16"};

/* An option that a file lacks has its first value, so later releases can add some. */
enum {
    OPTION_FPMATH,
    OPTION_SPARES,
    OPTION_ACCUMULATION,
    OPTION_NO_WINOGRAD,
    OPTION_TILE,
    OPTION_COUNT
};
static const char *const option_names[] = {"fpmath", "fpmath_spares_integer_weights",
                                           "accumulation", "no_winograd", "tile"};
static const struct {
    const char *const *names;
    size_t count;
} option_values[] = {{fpmath_names, COUNT_OF(fpmath_names)},
                     {truth_names, COUNT_OF(truth_names)},
                     {accumulation_names, COUNT_OF(accumulation_names)},
                     {truth_names, COUNT_OF(truth_names)}};

static const char *const attr_type_names[] = {[RVG_ATTR_INT] = "int",
                                              [RVG_ATTR_FLOAT] = "float",
                                              [RVG_ATTR_STRING] = "string",
                                              [RVG_ATTR_INTS] = "ints",
                                              [RVG_ATTR_FLOATS] = "floats"};

/* Tensors are numbered as they appear: inputs, constants, and then the outputs of each op. */
struct writer {
    struct encoder *e;
    rvg_id *numbers; /* by id */
    rvg_id next;
};

static void put_tensor(struct writer *w, const struct tensor *tensor)
{
    w->numbers[tensor->id] = w->next++;
    put_text(w->e, tensor->name);
    put_desc(w->e, &tensor->desc);
}

static void put_attr(struct encoder *e, const rvg_attr *attr)
{
    put_text(e, attr->name);
    put_text(e, attr_type_names[attr->type]);
    switch (attr->type) {
    case RVG_ATTR_INT: put_signed(e, attr->value.integer); return;
    case RVG_ATTR_FLOAT: put_float(e, attr->value.real); return;
    case RVG_ATTR_STRING: put_text(e, attr->value.string); return;
    default: put_number(e, attr->count);
    }
    for (size_t i = 0; i < attr->count; i++)
        if (attr->type == RVG_ATTR_INTS)
            put_signed(e, attr->value.integers[i]);
        else
            put_float(e, attr->value.reals[i]);
}

static void put_op(struct writer *w, const struct op *op)
{
    put_text(w->e, op_kind_name(op));
    put_text(w->e, op->name);
    put_number(w->e, op->input_count);
    for (size_t i = 0; i < op->input_count; i++)
        put_number(w->e, w->numbers[op->inputs[i]->id]);
    put_number(w->e, op->output_count);
    for (size_t i = 0; i < op->output_count; i++)
        put_tensor(w, op->outputs[i]);
    put_number(w->e, op->attr_count);
    for (size_t i = 0; i < op->attr_count; i++)
        put_attr(w->e, &op->attrs[i]);
}

static bool has_tile(const struct lowering_request *request, size_t partition)
{
    return request->tiles && request->tiles[partition][0];
}

/* "tile" comes once for each partition that has one, and has three numbers as its value. */
void source_write_options(struct encoder *e, const struct lowering_request *request)
{
    const struct arithmetic *given =
        request->arithmetic ? request->arithmetic : &request->context->arithmetic;
    size_t values[OPTION_COUNT] = {given->fpmath, given->spares_integer_weights,
                                   given->accumulation, given->no_winograd};
    size_t count = COUNT_OF(option_values);

    for (size_t i = 0; i < request->partition_count; i++)
        count += has_tile(request, i);
    put_number(e, count);
    for (size_t option = 0; option < COUNT_OF(option_values); option++) {
        put_text(e, option_names[option]);
        put_text(e, option_values[option].names[values[option]]);
    }
    for (size_t i = 0; i < request->partition_count; i++)
        if (has_tile(request, i)) {
            put_text(e, option_names[OPTION_TILE]);
            put_number(e, i);
            put_number(e, request->tiles[i][0]);
            put_number(e, request->tiles[i][1]);
        }
}

rvg_status source_write(struct arena *arena, const struct lowering_request *request,
                        const char *const *patterns, struct source_draft *draft)
{
    const rvg_graph *graph = request->graph;
    struct writer w = {&draft->rest};

    *draft = (struct source_draft){{arena}};
    RVG_TRY(NEW(arena, w.numbers, graph->tensors.count));
    FOR_EACH (struct tensor *const, input, graph->inputs)
        w.numbers[(*input)->id] = w.next++;
    FOR_EACH (struct tensor *const, tensor, graph->tensors)
        if ((*tensor)->data && (*tensor)->readers) {
            RVG_TRY(PUSH(arena, draft->constants, (*tensor)->data));
            put_tensor(&w, *tensor);
        }
    source_write_options(w.e, request);
    put_number(w.e, request->first_partition);
    put_number(w.e, request->partition_count);
    for (size_t i = 0; i < request->partition_count; i++) {
        put_text(w.e, patterns[i]);
        put_number(w.e, request->partitions[i].count);
        FOR_EACH (const rvg_id, id, request->partitions[i])
            put_op(&w, graph->ops.items[*id]);
    }
    FOR_EACH (struct op *const, end, graph->ends)
        put_number(w.e, w.numbers[(*end)->inputs[0]->id]);
    return w.e->status;
}

static rvg_status read_constant(struct decoder *d, const rvg_archive *archive, size_t number,
                                rvg_graph *graph)
{
    const char *name = get_text(d);
    rvg_tensor_desc desc = get_desc(d);
    rvg_data *data;
    rvg_id id;

    RVG_TRY(d->status);
    RVG_TRY_AT(recover_constant(archive, &d->arena->allocator, number, &data), "constant '%s'",
               name);
    rvg_status status = rvg_graph_add_constant(graph, name, &desc, data, &id);

    rvg_data_release(data);
    return status;
}

static rvg_status read_constants(struct decoder *d, const rvg_archive *archive, rvg_graph *graph)
{
    size_t count = get_count(d), *numbers;

    RVG_TRY(NEW(d->arena, numbers, count));
    for (size_t i = 0; i < count; i++)
        numbers[i] = get_below(d, archive->constants.count, "a constant");
    for (size_t i = 0; i < count; i++)
        RVG_TRY(read_constant(d, archive, numbers[i], graph));
    return d->status;
}

/* The options come before the partitions that they name. */
struct tile_options {
    struct tile_option {
        size_t partition;
        int64_t extents[2];
    } *items;
    size_t count, capacity;
};

static rvg_status read_tile(struct decoder *d, struct tile_options *tiles)
{
    struct tile_option tile = {get_below(d, RVG_NO_ID, "a partition")};

    for (size_t i = 0; i < COUNT_OF(tile.extents); i++)
        tile.extents[i] = get_below(d, MAX_TILE_EXTENT + 1, "the extent of a tile");
    RVG_TRY(d->status);
    return PUSH(d->arena, *tiles, tile);
}

static rvg_status read_options(struct decoder *d, struct arithmetic *arithmetic,
                               struct tile_options *tiles)
{
    size_t values[OPTION_COUNT] = {0};

    for (size_t left = get_count(d); left; left--) {
        size_t option = get_choice(d, option_names, OPTION_COUNT, "an option");

        if (option == OPTION_TILE)
            RVG_TRY(read_tile(d, tiles));
        else
            values[option] = get_choice(d, option_values[option].names, option_values[option].count,
                                        "a value of its option");
    }
    *arithmetic = (struct arithmetic){values[OPTION_FPMATH], values[OPTION_SPARES],
                                      values[OPTION_ACCUMULATION], values[OPTION_NO_WINOGRAD]};
    return d->status;
}

static rvg_status assign_tiles(struct source *source, const struct tile_options *options)
{
    int64_t(*tiles)[2];

    RVG_TRY(NEW(&source->arena, tiles, source->partition_count));
    FOR_EACH (const struct tile_option, option, *options) {
        if (option->partition >= source->partition_count)
            return RVG_FAIL(RVG_INVALID, "a tile is for partition %zu, which does not exist",
                            option->partition);
        memcpy(tiles[option->partition], option->extents, sizeof option->extents);
    }
    source->tiles = (const int64_t(*)[2])tiles;
    return RVG_OK;
}

static rvg_status read_list(struct decoder *d, rvg_attr *attr)
{
    int64_t *integers;
    float *reals;

    attr->count = get_count(d);
    if (attr->type == RVG_ATTR_INTS) {
        RVG_TRY(NEW(d->arena, integers, attr->count));
        for (size_t i = 0; i < attr->count; i++)
            integers[i] = get_signed(d);
        attr->value.integers = integers;
    } else {
        RVG_TRY(NEW(d->arena, reals, attr->count));
        for (size_t i = 0; i < attr->count; i++)
            reals[i] = get_float(d);
        attr->value.reals = reals;
    }
    return d->status;
}

static rvg_status read_attr(struct decoder *d, rvg_attr *attr)
{
    *attr = (rvg_attr){get_text(d), .count = 1};
    attr->type = get_choice(d, attr_type_names, COUNT_OF(attr_type_names), "a type of attribute");
    switch (attr->type) {
    case RVG_ATTR_INT: attr->value.integer = get_signed(d); break;
    case RVG_ATTR_FLOAT: attr->value.real = get_float(d); break;
    case RVG_ATTR_STRING: attr->value.string = get_text(d); break;
    default: return read_list(d, attr);
    }
    return d->status;
}

static rvg_status read_operands(struct decoder *d, rvg_op_desc *op)
{
    rvg_id *inputs;
    rvg_tensor_desc *descs;
    const char **names;

    op->input_count = get_count(d);
    RVG_TRY(NEW(d->arena, inputs, op->input_count));
    for (size_t i = 0; i < op->input_count; i++)
        inputs[i] = get_below(d, RVG_NO_ID, "a tensor");
    op->output_count = get_count(d);
    RVG_TRY(d->status);
    if (!op->output_count)
        return RVG_FAIL(RVG_INVALID, "an op has no output");
    RVG_TRY(NEW(d->arena, names, op->output_count));
    RVG_TRY(NEW(d->arena, descs, op->output_count));
    for (size_t i = 0; i < op->output_count; i++) {
        names[i] = get_text(d);
        descs[i] = desc_without_open_dims(get_desc(d));
    }
    op->inputs = inputs;
    op->output_names = names;
    op->output_descs = descs;
    return d->status;
}

static rvg_status read_op(struct decoder *d, rvg_graph *graph)
{
    rvg_attr attrs[MAX_OP_ATTRS];
    rvg_op_desc op = {get_text(d), .attrs = attrs};

    op.name = get_text(d);
    RVG_TRY(read_operands(d, &op));
    op.attr_count = get_below(d, MAX_OP_ATTRS + 1, "the number of attributes");
    for (size_t i = 0; i < op.attr_count; i++)
        RVG_TRY(read_attr(d, &attrs[i]));
    RVG_TRY(d->status);
    return rvg_graph_add_op(graph, &op, NULL);
}

/* An op reads only earlier tensors, so whatever the file says, the partitions are in order. */
static rvg_status read_partition(struct decoder *d, rvg_graph *graph, rvg_ids *ops)
{
    size_t count = get_count(d);
    rvg_id *ids;

    RVG_TRY(d->status);
    if (!count)
        return RVG_FAIL(RVG_INVALID, "a partition is empty");
    RVG_TRY(NEW(d->arena, ids, count));
    for (size_t i = 0; i < count; i++) {
        ids[i] = rvg_graph_op_count(graph);
        RVG_TRY(read_op(d, graph));
    }
    *ops = (rvg_ids){ids, count};
    return RVG_OK;
}

static rvg_status read_partitions(struct decoder *d, struct source *source)
{
    source->first_partition = get_below(d, RVG_NO_ID, "the first partition");
    source->partition_count = get_count(d);
    RVG_TRY(NEW(d->arena, source->partitions, source->partition_count));
    RVG_TRY(NEW(d->arena, source->patterns, source->partition_count));
    for (size_t i = 0; i < source->partition_count; i++) {
        source->patterns[i] = get_text(d);
        RVG_TRY(read_partition(d, source->graph, &source->partitions[i]));
    }
    return d->status;
}

rvg_status source_read(const rvg_archive *archive, size_t entry, const rvg_allocator *allocator,
                       struct source *source)
{
    const rvg_archive_entry *ports = &archive->info.entries[entry];
    struct decoder d = {&source->arena, archive->sections[entry].source};
    struct tile_options tiles = {0};
    rvg_id id;

    *source = (struct source){arena_make(allocator)};
    if (!d.rest.count)
        return RVG_FAIL(RVG_UNSUPPORTED, "it is a cache folder's file, which keeps no graph");
    RVG_TRY(rvg_graph_create(allocator, &source->graph));
    RVG_TRY(dims_copy(&source->graph->dims, ports->dims));
    for (size_t i = 0; i < ports->input_count; i++)
        RVG_TRY(
            rvg_graph_add_input(source->graph, ports->inputs[i].name, &ports->inputs[i].desc, &id));
    RVG_TRY(read_constants(&d, archive, source->graph));
    RVG_TRY(read_options(&d, &source->arithmetic, &tiles));
    RVG_TRY(read_partitions(&d, source));
    RVG_TRY(assign_tiles(source, &tiles));
    for (size_t i = 0; i < ports->output_count; i++) {
        id = get_below(&d, RVG_NO_ID, "a tensor");
        RVG_TRY(d.status);
        RVG_TRY(rvg_graph_add_output(source->graph, ports->outputs[i].name, id));
    }
    for (size_t i = 0; i < ports->state_count; i++) /* an input's id is its position */
        RVG_TRY(
            rvg_graph_add_state(source->graph, ports->states[i].output, ports->states[i].input));
    return decoder_finish(&d);
}

void source_release(struct source *source)
{
    rvg_graph_destroy(source->graph);
    arena_free(&source->arena);
}
