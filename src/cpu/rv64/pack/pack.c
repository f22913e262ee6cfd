/* The pack generator. Vectors run along one of the two axes, the lanes; the other is the lines. */
#include "cpu/pack.h"

#include <math.h>
#include <stdlib.h>

#include "base/util.h"
#include "cpu/rv64/asm/assembler.h"

enum { SIDE_SOURCE, SIDE_DESTINATION, SIDES };
enum { MAX_GROUP = 8, FAST_SEGMENTS = 4, CACHE_LINE = 64, FIRST_VECTOR = V0 + 8 };

struct side {
    int64_t line, lane; /* strides */
};

struct layout {
    int64_t bytes, lines, lanes;
    struct side sides[SIDES];
    bool lanes_are_rows;
    int lmul_log2;
    int fields;       /* lines that one segment access moves */
    bool strips_lead; /* a strip of lanes runs through all lines before the next begins */
};

/* Whether the side holds `fields` lines with their elements taking turns, as RGB pixels do. */
static bool is_interleaved(const struct layout *layout, struct side side, int fields)
{
    return fields > 1 && side.line == layout->bytes && side.lane == fields * layout->bytes;
}

static int64_t strip_lanes(const struct layout *layout, const struct target *target)
{
    return (target->vlen / 8 << layout->lmul_log2) / layout->bytes;
}

/* Rough cycles for one line of a strip. Time follows the register group, whatever `vl` is. */
static double access_cost(const struct layout *layout, const struct target *target, int which)
{
    struct side side = layout->sides[which];
    int64_t lanes = strip_lanes(layout, target), registers = 1 << layout->lmul_log2;

    if (side.lane == layout->bytes || side.lane == 0)
        return 2.0 * registers;
    if (is_interleaved(layout, side, layout->fields))
        return (which == SIDE_SOURCE ? 6.0 : 3.0) * registers;
    /* Each lane keeps a cache line for the next lines, and a round stride has few sets for them. */
    int64_t room = target_core(target)->l1_bytes / max_of(side.lane & -side.lane, CACHE_LINE) / 2;
    bool evicts = min_of(lanes, layout->lanes) > room;

    return lanes * (which == SIDE_SOURCE ? 1.0 : 1.25) * (evicts ? 4 : 1);
}

static double layout_cost(const struct layout *layout, const struct target *target)
{
    const double loop_overhead = 4;

    return (double)layout->lines * (double)divide_up(layout->lanes, strip_lanes(layout, target)) *
           (access_cost(layout, target, SIDE_SOURCE) +
            access_cost(layout, target, SIDE_DESTINATION) + loop_overhead);
}

static struct layout orient(const struct pack_desc *desc, bool lanes_are_rows)
{
    const struct pack_strides strides[SIDES] = {desc->source, desc->destination};
    struct layout layout = {.bytes = desc->element_bytes,
                            .lines = lanes_are_rows ? desc->usual_columns : desc->usual_rows,
                            .lanes = lanes_are_rows ? desc->usual_rows : desc->usual_columns,
                            .lanes_are_rows = lanes_are_rows,
                            .fields = 1};

    layout.lines = max_of(layout.lines, 1);
    layout.lanes = max_of(layout.lanes, 1);
    for (int i = 0; i < SIDES; i++) {
        layout.sides[i] = lanes_are_rows ? (struct side){strides[i].column, strides[i].row}
                                         : (struct side){strides[i].row, strides[i].column};
        if (layout.lines <= FAST_SEGMENTS && is_interleaved(&layout, layout.sides[i], layout.lines))
            layout.fields = layout.lines;
    }
    return layout;
}

/* Whether the next line finds its elements in the cache lines that this one touched. */
static bool lines_are_nearer(struct side side)
{
    return side.line && llabs(side.line) < llabs(side.lane);
}

static struct layout choose_layout(const struct pack_desc *desc, const struct target *target)
{
    struct layout best = {0};
    double least = INFINITY;

    for (int lanes_are_rows = 0; lanes_are_rows < 2; lanes_are_rows++) {
        struct layout layout = orient(desc, lanes_are_rows);

        for (; layout.fields << layout.lmul_log2 <= MAX_GROUP; layout.lmul_log2++) {
            double cost = layout_cost(&layout, target);

            if (cost < least) {
                least = cost;
                best = layout;
            }
        }
    }
    best.strips_lead = best.fields == 1 && (best.lanes <= strip_lanes(&best, target) ||
                                            lines_are_nearer(best.sides[SIDE_SOURCE]) ||
                                            lines_are_nearer(best.sides[SIDE_DESTINATION]));
    return best;
}

