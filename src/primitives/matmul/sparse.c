/* A matmul that skips the zeros of its weights. An item is one panel of a few rows. */
#include "primitives/matmul/sparse.h"

#include <math.h>

#include "base/dtype.h"
#include "primitives/matmul/batches.h"
#include "primitives/validate.h"

enum { PORT_LINES, PORT_TOTALS };
enum { KERNEL_WIDTHS = 3 };

struct sparse {
    struct sparse_layout layout;
    int64_t rows, lanes, vector, line_bytes;
    int64_t sums_at; /* in the scratch, which begins with the source's block */
    struct kernel multiply[KERNEL_WIDTHS]; /* of 1, 2 and 4 vectors */
    struct chain source, post_ops;
    struct kernel transpose, epilogue;
};

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[MATMUL_SOURCE].memory,
                             *weights = &desc->args[MATMUL_WEIGHTS].memory,
                             *result = primitive_destination(desc);
    struct memory_desc product = *source;
    int last = result->rank - 1;

    (void)inner_dims;
    REQUIRE(dtype_is_float(source->dtype) && last > 0 && source->dims[last] > 0 &&
                source->dims[last] <= SPARSE_MOST_DEPTH,
            "its arguments do not fit together");
    struct sparse_layout layout = sparse_layout_of(source->dims[last], result->dims[last]);

    product.dims[last] = layout.columns;
    REQUIRE(memory_same_dims(&product, result) && !result->open[last] &&
                weights->dtype == RVG_S32 && weights->strides[0] == 1 && !weights->open[0] &&
                weights->rank == 1 &&
                weights->dims[0] > layout.blocks * layout.panels + SPARSE_OVERREAD_WORDS,
            "its arguments do not fit together");
    return RVG_OK;
}

/* It also adds up each row, which shows whether the row may hold a NaN or an infinity. */
static rvg_status plan_transpose(struct plan *plan, struct sparse *s)
{
    const struct memory_desc *source = &plan->desc->args[MATMUL_SOURCE].memory;
    struct chain_desc chain = {plan->desc, .dims = source, .view = view_row_major(source->rank),
                               .slots = 1 << MATMUL_SOURCE};
    struct expr e = expr_make(plan->kernels.arena);

    expr_port(&e, (struct port){RVG_F32, COLUMNS_STRIDED});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST});
    RVG_TRY(chain_open(&s->source, &chain, &e));
    expr_id element = expr_load(&e, chain_port_of(&s->source, MATMUL_SOURCE), 0);

    expr_store(&e, PORT_LINES, 0, element);
    expr_fold_into(&e, EXPR_ADD, PORT_TOTALS, element);
    return stream_create_for(&plan->kernels, "transpose", &e, ALONG_ROWS, 0, s->layout.block_depth,
                             &s->transpose);
}

static rvg_status plan_epilogue(struct plan *plan, struct sparse *s)
{
    struct chain_desc chain =
        chain_of_post_ops(plan->desc, view_row_major(primitive_destination(plan->desc)->rank));
    struct expr e = expr_make(plan->kernels.arena);

    expr_port(&e, (struct port){RVG_F32, COLUMNS_STRIDED});
    RVG_TRY(chain_open(&s->post_ops, &chain, &e));
    chain_append(&s->post_ops, &e, expr_load(&e, PORT_LINES, 0));
    return stream_create_for(&plan->kernels, "epilogue", &e, ANY_ORDER, 0,
                             min_of(s->layout.columns, SPARSE_PANEL), &s->epilogue);
}

static rvg_status plan_kernels(struct plan *plan, struct sparse *s)
{
    const struct target *target = &plan->kernels.target;

    s->lanes = s->vector = sparse_vector(target);
    while (s->lanes < min_of(s->rows, sparse_most_lanes(target)))
        s->lanes *= 2;
    s->line_bytes = s->lanes * (int64_t)sizeof(float);
    for (int i = 0; s->vector << i <= s->lanes; i++)
        RVG_TRY(sparse_create(&plan->kernels, (struct sparse_desc){s->lanes, s->vector << i},
                              &s->multiply[i]));
    RVG_TRY(plan_transpose(plan, s));
    return plan_epilogue(plan, s);
}

