#include "cpu/generic/stream.h"

#include <string.h>

#include "base/dtype.h"
#include "base/runtime_size.h"
#include "base/util.h"
#include "cpu/generic/elements.h"
#include "cpu/generic/lanes.h"

/* Values live in slots of a pool on the stack, which fits in L1. A slot holds one block. */
enum { POOL_BYTES = 24 << 10, MOST_LANES = 512, MAX_SLOTS = POOL_BYTES / (CHUNK * 8) };

/* Where a value is: in a slot, or in one chunk of constants. */
struct place {
    const char *constant;
    int slot;
    enum expr_type type;
};

struct statement {
    struct lane_op op;
    struct place inputs[MAX_EXPR_INPUTS], result;
    enum expr_op fold;
    int port;
    int64_t offset;
};

enum stage { BEFORE_TAPS, IN_TAPS, AFTER_TAPS, STAGE_COUNT };

struct program {
    VEC(struct statement) stages[STAGE_COUNT];
    struct port *ports;
    int64_t lanes, slot_bytes; /* of a block */
    bool row_by_row;
};

/* A part of a row, or several whole rows. */
struct lane_block {
    const struct program *program;
    const struct stream_args *args;
    char *pool;
    int64_t row, column, rows, columns, tap;
};

static char *slot_of(const struct lane_block *block, struct place place)
{
    return block->pool + place.slot * block->program->slot_bytes;
}

static struct lanes lanes_of(const struct lane_block *block, struct place place)
{
    if (place.constant)
        return (struct lanes){place.constant, 0};
    return (struct lanes){slot_of(block, place), CHUNK * lane_bytes(place.type)};
}

/* Where a statement's port has the block, in bytes from its base. */
struct access {
    int64_t start, row_stride, column_stride;
};

static struct access access_of(const struct lane_block *block, const struct statement *statement)
{
    const struct port *port = &block->program->ports[statement->port];
    const struct port_binding *binding = &block->args->ports[statement->port];
    struct access access = {statement->offset, port->same_every_row ? 0 : binding->row_stride,
                            stream_column_stride(port, binding)};

    if (port->taps == TAPS_STEPPED)
        access.start += block->tap * binding->tap_stride;
    if (port->taps == TAPS_LISTED)
        access.start += binding->tap_offsets[block->tap];
    access.start += block->row * access.row_stride + block->column * access.column_stride;
    return access;
}

static void index_row(char *lanes, int64_t first, int64_t stride, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(lanes + 4 * i, &(int32_t){(int32_t)(first + i * stride)}, 4);
}

/* A row with a stride has one offset, and is loaded at once. */
static void load_row_at(const struct lane_block *block, const struct statement *statement,
                        int64_t row, const char *memory, int64_t stride)
{
    const char *offsets = slot_of(block, statement->inputs[0]);
    rvg_dtype offset_dtype = statement->inputs[0].type == TYPE_S64 ? RVG_S64 : RVG_S32;
    int64_t run = stride ? block->columns : 1, bytes = lane_bytes(statement->op.type);

    for (int64_t i = row * block->columns; i < (row + 1) * block->columns; i += run)
        elements_load(block->program->ports[statement->port].dtype,
                      slot_of(block, statement->result) + i * bytes,
                      memory + dtype_read_index(offset_dtype, offsets, i), stride, run);
}

