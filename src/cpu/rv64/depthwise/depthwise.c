/* The depthwise generator. A kernel loops over strips, output rows and tiles. A small window whose
 * rows are all there has its weights in registers for the whole strip; for any other, each tile
 * loops over the window's rows. */
#include "cpu/depthwise.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "cpu/rv64/asm/assembler.h"
#include "cpu/rv64/depthwise/schedule.h"

enum { VECTOR_REGISTERS = 32, MAX_COLUMNS = 1024, MAX_STAGES = 3, OFFSET = sizeof(int64_t) };

_Static_assert(RVV_DEPTHWISE_REGISTERS == 2, "a group is one register or two");

#define ARGUMENT(field) offsetof(struct depthwise_args, field)

/* A register that points this many bytes past where it began. */
struct cursor {
    int reg;
    int64_t at;
};

struct stage {
    enum opcode opcode;
    int scalar;
};

struct depthwise_generator {
    struct assembler as;
    const struct depthwise_desc *desc;
    struct tile_schedule schedule;
    int lmul_log2, groups;
    int64_t strip; /* its channels, if it is full */
    bool resident;
    int bias_group;
    bool widening; /* the vector type is that of bytes */

    int64_t lead;    /* how many pixels ahead of its loads a row is touched; 0 if it is not */
    int64_t row_end; /* as a position, in the last of the tiles that share their code */

    bool negated; /* sums are made with the wrong sign */
    int sign;     /* holds 1 or -1 accordingly */
    int stage_count;
    struct stage stages[MAX_STAGES];

    int input, weights, bias, output; /* at the strip */
    int rows;                         /* the argument */
    int zero;                         /* the value */
    int offsets;                      /* at the output row's input offsets */
    int origin;                       /* `input`, moved to the tile's first window */
    struct cursor inputs[MAX_RESIDENT_ROWS], weight, store;
};

static int vector(const struct depthwise_generator *g, int group)
{
    return V0 + (group << g->lmul_log2);
}

static int seek(struct depthwise_generator *g, struct cursor *cursor, int64_t offset)
{
    asm_add_immediate(&g->as, cursor->reg, cursor->reg, offset - cursor->at);
    cursor->at = offset;
    return cursor->reg;
}

static void count_down(struct depthwise_generator *g, int counter, struct label top)
{
    EMIT(&g->as, RV_ADDI, counter, counter, -1);
    asm_branch(&g->as, RV_BNE, counter, ZERO, top);
}

/* Bounds */

/* vfmax would drop a NaN. Arithmetic gives only the positive one, which as an integer lies above
 * every positive float, and if unsigned below every negative one. */
static void add_lower_bound(struct depthwise_generator *g, float bound)
{
    int reg = asm_take_x(&g->as);
    int32_t bits;

    memcpy(&bits, &bound, sizeof bits);
    asm_load_immediate(&g->as, reg, bits);
    g->stages[g->stage_count++] = (struct stage){bits < 0 ? RV_VMINU_VX : RV_VMAX_VX, reg};
}

/* An upper bound is a lower bound on the negated sum. */
static void prepare_bounds(struct depthwise_generator *g)
{
    g->negated = g->desc->high < INFINITY;
    g->sign = asm_take_f(&g->as);
    asm_load_float(&g->as, g->sign, g->negated ? -1 : 1);
    if (g->negated) {
        add_lower_bound(g, -g->desc->high);
        g->stages[g->stage_count++] = (struct stage){RV_VFMUL_VF, g->sign};
    }
    if (g->desc->low > -INFINITY)
        add_lower_bound(g, g->desc->low);
}

/* Touching input ahead of its use
 *
 * A strip walks memory at a stride, which not every prefetcher follows, and a vector load that
 * misses holds up the next. Scalar loads to x0 miss side by side. Unlike prefetch hints they still
 * teach a prefetcher that does follow, but they must stay inside the tensor. */

/* A looping tile comes back to a row only after the others, which evict what lies far ahead. */
enum { RESIDENT_LEAD = 4, LOOPING_LEAD = 2, FIRST_PIXELS = 6 };

