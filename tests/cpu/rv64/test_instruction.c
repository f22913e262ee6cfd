#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"
#include "cpu/pack.h"
#include "cpu/rv64/asm/format.h"
#include "support/random.h"
#include "support/test.h"

/* The matrix instructions come last, and only clang knows them. */
enum {
    SAMPLES = 12,
    SAMPLE_COUNT = OPCODE_COUNT * SAMPLES,
    STANDARD_SAMPLES = RV_SMT_VMADOTU * SAMPLES
};

/* Samples 0 and 1 are the ends of each range. */
static int64_t random_operand(struct random *random, const struct field *field, int sample)
{
    int64_t low = field->lowest, high = low + field->mask;
    int64_t value = sample == 0 ? low : sample == 1 ? high : random_between(random, low, high);

    if (field->syntax == SYNTAX_ROUNDING)
        return value % (FRM_NEAREST_AWAY + 1);
    if (field->syntax == SYNTAX_VTYPE && sample > 1)
        return value & ~0x20; /* a width that has a name */
    return field->syntax == SYNTAX_TARGET || field->mask % 2 == 0 ? value & ~1 : value;
}

static struct instruction random_instruction(struct random *random, int index)
{
    const struct format *format = format_of(index / SAMPLES);
    struct instruction instruction = {index / SAMPLES};

    if (index % SAMPLES > 2)
        instruction.opcode |= random_bits(random) & format->flags;
    for (int i = 0; i < MAX_OPERANDS; i++)
        instruction.operands[i] = random_operand(random, field_of(format, i), index % SAMPLES);
    return instruction;
}

/* A cross build's tests run emulated, with no assembler to call. */
#ifndef __riscv

static const char binutils[] = "riscv64-linux-gnu-as -march=rv64gv_zfh -mno-relax";

static void assemble(const char *assembler, const char *text, uint32_t *words, size_t count)
{
    char directory[] = "/tmp/rvgraph-as-XXXXXX", command[256];

    ck_assert(mkdtemp(directory) && chdir(directory) == 0);
    snprintf(command, sizeof command,
             "%s -o code.o && riscv64-linux-gnu-objcopy -O binary -j .text code.o code", assembler);
    FILE *file = popen(command, "w");

    ck_assert(file && fputs(text, file) >= 0);
    ck_assert_msg(pclose(file) == 0, "'%s' is missing, or refused the text", assembler);
    file = fopen("code", "rb");
    ck_assert(file);
    ck_assert_uint_eq(fread(words, sizeof *words, count, file), count);
    ck_assert_int_eq(fgetc(file), EOF);
    ck_assert(!fclose(file) && !unlink("code") && !unlink("code.o") && !rmdir(directory));
}

/* Debian 12's assembler lacks this, so its f16 twin stands in. */
static bool is_too_new(const struct instruction *instruction)
{
    return (instruction->opcode & RV_OPCODE_MASK) == RV_VFWMACCBF16_VF;
}

/* The text is printed from the operands as given, not decoded from the word. So an operand that the
 * table puts in the wrong field differs from the assembler's, though it would decode unharmed. */
TEST(every_encoding_is_the_assemblers)
{
    static struct instruction instructions[STANDARD_SAMPLES];
    static uint32_t words[STANDARD_SAMPLES];
    struct random random = {1};
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    for (int i = 0; i < STANDARD_SAMPLES; i++) {
        struct instruction known = instructions[i] = random_instruction(&random, i);

        known.opcode += is_too_new(&known) ? RV_VFWMACC_VF - RV_VFWMACCBF16_VF : 0;
        fprintf(out, "%s\n", instruction_format(&known, NULL).text);
    }
    fclose(out);
    assemble(binutils, text, words, STANDARD_SAMPLES);
    for (int i = 0; i < STANDARD_SAMPLES; i++) /* funct6 is 111011 for 111100 */
        words[i] -= is_too_new(&instructions[i]) ? 1U << 26 : 0;
    for (int i = 0; i < STANDARD_SAMPLES; i++)
        ASSERT(instruction_encode(&instructions[i]) == words[i], "%s is %08x, not %08x",
               instruction_format(&instructions[i], NULL).text, words[i],
               instruction_encode(&instructions[i]));
    free(text);
}

/* The 16 forms, each with 32 sets of registers that overlap nowhere. Every register occurs in every
 * field that takes it. scripts/test-encodings sets CLANG; the two words are from there. */
