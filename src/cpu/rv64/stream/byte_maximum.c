/* The maximum of bytes over listed taps. Expressions have no lanes narrower than a float's, and
 * would take seven times as long. */
#include "base/util.h"
#include "cpu/rv64/asm/assembler.h"
#include "cpu/stream.h"

enum { MOST = V0 + 8, TAP = V0 + 16 };

struct generator {
    struct assembler as;
    bool is_signed;
    int taps, taps_end, from, to;
};

static int take_port(struct assembler *as, int port, size_t field)
{
    return asm_take_argument(as, offsetof(struct stream_args, ports) +
                                     port * sizeof(struct port_binding) + field);
}

static void emit_strip(struct generator *g)
{
    struct assembler *as = &g->as;
    struct label done = asm_label(as);
    int tap = asm_take_x(as), address = asm_take_x(as);

    asm_load_immediate(as, address, g->is_signed ? INT8_MIN : 0);
    EMIT(as, RV_VMV_V_X, MOST, address);
    asm_move(as, tap, g->taps);
    asm_branch(as, RV_BEQ, tap, g->taps_end, done);
    struct label top = asm_label_here(as);

    EMIT(as, RV_LD, address, 0, tap);
    EMIT(as, RV_ADDI, tap, tap, sizeof(int64_t));
    EMIT(as, RV_ADD, address, address, g->from);
    EMIT(as, RV_VLE8_V, TAP, address);
    EMIT(as, g->is_signed ? RV_VMAX_VV : RV_VMAXU_VV, MOST, MOST, TAP);
    asm_branch(as, RV_BNE, tap, g->taps_end, top);
    asm_bind(as, done);
    EMIT(as, RV_VSE8_V, MOST, g->to);
}

/* Moves both pointers along the row. */
static void emit_row(struct generator *g, int columns, int lmul_log2)
{
    struct assembler *as = &g->as;
    int left = asm_take_x(as), lanes = asm_take_x(as);

    asm_move(as, left, columns);
    struct label top = asm_label_here(as);

    EMIT(as, RV_VSETVLI, lanes, left, rv_vtype(8, lmul_log2));
    emit_strip(g);
    EMIT(as, RV_SUB, left, left, lanes);
    EMIT(as, RV_ADD, g->from, g->from, lanes);
    EMIT(as, RV_ADD, g->to, g->to, lanes);
    asm_branch(as, RV_BNE, left, ZERO, top);
}

rvg_status rvv_byte_maximum_create(struct kernel_set *set, const struct byte_maximum_desc *desc,
                                   struct kernel *kernel)
{
    struct generator g = {asm_begin(set), desc->is_signed};
    struct assembler *as = &g.as;
    int rows = asm_take_argument(as, offsetof(struct stream_args, rows));
    int columns = asm_take_argument(as, offsetof(struct stream_args, columns));
    int from_step = take_port(as, desc->from, offsetof(struct port_binding, row_stride));
    int to_step = take_port(as, desc->to, offsetof(struct port_binding, row_stride));
    int lmul_log2 = 0;

    while (lmul_log2 < 2 && set->target.vlen / 8 << lmul_log2 < desc->usual_columns)
        lmul_log2++;
    g.from = take_port(as, desc->from, offsetof(struct port_binding, base));
    g.to = take_port(as, desc->to, offsetof(struct port_binding, base));
    g.taps = take_port(as, desc->from, offsetof(struct port_binding, tap_offsets));
    g.taps_end = asm_take_argument(as, offsetof(struct stream_args, taps));
    asm_multiply_immediate(as, g.taps_end, g.taps_end, sizeof(int64_t));
    EMIT(as, RV_ADD, g.taps_end, g.taps_end, g.taps);
    EMIT(as, RV_SUB, from_step, from_step, columns);
    EMIT(as, RV_SUB, to_step, to_step, columns);
    struct label top = asm_label_here(as);

    emit_row(&g, columns, lmul_log2);
    EMIT(as, RV_ADD, g.from, g.from, from_step);
    EMIT(as, RV_ADD, g.to, g.to, to_step);
    EMIT(as, RV_ADDI, rows, rows, -1);
    asm_branch(as, RV_BNE, rows, ZERO, top);
    return asm_finish(as, "byte_maximum", kernel);
}
