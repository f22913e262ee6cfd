#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "cpu/rv64/asm/assembler.h"
#include "support/failing_allocator.h"
#include "support/random.h"
#include "support/test.h"

struct bench {
    struct arena arena;
    struct kernel_set set;
    struct assembler as;
    struct kernel kernel;
};

static struct assembler *begin(struct bench *bench, const rvg_allocator *allocator)
{
    bench->arena = arena_make(allocator);
    bench->set = (struct kernel_set){.arena = &bench->arena};
    bench->as = asm_begin(&bench->set);
    return &bench->as;
}

static rvg_status finish_and_free(struct bench *bench)
{
    rvg_status status = asm_finish(&bench->as, "probe", &bench->kernel);

    arena_free(&bench->arena);
    return status;
}

static void emit_increments(struct assembler *as, int reg, int count)
{
    for (int i = 0; i < count; i++)
        EMIT(as, RV_ADDI, reg, reg, 1);
}

TEST(the_first_error_sticks)
{
    struct bench bench;
    struct assembler *as = begin(&bench, NULL);

    EMIT(as, RV_ADDI, A0, A0, 5000);
    for (int i = 0; i < 40; i++)
        asm_take_f(as);
    asm_jump(as, asm_label_here(as));
    ASSERT_FAILS(finish_and_free(&bench), RVG_INVALID, "probe: an operand does not fit: addi a0");
}

TEST(running_out_of_registers_declines)
{
    struct bench bench;
    struct assembler *as = begin(&bench, NULL);

    while (asm_free_x_count(as)) {
        int number = asm_take_x(as) - X0;

        ck_assert(number == 1 || (number > 4 && number != A0 - X0));
    }
    ck_assert_int_eq(as->status, RVG_OK);
    asm_take_x(as);
    ASSERT_FAILS(finish_and_free(&bench), RVG_UNSUPPORTED, "registers");
}

TEST(a_label_must_be_bound)
{
    struct bench bench;
    struct assembler *as = begin(&bench, NULL);

    asm_jump(as, asm_label(as));
    ASSERT_FAILS(finish_and_free(&bench), RVG_INVALID, "never bound");
}

TEST(a_kernel_that_a_jump_cannot_cross_declines)
{
    struct bench bench;

    emit_increments(begin(&bench, NULL), A0, MAX_KERNEL_WORDS);
    ASSERT_FAILS(finish_and_free(&bench), RVG_UNSUPPORTED, "instructions");
}

static rvg_status assemble_a_long_loop(const rvg_allocator *allocator)
{
    struct bench bench;
    struct assembler *as = begin(&bench, allocator);
    struct label top = asm_label_here(as);

    emit_increments(as, A0, 3000);
    asm_branch(as, RV_BNE, A0, ZERO, top);
    return finish_and_free(&bench);
}

TEST(survives_each_failed_allocation)
{
    fail_each_allocation(assemble_a_long_loop);
}

/* The rest runs what it assembles, which needs no vector unit. */
#ifdef __riscv

static void finish_and_map(struct bench *bench)
{
    ASSERT_OK(asm_finish(&bench->as, "probe", &bench->kernel));
    ASSERT_OK(kernel_set_map(&bench->set));
}

static void finish_and_run(struct bench *bench, void *argument)
{
    finish_and_map(bench);
    kernel_call(&bench->kernel, argument);
    kernel_set_unmap(&bench->set);
    arena_free(&bench->arena);
}

TEST(constants_of_any_size)
{
    enum { COUNT = 300 };
    int64_t values[COUNT] = {INT64_MIN,  INT64_MAX, INT32_MIN, INT32_MAX, 0x7ffff800,
                             0x80000000, 0,         1,         2047,      2048,
                             4079,       4080,      -4096,     -4097};
    uint64_t results[COUNT][3];
    struct random random = {1};
    struct bench bench;
    struct assembler *as = begin(&bench, NULL);
    int x = asm_take_x(as), y = asm_take_x(as);

    for (int i = 0; i < COUNT; i++) {
        if (i >= 14)
            values[i] = (int64_t)(random_bits(&random) << i % 23) >> i % 64;
        asm_load_immediate(as, x, values[i]);
        EMIT(as, RV_SD, x, 0, A0);
        asm_multiply_immediate(as, y, x, values[i]);
        EMIT(as, RV_SD, y, 8, A0);
        asm_add_immediate(as, x, x, values[i]);
        EMIT(as, RV_SD, x, 16, A0);
        asm_add_immediate(as, A0, A0, sizeof *results);
    }
    finish_and_run(&bench, results);
    for (int i = 0; i < COUNT; i++) {
        uint64_t value = values[i];

        ASSERT(results[i][0] == value && results[i][1] == value * value &&
                   results[i][2] == value + value,
               "%llx", (unsigned long long)value);
    }
}

