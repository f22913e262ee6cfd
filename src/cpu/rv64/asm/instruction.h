/* RV64GV instructions, to machine words and back. */
#ifndef CPU_RV64_ASM_INSTRUCTION_H
#define CPU_RV64_ASM_INSTRUCTION_H

#include <stdbool.h>
#include <stdint.h>

#include "cpu/rv64/asm/instruction_table.h"

#define AS_OPCODE(NAME, FORMAT, bits) RV_##NAME,
enum opcode { INSTRUCTIONS(AS_OPCODE) OPCODE_COUNT };
#undef AS_OPCODE

/* Or-ed into an opcode. RV_MASKED adds "v0.t"; rv_segments makes an access one of 1 to 8 fields. */
enum { RV_OPCODE_MASK = 0xfff, RV_MASKED = 1 << 12, RV_SEGMENTS_SHIFT = 13 };

static inline int rv_segments(int fields)
{
    return (fields - 1) << RV_SEGMENTS_SHIFT;
}

/* Registers are X0 + n, F0 + n and V0 + n. The ranges differ, so the wrong kind is refused. */
enum { X0 = 32, F0 = 64, V0 = 96, ZERO = X0, RA = X0 + 1, SP = X0 + 2, A0 = X0 + 10 };

enum csr { CSR_FRM = 0x002, CSR_VXRM = 0x00a, CSR_VL = 0xc20, CSR_VTYPE = 0xc21 };
enum float_rounding { FRM_NEAREST_EVEN, FRM_TO_ZERO, FRM_DOWN, FRM_UP, FRM_NEAREST_AWAY };
enum fixed_rounding { VXRM_NEAREST_UP, VXRM_NEAREST_EVEN, VXRM_DOWN, VXRM_ODD };

enum { VTYPE_TAIL_AGNOSTIC = 1 << 6, VTYPE_MASK_AGNOSTIC = 1 << 7 };

/* Of 1, 2, 4 or 8. Counting zeros would be a library call on rv64gc. */
static inline int log2_of_size(int64_t size)
{
    return (int)((size >> 1) - (size >> 3));
}

/* With "ta, ma"; clear those bits for "tu" or "mu". `lmul_log2` runs from -3 to 3. */
int rv_vtype(int element_bits, int lmul_log2);

/* The form of a vector access for other elements: rv_sized(RV_VLSE8_V, 4) is RV_VLSE32_V. */
int rv_sized(int opcode_for_bytes, int64_t element_bytes);

static inline int rv_matrix_product(bool a_is_signed, bool b_is_signed, int slide)
{
    return RV_SMT_VMADOTU + 4 * slide + 2 * a_is_signed + b_is_signed;
}

enum { MAX_OPERANDS = 4 };

/* Operands are in the order of assembly text, and 0 past the last: "ld rd, offset(base)",
 * "vlse32.v vd, (base), stride", "vfmacc.vf vd, rs1, vs2". The v0 of a merge is left out. */
struct instruction {
    int opcode;
    int64_t operands[MAX_OPERANDS];
};

/* 0, which is no instruction, where an operand or a flag does not fit. */
uint32_t instruction_encode(const struct instruction *instruction);

/* False for a word that is not in the table. */
bool instruction_decode(uint32_t word, struct instruction *instruction);

/* How a branch or a jump moves, in bytes; false for other instructions. */
bool instruction_displacement(const struct instruction *instruction, int64_t *bytes);

struct instruction_text {
    char text[64];
};

/* Text for an assembler. A branch goes to `label`, or if that is null, relative to ".". */
struct instruction_text instruction_format(const struct instruction *instruction,
                                           const char *label);

#endif
