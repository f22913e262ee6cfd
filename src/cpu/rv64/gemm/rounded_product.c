/* The generator for products of rounded rows. A chunk is one straight run of code. Each word is
 * unpacked once for all the rows of a tile, whose totals stay in registers. */
#include "cpu/kernel_memo.h"
#include "cpu/rounded.h"
#include "cpu/rv64/gemm/generator.h"

enum { MAX_PER_WORD = 4 }; /* weights */
enum { HALF_GROUP = MAX_GROUP / 2 };

/* Groups of MAX_GROUP registers for 32-bit elements, and of HALF_GROUP for 16-bit ones. The sums of
 * a block lie between the totals of a full tile and the integers. */
enum {
    TOTALS = V0,
    INTEGERS = V0 + 32 - MAX_PER_WORD * HALF_GROUP, /* of a word, which is loaded into the first */
    SCALES = INTEGERS + MAX_GROUP, /* in place of the last two, once a block is summed */
};

struct row_registers {
    int factors[2]; /* those of a word, and of the next */
    int offset;     /* what the block's sums are too large by */
    int scale, sum; /* f registers: the block's scale, and the sum of the chunk's elements */
};

struct generator {
    struct assembler as;
    const struct rounded_desc *desc;
    int64_t panel;
    int lmul_log2, per_word; /* for f32; and the weights in a word */
    int block_words;
    bool is_fine, is_full;
    int ways;   /* sums that a row uses in turn, so that none waits for its own last step */
    int centre; /* the zero point that the integer sums assume */
    int words, scales, zeros, rounded, spare, spare_float;
    int shifts[MAX_PER_WORD], signs, low_byte;
    struct row_registers rows[MAX_ROUNDED_ROWS];
};

static void set_width(struct generator *g, int avl, int bits)
{
    EMIT(&g->as, RV_VSETVLI, ZERO, avl, rv_vtype(bits, g->lmul_log2 - (bits < 32)));
}

static int integers_of(int i)
{
    return INTEGERS + i * HALF_GROUP;
}

static int totals_of(int row)
{
    return TOTALS + row * MAX_GROUP;
}

static int sums_of(const struct generator *g, int row, int way)
{
    return totals_of(rounded_tile_rows(g->desc->rounding)) +
           (row * g->ways + way) * (g->is_fine ? MAX_GROUP : HALF_GROUP);
}

/* Where a row's sums become floats. Only the first row's need more than the room of the sums. */
static int term_of(const struct generator *g, int row)
{
    if (row > 0)
        return sums_of(g, 0, 0);
    return g->is_full ? INTEGERS : totals_of(g->desc->rows);
}

static int64_t field_of(const struct generator *g, int row, size_t offset)
{
    return row * rounded_block_bytes(g->desc) + (int64_t)offset;
}

/* Whether the weights have another zero point than the sums assume. */
static bool corrects_zeros(const struct generator *g)
{
    return g->desc->format.has_zeros || g->desc->format.zero != g->centre;
}

/* Summing a block */

static void load_word(struct generator *g)
{
    EMIT(&g->as, RV_VL1RE16_V + (RV_VL2RE16_V - RV_VL1RE16_V) * (g->lmul_log2 - 1), INTEGERS,
         g->words);
    EMIT(&g->as, RV_ADDI, g->words, g->words, g->panel * sizeof(uint16_t));
}

/* One load serves a word: a multiply reads only the low bits, and the rest are shifted down. The
 * word after a block's last is the next block's first. */
static void load_factors(struct generator *g, int row, int word)
{
    size_t offset = offsetof(struct rounded_block, factors[word % g->block_words * g->per_word]);

    EMIT(&g->as, g->per_word == MAX_PER_WORD ? RV_LD : RV_LW, g->rows[row].factors[word % 2],
         field_of(g, row + word / g->block_words * g->desc->rows, offset), g->rounded);
}

/* Signed weights are made unsigned. Multiplies do the shifting, since cores have more units for
 * them. Coarse factors allow for the weights that lie above each one; else those are removed. */
