/* Whether Winograd's convolution pays, with which tiles, and its kernels. */
#include <math.h>
#include <string.h>

#include "cpu/weighted_sum.h"
#include "primitives/convolution/winograd.h"

enum { MOST_GROUPED_CHANNELS = 128 };

static const double memory_bytes_per_cycle = 4.5;

/* Choosing */

static struct winograd_axis tile_axis(const struct window_axis *window, int points,
                                      enum gemm_unit unit)
{
    struct winograd_axis axis = {{points, (int)window->size, numbers_of(unit)}};

    axis.outputs = cook_toom_outputs(axis.rule);
    axis.dilation = window->size > 1 ? window->dilation : 1;
    axis.tiles_in_subgrid = divide_up(divide_up(window->output, axis.dilation), axis.outputs);
    axis.tiles = axis.tiles_in_subgrid * min_of(axis.dilation, window->output);
    return axis;
}

static struct winograd_tiling tile(const struct target *target, const struct convolution *c,
                                   enum gemm_unit unit, int points_down, int points_across)
{
    const struct window_axis *axes = c->window.axes;
    struct winograd_tiling t = {unit,
                                gemm_facts(unit)->operand_bytes,
                                gemm_facts(unit)->sum_bytes,
                                tile_axis(&axes[AXIS_HEIGHT], points_down, unit),
                                tile_axis(&axes[AXIS_WIDTH], points_across, unit),
                                points_down * points_across,
                                .block_groups = 1};

    t.tiles = axes[AXIS_DEPTH].output * t.down.tiles * t.across.tiles;
    t.depth = axes[AXIS_DEPTH].size * c->inputs;
    t.block_tiles = MAX_BLOCK_TILES;
    int64_t column_bytes =
        min_of(t.tiles, t.block_tiles) * points_down * t.across.outputs * t.sum_bytes;

    int64_t columns = target_core(target)->l2_bytes / column_bytes;

    if (axes[AXIS_DEPTH].size == 1)
        t.block_groups = block_size(
            c->groups, min_of(columns, MOST_GROUPED_CHANNELS) / max_of(c->inputs, c->outputs), 1);
    t.block_columns =
        t.block_groups *
        min_of(c->outputs, block_size(c->outputs, columns, gemm_geometry(target, unit).panel));
    return t;
}

/* The columns of f32 that fill as many vectors. */
static int64_t as_words(int64_t columns, int64_t bytes)
{
    return divide_up(columns * bytes, F32_BYTES);
}

/* The weights come from memory while a block's first rows are multiplied, and then from L2. */
static double block_cycles(const struct target *target, enum gemm_unit unit, int64_t rows,
                           int64_t depth, int64_t columns, bool is_cached)
{
    const struct gemm_unit_facts *facts = gemm_facts(unit);
    double all = product_cycles(target, rows, depth, as_words(columns, facts->sum_bytes));
    double first = all / (double)divide_up(rows, GEMM_MAX_ROWS);
    double reading = (double)(depth * columns * facts->operand_bytes) / memory_bytes_per_cycle;

    return is_cached ? all : all + fmax(reading - first, 0);
}

/* Wide panels of bytes are summed in runs, which saves some time. */
static double direct_cycles(const struct target *target, const struct convolution *c,
                            enum gemm_unit unit)
{
    const double in_runs = 0.85;
    bool has_runs = unit == GEMM_INT16 && 2 * c->outputs > gemm_geometry(target, unit).panel;

    return block_cycles(target, unit == GEMM_INT16 ? GEMM_INT8 : unit, c->pixels,
                        c->window.taps * c->inputs, c->outputs, false) *
           (has_runs ? in_runs : 1);
}