/* Around 1024 instructions, the inner branch's growth pushes the outer one out of reach. */
TEST(branches_reach_any_distance)
{
    for (int length = 1015; length < 1030; length++) {
        struct bench bench;
        struct assembler *as = begin(&bench, NULL);
        int rounds = asm_take_x(as), sum = asm_take_x(as), odd = asm_take_x(as);
        struct label skip = asm_label(as);
        int64_t result = 0;

        asm_load_immediate(as, rounds, 5);
        asm_load_immediate(as, sum, 0);
        struct label top = asm_label_here(as);

        EMIT(as, RV_ANDI, odd, rounds, 1);
        asm_branch(as, RV_BEQ, odd, ZERO, skip);
        emit_increments(as, sum, length);
        asm_bind(as, skip);
        EMIT(as, RV_ADDI, rounds, rounds, -1);
        asm_branch(as, RV_BLT, ZERO, rounds, top);
        EMIT(as, RV_SD, sum, 0, A0);
        finish_and_run(&bench, &result);
        ck_assert_int_eq(result, 3 * length);
    }
}

static void emit_clobber_of_everything(struct assembler *as)
{
    int64_t offset = asm_reserve_stack(as, 10000);

    EMIT(as, RV_SD, ZERO, offset, SP);
    for (int i = 0; i < V0 - F0; i++)
        asm_load_float(as, asm_take_f(as), 0.5f);
    while (asm_free_x_count(as))
        asm_load_immediate(as, asm_take_x(as), -1);
}

/* The caller is generated too, so that it knows what every saved register holds. */
TEST(callee_saved_registers_survive)
{
    static const int saved[] = {8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27};
    struct bench callee, caller;
    int64_t data[2 * COUNT_OF(saved)];

    emit_clobber_of_everything(begin(&callee, NULL));
    finish_and_map(&callee);
    memcpy(data, &callee.kernel.entry, sizeof *data);
    struct assembler *as = begin(&caller, NULL);
    int64_t slot = asm_reserve_stack(as, 8);

    EMIT(as, RV_SD, A0, slot, SP);
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        asm_load_immediate(as, X0 + saved[i], saved[i]);
        EMIT(as, RV_FMV_W_X, F0 + saved[i], X0 + saved[i]);
    }
    EMIT(as, RV_JALR, RA, 0, asm_take_argument(as, 0));
    EMIT(as, RV_LD, A0, slot, SP);
    for (size_t i = 0; i < COUNT_OF(saved); i++) {
        EMIT(as, RV_SD, X0 + saved[i], 16 * i, A0);
        EMIT(as, RV_FSD, F0 + saved[i], 16 * i + 8, A0);
    }
    finish_and_run(&caller, data);
    for (size_t i = 0; i < COUNT_OF(data); i++)
        ck_assert_int_eq((int32_t)data[i], saved[i / 2]);
    kernel_set_unmap(&callee.set);
    arena_free(&callee.arena);
}

#endif

TEST(mapped_code_is_not_writable)
{
    struct bench bench;
    char line[512], access[5] = "";
    FILE *maps;

    ASSERT_OK(asm_finish(begin(&bench, NULL), "probe", &bench.kernel));
    ASSERT_OK(kernel_set_map(&bench.set));
    ck_assert((maps = fopen("/proc/self/maps", "r")));
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t first = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);

        if (first <= (uintptr_t)bench.set.mapping && (uintptr_t)bench.set.mapping < end)
            memcpy(access, rest + 1, 4);
    }
    fclose(maps);
    ck_assert_str_eq(access, "r-xp");
    kernel_set_unmap(&bench.set);
    arena_free(&bench.arena);
}
