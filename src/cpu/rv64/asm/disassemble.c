#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <graph/status.h>

#include "cpu/kernel.h"
#include "cpu/rv64/asm/assembler.h"
#include "cpu/rv64/asm/format.h"

#define AS_NAME(NAME, FORMAT, bits) #NAME,
static const char names[][20] = {INSTRUCTIONS(AS_NAME)};

static const char register_names[][5] = {
    "zero", "ra",  "sp",  "gp",  "tp",  "t0",  "t1",   "t2",   "s0",  "s1",  "a0",   "a1",  "a2",
    "a3",   "a4",  "a5",  "a6",  "a7",  "s2",  "s3",   "s4",   "s5",  "s6",  "s7",   "s8",  "s9",
    "s10",  "s11", "t3",  "t4",  "t5",  "t6",  "ft0",  "ft1",  "ft2", "ft3", "ft4",  "ft5", "ft6",
    "ft7",  "fs0", "fs1", "fa0", "fa1", "fa2", "fa3",  "fa4",  "fa5", "fa6", "fa7",  "fs2", "fs3",
    "fs4",  "fs5", "fs6", "fs7", "fs8", "fs9", "fs10", "fs11", "ft8", "ft9", "ft10", "ft11"};

RVG_PRINTF(2) static void append(struct instruction_text *out, const char *format, ...)
{
    size_t used = strlen(out->text);
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(out->text + used, sizeof out->text - used, format, arguments);
    va_end(arguments);
}

/* The count of segments goes before the element width: vlse32.v becomes vlsseg2e32.v. */
static void append_mnemonic(struct instruction_text *out, int opcode)
{
    const char *name = names[opcode & RV_OPCODE_MASK];
    int fields = (opcode >> RV_SEGMENTS_SHIFT) + 1;

    for (const char *c = name; *c; c++) {
        if (fields > 1 && c == strchr(name, 'E'))
            append(out, "seg%d", fields);
        append(out, "%c", *c == '_' ? '.' : *c | ('a' - 'A'));
    }
}

static void append_register(struct instruction_text *out, int64_t number)
{
    if (number >= X0 && number < V0)
        append(out, "%s", register_names[number - X0]);
    else
        append(out, "v%" PRId64, number - V0);
}

static void append_vtype(struct instruction_text *out, int64_t vtype)
{
    static const char *const groups[] = {"m1", "m2", "m4", "m8", NULL, "mf8", "mf4", "mf2"};
    int width = vtype >> 3 & 7;

    if (width > 3 || !groups[vtype & 7])
        append(out, "%" PRId64, vtype);
    else
        append(out, "e%d, %s, %s, %s", 8 << width, groups[vtype & 7],
               vtype & VTYPE_TAIL_AGNOSTIC ? "ta" : "tu",
               vtype & VTYPE_MASK_AGNOSTIC ? "ma" : "mu");
}

static void append_csr(struct instruction_text *out, int64_t csr)
{
    switch (csr) {
    case CSR_FRM: append(out, "frm"); break;
    case CSR_VXRM: append(out, "vxrm"); break;
    case CSR_VL: append(out, "vl"); break;
    case CSR_VTYPE: append(out, "vtype"); break;
    default: append(out, "%" PRId64, csr);
    }
}

static void append_operand(struct instruction_text *out, enum syntax syntax, int64_t operand,
                           const char *label)
{
    static const char *const roundings[] = {"rne", "rtz", "rdn", "rup", "rmm", "?", "?", "dyn"};

    switch (syntax) {
    case SYNTAX_REGISTER: append_register(out, operand); break;
    case SYNTAX_BASE:
        append(out, "(");
        append_register(out, operand);
        append(out, ")");
        break;
    case SYNTAX_TARGET:
        if (label)
            append(out, "%s", label);
        else
            append(out, ".%+" PRId64, operand);
        break;
    case SYNTAX_CSR: append_csr(out, operand); break;
    case SYNTAX_VTYPE: append_vtype(out, operand); break;
    case SYNTAX_ROUNDING: append(out, "%s", roundings[operand & 7]); break;
    default: append(out, "%" PRId64, operand);
    }
}

struct instruction_text instruction_format(const struct instruction *instruction, const char *label)
{
    const struct format *format = format_of(instruction->opcode);
    struct instruction_text out = {""};
    const char *separator = " ";

    append_mnemonic(&out, instruction->opcode);
    for (int i = 0; i < MAX_OPERANDS && field_of(format, i)->syntax != SYNTAX_NONE; i++) {
        append(&out, "%s", separator);
        append_operand(&out, field_of(format, i)->syntax, instruction->operands[i], label);
        separator = field_of(format, i)->syntax == SYNTAX_OFFSET ? "" : ", ";
    }
    if (format->names_v0)
        append(&out, ", v0");
    if (instruction->opcode & RV_MASKED)
        append(&out, ", v0.t");
    return out;
}

/* The position that the instruction at `position` branches to, or -1. */
static int64_t branch_target(const struct instruction *instruction, int64_t position)
{
    int64_t bytes;

    return instruction_displacement(instruction, &bytes)
               ? position + bytes / (int64_t)sizeof(uint32_t)
               : -1;
}

/* Labels are numeric, which an assembler lets the next kernel use again. */
static void list_kernel(const struct generated_kernel *generated, FILE *out)
{
    unsigned char is_target[MAX_KERNEL_WORDS / CHAR_BIT + 1] = {0};
    int64_t count = generated->word_count;
    struct instruction instruction;

    for (int64_t i = 0; i < count; i++) {
        instruction_decode(generated->words[i], &instruction);
        int64_t target = branch_target(&instruction, i);

        if (target >= 0 && target < count)
            is_target[target / CHAR_BIT] |= 1 << target % CHAR_BIT;
    }
    fprintf(out, "# kernel %s\n", generated->name);
    for (int64_t i = 0; i < count; i++) {
        char label[24];

        instruction_decode(generated->words[i], &instruction);
        int64_t target = branch_target(&instruction, i);

        snprintf(label, sizeof label, "%" PRId64 "%c", target, target > i ? 'f' : 'b');
        if (is_target[i / CHAR_BIT] >> i % CHAR_BIT & 1)
            fprintf(out, "%" PRId64 ":\n", i);
        fprintf(out, "    %s\n", instruction_format(&instruction, label).text);
    }
}

void kernel_set_list(const struct kernel_set *set, FILE *out)
{
    FOR_EACH (const struct generated_kernel, generated, set->generated)
        list_kernel(generated, out);
}
