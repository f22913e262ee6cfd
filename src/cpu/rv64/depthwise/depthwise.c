/* The depthwise generator. A kernel loops over strips, output rows and tiles. A small window whose
 * rows are all there has its weights in registers for the whole strip; for any other, each tile
 * loops over the window's rows. */
#include "base/util.h"
#include "cpu/rv64/depthwise/generator.h"

enum { VECTOR_REGISTERS = 32, MAX_COLUMNS = 1024 };

_Static_assert(RVV_DEPTHWISE_REGISTERS == 2, "a group is one register or two");

/* Tiles */

static void emit_scheduled(struct depthwise_generator *g,
                           rvg_status (*schedule)(const struct tile_shape *,
                                                  struct tile_schedule *))
{
    asm_check(&g->as, schedule(&g->shape, &g->schedule));
    depthwise_emit_actions(g, g->schedule.actions.items, g->schedule.actions.count);
}

static void emit_resident_tile(struct depthwise_generator *g)
{
    for (int row = 0; row < g->desc->rows; row++) {
        g->inputs[row] = (struct cursor){asm_take_x(&g->as)};
        EMIT(&g->as, RV_LD, g->inputs[row].reg, (int64_t)row * OFFSET, g->offsets);
    }
    for (int row = 0; row < g->desc->rows; row++)
        EMIT(&g->as, RV_ADD, g->inputs[row].reg, g->inputs[row].reg, g->origin);
    emit_scheduled(g, schedule_resident);
}

static void emit_looping_tile(struct depthwise_generator *g)
{
    struct assembler *as = &g->as;
    struct label done = asm_label(as);
    int weight_offset = asm_take_argument(as, ARGUMENT(weight_offsets));
    int input_offset = asm_take_x(as), rows_left = asm_take_x(as);
    bool begins_with_bias = !depthwise_widens(g->facts);
    int constants = g->shape.groups - constant_groups(g->desc);

    if (begins_with_bias)
        depthwise_load_constants(g, constants);
    asm_move(as, input_offset, g->offsets);
    asm_move(as, rows_left, g->rows);
    emit_scheduled(g, schedule_beginning);
    asm_branch(as, RV_BEQ, rows_left, ZERO, done);

    struct label next_row = asm_label_here(as);

    g->inputs[0] = (struct cursor){asm_take_x(as)};
    g->weight = (struct cursor){asm_take_x(as)};
    EMIT(as, RV_LD, g->inputs[0].reg, 0, input_offset);
    EMIT(as, RV_LD, g->weight.reg, 0, weight_offset);
    EMIT(as, RV_ADDI, input_offset, input_offset, OFFSET);
    EMIT(as, RV_ADDI, weight_offset, weight_offset, OFFSET);
    EMIT(as, RV_ADD, g->inputs[0].reg, g->inputs[0].reg, g->origin);
    EMIT(as, RV_ADD, g->weight.reg, g->weight.reg, g->weights);
    emit_scheduled(g, schedule_window_row);
    count_down(g, rows_left, next_row);
    asm_bind(as, done);
    if (!begins_with_bias)
        depthwise_load_constants(g, constants);
    emit_scheduled(g, schedule_epilogue);
}

static void emit_tiles(struct depthwise_generator *g, int64_t count)
{
    const struct tile_shape *shape = &g->shape;
    const struct depthwise_desc *desc = g->desc;
    uint64_t free_registers = g->as.free;
    int counter = count > 1 ? asm_take_x(&g->as) : 0;

    if (count > 1)
        asm_load_immediate(&g->as, counter, count);
    struct label top = asm_label_here(&g->as);

    g->store.at = 0;
    g->row_end =
        desc->inputs + desc->padding - (shape->first + (count - 1) * shape->outputs) * desc->stride;
    depthwise_find_next_rows(g);
    (g->resident ? emit_resident_tile : emit_looping_tile)(g);
    if (count > 1 || shape->first + shape->outputs < desc->outputs) {
        seek(g, &g->store, shape->outputs * desc->output_pixel);
        asm_add_immediate(&g->as, g->origin, g->origin,
                          shape->outputs * desc->stride * desc->input_pixel);
    }
    if (count > 1)
        count_down(g, counter, top);
    g->as.free = free_registers;
}

/* How many tiles from this one on have the same code, since they read no padding. */
static int64_t tiles_alike(const struct tile_shape *shape)
{
    const struct depthwise_desc *desc = shape->desc;
    int64_t origin = shape->first * desc->stride - desc->padding;
    int64_t room = desc->inputs - 1 - origin - (desc->columns - 1) * desc->dilation;

    if (origin < 0 || room < 0)
        return 1;
    return max_of(min_of(room / desc->stride + 1, desc->outputs - shape->first) / shape->outputs,
                  1);
}

