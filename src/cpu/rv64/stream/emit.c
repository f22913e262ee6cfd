/* Writes a layout as machine code. Scalars get their registers here. */
#include <stddef.h>

#include "base/util.h"
#include "cpu/rv64/stream/cursors.h"

struct emitter {
    struct assembler *as;
    const struct code *code;
    struct loop_layout *layout;
    struct cursors cursors;
    int left[LOOP_COUNT];
    int first_vl;
    struct cursor_cell rows, columns, taps;
    int sew;                 /* element bytes in vtype; the usual where control flow meets */
    int last_vl;             /* of an unrolled row */
    int32_t deaths[V0 - X0]; /* of the instance in each scalar register, or 0 */
};

static void set_vtype(struct emitter *e, int vl, int bytes)
{
    int vtype = rv_vtype(8 * bytes, lmul_for(e->layout, bytes));

    /* A row's last strip must leave the other lanes of its accumulators alone. */
    if (e->code->folds_along)
        vtype &= ~VTYPE_TAIL_AGNOSTIC;
    EMIT(e->as, RV_VSETVLI, ZERO, vl, vtype);
    e->sew = bytes;
}

static void require_sew(struct emitter *e, int bytes)
{
    if (bytes && bytes != e->sew)
        set_vtype(e, ZERO, bytes);
}

static int input_register(const struct emitter *e, const struct instance *instance, int input)
{
    return e->layout->instances.items[instance->inputs[input]].reg;
}

static void emit_plain(struct emitter *e, const struct instance *instance, int input_count)
{
    struct instruction instruction = {instance->op->opcode, {instance->reg}};
    int count = 0;

    for (; count < input_count && instance->inputs[count]; count++)
        instruction.operands[count + 1] = input_register(e, instance, count);
    if (instance->op->form == FORM_IMMEDIATE)
        instruction.operands[count + 1] = instance->op->immediate;
    asm_emit(e->as, &instruction);
}

static void emit_fma(struct emitter *e, const struct instance *instance)
{
    int opcode = instance->op->opcode, addend = input_register(e, instance, FMA_ADDEND);

    if (instance->overwritten != FMA_ADDEND) {
        EMIT(e->as, opcode + RV_VFMADD_VV - RV_VFMACC_VV, instance->reg,
             input_register(e, instance, 1 - instance->overwritten), addend);
        return;
    }
    if (copies_addend(e->layout, instance)) /* an addition runs on more pipes than a move does */
        EMIT(e->as, RV_VADD_VI, instance->reg, addend, 0);
    EMIT(e->as, opcode, instance->reg, input_register(e, instance, 0),
         input_register(e, instance, 1));
}

static void emit_merge(struct emitter *e, const struct instance *instance)
{
    int mask = input_register(e, instance, MERGE_MASK);

    if (mask != V0)
        EMIT(e->as, RV_VMAND_MM, V0, mask, mask);
    emit_plain(e, instance, MERGE_MASK);
}

static void emit_huge_angle(struct emitter *e, const struct instance *instance)
{
    struct label done = asm_label(e->as);

    EMIT(e->as, RV_VCPOP_M, e->cursors.temporary, input_register(e, instance, 2));
    asm_branch(e->as, RV_BEQ, e->cursors.temporary, ZERO, done);
    emit_huge_angles(e->as, instance->reg, input_register(e, instance, 1),
                     (int)instance->op->immediate);
    asm_bind(e->as, done);
}

static void emit_constant(struct emitter *e, const struct instance *instance)
{
    if (instance->op->bank == BANK_F)
        asm_load_float_bits(e->as, instance->reg, (int32_t)instance->op->immediate);
    else
        asm_load_immediate(e->as, instance->reg, instance->op->immediate);
}

static int column_stride(struct emitter *e, int port)
{
    return cursors_read(&e->cursors, e->cursors.ports[port].column_stride, e->cursors.temporary);
}

static void emit_access(struct emitter *e, const struct instance *instance)
{
    const struct machine_op *op = instance->op;
    int data = op->bank ? instance->reg : input_register(e, instance, 0);
    int64_t offset = op->immediate;
    int address = cursors_address(&e->cursors, instance, &offset, data < V0);

    if (data < V0)
        EMIT(e->as, op->opcode, data, offset, address);
    else if (e->code->ports[op->port].columns == COLUMNS_STRIDED)
        EMIT(e->as, op->opcode, data, address, column_stride(e, op->port));
    else
        EMIT(e->as, op->opcode, data, address);
}