/* A load, a store or a fold into a port, whose lanes are in the statement's `result`. */
static void transfer(const struct lane_block *block, const struct statement *statement)
{
    const struct port_binding *binding = &block->args->ports[statement->port];
    struct access access = access_of(block, statement);
    enum expr_type type = statement->op.type;
    rvg_dtype dtype = block->program->ports[statement->port].dtype;
    int64_t row_bytes = block->columns * lane_bytes(type), count = block->rows * block->columns;
    char *lanes = slot_of(block, statement->result);

    /* The rest of the last chunk is computed on too, and garbage could be slow subnormals. */
    if (statement->op.op <= EXPR_LOAD_AT && count % CHUNK)
        memset(lanes + count * lane_bytes(type), 0, (CHUNK - count % CHUNK) * lane_bytes(type));
    for (int64_t row = 0; row < block->rows; row++, lanes += row_bytes) {
        int64_t at = access.start + row * access.row_stride;

        if (block->program->ports[statement->port].is_index)
            index_row(lanes, binding->first_index + at, access.column_stride, block->columns);
        else if (statement->op.op == EXPR_LOAD)
            elements_load(dtype, lanes, (char *)binding->base + at, access.column_stride,
                          block->columns);
        else if (statement->op.op == EXPR_LOAD_AT)
            load_row_at(block, statement, row, (char *)binding->base + at, access.column_stride);
        else if (statement->op.op == EXPR_STORE)
            elements_store(dtype, type, lanes, (char *)binding->base + at, access.column_stride,
                           block->columns);
        else
            lanes_fold(statement->fold, lanes, block->columns,
                       (float *)((char *)binding->base + at), access.column_stride != 0);
    }
}

static void look_up(const struct lane_block *block, const struct statement *statement)
{
    const uint8_t *table = block->args->ports[statement->port].base;
    int64_t count = round_up(block->rows * block->columns, CHUNK);
    uint8_t bytes[MOST_LANES];

    elements_store(statement->offset, statement->inputs[0].type,
                   slot_of(block, statement->inputs[0]), (char *)bytes, 1, count);
    for (int64_t i = 0; i < count; i++)
        bytes[i] = table[bytes[i]];
    elements_load(block->program->ports[statement->port].dtype, slot_of(block, statement->result),
                  (char *)bytes, 1, count);
}

static void run_stage(const struct lane_block *block, enum stage stage)
{
    int64_t chunks = divide_up(block->rows * block->columns, CHUNK);

    FOR_EACH (const struct statement, statement, block->program->stages[stage]) {
        if (statement->port >= 0) {
            (statement->op.op == EXPR_LOOK_UP ? look_up : transfer)(block, statement);
            continue;
        }

        struct lanes inputs[] = {lanes_of(block, statement->inputs[0]),
                                 lanes_of(block, statement->inputs[1]),
                                 lanes_of(block, statement->inputs[2])};

        lanes_compute(statement->op, inputs, slot_of(block, statement->result), chunks);
    }
}

static void interpret(const void *stream_args, const void *data)
{
    _Alignas(RVG_ALIGNMENT) char pool[POOL_BYTES];
    const struct stream_args *args = stream_args;
    const struct program *program = data;
    struct lane_block block = {program, args, pool};
    int64_t rows_at_once = program->row_by_row ? 1 : max_of(1, program->lanes / args->columns);
    int64_t taps = program->stages[IN_TAPS].count ? args->taps : 0;

    for (block.row = 0; block.row < args->rows; block.row += rows_at_once) {
        block.rows = min_of(rows_at_once, args->rows - block.row);
        for (block.column = 0; block.column < args->columns; block.column += program->lanes) {
            block.columns = min_of(program->lanes, args->columns - block.column);
            run_stage(&block, BEFORE_TAPS);
            for (block.tap = 0; block.tap < taps; block.tap++)
                run_stage(&block, IN_TAPS);
            run_stage(&block, AFTER_TAPS);
        }
    }
}

struct compiler {
    const struct expr *expr;
    struct arena *arena; /* the program's */
    struct program *program;
    struct expr_usage *usage; /* its counts fall as uses are compiled */
    struct place *places;
    int holders[MAX_SLOTS]; /* how many live values share each slot */
    int slot_count, widest_lane;
};

static rvg_status take_slot(struct compiler *c, enum expr_type type, struct place *place)
{
    int slot = 0;

    while (slot < MAX_SLOTS && c->holders[slot])
        slot++;
    if (slot == MAX_SLOTS)
        return RVG_FAIL(RVG_UNSUPPORTED, "more than %d values are alive at once", MAX_SLOTS);
    c->holders[slot] = 1;
    c->slot_count = max_of(c->slot_count, slot + 1);
    c->widest_lane = max_of(c->widest_lane, lane_bytes(type));
    *place = (struct place){NULL, slot, type};
    return RVG_OK;
}

