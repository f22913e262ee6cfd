/* A tile's reduction. It keeps one register group of sums for each row. Each step loads the row of
 * B that the next one multiplies, and elements of A for a step far enough on to hide a miss. */
#include "cpu/rv64/gemm/generator.h"

enum {
    NO_OPCODE = -1,
    LOAD_GROUP = 2, /* registers: a longer load that misses stops an in-order core's issue */

    B_BYTES = V0 + 2, /* integers before they are widened, in the gaps between B's groups */
    B_ZEROS = V0 + MAX_GROUP + 2,
};

static const struct {
    int64_t bytes; /* of the factors */
    int load, multiply, accumulate;
} units[] = {
    [GEMM_F32] = {4, RV_FLW, RV_VFMUL_VF, RV_VFMACC_VF},
    [GEMM_F16] = {2, RV_FLH, RV_VFWMUL_VF, RV_VFWMACC_VF},
    [GEMM_F16_SUMS] = {2, RV_FLH, RV_VFMUL_VF, RV_VFMACC_VF},
    [GEMM_BF16] = {2, RV_FLH, NO_OPCODE, RV_VFWMACCBF16_VF},
    [GEMM_INT8] = {2, RV_LB, RV_VWMUL_VX, RV_VWMACC_VX},
    [GEMM_INT16] = {2, RV_LH, RV_VWMUL_VX, RV_VWMACC_VX},
};

int64_t gemm_multiply_bytes(const struct gemm_generator *g)
{
    return units[g->desc->types.unit].bytes;
}

void gemm_set_width(struct gemm_generator *g, int columns, int64_t element_bytes)
{
    int lmul_log2 =
        __builtin_ctzll(g->group * element_bytes) - __builtin_ctzll(g->facts->sum_bytes);

    EMIT(&g->as, RV_VSETVLI, ZERO, columns, rv_vtype(8 * (int)element_bytes, lmul_log2));
}

static bool widens_b(const struct gemm_generator *g)
{
    return g->desc->types.unit == GEMM_INT8 && !g->desc->types.b_is_widened;
}

static bool loads_b_in_halves(const struct gemm_generator *g)
{
    return g->group * g->facts->operand_bytes > LOAD_GROUP * g->facts->sum_bytes;
}

/* Of B's next row. A short one is all in the first. */
static void load_half_of_b(struct gemm_generator *g, int half)
{
    struct assembler *as = &g->as;
    int64_t bytes = g->facts->operand_bytes, vector_bytes = as->set->target.vlen / 8;
    int64_t half_bytes = LOAD_GROUP * vector_bytes, advance = g->desc->b_row_stride;
    int to = widens_b(g) ? B_BYTES : gemm_b_group(g, 1);

    if (loads_b_in_halves(g)) {
        bool is_short = half && g->desc->columns * bytes <= half_bytes + vector_bytes;
        int opcode = is_short ? RV_VL1RE16_V : RV_VL2RE16_V;

        EMIT(as, opcode + (bytes == 4 ? RV_VL1RE32_V - RV_VL1RE16_V : 0), to + half * LOAD_GROUP,
             g->b);
        advance = half ? advance - half_bytes : half_bytes;
    } else if (half) {
        return;
    } else {
        EMIT(as, rv_sized(RV_VLE8_V, bytes << g->desc->types.b_is_widened), to, g->b);
    }
    asm_add_immediate(as, g->b, g->b, advance);
}

/* The jump to B's next row is loaded with the first half of this one, and made after the second. */
static void load_b(struct gemm_generator *g, int half)
{
    bool is_listed = g->desc->lists_b_rows;

    if (is_listed && !half)
        EMIT(&g->as, RV_LD, g->jump, 0, g->jumps);
    load_half_of_b(g, half);
    if (is_listed && half) {
        EMIT(&g->as, RV_ADDI, g->jumps, g->jumps, sizeof(int64_t));
        EMIT(&g->as, RV_ADD, g->b, g->b, g->jump);
    }
}

/* A widening subtraction takes half as long as an extension, which repays the change of width. */
static void widen_b(struct gemm_generator *g)
{
    const struct gemm_types *types = &g->desc->types;

    gemm_set_width(g, ZERO, 1);
    if (types->has_b_zero)
        EMIT(&g->as, types->b_is_unsigned ? RV_VWSUBU_VV : RV_VWSUB_VV, gemm_b_group(g, 1), B_BYTES,
             B_ZEROS);
    else
        EMIT(&g->as, types->b_is_unsigned ? RV_VWSUBU_VX : RV_VWSUB_VX, gemm_b_group(g, 1), B_BYTES,
             ZERO);
    gemm_set_width(g, ZERO, gemm_multiply_bytes(g));
}