/* Registers that stand for a place in both matrices, and for what remains of a loop. */
struct cursor {
    int at[SIDES], left;
};

struct generator {
    struct assembler as;
    const struct pack_desc *desc;
    struct layout layout;
    int line_strides[SIDES], lane_strides[SIDES], vl, temporary;
};

static struct cursor copy_cursor(struct generator *g, struct cursor from, int count)
{
    struct cursor copy = {{asm_take_x(&g->as), asm_take_x(&g->as)}, asm_take_x(&g->as)};

    for (int i = 0; i < SIDES; i++)
        asm_move(&g->as, copy.at[i], from.at[i]);
    asm_move(&g->as, copy.left, count);
    return copy;
}

static void emit_line_access(struct generator *g, int which, int vector, int address)
{
    static const int scalar_loads[] = {[1] = RV_LB, [2] = RV_LH, [4] = RV_LW, [8] = RV_LD};
    int64_t bytes = g->layout.bytes, stride = g->layout.sides[which].lane;
    bool loads = which == SIDE_SOURCE;

    if (stride == bytes) {
        EMIT(&g->as, rv_sized(loads ? RV_VLE8_V : RV_VSE8_V, bytes), vector, address);
    } else if (stride == 0 && loads) {
        EMIT(&g->as, scalar_loads[bytes], g->temporary, 0, address);
        EMIT(&g->as, RV_VMV_V_X, vector, g->temporary);
    } else {
        EMIT(&g->as, rv_sized(loads ? RV_VLSE8_V : RV_VSSE8_V, bytes), vector, address,
             g->lane_strides[which]);
    }
}

/* Loads or stores one strip of `fields` lines. */
static void emit_access(struct generator *g, int which, int from, int fields)
{
    int unit = rv_sized(which == SIDE_SOURCE ? RV_VLE8_V : RV_VSE8_V, g->layout.bytes);

    if (is_interleaved(&g->layout, g->layout.sides[which], fields)) {
        EMIT(&g->as, unit | rv_segments(fields), FIRST_VECTOR, from);
        return;
    }
    int address = asm_take_x(&g->as);

    for (int field = 0; field < fields; field++, from = address) {
        emit_line_access(g, which, FIRST_VECTOR + (field << g->layout.lmul_log2), from);
        if (field + 1 < fields)
            EMIT(&g->as, RV_ADD, address, from, g->line_strides[which]);
    }
    asm_release(&g->as, address);
}

static void emit_copy(struct generator *g, struct cursor cursor, int fields)
{
    int to = cursor.at[SIDE_DESTINATION];

    emit_access(g, SIDE_SOURCE, cursor.at[SIDE_SOURCE], fields);
    emit_access(g, SIDE_DESTINATION, to, fields);
    for (int64_t i = 0; i < g->desc->repeats; i++, to = g->temporary) {
        asm_add_immediate(&g->as, g->temporary, to, g->desc->repeat_stride);
        emit_access(g, SIDE_DESTINATION, g->temporary, fields);
    }
}

static struct label begin_strip(struct generator *g, struct cursor strips)
{
    struct label top = asm_label_here(&g->as);

    EMIT(&g->as, RV_VSETVLI, g->vl, strips.left,
         rv_vtype(8 * g->layout.bytes, g->layout.lmul_log2));
    return top;
}

static void end_strip(struct generator *g, struct cursor strips, struct label top)
{
    EMIT(&g->as, RV_SUB, strips.left, strips.left, g->vl);
    for (int i = 0; i < SIDES; i++) {
        asm_multiply_immediate(&g->as, g->temporary, g->vl, g->layout.sides[i].lane);
        EMIT(&g->as, RV_ADD, strips.at[i], strips.at[i], g->temporary);
    }
    asm_branch(&g->as, RV_BNE, strips.left, ZERO, top);
}

static void advance_lines(struct generator *g, struct cursor lines, int count)
{
    EMIT(&g->as, RV_ADDI, lines.left, lines.left, -count);
    for (int line = 0; line < count; line++)
        for (int i = 0; i < SIDES; i++)
            EMIT(&g->as, RV_ADD, lines.at[i], lines.at[i], g->line_strides[i]);
}