/* For each element of a transformed tile. The portable kernels interpret the transforms. */
static double transform_cycles(const struct target *target, int64_t words, bool strided)
{
    enum { PER_VECTOR = 22, PER_SHORT_ROW = 15, PER_ROW = 45, STRIDED = 2, INTERPRETED = 2 };
    int64_t vectors = divide_up(words, gemm_geometry(target, GEMM_F32).vector);
    bool is_short = vectors <= SHORT_ROW_VECTORS && target_has_rvv(target);

    return (double)(vectors * PER_VECTOR * (strided ? STRIDED : 1) +
                    (is_short ? PER_SHORT_ROW : PER_ROW)) *
           (target_has_rvv(target) ? 1 : INTERPRETED);
}

/* Each group is screened by itself. */
static double screening_cycles(const struct target *target, const struct convolution *c,
                               const struct winograd_tiling *t)
{
    enum { PER_VECTOR = 4, PER_STRIDED_VECTOR = 40, PER_PIXEL = 25, PER_RUN = 2000 };
    int64_t vectors = divide_up(c->inputs, gemm_geometry(target, GEMM_F32).vector);
    int64_t runs = t->tiles / t->across.tiles_in_subgrid *
                   divide_up(t->across.tiles_in_subgrid, t->block_tiles);

    return (double)c->pixels * (double)c->window.axes[AXIS_DEPTH].size *
               (double)(vectors *
                            (c->source.channel_stride == 1 ? PER_VECTOR : PER_STRIDED_VECTOR) +
                        PER_PIXEL) +
           (double)runs * PER_RUN;
}

static double winograd_cycles(const struct target *target, const struct convolution *c,
                              const struct winograd_tiling *t)
{
    enum { PER_PRODUCT = 500 };
    int64_t blocks = divide_up(t->tiles, t->block_tiles);
    bool is_cached = c->groups * t->points * t->depth * c->outputs * t->factor_bytes <
                     target_core(target)->l2_bytes / 2;
    double products = (double)blocks * (block_cycles(target, t->unit, divide_up(t->tiles, blocks),
                                                     t->depth, c->outputs, is_cached) +
                                        PER_PRODUCT);
    double transforms =
        (double)c->window.axes[AXIS_DEPTH].size *
            transform_cycles(target, as_words(t->block_groups * c->inputs, t->factor_bytes),
                             c->source.channel_stride != 1) +
        transform_cycles(target, as_words(t->block_groups * c->outputs, t->sum_bytes), false);

    return (double)t->points *
               (products + (double)t->tiles * transforms / (double)t->block_groups) +
           (is_exact(t) ? 0 : screening_cycles(target, c, t));
}

/* The transform of more than 3 bytes may not fit in 16 bits. */
static bool suits(const struct window_axis *window, int points, enum gemm_unit unit)
{
    return window->stride == 1 && (window->size == 1 ? points == 1 : window->size < points) &&
           (unit != GEMM_INT16 || window->size <= 3);
}

static bool is_wide_float(const struct primitive_desc *desc, int slot)
{
    rvg_dtype dtype = desc->args[slot].memory.dtype;

    return dtype == RVG_F32 || dtype == RVG_F16 || dtype == RVG_BF16;
}

/* The transforms leave integer sums 4 times too large, and an odd factor besides. */
static bool sums_fit(const struct convolution *c, bool has_unsigned_weights)
{
    int64_t largest_product = UINT8_MAX * (has_unsigned_weights ? UINT8_MAX : -INT8_MIN);

    return c->window.taps * c->inputs <= INT32_MAX / 4 / largest_product;
}

/* Returns false if there is none. Packing does not see the weights' zero points. */
static bool choose_unit(const struct target *target, const struct primitive_desc *desc,
                        const struct convolution *c, enum gemm_unit *unit)
{
    struct gemm_types types;

    if (choose_operand_types(target, desc, CONV_SOURCE_ZERO, &types) != RVG_OK)
        types.unit = GEMM_F32;
    if (types.unit == GEMM_INT8) {
        *unit = GEMM_INT16;
        return target_has_rvv(target) && !types.has_b_zero && sums_fit(c, types.b_is_unsigned);
    }
    *unit = types.unit == GEMM_F16_SUMS ? GEMM_F16_SUMS : GEMM_F32;
    return is_wide_float(desc, CONV_SOURCE) && is_wide_float(desc, CONV_WEIGHTS);
}

