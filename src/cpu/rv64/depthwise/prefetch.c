/* Touching input ahead of its use.
 *
 * A strip walks memory at a stride, which not every prefetcher follows, and a vector load that
 * misses holds up the next. Scalar loads to x0 miss side by side. Unlike prefetch hints they still
 * teach a prefetcher that does follow, but they must stay inside the tensor. */
#include "base/util.h"
#include "cpu/rv64/depthwise/generator.h"

/* A looping tile comes back to a row only after the others, which evict what lies far ahead. */
enum { RESIDENT_LEAD = 4, LOOPING_LEAD = 2, FIRST_PIXELS = 6 };

enum { CACHE_LINE = 64, MOST_WEIGHT_LINES = 9 };

/* Any prefetcher follows pixels of one cache line. */
int64_t depthwise_choose_lead(const struct depthwise_generator *g)
{
    int64_t lead = g->resident ? RESIDENT_LEAD : LOOPING_LEAD;

    if (g->desc->input_pixel <= CACHE_LINE)
        return 0;
    while (lead && !fits_immediate(lead * g->desc->input_pixel + CACHE_LINE))
        lead--;
    return lead;
}

/* Where in a strip of a pixel to touch it a second time, if it often reaches into a second line. */
static int64_t second_touch(const struct depthwise_generator *g)
{
    int64_t bytes = g->desc->channels * g->facts->input_bytes, pixel = g->desc->input_pixel;
    int64_t alignment = min_of(pixel & -pixel, CACHE_LINE);

    return bytes - alignment >= CACHE_LINE / 2 ? min_of(bytes - 1, CACHE_LINE) : 0;
}

static void touch(struct depthwise_generator *g, int address, int64_t offset)
{
    EMIT(&g->as, RV_LB, ZERO, offset, address);
    if (second_touch(g))
        EMIT(&g->as, RV_LB, ZERO, offset + second_touch(g), address);
}

/* At the end of a row it goes on with the next, which may lie outside the tensor. */
void depthwise_touch_ahead(struct depthwise_generator *g, int address, const struct action *load)
{
    struct cursor *next = &g->next_rows[load->row];
    int64_t beyond = load->position + g->lead - g->row_end;

    if (g->lead && beyond < 0) {
        touch(g, address, g->lead * g->desc->input_pixel);
    } else if (next->reg) {
        asm_prefetch(&g->as, seek(g, next, beyond * g->desc->input_pixel), 0, false);
        if (second_touch(g))
            asm_prefetch(&g->as, next->reg, second_touch(g), false);
    }
}

void depthwise_find_next_rows(struct depthwise_generator *g)
{
    const struct depthwise_desc *desc = g->desc;
    int64_t last = (g->shape.outputs - 1) * desc->stride + (desc->columns - 1) * desc->dilation;
    bool finds = g->resident && g->lead && last + g->lead >= g->row_end &&
                 asm_free_x_count(&g->as) > 2 * desc->rows;

    for (int row = 0; row < MAX_RESIDENT_ROWS; row++)
        g->next_rows[row] = (struct cursor){finds && row < desc->rows ? asm_take_x(&g->as) : 0};
    for (int row = 0; finds && row < desc->rows; row++)
        EMIT(&g->as, RV_LD, g->next_rows[row].reg, (desc->rows + row) * OFFSET, g->offsets);
    for (int row = 0; finds && row < desc->rows; row++)
        EMIT(&g->as, RV_ADD, g->next_rows[row].reg, g->next_rows[row].reg, g->input);
}

/* Each of the window's rows, at its first pixels. */
void depthwise_touch_row_starts(struct depthwise_generator *g)
{
    struct assembler *as = &g->as;

    if (!g->lead)
        return;

    uint64_t free_registers = as->free;
    int offset = asm_take_x(as), rows_left = asm_take_x(as);
    struct cursor pixel = {asm_take_x(as)};
    struct label done = asm_label(as);

    asm_move(as, offset, g->offsets);
    asm_move(as, rows_left, g->rows);
    asm_branch(as, RV_BEQ, rows_left, ZERO, done);

    struct label next_row = asm_label_here(as);

    EMIT(as, RV_LD, pixel.reg, 0, offset);
    EMIT(as, RV_ADDI, offset, offset, OFFSET);
    EMIT(as, RV_ADD, pixel.reg, pixel.reg, g->input);
    for (int64_t x = 0; x < min_of(g->desc->inputs, FIRST_PIXELS); x++)
        touch(g, seek(g, &pixel, x * g->desc->input_pixel), 0);
    count_down(g, rows_left, next_row);
    asm_bind(as, done);
    as->free = free_registers;
}

/* Its weights usually come from memory, and are too few for a prefetcher to catch on. */
void depthwise_fetch_next_strip(struct depthwise_generator *g)
{
    int64_t bytes = strip_weight_bytes(g), bias_bytes = g->strip * g->facts->bias_bytes;

    if (g->facts->is_maximum)
        return;
    if (g->desc->adds_bias)
        asm_prefetch(&g->as, g->bias, bias_bytes, false);
    if (g->desc->requantization.applies)
        asm_prefetch(&g->as, g->scale, bias_bytes, false);
    for (int64_t at = 0; at < min_of(bytes, (int64_t)MOST_WEIGHT_LINES * CACHE_LINE);
         at += CACHE_LINE)
        if (fits_immediate(bytes + at))
            asm_prefetch(&g->as, g->weights, bytes + at, false);
}
