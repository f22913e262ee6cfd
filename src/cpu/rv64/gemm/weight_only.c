/* The generator for quantised weights. A chunk is one straight run of code, word by word. */
#include "cpu/weight_only.h"

#include "cpu/rv64/gemm/generator.h"

enum { MAX_PER_WORD = 4 }; /* weights */

/* Groups of up to MAX_GROUP registers for 32-bit elements, and of half as many for 16-bit ones. */
enum {
    WORDS = V0,
    ZEROS = V0 + MAX_GROUP / 2,
    TOTAL = V0 + MAX_GROUP,
    SUMS = TOTAL + MAX_GROUP,  /* two, used in turn, so that none waits for its own last step */
    SCALES = SUMS + MAX_GROUP, /* in the second's place, once that is free */
    WEIGHTS = SUMS + 2 * MAX_GROUP, /* one for each integer of a word */
};

struct generator {
    struct assembler as;
    const struct weight_only_desc *desc;
    int64_t panel;
    int group, per_word; /* registers of f32, and weights in a word */
    int words, scales, zeros, out, out_stride, a, a_peaks, a_sums;
    int peak, sum;
    int shifts[MAX_PER_WORD], scalars[MAX_PER_WORD];
};

static void set_width(struct generator *g, int columns, int bits)
{
    EMIT(&g->as, RV_VSETVLI, ZERO, columns, rv_vtype(bits, __builtin_ctz(g->group) - (bits < 32)));
}

/* Unsigned integers have a shorter way out of their word, which uses the word up. */
static bool peels_integers(const struct generator *g)
{
    return g->desc->task == WEIGHT_ONLY_MULTIPLY_16 && !g->desc->is_signed;
}

static int weights_of(int i)
{
    return WEIGHTS + i * MAX_GROUP;
}

/* An integer that becomes a float is in the upper half of its registers, and is widened in place.
 */
static int integers_of(const struct generator *g, int i)
{
    if (i == 0 && peels_integers(g))
        return WORDS;
    return g->desc->task == WEIGHT_ONLY_MULTIPLY_16 ? WEIGHTS + i * MAX_GROUP / 2
                                                    : weights_of(i) + g->group / 2;
}

static void load_row(struct generator *g, int vector, int address, int64_t element_bytes)
{
    EMIT(&g->as, rv_sized(RV_VLE8_V, element_bytes), vector, address);
    asm_add_immediate(&g->as, address, address, g->panel * element_bytes);
}

/* Each integer is moved to the top of the word and then down to the bottom. Multiplies do that,
 * since cores have more units for them than for shifts. */
static void extract_integers(struct generator *g)
{
    struct assembler *as = &g->as;
    int top = g->per_word - 1, down = g->desc->is_signed ? RV_VMULH_VX : RV_VMULHU_VX;

    for (int i = 0; i < top; i++)
        EMIT(as, RV_VMUL_VX, integers_of(g, i), WORDS, g->shifts[top - i]);
    EMIT(as, down, integers_of(g, top), WORDS, g->shifts[1]);
    load_row(g, WORDS, g->words, sizeof(uint16_t));
    for (int i = 0; i < top; i++)
        EMIT(as, down, integers_of(g, i), integers_of(g, i), g->shifts[1]);
}

/* Each integer is the word from there up, less what lies above it. */
static void peel_integers(struct generator *g)
{
    for (int i = 1; i < g->per_word; i++)
        EMIT(&g->as, RV_VMULHU_VX, integers_of(g, i), WORDS, g->shifts[g->per_word - i]);
    for (int i = 1; i < g->per_word; i++)
        EMIT(&g->as, RV_VNMSAC_VX, integers_of(g, i - 1), g->shifts[1], integers_of(g, i));
}

