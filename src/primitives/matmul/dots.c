#include "primitives/matmul/dots.h"

#include <string.h>

#include "base/dtype.h"
#include "cpu/dot_products.h"
#include "primitives/gemm/epilogue.h"
#include "primitives/matmul/batches.h"

enum { MOST_VECTORS = GEMM_MAX_ROWS, BLOCK = 128 };

/* The terms are spread over four lanes or more. */
enum { SPAN = 4 * SUM_SPAN };

/* An item is one line of the matrix, by each of the vectors. */
struct dots {
    struct batches batches;
    bool vectors_are_rows; /* else they are the weights' columns */
    int64_t lines, vectors, depth;
    int64_t line_stride, vector_stride;
    struct kernel multiply;
    struct carrier carrier;
    int64_t carrier_at;
    struct epilogue epilogue;
};

/* In cycles for each line. A tile must broadcast each of its elements, or else transpose it. */
static bool beats_tiles(const struct target *target, const struct dots *dots)
{
    enum { PER_VECTOR = 5, TO_FOLD = 50, TO_BROADCAST = 2, TO_TRANSPOSE = 4 };
    int64_t vectors = divide_up(dots->depth, gemm_geometry(target, GEMM_F32).vector);

    return dots->vectors <= MOST_VECTORS &&
           dots->vectors * (vectors * PER_VECTOR + TO_FOLD) <
               dots->depth * (dots->vectors_are_rows ? TO_TRANSPOSE : TO_BROADCAST);
}

static rvg_status choose_sides(const struct plan *plan, struct dots *dots)
{
    const struct arg *source = &plan->desc->args[MATMUL_SOURCE],
                     *weights = &plan->desc->args[MATMUL_WEIGHTS];
    const struct memory_desc *b = &weights->memory;
    int64_t rows = dots->batches.rows, columns = matrix_columns(b);
    int64_t strides[] = {dots->batches.left.row, matrix_strides(b).column};

    if (!dtype_is_float(source->memory.dtype) || !dtype_is_float(b->dtype))
        return DECLINE("it multiplies only floats");
    if (!memory_is_contiguous(&source->memory, b->rank - 1) ||
        !memory_is_contiguous(b, b->rank - 2))
        return DECLINE("an operand is not contiguous along the depth");
    dots->vectors_are_rows = rows < columns && !(weights->flags & ARG_CONSTANT);
    dots->lines = dots->vectors_are_rows ? columns : rows;
    dots->vectors = dots->vectors_are_rows ? rows : columns;
    dots->line_stride = strides[dots->vectors_are_rows];
    dots->vector_stride = strides[!dots->vectors_are_rows];
    dots->depth = matrix_rows(b);
    return beats_tiles(&plan->kernels.target, dots) ? RVG_OK : DECLINE("register tiles are faster");
}

static rvg_status create_kernel(struct plan *plan, struct dots *dots)
{
    const struct arg *args = plan->desc->args;
    struct dot_products_desc desc = {
        args[dots->vectors_are_rows ? MATMUL_WEIGHTS : MATMUL_SOURCE].memory.dtype,
        args[dots->vectors_are_rows ? MATMUL_SOURCE : MATMUL_WEIGHTS].memory.dtype, dots->depth};

    return dot_products_create(&plan->kernels, desc, &dots->multiply);
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *c = primitive_destination(desc);
    struct dots sides = {batches_of(desc, MATMUL_WEIGHTS + 1)}, *dots;

    RVG_TRY(choose_sides(plan, &sides));
    RVG_TRY(ALLOCATED(dots = arena_copy(plan->kernels.arena, &sides, 1, sizeof sides)));
    RVG_TRY(create_kernel(plan, dots));
    plan->state = dots;
    plan->followed_axes = matrix_axes(c);
    plan->items[0] = dots->batches.count * dots->lines;
    if (dots->depth > SPAN)
        RVG_TRY(carrier_create(&plan->kernels, BLOCK * dots->vectors, &dots->carrier));
    plan_reserve(plan, BLOCK * dots->vectors * F32_BYTES);
    dots->carrier_at = plan_reserve(plan, dots->carrier.scratch_bytes);
    plan->flops = 2 * (double)memory_elements(c) * (double)dots->depth;
    return epilogue_plan(&plan->kernels,
                         &(struct epilogue_desc){chain_of_post_ops(desc, view_row_major(c->rank)),
                                                 MATMUL_BIAS, .buffers = true},
                         &dots->epilogue);
}

