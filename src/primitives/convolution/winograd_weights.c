#include "primitives/convolution/winograd.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/dtype.h"

enum {
    PARAM_VECTOR,
    PARAM_PANEL,
    PARAM_GROUPS,
    PARAM_POINTS_DOWN,
    PARAM_POINTS_ACROSS,
    PARAM_UNIT
};

struct filter_transform {
    struct cook_toom rule;
    struct combination points[MAX_POINTS];
};

struct packer {
    rvg_dtype dtype;
    int64_t bytes;
    struct image source;
    struct panels panels; /* of one pair of points */
    struct filter_transform down, across;
};

static struct filter_transform transform_for(int64_t points, int64_t taps, enum gemm_unit unit)
{
    struct filter_transform transform = {{(int)points, (int)taps, numbers_of(unit)}};

    for (int point = 0; point < points; point++)
        transform.points[point] = cook_toom_taps(transform.rule, point);
    return transform;
}

static struct packer packer_for(const struct packing *packing)
{
    const int64_t *params = packing->params;
    struct image w = image_of(&packing->source);
    enum gemm_unit unit = params[PARAM_UNIT];

    return (struct packer){packing->source.dtype,
                           dtype_bytes(packing->source.dtype),
                           w,
                           {{(int)params[PARAM_VECTOR], (int)params[PARAM_PANEL],
                             (int)gemm_facts(unit)->operand_bytes},
                            w.size[AXIS_DEPTH] * w.channels,
                            w.batch / params[PARAM_GROUPS]},
                           transform_for(params[PARAM_POINTS_DOWN], w.size[AXIS_HEIGHT], unit),
                           transform_for(params[PARAM_POINTS_ACROSS], w.size[AXIS_WIDTH], unit)};
}

static double value_at(const struct filter_transform *transform, int point, const double *taps)
{
    const double *weights = transform->points[point].weights;
    double sum = weights[0] * taps[0];

    for (int tap = 1; tap < transform->rule.taps; tap++)
        sum += weights[tap] * taps[tap];
    return sum;
}

static float weight_at(const struct packer *packer, const char *address)
{
    float weight = 0;

    if (packer->dtype == RVG_F32)
        return *(const float *)address;
    dtype_read_float(packer->dtype, address, &weight);
    return weight;
}

static int taps_of(const struct packer *packer)
{
    return packer->down.rule.taps * packer->across.rule.taps;
}

static int points_of(const struct packer *packer)
{
    return packer->down.rule.points * packer->across.rule.points;
}

static enum cook_toom_numbers numbers_in(const struct packer *packer)
{
    return packer->down.rule.numbers;
}

/* Of a plain weight. Those of integers serve only to restore the model's. */
static int64_t plain_bytes(const struct packer *packer)
{
    return numbers_in(packer) == IN_INTEGERS ? 1 : packer->panels.geometry.element_bytes;
}

static struct winograd_layout layout_for(const struct packer *packer)
{
    struct winograd_layout layout = {panels_bytes(&packer->panels)};
    int64_t screen_bytes =
        (int64_t)sizeof(struct screen_weights) + 2 * packer->panels.depth * F32_BYTES;

    layout.plain_at = points_of(packer) * layout.point_bytes;
    layout.screen_at = layout.plain_at + taps_of(packer) * layout.point_bytes /
                                             packer->panels.geometry.element_bytes *
                                             plain_bytes(packer);
    layout.bytes = round_up(layout.screen_at + screen_bytes, RVG_ALIGNMENT);
    return layout;
}

/* What one filter has for one step of a product's depth, row after row. */
struct taps {
    float weights[MAX_POINTS * MAX_POINTS];
};

static void read_taps(const struct packer *packer, const char *group, int64_t filter, int64_t k,
                      struct taps *taps)
{
    const struct image *w = &packer->source;
    int64_t first = filter * w->batch_stride + k / w->channels * w->stride[AXIS_DEPTH] +
                    k % w->channels * w->channel_stride;
    float *to = taps->weights;

    for (int y = 0; y < packer->down.rule.taps; y++)
        for (int x = 0; x < packer->across.rule.taps; x++)
            *to++ = weight_at(
                packer, group + (first + y * w->stride[AXIS_HEIGHT] + x * w->stride[AXIS_WIDTH]) *
                                    packer->bytes);
}

/* `step` is in elements. */
static void transform_taps(const struct packer *packer, const struct taps *taps, float *packed,
                           int64_t step)
{
    double half[MAX_POINTS][MAX_POINTS] = {0}, column[MAX_POINTS] = {0};

    for (int x = 0; x < packer->across.rule.taps; x++) {
        for (int y = 0; y < packer->down.rule.taps; y++)
            column[y] = taps->weights[y * packer->across.rule.taps + x];
        for (int i = 0; i < packer->down.rule.points; i++)
            half[i][x] = value_at(&packer->down, i, column);
    }
    for (int i = 0; i < packer->down.rule.points; i++)
        for (int j = 0; j < packer->across.rule.points; j++, packed += step)
            *packed = (float)value_at(&packer->across, j, half[i]);
}

