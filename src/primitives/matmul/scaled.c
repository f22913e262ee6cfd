/* A few rows are each multiplied as the weights are decoded. For more, a block of weights is
 * expanded to f32 once, and an ordinary product reads that. */
#include "primitives/matmul/scaled.h"

#include "cpu/elementary.h"
#include "primitives/gemm/epilogue.h"
#include "primitives/gemm/grid.h"
#include "primitives/matmul/batches.h"

/* The rows for which decoding each time is cheaper than expanding. */
enum { MOST_FLOAT_ROWS = 2, MOST_ROUNDED_ROWS = 5, BUFFER_COLUMNS = 512 };

enum { PORT_SOURCE, PORT_PEAKS, PORT_SUMS, PORT_INTEGERS };

struct scaled {
    struct batches batches;
    struct grid grid;
    int64_t depth, chunks;
    struct weight_only_desc weights;
    struct kernel decode, find_peaks, round;
    struct epilogue epilogue;
    struct product product; /* when expanding */
    int64_t span;           /* else: the steps that one call of `decode` adds */
    struct carrier carrier;
    int64_t carrier_at;
};

/* The scratch of a single row. */
struct row_scratch {
    float sums[BUFFER_COLUMNS];
    float rounded[]; /* the peak of each chunk, then their sums, and then the integers */
};

/* Planning */

/* The longest whole number of words that divides a group; 0 if none does. */
static int64_t choose_chunk(int64_t group, int bits)
{
    int64_t chunk = MAX_CHUNK;

    while (chunk > 0 && group % chunk != 0)
        chunk -= WEIGHT_WORD_BITS / bits;
    return chunk;
}

/* Sixteen bits for each chunk keep a sum's error within what f16 would give it. */
static enum weight_only_task choose_task(const struct plan *plan, const struct batches *batches)
{
    rvg_fpmath fpmath = plan->desc->attributes.fpmath;
    bool may_round = (fpmath == RVG_FPMATH_F16 || fpmath == RVG_FPMATH_ANY) &&
                     target_has_rvv(&plan->kernels.target);

    if (batches->left.column != F32_BYTES ||
        batches->rows > (may_round ? MOST_ROUNDED_ROWS : MOST_FLOAT_ROWS))
        return WEIGHT_ONLY_EXPAND;
    return may_round ? WEIGHT_ONLY_MULTIPLY_16 : WEIGHT_ONLY_MULTIPLY;
}

/* Its rows are the chunks of one row of the source. */
static struct expr begin_rounding(struct kernel_set *set)
{
    struct expr e = {.arena = set->arena};

    expr_port(&e, (struct port){RVG_F32});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST});
    expr_port(&e, (struct port){RVG_F32});
    return e;
}

static rvg_status plan_rounding(struct kernel_set *set, struct scaled *scaled)
{
    struct expr e = begin_rounding(set);
    struct stream_desc stream = {"find_peaks", &e, ALONG_ROWS, scaled->chunks,
                                 scaled->weights.chunk};

    expr_fold_into(&e, EXPR_MAX, PORT_PEAKS,
                   expr_unary(&e, EXPR_ABS, expr_load(&e, PORT_SOURCE, 0)));
    RVG_TRY(stream_create(set, &stream, &scaled->find_peaks));
    e = begin_rounding(set);
    expr_id factor =
        expr_binary(&e, EXPR_DIV, expr_float(&e, PEAK_INTEGER), expr_load(&e, PORT_PEAKS, 0));
    expr_id shifter = expr_float(&e, INTEGER_SHIFTER); /* leaves the integer in the low bits */
    expr_id shifted = expr_fma(&e, expr_load(&e, PORT_SOURCE, 0), factor, shifter);

    expr_store(&e, PORT_INTEGERS, 0, shifted);
    expr_fold_into(&e, EXPR_ADD, PORT_SUMS, expr_sub(&e, shifted, shifter));
    stream.name = "round_to_integers";
    return stream_create(set, &stream, &scaled->round);
}

