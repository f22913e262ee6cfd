#include "cpu/rv64/ime/known_answer.h"

#if defined(__riscv) && __riscv_xlen == 64

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

enum { SIDE = 4, DEPTH = 8, SIGNS = 4, FORMS = 4 * SIGNS, INSTRUCTION_BYTES = 4 };
enum { A_ROWS = 2 * SIDE, B_ROW = A_ROWS, ROWS = 4 * SIDE };

struct problem {
    uint32_t sums[FORMS][SIDE][SIDE];
    uint8_t rows[ROWS][DEPTH];
};

extern const char ime_test_begin[] __attribute__((visibility("hidden")));
extern const char ime_test_end[] __attribute__((visibility("hidden")));
static volatile sig_atomic_t has_trapped;
static struct sigaction callers_action;

/* Form i takes B as signed if bit 0 of i is set, and A if bit 1 is. The rest of i is the slide.
 * Spelled in numbers, since the library is built without V. */
__attribute__((noinline, noclone)) static void multiply(struct problem *p)
{
    void *sums = p->sums;

    __asm__ volatile(".insn i 0x57, 7, t0, x0, 0xc0\n"  /* vsetvli t0, zero, e8, m1, ta, ma */
                     ".insn i 0x07, 0, x0, %1, 0x628\n" /* vl4r.v v0, (rows) */
                     "ime_test_begin:\n"
                     ".irp slide, 0xe2000000, 0xe6000000, 0xe6004000, 0xe6008000\n"
                     ".irp signs, 0, 1, 2, 3\n"
                     ".insn i 0x07, 0, x4, %0, 0x228\n"              /* vl2r.v v4, (sums) */
                     ".insn 4, \\slide | \\signs << 12 | 0x20022b\n" /* smt.vmadot v4, v0, v2 */
                     ".insn i 0x27, 0, x4, %0, 0x228\n"              /* vs2r.v v4, (sums) */
                     "addi %0, %0, 64\n"
                     ".endr\n"
                     ".endr\n"
                     "ime_test_end:"
                     : "+&r"(sums)
                     : "r"(p->rows)
                     : "t0", "memory");
}

/* Another thread's fault comes again when this returns, and then finds the program's handler. */
static void on_illegal_instruction(int signal, siginfo_t *info, void *context)
{
    unsigned long *pc = &((ucontext_t *)context)->uc_mcontext.__gregs[REG_PC];

    (void)info;
    if (*pc >= (uintptr_t)ime_test_begin && *pc < (uintptr_t)ime_test_end) {
        has_trapped = true;
        *pc += INSTRUCTION_BYTES;
    } else {
        sigaction(signal, &callers_action, NULL);
    }
}

static bool multiplies_without_trap(struct problem *p)
{
    struct sigaction action = {.sa_sigaction = on_illegal_instruction, .sa_flags = SA_SIGINFO};
    sigset_t illegal, callers_mask;

    has_trapped = false;
    if (sigaction(SIGILL, &action, &callers_action) != 0)
        return false;
    sigemptyset(&illegal);
    sigaddset(&illegal, SIGILL);
    pthread_sigmask(SIG_UNBLOCK, &illegal, &callers_mask);
    multiply(p);
    pthread_sigmask(SIG_SETMASK, &callers_mask, NULL);
    sigaction(SIGILL, &callers_action, NULL);
    return !has_trapped;
}

static int value_of(uint8_t byte, bool is_signed)
{
    return is_signed ? (int8_t)byte : byte;
}

/* The sums begin where some wrap around, as those of a deep product may. */
static uint32_t known_answer(const struct problem *p, int form, int row, int column)
{
    uint32_t sum = INT32_MAX;

    for (int k = 0; k < DEPTH; k++)
        sum += value_of(p->rows[form / SIGNS + row][k], form & 2) *
               value_of(p->rows[B_ROW + column][k], form & 1);
    return sum;
}

const char *ime_test(void)
{
    struct problem p;

    for (int i = 0; i < ROWS * DEPTH; i++)
        p.rows[i / DEPTH][i % DEPTH] = (uint8_t)(i * (2 * i + 75) + 128);
    for (int i = 0; i < FORMS * SIDE * SIDE; i++)
        p.sums[i / SIDE / SIDE][i / SIDE % SIDE][i % SIDE] = INT32_MAX;
    if (!multiplies_without_trap(&p))
        return "they are illegal on this core";
    for (int form = 0; form < FORMS; form++)
        for (int i = 0; i < SIDE * SIDE; i++)
            if (p.sums[form][i / SIDE][i % SIDE] != known_answer(&p, form, i / SIDE, i % SIDE))
                return "they failed a known-answer test";
    return NULL;
}

#else

const char *ime_test(void)
{
    return "this is no RISC-V machine";
}

#endif
