#include "doctor/probes.h"

#include <stddef.h>
#include <string.h>

#include "cpu/gemm.h"
#include "cpu/generic/gemm.h"
#include "cpu/matrix_unit.h"
#include "cpu/rv64/asm/assembler.h"

/* This byte, repeated, is a normal number in every float type. */
enum { FILL = 0x3c };

/* Sums in pairs of registers, enough of them to cover any latency. v0 to v7 are operands. */
enum { FIRST_SUM = 8, SUM_GROUP = 2, SUMS = 12, PER_ROUND = 4 * SUMS };

/* Of the portable kernel's operands, which fit any L1. */
enum { DEPTH = 128, TILES = 16 };

static void access_with_libc(const void *arguments, const void *data)
{
    const struct memory_probe_args *args = arguments;
    size_t half = args->bytes / 2;

    switch (*(const enum access *)data) {
    case ACCESS_READ: { /* it looks for a byte that is not there */
        void *volatile found = memchr(args->memory, ~FILL, args->bytes);

        (void)found;
        break;
    }
    case ACCESS_WRITE: memset(args->memory, FILL, args->bytes); break;
    case ACCESS_COPY: memcpy(args->memory + half, args->memory, half);
    }
}

/* Leaves the bytes of eight registers in `length`. */
static void fill_registers(struct assembler *as, int length)
{
    int fill = asm_take_x(as);

    asm_load_immediate(as, fill, FILL);
    EMIT(as, RV_VSETVLI, length, ZERO, rv_vtype(8, 3));
    for (int group = 0; group < 32; group += 8)
        EMIT(as, RV_VMV_V_X, V0 + group, fill);
}

/* Two register groups take turns, so that a core without renaming need not wait for one. */
static rvg_status generate_accesses(struct kernel_set *set, enum access access,
                                    struct kernel *kernel)
{
    struct assembler assembler = asm_begin(set), *as = &assembler;
    int from = asm_take_argument(as, offsetof(struct memory_probe_args, memory));
    int left = asm_take_argument(as, offsetof(struct memory_probe_args, bytes));
    int step = asm_take_x(as), to = from;

    if (access == ACCESS_COPY) {
        to = asm_take_x(as);
        EMIT(as, RV_SRLI, left, left, 1);
        EMIT(as, RV_ADD, to, from, left);
    }
    fill_registers(as, step);
    EMIT(as, RV_VSETVLI, asm_take_x(as), ZERO, rv_vtype(64, 3));
    struct label top = asm_label_here(as);

    for (int group = V0; group < V0 + 16; group += 8) {
        if (access & ACCESS_READ) {
            EMIT(as, RV_VLE64_V, group, from);
            EMIT(as, RV_ADD, from, from, step);
        }
        if (access & ACCESS_WRITE) {
            EMIT(as, RV_VSE64_V, group, to);
            EMIT(as, RV_ADD, to, to, step);
        }
        EMIT(as, RV_SUB, left, left, step);
    }
    asm_branch(as, RV_BLT, ZERO, left, top);
    return asm_finish(as, "memory_probe", kernel);
}

rvg_status memory_probe_create(struct kernel_set *set, enum access access, struct kernel *kernel)
{
    if (target_has_rvv(&set->target))
        return generate_accesses(set, access, kernel);
    kernel->entry = access_with_libc;
    return ALLOCATED(kernel->data = arena_copy(set->arena, &access, 1, sizeof access));
}

struct portable_product {
    struct kernel gemm;
    struct gemm_args args;
    float a[GEMM_MAX_ROWS][DEPTH], b[DEPTH][PANEL], c[GEMM_MAX_ROWS][PANEL];
};

static void multiply_portably(const void *arguments, const void *data)
{
    const struct portable_product *product = data;

    (void)arguments;
    for (int tile = 0; tile < TILES; tile++)
        kernel_call(&product->gemm, &product->args);
}

static rvg_status create_portable_product(struct kernel_set *set, int operand_bits,
                                          struct kernel *kernel)
{
    const struct gemm_desc desc = {.types.unit = operand_bits == 8 ? GEMM_INT8 : GEMM_F32,
                                   .rows = GEMM_MAX_ROWS,
                                   .columns = PANEL,
                                   .segments = 1,
                                   .run = DEPTH,
                                   .b_row_stride = PANEL * operand_bits / 8};
    struct portable_product *p;

    RVG_TRY(NEW(set->arena, p, 1));
    memset(p->a, FILL, sizeof p->a);
    memset(p->b, FILL, sizeof p->b);
    p->args = (struct gemm_args){.tiles = 1,
                                 .panels = 1,
                                 .a = (const char *)p->a,
                                 .b = (const char *)p->b,
                                 .c = (char *)p->c,
                                 .a_stride = sizeof *p->a,
                                 .c_stride = sizeof *p->c};
    *kernel = (struct kernel){multiply_portably, p};
    return gemm_create(set, &desc, &p->gemm);
}

/* Enough to hide the cost of a call. A matrix instruction is the quickest. */
static int64_t rounds_of(const struct arithmetic_unit *unit)
{
    return unit->opcode == RV_SMT_VMADOT ? 1024 : 256;
}

static int load_multiplier(struct assembler *as, const struct arithmetic_unit *unit, int integer)
{
    if (unit->opcode == RV_SMT_VMADOT)
        return V0 + SUM_GROUP;
    if (unit->opcode == RV_VWMACC_VX)
        return integer;
    int real = asm_take_f(as);

    asm_load_float_bits(as, real, asm_float_bits(unit->operand_bits / 8, 1));
    return real;
}

static rvg_status generate_multiply_adds(struct kernel_set *set, const struct arithmetic_unit *unit,
                                         struct kernel *kernel)
{
    struct assembler assembler = asm_begin(set), *as = &assembler;
    int length = asm_take_x(as), rounds = asm_take_x(as);
    int multiplier = load_multiplier(as, unit, length);
    bool widens = unit->sum_bits > unit->operand_bits;

    fill_registers(as, length);
    EMIT(as, RV_VSETVLI, length, ZERO, rv_vtype(unit->operand_bits, widens ? 0 : 1));
    asm_load_immediate(as, rounds, rounds_of(unit));
    struct label top = asm_label_here(as);

    for (int i = 0; i < PER_ROUND; i++)
        EMIT(as, unit->opcode, V0 + FIRST_SUM + i % SUMS * SUM_GROUP, multiplier, V0);
    EMIT(as, RV_ADDI, rounds, rounds, -1);
    asm_branch(as, RV_BNE, rounds, ZERO, top);
    return asm_finish(as, "arithmetic_probe", kernel);
}

rvg_status arithmetic_probe_create(struct kernel_set *set, const struct arithmetic_unit *unit,
                                   struct kernel *kernel)
{
    return target_has_rvv(&set->target) ? generate_multiply_adds(set, unit, kernel)
                                        : create_portable_product(set, unit->operand_bits, kernel);
}

int64_t arithmetic_probe_multiply_adds(const struct arithmetic_unit *unit, uint32_t vlen)
{
    if (!vlen)
        return TILES * GEMM_MAX_ROWS * PANEL * DEPTH;
    if (unit->opcode == RV_SMT_VMADOT)
        return rounds_of(unit) * PER_ROUND * ime_unit.block * ime_unit.block * ime_unit.depth;
    return rounds_of(unit) * PER_ROUND * SUM_GROUP * vlen / unit->sum_bits;
}