static void emit_position(struct emitter *e, const struct instance *instance)
{
    int64_t offset = instance->op->immediate;
    int address = cursors_address(&e->cursors, instance, &offset, true);

    EMIT(e->as, RV_ADDI, instance->reg, address, offset);
}

static void take_scalar(struct emitter *e, int32_t position)
{
    struct instance *instance = &e->layout->instances.items[position];

    for (int reg = X0; reg < V0; reg++)
        if (e->deaths[reg - X0] && e->deaths[reg - X0] < moment_of(position)) {
            asm_release(e->as, reg);
            e->deaths[reg - X0] = 0;
        }
    instance->reg = instance->op->bank == BANK_F ? asm_take_f(e->as) : asm_take_x(e->as);
    e->deaths[instance->reg - X0] = instance->death;
}

static void emit_instance(struct emitter *e, const struct instance *instance)
{
    require_sew(e, instance->op->sew);
    switch (instance->op->form) {
    case FORM_FMA: emit_fma(e, instance); break;
    case FORM_MERGE: emit_merge(e, instance); break;
    case FORM_HUGE_ANGLE: emit_huge_angle(e, instance); break;
    case FORM_CONSTANT: emit_constant(e, instance); break;
    case FORM_ACCESS:
        if (instance->op->bank && instance->inputs[0]) /* a load whose inputs give its address */
            emit_plain(e, instance, OP_INPUTS);
        else
            emit_access(e, instance);
        break;
    case FORM_POSITION: emit_position(e, instance); break;
    case FORM_STRIDE: asm_move(e->as, instance->reg, column_stride(e, instance->op->port)); break;
    default: emit_plain(e, instance, OP_INPUTS); break;
    }
}

static void emit_section(struct emitter *e, enum section section)
{
    enum strip_length length = WHOLE_STRIP;

    for (int32_t i = section_begin(e->layout, section); i < e->layout->ends[section]; i++) {
        const struct machine_op *op = e->layout->instances.items[i].op;

        if (op_is_scalar(op))
            take_scalar(e, i);
        else if (op->strip_length != length && op->strip_length != EITHER_STRIP) {
            length = op->strip_length;
            set_vtype(e, length == SHORT_STRIP ? e->last_vl : e->first_vl,
                      op->sew ? op->sew : e->sew);
        }
        emit_instance(e, &e->layout->instances.items[i]);
    }
    if (length == SHORT_STRIP)
        set_vtype(e, e->first_vl, e->layout->usual_bytes);
    require_sew(e, e->layout->usual_bytes);
}

/* PAIR once more, straight after it and so with the same scalar registers. */
static void emit_ragged_pair(struct emitter *e, int short_vl)
{
    bool is_short = false;

    for (int32_t i = section_begin(e->layout, PAIR); i < e->layout->ends[PAIR]; i++) {
        const struct instance *instance = &e->layout->instances.items[i];

        if (is_short ? !instance->is_second && !op_is_scalar(instance->op)
                     : needs_short_strip(instance)) {
            is_short = !is_short;
            set_vtype(e, is_short ? short_vl : e->first_vl,
                      instance->op->sew ? instance->op->sew : e->sew);
        }
        emit_instance(e, instance);
    }
    set_vtype(e, e->first_vl, e->layout->usual_bytes);
    e->cursors.in_address.port = -1;
}

static bool has_taps(const struct loop_layout *layout)
{
    return section_size(layout, TAPS) > 0;
}

/* What an iteration takes from a loop's count. */
static int64_t unit_of(const struct emitter *e, enum loop loop)
{
    return loop == e->cursors.strip_loop ? e->cursors.lanes : 1;
}

/* A loop counts what is left after the `iterations` that are about to run. */
static void enter_loop(struct emitter *e, enum loop loop, int iterations)
{
    struct cursor_cell count = loop == e->cursors.strip_loop ? e->columns : e->rows;
    int left = e->left[loop];

    cursors_enter(&e->cursors, loop);
    EMIT(e->as, RV_ADDI, left, cursors_read(&e->cursors, loop == TAP_LOOP ? e->taps : count, left),
         -iterations * unit_of(e, loop));
}

static void advance(struct emitter *e, enum loop loop, int iterations)
{
    cursors_advance(&e->cursors, loop, iterations);
    EMIT(e->as, RV_ADDI, e->left[loop], e->left[loop], -iterations * unit_of(e, loop));
}

/* Whole strips need no vsetvli, and move the cursors by constants. A last, shorter strip runs the
 * same code. */