static void release(struct compiler *c, expr_id id)
{
    if (--c->usage[id].uses == 0 && !c->places[id].constant)
        c->holders[c->places[id].slot]--;
}

static rvg_status make_constant(struct compiler *c, enum expr_type type, const void *lane,
                                struct place *place)
{
    char *chunk;

    RVG_TRY(NEW(c->arena, chunk, CHUNK * lane_bytes(type)));
    elements_load(type == TYPE_S64 ? RVG_S64 : RVG_S32, chunk, lane, 0, CHUNK);
    *place = (struct place){chunk, 0, type};
    return RVG_OK;
}

static rvg_status add_arithmetic(struct compiler *c, enum stage stage, enum expr_op op,
                                 const struct place *inputs, struct place result)
{
    int last = expr_input_count(op) - 1;
    struct statement statement = {
        {op, result.type, inputs[last].type}, .result = result, .port = -1};

    for (int i = 0; i < MAX_EXPR_INPUTS; i++)
        statement.inputs[i] = inputs[min_of(i, last)];
    return PUSH(c->arena, c->program->stages[stage], statement);
}

/* Copies a constant into a new slot. */
static rvg_status spread(struct compiler *c, enum stage stage, struct place *place)
{
    struct place constant = *place;

    RVG_TRY(take_slot(c, constant.type, place));
    return add_arithmetic(c, stage, EXPR_BITCAST, &constant, *place);
}

static rvg_status add_transfer(struct compiler *c, enum stage stage, const struct expr_node *node,
                               struct place lanes)
{
    return PUSH(
        c->arena, c->program->stages[stage],
        (struct statement){
            {node->op, node->type}, .result = lanes, node->fold, node->port, node->immediate});
}

/* Loads and constants are compiled when they are first used. */
static rvg_status compile_leaf(struct compiler *c, enum stage stage, expr_id id)
{
    const struct expr_node *node = &c->expr->nodes.items[id];
    struct place *place = &c->places[id];
    int32_t narrow = (int32_t)node->immediate;

    if (place->type != TYPE_COUNT)
        return RVG_OK;
    if (node->op == EXPR_CONSTANT)
        return make_constant(c, node->type,
                             node->type == TYPE_S64 ? (const void *)&node->immediate : &narrow,
                             place);
    RVG_TRY(take_slot(c, node->type, place));
    return add_transfer(c, stage, node, *place);
}

static rvg_status compile_node(struct compiler *c, enum stage stage, expr_id id)
{
    const struct expr_node *node = &c->expr->nodes.items[id];
    struct place inputs[MAX_EXPR_INPUTS] = {0}, *result = &c->places[id];
    int count = expr_input_count(node->op);

    for (int i = 0; i < count; i++) {
        RVG_TRY(compile_leaf(c, stage, node->inputs[i]));
        inputs[i] = c->places[node->inputs[i]];
    }
    if (node->op == EXPR_FOLD_TAPS) {
        RVG_TRY(
            add_arithmetic(c, stage, node->fold, (struct place[]){*result, inputs[0]}, *result));
    } else if (node->op == EXPR_STORE || node->op == EXPR_FOLD_INTO) {
        if (inputs[0].constant)
            RVG_TRY(spread(c, stage, &inputs[0]));
        RVG_TRY(add_transfer(c, stage, node, inputs[0]));
    } else if (node->op == EXPR_LOOK_UP || node->op == EXPR_LOAD_AT) {
        if (inputs[0].constant)
            RVG_TRY(spread(c, stage, &inputs[0]));
        RVG_TRY(take_slot(c, node->type, result));
        RVG_TRY(PUSH(c->arena, c->program->stages[stage],
                     (struct statement){{node->op, node->type},
                                        {inputs[0]},
                                        *result,
                                        .port = node->port,
                                        node->immediate}));
    } else if (node->op == EXPR_BITCAST) {
        *result = (struct place){inputs[0].constant, inputs[0].slot, node->type};
        c->holders[result->slot] += !result->constant;
    } else {
        RVG_TRY(take_slot(c, node->type, result));
        RVG_TRY(add_arithmetic(c, stage, node->op, inputs, *result));
    }

    /* What the taps read from outside their loop must outlive it. */
    for (int i = 0; i < count; i++)
        if (stage != IN_TAPS || c->usage[node->inputs[i]].variation & VARIES_BY_TAP)
            release(c, node->inputs[i]);
    return RVG_OK;
}

