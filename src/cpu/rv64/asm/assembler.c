#include "cpu/rv64/asm/assembler.h"

#include <string.h>

#include "base/util.h"

enum { FIRST_WORDS = 512, WORD_BYTES = 4, STACK_ALIGNMENT = 16, SLOT_BYTES = 8 };

/* Sets of registers, as in struct assembler. zero, sp, gp and tp are never handed out. */
static const uint64_t x_registers = 0xffffffe2, f_registers = UINT64_C(0xffffffff) << 32;
static const uint64_t callee_saved = UINT64_C(0x0ffc0300) << 32 | 0x0ffc0302; /* and ra */

struct label_place {
    uint32_t position, branches_before;
    bool bound;
};

/* It holds one word until asm_finish, where a far one becomes a branch over a jump. */
struct branch {
    struct instruction instruction;
    uint32_t position, label;
    uint32_t added_through; /* words that this and the earlier branches have grown by */
    bool far;
};

static uint64_t register_bit(int64_t reg)
{
    return reg >= X0 && reg < V0 ? UINT64_C(1) << (reg - X0) : 0;
}

void asm_check(struct assembler *as, rvg_status status)
{
    if (as->status == RVG_OK)
        as->status = status;
}

/* Leaves the message of an earlier error alone. */
static void refuse(struct assembler *as, rvg_status status, const char *why, const char *detail)
{
    if (as->status == RVG_OK)
        as->status = RVG_FAIL(status, "%s%s", why, detail);
}

struct assembler asm_begin(struct kernel_set *set)
{
    struct assembler as = {.set = set,
                           .arena = arena_make(&set->arena->allocator),
                           .free = (x_registers | f_registers) & ~register_bit(A0)};

    as.status = NEW(&as.arena, as.words.items, FIRST_WORDS);
    as.words.capacity = as.words.items ? FIRST_WORDS : 0;
    return as;
}

void asm_discard(struct assembler *as)
{
    arena_free(&as->arena);
}

__attribute__((noinline, cold)) static void refuse_operands(struct assembler *as,
                                                            const struct instruction *instruction)
{
    refuse(as, RVG_INVALID,
           "an operand does not fit: ", instruction_format(instruction, NULL).text);
}

void asm_emit(struct assembler *as, const struct instruction *instruction)
{
    uint32_t word = instruction_encode(instruction);

    if (!word)
        refuse_operands(as, instruction);
    if (as->words.count < as->words.capacity) /* spares most instructions a call */
        as->words.items[as->words.count++] = word;
    else if (as->status == RVG_OK)
        as->status = PUSH(&as->arena, as->words, word);
    as->touched |= register_bit(instruction->operands[0]); /* where a destination stands */
}

void asm_emit_one(struct assembler *as, int opcode, int64_t a)
{
    asm_emit_four(as, opcode, a, 0, 0, 0);
}

void asm_emit_two(struct assembler *as, int opcode, int64_t a, int64_t b)
{
    asm_emit_four(as, opcode, a, b, 0, 0);
}

void asm_emit_three(struct assembler *as, int opcode, int64_t a, int64_t b, int64_t c)
{
    asm_emit_four(as, opcode, a, b, c, 0);
}

void asm_emit_four(struct assembler *as, int opcode, int64_t a, int64_t b, int64_t c, int64_t d)
{
    asm_emit(as, &(struct instruction){opcode, {a, b, c, d}});
}

struct label asm_label(struct assembler *as)
{
    struct label label = {as->labels.count};

    if (as->status == RVG_OK)
        as->status = PUSH(&as->arena, as->labels, (struct label_place){0});
    return label;
}

void asm_bind(struct assembler *as, struct label label)
{
    if (as->status == RVG_OK)
        as->labels.items[label.index] =
            (struct label_place){as->words.count, as->branches.count, true};
}

struct label asm_label_here(struct assembler *as)
{
    struct label label = asm_label(as);

    asm_bind(as, label);
    return label;
}

static void add_branch(struct assembler *as, const struct instruction *instruction,
                       struct label target)
{
    if (as->status == RVG_OK)
        as->status = PUSH(&as->arena, as->branches,
                          (struct branch){*instruction, as->words.count, target.index});
    asm_emit(as, instruction);
}

void asm_branch(struct assembler *as, enum opcode condition, int left, int right,
                struct label target)
{
    add_branch(as, &(struct instruction){condition, {left, right}}, target);
}

void asm_jump(struct assembler *as, struct label target)
{
    add_branch(as, &(struct instruction){RV_JAL, {ZERO}}, target);
}

static int take(struct assembler *as, uint64_t kind, const char *kind_name)
{
    uint64_t free = as->free & kind, unsaved = free & ~callee_saved;

    if (!free) {
        refuse(as, RVG_UNSUPPORTED, "the kernel needs more registers of the kind ", kind_name);
        return X0 + __builtin_ctzll(kind);
    }
    int reg = X0 + __builtin_ctzll(unsaved ? unsaved : free);

    as->free &= ~register_bit(reg);
    return reg;
}

int asm_take_x(struct assembler *as)
{
    return take(as, x_registers, "x");
}

int asm_take_f(struct assembler *as)
{
    return take(as, f_registers, "f");
}

void asm_release(struct assembler *as, int reg)
{
    as->free |= register_bit(reg) & (x_registers | f_registers);
}

int asm_free_x_count(const struct assembler *as)
{
    return __builtin_popcountll(as->free & x_registers);
}

