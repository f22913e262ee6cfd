/* How a product on a matrix unit is blocked, and the kernels that it needs.
 *
 * Loads set the pace, and a line that enters L1 takes as long as loading it. So a block of B stays
 * in L1 for all of a band's tiles. Where the band can stay there too, it is no larger than that. */
#include "primitives/gemm/matrix_product.h"

_Static_assert((int)CONV_SOURCE_ZERO == MATMUL_SOURCE_ZERO &&
                   (int)CONV_WEIGHTS_ZERO == MATMUL_WEIGHTS_ZERO,
               "the kinds share these slots");

enum {
    LEAST_TILES = 4,  /* in a band: they repay bringing a panel into L1 */
    LARGE_TILES = 64, /* likewise from memory, and packing the rows that windows share */
    BUFFER_PANELS = 2,
};

void matrix_product_describe_rows(struct matrix_product_desc *desc, int64_t rows,
                                  struct pack_strides strides)
{
    for (int axis = 0; axis < MAX_SPATIAL; axis++) {
        int64_t size = axis == AXIS_WIDTH ? rows : 1;

        desc->window.axes[axis] = (struct window_axis){size, size, 1, 1, 1};
    }
    desc->window.taps = 1;
    desc->source = (struct image){1,
                                  desc->weights.dims[WEIGHTS_CHANNEL],
                                  {1, 1, rows},
                                  .channel_stride = strides.column,
                                  .stride = {[AXIS_WIDTH] = strides.row},
                                  .ring = 1};
}

/* What a pixel of the result takes of L1 while panels fill its line in turn. A round stride leaves
 * sets unused, and an odd one straddles lines. */
static int64_t result_footprint(int64_t columns)
{
    return columns % RVG_ALIGNMENT ? min_of(columns, 2 * RVG_ALIGNMENT) : columns & -columns;
}

/* In pixels. Their inputs are in L1 twice: as they lie in the source, and in planes. */
static int64_t choose_band(const struct core_facts *core, const struct matrix_product *product,
                           bool *stays_in_l1)
{
    const struct planes *planes = &product->planes;
    int64_t tile = planes->unit->tile_rows;
    int64_t inputs =
        planes->count * planes->unit->depth * planes->down.phases * planes->across.phases;
    int64_t room = core->l1_bytes * 5 / 8 - product->weights.column_bytes * planes->unit->panel;
    int64_t pixels =
        room / (2 * inputs + result_footprint(product->grid.groups * product->grid.columns));

    *stays_in_l1 = planes->down.taps == 1 && pixels >= LEAST_TILES * tile &&
                   product->weights.group_bytes <= core->l2_bytes / 2;
    if (*stays_in_l1)
        return pixels;
    /* Weights that must come from memory again for each band repay a larger one. */
    room = core->l2_bytes / (product->weights.group_bytes > core->l2_bytes / 4 ? 3 : 6);
    return min_of(max_of(room / inputs, LEAST_TILES * tile), LARGE_TILES * tile);
}

static bool is_one_tile(const struct planes *planes)
{
    return planes->down.band * planes->pitch <= planes->unit->tile_rows;
}

/* Far enough to wait for L2, or for memory where the weights push A out of L2. */
static int planes_ahead(const struct core_facts *core, const struct matrix_product *product)
{
    enum { L2_STEPS = 4, MEMORY_STEPS = 16, MOST = 4 };
    int64_t steps = product->weights.group_bytes > core->l2_bytes / 2 ? MEMORY_STEPS : L2_STEPS;

    if (is_one_tile(&product->planes))
        return 0;
    return (int)min_of(divide_up(steps, product->planes.taps), MOST);
}

static rvg_status create_kernel(struct kernel_set *set, const struct planes *planes,
                                const struct matrix_kernel_desc *desc, struct kernel *kernel)
{
    return desc->columns ? planes->unit->create_kernel(set, desc, planes->tap_offsets, kernel)
                         : RVG_OK;
}

static rvg_status plan_kernels(struct kernel_set *set, struct matrix_product *product,
                               bool stays_in_l1)
{
    const struct planes *planes = &product->planes;
    const struct matrix_unit *unit = planes->unit;
    struct matrix_kernel_desc desc = {
        product->types,
        (int)min_of(round_up(planes->down.band * planes->pitch, unit->block), unit->tile_rows),
        product->grid.columns >= unit->panel ? unit->panel : 0,
        planes->source.channels * planes->window.taps,
        planes->taps,
        planes->stride,
        .is_cut = product->block_planes < planes->count,
        .has_gaps = has_gaps(planes),
        .planes_ahead = stays_in_l1 ? 0 : planes_ahead(target_core(&set->target), product),

        .epilogue = product->epilogue.in_registers,
        .sums_stride = product->buffer_columns * (int64_t)sizeof(int32_t)};

    RVG_TRY(create_kernel(set, planes, &desc, &product->full));
    desc.columns = (int)(product->grid.columns % unit->panel);
    RVG_TRY(create_kernel(set, planes, &desc, &product->last));
    desc.columns = product->types.has_b_zero ? unit->block : 0;
    desc.types.has_a_zero = desc.types.has_b_zero = false;
    desc.epilogue = (struct register_epilogue){0};
    desc.is_cut = true;
    return create_kernel(set, planes, &desc, &product->ones);
}