static void emit_row(struct depthwise_generator *g)
{
    const struct depthwise_desc *desc = g->desc;
    int64_t most = g->resident ? MAX_TILE : most_looping_outputs(desc, g->shape.groups);
    int64_t even = divide_up(desc->outputs, divide_up(desc->outputs, most));
    struct tile_shape *shape = &g->shape;

    shape->first = 0;
    asm_add_immediate(&g->as, g->origin, g->input, -desc->padding * desc->input_pixel);
    while (shape->first < desc->outputs && g->as.status == RVG_OK) {
        shape->outputs = min_of(even, desc->outputs - shape->first);
        int64_t count = tiles_alike(shape);

        emit_tiles(g, count);
        shape->first += count * shape->outputs;
    }
}

/* The loops around tiles */

static void load_resident_weights(struct depthwise_generator *g)
{
    g->weight = (struct cursor){asm_take_x(&g->as)};
    asm_move(&g->as, g->weight.reg, g->weights);
    depthwise_load_constants(g, 0);
    emit_scheduled(g, schedule_weights);
    asm_release(&g->as, g->weight.reg);
}

static void emit_strip(struct depthwise_generator *g)
{
    struct assembler *as = &g->as;
    int rows_left = asm_take_argument(as, ARGUMENT(output_rows)), row = asm_take_x(as);

    g->origin = asm_take_x(as);
    g->store.reg = asm_take_x(as);
    asm_move(as, row, g->output);
    if (g->resident)
        load_resident_weights(g);
    depthwise_fetch_next_strip(g);

    struct label top = asm_label_here(as);

    asm_move(as, g->store.reg, row);
    if (!g->resident)
        depthwise_touch_row_starts(g);
    emit_row(g);
    EMIT(as, RV_LD, g->origin, ARGUMENT(output_row_stride), A0);
    EMIT(as, RV_SLLI, g->store.reg, g->rows, __builtin_ctz(OFFSET));
    EMIT(as, RV_ADD, g->offsets, g->offsets, g->store.reg);
    EMIT(as, RV_ADD, row, row, g->origin);
    count_down(g, rows_left, top);
}

static void emit_strips(struct depthwise_generator *g, bool resident)
{
    struct assembler *as = &g->as;
    uint64_t free_registers = as->free;
    int strips_left = asm_take_argument(as, ARGUMENT(strips));

    g->resident = resident;
    g->lead = depthwise_choose_lead(g);
    g->offsets = asm_take_argument(as, ARGUMENT(input_offsets));
    if (resident) /* from then on, each row fetches the start of the next */
        depthwise_touch_row_starts(g);

    struct label top = asm_label_here(as);

    emit_strip(g);
    EMIT(as, RV_LD, g->offsets, ARGUMENT(input_offsets), A0);
    asm_add_immediate(as, g->input, g->input, g->strip * g->facts->input_bytes);
    asm_add_immediate(as, g->output, g->output, g->strip * g->desc->output_bytes);
    asm_add_immediate(as, g->weights, g->weights, strip_weight_bytes(g));
    if (g->desc->adds_bias)
        asm_add_immediate(as, g->bias, g->bias, g->strip * g->facts->bias_bytes);
    if (g->desc->requantization.applies)
        asm_add_immediate(as, g->scale, g->scale, g->strip * g->facts->bias_bytes);
    count_down(g, strips_left, top);
    as->free = free_registers;
}

static void emit_kernel(struct depthwise_generator *g)
{
    struct assembler *as = &g->as;
    struct label looping = asm_label(as), done = asm_label(as);

    g->input = asm_take_argument(as, ARGUMENT(input));
    g->weights = asm_take_argument(as, ARGUMENT(weights));
    g->bias = g->desc->adds_bias ? asm_take_argument(as, ARGUMENT(bias)) : 0;
    g->scale = g->desc->requantization.applies ? asm_take_argument(as, ARGUMENT(scale)) : 0;
    g->output = asm_take_argument(as, ARGUMENT(output));
    g->rows = asm_take_argument(as, ARGUMENT(rows));
    depthwise_begin_actions(g);
    if (weights_can_stay(&g->shape)) {
        int all_rows = asm_take_x(as);

        asm_load_immediate(as, all_rows, g->desc->rows);
        asm_branch(as, RV_BNE, g->rows, all_rows, looping);
        asm_release(as, all_rows);
        emit_strips(g, true);
        asm_jump(as, done);
    }
    asm_bind(as, looping);
    emit_strips(g, false);
    asm_bind(as, done);
}

rvg_status rvv_depthwise_create(struct kernel_set *set, const struct depthwise_desc *desc,
                                struct kernel *kernel)
{
    if (desc->columns > MAX_COLUMNS)
        return RVG_FAIL(RVG_UNSUPPORTED, "the window has more than %d columns", MAX_COLUMNS);

    struct depthwise_generator g = {asm_begin(set), desc, depthwise_facts(desc->op), {desc}};

    g.schedule.arena = &g.as.arena;
    g.strip = depthwise_strip(&set->target, desc->op);
    g.lmul_log2 = desc->channels > g.strip / RVV_DEPTHWISE_REGISTERS || depthwise_widens(g.facts);
    g.shape.groups = VECTOR_REGISTERS >> g.lmul_log2;
    emit_kernel(&g);
    return asm_finish(&g.as, "depthwise", kernel);
}
