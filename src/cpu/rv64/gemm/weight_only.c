/* The generator that decodes quantised weights to f32. A chunk is one straight run of code, word by
 * word. */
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
    const struct weight_format *format;
    bool expands;
    int64_t panel;
    int group, per_word; /* registers of f32, and weights in a word */
    int words, scales, zeros, out, out_stride, a;
    int shifts[MAX_PER_WORD], scalars[MAX_PER_WORD];
};

static void set_width(struct generator *g, int columns, int bits)
{
    EMIT(&g->as, RV_VSETVLI, ZERO, columns, rv_vtype(bits, log2_of_size(g->group) - (bits < 32)));
}

static int weights_of(int i)
{
    return WEIGHTS + i * MAX_GROUP;
}

/* An integer is in the upper half of its float's registers, and is widened in place. */
static int integers_of(const struct generator *g, int i)
{
    return weights_of(i) + g->group / 2;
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
    int top = g->per_word - 1, down = g->format->is_signed ? RV_VMULH_VX : RV_VMULHU_VX;

    for (int i = 0; i < top; i++)
        EMIT(as, RV_VMUL_VX, integers_of(g, i), WORDS, g->shifts[top - i]);
    EMIT(as, down, integers_of(g, top), WORDS, g->shifts[1]);
    load_row(g, WORDS, g->words, sizeof(uint16_t));
    for (int i = 0; i < top; i++)
        EMIT(as, down, integers_of(g, i), integers_of(g, i), g->shifts[1]);
}

static void convert_integers(struct generator *g)
{
    for (int i = 0; i < g->per_word && (g->format->has_zeros || g->format->zero); i++)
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
    for (int i = 0; i < g->per_word; i++) {
        int sums = SUMS + i % 2 * MAX_GROUP;

        if (is_first_word && i < 2)
            EMIT(&g->as, RV_VFMUL_VF, sums, weights_of(i), g->scalars[i]);
        else
            EMIT(&g->as, RV_VFMACC_VF, sums, g->scalars[i], weights_of(i));
    }
}

static void emit_word(struct generator *g, int64_t word)
{
    set_width(g, ZERO, WEIGHT_WORD_BITS);
    for (int i = 0; i < g->per_word && !g->expands; i++)
        EMIT(&g->as, RV_FLW, g->scalars[i], (word * g->per_word + i) * sizeof(float), g->a);
    extract_integers(g);
    if (word == 0 && g->format->has_zeros)
        load_row(g, ZEROS, g->zeros, sizeof(int16_t));
    convert_integers(g);
    if (g->expands)
        store_weights(g);
    else
        accumulate(g, word == 0);
}

static void add_chunk_to_total(struct generator *g)
{
    int scales = weights_of(MAX_PER_WORD - 1);

    load_row(g, scales, g->scales, sizeof(float));
    EMIT(&g->as, RV_VFADD_VV, SUMS, SUMS, SUMS + MAX_GROUP);
    EMIT(&g->as, RV_VFMACC_VV, TOTAL, scales, SUMS);
    asm_add_immediate(&g->as, g->a, g->a, g->format->chunk * (int64_t)sizeof(float));
}

static void emit_chunk(struct generator *g)
{
    if (g->expands)
        load_row(g, SCALES, g->scales, sizeof(float));
    for (int64_t word = 0; word < g->format->chunk / g->per_word; word++)
        emit_word(g, word);
    if (!g->expands)
        add_chunk_to_total(g);
}

#define TAKE(g, field) asm_take_argument(&(g)->as, offsetof(struct weight_only_args, field))

static void take_registers(struct generator *g)
{
    struct assembler *as = &g->as;

    g->words = TAKE(g, weights.words);
    g->scales = TAKE(g, weights.scales);
    g->zeros = TAKE(g, weights.zeros);
    g->out = TAKE(g, out);
    if (g->expands)
        g->out_stride = TAKE(g, out_stride);
    else
        g->a = TAKE(g, a);
    for (int i = 0; i < g->per_word; i++) {
        g->scalars[i] = asm_take_f(as);
        if (i > 0)
            asm_load_immediate(as, g->shifts[i] = asm_take_x(as), 1 << i * g->format->bits);
    }
}

static void emit_kernel(struct generator *g)
{
    struct assembler *as = &g->as;
    int chunks = TAKE(g, weights.chunks), spare = TAKE(g, columns);

    set_width(g, spare, WEIGHT_WORD_BITS);
    asm_load_immediate(as, spare, g->format->zero);
    EMIT(as, RV_VMV_V_X, ZEROS, spare);
    set_width(g, ZERO, 32);
    asm_release(as, spare);
    take_registers(g);
    load_row(g, WORDS, g->words, sizeof(uint16_t));
    EMIT(as, RV_VMV_V_I, TOTAL, 0);
    struct label top = asm_label_here(as);

    emit_chunk(g);
    EMIT(as, RV_ADDI, chunks, chunks, -1);
    asm_branch(as, RV_BNE, chunks, ZERO, top);
    if (!g->expands)
        EMIT(as, RV_VSE32_V, TOTAL, g->out);
}

rvg_status rvv_weight_only_create(struct kernel_set *set, const struct weight_only_desc *desc,
                                  struct kernel *kernel)
{
    struct gemm_geometry geometry = rvv_gemm_geometry(&set->target, GEMM_F32);
    struct generator g = {asm_begin(set),
                          &desc->format,
                          desc->task == WEIGHT_ONLY_EXPAND,
                          geometry.panel,
                          geometry.panel / geometry.vector,
                          WEIGHT_WORD_BITS / desc->format.bits};

    emit_kernel(&g);
    return asm_finish(&g.as, g.expands ? "weight_only_expand" : "weight_only_multiply", kernel);
}