static void emit_strips_of_lines(struct generator *g, struct cursor strips, int line_count)
{
    struct label next_strip = begin_strip(g, strips);
    struct cursor lines = copy_cursor(g, strips, line_count);
    struct label next_line = asm_label_here(&g->as);

    emit_copy(g, lines, 1);
    advance_lines(g, lines, 1);
    asm_branch(&g->as, RV_BNE, lines.left, ZERO, next_line);
    end_strip(g, strips, next_strip);
}

/* Takes `fields` lines at a time, while so many are left. */
static void emit_lines_of_strips(struct generator *g, struct cursor lines, int lane_count,
                                 int fields)
{
    struct label test = asm_label(&g->as);

    asm_jump(&g->as, test);
    struct label next_line = asm_label_here(&g->as);
    struct cursor strips = copy_cursor(g, lines, lane_count);
    struct label next_strip = begin_strip(g, strips);

    emit_copy(g, strips, fields);
    end_strip(g, strips, next_strip);
    advance_lines(g, lines, fields);
    asm_bind(&g->as, test);
    asm_load_immediate(&g->as, g->temporary, fields);
    asm_branch(&g->as, RV_BGE, lines.left, g->temporary, next_line);
    asm_release(&g->as, strips.left);
    for (int i = 0; i < SIDES; i++)
        asm_release(&g->as, strips.at[i]);
}

static int take_constant(struct assembler *as, int64_t value)
{
    int reg = asm_take_x(as);

    asm_load_immediate(as, reg, value);
    return reg;
}

static void emit_matrix(struct generator *g, struct cursor matrix)
{
    int rows = asm_take_argument(&g->as, offsetof(struct pack_args, rows));
    int columns = asm_take_argument(&g->as, offsetof(struct pack_args, columns));
    int lanes = g->layout.lanes_are_rows ? rows : columns;
    int lines = g->layout.lanes_are_rows ? columns : rows;

    matrix.left = g->layout.strips_lead ? lanes : lines;
    if (g->layout.strips_lead) {
        emit_strips_of_lines(g, matrix, lines);
        return;
    }
    if (g->layout.fields > 1)
        emit_lines_of_strips(g, matrix, lanes, g->layout.fields);
    emit_lines_of_strips(g, matrix, lanes, 1);
}

/* The batch's loops from `loop` on. The cursor's `left` is free. */
static void emit_batch(struct generator *g, struct cursor batch, int loop)
{
    while (loop < PACK_BATCH_LOOPS && !g->desc->batch[loop].destination)
        loop++;
    if (loop == PACK_BATCH_LOOPS) {
        emit_matrix(g, batch);
        return;
    }
    const int64_t strides[SIDES] = {g->desc->batch[loop].source, g->desc->batch[loop].destination};

    EMIT(&g->as, RV_LD, batch.left, offsetof(struct pack_args, batch) + loop * sizeof(int64_t), A0);

    struct label top = asm_label_here(&g->as);

    emit_batch(g, copy_cursor(g, batch, ZERO), loop + 1);
    for (int i = 0; i < SIDES; i++) {
        asm_load_immediate(&g->as, g->temporary, strides[i]);
        EMIT(&g->as, RV_ADD, batch.at[i], batch.at[i], g->temporary);
    }
    EMIT(&g->as, RV_ADDI, batch.left, batch.left, -1);
    asm_branch(&g->as, RV_BNE, batch.left, ZERO, top);
}

rvg_status rvv_pack_create(struct kernel_set *set, const struct pack_desc *desc,
                           struct kernel *kernel)
{
    struct generator g = {asm_begin(set), desc, choose_layout(desc, &set->target)};
    struct cursor first = {{asm_take_argument(&g.as, offsetof(struct pack_args, source))}};

    first.at[SIDE_DESTINATION] = asm_take_argument(&g.as, offsetof(struct pack_args, destination));
    first.left = desc->batch[0].destination || desc->batch[1].destination ? asm_take_x(&g.as) : 0;
    g.vl = asm_take_x(&g.as);
    g.temporary = asm_take_x(&g.as);
    for (int i = 0; i < SIDES; i++) {
        g.line_strides[i] = take_constant(&g.as, g.layout.sides[i].line);
        if (g.layout.sides[i].lane != g.layout.bytes)
            g.lane_strides[i] = take_constant(&g.as, g.layout.sides[i].lane);
    }
    emit_batch(&g, first, 0);
    return asm_finish(&g.as, "pack", kernel);
}