static void unpack_word(struct generator *g)
{
    if (g->desc->format.is_signed)
        EMIT(&g->as, RV_VXOR_VX, INTEGERS, INTEGERS, g->signs);
    for (int i = 1; i < g->per_word; i++)
        EMIT(&g->as, RV_VMULHU_VX, integers_of(i), INTEGERS, g->shifts[g->per_word - i]);
    if (g->per_word == 2) /* too short a word to hide the wait for the other integer */
        EMIT(&g->as, RV_VAND_VX, INTEGERS, INTEGERS, g->low_byte);
    else
        for (int i = 1; i < g->per_word && g->is_fine; i++)
            EMIT(&g->as, RV_VNMSAC_VX, integers_of(i - 1), g->shifts[1], integers_of(i));
}

/* Adds the products of the block's weight `k`. */
static void multiply(struct generator *g, int k)
{
    struct assembler *as = &g->as;
    int i = k % g->per_word;

    for (int r = 0; r < g->desc->rows; r++) {
        int sums = sums_of(g, r, k % g->ways), factors = g->rows[r].factors[k / g->per_word % 2];

        if (k < g->ways)
            EMIT(as, g->is_fine ? RV_VWMUL_VX : RV_VMUL_VX, sums, integers_of(i), factors);
        else
            EMIT(as, g->is_fine ? RV_VWMACC_VX : RV_VMACC_VX, sums, factors, integers_of(i));
        if (i + 1 < g->per_word)
            EMIT(as, RV_SRLI, factors, factors, 16);
    }
}

static void load_header(struct generator *g, int row)
{
    const struct row_registers *r = &g->rows[row];

    EMIT(&g->as, RV_LW, r->offset, field_of(g, row, offsetof(struct rounded_block, sum)),
         g->rounded);
    EMIT(&g->as, RV_FLW, r->scale, field_of(g, row, offsetof(struct rounded_block, scale)),
         g->rounded);
}

/* Makes the block's offset from its sum, and adds that to the chunk's. */
static void use_header(struct generator *g, int row, bool begins_chunk)
{
    struct assembler *as = &g->as;
    const struct weight_format *format = &g->desc->format;
    const struct row_registers *r = &g->rows[row];

    if (corrects_zeros(g))
        EMIT(as, RV_FCVT_S_W, g->spare_float, r->offset);
    asm_multiply_immediate(as, r->offset, r->offset,
                           g->centre + (format->is_signed << (format->bits - 1)));
    if (corrects_zeros(g) && begins_chunk)
        EMIT(as, RV_FMUL_S, r->sum, g->spare_float, r->scale);
    else if (corrects_zeros(g))
        EMIT(as, RV_FMADD_S, r->sum, g->spare_float, r->scale, r->sum);
}

/* A prefetcher may follow few streams, and is left to follow the words. This hints at one line of a
 * later chunk's scales or zeros, if there is such a line. */
static void prefetch_line(struct generator *g, int64_t line)
{
    enum { CHUNKS_AHEAD = 3 };
    int64_t scales = g->panel * (int64_t)sizeof(float), zeros = scales / 2;
    int64_t at = line * RVG_ALIGNMENT;

    if (at < scales)
        asm_prefetch(&g->as, g->scales, at + CHUNKS_AHEAD * scales, false);
    else if (g->desc->format.has_zeros && at - scales < zeros)
        asm_prefetch(&g->as, g->zeros, at - scales + CHUNKS_AHEAD * zeros, false);
}

/* All accesses share one port, which an incoming line holds too. So they are spread evenly among
 * the multiplies. */
static void sum_word(struct generator *g, int word, int first_word)
{
    int rows = g->desc->rows;
    bool is_last_word = word + 1 == g->block_words;

    unpack_word(g);
    for (int r = word; r < rows; r += g->block_words)
        load_header(g, r);
    prefetch_line(g, first_word + g->block_words - 1 - word);
    for (int i = 0; i < g->per_word; i++) {
        for (int r = 0; r < rows; r++)
            if (i == (r < 2 ? 0 : g->per_word / 2))
                load_factors(g, r, word + 1);
        multiply(g, word * g->per_word + i);
        if (i == 0 && (!is_last_word || !g->is_full))
            load_word(g);
    }
    for (int r = word; r < rows; r += g->block_words)
        use_header(g, r, first_word == 0);
}

