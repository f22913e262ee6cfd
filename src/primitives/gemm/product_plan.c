/* How a product is blocked, and the kernels that it needs.
 *
 * A few rows of A stay near the core while a block of B streams past from L2, so that both operands
 * and the result move in long sequential runs. Only a shallow B is held in L1 instead. The depth is
 * cut only where one panel would outgrow its share of L2, where an operand must be copied first,
 * where the sum is long, or to keep a panel of f16 in L1.
 */
#include <stdlib.h>

#include "primitives/gemm/product.h"

enum {
    L1_WAYS = 4, /* the fewest that cores have */
    MAX_BLOCK_COLUMNS = 512,
    SHORT_ROW_BYTES = 320,
    PREFETCHED_ROW_BYTES = 448, /* as good as short, where the kernel fetches the next rows */
    DEEP_ROW_BYTES = 800,       /* from here on, the next tile's rows would not stay in L1 */
    LEAST_KEPT_ROWS = 4 * GEMM_MAX_ROWS, /* repay reading all of B again */
    COPIED_DEPTH = 256,                  /* leaves room for enough columns to repay a copy of A */
    STREAMED_ROWS = 6,                   /* of B read in place: as many as a prefetcher follows */
    STREAMED_COLUMNS = 4096,
    NEAR_ROW_BYTES = 2048, /* of B read in place: rows further apart are better read along */
    HINTED_LINES = 6,      /* of it in flight: a core drops hints once its miss slots are taken */
};

bool rows_come_within(const struct target *target, int64_t stride, int64_t bytes)
{
    int64_t way = target_core(target)->l1_bytes / L1_WAYS, reach = llabs(stride) + bytes;

    return reach > way && reach % way < 2 * bytes;
}

double product_cycles(const struct target *target, int64_t rows, int64_t depth, int64_t columns)
{
    enum { CYCLES_TO_LOAD = 3, EPILOGUE_STEPS = 5 };
    int64_t vectors = divide_up(columns, gemm_geometry(target, GEMM_F32).vector);

    return (double)max_of(rows, CYCLES_TO_LOAD) * (double)(depth + EPILOGUE_STEPS) *
           (double)vectors;
}

int64_t block_size(int64_t total, int64_t limit, int64_t unit)
{
    int64_t units = divide_up(max_of(total, 1), unit);

    return unit * divide_up(units, divide_up(units, max_of(limit / unit, 1)));
}

static void choose_operand_forms(const struct target *target, struct product *product)
{
    const struct product_desc *desc = &product->desc;
    struct gemm_geometry geometry = product->panels.geometry;
    int64_t bytes = product->operand_bytes;
    bool b_is_contiguous =
        desc->b.column == bytes && desc->columns % geometry.vector == 0 && !desc->has_open_columns;
    bool b_is_one_panel = llabs(desc->b.row) <= geometry.panel * bytes;

    if (desc->b_is_packed || desc->depth == 0)
        product->b_form = B_PACKED;
    else if (!desc->b_made_in && b_is_contiguous && (b_is_one_panel || desc->rows <= GEMM_MAX_ROWS))
        product->b_form = B_IN_PLACE;
    else
        product->b_form = B_PACKED_BY_BLOCK;
    product->gathers_a =
        !desc->segments && desc->depth > 1 &&
        (desc->a.column != bytes || (desc->rows > L1_WAYS && rows_collide(target, desc->a.row)));
    product->keeps_a = product->gathers_a && product->b_form == B_PACKED &&
                       LEAST_KEPT_ROWS * desc->depth * bytes <= target_core(target)->l2_bytes;
}

/* Of the result as well as A. Integer kernels have registers to spare only for A, and a window's
 * rows overlap. */
static bool prefetches(const struct product_desc *desc)
{
    return gemm_facts(desc->types.unit)->sums != RVG_S32 && !desc->segments;
}

/* A prefetcher loses a panel that is a part of each row of B, as a head's values are. Where the
 * rows lie near one another the kernel fetches them itself, and takes the whole depth at once. */
static bool hints_at_b(const struct product *product)
{
    const struct product_desc *desc = &product->desc;

    return product->b_form == B_IN_PLACE && prefetches(desc) &&
           desc->columns > product->panels.geometry.panel && llabs(desc->b.row) <= NEAR_ROW_BYTES;
}

