/* The end of a tile: its last step, its finish and its stores. */
#include <math.h>
#include <string.h>

#include "cpu/rv64/gemm/generator.h"

enum stage { LAST_STEP, SCALE, BIAS, RESIDUAL, AT_MOST, NEGATE, AT_LEAST, STORE, STAGE_LIMIT = 12 };

struct ending {
    int count;
    enum stage stages[STAGE_LIMIT];
    bool negated; /* the sums have the wrong sign from the bias until the upper bound is applied */
    int scale, minus_one, low, minus_high, output, c_stride, residual, residual_stride;
};

static void add_stage(struct ending *ending, bool wanted, enum stage stage)
{
    if (wanted)
        ending->stages[ending->count++] = stage;
}

static int take_immediate(struct assembler *as, int64_t value)
{
    int reg = asm_take_x(as);

    asm_load_immediate(as, reg, value);
    return reg;
}

static int32_t bits_of(float value)
{
    int32_t bits;

    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* vfmax would drop a NaN. Arithmetic gives only the positive one, which as an integer lies above
 * every positive float, and if unsigned below every negative one. An upper bound is a lower bound
 * between two negations. */
static void emit_lower_bound(struct assembler *as, int vector, int bound, float value)
{
    EMIT(as, signbit(value) ? RV_VMINU_VX : RV_VMAX_VX, vector, vector, bound);
}

static void emit_stage(struct gemm_generator *g, const struct ending *ending, enum stage stage,
                       int row)
{
    struct assembler *as = &g->as;
    const struct gemm_desc *desc = g->desc;
    int sum = gemm_sum_group(g, row), bias = gemm_b_group(g, 1), spare = gemm_b_group(g, 0);

    switch (stage) {
    case LAST_STEP: gemm_emit_multiply(g, row); break;
    case SCALE: EMIT(as, RV_VFMUL_VF, sum, sum, ending->scale); break;
    case BIAS: EMIT(as, ending->negated ? RV_VFSUB_VV : RV_VFADD_VV, sum, bias, sum); break;
    case RESIDUAL:
        EMIT(as, RV_VLE32_V, spare, ending->residual);
        EMIT(as, RV_ADD, ending->residual, ending->residual, ending->residual_stride);
        EMIT(as, ending->negated ? RV_VFSUB_VV : RV_VFADD_VV, sum, sum, spare);
        break;
    case NEGATE: EMIT(as, RV_VFMUL_VF, sum, sum, ending->minus_one); break;
    case AT_MOST: emit_lower_bound(as, sum, ending->minus_high, -desc->finish.high); break;
    case AT_LEAST: emit_lower_bound(as, sum, ending->low, desc->finish.low); break;
    default:
        EMIT(as, rv_sized(RV_VSE8_V, g->facts->sum_bytes), sum,
             desc->suspends ? g->sums : ending->output);
        if (desc->suspends)
            asm_add_immediate(as, g->sums, g->sums, desc->columns * g->facts->sum_bytes);
        else
            EMIT(as, RV_ADD, ending->output, ending->output, ending->c_stride);
    }
}

static void plan_ending(const struct gemm_desc *desc, struct ending *ending)
{
    const struct gemm_finish *finish = &desc->finish;
    bool has_high = finish->clamps && finish->high < INFINITY;

    ending->negated = has_high && finish->adds_bias;
    add_stage(ending, gemm_steps(desc) > 0, LAST_STEP);
    add_stage(ending, finish->scales, SCALE);
    add_stage(ending, finish->adds_bias, BIAS);
    add_stage(ending, finish->adds_residual, RESIDUAL);
    add_stage(ending, has_high && !ending->negated, NEGATE);
    add_stage(ending, has_high, AT_MOST);
    add_stage(ending, has_high, NEGATE);
    add_stage(ending, finish->clamps && finish->low > -INFINITY, AT_LEAST);
    add_stage(ending, true, STORE);
}

/* Takes a register that points at the tile's first column. */
static int take_at_column(struct gemm_generator *g, int base)
{
    int reg = asm_take_x(&g->as);

    EMIT(&g->as, RV_ADD, reg, base, g->column);
    return reg;
}

static void prepare_operands(struct gemm_generator *g, struct ending *ending)
{
    struct assembler *as = &g->as;
    const struct gemm_finish *finish = &g->desc->finish;

    if (finish->adds_bias) {
        int address = TAKE_ARGUMENT(as, true, bias);

        EMIT(as, RV_ADD, address, address, g->column);
        EMIT(as, RV_VLE32_V, gemm_b_group(g, 1), address);
        asm_release(as, address);
    }
    if (finish->scales)
        asm_load_float(as, ending->scale = asm_take_f(as), finish->scale);
    if (finish->clamps && finish->high < INFINITY) {
        asm_load_float(as, ending->minus_one = asm_take_f(as), -1);
        ending->minus_high = take_immediate(as, bits_of(-finish->high));
    }
    ending->low = finish->clamps ? take_immediate(as, bits_of(finish->low)) : 0;
    ending->residual = finish->adds_residual ? take_at_column(g, g->residual) : 0;
    ending->residual_stride = TAKE_ARGUMENT(as, finish->adds_residual, residual_stride);
    ending->c_stride = TAKE_ARGUMENT(as, !g->desc->suspends, c_stride);
    ending->output = g->desc->suspends ? 0 : take_at_column(g, g->c);
}

/* Each row runs one stage behind the row above. Stores then overlap arithmetic, the last step's
 * included, and no stage waits for the one before it. */
void gemm_emit_ending(struct gemm_generator *g)
{
    const struct gemm_desc *desc = g->desc;
    struct ending ending = {0};
    int first = 0, bias = gemm_b_group(g, 1);
    uint64_t free_registers = g->as.free;

    plan_ending(desc, &ending);
    prepare_operands(g, &ending);
    if (ending.stages[0] == LAST_STEP && desc->finish.adds_residual) { /* which needs B's group */
        for (int r = 0; r < desc->rows; r++)
            emit_stage(g, &ending, LAST_STEP, r);
        first = 1;
    }
    for (int wave = first; wave < ending.count + desc->rows - 1; wave++) {
        for (int stage = first; stage < ending.count; stage++) {
            int row = wave - stage;

            if (row == 0 && ending.stages[stage] == BIAS && ending.negated)
                EMIT(&g->as, RV_VFMUL_VF, bias, bias, ending.minus_one);
            if (row >= 0 && row < desc->rows)
                emit_stage(g, &ending, ending.stages[stage], row);
        }
    }
    g->as.free = free_registers;
}
