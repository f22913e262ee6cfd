/* A few rows are each multiplied as the weights are decoded. For more, a block of weights is
 * expanded to f32 once, and an ordinary product reads that. */
#include "primitives/matmul/scaled.h"

#include "primitives/gemm/epilogue.h"
#include "primitives/gemm/grid.h"
#include "primitives/validate.h"

/* The rows for which decoding each time is cheaper than expanding. */
enum { MOST_SINGLE_ROWS = 2 };

enum { BUFFER_COLUMNS = 512 };

struct scaled {
    struct scaled_weights weights;
    struct batches batches;
    struct grid grid;
    bool expands;
    struct kernel decode;
    struct epilogue epilogue;
    struct product product; /* when expanding */
    int64_t span;           /* else: the chunks that one call of `decode` adds */
    struct carrier carrier;
    int64_t carrier_at;
};

/* Planning */

static struct scaled_slots slots_of(const struct primitive_desc *desc)
{
    return (struct scaled_slots){MATMUL_WEIGHTS, MATMUL_WEIGHTS_SCALE, MATMUL_WEIGHTS_ZERO,
                                 desc->params.matmul.weights_zero};
}

rvg_status validate_scaled_product(const struct primitive_desc *desc)
{
    REQUIRE(!memory_is_present(&desc->args[MATMUL_SOURCE_ZERO].memory),
            "a scale goes with a source that has no zero point");
    return validate_scaled_weights(desc, slots_of(desc));
}

rvg_status scaled_product_plan(struct plan *plan, struct scaled_weights *weights,
                               struct batches *batches)
{
    const struct memory_desc *result = primitive_destination(plan->desc);

    RVG_TRY(scaled_weights_plan(plan, slots_of(plan->desc), weights));
    RVG_TRY(require_f32_slots(plan->desc, MATMUL_SOURCE + 1));
    *batches = batches_of(plan->desc, MATMUL_SOURCE + 1);
    plan->alignment[result->rank - 1] = weights->panel;
    plan->flops = 2 * (double)memory_elements(result) * (double)weights->depth;
    return RVG_OK;
}

static rvg_status plan_single_rows(struct plan *plan, struct scaled *scaled)
{
    scaled->span = scaled->weights.chunks;
    if (is_long_sum(scaled->weights.depth)) {
        scaled->span = SUM_SPAN / scaled->weights.format.chunk;
        RVG_TRY(carrier_create(&plan->kernels, scaled->grid.panel, &scaled->carrier));
    }
    plan_reserve(plan, sizeof(float[BUFFER_COLUMNS]));
    scaled->carrier_at = plan_reserve(plan, scaled->carrier.scratch_bytes);
    return RVG_OK;
}

static rvg_status plan_multiplying(struct plan *plan, struct scaled *scaled)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *c = primitive_destination(desc);
    struct kernel_set *set = &plan->kernels;
    struct weight_only_desc decode = {scaled->expands ? WEIGHT_ONLY_EXPAND : WEIGHT_ONLY_MULTIPLY,
                                      scaled->weights.format};
    struct epilogue_desc epilogue = {chain_of_post_ops(desc, view_row_major(c->rank)), MATMUL_BIAS,
                                     scaled->batches.rows, .depth = scaled->weights.depth,
                                     .buffers = !scaled->expands};

    RVG_TRY(weight_only_create(set, &decode, &scaled->decode));
    RVG_TRY(epilogue_plan(set, &epilogue, &scaled->epilogue));
    if (!scaled->expands)
        return plan_single_rows(plan, scaled);
    RVG_TRY(product_plan(set,
                         &(struct product_desc){scaled->batches.rows, scaled->weights.depth,
                                                matrix_columns(c), scaled->batches.left,
                                                .epilogue = scaled->epilogue.in_registers,
                                                .has_stream_epilogue = scaled->epilogue.has_stream,
                                                .b_made_in = decode.format.chunk},
                         &scaled->product));
    plan->thread_bytes = epilogue_scratch_bytes(&scaled->epilogue, &scaled->product);
    return RVG_OK;
}