/* A block of B that stays in L1 costs A a pass from L2 for each block. That pays for short rows,
 * and for windows, whose rows overlap. */
static bool b_suits_l1(const struct core_facts *core, const struct product *product)
{
    int64_t panel_bytes = product->block_depth * product->panels.geometry.panel *
                          product->panels.geometry.element_bytes;

    bool is_prefetched = prefetches(&product->desc) && !product->desc.has_stream_epilogue;

    return product->desc.depth * product->sum_bytes <=
               (is_prefetched ? PREFETCHED_ROW_BYTES : SHORT_ROW_BYTES) ||
           (product->desc.segments > 1 && panel_bytes <= core->l1_bytes * 5 / 8);
}

/* No block ends inside this many steps: a segment, or what is made of B at once. */
static int64_t depth_unit(const struct product *product)
{
    if (product->run && product->stretch != product->run)
        return product->run;
    return max_of(product->desc.b_made_in, 1);
}

/* Integer sums are exact, and those in f16 were asked for. A span keeps many divisors. */
static void choose_spans(struct product *product)
{
    const struct product_desc *desc = &product->desc;

    if (!is_long_sum(desc->depth) || gemm_facts(desc->types.unit)->sums != RVG_F32)
        return;
    product->stretch = product->run > SUM_SPAN ? product->run : desc->depth;
    int64_t unit = depth_unit(product), units = SUM_SPAN;

    while (units > 1 && units * unit > SUM_SPAN)
        units /= 2;
    product->span = units * unit;
}

static int64_t block_depth_within(const struct product *product, int64_t limit)
{
    int64_t unit = depth_unit(product);

    if (!product->span)
        return block_size(product->desc.depth, limit, unit);
    int64_t depth = max_of(min_of(limit, product->span) / unit, 1) * unit;

    while (depth > unit && product->span % depth)
        depth -= unit;
    return depth;
}

/* f16 sums are small, so suspending them a few times costs less than a panel's stream from a slow
 * L2. Returns the depth of a panel that stays in L1, or 0 where the depth is better left whole. */
static int64_t depth_in_l1(const struct core_facts *core, const struct product *product)
{
    enum { MOST_PASSES = 5 };
    const struct product_desc *desc = &product->desc;
    int64_t step_bytes =
        min_of(desc->columns, product->panels.geometry.panel) * product->operand_bytes;
    int64_t bytes = desc->depth * step_bytes, room = core->l1_bytes / 2;

    if (desc->types.unit != GEMM_F16_SUMS || desc->segments || desc->has_stream_epilogue)
        return 0;
    return bytes > core->l1_bytes * 5 / 8 && bytes <= MOST_PASSES * room ? room / step_bytes : 0;
}

/* Returns whether the block stays in L1. */
static bool choose_b_block(const struct core_facts *core, struct product *product)
{
    const struct product_desc *desc = &product->desc;
    int64_t panel = product->panels.geometry.panel;
    bool copies = (product->gathers_a && !product->keeps_a) || product->b_form == B_PACKED_BY_BLOCK;
    bool reads_b_once = desc->rows <= GEMM_MAX_ROWS && !copies;
    bool streams_b = product->b_form == B_IN_PLACE && reads_b_once && desc->columns > panel &&
                     !hints_at_b(product);
    int64_t b_elements = core->l2_bytes / (copies ? 4 : 2) / product->operand_bytes;
    int64_t depth = reads_b_once ? desc->depth : b_elements / panel, columns = MAX_BLOCK_COLUMNS;

    if (copies)
        depth = min_of(depth, COPIED_DEPTH);
    bool may_be_in_l1 = desc->rows >= 3 * GEMM_MAX_ROWS && !copies;
    int64_t cut = may_be_in_l1 ? depth_in_l1(core, product) : 0;

    depth = cut ? cut : depth;
    product->block_depth = block_depth_within(product, streams_b ? STREAMED_ROWS : depth);
    bool is_in_l1 = cut || (may_be_in_l1 && b_suits_l1(core, product));

    if (is_in_l1)
        b_elements = core->l1_bytes / 2 / product->panels.geometry.element_bytes;
    if (!reads_b_once)
        columns = min_of(columns, b_elements / product->block_depth);
    product->block_columns =
        block_size(desc->columns, streams_b ? STREAMED_COLUMNS : columns, panel);
    return is_in_l1 && product->block_columns < desc->columns;
}

