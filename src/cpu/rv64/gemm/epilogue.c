/* The register epilogue of a tile, interleaved with its last multiply-adds and its stores. */
#include <math.h>

#include "cpu/rv64/gemm/generator.h"
#include "cpu/rv64/requantize.h"

enum stage { LAST_STEP, SCALE, BIAS, RESIDUAL, AT_MOST, NEGATE, AT_LEAST, STORE, STAGE_LIMIT = 12 };

struct epilogue_code {
    int count;
    enum stage stages[STAGE_LIMIT];
    bool negated; /* the sums have the wrong sign from the bias until the upper bound is applied */
    int scale, minus_one, low, minus_high, output, c_stride, residual, residual_stride;
};

static void add_stage(struct epilogue_code *code, bool wanted, enum stage stage)
{
    if (wanted)
        code->stages[code->count++] = stage;
}

static int take_immediate(struct assembler *as, int64_t value)
{
    int reg = asm_take_x(as);

    asm_load_immediate(as, reg, value);
    return reg;
}

static int32_t bits_of(const struct gemm_generator *g, float value)
{
    return asm_float_bits(g->facts->sum_bytes, value);
}

/* vfmax would drop a NaN. Arithmetic gives only the positive one, which as an integer lies above
 * every positive float, and if unsigned below every negative one. An upper bound is a lower bound
 * between two negations. */
static void emit_lower_bound(struct assembler *as, int vector, int bound, float value)
{
    EMIT(as, signbit(value) ? RV_VMINU_VX : RV_VMAX_VX, vector, vector, bound);
}

static void emit_stage(struct gemm_generator *g, const struct epilogue_code *code, enum stage stage,
                       int row)
{
    struct assembler *as = &g->as;
    const struct gemm_desc *desc = g->desc;
    int sum = gemm_sum_group(g, row), bias = gemm_b_group(g, 1), spare = gemm_b_group(g, 0);

    switch (stage) {
    case LAST_STEP: gemm_emit_multiply(g, row); break;
    case SCALE: EMIT(as, RV_VFMUL_VF, sum, sum, code->scale); break;
    case BIAS: EMIT(as, code->negated ? RV_VFSUB_VV : RV_VFADD_VV, sum, bias, sum); break;
    case RESIDUAL:
        EMIT(as, rv_sized(RV_VLE8_V, g->facts->sum_bytes), spare, code->residual);
        EMIT(as, RV_ADD, code->residual, code->residual, code->residual_stride);
        EMIT(as, code->negated ? RV_VFSUB_VV : RV_VFADD_VV, sum, sum, spare);
        break;
    case NEGATE: EMIT(as, RV_VFMUL_VF, sum, sum, code->minus_one); break;
    case AT_MOST: emit_lower_bound(as, sum, code->minus_high, -desc->epilogue.high); break;
    case AT_LEAST: emit_lower_bound(as, sum, code->low, desc->epilogue.low); break;
    default:
        EMIT(as, rv_sized(RV_VSE8_V, g->facts->sum_bytes), sum,
             desc->suspends ? g->sums : code->output);
        if (desc->suspends)
            asm_add_immediate(as, g->sums, g->sums, desc->columns * g->facts->sum_bytes);
        else
            EMIT(as, RV_ADD, code->output, code->output, code->c_stride);
    }
}

static bool takes_last_step(const struct gemm_desc *desc)
{
    return gemm_steps(desc) > 0 && !desc->has_open_depth && !desc->types.sums_in_runs;
}

static void plan_stages(const struct gemm_desc *desc, struct epilogue_code *code)
{
    const struct register_epilogue *epilogue = &desc->epilogue;
    bool has_high = epilogue->clamps && epilogue->high < INFINITY;

    code->negated = has_high && epilogue->adds_bias;
    add_stage(code, takes_last_step(desc), LAST_STEP);
    add_stage(code, epilogue->scales, SCALE);
    add_stage(code, epilogue->adds_bias, BIAS);
    add_stage(code, epilogue->adds_residual, RESIDUAL);
    add_stage(code, has_high && !code->negated, NEGATE);
    add_stage(code, has_high, AT_MOST);
    add_stage(code, has_high, NEGATE);
    add_stage(code, epilogue->clamps && epilogue->low > -INFINITY, AT_LEAST);
    add_stage(code, true, STORE);
}

/* Loads a row, as wide as the sums, that an argument points at, from the tile's first column on. */
static void load_columns(struct gemm_generator *g, int group, int64_t argument)
{
    int address = asm_take_argument(&g->as, argument);

    EMIT(&g->as, RV_ADD, address, address, g->column);
    EMIT(&g->as, rv_sized(RV_VLE8_V, g->facts->sum_bytes), group, address);
    asm_release(&g->as, address);
}

static void take_rows(struct gemm_generator *g, struct epilogue_code *code)
{
    struct assembler *as = &g->as;
    bool adds_residual = g->desc->epilogue.adds_residual;

    code->residual = adds_residual ? gemm_take_at_column(g, g->residual) : 0;
    code->residual_stride = TAKE_ARGUMENT(as, adds_residual, residual_stride);
    code->c_stride = TAKE_ARGUMENT(as, !g->desc->suspends, c_stride);
    code->output = g->desc->suspends ? 0 : gemm_take_at_column(g, g->c);
}