static int scalar_of(const struct gemm_generator *g, int row)
{
    return g->scalars[g->step % g->lookahead][row];
}

static void load_scalar(struct gemm_generator *g, int row)
{
    const struct gemm_types *types = &g->desc->types;

    EMIT(&g->as, types->a_is_unsigned ? RV_LBU : units[types->unit].load, scalar_of(g, row),
         g->k * g->facts->operand_bytes - g->walked, g->rows[row]);
}

void gemm_move_rows(struct gemm_generator *g, int distance)
{
    for (int r = 0; r < g->desc->rows; r++)
        EMIT(&g->as, RV_ADD, g->rows[r], g->rows[r], distance);
}

static void enter_segment_if_due(struct gemm_generator *g)
{
    if (g->k < g->desc->run)
        return;
    asm_add_immediate(&g->as, g->jump, g->jump, -g->walked);
    gemm_move_rows(g, g->jump);
    EMIT(&g->as, RV_LD, g->jump, sizeof(int64_t), g->jumps);
    EMIT(&g->as, RV_ADDI, g->jumps, g->jumps, sizeof(int64_t));
    g->k = g->walked = 0;
}

static bool first_step_sets_sums(const struct gemm_generator *g)
{
    return !g->desc->resumes && !g->desc->has_open_depth && gemm_steps(g->desc) > 0 &&
           units[g->desc->types.unit].multiply != NO_OPCODE;
}

/* `first` is a register of the row's group. */
static void multiply_from(struct gemm_generator *g, int row, int first)
{
    const struct gemm_desc *desc = g->desc;
    int sum = gemm_sum_group(g, row) + first, b = gemm_b_group(g, 0) + first,
        scalar = scalar_of(g, row);

    if (desc->types.has_a_zero)
        EMIT(&g->as, RV_SUB, scalar, scalar, g->a_zero);
    if (g->step == 0 && first_step_sets_sums(g))
        EMIT(&g->as, units[desc->types.unit].multiply, sum, b, scalar);
    else
        EMIT(&g->as, units[desc->types.unit].accumulate, sum, scalar, b);
}

void gemm_emit_multiply(struct gemm_generator *g, int row)
{
    multiply_from(g, row, 0);
}

/* A group of four registers would take as long for three vectors as for four, so they go as two and
 * one. This does the one, of every row. */
static void multiply_third_vectors(struct gemm_generator *g)
{
    int bits = 8 * (int)g->facts->sum_bytes;

    EMIT(&g->as, RV_VSETVLI, ZERO, g->two_vectors, rv_vtype(bits, 0));
    for (int r = 0; r < g->desc->rows; r++)
        multiply_from(g, r, 2);
    EMIT(&g->as, RV_VSETVLI, ZERO, g->two_vectors, rv_vtype(bits, 1));
}

/* Scalar loads queue behind vector loads, so they wait for the rows that those keep busy. */
static void emit_step(struct gemm_generator *g)
{
    int rows = g->desc->rows, loaded = 0;
    int busy_rows = g->group == 1 ? 0 : min_of(g->group, rows / 2);
    bool loads_a = g->step + g->lookahead < gemm_steps(g->desc);

    load_b(g, 0);
    if (g->two_vectors)
        multiply_third_vectors(g);
    for (int r = 0; r < rows; r++) {
        gemm_emit_multiply(g, r);
        if (r == 0 && loads_a)
            enter_segment_if_due(g);
        if (r == min_of(1, rows - 1))
            load_b(g, 1);
        while (loads_a && r >= busy_rows && loaded <= r)
            load_scalar(g, loaded++);
        if (widens_b(g) && r == max_of(rows - 3, 0))
            widen_b(g);
    }
    gemm_emit_prefetches(g);
    g->k += loads_a;
    g->step++;
}

/* Rounds of GEMM_UNROLL steps, until A's first row is at `end`. */
static void emit_rounds(struct gemm_generator *g, int end)
{
    struct assembler *as = &g->as;
    int64_t round_bytes = GEMM_UNROLL * g->facts->operand_bytes;
    struct label top = asm_label_here(as);

    for (int i = 0; i < GEMM_UNROLL; i++)
        emit_step(g);
    for (int r = 0; r < g->desc->rows; r++)
        EMIT(as, RV_ADDI, g->rows[r], g->rows[r], round_bytes);
    asm_branch(as, RV_BNE, g->rows[0], end, top);
    g->walked += round_bytes;
}