/* The tile lies in one matrix, and has at most a block of lines. */
static void multiply_block(const struct job *job, struct tile tile)
{
    const struct dots *dots = job->state;
    bool by_rows = dots->vectors_are_rows;
    int slots[] = {by_rows ? MATMUL_WEIGHTS : MATMUL_SOURCE,
                   by_rows ? MATMUL_SOURCE : MATMUL_WEIGHTS};
    int64_t batch = tile.row / dots->batches.rows, row = tile.row % dots->batches.rows;
    int64_t line = by_rows ? tile.column : row, lines = by_rows ? tile.columns : tile.rows;
    int64_t vectors = by_rows ? tile.rows : tile.columns;
    const char *matrix = job->args[slots[0]] + batch_offset(&dots->batches, slots[0], batch);
    const char *vector = job->args[slots[1]] + batch_offset(&dots->batches, slots[1], batch) +
                         (by_rows ? row : tile.column) * dots->vector_stride;

    int64_t stride = tile.columns * F32_BYTES, depth = job_depth(job);
    struct long_sums sums = {&dots->carrier, job->scratch + dots->carrier_at, job->scratch,
                             lines * vectors};
    struct short_stream_args stream;

    memset(job->scratch, 0, tile.rows * stride);
    long_sums_begin(&sums);
    stream.rows = lines;
    stream.taps = 0;
    for (int64_t k = 0; k < depth; k += SPAN) {
        if (k > 0) {
            long_sums_carry(&sums);
            matrix += SPAN * dtype_bytes(job->desc->args[slots[0]].memory.dtype);
            vector += SPAN * dtype_bytes(job->desc->args[slots[1]].memory.dtype);
        }
        stream.columns = min_of(SPAN, depth - k);
        stream.ports[DOTS_MATRIX] =
            (struct port_binding){{matrix + line * dots->line_stride}, dots->line_stride};
        for (int64_t i = 0; i < vectors; i++) {
            stream.ports[DOTS_VECTOR] = (struct port_binding){{vector + i * dots->vector_stride}};
            stream.ports[DOTS_SUMS] = (struct port_binding){
                {job->scratch + i * (by_rows ? stride : F32_BYTES)}, by_rows ? F32_BYTES : stride};
            kernel_call(&dots->multiply, &stream);
        }
    }
    long_sums_end(&sums);
    epilogue_run_stream(&dots->epilogue, &(struct epilogue_call){job->args, tile}, job->scratch,
                        stride);
}

/* Several vectors share a block of lines that stays in the cache. */
static void run_tile(const struct job *job, struct tile tile)
{
    enum { SHARED_ELEMENTS = 4096 };
    const struct dots *dots = job->state;
    int64_t most =
        dots->vectors > 1 ? min_of(divide_up(SHARED_ELEMENTS, dots->depth), BLOCK) : BLOCK;
    int64_t row_end = tile.row + tile.rows, column_end = tile.column + tile.columns;
    struct tile part;

    for (part.row = tile.row; part.row < row_end; part.row += part.rows) {
        part.rows = min_of(rows_in_matrix(&dots->batches, part.row, row_end),
                           dots->vectors_are_rows ? dots->vectors : most);
        for (part.column = tile.column; part.column < column_end; part.column += part.columns) {
            part.columns =
                min_of(column_end - part.column, dots->vectors_are_rows ? most : dots->vectors);
            multiply_block(job, part);
        }
    }
}

static void run(const struct job *job)
{
    const struct dots *dots = job->state;

    for (int64_t item = job->first, lines; item < job->end; item += lines) {
        int64_t line = item % dots->lines, row = item / dots->lines * dots->batches.rows;

        lines = min_of(dots->lines - line, job->end - item);
        run_tile(job, dots->vectors_are_rows ? (struct tile){row, line, dots->vectors, lines}
                                             : (struct tile){row + line, 0, lines, dots->vectors});
    }
}

static void run_region(const struct job *job, const struct region *region)
{
    run_matrix_region(job, region, run_tile);
}

const struct implementation dots_matmul = {"dots", prepare, run, run_region};