static void prepare_operands(struct gemm_generator *g, struct epilogue_code *code)
{
    struct assembler *as = &g->as;
    const struct register_epilogue *epilogue = &g->desc->epilogue;

    if (epilogue->adds_bias)
        load_columns(g, gemm_b_group(g, 1), offsetof(struct gemm_args, bias));
    if (epilogue->scales)
        asm_load_float_bits(as, code->scale = asm_take_f(as), bits_of(g, epilogue->scale));
    if (epilogue->clamps && epilogue->high < INFINITY) {
        asm_load_float_bits(as, code->minus_one = asm_take_f(as), bits_of(g, -1));
        code->minus_high = take_immediate(as, bits_of(g, -epilogue->high));
    }
    code->low = epilogue->clamps ? take_immediate(as, bits_of(g, epilogue->low)) : 0;
    take_rows(g, code);
}

/* Each row runs one stage behind the row above. Stores then overlap arithmetic, the last step's
 * included, and no stage waits for the one before it. */
static void emit_stages(struct gemm_generator *g)
{
    const struct gemm_desc *desc = g->desc;
    struct epilogue_code code = {0};
    int first = 0, bias = gemm_b_group(g, 1);

    plan_stages(desc, &code);
    prepare_operands(g, &code);
    if (code.stages[0] == LAST_STEP && desc->epilogue.adds_residual) { /* which needs B's group */
        for (int r = 0; r < desc->rows; r++)
            emit_stage(g, &code, LAST_STEP, r);
        first = 1;
    }
    for (int wave = first; wave < code.count + desc->rows - 1; wave++) {
        for (int stage = first; stage < code.count; stage++) {
            int row = wave - stage;

            if (row == 0 && code.stages[stage] == BIAS && code.negated)
                EMIT(&g->as, RV_VFMUL_VF, bias, bias, code.minus_one);
            if (row >= 0 && row < desc->rows)
                emit_stage(g, &code, code.stages[stage], row);
        }
    }
}

/* The last step frees the registers that hold A and B, which requantising needs. */
static void begin_requantizing(struct gemm_generator *g, struct requantizer *requantizer)
{
    const struct gemm_desc *desc = g->desc;

    load_columns(g, requantizer->scale, offsetof(struct gemm_args, scale));
    for (int r = 0; r < desc->rows; r++) {
        if (takes_last_step(desc))
            gemm_emit_multiply(g, r);
        for (int i = 0; i < g->lookahead; i++)
            asm_release(&g->as, g->scalars[i][r]);
    }
    load_columns(g, requantizer->bias, offsetof(struct gemm_args, bias));
    EMIT(&g->as, RV_LD, g->jump, offsetof(struct gemm_args, requantization), A0);
    requantizer_begin(requantizer, g->jump);
}

/* It moves on to the next row. */
static void access_row(struct assembler *as, enum opcode access, int group, int row, int stride)
{
    EMIT(as, access, group, row);
    EMIT(as, RV_ADD, row, row, stride);
}

/* Stores lag a turn behind. Narrow rows add their residuals several at a time. */
static void emit_requantization(struct gemm_generator *g)
{
    struct assembler *as = &g->as;
    const struct gemm_desc *desc = g->desc;
    int free_group = gemm_b_group(g, 1), last_group = gemm_b_group(g, 0), sums[GEMM_MAX_ROWS];
    struct requantizer requantizer = {as,
                                      desc->epilogue.requantization,
                                      desc->epilogue.adds_residual,
                                      g->group,
                                      free_group,
                                      last_group,
                                      {free_group, last_group}};
    struct epilogue_code code = {0};

    for (int r = 0; r < desc->rows; r++)
        sums[r] = gemm_sum_group(g, r);
    begin_requantizing(g, &requantizer);
    take_rows(g, &code);
    requantize_scale(&requantizer, sums, desc->rows);
    int together = code.residual ? MAX_GROUP / g->group : 1, stored = 0;

    for (int first = 0; first < desc->rows; first += together) {
        int count = min_of(together, desc->rows - first);

        for (int i = 0; i < count; i++) {
            if (code.residual)
                access_row(as, RV_VLE8_V, requantizer.spare[1] + i * g->group, code.residual,
                           code.residual_stride);
            requantize_to_bytes(&requantizer, sums[first + i]);
        }
        while (stored < first)
            access_row(as, RV_VSE8_V, sums[stored++], code.output, code.c_stride);
        if (code.residual)
            requantize_add_each(&requantizer, sums + first, count);
    }
    while (stored < desc->rows)
        access_row(as, RV_VSE8_V, sums[stored++], code.output, code.c_stride);
    gemm_set_width(g, ZERO, gemm_multiply_bytes(g));
}

void gemm_emit_epilogue(struct gemm_generator *g)
{
    uint64_t free_registers = g->as.free;

    (g->desc->epilogue.requantization.applies ? emit_requantization : emit_stages)(g);
    g->as.free = free_registers;
}