static void choose_blocks(const struct core_facts *core, struct product *product)
{
    const struct product_desc *desc = &product->desc;
    bool rereads_a = choose_b_block(core, product) || product->keeps_a;
    int64_t room = core->l2_bytes / 4, rows = 2 * desc->rows;
    int64_t kept =
        (product->block_depth < desc->depth ? product->block_columns * product->sum_bytes : 0) +
        (product->gathers_a ? product->block_depth * product->operand_bytes : 0);

    if (rereads_a && desc->segments < 2)
        rows = max_of(room / product->operand_bytes / max_of(desc->depth, 1), LEAST_KEPT_ROWS);
    else if (kept)
        rows = room / kept;
    product->block_rows = block_size(desc->rows, rows, product->tile_rows);
    product->band_rows = rereads_a ? product->block_rows : desc->rows;
    /* A quarter of L1 holds a stream epilogue's sums, or else the rows of A that each strip reads.
     */
    int64_t row_bytes = desc->has_stream_epilogue ? product->block_columns * product->sum_bytes
                                                  : product->block_depth * product->operand_bytes;

    product->buffer_rows =
        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no block is empty */
        block_size(product->block_rows, core->l1_bytes / 4 / row_bytes, product->tile_rows);
}

/* Returns where the new part of the scratch begins. */
static int64_t reserve(struct product *product, int64_t bytes)
{
    int64_t start = product->scratch_bytes;

    product->scratch_bytes += round_up(bytes, RVG_ALIGNMENT);
    return start;
}

static rvg_status plan_copies(struct kernel_set *set, struct product *product)
{
    const struct product_desc *desc = &product->desc;
    int64_t depth_bytes = product->block_depth * product->operand_bytes;

    if (product->b_form == B_PACKED_BY_BLOCK) {
        product->panels.depth = product->block_depth;
        reserve(product, depth_bytes * product->block_columns);
        if (!desc->b_made_in)
            RVG_TRY(panel_packer_create(set, &product->panels, desc->b, &product->packer));
    }
    if (product->block_depth < desc->depth)
        product->sums_at =
            reserve(product, product->block_rows * product->block_columns * product->sum_bytes);
    if (product->span) {
        RVG_TRY(
            carrier_create(set, product->block_rows * product->block_columns, &product->carrier));
        product->carrier_at = reserve(product, product->carrier.scratch_bytes);
    }
    if (!product->gathers_a)
        return RVG_OK;
    int64_t depth = product->keeps_a ? desc->depth : product->block_depth;

    product->gathered_stride =
        uncolliding_stride(&set->target, divide_up(depth * product->operand_bytes, F32_BYTES));
    product->gathered_at = reserve(product, product->block_rows * product->gathered_stride);
    return pack_create(set,
                       &(struct pack_desc){product->operand_bytes,
                                           desc->a,
                                           {product->gathered_stride, product->operand_bytes},
                                           product->block_rows,
                                           depth},
                       &product->gather);
}

static rvg_status plan_segments(struct arena *arena, struct product *product)
{
    const struct product_desc *desc = &product->desc;
    int64_t *jumps;

    RVG_TRY(NEW(arena, jumps, desc->segments + 1));
    for (int64_t s = 0; s + 1 < desc->segments; s++)
        jumps[s] = desc->segment_offsets[s + 1] - desc->segment_offsets[s];
    product->segment_jumps = jumps;
    return RVG_OK;
}

static void add_strip(struct product *product, int64_t width)
{
    if (width > 0)
        product->strips[product->strip_count++].width = width;
}

static void plan_strips(struct product *product)
{
    int64_t panel = product->panels.geometry.panel, columns = product->desc.columns;

    if (product->desc.has_open_columns) {
        add_strip(product, columns > panel / 2 ? panel : 0);
        add_strip(product, panel / 2);
    } else {
        add_strip(product, columns >= panel ? panel : 0);
        add_strip(product, columns % panel);
    }
}

enum { NO_PASS = -1 };

static int64_t pass_depth(const struct product *product, int kind)
{
    int64_t depth = product->desc.depth, block = product->block_depth;
    int64_t passes = max_of(divide_up(depth, block), 1);

    if (product->desc.has_open_depth &&
        (kind == PASS_LAST || (kind == PASS_SHORT && product->span)))
        return block;
    if (kind == PASS_SHORT)
        return product->stretch % block ? product->stretch % block : NO_PASS;
    if (kind == PASS_LAST)
        return product->span ? 0 : depth - (passes - 1) * block;
    return kind < passes ? block : NO_PASS;
}

