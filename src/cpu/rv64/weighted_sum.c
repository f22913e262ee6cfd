/* The generator of weighted sums.
 *
 * A short row takes one pass, in which each term is added to all the sums, and its next row is
 * hinted at. A long row takes a pass for each sum, and finds its terms in L1 again; it is left to
 * the prefetcher, which hints would only starve. Either way the results are written in order, so a
 * core need not fetch the lines that they replace. */
#include "cpu/weighted_sum.h"

#include <stddef.h>

#include "base/util.h"
#include "cpu/rv64/asm/assembler.h"

/* The terms take turns in two groups of registers, and the sums have the rest. */
enum { LONG_ROW_GROUP = 2 * SHORT_ROW_VECTORS, LINE_BYTES = 64 };

#define PORT_FIELD(port, field)                                                   \
    (offsetof(struct stream_args, ports) + (port) * sizeof(struct port_binding) + \
     offsetof(struct port_binding, field))

struct arithmetic {
    uint8_t term_bytes, sum_bytes;
    int16_t multiply, accumulate;
};

struct cursor {
    int at, row_stride;
};

struct generator {
    struct assembler as;
    const struct weighted_sums *desc;
    struct arithmetic arithmetic;
    bool is_strided;
    int group, vtype;
    int64_t hinted_bytes; /* of a term's next row */
    int spare, zero, columns, result;
    int column, offset; /* of a long row's strip, and in a term's bytes; else ZERO */
    int weights[MAX_SUM_TERMS][MAX_SUM_TERMS]; /* the registers of those that are floats */
    struct cursor terms[MAX_SUM_TERMS];
};

/* Some of the sums. */
struct sums_pass {
    int first, end;
    uint32_t begun; /* bit i: sum i has a term */
};

static struct arithmetic arithmetic_of(const struct weighted_sums *desc)
{
    static const struct arithmetic by_type[] = {[SUM_F32] = {4, 4, RV_VFMUL_VF, RV_VFMACC_VF},
                                                [SUM_F16] = {2, 2, RV_VFMUL_VF, RV_VFMACC_VF},
                                                [SUM_S32] = {4, 4, RV_VMUL_VX, RV_VMACC_VX},
                                                [SUM_S16] = {2, 2, RV_VMUL_VX, RV_VMACC_VX}};

    if (desc->term_step || sums_are_floats(desc))
        return by_type[desc->type];
    return (struct arithmetic){1, 2, RV_VWMUL_VX, RV_VWMACC_VX};
}

static int port_of(const struct generator *g, int term)
{
    return SUM_PORT_TERMS + (g->desc->term_step ? 0 : term);
}

static struct cursor open_port(struct generator *g, int port)
{
    int at = asm_take_argument(&g->as, PORT_FIELD(port, base));

    return (struct cursor){at, asm_take_argument(&g->as, PORT_FIELD(port, row_stride))};
}

/* The zero point is one more term. */
static float weight_of(const struct generator *g, int result, int term)
{
    const float *weights = g->desc->weights[result];
    float weight = 0;

    for (int i = 0; g->zero && i < g->desc->terms; i++)
        weight -= weights[i];
    return term < g->desc->terms ? weights[term] : weight;
}

/* The next after `term` that the pass needs, or one past the zero point. */
static int next_term(const struct generator *g, const struct sums_pass *pass, int term)
{
    while (++term <= g->desc->terms)
        for (int i = pass->first; i < pass->end; i++)
            if (weight_of(g, i, term) != 0)
                return term;
    return term;
}

static void hint(struct generator *g, int term, int distance)
{
    if (g->hinted_bytes)
        EMIT(&g->as, RV_ADD, g->spare, g->terms[term].at, distance);
    for (int64_t at = 0; at < g->hinted_bytes; at += LINE_BYTES)
        asm_prefetch(&g->as, g->spare, at, false);
}

static void load_term(struct generator *g, int term, int group)
{
    struct assembler *as = &g->as;

    if (term == g->desc->terms) {
        EMIT(as, RV_VMV_V_X, group, g->zero);
        return;
    }
    int stride =
        g->is_strided ? asm_take_argument(as, PORT_FIELD(port_of(g, term), column_stride)) : 0;

    if (stride)
        EMIT(as, RV_MUL, g->spare, stride, g->column);
    EMIT(as, RV_ADD, g->spare, g->terms[term].at, stride ? g->spare : g->offset);
    EMIT(as, rv_sized(stride ? RV_VLSE8_V : RV_VLE8_V, g->arithmetic.term_bytes), group, g->spare,
         stride);
    if (stride)
        asm_release(as, stride);
}

static int sum_group(const struct generator *g, const struct sums_pass *pass, int result)
{
    return V0 + (2 + result - pass->first) * g->group;
}

/* Unsigned bytes are made signed first, which moves the zero point alike. */
static void add_term(struct generator *g, struct sums_pass *pass, int term, int group)
{
    bool is_float = sums_are_floats(g->desc);

    if (g->zero && g->desc->source.dtype == RVG_U8) {
        asm_load_immediate(&g->as, g->spare, INT8_MIN);
        EMIT(&g->as, RV_VXOR_VX, group, group, g->spare);
    }
    for (int i = pass->first; i < pass->end; i++) {
        float weight = weight_of(g, i, term);
        int scalar = is_float ? g->weights[i][term] : g->spare;

        if (weight == 0)
            continue;
        if (!is_float)
            asm_load_immediate(&g->as, scalar, (int64_t)weight);
        if (pass->begun >> i & 1)
            EMIT(&g->as, g->arithmetic.accumulate, sum_group(g, pass, i), scalar, group);
        else
            EMIT(&g->as, g->arithmetic.multiply, sum_group(g, pass, i), group, scalar);
        pass->begun |= 1U << i;
    }
}