static rvg_status prepare(struct plan *plan)
{
    const struct memory_desc *result = primitive_destination(plan->desc);
    struct sparse *s;

    if (!memory_is_contiguous(&plan->desc->args[MATMUL_SOURCE].memory, result->rank - 1))
        return DECLINE("the source is not contiguous along the depth");
    RVG_TRY(NEW(plan->kernels.arena, s, 1));
    s->layout = sparse_layout_of(matrix_columns(&plan->desc->args[MATMUL_SOURCE].memory),
                                 matrix_columns(result));
    s->rows = memory_elements(result) / s->layout.columns;
    RVG_TRY(plan_kernels(plan, s));
    plan->state = s;
    plan_reserve(plan, SPARSE_BLOCK * s->line_bytes);
    s->sums_at =
        plan_reserve(plan, min_of(s->layout.panels * SPARSE_PANEL, SPARSE_CHUNK) * s->line_bytes);
    plan->alignment[result->rank - 2] = s->lanes;
    plan->alignment[result->rank - 1] = SPARSE_PANEL;
    plan->followed_axes = matrix_axes(result);
    plan->items[0] = divide_up(s->rows, s->lanes) * s->layout.panels;
    plan->grain[0] = min_of(s->layout.panels, SPARSE_CHUNK / SPARSE_PANEL);
    plan->flops = 2 * (double)s->rows * (double)plan->desc->args[MATMUL_WEIGHTS].memory.dims[0];
    return RVG_OK;
}

/* Some rows and depths of the source, which lie transposed in the scratch. */
struct block {
    struct tile tile;
    struct sparse_args args;
    bool is_finite;
    int16_t nonfinite[SPARSE_MOST_LANES]; /* by row: its infinities, or INT16_MAX with a NaN */
};

static void transpose_block(const struct job *job, struct block *block)
{
    const struct sparse *s = job->state;
    float totals[SPARSE_MOST_LANES] = {0};
    struct short_stream_args stream;

    stream.taps = 0;
    stream.ports[PORT_LINES] = (struct port_binding){{job->scratch}, sizeof(float), s->line_bytes};
    stream.ports[PORT_TOTALS] = (struct port_binding){{totals}, sizeof(float)};
    chain_run_short(&s->source, &s->transpose, job->args, &block->tile, &stream);
    block->is_finite = true;
    for (int64_t row = 0; row < block->tile.rows; row++) {
        int64_t count = 0;

        for (int64_t k = 0; !isfinite(totals[row]) && k < block->tile.columns && count < INT16_MAX;
             k++) {
            float element = block->args.source[k * s->lanes + row];

            count = isnan(element) ? INT16_MAX : count + !isfinite(element);
        }
        block->nonfinite[row] = (int16_t)count;
        block->is_finite &= !count;
    }
}

/* In the dense product, a zero weight makes a NaN of an infinity. So a sum is NaN unless its column
 * has a weight for each of the row's infinities. */
static void spread_nonfinite(const struct sparse *s, const struct block *block, int64_t row)
{
    const struct sparse_args *args = &block->args;
    int16_t met[SPARSE_PANEL] = {0};

    for (const struct sparse_group *group = args->groups, *next;
         block->nonfinite[row] < INT16_MAX && (next = sparse_group_after(group, args->end));
         group = next)
        for (const struct sparse_step *step = group->steps; step != (const void *)next; step++)
            for (int i = 0; i < SPARSE_GROUP; i++)
                if (!isfinite(args->source[step->lines[i] * s->lanes + row]) && step->weights[i])
                    met[group->columns[i] % SPARSE_PANEL]++;
    for (int column = 0; column < SPARSE_PANEL; column++)
        if (met[column] < block->nonfinite[row])
            args->sums[column * s->lanes + row] = NAN;
}

