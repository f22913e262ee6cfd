#include "primitives/gemm/matrix_weights.h"

_Static_assert(sizeof(struct matrix_weights) <= sizeof(int64_t[MAX_PACKING_PARAMS]),
               "it is kept there");

static struct matrix_weights layout_of(const struct packing *packing)
{
    struct matrix_weights layout;

    memcpy(&layout, packing->params, sizeof layout);
    return layout;
}

/* From one step to the next, in this column's panel. */
static int64_t step_bytes(const struct matrix_weights *w, int64_t columns, int64_t column)
{
    return min_of(round_up(columns, w->block) - column / w->panel * w->panel, w->panel) * w->depth;
}

/* Returns the sum of the column's values, taken as `sign` says: 0x80 if they are signed, or 0. */
static uint32_t pack_column(const struct packing *packing, const uint8_t *from,
                            const int64_t *strides, uint8_t *to, int64_t step)
{
    const int64_t *dims = packing->source.dims;
    struct matrix_weights w = layout_of(packing);
    int64_t across = dims[WEIGHTS_ACROSS] / w.joined_taps, taps = dims[WEIGHTS_DOWN] * across;
    int sign = packing->source.dtype == RVG_S8 ? 0x80 : 0;
    uint32_t sum = 0;

    for (int64_t y = 0; y < dims[WEIGHTS_DOWN]; y++)
        for (int64_t x = 0; x < dims[WEIGHTS_ACROSS]; x++) {
            const uint8_t *tap = from + y * strides[WEIGHTS_DOWN] + x * strides[WEIGHTS_ACROSS];
            int64_t k = x % w.joined_taps * dims[WEIGHTS_CHANNEL], within = k % w.depth;
            uint8_t *plane = to + (k / w.depth * taps + y * across + x / w.joined_taps) * step;

            for (int64_t left = dims[WEIGHTS_CHANNEL]; left > 0; left--) {
                sum += ((plane[within++] = *tap) ^ sign) - sign;
                tap += strides[WEIGHTS_CHANNEL];
                if (within == w.depth) {
                    within = 0;
                    plane += taps * step;
                }
            }
        }
    return sum;
}

static void pack(const struct packing *packing, const void *source, void *packed)
{
    static const uint8_t one = 1;
    static const int64_t no_strides[WEIGHTS_RANK];
    const int64_t *strides = packing->source.strides;
    struct matrix_weights w = layout_of(packing);
    int64_t columns = packing->source.dims[WEIGHTS_COLUMN];

    for (int64_t group = 0; group < packing->source.dims[WEIGHTS_GROUP]; group++) {
        const uint8_t *from = (const uint8_t *)source + group * strides[WEIGHTS_GROUP];
        uint8_t *to = (uint8_t *)packed + group * w.group_bytes;

        for (int64_t n = 0; n < columns; n++) {
            uint32_t sum =
                pack_column(packing, from + n * strides[WEIGHTS_COLUMN], strides,
                            to + (n - n % w.panel) * w.column_bytes + n % w.panel * w.depth,
                            step_bytes(&w, columns, n));

            memcpy(to + w.sums_at + n * sizeof sum, &sum, sizeof sum);
        }
        for (int64_t n = 0; w.ones_at < w.group_bytes && n < w.block; n++)
            pack_column(packing, &one, no_strides, to + w.ones_at + n * w.depth, w.block * w.depth);
    }
}

/* An axis that is cut into parts: the whole ones, or else the short last one. */
struct parts {
    int64_t first, count, size;
};

static struct parts parts_of(int64_t total, int64_t size, bool is_last)
{
    return is_last ? (struct parts){total / size * size, 1, total % size}
                   : (struct parts){0, total / size, size};
}

static struct piece piece_of(const struct packing *packing, struct parts planes,
                             struct parts panels)
{
    const int64_t *dims = packing->source.dims, *strides = packing->source.strides;
    struct matrix_weights w = layout_of(packing);
    int64_t step = step_bytes(&w, dims[WEIGHTS_COLUMN], panels.first);
    int64_t plane = dims[WEIGHTS_DOWN] * dims[WEIGHTS_ACROSS] * step;

    return (struct piece){
        8,
        7,
        {planes.first * strides[WEIGHTS_CHANNEL] + panels.first * strides[WEIGHTS_COLUMN],
         planes.first / w.depth * plane + panels.first * w.column_bytes},
        {{planes.size, {strides[WEIGHTS_CHANNEL], 1}},
         {panels.size, {strides[WEIGHTS_COLUMN], w.depth}},
         {dims[WEIGHTS_ACROSS], {strides[WEIGHTS_ACROSS], step}},
         {dims[WEIGHTS_DOWN], {strides[WEIGHTS_DOWN], dims[WEIGHTS_ACROSS] * step}},
         {planes.count, {w.depth * strides[WEIGHTS_CHANNEL], plane}},
         {panels.count, {w.panel * strides[WEIGHTS_COLUMN], w.panel * w.column_bytes}},
         {dims[WEIGHTS_GROUP], {strides[WEIGHTS_GROUP], w.group_bytes}}}};
}

/* Joined taps straddle planes, so they have no pieces. Their channels are usually few. */
static int list_pieces(const struct packing *packing, struct piece *pieces)
{
    struct matrix_weights w = layout_of(packing);
    int count = 0;

    for (int i = 0; i < MAX_PIECES && w.joined_taps == 1; i++) {
        struct parts planes = parts_of(packing->source.dims[WEIGHTS_CHANNEL], w.depth, i & 1);
        struct parts panels = parts_of(packing->source.dims[WEIGHTS_COLUMN], w.panel, i & 2);

        if (planes.count && planes.size && panels.count && panels.size)
            pieces[count++] = piece_of(packing, planes, panels);
    }
    return count;
}

struct packing matrix_weights_packing(const struct planes *planes, const struct memory_desc *source,
                                      bool has_ones, struct matrix_weights *layout)
{
    static const struct packing_format format = {"blocks", FOR_COMPILING(pack),
                                                 FOR_COMPILING(list_pieces)};
    const struct matrix_unit *unit = planes->unit;
    struct packing packing = {&format, *source};
    int64_t columns = round_up(source->dims[WEIGHTS_COLUMN], unit->block);

    *layout = (struct matrix_weights){unit->block, unit->depth, unit->panel, planes->joined_taps,
                                      planes->count * planes->taps * unit->depth};
    layout->sums_at = columns * layout->column_bytes;
    layout->ones_at = layout->sums_at + columns * (int64_t)sizeof(int32_t);
    layout->group_bytes = layout->ones_at + (has_ones ? unit->block * layout->column_bytes : 0);
    memory_normalise(&packing.source);
    memcpy(packing.params, layout, sizeof *layout);
    packing.bytes = source->dims[WEIGHTS_GROUP] * layout->group_bytes;
    return packing;
}
