/* Copies rows into planes. A plane's share of a row is one x register, and scalar accesses move it
 * as fast as strided vector ones would, from any address. */
#include "cpu/pack.h"
#include "cpu/rv64/ime/generator.h"

enum { BATCH = 8 }; /* loads before the first store: a cache line */

struct packer {
    struct assembler as;
    int from, to, plane_stride, words[BATCH];
};

/* The first plane goes to `first`, and `to` is left at the last. */
static void emit_batch(struct packer *p, int64_t planes, int first, int64_t source_step)
{
    for (int i = 0; i < planes; i++)
        EMIT(&p->as, RV_LD, p->words[i], i * IME_DEPTH, p->from);
    asm_add_immediate(&p->as, p->from, p->from, source_step);
    for (int i = 0, at = first; i < planes; i++, at = p->to) {
        EMIT(&p->as, RV_SD, p->words[i], 0, at);
        if (i + 1 < planes)
            EMIT(&p->as, RV_ADD, p->to, at, p->plane_stride);
    }
}

static void emit_full_batches(struct packer *p, int row, int64_t count)
{
    struct assembler *as = &p->as;
    int left = asm_take_x(as);

    asm_move(as, p->to, row);
    asm_load_immediate(as, left, count);
    struct label top = asm_label_here(as);

    EMIT(as, RV_ADDI, left, left, -1);
    emit_batch(p, BATCH, p->to, BATCH * IME_DEPTH);
    EMIT(as, RV_ADD, p->to, p->to, p->plane_stride);
    asm_branch(as, RV_BNE, left, ZERO, top);
}

rvg_status ime_packer_create(struct kernel_set *set, const struct plane_packer_desc *desc,
                             struct kernel *kernel)
{
    struct packer p = {asm_begin(set)};
    struct assembler *as = &p.as;
    int row = asm_take_argument(as, offsetof(struct pack_args, destination));
    int end = asm_take_argument(as, offsetof(struct pack_args, rows));
    int64_t batches = (desc->planes - 1) / BATCH;

    p.from = asm_take_argument(as, offsetof(struct pack_args, source));
    p.to = asm_take_x(as);
    asm_load_immediate(as, p.plane_stride = asm_take_x(as), desc->plane_stride);
    for (int i = 0; i < min_of(desc->planes, BATCH); i++)
        p.words[i] = asm_take_x(as);
    asm_multiply_immediate(as, end, end, IME_DEPTH);
    EMIT(as, RV_ADD, end, end, row);
    struct label top = asm_label_here(as);

    if (batches)
        emit_full_batches(&p, row, batches);
    emit_batch(&p, desc->planes - batches * BATCH, batches ? p.to : row,
               desc->source_stride - batches * BATCH * IME_DEPTH);
    EMIT(as, RV_ADDI, row, row, IME_DEPTH);
    asm_branch(as, RV_BNE, row, end, top);
    return asm_finish(as, "pack_planes", kernel);
}
