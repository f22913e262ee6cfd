/* A tile's reduction in runs: see `sums_in_runs` in cpu/gemm.h.
 *
 * A run multiplies bytes by bytes into 16-bit partial sums, and these are then added to the 32-bit
 * sums. Its steps are unrolled, with a way out after each. The next run is set up between those
 * additions, while the vector unit is busy. Bytes of A are taken as signed and with no zero point,
 * and the sums start from what makes up for that. */
#include "cpu/rv64/gemm/generator.h"

enum { SIGN = 0x80, FIRST_PARTIAL = 2 /* the registers before it hold rows of B */ };

struct runs {
    struct gemm_generator *g;
    int reaches;       /* points at that of the next run */
    int left;          /* steps of the segment after this run */
    int more;          /* steps of this run after this one */
    int length;        /* of this run; A's rows move by that before the next */
    int segments_left; /* 0 if there is only one */
    struct label next_run, end_of_segment;
};

/* They fill the registers before the sums, and go on after them. */
static int partial_group(const struct gemm_generator *g, int row)
{
    int group = V0 + FIRST_PARTIAL + row * max_of(g->group / 2, 1);

    return group < gemm_sum_group(g, 0) ? group : group + g->desc->rows * g->group;
}

static void load_b(const struct runs *s, int step)
{
    EMIT(&s->g->as, RV_VLE8_V, V0 + step % 2, s->g->b);
    asm_add_immediate(&s->g->as, s->g->b, s->g->b, s->g->desc->b_row_stride);
}

static void load_a(const struct runs *s, int row, int step)
{
    EMIT(&s->g->as, RV_LB, s->g->scalars[0][row], step, s->g->rows[row]);
}

static void multiply(const struct runs *s, int row, int step)
{
    struct gemm_generator *g = s->g;
    int a = g->scalars[0][row], b = V0 + step % 2;

    if (g->desc->types.a_is_unsigned)
        EMIT(&g->as, RV_XORI, a, a, SIGN);
    if (step == 0)
        EMIT(&g->as, RV_VWMUL_VX, partial_group(g, row), b, a);
    else
        EMIT(&g->as, RV_VWMACC_VX, partial_group(g, row), a, b);
}

/* Scalar loads queue behind the vector load, so they wait for the rows that it keeps busy. */
static void emit_step(const struct runs *s, int step)
{
    int rows = s->g->desc->rows;

    load_b(s, step + 1);
    for (int r = 0, loaded = 0; r < rows; r++) {
        multiply(s, r, step);
        if (r == 0)
            EMIT(&s->g->as, RV_ADDI, s->more, s->more, -1);
        while (r >= min_of(1, rows - 1) && loaded <= r)
            load_a(s, loaded++, step + 1);
    }
}

/* It loads nothing, so no element past a segment is read. */
static void emit_last_step(const struct runs *s, int step, struct label at)
{
    asm_bind(&s->g->as, at);
    for (int r = 0; r < s->g->desc->rows; r++)
        multiply(s, r, step);
    asm_branch(&s->g->as, RV_BNE, s->left, ZERO, s->next_run);
}

static void emit_run(const struct runs *s)
{
    struct assembler *as = &s->g->as;
    struct label last[] = {asm_label(as), asm_label(as), asm_label(as)}; /* first, odd and even */

    gemm_set_width(s->g, ZERO, 1);
    for (int step = 0; step < GEMM_LONGEST_RUN - 1; step++) {
        asm_branch(as, RV_BEQ, s->more, ZERO, last[step ? 2 - step % 2 : 0]);
        emit_step(s, step);
    }
    _Static_assert(GEMM_LONGEST_RUN % 2 == 0, "the longest run ends with an odd step");
    emit_last_step(s, 1, last[1]);
    asm_jump(as, s->end_of_segment);
    emit_last_step(s, 0, last[0]);
    asm_jump(as, s->end_of_segment);
    emit_last_step(s, 2, last[2]);
}

/* A run ends with its segment at the latest. The mask keeps even a forged reach in bounds. */
static void measure_run(const struct runs *s)
{
    struct assembler *as = &s->g->as;
    struct label fits = asm_label(as);

    EMIT(as, RV_ANDI, s->more, s->more, GEMM_LONGEST_RUN - 1);
    asm_branch(as, RV_BLT, s->more, s->left, fits);
    EMIT(as, RV_ADDI, s->more, s->left, -1);
    asm_bind(as, fits);
    EMIT(as, RV_ADDI, s->length, s->more, 1);
}

static void pass_run(const struct runs *s)
{
    EMIT(&s->g->as, RV_SUB, s->left, s->left, s->length);
    EMIT(&s->g->as, RV_ADD, s->reaches, s->reaches, s->length);
}

static void add_partial(const struct runs *s, int row)
{
    int sum = gemm_sum_group(s->g, row);

    EMIT(&s->g->as, RV_VWADD_WV, sum, sum, partial_group(s->g, row));
}

static void prefetch_a(const struct runs *s, int row)
{
    int64_t ahead = s->g->desc->a_ahead;

    if (ahead)
        asm_prefetch(&s->g->as, s->g->rows[row], fits_immediate(ahead) ? ahead : 2 * RVG_ALIGNMENT,
                     false);
}