static rvg_status prepare(struct plan *plan)
{
    struct scaled *scaled;

    RVG_TRY(NEW(plan->kernels.arena, scaled, 1));
    RVG_TRY(scaled_product_plan(plan, &scaled->weights, &scaled->batches));
    scaled->grid =
        (struct grid){scaled->batches.count, scaled->batches.rows, 1,
                      matrix_columns(primitive_destination(plan->desc)), scaled->weights.panel};
    scaled->expands =
        scaled->batches.left.column != F32_BYTES || scaled->batches.rows > MOST_SINGLE_ROWS;
    plan->state = scaled;
    plan->items[0] = grid_items(&scaled->grid);
    plan->grain[0] = grid_grain(&scaled->grid);
    return plan_multiplying(plan, scaled);
}

/* Running */

static void expand(const void *context, struct tile part, char *packed)
{
    const struct job *job = context;
    const struct scaled *scaled = job->state;
    const struct panels *panels = &scaled->product.panels;
    int64_t chunk = scaled->weights.format.chunk;

    for (int64_t n = part.column; n < part.column + part.columns; n += scaled->grid.panel) {
        struct weight_only_args args = {
            scaled_weights_at(&scaled->weights, job->args, n, part.row / chunk, part.rows / chunk),
            min_of(scaled->grid.panel, scaled->grid.columns - n),
            .out_stride = panels_row_bytes(panels, n)};

        args.out = (float *)packed;
        kernel_call(&scaled->decode, &args);
        packed += panels->depth * args.out_stride;
    }
}

/* `args` has the row and the place for its sums. */
static void multiply_panel(const struct job *job, int64_t column, struct weight_only_args args)
{
    const struct scaled *scaled = job->state;
    const struct scaled_weights *weights = &scaled->weights;
    struct long_sums sums = {&scaled->carrier, job->scratch + scaled->carrier_at, args.out,
                             min_of(scaled->grid.panel, scaled->grid.columns - column)};

    args.columns = sums.count;
    long_sums_begin(&sums);
    for (int64_t chunk = 0; chunk < weights->chunks; chunk += scaled->span) {
        if (chunk > 0)
            long_sums_carry(&sums);
        args.weights = scaled_weights_at(weights, job->args, column, chunk,
                                         min_of(scaled->span, weights->chunks - chunk));
        kernel_call(&scaled->decode, &args);
        args.a += args.weights.chunks * weights->format.chunk;
    }
    long_sums_end(&sums);
}

static void multiply_row(const struct job *job, const struct epilogue_call *where, const char *a)
{
    const struct scaled *scaled = job->state;
    struct weight_only_args args = {.a = (const float *)a};

    for (int64_t done = 0; done < where->tile.columns; done += BUFFER_COLUMNS) {
        struct epilogue_call part = epilogue_part(
            where, (struct tile){0, done, 1, min_of(BUFFER_COLUMNS, where->tile.columns - done)});

        for (int64_t n = 0; n < part.tile.columns; n += scaled->grid.panel) {
            args.out = (float *)job->scratch + n;
            multiply_panel(job, part.tile.column + n, args);
        }
        epilogue_run_stream(&scaled->epilogue, &part, job->scratch, 0);
    }
}

static void multiply_rows(const struct job *job, const struct epilogue_call *where, const char *a)
{
    const struct scaled *scaled = job->state;

    if (scaled->expands) {
        epilogue_multiply(&scaled->epilogue, where, &scaled->product,
                          &(struct product_call){.column = where->tile.column,
                                                 .a = a,
                                                 .b = (const char *)job,
                                                 .make_b = expand,
                                                 .scratch = job->scratch});
        return;
    }
    for (int64_t i = 0; i < where->tile.rows; i++) {
        struct epilogue_call row =
            epilogue_part(where, (struct tile){i, 0, 1, where->tile.columns});

        multiply_row(job, &row, a + i * scaled->batches.left.row);
    }
}

static void run_tile(const struct job *job, struct tile tile)
{
    const struct batches *batches = &((const struct scaled *)job->state)->batches;

    for (int64_t end = tile.row + tile.rows; tile.row < end; tile.row += tile.rows) {
        tile.rows = rows_in_matrix(batches, tile.row, end);
        multiply_rows(job, &(struct epilogue_call){job->args, tile},
                      job->args[MATMUL_SOURCE] + source_row_offset(batches, tile.row));
    }
}

static void run(const struct job *job)
{
    const struct scaled *scaled = job->state;

    for (int64_t item = job->first; item < job->end;)
        run_tile(job, grid_take(&scaled->grid, &item, job->end));
}

static void run_region(const struct job *job, const struct region *region)
{
    run_matrix_region(job, region, run_tile);
}

const struct implementation scaled_matmul = {"scaled", prepare, run, run_region};
