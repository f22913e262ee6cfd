/* Whether Winograd's convolution pays, with which tiles, and its kernels. */
#include <math.h>

#include "primitives/convolution/winograd.h"

enum { MOST_GROUPED_CHANNELS = 128 };

static const double memory_bytes_per_cycle = 4.5;

/* Choosing */

static struct winograd_axis tile_axis(const struct window_axis *window, int points)
{
    struct winograd_axis axis = {{points, (int)window->size}};

    axis.outputs = cook_toom_outputs(axis.rule);
    axis.dilation = window->size > 1 ? window->dilation : 1;
    axis.tiles_in_subgrid = divide_up(divide_up(window->output, axis.dilation), axis.outputs);
    axis.tiles = axis.tiles_in_subgrid * min_of(axis.dilation, window->output);
    return axis;
}

static struct winograd_tiling tile(const struct target *target, const struct convolution *c,
                                   int points_down, int points_across)
{
    const struct window_axis *axes = c->window.axes;
    struct winograd_tiling t = {tile_axis(&axes[AXIS_HEIGHT], points_down),
                                tile_axis(&axes[AXIS_WIDTH], points_across),
                                points_down * points_across, .block_groups = 1};

    t.tiles = axes[AXIS_DEPTH].output * t.down.tiles * t.across.tiles;
    t.depth = axes[AXIS_DEPTH].size * c->inputs;
    t.block_tiles = MAX_BLOCK_TILES;
    int64_t column_bytes =
        min_of(t.tiles, t.block_tiles) * points_down * t.across.outputs * F32_BYTES;

    int64_t columns = target_core(target)->l2_bytes / column_bytes;

    if (axes[AXIS_DEPTH].size == 1)
        t.block_groups = block_size(
            c->groups, min_of(columns, MOST_GROUPED_CHANNELS) / max_of(c->inputs, c->outputs), 1);
    t.block_columns =
        t.block_groups *
        min_of(c->outputs, block_size(c->outputs, columns, gemm_geometry(target, GEMM_F32).panel));
    return t;
}

/* The weights come from memory while a block's first rows are multiplied, and then from L2. */
static double block_cycles(const struct target *target, int64_t rows, int64_t depth,
                           int64_t columns, bool is_cached)
{
    double all = product_cycles(target, rows, depth, columns);
    double first = all / (double)divide_up(rows, GEMM_MAX_ROWS);
    double reading = (double)(depth * columns * F32_BYTES) / memory_bytes_per_cycle;

    return is_cached ? all : all + fmax(reading - first, 0);
}

static double direct_cycles(const struct target *target, const struct convolution *c)
{
    return block_cycles(target, c->pixels, c->window.taps * c->inputs, c->outputs, false);
}

/* For each element of a transformed tile. The portable kernels interpret the transforms. */
static double transform_cycles(const struct target *target, int64_t channels, bool strided)
{
    enum { PER_VECTOR = 22, PER_ROW = 45, STRIDED = 2, INTERPRETED = 2 };
    int64_t vectors = divide_up(channels, gemm_geometry(target, GEMM_F32).vector);

    return (double)(vectors * PER_VECTOR * (strided ? STRIDED : 1) + PER_ROW) *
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
    bool is_cached = c->groups * t->points * t->depth * c->outputs * F32_BYTES <
                     target_core(target)->l2_bytes / 2;
    double products = (double)blocks * (block_cycles(target, divide_up(t->tiles, blocks), t->depth,
                                                     c->outputs, is_cached) +
                                        PER_PRODUCT);
    double transforms =
        (double)c->window.axes[AXIS_DEPTH].size *
            transform_cycles(target, t->block_groups * c->inputs, c->source.channel_stride != 1) +
        transform_cycles(target, t->block_groups * c->outputs, false);

    return (double)t->points *
               (products + (double)t->tiles * transforms / (double)t->block_groups) +
           screening_cycles(target, c, t);
}

static bool suits(const struct window_axis *window, int points)
{
    return window->stride == 1 && (window->size == 1 ? points == 1 : window->size < points);
}

static bool is_wide_float(const struct primitive_desc *desc, int slot)
{
    rvg_dtype dtype = desc->args[slot].memory.dtype;

    return dtype == RVG_F32 || dtype == RVG_F16 || dtype == RVG_BF16;
}

/* The cost is that of one image, so that every batch size packs the weights alike. */
static double choose_tiling(const struct target *target, const struct primitive_desc *desc,
                            struct winograd_tiling *best)
{
    static const int points[] = {1, 4, MAX_POINTS};
    const struct convolution convolution = convolution_of(desc), *c = &convolution;
    double least = INFINITY;