/* Rounds that stay inside one segment. */
static void emit_unrolled_loop(struct gemm_generator *g, int64_t rounds)
{
    struct assembler *as = &g->as;
    int64_t round_bytes = GEMM_UNROLL * g->facts->operand_bytes;
    int end = asm_take_x(as);

    asm_add_immediate(as, end, g->rows[0], rounds * round_bytes);
    emit_rounds(g, end);
    g->step += (rounds - 1) * GEMM_UNROLL;
    g->k += (rounds - 1) * GEMM_UNROLL;
    g->walked += (rounds - 1) * round_bytes;
    asm_release(as, end);
}

static void emit_steps(struct gemm_generator *g, int64_t count)
{
    while (count > 0) {
        int64_t rounds = min_of(count, g->desc->run - g->k) / GEMM_UNROLL;

        if (rounds > 1)
            emit_unrolled_loop(g, rounds);
        else
            emit_step(g);
        count -= rounds > 1 ? rounds * GEMM_UNROLL : 1;
    }
}

/* Steps that load both operands. They repeat after as many segments as it takes for the registers
 * to be in the same roles again. */
static void emit_middle_steps(struct gemm_generator *g, int64_t count)
{
    struct assembler *as = &g->as;
    int64_t period = g->desc->run;

    while (period % max_of(g->lookahead, 2))
        period *= 2;
    if (count / period > 1) {
        int left = asm_take_x(as);

        asm_load_immediate(as, left, count / period);
        struct label top = asm_label_here(as);

        emit_steps(g, period);
        EMIT(as, RV_ADDI, left, left, -1);
        asm_branch(as, RV_BNE, left, ZERO, top);
        asm_release(as, left);
        g->step += (count / period - 1) * period;
        count %= period;
    }
    emit_steps(g, count);
}

static void load_b_zeros(struct gemm_generator *g)
{
    struct assembler *as = &g->as;
    int64_t stride = g->desc->types.b_zero_stride;
    int address = TAKE_ARGUMENT(as, true, b_zero), offset = asm_take_x(as);

    EMIT(as, RV_SRLI, offset, g->column, __builtin_ctzll(g->facts->sum_bytes));
    asm_load_immediate(as, g->jump, stride);
    EMIT(as, RV_MUL, offset, offset, g->jump);
    EMIT(as, RV_ADD, address, address, offset);
    if (stride == 1)
        EMIT(as, RV_VLE8_V, B_ZEROS, address);
    else
        EMIT(as, RV_VLSE8_V, B_ZEROS, address, g->jump);
    asm_release(as, address);
    asm_release(as, offset);
}

/* B's first row, and A's elements for so many steps. */
static void load_first_operands(struct gemm_generator *g, int64_t steps)
{
    struct assembler *as = &g->as;
    const struct gemm_desc *desc = g->desc;

    if (g->jumps)
        EMIT(as, RV_LD, g->jumps, offsetof(struct gemm_args, segment_jumps), A0);
    if (desc->segments > 1)
        EMIT(as, RV_LD, g->jump, 0, g->jumps);
    for (g->step = g->k = g->walked = 0; g->step < steps; g->step++, g->k++) {
        enter_segment_if_due(g);
        for (int r = 0; r < desc->rows; r++)
            load_scalar(g, r);
    }
    g->step = -1;
    load_b(g, 0);
    load_b(g, 1);
    if (widens_b(g))
        widen_b(g);
    g->step = 0;
}

void gemm_resume_sums(struct gemm_generator *g)
{
    struct assembler *as = &g->as;
    int64_t row_bytes = g->desc->columns * g->facts->sum_bytes;

    for (int r = 0; r < g->desc->rows; r++) {
        EMIT(as, rv_sized(RV_VLE8_V, g->facts->sum_bytes), gemm_sum_group(g, r), g->sums);
        asm_add_immediate(as, g->sums, g->sums, row_bytes);
    }
    if (g->desc->suspends)
        asm_add_immediate(as, g->sums, g->sums, -row_bytes * g->desc->rows);
}

