/* reduce_huge_angle, as a scalar loop over the lanes of a strip. A strip with no huge angle jumps
 * over it. It saves the registers that it uses, so the kernel around it gives up none. */
#include "cpu/huge_angle.h"

#include "cpu/elementary.h"
#include "cpu/rv64/stream/code.h"

enum { LEFT = A0, BITS, FIELD, PLACES, HIGH, LOW, RESULT, LAST_SAVED, SAVED_BYTES = 64 };

/* The slot of LAST_SAVED holds F0. */
static void transfer_saved(struct assembler *as, int x_opcode, int f_opcode)
{
    for (int reg = LEFT; reg <= LAST_SAVED; reg++)
        EMIT(as, reg < LAST_SAVED ? x_opcode : f_opcode, reg < LAST_SAVED ? reg : F0,
             INT64_C(8) * (reg - LEFT), SP);
}

/* RESULT = RESULT op constant */
static void apply(struct assembler *as, int opcode, int64_t constant)
{
    asm_load_immediate(as, LOW, constant);
    EMIT(as, opcode, RESULT, RESULT, LOW);
}

static void negate_if_negative(struct assembler *as, int reg, int tested)
{
    EMIT(as, RV_SRAI, LOW, tested, 63);
    EMIT(as, RV_XOR, reg, reg, LOW);
    EMIT(as, RV_SUB, reg, reg, LOW);
}

/* Leaves RESULT alone unless BITS are those of a huge angle. */
static void emit_lane(struct assembler *as, int quarter_turns)
{
    struct label found = asm_label(as), done = asm_label(as);

    EMIT(as, RV_SRLI, FIELD, BITS, MANTISSA_BITS);
    EMIT(as, RV_ANDI, FIELD, FIELD, 0xff);
    EMIT(as, RV_ADDI, FIELD, FIELD, -FIRST_HUGE_FIELD);
    asm_load_immediate(as, PLACES, WINDOW_FIELDS);
    for (int i = 0; i < TURN_WINDOWS; i++) {
        asm_load_immediate(as, HIGH, turn_windows[i].high);
        asm_load_immediate(as, LOW, turn_windows[i].low);
        asm_branch(as, RV_BLTU, FIELD, PLACES, found);
        EMIT(as, RV_SUB, FIELD, FIELD, PLACES);
    }
    asm_jump(as, done);
    asm_bind(as, found);
    asm_load_immediate(as, PLACES, 1 << MANTISSA_BITS);
    EMIT(as, RV_REMU, RESULT, BITS, PLACES);
    EMIT(as, RV_ADD, PLACES, PLACES, RESULT);
    EMIT(as, RV_SLL, PLACES, PLACES, FIELD);
    EMIT(as, RV_MUL, HIGH, HIGH, PLACES);
    EMIT(as, RV_MULH, RESULT, LOW, PLACES);
    EMIT(as, RV_ADD, RESULT, RESULT, HIGH);
    negate_if_negative(as, RESULT, BITS);
    apply(as, RV_ADD, (int64_t)((uint64_t)QUARTER_TURN * (quarter_turns + 1)));
    negate_if_negative(as, RESULT, RESULT);
    apply(as, RV_SUB, QUARTER_TURN);
    apply(as, RV_MULH, RADIANS_OF_TURN);
    EMIT(as, RV_FCVT_S_L, F0, RESULT);
    EMIT(as, RV_FMV_X_W, RESULT, F0);
    apply(as, RV_SUB, RADIAN_BITS << MANTISSA_BITS);
    asm_bind(as, done);
}

/* Both vectors are rotated by a lane at a time, until they are back where they began. */
void emit_huge_angles(struct assembler *as, int reduced, int x, int quarter_turns)
{
    EMIT(as, RV_ADDI, SP, SP, -SAVED_BYTES);
    transfer_saved(as, RV_SD, RV_FSD);
    EMIT(as, RV_CSRRS, LEFT, CSR_VL, ZERO);
    struct label top = asm_label_here(as);

    EMIT(as, RV_VMV_X_S, BITS, x);
    EMIT(as, RV_VMV_X_S, RESULT, reduced);
    EMIT(as, RV_VSLIDE1DOWN_VX, x, x, BITS);
    emit_lane(as, quarter_turns);
    EMIT(as, RV_VSLIDE1DOWN_VX, reduced, reduced, RESULT);
    EMIT(as, RV_ADDI, LEFT, LEFT, -1);
    asm_branch(as, RV_BNE, LEFT, ZERO, top);
    transfer_saved(as, RV_LD, RV_FLD);
    EMIT(as, RV_ADDI, SP, SP, SAVED_BYTES);
}
