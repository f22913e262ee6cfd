/* The sparse generator. Loading the source's lines sets the pace, and a scalar load waits for the
 * vector ones before it. So a weight is loaded just before each line, which can then issue with
 * it, and addresses are found while earlier lines load. */
#include "cpu/sparse.h"

#include <stddef.h>
#include <stdlib.h>

#include "cpu/rv64/asm/assembler.h"

enum { CACHE_LINE = 64, MOST_REGISTERS = 4 };
enum { STEP_BYTES = sizeof(struct sparse_step) };

/* Lines that bytes name: registers with their base, the mask of an offset, and four addresses. */
struct lines {
    int base, mask, addresses[SPARSE_GROUP];
};

struct generator {
    struct assembler as;
    int line_shift; /* log2 of a line's bytes */
    int64_t used_bytes;
    int at, end, adds, steps_end, indices, weights[SPARSE_GROUP];
    struct lines source, sums;
};

static int sum_of(int column)
{
    return V0 + MOST_REGISTERS * column;
}

static int line_of(int column)
{
    return sum_of(SPARSE_GROUP + column);
}

/* Finds two neighbouring addresses, from their bytes in the register `bytes`. The two chains take
 * turns, so that they issue in pairs. */
static void emit_addresses(struct generator *g, const struct lines *lines, int bytes, int first)
{
    for (int turn = 0; turn < 6; turn++) {
        int column = first + turn % 2, address = lines->addresses[column];
        int shift = 8 * column - g->line_shift;

        if (turn < 2)
            EMIT(&g->as, shift < 0 ? RV_SLLI : RV_SRLI, address, bytes, abs(shift));
        else
            EMIT(&g->as, turn < 4 ? RV_AND : RV_ADD, address, address,
                 turn < 4 ? lines->mask : lines->base);
    }
}

/* `step` is where the weight's step lies, from `at`. */
static void emit_weight(struct generator *g, int column, int64_t step)
{
    EMIT(&g->as, RV_FLW, g->weights[column],
         step + offsetof(struct sparse_step, weights) + column * sizeof(float), g->at);
}

static void emit_line(struct generator *g, int column)
{
    EMIT(&g->as, RV_VLE32_V, line_of(column), g->source.addresses[column]);
}

static void emit_product(struct generator *g, int column)
{
    EMIT(&g->as, RV_VFMACC_VF, sum_of(column), g->weights[column], line_of(column));
}

static void emit_group_begin(struct generator *g, struct label done)
{
    struct assembler *as = &g->as;
    int columns = A0;

    EMIT(as, RV_LWU, g->steps_end, offsetof(struct sparse_group, step_count), g->at);
    EMIT(as, RV_LWU, columns, offsetof(struct sparse_group, columns), g->at);
    EMIT(as, RV_LWU, g->indices, sizeof(struct sparse_group), g->at);
    EMIT(as, RV_ADDI, g->at, g->at, sizeof(struct sparse_group));
    emit_weight(g, 0, 0);
    asm_multiply_immediate(as, g->steps_end, g->steps_end, STEP_BYTES);
    emit_addresses(g, &g->sums, columns, 0);
    emit_addresses(g, &g->sums, columns, 2);
    emit_addresses(g, &g->source, g->indices, 0);
    EMIT(as, RV_ADD, g->steps_end, g->steps_end, g->at);
    for (int i = 0; i < SPARSE_GROUP; i++)
        for (int64_t offset = 0; offset < g->used_bytes; offset += CACHE_LINE)
            asm_prefetch(as, g->sums.addresses[i], offset, true);
    asm_branch(as, RV_BLTU, g->end, g->steps_end, done);
}