/* `first_word` counts from the start of the chunk. */
static void sum_block(struct generator *g, int first_word)
{
    set_width(g, ZERO, 16);
    for (int word = 0; word < g->block_words; word++)
        sum_word(g, word, first_word);
    for (int r = 0; r < g->desc->rows; r++)
        asm_move(&g->as, g->rows[r].factors[0], g->rows[r].factors[g->block_words % 2]);
    asm_add_immediate(&g->as, g->rounded, g->rounded, field_of(g, g->desc->rows, 0));
}

/* Adding a block to the totals */

static void join_sums(struct generator *g)
{
    for (int r = 0; r < g->desc->rows; r++)
        EMIT(&g->as, RV_VSUB_VX, sums_of(g, r, 0), sums_of(g, r, 0), g->rows[r].offset);
    for (int way = 1; way < g->ways; way++)
        for (int r = 0; r < g->desc->rows; r++)
            EMIT(&g->as, RV_VADD_VV, sums_of(g, r, 0), sums_of(g, r, 0), sums_of(g, r, way));
}

static void add_block(struct generator *g)
{
    struct assembler *as = &g->as;

    if (g->is_fine)
        set_width(g, ZERO, 32);
    EMIT(as, RV_VLE32_V, SCALES, g->scales);
    join_sums(g);
    for (int r = 0; r < g->desc->rows; r++) {
        int term = term_of(g, r);

        if (r > 0 && !g->is_fine)
            set_width(g, ZERO, 16);
        EMIT(as, g->is_fine ? RV_VFCVT_F_X_V : RV_VFWCVT_F_X_V, term, sums_of(g, r, 0));
        if (!g->is_fine)
            set_width(g, ZERO, 32);
        EMIT(as, RV_VFMUL_VF, term, term, g->rows[r].scale);
        EMIT(as, RV_VFMACC_VV, totals_of(r), term, SCALES);
        if (term == INTEGERS)
            load_word(g);
    }
}

/* Adds (centre - zero) * scale, times the sum of the chunk's elements. */
static void correct_zeros(struct generator *g)
{
    struct assembler *as = &g->as;
    const struct weight_format *format = &g->desc->format;
    int floats = sums_of(g, 0, 0), zeros = floats + MAX_GROUP;

    set_width(g, ZERO, 16);
    if (format->has_zeros) {
        EMIT(as, RV_VLE16_V, zeros, g->zeros);
        EMIT(as, RV_ADDI, g->zeros, g->zeros, g->panel * sizeof(int16_t));
        EMIT(as, RV_VRSUB_VI, zeros, zeros, g->centre);
    } else {
        asm_load_immediate(as, g->spare, g->centre - format->zero);
        EMIT(as, RV_VMV_V_X, zeros, g->spare);
    }
    EMIT(as, RV_VFWCVT_F_X_V, floats, zeros);
    set_width(g, ZERO, 32);
    EMIT(as, RV_VFMUL_VV, SCALES, SCALES, floats);
    for (int r = 0; r < g->desc->rows; r++)
        EMIT(as, RV_VFMACC_VF, totals_of(r), g->rows[r].sum, SCALES);
}

/* The loops */

/* Each block loads the first word and factors of the next. */
static void emit_chunk(struct generator *g)
{
    const struct rounded_desc *desc = g->desc;

    for (int k = 0; k < desc->format.chunk; k += desc->block) {
        sum_block(g, k / g->per_word);
        add_block(g);
        if (k + desc->block == desc->format.chunk && corrects_zeros(g))
            correct_zeros(g);
    }
    EMIT(&g->as, RV_ADDI, g->scales, g->scales, g->panel * sizeof(float));
}

#define FIELD(field) offsetof(struct rounded_product_args, field)

static void load_argument(struct generator *g, int reg, int64_t offset)
{
    EMIT(&g->as, RV_LD, reg, offset, A0);
}

static void begin_weights(struct generator *g)
{
    load_argument(g, g->words, FIELD(weights.words));
    load_argument(g, g->scales, FIELD(weights.scales));
    load_argument(g, g->zeros, FIELD(weights.zeros));
    load_word(g);
}

static void begin_rows(struct generator *g)
{
    load_argument(g, g->rounded, FIELD(rounded));
    for (int r = 0; r < g->desc->rows; r++)
        load_factors(g, r, 0);
}