static void clear_sums(struct gemm_generator *g)
{
    gemm_set_width(g, ZERO, g->facts->sum_bytes);
    for (int r = 0; r < g->desc->rows; r++)
        EMIT(&g->as, RV_VMV_V_I, gemm_sum_group(g, r), 0);
    gemm_set_width(g, ZERO, gemm_multiply_bytes(g));
}

/* Leaves the last step's operands loaded, and the tile's whole width set. */
static void emit_draining_steps(struct gemm_generator *g)
{
    while (g->step < gemm_steps(g->desc) - 1)
        emit_step(g);
    if (g->two_vectors)
        gemm_set_width(g, g->width, gemm_multiply_bytes(g));
}

static void emit_fixed_reduction(struct gemm_generator *g)
{
    int64_t steps = gemm_steps(g->desc);

    g->step = 0;
    if (steps > 0)
        load_first_operands(g, min_of(g->lookahead, steps));
    if (g->desc->resumes)
        gemm_resume_sums(g);
    else if (!first_step_sets_sums(g))
        clear_sums(g);
    if (steps > 1) {
        gemm_begin_prefetching(g);
        emit_step(g);
        emit_middle_steps(g, steps - 1 - g->lookahead);
    }
    emit_draining_steps(g);
}

static void resume_or_clear_sums(struct gemm_generator *g)
{
    struct assembler *as = &g->as;
    struct label resumed = asm_label(as), done = asm_label(as);

    if (g->desc->resumes) {
        EMIT(as, RV_LD, g->jump, offsetof(struct gemm_args, resumes), A0);
        asm_branch(as, RV_BNE, g->jump, ZERO, resumed);
    }
    clear_sums(g);
    if (g->desc->resumes)
        asm_jump(as, done);
    asm_bind(as, resumed);
    if (g->desc->resumes)
        gemm_resume_sums(g);
    asm_bind(as, done);
}

static void multiply_all_rows(struct gemm_generator *g)
{
    for (int r = 0; r < g->desc->rows; r++)
        gemm_emit_multiply(g, r);
}

/* Steps that each wait for their own operands. They count the register down to 0. */
static void emit_plain_steps(struct gemm_generator *g, int count)
{
    struct assembler *as = &g->as;
    struct label done = asm_label(as);

    asm_branch(as, RV_BEQ, count, ZERO, done);
    struct label top = asm_label_here(as);

    load_first_operands(g, 1);
    EMIT(as, RV_ADDI, count, count, -1);
    for (int r = 0; r < g->desc->rows; r++)
        EMIT(as, RV_ADDI, g->rows[r], g->rows[r], g->facts->operand_bytes);
    multiply_all_rows(g);
    asm_branch(as, RV_BNE, count, ZERO, top);
    asm_bind(as, done);
}

/* The pipeline takes whole rounds and `lookahead` more steps. Plain steps first make up the rest.
 */
static void emit_open_reduction(struct gemm_generator *g)
{
    struct assembler *as = &g->as;
    struct label plain = asm_label(as), drain = asm_label(as), done = asm_label(as);
    int count = TAKE_ARGUMENT(as, true, steps);

    resume_or_clear_sums(g);
    EMIT(as, RV_ADDI, g->jump, count, -g->lookahead);
    asm_branch(as, RV_BLT, g->jump, ZERO, plain);
    EMIT(as, RV_ANDI, count, g->jump, GEMM_UNROLL - 1);
    asm_bind(as, plain);
    emit_plain_steps(g, count);

    EMIT(as, RV_LD, count, offsetof(struct gemm_args, steps), A0);
    EMIT(as, RV_ADDI, count, count, -g->lookahead);
    asm_branch(as, RV_BLT, count, ZERO, done);
    load_first_operands(g, g->lookahead);
    gemm_begin_prefetching(g);
    EMIT(as, RV_ANDI, count, count, -GEMM_UNROLL);
    asm_branch(as, RV_BEQ, count, ZERO, drain);
    asm_multiply_immediate(as, count, count, g->facts->operand_bytes);
    EMIT(as, RV_ADD, count, count, g->rows[0]);
    emit_rounds(g, count);
    asm_bind(as, drain);
    emit_draining_steps(g);
    multiply_all_rows(g);
    asm_bind(as, done);
}

void gemm_emit_reduction(struct gemm_generator *g)
{
    uint64_t free_registers = g->as.free;

    if (g->desc->types.has_b_zero && gemm_steps(g->desc) > 0)
        load_b_zeros(g);
    (g->desc->has_open_depth ? emit_open_reduction : emit_fixed_reduction)(g);
    g->as.free = free_registers;
}
