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

/* It holds `lowest` to `lowest + mask`, as the value's bits under `mask`. */
struct field {
    _Alignas(16) int32_t lowest; /* aligned, so that an index is scaled by a shift */
    int32_t mask;
    uint8_t shift, syntax;
};

/* The shift of a scattered immediate, which takes it out of the word. */
enum { SCATTERED = 32 };

/* An immediate whose bits lie in several runs. */
enum scatter { SCATTER_NONE, SCATTER_STORE, SCATTER_BRANCH, SCATTER_JUMP };

enum { MASK_BIT = 1 << 25, SEGMENTS_BIT_SHIFT = 29, TAKES_SEGMENTS = 7 << RV_SEGMENTS_SHIFT };

struct format {
    uint8_t fields[MAX_OPERANDS]; /* see field_of */
    uint16_t flags;               /* those that its opcodes take */
    bool names_v0;
    uint8_t scatter, scattered_operand;
};

const struct format *format_of(int opcode);
const struct field *field_of(const struct format *format, int operand);

#endif
