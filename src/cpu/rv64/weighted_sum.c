/* The generator of weighted sums. A strip of columns runs down all rows. */
#include "cpu/weighted_sum.h"

#include <stddef.h>

#include "base/util.h"
#include "cpu/rv64/asm/assembler.h"

/* Each term, the zero point and the sum have a group of up to four registers. */
enum { MOST_LMUL_LOG2 = 2, GROUP = 1 << MOST_LMUL_LOG2, ZEROS = V0, SUM = V0 + GROUP };

#define PORT_FIELD(port, field)                                                   \
    (offsetof(struct stream_args, ports) + (port) * sizeof(struct port_binding) + \
     offsetof(struct port_binding, field))

/* The registers of a matrix; `column_stride` is 0 if it is contiguous. */
struct cursor {
    int at, row_stride, column_stride;
};

struct generator {
    struct assembler as;
    const struct weighted_sum_desc *desc;
    int64_t bytes; /* of a term's element */
    int column, spare, count, zero_weight;
    int weights[MAX_SUM_TERMS];
    struct cursor terms[MAX_SUM_TERMS], result;
};

static int term_group(int term)
{
    return SUM + (1 + term) * GROUP;
}

/* Points at the strip's first column. */
static struct cursor open_port(struct generator *g, int port, int64_t bytes, bool is_strided)
{
    struct assembler *as = &g->as;
    struct cursor cursor = {0};

    cursor.at = asm_take_argument(as, PORT_FIELD(port, base));
    cursor.row_stride = asm_take_argument(as, PORT_FIELD(port, row_stride));
    if (is_strided) {
        cursor.column_stride = asm_take_argument(as, PORT_FIELD(port, column_stride));
        EMIT(as, RV_MUL, g->spare, g->column, cursor.column_stride);
    } else {
        asm_multiply_immediate(as, g->spare, g->column, bytes);
    }
    EMIT(as, RV_ADD, cursor.at, cursor.at, g->spare);
    return cursor;
}

static void begin_strip(struct generator *g)
{
    const struct weighted_sum_desc *desc = g->desc;
    int total = 0;

    g->result = open_port(g, SUM_PORT_RESULT, sizeof(int16_t), false);
    for (int i = MAX_SUM_TERMS - 1; i >= 0; total += desc->weights[i--]) {
        if (!desc->weights[i])
            continue;
        struct cursor term = open_port(g, SUM_PORT_TERMS + (desc->step ? 0 : i), g->bytes,
                                       desc->source.columns == COLUMNS_STRIDED);

        asm_add_immediate(&g->as, term.at, term.at, i * desc->step);
        asm_load_immediate(&g->as, g->weights[g->count] = asm_take_x(&g->as), desc->weights[i]);
        g->terms[g->count++] = term;
    }
    if (desc->step || !total)
        return;
    EMIT(&g->as, RV_LD, g->spare, PORT_FIELD(SUM_PORT_ZERO, base), A0);
    EMIT(&g->as, RV_LB, g->spare, 0, g->spare);
    EMIT(&g->as, RV_VMV_V_X, ZEROS, g->spare);
    asm_load_immediate(&g->as, g->zero_weight = asm_take_x(&g->as), -total);
}

static void transfer(struct generator *g, int opcode, int group, struct cursor cursor)
{
    EMIT(&g->as, opcode, group, cursor.at, cursor.column_stride);
    EMIT(&g->as, RV_ADD, cursor.at, cursor.at, cursor.row_stride);
}

/* Each product follows the next term's load, which hides its own. */
static void emit_row(struct generator *g)
{
    static const struct {
        int multiply, accumulate;
    } kinds[] = {
        {RV_VMUL_VX, RV_VMACC_VX}, {RV_VWMUL_VX, RV_VWMACC_VX}, {RV_VWMULU_VX, RV_VWMACCSU_VX}};
    int kind = g->desc->step ? 0 : 1 + (g->desc->source.dtype == RVG_U8);
    int load = rv_sized(g->terms[0].column_stride ? RV_VLSE8_V : RV_VLE8_V, g->bytes);

    for (int i = -1; i < g->count; i++) {
        if (i + 1 < g->count)
            transfer(g, load, term_group(i + 1), g->terms[i + 1]);
        if (i == 0)
            EMIT(&g->as, kinds[kind].multiply, SUM, term_group(i), g->weights[i]);
        if (i > 0)
            EMIT(&g->as, kinds[kind].accumulate, SUM, g->weights[i], term_group(i));
    }
    if (g->zero_weight)
        EMIT(&g->as, kinds[kind].accumulate, SUM, g->zero_weight, ZEROS);
    transfer(g, RV_VSE16_V, SUM, g->result);
}

rvg_status rvv_weighted_sum_create(struct kernel_set *set, const struct weighted_sum_desc *desc,
                                   struct kernel *kernel)
{
    struct generator g = {asm_begin(set), desc, desc->step ? sizeof(int16_t) : 1};
    struct assembler *as = &g.as;
    int lmul_log2 = 0, rows = asm_take_x(as), lanes = asm_take_x(as);

    while (lmul_log2 < MOST_LMUL_LOG2 && set->target.vlen / 16 << lmul_log2 < desc->usual_columns)
        lmul_log2++;
    g.spare = asm_take_x(as);
    asm_load_immediate(as, g.column = asm_take_x(as), 0);
    EMIT(as, RV_LD, lanes, offsetof(struct stream_args, columns), A0);
    struct label strip = asm_label_here(as);

    EMIT(as, RV_VSETVLI, lanes, lanes, rv_vtype(8 * (int)g.bytes, lmul_log2 - (g.bytes == 1)));
    EMIT(as, RV_LD, rows, offsetof(struct stream_args, rows), A0);
    begin_strip(&g);
    struct label row = asm_label_here(as);

    EMIT(as, RV_ADDI, rows, rows, -1);
    emit_row(&g);
    asm_branch(as, RV_BNE, rows, ZERO, row);
    EMIT(as, RV_ADD, g.column, g.column, lanes);
    EMIT(as, RV_LD, lanes, offsetof(struct stream_args, columns), A0);
    EMIT(as, RV_SUB, lanes, lanes, g.column);
    asm_branch(as, RV_BNE, lanes, ZERO, strip);
    return asm_finish(as, desc->name, kernel);
}