/* How far ahead a kernel fetches A: by a whole tile of rows, or else a little along its own. */
static int64_t a_ahead_of(const struct product *product, const struct gemm_desc *kernel)
{
    const struct product_desc *desc = &product->desc;

    if (desc->segments || desc->rows == 1)
        return 0;
    if (kernel->run * product->operand_bytes > DEEP_ROW_BYTES || desc->rows <= GEMM_MAX_ROWS)
        return 2 * RVG_ALIGNMENT;
    return kernel->rows * (product->gathers_a ? product->gathered_stride : desc->a.row);
}

static rvg_status create_kernels(struct kernel_set *set, const struct product *product,
                                 struct column_strip *strip)
{
    const struct product_desc *desc = &product->desc;
    bool in_place = product->b_form == B_IN_PLACE;
    int64_t column = strip->width < product->panels.geometry.panel ? desc->columns - 1 : 0;
    struct gemm_desc kernel = {
        .types = desc->types,
        .columns = (int)strip->width,
        .has_open_width = desc->has_open_columns,
        .lists_rows = desc->segments > 0,
        .b_row_stride = in_place ? desc->b.row : panels_row_bytes(&product->panels, column),
        .b_panel_stride = strip->width * product->panels.geometry.element_bytes *
                          (in_place ? 1 : product->panels.depth)};

    if (hints_at_b(product))
        kernel.b_ahead =
            desc->b.row * divide_up(HINTED_LINES * RVG_ALIGNMENT,
                                    product->panels.geometry.panel * product->operand_bytes);
    for (int kind = 0; kind < PASS_KINDS; kind++) {
        int64_t depth = pass_depth(product, kind);

        if (depth == NO_PASS)
            continue;
        kernel.run = product->run ? min_of(product->run, depth) : depth;
        kernel.segments = kernel.run ? depth / kernel.run : 1;
        kernel.resumes = product->block_depth < desc->depth && kind != PASS_FIRST;
        kernel.suspends = kind != PASS_LAST;
        kernel.has_open_depth = desc->has_open_depth && (kind == PASS_LAST || kind == PASS_SHORT);
        kernel.epilogue = kernel.suspends ? (struct register_epilogue){0} : desc->epilogue;
        kernel.prefetches_result =
            !kernel.suspends && (prefetches(desc) || (kernel.epilogue.adds_residual &&
                                                      !kernel.epilogue.requantization.applies));
        for (kernel.rows = 1; kernel.rows <= min_of(desc->rows, product->tile_rows);
             kernel.rows++) {
            kernel.a_ahead = a_ahead_of(product, &kernel);
            RVG_TRY(gemm_create(set, &kernel, &strip->kernels[kind][kernel.rows - 1]));
        }
    }
    return RVG_OK;
}

struct panels product_panels(const struct target *target, const struct product_desc *desc)
{
    struct panels panels = panels_for(target, desc->types.unit, desc->depth, desc->columns);

    panels.geometry.element_bytes <<= desc->types.b_is_widened;
    panels.has_open_columns = desc->has_open_columns;
    if (desc->has_open_columns)
        panels.columns = round_up(panels.columns, panels.geometry.panel);
    return panels;
}

rvg_status product_plan(struct kernel_set *set, const struct product_desc *desc,
                        struct product *product)
{
    const struct gemm_unit_facts *facts = gemm_facts(desc->types.unit);

    *product = (struct product){.desc = *desc,
                                .operand_bytes = facts->operand_bytes,
                                .sum_bytes = facts->sum_bytes,
                                .run = desc->segments > 1 ? desc->depth / desc->segments : 0,
                                .panels = product_panels(&set->target, desc)};
    product->tile_rows = gemm_tile_rows(&desc->types, product->panels.geometry, desc->columns);
    choose_operand_forms(&set->target, product);
    choose_spans(product);
    choose_blocks(target_core(&set->target), product);
    RVG_TRY(plan_copies(set, product));
    RVG_TRY(plan_segments(set->arena, product));
    plan_strips(product);
    for (int i = 0; i < product->strip_count; i++)
        RVG_TRY(create_kernels(set, product, &product->strips[i]));
    return RVG_OK;
}