static rvg_status list_pixels(struct arena *arena, struct matrix_product *product)
{
    const struct planes *planes = &product->planes;
    int64_t block = planes->unit->block, panel = planes->unit->panel, width = planes->across.band;
    int64_t blocks =
        product->epilogue.has_stream ? 0 : divide_up(planes->down.band * planes->pitch, block);

    RVG_TRY(NEW(arena, product->pixels, blocks * panel));
    for (int64_t at = 0; at < blocks * block; at++) {
        int64_t x = at % planes->pitch;

        for (int64_t lane = at % block; lane < panel; lane += block)
            product->pixels[at / block * panel + lane] =
                x < width ? at / planes->pitch * width + x : UINT16_MAX;
    }
    return RVG_OK;
}

static void plan_scratch(struct plan *plan, struct matrix_product *product)
{
    const struct planes *planes = &product->planes;
    int64_t column_bytes =
        round_up(planes->down.band * planes->pitch, planes->unit->block) * (int64_t)sizeof(int32_t);

    plan_reserve(plan, planes->bytes + planes->line_bytes);
    if (product->block_planes < planes->count)
        product->sums_at = plan_reserve(plan, column_bytes * planes->unit->panel);
    if (product->types.has_b_zero)
        product->row_sums_at = plan_reserve(plan, column_bytes * planes->unit->panel);
    product->buffer_at = plan_reserve(plan, column_bytes * product->buffer_columns);
}

static rvg_status plan_operands(struct plan *plan, const struct matrix_product_desc *desc,
                                struct matrix_product *product)
{
    const struct target *target = &plan->kernels.target;
    const struct matrix_unit *unit = matrix_unit_of(target);

    if (!unit)
        return DECLINE("the target has no matrix instructions");
    RVG_TRY(choose_operand_types(target, plan->desc, MATMUL_SOURCE_ZERO, &product->types));
    if (product->types.unit != GEMM_INT8)
        return DECLINE("the operands are not bytes");
    if (!(plan->desc->args[MATMUL_WEIGHTS].flags & ARG_CONSTANT) || !desc->source.channels)
        return DECLINE("the weights are not constant, or are empty");
    product->planes = planes_for(unit, &desc->window, &desc->source);
    struct packing packing = matrix_weights_packing(&product->planes, &desc->weights,
                                                    product->types.has_b_zero, &product->weights);

    return plan_packing(plan, MATMUL_WEIGHTS, &packing);
}

/* A panel's block leaves room in L1 for the lines of A that pass by, which are more with several
 * phases. One tile reads it only once. */
static int64_t choose_block_planes(const struct core_facts *core, const struct planes *planes)
{
    int64_t plane_bytes = planes->taps * planes->unit->depth * planes->unit->panel;

    if (is_one_tile(planes))
        return planes->count;
    return block_size(planes->count,
                      core->l1_bytes * (planes->across.phases > 1 ? 10 : 13) / 32 / plane_bytes, 1);
}

static rvg_status plan_epilogue(struct plan *plan, struct matrix_product *product)
{
    const struct window_axis *axes = product->planes.window.axes;
    int64_t rows = product->planes.down.band > 1 ? axes[AXIS_HEIGHT].output : 1;
    int64_t panel = product->grid.panel, columns = product->grid.columns;

    product->buffer_columns = min_of(BUFFER_PANELS * panel, round_up(columns, panel));
    struct epilogue_desc desc = {.chain = chain_of_post_ops(plan->desc, product->view),
                                 .bias = NO_ARG,
                                 .period = rows * axes[AXIS_WIDTH].output,
                                 .unit = GEMM_INT8,
                                 .usual_columns = min_of(product->buffer_columns, columns)};

    return epilogue_plan(&plan->kernels, &desc, &product->epilogue);
}

/* A window's region packs its neighbours' rows again, and begins each panel with a tile that waits
 * for its weights, and ends it with one that is part empty. */
static double region_cycles(const struct matrix_product *product)
{
    enum { CYCLES_TO_PACK = 4, WEIGHT_BYTES_PER_CYCLE = 6 };
    const struct planes *planes = &product->planes;
    int64_t positions =
        halo_of(&planes->down, 0) * planes->down.phases * planes->pitch * planes->across.phases;

    if (!positions)
        return 0;
    return (double)product->grid.groups *
           ((double)(positions * planes->count) * CYCLES_TO_PACK +
            (double)product->weights.group_bytes / WEIGHT_BYTES_PER_CYCLE);
}

rvg_status matrix_product_plan(struct plan *plan, const struct matrix_product_desc *desc,
                               struct matrix_product *product)
{
    const struct core_facts *core = target_core(&plan->kernels.target);
    const struct window_axis *axes = desc->window.axes;
    bool stays_in_l1;

    RVG_TRY(plan_operands(plan, desc, product));
    product->view = desc->view;
    product->grid = (struct grid){.matrices = desc->matrices,
                                  .rows = desc->source.batch * axes[AXIS_HEIGHT].output *
                                          axes[AXIS_WIDTH].output,
                                  .groups = desc->weights.dims[WEIGHTS_GROUP],
                                  .columns = desc->weights.dims[WEIGHTS_COLUMN],
                                  .panel = product->planes.unit->panel};
    RVG_TRY(
        planes_plan(&plan->kernels, &product->planes, choose_band(core, product, &stays_in_l1)));
    product->block_planes = choose_block_planes(core, &product->planes);
    RVG_TRY(plan_epilogue(plan, product));
    RVG_TRY(plan_kernels(&plan->kernels, product, stays_in_l1));
    RVG_TRY(list_pixels(plan->kernels.arena, product));
    plan_scratch(plan, product);
    plan->region_cycles = FOR_COMPILING(region_cycles(product));
    plan->items[0] = grid_items(&product->grid);
    plan->grain[0] = grid_grain(&product->grid);
    plan->flops = 2 * (double)memory_elements(primitive_destination(plan->desc)) *
                  (double)(desc->source.channels * desc->window.taps);
    return RVG_OK;
}