static enum stage stage_of(const struct compiler *c, expr_id id)
{
    const struct expr_node *node = &c->expr->nodes.items[id];
    uint32_t variation = c->usage[id].variation;

    if (variation & VARIES_BY_TAP || node->op == EXPR_FOLD_TAPS)
        return IN_TAPS;
    return variation & VARIES_AFTER_TAPS ? AFTER_TAPS : BEFORE_TAPS;
}

/* What a node in the loop over the taps needs done before that loop. */
static rvg_status prepare_for_taps(struct compiler *c, expr_id id)
{
    const struct expr_node *node = &c->expr->nodes.items[id];

    for (int i = 0; i < expr_input_count(node->op); i++)
        if (stage_of(c, node->inputs[i]) == BEFORE_TAPS)
            RVG_TRY(compile_leaf(c, BEFORE_TAPS, node->inputs[i]));
    if (node->op != EXPR_FOLD_TAPS)
        return RVG_OK;
    RVG_TRY(make_constant(c, TYPE_F32, &(float){expr_fold_identity(node->fold)}, &c->places[id]));
    return spread(c, BEFORE_TAPS, &c->places[id]);
}

static rvg_status compile_stage(struct compiler *c, enum stage stage)
{
    for (expr_id id = 0; id < (expr_id)c->expr->nodes.count; id++) {
        if (!c->usage[id].uses || expr_input_count(c->expr->nodes.items[id].op) == 0)
            continue;
        if (stage_of(c, id) == stage)
            RVG_TRY(compile_node(c, stage, id));
        else if (stage == BEFORE_TAPS && stage_of(c, id) == IN_TAPS)
            RVG_TRY(prepare_for_taps(c, id));
    }
    return RVG_OK;
}

static rvg_status compile(struct compiler *c, struct arena *scratch)
{
    const struct expr *e = c->expr;

    RVG_TRY(expr_analyse(e, scratch, &c->usage));
    RVG_TRY(NEW(scratch, c->places, e->nodes.count));
    RVG_TRY(NEW(c->arena, c->program, 1));
    RVG_TRY(ALLOCATED(c->program->ports = arena_copy(c->arena, e->ports.items, e->ports.count,
                                                     sizeof *e->ports.items)));
    for (size_t id = 0; id < e->nodes.count; id++)
        c->places[id].type = TYPE_COUNT;
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        RVG_TRY(compile_stage(c, stage));
    c->program->lanes =
        min_of(MOST_LANES, POOL_BYTES / (c->slot_count * c->widest_lane) / CHUNK * CHUNK);
    c->program->slot_bytes = c->program->lanes * c->widest_lane;
    return RVG_OK;
}

AT_LOAD rvg_status generic_stream_create(struct kernel_set *set, const struct stream_desc *desc,
                                         struct kernel *kernel)
{
    struct arena scratch = arena_make(&set->arena->allocator);
    struct compiler c = {desc->expr, set->arena, .slot_count = 1, .widest_lane = 4};
    rvg_status status = compile(&c, &scratch);

    arena_free(&scratch);
    if (status == RVG_OK)
        c.program->row_by_row = desc->order == ROW_BY_ROW;
    *kernel = (struct kernel){interpret, c.program};
    return status;
}
