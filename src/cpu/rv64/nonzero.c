/* A strip is one register of bytes. Its lane numbers are compressed as bytes too, since the cost of
 * vcompress grows with the square of LMUL, and only then widened to positions. */
#include "cpu/nonzero.h"

#include <stddef.h>

#include "cpu/rv64/asm/assembler.h"

enum { IS_SET = V0, BYTES, LANES, KEPT, POSITIONS = V0 + 8 };

static int take(struct assembler *as, size_t field)
{
    return asm_take_argument(as, (int64_t)field);
}

rvg_status rvv_nonzero_create(struct kernel_set *set, struct kernel *kernel)
{
    struct assembler assembler = asm_begin(set), *as = &assembler;
    int from = take(as, offsetof(struct nonzero_args, source));
    int left = take(as, offsetof(struct nonzero_args, length));
    int to = take(as, offsetof(struct nonzero_args, positions));
    int lanes = asm_take_x(as), found = asm_take_x(as), first = asm_take_x(as);
    int count = asm_take_x(as), spare = asm_take_x(as);
    struct label fits = asm_label(as), next = asm_label(as);

    asm_move(as, first, ZERO);
    asm_move(as, count, ZERO);
    EMIT(as, RV_VSETVLI, lanes, ZERO, rv_vtype(8, 0));
    EMIT(as, RV_VID_V, LANES);
    struct label top = asm_label_here(as);

    EMIT(as, RV_VSETVLI, lanes, left, rv_vtype(8, 0));
    EMIT(as, RV_VLE8_V, BYTES, from);
    EMIT(as, RV_ADD, from, from, lanes);
    EMIT(as, RV_SUB, left, left, lanes);
    EMIT(as, RV_VMSNE_VI, IS_SET, BYTES, 0);
    EMIT(as, RV_VCPOP_M, found, IS_SET);
    asm_branch(as, RV_BEQ, found, ZERO, next);

    /* A few positions take one register, and more take four. */
    EMIT(as, RV_VCOMPRESS_VM, KEPT, LANES, IS_SET);
    EMIT(as, RV_VSETVLI, spare, ZERO, rv_vtype(32, 0));
    asm_branch(as, RV_BGE, spare, found, fits);
    EMIT(as, RV_VSETVLI, spare, found, rv_vtype(32, 2));
    struct label widen = asm_label(as);

    asm_jump(as, widen);
    asm_bind(as, fits);
    EMIT(as, RV_VSETVLI, spare, found, rv_vtype(32, 0));
    asm_bind(as, widen);
    EMIT(as, RV_VZEXT_VF4, POSITIONS, KEPT);
    EMIT(as, RV_VADD_VX, POSITIONS, POSITIONS, first);
    EMIT(as, RV_VSE32_V, POSITIONS, to);
    EMIT(as, RV_ADD, count, count, found);
    EMIT(as, RV_SLLI, found, found, 2);
    EMIT(as, RV_ADD, to, to, found);

    asm_bind(as, next);
    EMIT(as, RV_ADD, first, first, lanes);
    asm_branch(as, RV_BNE, left, ZERO, top);
    EMIT(as, RV_LD, spare, offsetof(struct nonzero_args, count), A0);
    EMIT(as, RV_SD, count, 0, spare);
    return asm_finish(as, "nonzero", kernel);
}