/* A term that several sums take is loaded early, while the one before it is added. */
static void emit_strip(struct generator *g, struct sums_pass pass)
{
    const struct weighted_sums *desc = g->desc;
    int term = next_term(g, &pass, -1), group = 0;
    int sums = pass.end - pass.first;

    for (load_term(g, term, V0); term <= desc->terms; group ^= g->group) {
        int next = next_term(g, &pass, term);

        if (sums == 1)
            add_term(g, &pass, term, V0 + group);
        if (next <= desc->terms)
            load_term(g, next, V0 + (group ^ g->group));
        if (sums > 1)
            add_term(g, &pass, term, V0 + group);
        if (term < desc->terms)
            hint(g, term, g->terms[term].row_stride);
        term = next;
    }
    asm_multiply_immediate(&g->as, g->spare, g->column, g->arithmetic.sum_bytes);
    EMIT(&g->as, RV_ADD, g->spare, g->spare, g->result);
    for (int i = pass.first; i < pass.end; i++) {
        asm_add_immediate(&g->as, g->spare, g->spare, (i > pass.first ? 1 : i) * desc->result_step);
        EMIT(&g->as, rv_sized(RV_VSE8_V, g->arithmetic.sum_bytes), sum_group(g, &pass, i),
             g->spare);
    }
}

static void emit_long_row(struct generator *g)
{
    struct assembler *as = &g->as;
    int lanes = asm_take_x(as);

    g->column = asm_take_x(as);
    g->offset = asm_take_x(as);
    for (int i = 0; i < g->desc->results; i++) {
        asm_load_immediate(as, g->column, 0);
        struct label top = asm_label_here(as);

        EMIT(as, RV_SUB, lanes, g->columns, g->column);
        EMIT(as, RV_VSETVLI, lanes, lanes, g->vtype);
        asm_multiply_immediate(as, g->offset, g->column, g->arithmetic.term_bytes);
        emit_strip(g, (struct sums_pass){i, i + 1});
        EMIT(as, RV_ADD, g->column, g->column, lanes);
        asm_branch(as, RV_BNE, g->column, g->columns, top);
    }
}

static void emit_entry(struct generator *g)
{
    struct assembler *as = &g->as;
    const struct weighted_sums *desc = g->desc;
    const struct sums_pass all = {0, desc->results};

    g->spare = asm_take_x(as);
    g->columns = asm_take_argument(as, offsetof(struct stream_args, columns));
    EMIT(as, RV_VSETVLI, ZERO, g->columns, g->vtype);
    for (int i = 0; i < desc->terms; i++) {
        g->terms[i] = open_port(g, port_of(g, i));
        asm_add_immediate(as, g->terms[i].at, g->terms[i].at, i * desc->term_step);
    }
    for (int i = next_term(g, &all, -1); i < desc->terms; i = next_term(g, &all, i))
        hint(g, i, ZERO);
    if (g->arithmetic.term_bytes == 1) {
        g->zero = asm_take_argument(as, PORT_FIELD(SUM_PORT_ZERO, base));
        EMIT(as, RV_LB, g->zero, 0, g->zero);
    }
    for (int i = 0; sums_are_floats(desc) && i < desc->results; i++)
        for (int term = 0; term < desc->terms; term++)
            if (desc->weights[i][term] != 0)
                asm_load_float_bits(
                    as, g->weights[i][term] = asm_take_f(as),
                    asm_float_bits(g->arithmetic.sum_bytes, desc->weights[i][term]));
}

static void choose_strip(struct generator *g, const struct target *target)
{
    int64_t bytes = g->arithmetic.term_bytes, lanes = target->vlen / 8 / g->arithmetic.sum_bytes;

    for (g->group = 1; g->group < LONG_ROW_GROUP && lanes < g->desc->most_columns; lanes *= 2)
        g->group *= 2;
    g->vtype = rv_vtype(8 * (int)bytes, __builtin_ctz(g->group) - (bytes == 1));
    g->hinted_bytes =
        g->is_strided || g->group == LONG_ROW_GROUP ? 0 : g->desc->most_columns * bytes;
}

rvg_status rvv_weighted_sums_create(struct kernel_set *set, const void *description,
                                    struct kernel *kernel)
{
    const struct weighted_sums *desc = description;
    struct generator g = {asm_begin(set),      desc,
                          arithmetic_of(desc), desc->source.columns == COLUMNS_STRIDED,
                          .column = ZERO,      .offset = ZERO};
    struct assembler *as = &g.as;
    int rows = asm_take_argument(as, offsetof(struct stream_args, rows));
    struct cursor results = open_port(&g, SUM_PORT_RESULTS);

    g.result = results.at;
    choose_strip(&g, &set->target);
    emit_entry(&g);
    struct label top = asm_label_here(as);

    if (g.group == LONG_ROW_GROUP)
        emit_long_row(&g);
    else
        emit_strip(&g, (struct sums_pass){0, desc->results});
    for (int i = 0; i < desc->terms; i++)
        EMIT(as, RV_ADD, g.terms[i].at, g.terms[i].at, g.terms[i].row_stride);
    EMIT(as, RV_ADD, results.at, results.at, results.row_stride);
    EMIT(as, RV_ADDI, rows, rows, -1);
    asm_branch(as, RV_BNE, rows, ZERO, top);
    return asm_finish(as, desc->name, kernel);
}