static rvg_status plan_single_rows(struct plan *plan, struct scaled *scaled)
{
    scaled->span = scaled->depth;
    if (is_long_sum(scaled->depth)) {
        scaled->span = SUM_SPAN - SUM_SPAN % scaled->weights.chunk;
        RVG_TRY(carrier_create(&plan->kernels, scaled->grid.panel, &scaled->carrier));
    }
    plan_reserve(plan,
                 sizeof(struct row_scratch) + (2 * scaled->chunks + scaled->depth) * F32_BYTES);
    scaled->carrier_at = plan_reserve(plan, scaled->carrier.scratch_bytes);
    return scaled->weights.task == WEIGHT_ONLY_MULTIPLY_16 ? plan_rounding(&plan->kernels, scaled)
                                                           : RVG_OK;
}

static rvg_status plan_multiplying(struct plan *plan, struct scaled *scaled)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *c = primitive_destination(desc);
    struct kernel_set *set = &plan->kernels;
    enum weight_only_task task = scaled->weights.task;
    struct epilogue_desc epilogue = {chain_of_post_ops(desc, view_row_major(c->rank)), MATMUL_BIAS,
                                     scaled->batches.rows, .depth = scaled->depth,
                                     .buffers = task != WEIGHT_ONLY_EXPAND};

    RVG_TRY(weight_only_create(set, &scaled->weights, &scaled->decode));
    RVG_TRY(epilogue_plan(set, &epilogue, &scaled->epilogue));
    if (task != WEIGHT_ONLY_EXPAND)
        return plan_single_rows(plan, scaled);
    RVG_TRY(product_plan(set,
                         &(struct product_desc){scaled->batches.rows, scaled->depth,
                                                matrix_columns(c), scaled->batches.left,
                                                .epilogue = scaled->epilogue.in_registers,
                                                .has_stream_epilogue = scaled->epilogue.has_stream,
                                                .b_made_in = scaled->weights.chunk},
                         &scaled->product));
    plan->thread_bytes = epilogue_scratch_bytes(&scaled->epilogue, &scaled->product);
    return RVG_OK;
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *weights = &desc->args[MATMUL_WEIGHTS].memory;
    const struct memory_desc *scale = &desc->args[MATMUL_WEIGHTS_SCALE].memory;
    int bits = rvg_dtype_bits(weights->dtype);
    struct scaled *scaled;

    if (!memory_is_present(scale))
        return DECLINE("the weights have no scale");
    RVG_TRY(require_f32_slots(desc, MATMUL_SOURCE + 1));
    int64_t depth = matrix_rows(weights),
            chunk = depth ? choose_chunk(depth / matrix_rows(scale), bits) : 0;

    if (chunk == 0)
        return DECLINE("a group is not a whole number of 16-bit words");
    RVG_TRY(pack_scaled_weights(plan, chunk));
    RVG_TRY(NEW(plan->kernels.arena, scaled, 1));
    scaled->batches = batches_of(desc, MATMUL_SOURCE + 1);
    scaled->grid =
        (struct grid){scaled->batches.count, scaled->batches.rows, 1, matrix_columns(weights),
                      gemm_geometry(&plan->kernels.target, GEMM_F32).panel};
    scaled->depth = depth;
    scaled->chunks = depth / chunk;
    scaled->weights = (struct weight_only_desc){
        choose_task(plan, &scaled->batches), bits,
        weights->dtype == RVG_S8 || weights->dtype == RVG_S4,
        memory_is_present(&desc->args[MATMUL_WEIGHTS_ZERO].memory), chunk};
    plan->state = scaled;
    plan->alignment[weights->rank - 1] = scaled->grid.panel;
    plan->items[0] = grid_items(&scaled->grid);
    plan->grain[0] = grid_grain(&scaled->grid);
    plan->flops = 2 * (double)memory_elements(primitive_destination(desc)) * (double)depth;
    return plan_multiplying(plan, scaled);
}

/* Running */

/* Points `args` at a part of one panel. */
static void locate(const struct job *job, struct tile part, struct weight_only_args *args)
{
    const struct scaled *scaled = job->state;
    int64_t panel = scaled->grid.panel, chunk = scaled->weights.chunk;
    int64_t first = part.column * scaled->depth + part.row * panel;

    args->chunks = part.rows / chunk;
    args->columns = min_of(panel, scaled->grid.columns - part.column);
    args->words = (const uint16_t *)job->args[MATMUL_WEIGHTS] +
                  first * scaled->weights.bits / WEIGHT_WORD_BITS;
    args->scales = (const float *)job->args[MATMUL_WEIGHTS_SCALE] + first / chunk;
    if (scaled->weights.has_zeros)
        args->zeros = (const int16_t *)job->args[MATMUL_WEIGHTS_ZERO] + first / chunk;
}

