/* Where each format keeps its operands. Private to the encoder and the disassembler. */
#ifndef CPU_RV64_ASM_FORMAT_H
#define CPU_RV64_ASM_FORMAT_H

#include "cpu/rv64/asm/instruction.h"

enum syntax {
    SYNTAX_NONE,
    SYNTAX_REGISTER,
    SYNTAX_BASE, /* "(register)" */
    SYNTAX_NUMBER,
    SYNTAX_OFFSET, /* a number that a base follows */
    SYNTAX_TARGET,
    SYNTAX_CSR,
    SYNTAX_VTYPE,
    SYNTAX_ROUNDING,
};

/* It holds `lowest` to `lowest + mask`, as the value's bits under `mask`. */
struct field {
    int32_t lowest;
    uint32_t mask : 22, shift : 6, syntax : 4;
};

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
