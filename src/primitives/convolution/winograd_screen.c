/* Which tiles may be transformed.
 *
 * The transforms spread the rounding errors of a tile's largest input over all its outputs. That is
 * harmless if every window holds inputs of about that size. A pixel's size is the sum of squares
 * of its channels, each weighed by what the filters give it: see struct screen_weights. Rounding
 * errors add up likewise, whereas a sum of magnitudes would let one outlier hide among many
 * channels.
 */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/runtime_size.h"
#include "primitives/convolution/winograd_runs.h"

/* A tile's largest pixel may be this many times the size of a window. Those of ResNet-18 and
 * ResNet-50 reach 3.5 * 3.5 on photographs. */
static const float most_unevenness = 6 * 6;

/* Which of the lists of channels weighs the inputs. */
enum bound { AT_MOST, AT_LEAST, BOUNDS };

/* Of `measure`. The last two come again for each row of a call. */
enum { PORT_WEIGHTS, PORT_SOURCE, PORT_SIZES, PORTS_OF_ROW = 2 };

/* Of the kernels that fold a run's rows. */
enum { PORT_FOLDED, PORT_ROWS, PORT_SHARES };

/* Of a run's inputs. Padding has size 0. */
struct sizes {
    float rows[MAX_POINTS][MAX_RUN_COLUMNS];
};

/* Planning */

/* Rows that go together share the loads of the weights, and their sums across the lanes overlap. */
static int rows_at_once(const struct winograd_tiling *t)
{
    return t->down.rule.points % 2 ? 1 : 2;
}

static int64_t usual_columns(const struct winograd_tiling *t)
{
    return min_of(t->across.tiles_in_subgrid, t->block_tiles) * t->across.outputs +
           t->across.rule.taps - 1;
}

/* Where channels lie apart the lanes run along the pixels, and each channel is a row. */
static rvg_status plan_measuring(struct kernel_set *set, struct port source, struct winograd *w)
{
    const struct port for_each_column = {RVG_F32, .same_every_row = true},
                      for_each_row = {RVG_F32, COLUMNS_BROADCAST};
    bool along_pixels = w->screen.along_pixels = source.columns == COLUMNS_STRIDED;
    struct expr e = expr_make(set->arena);

    if (along_pixels && w->source_steps.pixel == w->convolution.source_bytes)
        source.columns = COLUMNS_CONTIGUOUS;
    expr_port(&e, along_pixels ? for_each_row : for_each_column);
    for (int row = 0; row < rows_at_once(&w->tiling); row++) {
        expr_id input = expr_load(&e, expr_port(&e, source), 0);
        expr_id term = expr_mul(&e, expr_mul(&e, input, input), expr_load(&e, PORT_WEIGHTS, 0));

        expr_fold_into(&e, EXPR_ADD, expr_port(&e, along_pixels ? for_each_column : for_each_row),
                       term);
    }
    int64_t columns = along_pixels ? usual_columns(&w->tiling) : w->convolution.inputs;

    return stream_create_for(set, "measure", &e, ANY_ORDER, 0, columns, &w->screen.measure);
}

static rvg_status plan_fold(struct kernel_set *set, const struct winograd_tiling *t,
                            const char *name, const struct expr *e, struct kernel *kernel)
{
    return stream_create_for(set, name, e, DOWN_ROWS, t->down.rule.points, usual_columns(t),
                             kernel);
}

static rvg_status plan_largest_pixels(struct kernel_set *set, struct winograd *w)
{
    struct expr e = expr_make(set->arena);

    expr_port(&e, (struct port){RVG_F32, .same_every_row = true});
    expr_port(&e, (struct port){RVG_F32});
    expr_fold_into(&e, EXPR_MAX, PORT_FOLDED, expr_load(&e, PORT_ROWS, 0));
    return plan_fold(set, &w->tiling, "largest_pixels", &e, &w->screen.largest_pixels);
}

/* A window's size is the sum of its pixels', each times its tap's share. The largest term is left
 * out, since it may come of one value whose own weight is 0. */
static rvg_status plan_least_windows(struct kernel_set *set, struct winograd *w)
{
    struct expr e = expr_make(set->arena);
    int width = w->tiling.across.rule.taps;

    for (int tap = 0; tap < w->tiling.down.rule.taps * width; tap++)
        w->screen.tap_offsets[tap] = (tap / width * MAX_RUN_COLUMNS + tap % width) * F32_BYTES;
    expr_port(&e, (struct port){RVG_F32, .same_every_row = true});
    expr_port(&e, (struct port){RVG_F32, .taps = TAPS_LISTED});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST, TAPS_STEPPED, .same_every_row = true});
    expr_id term = expr_mul(&e, expr_load(&e, PORT_ROWS, 0), expr_load(&e, PORT_SHARES, 0));
    expr_id sum = expr_fold_taps(&e, EXPR_ADD, term);

    expr_fold_into(&e, EXPR_MIN_NUMBER, PORT_FOLDED,
                   expr_sub(&e, sum, expr_fold_taps(&e, EXPR_MAX_NUMBER, term)));
    return plan_fold(set, &w->tiling, "least_windows", &e, &w->screen.least_windows);
}

