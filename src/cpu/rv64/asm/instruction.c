#include "cpu/rv64/asm/instruction.h"

#include "cpu/rv64/asm/format.h"

/* clang-format off */
#define REGISTER(first, shift) {31, shift, SYNTAX_REGISTER, (first) / BANK_REGISTERS}
#define PAIR(shift) {30, shift, SYNTAX_REGISTER, V0 / BANK_REGISTERS}
#define NUMBER(bits, shift, syntax) {(1 << (bits)) - 1, shift, syntax}

#define XD REGISTER(X0, 7)
#define XS1 REGISTER(X0, 15)
#define XS2 REGISTER(X0, 20)
#define FD REGISTER(F0, 7)
#define FS1 REGISTER(F0, 15)
#define FS2 REGISTER(F0, 20)
#define VD REGISTER(V0, 7)
#define VS1 REGISTER(V0, 15)
#define VS2 REGISTER(V0, 20)
#define BASE {31, 15, SYNTAX_BASE, X0 / BANK_REGISTERS}
#define SIMM5 NUMBER(5, 15, SYNTAX_SIGNED)
#define UIMM5 NUMBER(5, 15, SYNTAX_NUMBER)
#define VTYPE NUMBER(8, 20, SYNTAX_VTYPE)

#define FORMATS(X)                                                                              \
    X(XXX,        {XD, XS1, XS2})                                                               \
    X(XXI,        {XD, XS1, NUMBER(12, 20, SYNTAX_SIGNED)})                                     \
    X(SHIFT,      {XD, XS1, NUMBER(6, 20, SYNTAX_NUMBER)})                                      \
    X(UPPER,      {XD, NUMBER(20, 12, SYNTAX_NUMBER)})                                          \
    X(LOAD,       {XD, NUMBER(12, 20, SYNTAX_OFFSET), BASE})                                    \
    X(FLOAD,      {FD, NUMBER(12, 20, SYNTAX_OFFSET), BASE})                                    \
    X(STORE,      {XS2, NUMBER(12, 0, SYNTAX_OFFSET), BASE}, .scatter = SCATTER_STORE, 1)       \
    X(FSTORE,     {FS2, NUMBER(12, 0, SYNTAX_OFFSET), BASE}, .scatter = SCATTER_STORE, 1)       \
    X(BRANCH,     {XS1, XS2, NUMBER(13, 0, SYNTAX_TARGET)}, .scatter = SCATTER_BRANCH, 2)       \
    X(JUMP,       {XD, NUMBER(21, 0, SYNTAX_TARGET)}, .scatter = SCATTER_JUMP, 1)               \
    X(CSR,        {XD, NUMBER(12, 20, SYNTAX_CSR), XS1})                                        \
    X(CSR_IMM,    {XD, NUMBER(12, 20, SYNTAX_CSR), UIMM5})                                      \
    X(FFFF,       {FD, FS1, FS2, REGISTER(F0, 27)})                                             \
    X(FFF,        {FD, FS1, FS2})                                                               \
    X(FF,         {FD, FS1})                                                                    \
    X(XFF,        {XD, FS1, FS2})                                                               \
    X(XF,         {XD, FS1})                                                                    \
    X(XF_RM,      {XD, FS1, NUMBER(3, 12, SYNTAX_ROUNDING)})                                    \
    X(FX,         {FD, XS1})                                                                    \
    X(VSETVLI,    {XD, XS1, VTYPE})                                                             \
    X(VSETIVLI,   {XD, UIMM5, VTYPE})                                                           \
    X(V_UNIT,     {VD, BASE}, RV_MASKED | TAKES_SEGMENTS)                                       \
    X(V_STRIDED,  {VD, BASE, XS2}, RV_MASKED | TAKES_SEGMENTS)                                  \
    X(V_INDEXED,  {VD, BASE, VS2}, RV_MASKED | TAKES_SEGMENTS)                                  \
    X(V_WHOLE,    {VD, BASE})                                                                   \
    X(V_COPY,     {VD, VS2})                                                                    \
    X(V,          {VD}, RV_MASKED)                                                              \
    X(VV,         {VD, VS2}, RV_MASKED)                                                         \
    X(VVV,        {VD, VS2, VS1}, RV_MASKED)                                                    \
    X(VVX,        {VD, VS2, XS1}, RV_MASKED)                                                    \
    X(VVF,        {VD, VS2, FS1}, RV_MASKED)                                                    \
    X(VVI,        {VD, VS2, SIMM5}, RV_MASKED)                                                  \
    X(VVU,        {VD, VS2, UIMM5}, RV_MASKED)                                                  \
    X(FMA_V,      {VD, VS1, VS2}, RV_MASKED)                                                    \
    X(FMA_X,      {VD, XS1, VS2}, RV_MASKED)                                                    \
    X(FMA_F,      {VD, FS1, VS2}, RV_MASKED)                                                    \
    X(MASKS,      {VD, VS2, VS1})                                                               \
    X(MATRIX,     {PAIR(7), VS1, VS2})                                                          \
    X(SLIDING,    {PAIR(7), PAIR(15), VS2})                                                     \
    X(COUNT_MASK, {XD, VS2}, RV_MASKED)                                                         \
    X(MERGE_V,    {VD, VS2, VS1}, .names_v0 = true)                                             \
    X(MERGE_X,    {VD, VS2, XS1}, .names_v0 = true)                                             \
    X(MERGE_F,    {VD, VS2, FS1}, .names_v0 = true)                                             \
    X(MERGE_I,    {VD, VS2, SIMM5}, .names_v0 = true)                                           \
    X(MOVE_V,     {VD, VS1})                                                                    \
    X(MOVE_X,     {VD, XS1})                                                                    \
    X(MOVE_F,     {VD, FS1})                                                                    \
    X(MOVE_I,     {VD, SIMM5})                                                                  \
    X(TO_X,       {XD, VS2})                                                                    \
    X(TO_F,       {FD, VS2})
