/* Between columns side by side and the lanes of blocks. */
#include "cpu/rv64/ime/generator.h"

void ime_emit_pattern_indices(struct assembler *as)
{
    EMIT(as, RV_VSETIVLI, ZERO, IME_LANES, rv_vtype(32, 0));
    EMIT(as, RV_VID_V, V0);
    EMIT(as, RV_VAND_VI, V0, V0, IME_BLOCK - 1);
    EMIT(as, RV_VADD_VI, V0 + 1, V0, IME_BLOCK);
}

void ime_emit_pattern(struct assembler *as, int pattern, int values, int blocks)
{
    for (int j = 0; j < blocks; j++)
        EMIT(as, RV_VRGATHER_VV, pattern + j, values + j / 2, V0 + j % 2);
}

/* Bit 0 of a pair's number is the half of a block's row, the next two are the row, and the rest are
 * the block. */
void ime_emit_pair_offsets(struct assembler *as, int half_stride, int address)
{
    const int pair = V0, offset = V0 + 2, part = V0 + 4;
    int lanes = asm_take_x(as);

    EMIT(as, RV_VSETVLI, lanes, ZERO, rv_vtype(16, 1));
    EMIT(as, RV_VID_V, pair);
    EMIT(as, RV_VAND_VI, offset, pair, 1);
    EMIT(as, RV_VAND_VI, part, pair, -8);
    EMIT(as, RV_VAND_VI, pair, pair, 6);
    EMIT(as, RV_VSLL_VI, offset, offset, 3);
    EMIT(as, RV_VADD_VV, part, part, part);
    EMIT(as, RV_VMACC_VX, offset, half_stride, pair);
    EMIT(as, RV_VADD_VV, offset, offset, part);
    EMIT(as, RV_VS2R_V, offset, address);
    asm_release(as, lanes);
}
