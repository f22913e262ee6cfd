#include "cpu/rv64/asm/instruction.h"

#include "cpu/rv64/asm/format.h"

/* clang-format off */
#define REGISTER(first, shift) {first, 31, shift, SYNTAX_REGISTER}
#define UNSIGNED(bits, shift, syntax) {0, (1 << (bits)) - 1, shift, syntax}
#define SIGNED(bits, shift, syntax) {-(1 << ((bits) - 1)), (1 << (bits)) - 1, shift, syntax}

#define FIELDS(X)                                          \
    X(NO_FIELD,      {0})                                  \
    X(XD,            REGISTER(X0, 7))                      \
    X(XS1,           REGISTER(X0, 15))                     \
    X(XS2,           REGISTER(X0, 20))                     \
    X(FD,            REGISTER(F0, 7))                      \
    X(FS1,           REGISTER(F0, 15))                     \
    X(FS2,           REGISTER(F0, 20))                     \
    X(FS3,           REGISTER(F0, 27))                     \
    X(VD,            REGISTER(V0, 7))                      \
    X(VS1,           REGISTER(V0, 15))                     \
    X(VS2,           REGISTER(V0, 20))                     \
    X(VD_PAIR,       {V0, 30, 7, SYNTAX_REGISTER})         \
    X(VS1_PAIR,      {V0, 30, 15, SYNTAX_REGISTER})        \
    X(BASE,          {X0, 31, 15, SYNTAX_BASE})            \
    X(SIMM5,         SIGNED(5, 15, SYNTAX_SIGNED))         \
    X(SIMM12,        SIGNED(12, 20, SYNTAX_SIGNED))        \
    X(UIMM5,         UNSIGNED(5, 15, SYNTAX_NUMBER))       \
    X(UIMM6,         UNSIGNED(6, 20, SYNTAX_NUMBER))       \
    X(UIMM20,        UNSIGNED(20, 12, SYNTAX_NUMBER))      \
    X(VTYPE,         UNSIGNED(8, 20, SYNTAX_VTYPE))        \
    X(CSR_NUMBER,    UNSIGNED(12, 20, SYNTAX_CSR))         \
    X(ROUNDING,      UNSIGNED(3, 12, SYNTAX_ROUNDING))     \
    X(LOAD_OFFSET,   SIGNED(12, 20, SYNTAX_OFFSET))        \
    X(STORE_OFFSET,  SIGNED(12, SCATTERED, SYNTAX_OFFSET)) \
    X(BRANCH_TARGET, SIGNED(13, SCATTERED, SYNTAX_TARGET)) \
    X(JUMP_TARGET,   SIGNED(21, SCATTERED, SYNTAX_TARGET))

