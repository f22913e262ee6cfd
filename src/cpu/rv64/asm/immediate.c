/* The assembler's operations on constants of any size. */
#include <string.h>

#include "base/dtype.h"
#include "cpu/rv64/asm/assembler.h"

void asm_load_immediate(struct assembler *as, int rd, int64_t value)
{
    int64_t low = ((value & 0xfff) ^ 0x800) - 0x800;
    uint64_t high = (uint64_t)value - (uint64_t)low;

    if (!high) {
        EMIT(as, RV_ADDI, rd, ZERO, low);
    } else if (value == (int32_t)value) {
        EMIT(as, RV_LUI, rd, high >> 12 & 0xfffff);
        if (low)
            EMIT(as, RV_ADDIW, rd, rd, low);
    } else {
        int shift = __builtin_ctzll(high);

        asm_load_immediate(as, rd, (int64_t)high >> shift);
        EMIT(as, RV_SLLI, rd, rd, shift);
        if (low)
            EMIT(as, RV_ADDI, rd, rd, low);
    }
}

static void apply_constant(struct assembler *as, enum opcode opcode, int rd, int rs, int64_t value)
{
    int constant = rd == rs ? asm_take_x(as) : rd;

    asm_load_immediate(as, constant, value);
    EMIT(as, opcode, rd, rs, constant);
    if (rd == rs)
        asm_release(as, constant);
}

void asm_add_immediate(struct assembler *as, int rd, int rs, int64_t value)
{
    int64_t first = value < 0 ? -2048 : 2032; /* both keep a stack pointer aligned */

    if (value == 0 && rd == rs)
        return;
    if (fits_immediate(value)) {
        EMIT(as, RV_ADDI, rd, rs, value);
    } else if (fits_immediate(value - first)) {
        EMIT(as, RV_ADDI, rd, rs, first);
        EMIT(as, RV_ADDI, rd, rd, value - first);
    } else {
        apply_constant(as, RV_ADD, rd, rs, value);
    }
}

void asm_multiply_immediate(struct assembler *as, int rd, int rs, int64_t value)
{
    if (value == 0 || value == 1)
        asm_move(as, rd, value ? rs : ZERO);
    else if (value > 0 && (value & (value - 1)) == 0)
        EMIT(as, RV_SLLI, rd, rs, __builtin_ctzll(value));
    else
        apply_constant(as, RV_MUL, rd, rs, value);
}

int32_t asm_float_bits(int64_t bytes, float value)
{
    int32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bytes == sizeof bits ? bits : f16_bits(value) - (1 << 16);
}

void asm_load_float(struct assembler *as, int fd, float value)
{
    asm_load_float_bits(as, fd, asm_float_bits(sizeof value, value));
}

void asm_load_float_bits(struct assembler *as, int fd, int32_t bits)
{
    int reg = bits ? asm_take_x(as) : ZERO;

    if (bits)
        asm_load_immediate(as, reg, bits);
    EMIT(as, RV_FMV_W_X, fd, reg);
    asm_release(as, reg);
}

int asm_take_argument(struct assembler *as, int64_t offset)
{
    int reg = asm_take_x(as);

    if (fits_immediate(offset)) {
        EMIT(as, RV_LD, reg, offset, A0);
    } else {
        asm_add_immediate(as, reg, A0, offset);
        EMIT(as, RV_LD, reg, 0, reg);
    }
    return reg;
}