/* The scalar work is spread over the rows, since the vector unit queues only a few cycles. */
static void emit_between_runs(const struct runs *s)
{
    struct gemm_generator *g = s->g;
    int last = g->desc->rows - 1;

    gemm_set_width(g, ZERO, 2);
    EMIT(&g->as, RV_LBU, s->more, 0, s->reaches);
    for (int r = 0; r <= last; r++) {
        add_partial(s, r);
        if (r == 0) {
            load_b(s, 0);
            gemm_move_rows(g, s->length);
        }
        if (r == min_of(1, last))
            measure_run(s);
        for (int i = 0; r == min_of(2, last) && i <= last; i++)
            load_a(s, i, 0);
        for (int i = 0; r == min_of(3, last) && i <= last; i++)
            prefetch_a(s, i);
    }
    pass_run(s);
}

/* sum((a - zero) * b) is sum((a - offset) * b) + (offset - zero) * sum(b). */
static void start_sums(const struct runs *s)
{
    struct gemm_generator *g = s->g;
    struct assembler *as = &g->as;
    const struct gemm_types *types = &g->desc->types;
    int factor = s->length, address = s->more, last = gemm_sum_group(g, g->desc->rows - 1);

    EMIT(as, RV_LD, address, offsetof(struct gemm_args, column_sums), A0);
    EMIT(as, RV_ADD, address, address, g->column);
    EMIT(as, RV_VLE32_V, last, address);
    asm_load_immediate(as, factor, types->a_is_unsigned ? SIGN : 0);
    if (types->has_a_zero) {
        EMIT(as, RV_LD, address, offsetof(struct gemm_args, a_zero), A0);
        EMIT(as, types->a_is_unsigned ? RV_LBU : RV_LB, address, 0, address);
        EMIT(as, RV_SUB, factor, factor, address);
    }
    gemm_set_width(g, ZERO, g->facts->sum_bytes);
    for (int r = 0; r < g->desc->rows; r++)
        EMIT(as, RV_VMUL_VX, gemm_sum_group(g, r), last, factor);
}

/* Only a strip of whole panels has several, and its width is a power of two. */
static void begin_first_run(const struct runs *s)
{
    struct gemm_generator *g = s->g;
    struct assembler *as = &g->as;
    const struct gemm_desc *desc = g->desc;

    EMIT(as, RV_SRLI, s->left, g->column, __builtin_ctzll(desc->columns * g->facts->sum_bytes));
    asm_multiply_immediate(as, s->left, s->left, desc->b_panel_stride / desc->columns);
    EMIT(as, RV_LD, s->reaches, offsetof(struct gemm_args, reaches), A0);
    EMIT(as, RV_ADD, s->reaches, s->reaches, s->left);
    if (desc->resumes)
        gemm_resume_sums(g);
    else
        start_sums(s);
    EMIT(as, RV_LBU, s->more, 0, s->reaches);
    for (int r = 0; r < desc->rows; r++)
        load_a(s, r, 0);
    load_b(s, 0);
    asm_load_immediate(as, s->left, desc->run);
    measure_run(s);
    pass_run(s);
}

/* The rows have come to the segment's end less `length`, and a jump counts from its start. */
static void emit_next_segment(const struct runs *s)
{
    struct gemm_generator *g = s->g;
    struct assembler *as = &g->as;

    EMIT(as, RV_LD, s->more, 0, g->jumps);
    EMIT(as, RV_ADDI, g->jumps, g->jumps, sizeof(int64_t));
    EMIT(as, RV_ADDI, s->segments_left, s->segments_left, -1);
    asm_load_immediate(as, s->left, g->desc->run);
    EMIT(as, RV_SUB, s->length, s->length, s->left);
    EMIT(as, RV_ADD, s->length, s->length, s->more);
    asm_branch(as, RV_BNE, s->segments_left, ZERO, s->next_run);
}

void gemm_emit_runs(struct gemm_generator *g)
{
    struct assembler *as = &g->as;
    uint64_t free_registers = as->free;
    struct runs s = {g, .length = g->jump};
    struct label run = asm_label(as);

    s.reaches = asm_take_x(as);
    s.left = asm_take_x(as);
    s.more = asm_take_x(as);
    s.next_run = asm_label(as);
    s.end_of_segment = asm_label(as);
    if (g->desc->segments > 1) {
        EMIT(as, RV_LD, g->jumps, offsetof(struct gemm_args, segment_jumps), A0);
        asm_load_immediate(as, s.segments_left = asm_take_x(as), g->desc->segments);
    }
    begin_first_run(&s);
    asm_jump(as, run);
    asm_bind(as, s.next_run);
    emit_between_runs(&s);
    asm_bind(as, run);
    emit_run(&s);
    asm_bind(as, s.end_of_segment);
    if (s.segments_left)
        emit_next_segment(&s);
    gemm_set_width(g, ZERO, 2);
    for (int r = 0; r < g->desc->rows; r++)
        add_partial(&s, r);
    as->free = free_registers;
}