/* Bytes are bound by arithmetic, and any prefetcher follows pixels of one cache line. */
static int64_t choose_lead(const struct depthwise_desc *desc, bool resident)
{
    int64_t lead = resident ? RESIDENT_LEAD : LOOPING_LEAD;

    if (depthwise_takes_bytes(desc->op) || desc->input_pixel <= RVG_ALIGNMENT)
        return 0;
    while (!fits_immediate(lead * desc->input_pixel))
        lead--;
    return lead;
}

static void touch_ahead(struct depthwise_generator *g, int address, int64_t position)
{
    if (g->lead && position + g->lead < g->row_end)
        EMIT(&g->as, RV_LB, ZERO, g->lead * g->desc->input_pixel, address);
}

/* Each of the window's rows, at its first pixels. */
static void touch_row_starts(struct depthwise_generator *g)
{
    struct assembler *as = &g->as;
    uint64_t free_registers = as->free;
    int offset = asm_take_x(as), rows_left = asm_take_x(as);
    struct cursor pixel = {asm_take_x(as)};
    struct label done = asm_label(as);

    asm_move(as, offset, g->offsets);
    asm_move(as, rows_left, g->rows);
    asm_branch(as, RV_BEQ, rows_left, ZERO, done);

    struct label next_row = asm_label_here(as);

    EMIT(as, RV_LD, pixel.reg, 0, offset);
    EMIT(as, RV_ADDI, offset, offset, OFFSET);
    EMIT(as, RV_ADD, pixel.reg, pixel.reg, g->input);
    for (int64_t x = 0; x < min_of(g->desc->inputs, FIRST_PIXELS); x++)
        EMIT(as, RV_LB, ZERO, 0, seek(g, &pixel, x * g->desc->input_pixel));
    count_down(g, rows_left, next_row);
    asm_bind(as, done);
    as->free = free_registers;
}

/* Tiles */

static int input_address(struct depthwise_generator *g, const struct action *action)
{
    return seek(g, &g->inputs[action->row], action->position * g->desc->input_pixel);
}

static int weight_address(struct depthwise_generator *g, const struct action *action)
{
    return seek(g, &g->weight, action->position * g->strip * depthwise_weight_bytes(g->desc->op));
}

/* A widening subtraction is so much quicker than an extension that it repays a change of width. */
static void set_widening(struct depthwise_generator *g, bool widening)
{
    if (g->widening != widening)
        EMIT(&g->as, RV_VSETVLI, ZERO, ZERO, widening ? rv_vtype(8, -1) : rv_vtype(16, 0));
    g->widening = widening;
}

/* The usual vector type is that of s16. Those lie in a group's upper register, which is the one
 * that a widening instruction may both read and write. */
static void emit_on_bytes(struct depthwise_generator *g, const struct action *action)
{
    struct assembler *as = &g->as;
    int to = vector(g, action->group), weight = vector(g, action->weight) + 1;

    if (action->kind != LOAD_INPUT && action->kind != LOAD_WEIGHT)
        set_widening(g, action->kind == WIDEN);
    switch (action->kind) {
    case LOAD_INPUT: EMIT(as, RV_VLE8_V, to, input_address(g, action)); break;
    case WIDEN:
        EMIT(as, g->desc->op == DEPTHWISE_S8 ? RV_VWSUB_VX : RV_VWSUBU_VX, to + 1, to, g->zero);
        break;
    case LOAD_WEIGHT: EMIT(as, RV_VLE16_V, to + 1, weight_address(g, action)); break;
    case BEGIN: EMIT(as, RV_VWMUL_VX, to, vector(g, g->bias_group), ZERO); break;
    case BEGIN_PRODUCT: EMIT(as, RV_VWMUL_VV, to, to + 1, weight); break;
    default: EMIT(as, RV_VWMACC_VV, to, vector(g, action->input) + 1, weight);
    }
}

/* For the maximum, see add_lower_bound. */
static void emit_multiply(struct depthwise_generator *g, const struct action *action, int opcode,
                          int other)
{
    int to = vector(g, action->group);

    if (g->desc->op == DEPTHWISE_MAX)
        EMIT(&g->as, RV_VMAX_VV, to, to, vector(g, other));
    else
        EMIT(&g->as, opcode, to, vector(g, action->weight), vector(g, other));
}

