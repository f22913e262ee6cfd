/* Copies rows into planes. A plane's share of a row is one x register, and scalar accesses move it
 * as fast as strided vector ones would, from any address. */
#include "cpu/pack.h"
#include "cpu/rv64/ime/generator.h"

enum { BATCH = 8 }; /* loads before the first store: a cache line */

struct packer {
    struct assembler as;
    int from, to, plane_stride, words[BATCH];
};

static void emit_batch(struct packer *p, int64_t planes)
{
    for (int i = 0; i < planes; i++)
        EMIT(&p->as, RV_LD, p->words[i], i * IME_DEPTH, p->from);
    EMIT(&p->as, RV_ADDI, p->from, p->from, planes * IME_DEPTH);
    for (int i = 0; i < planes; i++) {
        EMIT(&p->as, RV_SD, p->words[i], 0, p->to);
        EMIT(&p->as, RV_ADD, p->to, p->to, p->plane_stride);
    }
}

rvg_status ime_packer_create(struct kernel_set *set, const struct plane_packer_desc *desc,
                             struct kernel *kernel)
{
    struct packer p = {asm_begin(set)};
    struct assembler *as = &p.as;
    int row = asm_take_argument(as, offsetof(struct pack_args, destination));
    int rows = asm_take_argument(as, offsetof(struct pack_args, rows)), batches = A0;
    int64_t full = (desc->planes - 1) / BATCH;

    p.from = asm_take_argument(as, offsetof(struct pack_args, source));
    p.to = asm_take_x(as);
    asm_load_immediate(as, p.plane_stride = asm_take_x(as), desc->plane_stride);
    for (int i = 0; i < min_of(desc->planes, BATCH); i++)
        p.words[i] = asm_take_x(as);
    struct label next_row = asm_label_here(as);

    asm_move(as, p.to, row);
    EMIT(as, RV_ADDI, row, row, IME_DEPTH);
    EMIT(as, RV_ADDI, rows, rows, -1);
    if (full) {
        asm_load_immediate(as, batches, full);
        struct label next_batch = asm_label_here(as);

        EMIT(as, RV_ADDI, batches, batches, -1);
        emit_batch(&p, BATCH);
        asm_branch(as, RV_BNE, batches, ZERO, next_batch);
    }
    emit_batch(&p, desc->planes - full * BATCH);
    asm_add_immediate(as, p.from, p.from, desc->source_stride - desc->planes * IME_DEPTH);
    asm_branch(as, RV_BNE, rows, ZERO, next_row);
    return asm_finish(as, "pack_planes", kernel);
}