int64_t asm_reserve_stack(struct assembler *as, int64_t bytes)
{
    int64_t offset = as->stack_bytes;

    as->stack_bytes += round_up(bytes, STACK_ALIGNMENT);
    return offset;
}

static int64_t added_before(const struct assembler *as, size_t branch)
{
    return branch ? as->branches.items[branch - 1].added_through : 0;
}

/* In bytes, from the branch's first word. */
static int64_t distance(const struct assembler *as, size_t index)
{
    const struct branch *branch = &as->branches.items[index];
    const struct label_place *label = &as->labels.items[branch->label];

    return WORD_BYTES * (label->position + added_before(as, label->branches_before) -
                         branch->position - added_before(as, index));
}

/* A branch that grows may push another out of reach, so this repeats until none grows. */
static void find_far_branches(struct assembler *as)
{
    const int64_t reach = 1 << 12;

    for (bool grew = true; grew;) {
        grew = false;
        for (size_t i = 0; i < as->branches.count; i++) {
            struct branch *branch = &as->branches.items[i];
            int64_t bytes = distance(as, i);

            if (branch->instruction.opcode != RV_JAL && !branch->far &&
                (bytes < -reach || bytes >= reach))
                grew = branch->far = true;
        }
        for (size_t i = 0; i < as->branches.count; i++)
            as->branches.items[i].added_through = added_before(as, i) + as->branches.items[i].far;
    }
}

static uint32_t *write_branch(const struct assembler *as, size_t index, uint32_t *out)
{
    const uint32_t opposite_condition = 1 << 12;
    struct instruction instruction = as->branches.items[index].instruction;
    int64_t bytes = distance(as, index);

    if (as->branches.items[index].far) {
        instruction.operands[2] = 2 * WORD_BYTES;
        *out++ = instruction_encode(&instruction) ^ opposite_condition;
        instruction = (struct instruction){RV_JAL, {ZERO}};
        bytes -= WORD_BYTES;
    }
    instruction.operands[instruction.opcode == RV_JAL ? 1 : 2] = bytes;
    *out++ = instruction_encode(&instruction);
    return out;
}

static uint32_t *copy_words(const struct assembler *as, size_t first, size_t end, uint32_t *out)
{
    return mempcpy(out, as->words.items + first, (end - first) * sizeof *out);
}

/* The saved registers lie above the reserved stack, so that their offsets are always small. */
static void transfer_saved(struct assembler *as, uint64_t saved, int x_opcode, int f_opcode)
{
    for (int64_t offset = 0; saved; saved &= saved - 1, offset += SLOT_BYTES) {
        int reg = X0 + __builtin_ctzll(saved);

        EMIT(as, reg < F0 ? x_opcode : f_opcode, reg, offset, SP);
    }
}

/* Appends the epilogue and then the prologue, and returns where that begins. */
static size_t emit_frame(struct assembler *as)
{
    uint64_t saved = as->touched & callee_saved;
    int64_t saved_bytes = round_up(SLOT_BYTES * __builtin_popcountll(saved), STACK_ALIGNMENT);

    as->free = x_registers & ~callee_saved & ~register_bit(A0);
    asm_add_immediate(as, SP, SP, as->stack_bytes);
    transfer_saved(as, saved, RV_LD, RV_FLD);
    asm_add_immediate(as, SP, SP, saved_bytes);
    EMIT(as, RV_JALR, ZERO, 0, RA);
    size_t prologue = as->words.count;

    asm_add_immediate(as, SP, SP, -saved_bytes);
    transfer_saved(as, saved, RV_SD, RV_FSD);
    asm_add_immediate(as, SP, SP, -as->stack_bytes);
    return prologue;
}

static rvg_status link_kernel(struct assembler *as, const char *name, struct kernel *kernel)
{
    struct arena *arena = as->set->arena;
    struct generated_kernel generated = {.kernel = kernel};
    size_t prologue = emit_frame(as), next = 0;
    uint32_t *out;

    RVG_TRY(as->status);
    FOR_EACH (const struct branch, branch, as->branches)
        if (!as->labels.items[branch->label].bound)
            return RVG_FAIL(RVG_INVALID, "a branch goes to a label that was never bound");
    find_far_branches(as);
    generated.word_count = as->words.count + added_before(as, as->branches.count);
    if (generated.word_count > MAX_KERNEL_WORDS)
        return RVG_FAIL(RVG_UNSUPPORTED, "it has more than %d instructions", MAX_KERNEL_WORDS);
    RVG_TRY(ALLOCATED(generated.name = arena_copy(arena, name, strlen(name) + 1, 1)));
    RVG_TRY(NEW(arena, out, generated.word_count));
    generated.words = out;
    out = copy_words(as, prologue, as->words.count, out);
    for (size_t i = 0; i < as->branches.count; i++) {
        out = write_branch(as, i, copy_words(as, next, as->branches.items[i].position, out));
        next = as->branches.items[i].position + 1;
    }
    copy_words(as, next, prologue, out);
    *kernel = (struct kernel){0};
    return PUSH(arena, as->set->generated, generated);
}

rvg_status asm_finish(struct assembler *as, const char *name, struct kernel *kernel)
{
    rvg_status status = link_kernel(as, name, kernel);

    asm_discard(as);
    RVG_TRY_AT(status, "kernel %s", name);
    return RVG_OK;
}

void asm_prefetch(struct assembler *as, int base, int64_t offset, bool to_write)
{
    EMIT(as, RV_ORI, ZERO, base, (offset & -32) | (to_write ? 3 : 1));
}