/* The table comes from a file, so its places are kept inside the weights. */
static void multiply_segment(const struct job *job, struct block *block, int64_t segment)
{
    const struct sparse *s = job->state;
    const uint32_t *words = (const uint32_t *)job->args[MATMUL_WEIGHTS];
    int64_t end = min_of(words[segment + 1],
                         job->desc->args[MATMUL_WEIGHTS].memory.dims[0] - SPARSE_OVERREAD_WORDS);
    int64_t vectors = divide_up(block->tile.rows, s->vector);

    block->args.groups = (const struct sparse_group *)(words + min_of(words[segment], end));
    block->args.end = words + end;
    if (words[segment] < end)
        kernel_call(&s->multiply[min_of(vectors, KERNEL_WIDTHS) - 1], &block->args);
    for (int64_t row = 0; !block->is_finite && row < block->tile.rows; row++)
        if (block->nonfinite[row])
            spread_nonfinite(s, block, row);
}

static void run_epilogue(const struct job *job, const struct tile *panel, const float *sums)
{
    const struct sparse *s = job->state;
    struct short_stream_args stream;

    stream.taps = 0;
    stream.ports[PORT_LINES] = (struct port_binding){{sums}, sizeof(float), s->line_bytes};
    chain_run_short(&s->post_ops, &s->epilogue, job->args, panel, &stream);
}

/* The tile has at most `lanes` rows and a chunk of columns. */
static void run_chunk(const struct job *job, struct tile tile)
{
    const struct sparse *s = job->state;
    const struct sparse_layout *layout = &s->layout;
    struct block block = {tile, {.source = (const float *)job->scratch, .rows = tile.rows}};

    for (int64_t index = 0; index < layout->blocks; index++) {
        struct tile panel = tile;

        block.tile.column = index * layout->block_depth;
        block.tile.columns = min_of(layout->block_depth, layout->depth - block.tile.column);
        block.args.adds = index > 0;
        transpose_block(job, &block);
        for (int64_t done = 0; done < tile.columns; done += SPARSE_PANEL) {
            panel.column = tile.column + done;
            panel.columns = min_of(tile.columns - done, SPARSE_PANEL);
            block.args.sums = (float *)(job->scratch + s->sums_at + done * s->line_bytes);
            multiply_segment(job, &block, index * layout->panels + panel.column / SPARSE_PANEL);
            if (index == layout->blocks - 1)
                run_epilogue(job, &panel, block.args.sums);
        }
    }
}

static void run_tile(const struct job *job, struct tile tile)
{
    const struct sparse *s = job->state;

    for (int64_t column = 0; column < tile.columns; column += SPARSE_CHUNK)
        for (int64_t row = 0; row < tile.rows; row += s->lanes)
            run_chunk(job, (struct tile){tile.row + row, tile.column + column,
                                         min_of(tile.rows - row, s->lanes),
                                         min_of(tile.columns - column, SPARSE_CHUNK)});
}

static void run(const struct job *job)
{
    const struct sparse *s = job->state;

    for (int64_t item = job->first, count; item < job->end; item += count) {
        int64_t row = item / s->layout.panels * s->lanes, panel = item % s->layout.panels;
        int64_t column = panel * SPARSE_PANEL;

        count = min_of(s->layout.panels - panel, job->end - item);
        run_tile(job, (struct tile){row, column, min_of(s->rows - row, s->lanes),
                                    min_of(count * SPARSE_PANEL, s->layout.columns - column)});
    }
}

static void run_region(const struct job *job, const struct region *region)
{
    run_matrix_region(job, region, run_tile);
}

static const struct implementation by_lines = {"sparse", prepare, run, run_region};

const struct primitive_class sparse_matmul_class = {
    SPARSE_MATMUL_SLOTS, validate, (const struct implementation *const[]){&by_lines, NULL}};
