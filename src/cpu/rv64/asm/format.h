/* Where each format keeps its operands. Private to the encoder and the disassembler. */
#ifndef CPU_RV64_ASM_FORMAT_H
#define CPU_RV64_ASM_FORMAT_H

#include "cpu/rv64/asm/instruction.h"

enum syntax {
    SYNTAX_NONE,
    SYNTAX_REGISTER,
    SYNTAX_BASE, /* "(register)" */
    SYNTAX_NUMBER,
    SYNTAX_CSR,
    SYNTAX_VTYPE,
    SYNTAX_ROUNDING,
    SYNTAX_SIGNED, /* a number that may be negative, as those after it may */
    SYNTAX_OFFSET, /* one that a base follows */
    SYNTAX_TARGET,
};

enum { BANK_REGISTERS = 32 };

/* It holds field_lowest to field_lowest + mask, as the value's bits under `mask`. */
struct field {
    uint32_t mask : 21, shift : 5, syntax : 4;
    uint32_t bank : 2; /* of a register: the number of its bank's first, over BANK_REGISTERS */
};

static inline int64_t field_lowest(struct field field)
{
    return field.syntax >= SYNTAX_SIGNED ? ~(int64_t)(field.mask / 2)
                                         : (int64_t)field.bank * BANK_REGISTERS;
}

/* An immediate whose bits lie in several runs. */
enum scatter { SCATTER_NONE, SCATTER_STORE, SCATTER_BRANCH, SCATTER_JUMP };

enum { MASK_BIT = 1 << 25, SEGMENTS_BIT_SHIFT = 29, TAKES_SEGMENTS = 7 << RV_SEGMENTS_SHIFT };

struct format {
    struct field fields[MAX_OPERANDS];
    uint16_t flags; /* those that its opcodes take */
    bool names_v0;
    uint8_t scatter, scattered_operand;
};

const struct format *format_of(int opcode);

#endif