/* clang-format on */

#define AS_FORMAT_NAME(NAME, ...) FORMAT_##NAME,
enum format_name { FORMATS(AS_FORMAT_NAME) };

#define AS_FORMAT(NAME, ...) {__VA_ARGS__},
static const struct format formats[] = {FORMATS(AS_FORMAT)};

/* By opcode. One array of both would be half padding. */
#define AS_BITS(NAME, FORMAT, bits) bits,
#define AS_FORMAT_INDEX(NAME, FORMAT, bits) FORMAT_##FORMAT,
static const uint32_t fixed_bits[] = {INSTRUCTIONS(AS_BITS)};
static const uint8_t format_indices[] = {INSTRUCTIONS(AS_FORMAT_INDEX)};

/* Bits `from` and up of an immediate lie at `to` and up of the word. */
static const struct run {
    uint8_t from, to, bits;
} runs[][4] = {
    [SCATTER_STORE] = {{0, 7, 5}, {5, 25, 7}},
    [SCATTER_BRANCH] = {{1, 8, 4}, {5, 25, 6}, {11, 7, 1}, {12, 31, 1}},
    [SCATTER_JUMP] = {{1, 21, 10}, {11, 20, 1}, {12, 12, 8}, {20, 31, 1}},
};

const struct format *format_of(int opcode)
{
    return &formats[format_indices[opcode & RV_OPCODE_MASK]];
}

static uint32_t scatter(const struct format *format, uint32_t value)
{
    uint32_t word = 0;

    for (const struct run *run = runs[format->scatter]; run < runs[format->scatter + 1]; run++)
        word |= (value >> run->from & ((1u << run->bits) - 1)) << run->to;
    return word;
}

static uint32_t gather(const struct format *format, uint32_t word)
{
    uint32_t value = 0;

    for (const struct run *run = runs[format->scatter]; run < runs[format->scatter + 1]; run++)
        value |= (word >> run->to & ((1u << run->bits) - 1)) << run->from;
    return value;
}

uint32_t instruction_encode(const struct instruction *instruction)
{
    int flags = instruction->opcode & ~RV_OPCODE_MASK;
    const struct format *format = format_of(instruction->opcode);
    uint32_t word = fixed_bits[instruction->opcode & RV_OPCODE_MASK];
    uint64_t excess = flags & ~format->flags;

#pragma GCC unroll 4
    for (int i = 0; i < MAX_OPERANDS; i++) {
        struct field field = format->fields[i];
        uint64_t operand = instruction->operands[i];

        excess |= (operand - field_lowest(field)) & ~(uint64_t)field.mask;
        word |= field.shift ? (operand & field.mask) << field.shift : 0;
    }
    if (format->scatter) {
        uint32_t immediate = instruction->operands[format->scattered_operand];

        excess |= format->scatter != SCATTER_STORE && immediate % 2;
        word |= scatter(format, immediate);
    }
    if (flags & RV_MASKED)
        word &= ~MASK_BIT;
    return excess ? 0 : word | (uint32_t)flags >> RV_SEGMENTS_SHIFT << SEGMENTS_BIT_SHIFT;
}

/* What the word would be if it had this opcode. */
static struct instruction read_as(int opcode, uint32_t word)
{
    const struct format *format = format_of(opcode);
    uint32_t flags = (word & MASK_BIT ? 0 : RV_MASKED) | word >> SEGMENTS_BIT_SHIFT
                                                                     << RV_SEGMENTS_SHIFT;
    struct instruction instruction = {opcode | (flags & format->flags)};

    for (int i = 0; i < MAX_OPERANDS; i++) {
        struct field field = format->fields[i];
        uint32_t bits = field.shift ? word >> field.shift : gather(format, word);

        instruction.operands[i] =
            field_lowest(field) + (int64_t)((bits - field_lowest(field)) & field.mask);
    }
    return instruction;
}

bool instruction_decode(uint32_t word, struct instruction *instruction)
{
    const uint32_t major_opcode = 0x7f;

    for (int opcode = 0; opcode < OPCODE_COUNT; opcode++) {
        if ((fixed_bits[opcode] ^ word) & major_opcode)
            continue;
        *instruction = read_as(opcode, word);
        if (instruction_encode(instruction) == word)
            return true;
    }
    return false;
}

bool instruction_displacement(const struct instruction *instruction, int64_t *bytes)
{
    const struct format *format = format_of(instruction->opcode);

    *bytes = instruction->operands[format->scattered_operand];
    return format->fields[format->scattered_operand].syntax == SYNTAX_TARGET;
}

int rv_vtype(int element_bits, int lmul_log2)
{
    return VTYPE_TAIL_AGNOSTIC | VTYPE_MASK_AGNOSTIC | log2_of_size(element_bits / 8) << 3 |
           (lmul_log2 & 7);
}

int rv_sized(int opcode_for_bytes, int64_t element_bytes)
{
    return opcode_for_bytes + (RV_VLE16_V - RV_VLE8_V) * log2_of_size(element_bytes);
}