/* The cost is that of one image, so that every batch size packs the weights alike. */
static double choose_tiling(const struct target *target, const struct primitive_desc *desc,
                            struct winograd_tiling *best)
{
    static const int points[] = {1, 4, 5, MAX_POINTS};
    const struct convolution convolution = convolution_of(desc), *c = &convolution;
    double least = INFINITY;
    enum gemm_unit unit;

    if (!c->inputs || !(desc->args[CONV_WEIGHTS].flags & ARG_CONSTANT) ||
        !choose_unit(target, desc, c, &unit))
        return least;
    for (size_t i = 1; i < COUNT_OF(points) * COUNT_OF(points); i++) {
        int down = points[i / COUNT_OF(points)], across = points[i % COUNT_OF(points)];

        if (!suits(&c->window.axes[AXIS_HEIGHT], down, unit) ||
            !suits(&c->window.axes[AXIS_WIDTH], across, unit))
            continue;
        struct winograd_tiling tiling = tile(target, c, unit, down, across);
        double cycles = winograd_cycles(target, c, &tiling);

        if (cycles < least) {
            least = cycles;
            *best = tiling;
        }
    }
    return least;
}

bool winograd_is_cheaper(const struct target *target, const struct primitive_desc *desc)
{
    struct convolution c = convolution_of(desc);
    struct winograd_tiling tiling = {0};
    double cycles = choose_tiling(target, desc, &tiling);

    return !desc->attributes.no_winograd && cycles < direct_cycles(target, &c, tiling.unit);
}

/* Planning */

static void set_weights(struct weighted_sums *sums, struct cook_toom rule, bool of_inputs)
{
    sums->terms = rule.points;
    sums->results = of_inputs ? rule.points : cook_toom_outputs(rule);
    if (rule.numbers == IN_INTEGERS)
        sums->type = of_inputs ? SUM_S16 : SUM_S32;
    else
        sums->type = rule.numbers == IN_F16 ? SUM_F16 : SUM_F32;
    for (int i = 0; i < sums->results; i++) {
        struct combination row = (of_inputs ? cook_toom_inputs : cook_toom_output)(rule, i);

        for (int term = 0; term < rule.points; term++)
            sums->weights[i][term] = (float)row.weights[term];
    }
}

static expr_id times(struct expr *e, expr_id x, double factor)
{
    return factor == 1 ? x : expr_with(e, EXPR_MUL, x, factor);
}

/* Of a multiple of `divisor` that has wrapped around. An odd factor has an inverse modulo 2^32,
 * which Newton's method finds. Shifts are unsigned, hence the offsets. */
static expr_id exact_quotient(struct expr *e, expr_id multiple, uint32_t divisor)
{
    int shift = __builtin_ctz(divisor);
    uint32_t odd = divisor >> shift, inverse = odd;

    while (odd * inverse != 1)
        inverse *= 2 - odd * inverse;
    expr_id raised = expr_with(e, EXPR_ADD, times(e, multiple, (int32_t)inverse), INT32_MIN);

    return expr_with(e, EXPR_ADD, expr_with(e, EXPR_SHIFT_RIGHT, raised, shift),
                     INT32_MIN >> shift);
}

/* A row of a tile's outputs. */
struct output_row {
    struct weighted_sums sums;
    double scale; /* by which they are too large */
    int row;
};

static expr_id load_outputs(struct expr *e, int port, const void *context)
{
    const struct output_row *outputs = context;
    expr_id sum = weighted_sum(e, port, &outputs->sums, outputs->row);

    return sums_are_floats(&outputs->sums) ? times(e, sum, 1 / outputs->scale)
                                           : exact_quotient(e, sum, (uint32_t)outputs->scale);
}

static rvg_status plan_outputs(struct kernel_set *set, struct epilogue_desc epilogue,
                               struct winograd *w)
{
    struct cook_toom down = w->tiling.down.rule;
    struct output_row outputs = {{.term_step = w->lines.step},
                                 cook_toom_scale(down) * cook_toom_scale(w->tiling.across.rule)};