static void write_factors(const struct packer *packer, const float *factors, int64_t count,
                          char *to)
{
    uint16_t *halves = (uint16_t *)to;

    if (numbers_in(packer) == IN_F32) {
        memcpy(to, factors, count * F32_BYTES);
        return;
    }
    for (int64_t i = 0; i < count; i++)
        halves[i] = numbers_in(packer) == IN_F16 ? f16_bits(factors[i]) : (int16_t)factors[i];
}

/* Row `k` of one panel, for every pair of points. The rows are gathered first, since
 * the matrices are often a power of two apart and would evict one another. */
static void pack_row(const struct packer *packer, const char *group, int64_t k, int64_t column,
                     char *packed)
{
    enum { CHUNK = 16 };
    const struct panels *panels = &packer->panels;
    int64_t point_bytes = panels_bytes(panels);
    int64_t end = min_of(column + panels->geometry.panel, panels->columns);
    float rows[MAX_POINTS * MAX_POINTS][CHUNK] = {0};
    struct taps taps = {0};

    for (; column < end; column += CHUNK) {
        int64_t count = min_of(CHUNK, end - column);
        char *transformed = packed + panels_offset(panels, k, column);

        for (int64_t n = 0; n < count; n++) {
            read_taps(packer, group, column + n, k, &taps);
            transform_taps(packer, &taps, &rows[0][n], CHUNK);
        }
        for (int point = 0; point < points_of(packer); point++)
            write_factors(packer, rows[point], count, transformed + point * point_bytes);
    }
}

/* Returns the sum of the magnitudes at step `k`, and adds each to its tap's sum. */
static double add_magnitudes(const struct packer *packer, const char *group, int64_t filter,
                             int64_t k, double *tap_sums)
{
    struct taps taps;
    double sum = 0;

    read_taps(packer, group, filter, k, &taps);
    for (int tap = 0; tap < taps_of(packer); tap++) {
        tap_sums[tap] += fabsf(taps.weights[tap]);
        sum += fabsf(taps.weights[tap]);
    }
    return sum;
}

static float lesser(float a, double b)
{
    return b < a ? (float)b : a;
}

/* Lowers the taps' shares to those in each plane of the filter. Returns the sum of its magnitudes.
 */
static double share_taps(const struct packer *packer, const char *group, int64_t filter,
                         struct screen_weights *screen)
{
    double total = 0;

    for (int64_t first = 0; first < packer->panels.depth; first += packer->source.channels) {
        double tap_sums[MAX_POINTS * MAX_POINTS] = {0}, sum = 0;

        for (int64_t k = first; k < first + packer->source.channels; k++)
            sum += add_magnitudes(packer, group, filter, k, tap_sums);
        for (int tap = 0; sum > 0 && tap < taps_of(packer); tap++)
            screen->taps[tap] = lesser(screen->taps[tap], tap_sums[tap] / sum * taps_of(packer));
        total += sum;
    }
    return total;
}

/* Likewise for the channels, whose shares are of `total`. */
static void share_channels(const struct packer *packer, const char *group, int64_t filter,
                           double total, struct screen_weights *screen)
{
    float *greatest = screen->channels, *least = greatest + packer->panels.depth;
    double unused[MAX_POINTS * MAX_POINTS] = {0};

    for (int64_t k = 0; k < packer->panels.depth; k++) {
        double share = add_magnitudes(packer, group, filter, k, unused) / total;

        if (share > greatest[k])
            greatest[k] = fmaxf((float)share, FLT_MIN);
        least[k] = lesser(least[k], share);
    }
}

/* The largest norm of a filter, once each weight is divided by its channel's greatest share. By
 * Cauchy's inequality, that times a pixel's norm bounds their product. */
static double largest_norm(const struct packer *packer, const char *group, const float *greatest)
{
    double most = 0;

    for (int64_t filter = 0; filter < packer->panels.columns; filter++) {
        double squares = 0;
        struct taps taps;

        for (int64_t k = 0; k < packer->panels.depth; k++) {
            double sum = 0;

            read_taps(packer, group, filter, k, &taps);
            for (int tap = 0; tap < taps_of(packer); tap++)
                sum += (double)taps.weights[tap] * taps.weights[tap];
            squares += greatest[k] > 0 ? sum / ((double)greatest[k] * greatest[k]) : 0;
        }
        most = fmax(most, squares);
    }
    return sqrt(most);
}

static void square_shares(const struct packer *packer, bool may_overflow, float scale,
                          struct screen_weights *screen)
{
    enum { WEAK_CHANNEL = 256 }; /* has a share in some filter that is so many times smaller */
    float *greatest = screen->channels, *least = greatest + packer->panels.depth;