/* Of all the inputs of a line of tiles. */
static int64_t line_columns(const struct winograd_axis *across)
{
    return across->tiles * across->outputs +
           across->tiles / across->tiles_in_subgrid * (across->rule.taps - 1);
}

/* Those that one line of tiles leaves. It reads those of the line before meanwhile. */
static int64_t shared_floats(const struct winograd *w)
{
    return line_columns(&w->tiling.across) * w->screen.shared_rows;
}

/* By how much the transforms of one axis can exceed the product of the taps' norm and the largest
 * input. */
static double most_growth(struct cook_toom rule)
{
    double growths[MAX_POINTS] = {0}, most = 0;

    for (int point = 0; point < rule.points; point++) {
        struct combination inputs = cook_toom_inputs(rule, point),
                           taps = cook_toom_taps(rule, point);
        double magnitudes = 0, squares = 0;

        for (int i = 0; i < rule.points; i++) {
            magnitudes += fabs(inputs.weights[i]);
            squares += taps.weights[i] * taps.weights[i];
        }
        for (int i = 0; i < cook_toom_outputs(rule); i++) {
            growths[i] +=
                fabs(cook_toom_output(rule, i).weights[point]) * magnitudes * sqrt(squares);
            most = fmax(most, growths[i]);
        }
    }
    return most;
}

/* In f32, an input that could overflow in the transforms has an infinite square, and below the
 * least size, squares that underflowed might matter. So a tile of zeros counts as uneven too.
 *
 * In f16, a sum stays below half the range, since rounding can double it. At the least size, the
 * loudest filter's outputs are about 2^-8, and underflow costs them what rounding does. */
static void choose_range(const struct winograd_tiling *t, struct winograd_screen *screen)
{
    const double half_of_range = 65504 / 2.0;
    double most = half_of_range / most_growth(t->down.rule) / most_growth(t->across.rule);
    bool is_f32 = t->unit == GEMM_F32;

    screen->least_size = is_f32 ? 0x1p-100f : 0x1p-16f * (float)t->depth;
    screen->most_size = is_f32 ? FLT_MAX : (float)(most * most);
}

AT_LOAD rvg_status winograd_plan_screen(struct plan *plan, struct port source, struct winograd *w)
{
    const struct winograd_tiling *t = &w->tiling;

    choose_range(t, &w->screen);
    w->screen.shared_rows = (t->down.rule.taps - 1) / rows_at_once(t) * rows_at_once(t);
    w->screen.shared_at =
        plan_reserve(plan, t->block_groups * BOUNDS * 2 * shared_floats(w) * F32_BYTES);
    RVG_TRY(plan_measuring(&plan->kernels, source, w));
    RVG_TRY(plan_largest_pixels(&plan->kernels, w));
    return plan_least_windows(&plan->kernels, w);
}

/* Running */

/* One group's inputs in one run. */
struct screening {
    const struct winograd_block *block;
    const struct tile_run *run;
    int64_t group;
    const struct screen_weights *weights;
    struct sizes sizes;
};

static struct port_binding transposed(struct port_binding binding)
{
    return (struct port_binding){{binding.base}, binding.column_stride, binding.row_stride};
}

static void measure_rows(struct screening *s, enum bound bound, int first)
{
    const struct winograd *w = s->block->winograd;
    const float *weights = s->weights->channels + bound * w->tiling.depth;
    int points = w->tiling.down.rule.points, count = rows_at_once(&w->tiling);
    int64_t pixels = range_size(s->run->inside), channels = w->convolution.inputs;
    struct short_stream_args stream;

    stream.rows = w->screen.along_pixels ? channels : pixels;
    stream.columns = w->screen.along_pixels ? pixels : channels;
    stream.taps = 0;
    for (int row = first; row < points; row++)
        memset(s->sizes.rows[row], 0, s->run->columns * sizeof(float));
    for (int64_t tap = 0; pixels > 0 && tap * channels < w->tiling.depth; tap++) {
        struct run_inputs inputs = run_inputs(s->block, s->run, s->group, tap);

        stream.ports[PORT_WEIGHTS] = (struct port_binding){{weights + tap * channels}, F32_BYTES};
        for (int row = first; row < points;) {
            for (int i = 0; i < count; i++, row++) {
                struct port_binding source = run_row(s->block, &inputs, row);

                stream.ports[PORT_SOURCE + i * PORTS_OF_ROW] =
                    w->screen.along_pixels ? transposed(source) : source;
                stream.ports[PORT_SIZES + i * PORTS_OF_ROW] =
                    (struct port_binding){{&s->sizes.rows[row][s->run->inside.first]}, F32_BYTES};
            }
            kernel_call(&w->screen.measure, &stream);
        }
    }
}