    if (!c->inputs || !(desc->args[CONV_WEIGHTS].flags & ARG_CONSTANT) ||
        !is_wide_float(desc, CONV_SOURCE) || !is_wide_float(desc, CONV_WEIGHTS))
        return least;
    for (size_t i = 1; i < COUNT_OF(points) * COUNT_OF(points); i++) {
        int down = points[i / COUNT_OF(points)], across = points[i % COUNT_OF(points)];

        if (!suits(&c->window.axes[AXIS_HEIGHT], down) ||
            !suits(&c->window.axes[AXIS_WIDTH], across))
            continue;
        struct winograd_tiling tiling = tile(target, c, down, across);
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
    struct winograd_tiling tiling;
    struct gemm_types types;
    double direct = direct_cycles(target, &c);

    if (choose_operand_types(target, desc, CONV_SOURCE_ZERO, &types) == RVG_OK)
        direct *= (double)gemm_facts(types.unit)->sum_bytes / F32_BYTES;
    return !desc->attributes.no_winograd && choose_tiling(target, desc, &tiling) < direct;
}

/* Planning */

/* A combination of arrays that lie `step` bytes apart, or with a step of 0, in ports of their own.
 */
struct terms {
    struct combination combination;
    int64_t step;
};

/* A term whose weight is 1 comes first, since it needs no arithmetic. */
static expr_id load_terms(struct expr *e, int port, const void *context)
{
    const struct terms *terms = context;
    const double *weights = terms->combination.weights;
    int first = MAX_POINTS - 1;
    expr_id sum = 0;

    for (int i = first; i >= 0; i--)
        first = weights[i] == 1 || weights[first] == 0 ? i : first;
    for (int n = 0, i = first; n < MAX_POINTS; i = (first + ++n) % MAX_POINTS) {
        if (weights[i] == 0)
            continue;
        expr_id term = expr_load(e, terms->step ? port : port + i, i * terms->step);

        if (n > 0)
            sum = expr_fma(e, term, expr_float(e, (float)weights[i]), sum);
        else
            sum = weights[i] == 1 ? term : expr_with(e, EXPR_MUL, term, weights[i]);
    }
    return sum;
}

struct transform_desc {
    const char *name;
    struct combination (*combination)(struct cook_toom, int);
    struct cook_toom rule;
    int count;
    int64_t channels, step;
    struct port source;
};

/* Port 0 is written, and the others are read. */
static rvg_status create_transform(struct kernel_set *set, const struct transform_desc *desc,
                                   struct kernel *kernels)
{
    for (int i = 0; i < desc->count; i++) {
        struct expr e = {.arena = set->arena};

        expr_port(&e, (struct port){RVG_F32});
        for (int input = 0; input < (desc->step ? 1 : desc->rule.points); input++)
            expr_port(&e, desc->source);
        expr_store(
            &e, 0, 0,
            load_terms(&e, 1, &(struct terms){desc->combination(desc->rule, i), desc->step}));
        RVG_TRY(stream_create(set,
                              &(struct stream_desc){desc->name, &e, ALONG_ROWS, 0, desc->channels},
                              &kernels[i]));
    }
    return RVG_OK;
}

static rvg_status create_kernels(struct plan *plan, struct winograd *w)
{
    const struct convolution *c = &w->convolution;
    struct kernel_set *set = &plan->kernels;
    struct cook_toom down = w->tiling.down.rule, across = w->tiling.across.rule;
    int64_t channels = w->tiling.block_groups * c->inputs;
    bool strided = channels > 1 && c->source.channel_stride != 1;
    struct port source = {plan->desc->args[CONV_SOURCE].memory.dtype,
                          strided ? COLUMNS_STRIDED : COLUMNS_CONTIGUOUS};
    const struct transform_desc descs[] = {
        {"inputs_down", cook_toom_inputs, down, down.points, channels, 0, source},
        {"inputs_across",
         cook_toom_inputs,
         across,
         across.points,
         channels,
         w->pixel_bytes,
         {RVG_F32}},
        {"outputs_across",
         cook_toom_output,
         across,
         cook_toom_outputs(across),
         w->tiling.block_columns,
         w->products.step,
         {RVG_F32}}};
    struct kernel *kernels[] = {w->inputs_down, w->inputs_across, w->outputs_across};
    struct terms row = {.step = w->lines.step};
    struct epilogue_desc epilogue = {
        chain_of_post_ops(plan->desc, view_channels_last(c->result.rank)), CONV_BIAS,
        .buffers = true};

    for (size_t i = 0; i < COUNT_OF(descs); i++)
        RVG_TRY(create_transform(set, &descs[i], kernels[i]));
    RVG_TRY(winograd_plan_windows(plan, source, &epilogue, w));
    RVG_TRY(winograd_plan_screen(plan, source, w));
    epilogue.load_sums = load_terms;
    epilogue.context = &row;
    for (int i = 0; i < cook_toom_outputs(down); i++) {
        row.combination = cook_toom_output(down, i);
        RVG_TRY(epilogue_plan(set, &epilogue, &w->outputs_down[i]));
    }
    return RVG_OK;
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
    int64_t input_bytes = t->block_groups * w->convolution.inputs * F32_BYTES,
            output_bytes = t->block_columns * F32_BYTES;
    int64_t room = target_core(&plan->kernels.target)->l1_bytes / 2,
            overlap = across->rule.taps - 1;

    w->input_run = max_of((room / input_bytes - overlap) / across->outputs, 1);
    w->output_run = max_of(room / (across->rule.points * output_bytes), 1);
    w->pixel_bytes = input_bytes;
    plan->thread_bytes = w->product.scratch_bytes;
    w->line_at = reserve(plan, 1, (w->input_run * across->outputs + overlap) * input_bytes).at;
    w->factors = reserve(plan, across->rule.points, t->block_tiles * w->product.desc.a.row);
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
        &(struct product_desc){t->block_tiles,
                               t->depth,
                               c->outputs,
                               {uncolliding_stride(target, t->block_groups * t->depth), F32_BYTES},
                               .b_is_packed = true},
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
        return DECLINE("it needs constant float weights, a stride of 1, and a window of 2 to 5");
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