/* It leaves the weights at the next panel, and the rows at the next tile. */
static void emit_tile(struct generator *g, int out)
{
    struct assembler *as = &g->as;
    int chunks = asm_take_argument(as, FIELD(weights.chunks));

    for (int r = 0; r < g->desc->rows; r++)
        EMIT(as, RV_VMV_V_I, totals_of(r), 0);
    struct label top = asm_label_here(as);

    EMIT(as, RV_ADDI, chunks, chunks, -1);
    emit_chunk(g);
    asm_branch(as, RV_BNE, chunks, ZERO, top);
    int row = chunks;

    load_argument(g, g->spare, FIELD(out_stride));
    asm_move(as, row, out);
    for (int r = 0; r < g->desc->rows; r++) {
        EMIT(as, RV_VSE32_V, totals_of(r), row);
        EMIT(as, RV_ADD, row, row, g->spare);
    }
    if (g->is_full)
        asm_move(as, out, row);
    else
        EMIT(as, RV_ADDI, out, out, g->panel * sizeof(float));
}

static void take_registers(struct generator *g)
{
    struct assembler *as = &g->as;
    int bits = g->desc->format.bits;

    g->words = asm_take_x(as);
    g->scales = asm_take_x(as);
    g->zeros = asm_take_x(as);
    g->rounded = asm_take_x(as);
    g->spare = asm_take_x(as);
    g->spare_float = asm_take_f(as);
    for (int i = 1; i < g->per_word; i++)
        asm_load_immediate(as, g->shifts[i] = asm_take_x(as), 1 << i * bits);
    if (bits == 8)
        asm_load_immediate(as, g->low_byte = asm_take_x(as), UINT8_MAX);
    if (g->desc->format.is_signed)
        asm_load_immediate(as, g->signs = asm_take_x(as), bits == 4 ? 0x8888 : 0x8080);
    for (struct row_registers *r = g->rows; r < g->rows + g->desc->rows; r++) {
        r->factors[0] = asm_take_x(as);
        r->factors[1] = asm_take_x(as);
        r->offset = asm_take_x(as);
        r->scale = asm_take_f(as);
        r->sum = asm_take_f(as);
    }
}

static void emit_kernel(struct generator *g)
{
    struct assembler *as = &g->as;
    int tiles = asm_take_argument(as, FIELD(tiles)), out = asm_take_argument(as, FIELD(out));

    take_registers(g);
    asm_load_immediate(as, g->spare, g->panel);
    set_width(g, g->spare, 32);
    (g->is_full ? begin_rows : begin_weights)(g);
    struct label top = asm_label_here(as);

    (g->is_full ? begin_weights : begin_rows)(g);
    emit_tile(g, out);
    EMIT(as, RV_ADDI, tiles, tiles, -1);
    asm_branch(as, RV_BNE, tiles, ZERO, top);
}

/* A sum of 16 bits has room only for weights that are centred on the middle of their range. */
static int centre_of(const struct rounded_desc *desc)
{
    if (desc->rounding == ROUNDING_FINE)
        return desc->format.zero;
    return desc->format.is_signed ? 0 : 8;
}

static rvg_status generate(struct kernel_set *set, const void *description, struct kernel *kernel)
{
    const struct rounded_desc *desc = description;
    struct gemm_geometry geometry = rvv_gemm_geometry(&set->target, GEMM_F32);
    bool is_fine = desc->rounding == ROUNDING_FINE;
    struct generator g = {asm_begin(set),
                          desc,
                          geometry.panel,
                          .lmul_log2 = log2_of_size(geometry.panel / geometry.vector),
                          .per_word = WEIGHT_WORD_BITS / desc->format.bits,
                          .block_words = desc->block * desc->format.bits / WEIGHT_WORD_BITS,
                          .is_fine = is_fine,
                          .is_full = desc->rows == rounded_tile_rows(desc->rounding),
                          .ways = (int)divide_up(is_fine ? 2 : 3, desc->rows),
                          .centre = centre_of(desc)};
    char name[64];

    emit_kernel(&g);
    snprintf(name, sizeof name, "rounded_%s_%dx%d", is_fine ? "fine" : "coarse", desc->rows,
             geometry.panel);
    return asm_finish(&g.as, name, kernel);
}

rvg_status rvv_rounded_product_create(struct kernel_set *set, const struct rounded_desc *desc,
                                      struct kernel *kernel)
{
    return generate_once(set, &(struct kernel_request){generate, desc, {{desc, sizeof *desc}}},
                         kernel);
}