/* A run's first rows are the last of the tiles above it, which this thread has mostly measured. */
static void measure(struct screening *s, enum bound bound)
{
    const struct winograd *w = s->block->winograd;
    const struct winograd_axis *down = &w->tiling.down, *across = &w->tiling.across;
    int64_t line = s->run->tile / across->tiles, tile = s->run->tile % across->tiles;
    int64_t column =
        tile * across->outputs + tile / across->tiles_in_subgrid * (across->rule.taps - 1);
    int64_t pitch = line_columns(across), floats = shared_floats(w),
            bytes = s->run->columns * F32_BYTES;
    float *lines = (float *)(s->block->job->scratch + w->screen.shared_at) +
                   (s->group % w->tiling.block_groups * BOUNDS + bound) * 2 * floats + column;
    bool follows =
        line % down->tiles_in_subgrid > 0 && s->run->tile - across->tiles >= s->block->first_tile;
    int known = follows ? w->screen.shared_rows : 0;

    for (int row = 0; row < known; row++)
        memcpy(s->sizes.rows[row], lines + line % 2 * floats + row * pitch, bytes);
    measure_rows(s, bound, known);
    for (int row = 0; row < w->screen.shared_rows; row++)
        memcpy(lines + (line + 1) % 2 * floats + row * pitch, s->sizes.rows[down->outputs + row],
               bytes);
}

/* For each column of a run. */
struct extremes {
    float pixels[MAX_RUN_COLUMNS];  /* the largest, or NaN */
    float windows[MAX_RUN_COLUMNS]; /* the least of those whose outputs are stored */
};

OUT_OF_LINE static void find_extremes(const struct winograd_block *block,
                                      const struct tile_run *run, int64_t group,
                                      struct extremes *extremes)
{
    const struct winograd *w = block->winograd;
    const struct winograd_tiling *t = &w->tiling;
    struct screening s;
    struct short_stream_args stream;

    s.block = block;
    s.run = run;
    s.group = group;
    s.weights = (const void *)(group_weights(w, block->job, group) + w->layout.screen_at);
    for (int64_t x = 0; x < run->columns; x++) {
        extremes->pixels[x] = 0;
        extremes->windows[x] = INFINITY;
    }
    measure(&s, AT_MOST);
    stream.rows = t->down.rule.points;
    stream.columns = run->columns;
    stream.taps = 0;
    stream.ports[PORT_FOLDED] = (struct port_binding){{extremes->pixels}};
    stream.ports[PORT_ROWS] = (struct port_binding){
        {&s.sizes}, sizeof *s.sizes.rows, .tap_offsets = w->screen.tap_offsets};
    kernel_call(&w->screen.largest_pixels, &stream);

    if (s.weights->has_weak_channels)
        measure(&s, AT_LEAST);
    stream.rows = run->stored_rows;
    stream.columns = run->stored_columns;
    stream.taps = (int64_t)t->down.rule.taps * t->across.rule.taps;
    stream.ports[PORT_FOLDED].base = extremes->windows;
    stream.ports[PORT_SHARES] = (struct port_binding){{s.weights->taps}, .tap_stride = F32_BYTES};
    if (stream.rows > 0)
        kernel_call(&w->screen.least_windows, &stream);
}

static bool tile_is_even(const struct winograd *w, const struct extremes *extremes, int64_t column)
{
    const struct winograd_axis *across = &w->tiling.across;
    float limit = w->screen.most_size;
    bool is_even = true, is_measurable = false;

    for (int64_t x = column; x < column + across->outputs; x++)
        limit = fminf(limit, most_unevenness * extremes->windows[x]);
    for (int64_t x = column; x < column + across->rule.points; x++) {
        is_even &= extremes->pixels[x] <= limit;
        is_measurable |= extremes->pixels[x] >= w->screen.least_size;
    }
    return is_even && is_measurable;
}

/* The whole bundle decides, so that it does not matter which of its groups the block has. */
void screen_tiles(const struct winograd_block *block, const struct tile_run *run, bool *is_even)
{
    const struct winograd_tiling *t = &block->winograd->tiling;
    int64_t first = block->group - block->group % t->block_groups;
    int64_t end = min_of(first + t->block_groups, block->winograd->convolution.groups);
    struct extremes extremes = {0};

    for (int64_t group = first; group < end; group++) {
        find_extremes(block, run, group, &extremes);
        for (int64_t tile = 0; tile < run->tiles; tile++)
            is_even[tile] &= tile_is_even(block->winograd, &extremes, tile * t->across.outputs);
    }
}