static void expand(const void *context, struct tile part, char *packed)
{
    const struct job *job = context;
    const struct scaled *scaled = job->state;
    const struct panels *panels = &scaled->product.panels;
    struct weight_only_args args = {0};

    for (int64_t end = part.column + part.columns; part.column < end;
         part.column += scaled->grid.panel) {
        locate(job, part, &args);
        args.out = (float *)packed;
        args.out_stride = panels_row_bytes(panels, part.column);
        kernel_call(&scaled->decode, &args);
        packed += panels->depth * args.out_stride;
    }
}

static void round_row(const struct scaled *scaled, float *rounded, struct weight_only_args *args)
{
    const float least_peak = 0x1p-112f; /* whose reciprocal, times PEAK_INTEGER, is finite */
    int64_t chunks = scaled->chunks, chunk_bytes = scaled->weights.chunk * F32_BYTES;
    struct stream_args stream;

    for (int64_t i = 0; i < chunks; i++) {
        rounded[i] = least_peak;
        rounded[chunks + i] = 0;
    }
    stream.rows = chunks;
    stream.columns = scaled->weights.chunk;
    stream.taps = 0;
    stream.ports[PORT_SOURCE] = (struct port_binding){{args->a}, chunk_bytes};
    stream.ports[PORT_PEAKS] = (struct port_binding){{args->a_peaks = rounded}, F32_BYTES};
    stream.ports[PORT_SUMS] = (struct port_binding){{args->a_sums = rounded + chunks}, F32_BYTES};
    stream.ports[PORT_INTEGERS] =
        (struct port_binding){{args->a = rounded + 2 * chunks}, chunk_bytes};
    kernel_call(&scaled->find_peaks, &stream);
    kernel_call(&scaled->round, &stream);
}

/* `args` has the row and the place for its sums. */
static void multiply_panel(const struct job *job, int64_t column, struct weight_only_args args)
{
    const struct scaled *scaled = job->state;
    struct long_sums sums = {&scaled->carrier, job->scratch + scaled->carrier_at, args.out,
                             min_of(scaled->grid.panel, scaled->grid.columns - column)};

    long_sums_begin(&sums);
    for (int64_t k = 0; k < scaled->depth; k += scaled->span) {
        if (k > 0)
            long_sums_carry(&sums);
        locate(job, (struct tile){k, column, min_of(scaled->span, scaled->depth - k)}, &args);
        kernel_call(&scaled->decode, &args);
        args.a = (const float *)args.a + args.chunks * scaled->weights.chunk;
        if (scaled->weights.task == WEIGHT_ONLY_MULTIPLY_16) {
            args.a_peaks += args.chunks;
            args.a_sums += args.chunks;
        }
    }
    long_sums_end(&sums);
}

static void multiply_row(const struct job *job, const struct epilogue_call *where, const char *a)
{
    const struct scaled *scaled = job->state;
    struct row_scratch *scratch = (struct row_scratch *)job->scratch;
    struct weight_only_args args = {.a = a};

    if (scaled->weights.task == WEIGHT_ONLY_MULTIPLY_16)
        round_row(scaled, scratch->rounded, &args);
    for (int64_t done = 0; done < where->tile.columns; done += BUFFER_COLUMNS) {
        struct epilogue_call part = epilogue_part(
            where, (struct tile){0, done, 1, min_of(BUFFER_COLUMNS, where->tile.columns - done)});

        for (int64_t n = 0; n < part.tile.columns; n += scaled->grid.panel) {
            args.out = scratch->sums + n;
            multiply_panel(job, part.tile.column + n, args);
        }
        epilogue_run_stream(&scaled->epilogue, &part, (const char *)scratch->sums, 0);
    }
}

static void multiply_rows(const struct job *job, const struct epilogue_call *where, const char *a)
{
    const struct scaled *scaled = job->state;

    if (scaled->weights.task == WEIGHT_ONLY_EXPAND) {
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
                      job->args[MATMUL_SOURCE] + tile.row % batches->rows * batches->left.row +
                          batch_offset(batches, MATMUL_SOURCE, tile.row / batches->rows));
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