TEST(every_matrix_encoding_is_clangs)
{
    enum { REGISTERS = 32, COUNT = (OPCODE_COUNT - RV_SMT_VMADOTU) * REGISTERS };
    static struct instruction instructions[COUNT];
    static uint32_t words[COUNT];
    char *text;
    size_t length;

    ck_assert_uint_eq(
        instruction_encode(&(struct instruction){RV_SMT_VMADOTSU, {V0 + 8, V0 + 1, V0 + 4}}),
        0xe240a42b);
    ck_assert_uint_eq(
        instruction_encode(&(struct instruction){RV_SMT_VMADOT3, {V0 + 8, V0 + 2, V0 + 4}}),
        0xe641b42b);
    if (!getenv("CLANG"))
        return;
    FILE *out = open_memstream(&text, &length);

    for (int i = 0; i < COUNT; i++) {
        int opcode = RV_SMT_VMADOTU + i / REGISTERS, a_mask = field_of(format_of(opcode), 1)->mask;

        instructions[i] = (struct instruction){
            opcode, {V0 + (i & 30), V0 + ((i + 6) & a_mask), V0 + (i + 19) % REGISTERS}};
        fprintf(out, "%s\n", instruction_format(&instructions[i], NULL).text);
    }
    fclose(out);
    assemble("\"$CLANG\" --target=riscv64 -march=rv64gv_xsmtvdot -c -x assembler -", text, words,
             COUNT);
    for (int i = 0; i < COUNT; i++)
        ASSERT(instruction_encode(&instructions[i]) == words[i], "%s is %08x, not %08x",
               instruction_format(&instructions[i], NULL).text, words[i],
               instruction_encode(&instructions[i]));
    free(text);
}

TEST(a_listing_assembles_to_the_same_code)
{
    struct arena arena = arena_make(NULL);
    struct kernel_set set = {{.vlen = 256}, &arena};
    struct kernel kernels[2];
    uint32_t words[256], *next = words;
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    ASSERT_OK(pack_create(&set, &(struct pack_desc){4, {4000, 4}, {4, 12}, 3, 1000}, &kernels[0]));
    ASSERT_OK(pack_create(&set, &(struct pack_desc){2, {2, 200}, {200, 2}, 99, 99}, &kernels[1]));
    kernel_set_list(&set, out);
    fclose(out);
    assemble(binutils, text, words,
             set.generated.items[0].word_count + set.generated.items[1].word_count);
    FOR_EACH (const struct generated_kernel, generated, set.generated) {
        ck_assert_mem_eq(next, generated->words, generated->word_count * sizeof *words);
        next += generated->word_count;
    }
    free(text);
    arena_free(&arena);
}

#endif

TEST(text_has_the_operands_in_the_order_given)
{
    const struct {
        struct instruction instruction;
        const char *text;
    } cases[] = {
        {{RV_SUB, {A0, SP, RA}}, "sub a0, sp, ra"},
        {{RV_FSW, {F0 + 8, -4, A0}}, "fsw fs0, -4(a0)"},
        {{RV_BLT, {A0, ZERO, -8}}, "blt a0, zero, .-8"},
        {{RV_CSRRWI, {ZERO, CSR_VXRM, VXRM_DOWN}}, "csrrwi zero, vxrm, 2"},
        {{RV_VSETVLI, {RA, A0, rv_vtype(16, -1)}}, "vsetvli ra, a0, e16, mf2, ta, ma"},
        {{RV_VFMACC_VF | RV_MASKED, {V0 + 1, F0, V0 + 2}}, "vfmacc.vf v1, ft0, v2, v0.t"},
        {{RV_VMERGE_VIM, {V0 + 1, V0 + 2, -3}}, "vmerge.vim v1, v2, -3, v0"},
        {{rv_sized(RV_VLSE8_V, 4) | rv_segments(3), {V0, A0, RA}}, "vlsseg3e32.v v0, (a0), ra"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct instruction_text text = instruction_format(&cases[i].instruction, NULL);

        ck_assert_str_eq(text.text, cases[i].text);
    }
}

TEST(decoding_undoes_encoding)
{
    struct random random = {2};

    for (int i = 0; i < SAMPLE_COUNT; i += 5) {
        struct instruction given = random_instruction(&random, i), found;

        ASSERT(instruction_decode(instruction_encode(&given), &found) &&
                   found.opcode == given.opcode &&
                   memcmp(found.operands, given.operands, sizeof given.operands) == 0,
               "%s", instruction_format(&given, NULL).text);
    }
    ck_assert(!instruction_decode(0x00000073, &(struct instruction){0})); /* ecall */
}

TEST(an_operand_that_does_not_fit_is_refused)
{
    const struct instruction cases[] = {
        {RV_ADDI, {A0, A0, 2048}},
        {RV_SD, {A0, -2049, SP}},
        {RV_SLLI, {A0, A0, 64}},
        {RV_BEQ, {A0, A0, 4096}},
        {RV_BEQ, {A0, A0, 3}},
        {RV_ADD, {A0, A0, F0}},
        {RV_ADD, {A0, A0}},
        {RV_VID_V, {V0, V0}},
        {RV_VADD_VI, {V0, V0, 16}},
        {RV_VADD_VV, {V0 + 32, V0, V0}},
        {RV_ADD | RV_MASKED, {A0, A0, A0}},
        {RV_VLE8_V | rv_segments(9), {V0, A0}},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++)
        ck_assert_msg(!instruction_encode(&cases[i]), "case %zu", i);
}