static void convert_integers(struct generator *g)
{
    for (int i = 0; i < g->per_word && g->desc->has_zeros; i++)
        EMIT(&g->as, RV_VSUB_VV, integers_of(g, i), integers_of(g, i), ZEROS);
    for (int i = 0; i < g->per_word; i++)
        EMIT(&g->as, RV_VFWCVT_F_X_V, weights_of(i), integers_of(g, i));
    set_width(g, ZERO, 32);
}

static void store_weights(struct generator *g)
{
    for (int i = 0; i < g->per_word; i++) {
        EMIT(&g->as, RV_VFMUL_VV, weights_of(i), weights_of(i), SCALES);
        EMIT(&g->as, RV_VSE32_V, weights_of(i), g->out);
        EMIT(&g->as, RV_ADD, g->out, g->out, g->out_stride);
    }
}

static void accumulate(struct generator *g, bool is_first_word)
{
    bool is_integer = g->desc->task == WEIGHT_ONLY_MULTIPLY_16;

    for (int i = 0; i < g->per_word; i++) {
        int sums = SUMS + i % 2 * MAX_GROUP,
            weights = is_integer ? integers_of(g, i) : weights_of(i);

        if (is_first_word && i < 2)
            EMIT(&g->as, is_integer ? RV_VWMUL_VX : RV_VFMUL_VF, sums, weights, g->scalars[i]);
        else
            EMIT(&g->as, is_integer ? RV_VWMACC_VX : RV_VFMACC_VF, sums, g->scalars[i], weights);
        if (i == 0 && peels_integers(g))
            load_row(g, WORDS, g->words, sizeof(uint16_t));
    }
}

/* It begins with 16-bit elements, and ends with those of its arithmetic. */
static void emit_word(struct generator *g, int64_t word)
{
    enum weight_only_task task = g->desc->task;

    for (int i = 0; i < g->per_word && task != WEIGHT_ONLY_EXPAND; i++)
        EMIT(&g->as, task == WEIGHT_ONLY_MULTIPLY ? RV_FLW : RV_LW, g->scalars[i],
             (word * g->per_word + i) * sizeof(float), g->a);
    (peels_integers(g) ? peel_integers : extract_integers)(g);
    if (word == 0 && g->desc->has_zeros)
        load_row(g, ZEROS, g->zeros, sizeof(int16_t));
    if (task != WEIGHT_ONLY_MULTIPLY_16)
        convert_integers(g);
    else if (word == g->desc->chunk / g->per_word - 1)
        load_row(g, weights_of(MAX_PER_WORD - 1), g->scales, sizeof(float));
    if (task == WEIGHT_ONLY_EXPAND)
        store_weights(g);
    else
        accumulate(g, word == 0);
}

static int take_next_float(struct generator *g, int address)
{
    int reg = asm_take_f(&g->as);

    EMIT(&g->as, RV_FLW, reg, 0, address);
    EMIT(&g->as, RV_ADDI, address, address, sizeof(float));
    return reg;
}

/* The zeros were not subtracted from each integer, so they are now, times the sum of A's. */
static void convert_integer_sums(struct generator *g, int scales)
{
    struct assembler *as = &g->as;
    int zeros = weights_of(2);
    if (g->desc->has_zeros)
        EMIT(as, RV_VFWCVT_F_X_V, zeros, ZEROS);
    set_width(g, ZERO, 32);
    EMIT(as, RV_VADD_VV, SUMS, SUMS, SUMS + MAX_GROUP);
    EMIT(as, RV_VFMUL_VF, scales, scales, g->peak);
    EMIT(as, RV_VFCVT_F_X_V, SUMS, SUMS);
    if (g->desc->has_zeros)
        EMIT(as, RV_VFNMSAC_VF, SUMS, g->sum, zeros);
}

static void add_chunk_to_total(struct generator *g)
{
    int scales = weights_of(MAX_PER_WORD - 1);

    if (g->desc->task == WEIGHT_ONLY_MULTIPLY_16) {
        convert_integer_sums(g, scales);
    } else {
        load_row(g, scales, g->scales, sizeof(float));
        EMIT(&g->as, RV_VFADD_VV, SUMS, SUMS, SUMS + MAX_GROUP);
    }
    EMIT(&g->as, RV_VFMACC_VV, TOTAL, scales, SUMS);
    asm_add_immediate(&g->as, g->a, g->a, g->desc->chunk * (int64_t)sizeof(float));
}

