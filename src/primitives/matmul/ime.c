/* An 8-bit matmul by one constant matrix, on the target's matrix instructions. */
#include "primitives/matmul/ime.h"

#include "primitives/gemm/matrix_product.h"
#include "primitives/matmul/batches.h"

struct ime {
    struct matrix_product product;
    struct batches batches;
};

static bool is_one_matrix(const struct memory_desc *weights)
{
    for (int axis = 0; axis < weights->rank; axis++)
        if (axis < weights->rank - 2 ? weights->strides[axis] : weights->open[axis])
            return false;
    return true;
}

static rvg_status prepare(struct plan *plan)
{
    const struct memory_desc *b = &plan->desc->args[MATMUL_WEIGHTS].memory;
    struct batches batches = batches_of(plan->desc, MATMUL_WEIGHTS + 1);
    struct matrix_product_desc desc = {
        .weights = {b->dtype,
                    WEIGHTS_RANK,
                    {1, 1, 1, matrix_rows(b), matrix_columns(b)},
                    {0, 0, 0, b->strides[b->rank - 2], b->strides[b->rank - 1]}},
        view_row_major(b->rank),
        batches.count};
    struct ime *ime;

    if (memory_is_present(&plan->desc->args[MATMUL_WEIGHTS_SCALE].memory) || !is_one_matrix(b))
        return DECLINE("the weights have a scale, or are not one matrix");
    RVG_TRY(NEW(plan->kernels.arena, ime, 1));
    ime->batches = batches;
    matrix_product_describe_rows(&desc, batches.rows, batches.left);
    RVG_TRY(matrix_product_plan(plan, &desc, &ime->product));
    plan->state = ime;
    plan->alignment[b->rank - 1] = ime->product.grid.panel;
    plan->followed_axes = matrix_axes(primitive_destination(plan->desc));
    return RVG_OK;
}

static void run_tile(const struct job *job, struct tile tile)
{
    const struct ime *ime = job->state;

    for (int64_t end = tile.row + tile.rows; tile.row < end; tile.row += tile.rows) {
        int64_t offset = batch_offset(&ime->batches, MATMUL_SOURCE, tile.row / ime->batches.rows);

        tile.rows = rows_in_matrix(&ime->batches, tile.row, end);
        matrix_product_run(&ime->product, job, &ime->product.planes.window,
                           job->args[MATMUL_SOURCE] + offset, tile);
    }
}

static void run(const struct job *job)
{
    const struct ime *ime = job->state;

    for (int64_t item = job->first; item < job->end;)
        run_tile(job, grid_take(&ime->product.grid, &item, job->end));
}

static void run_region(const struct job *job, const struct region *region)
{
    run_matrix_region(job, region, run_tile);
}

const struct implementation ime_matmul = {"ime", prepare, run, run_region};