    set_weights(&outputs.sums, down, false);
    epilogue.load_sums = load_outputs;
    epilogue.context = &outputs;
    for (; outputs.row < outputs.sums.results; outputs.row++) {
        RVG_TRY(epilogue_plan(set, &epilogue, &w->outputs_down[outputs.row]));
        epilogue.chain.twin = &w->outputs_down[0].chain;
    }
    return RVG_OK;
}

static rvg_status plan_inputs_down(struct kernel_set *set, struct port source, struct winograd *w)
{
    struct weighted_sums sums = {"inputs_down",
                                 .most_columns = w->tiling.block_groups * w->convolution.inputs,
                                 .result_step = w->input_lines.step, source};

    set_weights(&sums, w->tiling.down.rule, true);
    sums.results = w->points_at_once;
    for (int point = 0; point < sums.terms; point += sums.results) {
        memmove(sums.weights[0], sums.weights[point], sizeof *sums.weights);
        RVG_TRY(weighted_sums_create(set, &sums, &w->inputs_down[point]));
    }
    return RVG_OK;
}

static rvg_status plan_across(struct kernel_set *set, struct winograd *w)
{
    const struct winograd_tiling *t = &w->tiling;
    struct weighted_sums inputs = {"inputs_across", .most_columns = t->block_groups * t->depth,
                                   w->pixel_bytes, w->factors.step};
    struct weighted_sums outputs = {"outputs_across", .most_columns = t->block_columns,
                                    w->products.step, t->block_columns * t->sum_bytes};

    set_weights(&inputs, t->across.rule, true);
    set_weights(&outputs, t->across.rule, false);
    RVG_TRY(weighted_sums_create(set, &inputs, &w->inputs_across));
    return weighted_sums_create(set, &outputs, &w->outputs_across);
}

static rvg_status create_kernels(struct plan *plan, struct winograd *w)
{
    const struct convolution *c = &w->convolution;
    bool strided = w->tiling.block_groups * c->inputs > 1 && c->source.channel_stride != 1;
    struct port source = {plan->desc->args[CONV_SOURCE].memory.dtype,
                          strided ? COLUMNS_STRIDED : COLUMNS_CONTIGUOUS};
    struct epilogue_desc epilogue = {
        chain_of_post_ops(plan->desc, view_channels_last(c->result.rank)), CONV_BIAS,
        .unit = w->tiling.unit, .buffers = true};

    RVG_TRY(plan_inputs_down(&plan->kernels, source, w));
    RVG_TRY(plan_across(&plan->kernels, w));
    if (!is_exact(&w->tiling)) {
        RVG_TRY(winograd_plan_windows(plan, source, &epilogue, w));
        RVG_TRY(winograd_plan_screen(plan, source, w));
    }
    return plan_outputs(&plan->kernels, epilogue, w);
}

/* Arrays that are used together are staggered, so that they fall into different sets of L1. */
static struct arrays reserve(struct plan *plan, int count, int64_t bytes)
{
    enum { PERIOD = 4096 };
    struct arrays arrays = {(int64_t)plan->thread_bytes, round_up(bytes, RVG_ALIGNMENT)};

    if (bytes > PERIOD / 4)
        arrays.step = round_up(bytes - STAGGER_BYTES, PERIOD) + STAGGER_BYTES;
    plan->thread_bytes += count * arrays.step;
    return arrays;
}

static void lay_out_scratch(struct plan *plan, struct winograd *w)
{
    const struct winograd_tiling *t = &w->tiling;
    const struct winograd_axis *across = &t->across;
    int64_t depth_bytes = t->block_groups * t->depth * t->factor_bytes;
    int64_t output_bytes = t->block_columns * t->sum_bytes;

    w->points_at_once =
        depth_bytes <= SHORT_ROW_VECTORS * w->product.panels.geometry.vector * t->sum_bytes
            ? t->down.rule.points
            : 1;
    w->pixel_bytes = w->points_at_once * depth_bytes;
    plan->thread_bytes = w->product.scratch_bytes;
    w->padding_at = reserve(plan, is_exact(t), depth_bytes).at;
    w->input_lines = (struct arrays){
        reserve(plan, 1, t->block_tiles * across->rule.points * w->pixel_bytes).at, depth_bytes};
    w->factors =
        (struct arrays){reserve(plan, 1, t->block_tiles * w->product.desc.a.row).at, depth_bytes};
    w->products = reserve(plan, across->rule.points, t->block_tiles * output_bytes);
    w->lines = reserve(plan, t->down.rule.points, t->block_tiles * across->outputs * output_bytes);
}