static void emit_chunk(struct generator *g)
{
    const struct weight_only_desc *desc = g->desc;

    if (desc->task == WEIGHT_ONLY_EXPAND)
        load_row(g, SCALES, g->scales, sizeof(float));
    for (int64_t word = 0; word < desc->chunk / g->per_word; word++) {
        if (word == 0 || desc->task != WEIGHT_ONLY_MULTIPLY_16)
            set_width(g, ZERO, WEIGHT_WORD_BITS);
        if (word == desc->chunk / g->per_word / 2 && desc->task == WEIGHT_ONLY_MULTIPLY_16) {
            g->peak = take_next_float(g, g->a_peaks);
            g->sum = take_next_float(g, g->a_sums);
        }
        emit_word(g, word);
    }
    if (desc->task != WEIGHT_ONLY_EXPAND)
        add_chunk_to_total(g);
}

#define TAKE(g, field) \
    ((g)->field = asm_take_argument(&(g)->as, offsetof(struct weight_only_args, field)))

static void take_registers(struct generator *g)
{
    struct assembler *as = &g->as;
    enum weight_only_task task = g->desc->task;

    TAKE(g, words);
    TAKE(g, scales);
    TAKE(g, zeros);
    TAKE(g, out);
    if (task == WEIGHT_ONLY_EXPAND)
        TAKE(g, out_stride);
    else
        TAKE(g, a);
    if (task == WEIGHT_ONLY_MULTIPLY_16) {
        TAKE(g, a_peaks);
        TAKE(g, a_sums);
    }
    for (int i = 0; i < g->per_word; i++) {
        g->scalars[i] = task == WEIGHT_ONLY_MULTIPLY_16 ? asm_take_x(as) : asm_take_f(as);
        if (i > 0)
            asm_load_immediate(as, g->shifts[i] = asm_take_x(as), 1 << i * g->desc->bits);
    }
}

static void emit_kernel(struct generator *g)
{
    struct assembler *as = &g->as;
    int chunks = asm_take_argument(as, offsetof(struct weight_only_args, chunks));
    int columns = asm_take_argument(as, offsetof(struct weight_only_args, columns));

    set_width(g, columns, 32);
    asm_release(as, columns);
    take_registers(g);
    load_row(g, WORDS, g->words, sizeof(uint16_t));
    EMIT(as, RV_VMV_V_I, TOTAL, 0);
    struct label top = asm_label_here(as);

    emit_chunk(g);
    EMIT(as, RV_ADDI, chunks, chunks, -1);
    asm_branch(as, RV_BNE, chunks, ZERO, top);
    if (g->desc->task == WEIGHT_ONLY_MULTIPLY_16) {
        int unit = asm_take_f(as);

        asm_load_float(as, unit, 1.0f / PEAK_INTEGER);
        EMIT(as, RV_VFMUL_VF, TOTAL, TOTAL, unit);
    }
    if (g->desc->task != WEIGHT_ONLY_EXPAND)
        EMIT(as, RV_VSE32_V, TOTAL, g->out);
}

rvg_status rvv_weight_only_create(struct kernel_set *set, const struct weight_only_desc *desc,
                                  struct kernel *kernel)
{
    static const char *const names[] = {"weight_only_expand", "weight_only_multiply",
                                        "weight_only_multiply_16"};
    struct gemm_geometry geometry = rvv_gemm_geometry(&set->target, GEMM_F32);
    struct generator g = {asm_begin(set), desc, geometry.panel, geometry.panel / geometry.vector,
                          WEIGHT_WORD_BITS / desc->bits};

    emit_kernel(&g);
    return asm_finish(&g.as, names[desc->task], kernel);
}