/* A step finds its first weight loaded, and its first two addresses known. */
static void emit_step(struct generator *g)
{
    emit_weight(g, 1, 0);
    emit_line(g, 0);
    emit_addresses(g, &g->source, g->indices, 2);

    EMIT(&g->as, RV_LWU, g->indices, STEP_BYTES, g->at);
    emit_weight(g, 2, 0);
    emit_line(g, 1);
    emit_product(g, 0);
    EMIT(&g->as, RV_ADDI, g->at, g->at, STEP_BYTES);

    emit_weight(g, 3, -STEP_BYTES);
    emit_line(g, 2);
    emit_addresses(g, &g->source, g->indices, 0);

    emit_weight(g, 0, 0);
    emit_line(g, 3);
    for (int column = 1; column < SPARSE_GROUP; column++)
        emit_product(g, column);
}

static void emit_steps(struct generator *g)
{
    struct label after = asm_label(&g->as);

    asm_branch(&g->as, RV_BEQ, g->at, g->steps_end, after);
    struct label top = asm_label_here(&g->as);

    emit_step(g);
    asm_branch(&g->as, RV_BNE, g->at, g->steps_end, top);
    asm_bind(&g->as, after);
}

static void emit_group_end(struct generator *g)
{
    struct assembler *as = &g->as;
    struct label store = asm_label(as);

    asm_branch(as, RV_BEQ, g->adds, ZERO, store);
    for (int i = 0; i < SPARSE_GROUP; i++) {
        EMIT(as, RV_VLE32_V, line_of(i), g->sums.addresses[i]);
        EMIT(as, RV_VFADD_VV, sum_of(i), sum_of(i), line_of(i));
    }
    asm_bind(as, store);
    for (int i = 0; i < SPARSE_GROUP; i++) {
        EMIT(as, RV_VSE32_V, sum_of(i), g->sums.addresses[i]);
        EMIT(as, RV_VMV_V_I, sum_of(i), 0);
    }
}

static void take_lines(struct generator *g, struct lines *lines, size_t field, int64_t count)
{
    lines->base = asm_take_argument(&g->as, (int64_t)field);
    lines->mask = asm_take_x(&g->as);
    asm_load_immediate(&g->as, lines->mask, (count - 1) << g->line_shift);
    for (int i = 0; i < SPARSE_GROUP; i++)
        lines->addresses[i] = asm_take_x(&g->as);
}

static void take_registers(struct generator *g)
{
    struct assembler *as = &g->as;

    g->at = asm_take_argument(as, offsetof(struct sparse_args, groups));
    g->end = asm_take_argument(as, offsetof(struct sparse_args, end));
    g->adds = asm_take_argument(as, offsetof(struct sparse_args, adds));
    take_lines(g, &g->source, offsetof(struct sparse_args, source), SPARSE_BLOCK);
    take_lines(g, &g->sums, offsetof(struct sparse_args, sums), SPARSE_PANEL);
    g->steps_end = asm_take_x(as);
    g->indices = asm_take_x(as);
    for (int i = 0; i < SPARSE_GROUP; i++)
        g->weights[i] = asm_take_f(as);
}

rvg_status rvv_sparse_create(struct kernel_set *set, struct sparse_desc desc, struct kernel *kernel)
{
    struct generator g = {asm_begin(set), log2_of_size(desc.lanes / 4) + 4,
                          desc.most_rows * (int64_t)sizeof(float)};
    struct assembler *as = &g.as;
    struct label done = asm_label(as);

    take_registers(&g);
    EMIT(as, RV_LD, A0, offsetof(struct sparse_args, rows), A0);
    EMIT(as, RV_VSETVLI, ZERO, A0,
         rv_vtype(32, log2_of_size(desc.most_rows / sparse_vector(&set->target))));
    for (int i = 0; i < SPARSE_GROUP; i++)
        EMIT(as, RV_VMV_V_I, sum_of(i), 0);
    struct label top = asm_label_here(as);

    emit_group_begin(&g, done);
    emit_steps(&g);
    emit_group_end(&g);
    asm_branch(as, RV_BLTU, g.at, g.end, top);
    asm_bind(as, done);
    return asm_finish(as, "sparse", kernel);
}