static rvg_status plan_products(struct plan *plan, struct winograd *w)
{
    const struct convolution *c = &w->convolution;
    struct winograd_tiling *t = &w->tiling;
    const struct target *target = &plan->kernels.target;
    struct packing packing =
        winograd_packing(target, &plan->desc->args[CONV_WEIGHTS].memory, c->groups, t);

    t->block_tiles = min_of(t->block_tiles, c->source.batch * t->tiles);
    w->layout = winograd_layout(&packing);
    RVG_TRY(plan_packing(plan, CONV_WEIGHTS, &packing));
    return product_plan(
        &plan->kernels,
        &(struct product_desc){
            t->block_tiles,
            t->depth,
            c->outputs,
            {factors_stride(target, t, t->across.rule.points * t->block_groups * t->depth),
             t->factor_bytes},
            .b_is_packed = true,
            .types = {t->unit}},
        &w->product);
}

static int64_t alignment_of(const struct winograd_axis *axis)
{
    return axis->dilation > 1 ? INT64_MAX : axis->outputs;
}

static rvg_status prepare_at_any_cost(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    struct kernel_set *set = &plan->kernels;
    struct winograd *w;

    RVG_TRY(NEW(set->arena, w, 1));
    const struct convolution *c = &w->convolution;

    w->convolution = convolution_of(desc);
    if (isinf(choose_tiling(&set->target, desc, &w->tiling)))
        return DECLINE("it needs constant weights, a stride of 1, and a window of 2 to 5 floats "
                       "or, on RVV, 2 to 3 bytes with no zero point in the weights");
    RVG_TRY(NEW(set->arena, w->zeros, max_of(w->tiling.block_groups * c->inputs, MAX_RUN_COLUMNS)));
    w->source_steps.pixel =
        c->source.stride[AXIS_WIDTH] * w->tiling.across.dilation * c->source_bytes;
    w->source_steps.channel = c->source.channel_stride * c->source_bytes;
    RVG_TRY(plan_products(plan, w));
    lay_out_scratch(plan, w);
    RVG_TRY(create_kernels(plan, w));
    w->grid = (struct grid){1, c->source.batch * w->tiling.tiles, c->groups, c->outputs,
                            w->product.panels.geometry.panel};
    plan->state = w;
    plan->items[0] = grid_items(&w->grid);
    /* Each run of columns transforms all the inputs again, so there should be few of those. */
    plan->grain[0] = grid_splits_rows(&w->grid)
                         ? grid_grain(&w->grid) * (MAX_BLOCK_TILES / GEMM_MAX_ROWS)
                         : plan->items[0];
    plan->flops = convolution_flops(c);
    convolution_align(plan, w->product.panels.geometry.panel, alignment_of(&w->tiling.down),
                      alignment_of(&w->tiling.across));
    plan->alignment[1] *= w->tiling.block_groups; /* the screen reads a whole bundle */
    return RVG_OK;
}

static rvg_status prepare(struct plan *plan)
{
    return winograd_is_cheaper(&plan->kernels.target, plan->desc)
               ? prepare_at_any_cost(plan)
               : DECLINE(
                     "it is turned off, does not apply, or would cost more than the direct method");
}

const struct implementation winograd_convolution = {"winograd", prepare, winograd_run,
                                                    winograd_run_region};
const struct implementation winograd_at_any_cost = {"winograd", prepare_at_any_cost, winograd_run,
                                                    winograd_run_region};