    for (int tap = 0; tap < taps_of(packer); tap++)
        screen->taps[tap] *= screen->taps[tap];
    for (int64_t k = 0; k < packer->panels.depth; k++) {
        float lowered = lesser(greatest[k], (double)least[k] * WEAK_CHANNEL) * scale;

        greatest[k] *= scale;
        least[k] = lowered * lowered;
        /* Weights that are not 0 must count, however small their share. */
        if (greatest[k] > 0)
            greatest[k] = fmaxf(greatest[k] * greatest[k], FLT_MIN);
        screen->has_weak_channels |= least[k] < greatest[k];
        if (may_overflow)
            greatest[k] = NAN;
    }
}

static void pack_screen(const struct packer *packer, const char *group,
                        struct screen_weights *screen)
{
    int64_t depth = packer->panels.depth;
    bool is_f16 = numbers_in(packer) == IN_F16, may_overflow = false;
    /* In f16 it stays finite when transformed, and in f32 times an input whose square is finite. */
    double largest_total = is_f16 ? 0x1p12 : 0x1p40;

    for (int tap = 0; tap < taps_of(packer); tap++)
        screen->taps[tap] = (float)taps_of(packer);
    for (int64_t k = 0; k < depth; k++)
        screen->channels[depth + k] = 1;
    for (int64_t filter = 0; filter < packer->panels.columns; filter++) {
        double total = share_taps(packer, group, filter, screen);

        if (total > 0)
            share_channels(packer, group, filter, total, screen);
        may_overflow |= !(total < largest_total);
    }
    square_shares(packer, may_overflow,
                  is_f16 ? (float)largest_norm(packer, group, screen->channels) : 1, screen);
}

/* The part of the packing that holds the weights as they are, for the tiles computed directly. */
static struct packing plain_packing(const struct packing *packing)
{
    struct packer packer = packer_for(packing);
    struct winograd_layout layout = layout_for(&packer);
    const struct image *w = &packer.source;
    int64_t outputs = packer.panels.columns;
    struct memory_desc matrices = {packer.dtype,
                                   6,
                                   {packing->params[PARAM_GROUPS], w->size[AXIS_HEIGHT],
                                    w->size[AXIS_WIDTH], w->size[AXIS_DEPTH], w->channels, outputs},
                                   {outputs * w->batch_stride, w->stride[AXIS_HEIGHT],
                                    w->stride[AXIS_WIDTH], w->stride[AXIS_DEPTH], w->channel_stride,
                                    w->batch_stride}};

    return packing_in_panels(
        &matrices,
        (struct panel_layout){packing->params[PARAM_PANEL], packing->params[PARAM_VECTOR],
                              plain_bytes(&packer) / packer.bytes, .matrix_axes = 1,
                              .start_bytes = layout.plain_at, .matrix_bytes = layout.bytes});
}

static int list_pieces(const struct packing *packing, struct piece *pieces)
{
    struct packing plain = plain_packing(packing);

    return plain.format->list_pieces(&plain, pieces);
}

static void pack(const struct packing *packing, const void *source, void *packed)
{
    struct packer packer = packer_for(packing);
    const struct panels *panels = &packer.panels;
    struct winograd_layout layout = layout_for(&packer);
    int64_t group_bytes = panels->columns * packer.source.batch_stride * packer.bytes;
    struct packing plain = plain_packing(packing);

    plain.format->pack(&plain, source, packed); /* first, since it needs zeros all round */
    for (int64_t group = 0; group < packing->params[PARAM_GROUPS]; group++) {
        const char *from = (const char *)source + group * group_bytes;
        char *to = (char *)packed + group * layout.bytes;

        for (int64_t column = 0; column < panels->columns; column += panels->geometry.panel)
            for (int64_t k = 0; k < panels->depth; k++)
                pack_row(&packer, from, k, column, to);
        if (numbers_in(&packer) != IN_INTEGERS)
            pack_screen(&packer, from, (struct screen_weights *)(to + layout.screen_at));
    }
}

struct winograd_layout winograd_layout(const struct packing *packing)
{
    struct packer packer = packer_for(packing);

    return layout_for(&packer);
}

struct packing winograd_packing(const struct target *target, const struct memory_desc *weights,
                                int64_t groups, const struct winograd_tiling *tiling)
{
    static const struct packing_format format = {"winograd", FOR_COMPILING(pack),
                                                 FOR_COMPILING(list_pieces)};
    struct gemm_geometry geometry = gemm_geometry(target, tiling->unit);
    struct packing packing = {&format,
                              *weights,
                              {geometry.vector, geometry.panel, groups, tiling->down.rule.points,
                               tiling->across.rule.points, tiling->unit}};

    packing.bytes = groups * winograd_layout(&packing).bytes;
    return packing;
}