static void emit_on_floats(struct depthwise_generator *g, const struct action *action)
{
    struct assembler *as = &g->as;
    int to = vector(g, action->group);

    switch (action->kind) {
    case LOAD_INPUT:
        touch_ahead(g, input_address(g, action), action->position);
        EMIT(as, RV_VLE32_V, to, input_address(g, action));
        break;
    case LOAD_WEIGHT:
        if (g->desc->op != DEPTHWISE_MAX)
            EMIT(as, RV_VLE32_V, to, weight_address(g, action));
        break;
    case BEGIN: EMIT(as, RV_VFMUL_VF, to, vector(g, g->bias_group), g->sign); break;
    case BEGIN_PRODUCT:
        emit_multiply(g, action, g->negated ? RV_VFNMADD_VV : RV_VFMADD_VV, g->bias_group);
        break;
    case ACCUMULATE:
        emit_multiply(g, action, g->negated ? RV_VFNMSAC_VV : RV_VFMACC_VV, action->input);
        break;
    default:
        EMIT(as, g->stages[action->position].opcode, to, to, g->stages[action->position].scalar);
    }
}

static void emit_action(struct depthwise_generator *g, const struct action *action)
{
    if (action->kind == STORE)
        EMIT(&g->as, RV_VSE32_V, vector(g, action->group),
             seek(g, &g->store, action->position * g->desc->output_pixel));
    else if (depthwise_takes_bytes(g->desc->op))
        emit_on_bytes(g, action);
    else
        emit_on_floats(g, action);
}

static void emit_scheduled(struct depthwise_generator *g, const struct tile_shape *shape,
                           rvg_status (*schedule)(const struct tile_shape *,
                                                  struct tile_schedule *))
{
    asm_check(&g->as, schedule(shape, &g->schedule));
    FOR_EACH (const struct action, action, g->schedule.actions)
        emit_action(g, action);
}

static void load_bias(struct depthwise_generator *g, int group)
{
    g->bias_group = group;
    if (g->desc->adds_bias)
        EMIT(&g->as, RV_VLE32_V, vector(g, group), g->bias);
    else
        EMIT(&g->as, RV_VMV_V_I, vector(g, group), 0);
}

static void emit_resident_tile(struct depthwise_generator *g, const struct tile_shape *shape)
{
    for (int row = 0; row < g->desc->rows; row++) {
        g->inputs[row] = (struct cursor){asm_take_x(&g->as)};
        EMIT(&g->as, RV_LD, g->inputs[row].reg, (int64_t)row * OFFSET, g->offsets);
    }
    for (int row = 0; row < g->desc->rows; row++)
        EMIT(&g->as, RV_ADD, g->inputs[row].reg, g->inputs[row].reg, g->origin);
    emit_scheduled(g, shape, schedule_resident);
}

static void emit_looping_tile(struct depthwise_generator *g, const struct tile_shape *shape)
{
    struct assembler *as = &g->as;
    struct label done = asm_label(as);
    int weight_offset = asm_take_argument(as, ARGUMENT(weight_offsets));
    int input_offset = asm_take_x(as), rows_left = asm_take_x(as);

    load_bias(g, g->groups - 1);
    asm_move(as, input_offset, g->offsets);
    asm_move(as, rows_left, g->rows);
    for (int output = 0; output < shape->outputs; output++)
        emit_action(g, &(struct action){BEGIN, output});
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
    emit_scheduled(g, shape, schedule_window_row);
    count_down(g, rows_left, next_row);
    asm_bind(as, done);
    emit_scheduled(g, shape, schedule_epilogue);
}

static void emit_tiles(struct depthwise_generator *g, const struct tile_shape *shape, int64_t count)
{
    const struct depthwise_desc *desc = g->desc;
    uint64_t free_registers = g->as.free;
    int counter = count > 1 ? asm_take_x(&g->as) : 0;

    if (count > 1)
        asm_load_immediate(&g->as, counter, count);
    struct label top = asm_label_here(&g->as);

    g->store.at = 0;
    g->row_end =
        desc->inputs + desc->padding - (shape->first + (count - 1) * shape->outputs) * desc->stride;
    (g->resident ? emit_resident_tile : emit_looping_tile)(g, shape);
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
    int64_t most = g->resident ? MAX_TILE : most_looping_outputs(desc, g->groups);
    int64_t even = divide_up(desc->outputs, divide_up(desc->outputs, most));
    struct tile_shape shape = {desc, g->groups, g->stage_count};

    asm_add_immediate(&g->as, g->origin, g->input, -desc->padding * desc->input_pixel);
    while (shape.first < desc->outputs && g->as.status == RVG_OK) {
        shape.outputs = min_of(even, desc->outputs - shape.first);
        int64_t count = tiles_alike(&shape);

        emit_tiles(g, &shape, count);
        shape.first += count * shape.outputs;
    }
}