#define FORMATS(X)                                                              \
    X(XXX,        {XD, XS1, XS2})                                               \
    X(XXI,        {XD, XS1, SIMM12})                                            \
    X(SHIFT,      {XD, XS1, UIMM6})                                             \
    X(UPPER,      {XD, UIMM20})                                                 \
    X(LOAD,       {XD, LOAD_OFFSET, BASE})                                      \
    X(FLOAD,      {FD, LOAD_OFFSET, BASE})                                      \
    X(STORE,      {XS2, STORE_OFFSET, BASE}, .scatter = SCATTER_STORE, 1)       \
    X(FSTORE,     {FS2, STORE_OFFSET, BASE}, .scatter = SCATTER_STORE, 1)       \
    X(BRANCH,     {XS1, XS2, BRANCH_TARGET}, .scatter = SCATTER_BRANCH, 2)      \
    X(JUMP,       {XD, JUMP_TARGET}, .scatter = SCATTER_JUMP, 1)                \
    X(CSR,        {XD, CSR_NUMBER, XS1})                                        \
    X(CSR_IMM,    {XD, CSR_NUMBER, UIMM5})                                      \
    X(FFFF,       {FD, FS1, FS2, FS3})                                          \
    X(FFF,        {FD, FS1, FS2})                                               \
    X(FF,         {FD, FS1})                                                    \
    X(XFF,        {XD, FS1, FS2})                                               \
    X(XF,         {XD, FS1})                                                    \
    X(XF_RM,      {XD, FS1, ROUNDING})                                          \
    X(FX,         {FD, XS1})                                                    \
    X(VSETVLI,    {XD, XS1, VTYPE})                                             \
    X(VSETIVLI,   {XD, UIMM5, VTYPE})                                           \
    X(V_UNIT,     {VD, BASE}, RV_MASKED | TAKES_SEGMENTS)                       \
    X(V_STRIDED,  {VD, BASE, XS2}, RV_MASKED | TAKES_SEGMENTS)                  \
    X(V_INDEXED,  {VD, BASE, VS2}, RV_MASKED | TAKES_SEGMENTS)                  \
    X(V_WHOLE,    {VD, BASE})                                                   \
    X(V_COPY,     {VD, VS2})                                                    \
    X(V,          {VD}, RV_MASKED)                                              \
    X(VV,         {VD, VS2}, RV_MASKED)                                         \
    X(VVV,        {VD, VS2, VS1}, RV_MASKED)                                    \
    X(VVX,        {VD, VS2, XS1}, RV_MASKED)                                    \
    X(VVF,        {VD, VS2, FS1}, RV_MASKED)                                    \
    X(VVI,        {VD, VS2, SIMM5}, RV_MASKED)                                  \
    X(VVU,        {VD, VS2, UIMM5}, RV_MASKED)                                  \
    X(FMA_V,      {VD, VS1, VS2}, RV_MASKED)                                    \
    X(FMA_X,      {VD, XS1, VS2}, RV_MASKED)                                    \
    X(FMA_F,      {VD, FS1, VS2}, RV_MASKED)                                    \
    X(MASKS,      {VD, VS2, VS1})                                               \
    X(MATRIX,     {VD_PAIR, VS1, VS2})                                          \
    X(SLIDING,    {VD_PAIR, VS1_PAIR, VS2})                                     \
    X(COUNT_MASK, {XD, VS2}, RV_MASKED)                                         \
    X(MERGE_V,    {VD, VS2, VS1}, .names_v0 = true)                             \
    X(MERGE_X,    {VD, VS2, XS1}, .names_v0 = true)                             \
    X(MERGE_F,    {VD, VS2, FS1}, .names_v0 = true)                             \
    X(MERGE_I,    {VD, VS2, SIMM5}, .names_v0 = true)                           \
    X(MOVE_V,     {VD, VS1})                                                    \
    X(MOVE_X,     {VD, XS1})                                                    \
    X(MOVE_F,     {VD, FS1})                                                    \
    X(MOVE_I,     {VD, SIMM5})                                                  \
    X(TO_X,       {XD, VS2})                                                    \
    X(TO_F,       {FD, VS2})
/* clang-format on */

#define AS_FIELD_NAME(NAME, ...) NAME,
enum field_name { FIELDS(AS_FIELD_NAME) };

#define AS_FIELD(NAME, ...) __VA_ARGS__,
static const struct field fields[] = {FIELDS(AS_FIELD)};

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

const struct field *field_of(const struct format *format, int operand)
{
    return &fields[format->fields[operand]];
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
    uint64_t word = fixed_bits[instruction->opcode & RV_OPCODE_MASK];
    uint64_t excess = flags & ~format->flags;

#pragma GCC unroll 4
    for (int i = 0; i < MAX_OPERANDS; i++) {
        const struct field *field = &fields[format->fields[i]];
        uint64_t operand = instruction->operands[i], mask = field->mask;

        excess |= (operand - field->lowest) & ~mask;
        word |= (operand & mask) << field->shift;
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
        const struct field *field = field_of(format, i);
        int64_t bits = field->shift == SCATTERED ? gather(format, word) : word >> field->shift;

        instruction.operands[i] = field->lowest + ((bits - field->lowest) & field->mask);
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
    return field_of(format, format->scattered_operand)->syntax == SYNTAX_TARGET;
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