static void repeat(struct emitter *e, enum loop loop, struct label top)
{
    struct label done = asm_label(e->as);
    int rest = e->cursors.temporary;

    asm_branch(e->as, RV_BGE, e->left[loop], ZERO, top);
    if (loop == e->cursors.strip_loop) {
        EMIT(e->as, RV_ADDI, rest, e->left[loop], e->cursors.lanes);
        asm_branch(e->as, RV_BGE, ZERO, rest, done);
        set_vtype(e, rest, e->layout->usual_bytes);
        asm_jump(e->as, top);
    }
    asm_bind(e->as, done);
}

/* A loop of whole iterations, which may run no times. */
static void emit_counted(struct emitter *e, enum loop loop, enum section section, int iterations)
{
    struct label done = asm_label(e->as);

    enter_loop(e, loop, iterations);
    asm_branch(e->as, RV_BLT, e->left[loop], ZERO, done);

    struct label top = asm_label_here(e->as);

    if (loop == TAP_LOOP)
        cursors_begin_tap(&e->cursors);
    emit_section(e, section);
    advance(e, loop, iterations);
    asm_branch(e->as, RV_BGE, e->left[loop], ZERO, top);
    asm_bind(e->as, done);
}

static void emit_inner_loop(struct emitter *e)
{
    struct label test = asm_label(e->as), done = asm_label(e->as);
    int left = e->left[INNER_LOOP], rest = e->cursors.temporary;

    if (section_size(e->layout, PAIR)) {
        emit_counted(e, INNER_LOOP, PAIR, 2);
        EMIT(e->as, RV_ADDI, rest, left, 2 * unit_of(e, INNER_LOOP));
        asm_branch(e->as, RV_BEQ, rest, ZERO, done);
        EMIT(e->as, RV_ADDI, left, left, unit_of(e, INNER_LOOP));
        if (e->layout->ragged) {
            asm_branch(e->as, RV_BGE, ZERO, left, test);
            emit_ragged_pair(e, left);
        }
        asm_jump(e->as, e->layout->ragged ? done : test);
    } else {
        enter_loop(e, INNER_LOOP, 1);
    }

    struct label top = asm_label_here(e->as);

    emit_section(e, BEFORE_TAPS);
    if (has_taps(e->layout))
        emit_counted(e, TAP_LOOP, TAPS, 1);
    emit_section(e, BODY);
    advance(e, INNER_LOOP, 1);
    asm_bind(e->as, test);
    repeat(e, INNER_LOOP, top);
    if (!e->layout->down_rows)
        set_vtype(e, e->first_vl, e->layout->usual_bytes);
    asm_bind(e->as, done);
}

static rvg_status emit_entry(struct emitter *e)
{
    struct assembler *as = e->as;
    struct label whole = asm_label(as);

    for (int loop = 0; loop < (has_taps(e->layout) ? LOOP_COUNT : TAP_LOOP); loop++)
        e->left[loop] = asm_take_x(as);
    e->first_vl = asm_take_x(as);
    /* The assembler borrows one more for large constants. */
    RVG_TRY(cursors_open(&e->cursors, e->code, e->layout, as, e->layout->most_x + 1));
    e->columns = cursors_argument(&e->cursors, offsetof(struct stream_args, columns));
    e->rows = cursors_argument(&e->cursors, offsetof(struct stream_args, rows));
    if (has_taps(e->layout))
        e->taps = cursors_argument(&e->cursors, offsetof(struct stream_args, taps));

    /* vsetvli is exact only when it is asked for no more than a strip. */
    int columns = cursors_read(&e->cursors, e->columns, e->cursors.temporary);

    asm_load_immediate(as, e->first_vl, e->cursors.lanes);
    asm_branch(as, RV_BGE, columns, e->first_vl, whole);
    asm_move(as, e->first_vl, columns);
    asm_bind(as, whole);
    set_vtype(e, e->first_vl, e->layout->usual_bytes);
    return RVG_OK;
}

rvg_status emit_loops(const struct code *code, struct loop_layout *layout, struct assembler *as)
{
    struct emitter e = {as, code, layout};

    RVG_TRY(emit_entry(&e));
    emit_section(&e, ENTRY);
    enter_loop(&e, OUTER_LOOP, 1);
    if (layout->unrolled) { /* the outer loop's count is not needed */
        e.last_vl = e.left[OUTER_LOOP];
        asm_load_immediate(as, e.last_vl, layout->last_lanes);
    }

    struct label top = asm_label_here(as);

    emit_section(&e, OUTER);
    emit_inner_loop(&e);
    if (layout->unrolled)
        return RVG_OK;
    emit_section(&e, END);
    advance(&e, OUTER_LOOP, 1);
    repeat(&e, OUTER_LOOP, top);
    return RVG_OK;
}
