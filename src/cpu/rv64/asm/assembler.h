/* Builds one kernel: a leaf function of plain RV64GV code that holds no address.
 *
 * Nothing here returns a status. The first error sticks, later calls do no harm, and asm_finish
 * reports it. The kernel's argument is in A0, which starts out taken. */
#ifndef CPU_RV64_ASM_ASSEMBLER_H
#define CPU_RV64_ASM_ASSEMBLER_H

#include "cpu/kernel.h"
#include "cpu/rv64/asm/instruction.h"

/* A jump reaches across a kernel of this size. */
enum { MAX_KERNEL_WORDS = (1 << 18) - 1 };

struct label {
    uint32_t index;
};

struct assembler {
    struct kernel_set *set;
    struct arena arena; /* freed by asm_finish; a generator may keep its own work here */
    rvg_status status;
    VEC(uint32_t) words;
    VEC(struct label_place) labels;
    VEC(struct branch) branches;
    uint64_t free, touched; /* bit r - X0 stands for the x or f register r */
    int64_t stack_bytes;
};

/* Every asm_begin needs one asm_finish or asm_discard. */
struct assembler asm_begin(struct kernel_set *set);

/* Wraps the code in a prologue and an epilogue that keep the callee-saved registers it wrote, and
 * adds it to the set under a copy of `name`. kernel_set_map then fills in `kernel`. */
rvg_status asm_finish(struct assembler *as, const char *name, struct kernel *kernel);
void asm_discard(struct assembler *as);

/* Makes a generator's own failure stick: asm_check(as, RVG_FAIL(...)). */
void asm_check(struct assembler *as, rvg_status status);

/* EMIT(as, RV_VFMACC_VF, vd, rs1, vs2), with operands as in struct instruction. They travel in
 * registers, which takes half the code of a struct at each use. */
#define EMIT(as, opcode, ...)                                                          \
    FIFTH_OF(__VA_ARGS__, asm_emit_four, asm_emit_three, asm_emit_two, asm_emit_one, ) \
    (as, opcode, __VA_ARGS__)
#define FIFTH_OF(a, b, c, d, e, ...) e
void asm_emit_one(struct assembler *as, int opcode, int64_t a);
void asm_emit_two(struct assembler *as, int opcode, int64_t a, int64_t b);
void asm_emit_three(struct assembler *as, int opcode, int64_t a, int64_t b, int64_t c);
void asm_emit_four(struct assembler *as, int opcode, int64_t a, int64_t b, int64_t c, int64_t d);
void asm_emit(struct assembler *as, const struct instruction *instruction);

/* A label is bound once, before or after the branches to it, which may be of any reach. */
struct label asm_label(struct assembler *as);
void asm_bind(struct assembler *as, struct label label);
struct label asm_label_here(struct assembler *as);
void asm_branch(struct assembler *as, enum opcode condition, int left, int right,
                struct label target);
void asm_jump(struct assembler *as, struct label target);

/* Registers that need no saving come first. Running out is RVG_UNSUPPORTED. */
int asm_take_x(struct assembler *as);
int asm_take_f(struct assembler *as);
void asm_release(struct assembler *as, int reg);
int asm_free_x_count(const struct assembler *as);

/* Returns the offset from SP of new stack memory, aligned to 16 bytes. */
int64_t asm_reserve_stack(struct assembler *as, int64_t bytes);

/* These take any value, and borrow a free x register where they must. */
void asm_load_immediate(struct assembler *as, int rd, int64_t value);
void asm_add_immediate(struct assembler *as, int rd, int rs, int64_t value);
void asm_multiply_immediate(struct assembler *as, int rd, int rs, int64_t value);
void asm_load_float(struct assembler *as, int fd, float value);

/* The low word of an f register that holds the value as an f32 or, in 2 bytes, as an f16. */
int32_t asm_float_bits(int64_t bytes, float value);
void asm_load_float_bits(struct assembler *as, int fd, int32_t bits);

/* Between x registers; nothing if they are the same. */
static inline void asm_move(struct assembler *as, int rd, int rs)
{
    asm_add_immediate(as, rd, rs, 0);
}

/* Zicbop's hint for the line at about `offset` from `base`. It never faults, and is an `ori` to x0
 * on a core that lacks the extension. */
void asm_prefetch(struct assembler *as, int base, int64_t offset, bool to_write);

/* Takes an x register and loads the 64 bits at `offset` from A0 into it. */
int asm_take_argument(struct assembler *as, int64_t offset);

static inline bool fits_immediate(int64_t value)
{
    return value >= -2048 && value < 2048;
}

#endif