/* The loops around tiles */

static void load_resident_weights(struct depthwise_generator *g)
{
    g->weight = (struct cursor){asm_take_x(&g->as)};
    asm_move(&g->as, g->weight.reg, g->weights);
    load_bias(g, 0);
    for (int tap = 0; tap < g->desc->rows * g->desc->columns; tap++)
        emit_action(g, &(struct action){LOAD_WEIGHT, 1 + tap, .position = tap});
    asm_release(&g->as, g->weight.reg);
}

static void emit_strip(struct depthwise_generator *g)
{
    struct assembler *as = &g->as;
    int rows_left = asm_take_argument(as, ARGUMENT(output_rows)), row = asm_take_x(as);

    g->offsets = asm_take_argument(as, ARGUMENT(input_offsets));
    g->origin = asm_take_x(as);
    g->store.reg = asm_take_x(as);
    asm_move(as, row, g->output);
    if (g->resident)
        load_resident_weights(g);

    struct label top = asm_label_here(as);

    asm_move(as, g->store.reg, row);
    if (g->lead)
        touch_row_starts(g);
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
    struct label top = asm_label_here(as);

    g->resident = resident;
    g->lead = choose_lead(g->desc, resident);
    emit_strip(g);
    asm_add_immediate(as, g->input, g->input, g->strip * depthwise_input_bytes(g->desc->op));
    asm_add_immediate(as, g->output, g->output, g->strip * DEPTHWISE_OUTPUT_BYTES);
    asm_add_immediate(as, g->weights, g->weights,
                      g->desc->rows * g->desc->columns * g->strip *
                          depthwise_weight_bytes(g->desc->op));
    if (g->desc->adds_bias)
        asm_add_immediate(as, g->bias, g->bias, g->strip * DEPTHWISE_OUTPUT_BYTES);
    count_down(g, strips_left, top);
    as->free = free_registers;
}

static void emit_kernel(struct depthwise_generator *g)
{
    struct assembler *as = &g->as;
    struct label looping = asm_label(as), done = asm_label(as);
    bool takes_bytes = depthwise_takes_bytes(g->desc->op);
    int constant = asm_take_x(as);

    g->input = asm_take_argument(as, ARGUMENT(input));
    g->weights = asm_take_argument(as, ARGUMENT(weights));
    g->bias = g->desc->adds_bias ? asm_take_argument(as, ARGUMENT(bias)) : 0;
    g->output = asm_take_argument(as, ARGUMENT(output));
    g->rows = asm_take_argument(as, ARGUMENT(rows));
    if (!takes_bytes)
        prepare_bounds(g);
    g->zero = ZERO;
    if (g->desc->has_zero) {
        g->zero = asm_take_argument(as, ARGUMENT(zero));
        EMIT(as, g->desc->op == DEPTHWISE_S8 ? RV_LB : RV_LBU, g->zero, 0, g->zero);
    }
    asm_load_immediate(as, constant, g->desc->channels);
    EMIT(as, RV_VSETVLI, ZERO, constant,
         takes_bytes ? rv_vtype(16, 0) : rv_vtype(32, g->lmul_log2));
    asm_release(as, constant);
    if (weights_can_stay(g->desc, g->groups)) {
        asm_load_immediate(as, constant, g->desc->rows);
        asm_branch(as, RV_BNE, g->rows, constant, looping);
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

    struct depthwise_generator g = {asm_begin(set), desc};

    g.schedule.arena = &g.as.arena;
    g.strip = depthwise_strip(&set->target);
    g.lmul_log2 =
        desc->channels > g.strip / RVV_DEPTHWISE_REGISTERS || depthwise_takes_bytes(desc->op);
    g.groups = VECTOR_REGISTERS >> g.lmul_log2;
    emit_kernel(&g);
    return asm_finish(&g.as, "depthwise", kernel);
}
