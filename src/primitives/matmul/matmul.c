/* Matmul and inner product: batches of products, with one epilogue. */
#include "primitives/gemm/epilogue.h"
#include "primitives/gemm/grid.h"
#include "primitives/matmul/batches.h"
#include "primitives/matmul/dots.h"
#include "primitives/matmul/ime.h"
#include "primitives/matmul/scaled.h"
#include "primitives/validate.h"

struct matmul {
    struct batches batches;
    struct grid grid;
    struct epilogue epilogue;
    struct product product;
    struct panel_packer packer; /* of reused weights; else it has no panels */
};

static rvg_status validate_matmul(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *bias = &desc->args[MATMUL_BIAS].memory;
    const struct memory_desc *c = primitive_destination(desc);
    struct memory_desc product;

    (void)inner_dims;
    RVG_TRY(validate_product(&desc->args[MATMUL_SOURCE].memory, &desc->args[MATMUL_WEIGHTS].memory,
                             &product));
    REQUIRE(memory_same_dims(&product, c), "the result does not have the product's dims");
    REQUIRE(!memory_is_present(bias) || memory_same_dims(bias, c),
            "the bias does not have the result's dims");
    if (memory_is_present(&desc->args[MATMUL_WEIGHTS_SCALE].memory))
        return validate_scaled_product(desc);
    return validate_operand_types(desc, MATMUL_SOURCE_ZERO, memory_dim(c, c->rank - 1));
}

static rvg_status validate_inner_product(const struct primitive_desc *desc,
                                         struct memory_desc *inner_dims)
{
    REQUIRE(primitive_destination(desc)->rank == 2, "the result does not have rank 2");
    REQUIRE(desc->args[MATMUL_WEIGHTS].flags & ARG_CONSTANT, "the weights are not constant");
    return validate_matmul(desc, inner_dims);
}

/* Weights that region after region reads are packed for the first of them, unless they already lie
 * as one panel does. */
static rvg_status plan_reuse(struct plan *plan, struct matmul *matmul, struct product_desc *product)
{
    struct panels panels = product_panels(&plan->kernels.target, product);
    int64_t bytes = panels.geometry.element_bytes, row_bytes = product->columns * bytes;

    if (product->b.column == bytes && product->b.row == row_bytes &&
        row_bytes == panels_row_bytes(&panels, 0) && !product->has_open_columns)
        return RVG_OK;
    product->b_is_packed = true;
    plan->shared_bytes = panels_bytes(&panels);
    return panel_packer_create(&plan->kernels, &panels, product->b, &matmul->packer);
}

/* Only such weights can be packed beforehand. */
static bool is_whole_constant(const struct arg *weights)
{
    const struct memory_desc *memory = &weights->memory;

    for (int axis = 0; axis < memory->rank; axis++)
        if (memory->open[axis] && (memory->strides[axis] || axis >= memory->rank - 2))
            return false;
    return weights->flags & ARG_CONSTANT;
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *b = &desc->args[MATMUL_WEIGHTS].memory;
    const struct memory_desc *c = primitive_destination(desc);
    struct batches batches = batches_of(desc, MATMUL_WEIGHTS + 1);
    struct product_desc product = {batches.rows,
                                   matrix_rows(b),
                                   matrix_columns(b),
                                   batches.left,
                                   matrix_strides(b),
                                   .has_open_depth = b->open[b->rank - 2],
                                   .has_open_columns = b->open[b->rank - 1]};
    struct matmul *matmul;

    if (memory_is_present(&desc->args[MATMUL_WEIGHTS_SCALE].memory))
        return DECLINE("the weights have a scale");
    RVG_TRY(choose_operand_types(&plan->kernels.target, desc, MATMUL_SOURCE_ZERO, &product.types));
    RVG_TRY(NEW(plan->kernels.arena, matmul, 1));
    matmul->batches = batches;
    product.b_is_packed = is_whole_constant(&desc->args[MATMUL_WEIGHTS]) && product.depth > 0;
    if (product.b_is_packed)
        RVG_TRY(batches_pack(plan, &matmul->batches, MATMUL_WEIGHTS, &product.types));
    else if (desc->args[MATMUL_WEIGHTS].flags & ARG_REUSED && product.depth > 0)
        RVG_TRY(plan_reuse(plan, matmul, &product));

    struct epilogue_desc epilogue = {chain_of_post_ops(desc, view_row_major(c->rank)), MATMUL_BIAS,
                                     product.rows, product.types.unit, product.depth};

    RVG_TRY(epilogue_plan(&plan->kernels, &epilogue, &matmul->epilogue));
    epilogue_describe(&matmul->epilogue, &product);
    RVG_TRY(product_plan(&plan->kernels, &product, &matmul->product));
    matmul->grid = (struct grid){batches.count, product.rows, 1, product.columns,
                                 matmul->product.panels.geometry.panel};
    plan->state = matmul;
    plan->alignment[c->rank - 1] = matmul->grid.panel;
    plan->followed_axes = matrix_axes(c);
    plan->items[0] = grid_items(&matmul->grid);
    plan->grain[0] = grid_grain(&matmul->grid);
    plan->thread_bytes = epilogue_scratch_bytes(&matmul->epilogue, &matmul->product);
    plan->flops = 2 * (double)memory_elements(c) * (double)product.depth;
    return RVG_OK;
}

static const char *weights_of(const struct job *job, int64_t batch)
{
    const struct matmul *matmul = job->state;
    const struct panels *panels = &matmul->packer.panels;
    int64_t offset = batch_offset(&matmul->batches, MATMUL_WEIGHTS, batch);
    int64_t name = 2 * offset + 1; /* never 0 */

    if (!panels->depth)
        return job->args[MATMUL_WEIGHTS] + offset;
    if (*job->shared_holds != name && job_depth(job) > 0) {
        int64_t columns = job_dim(job, MATMUL_WEIGHTS, primitive_destination(job->desc)->rank - 1);

        panel_packer_run(&matmul->packer, job->args[MATMUL_WEIGHTS] + offset, job->shared,
                         (struct tile){0, 0, job_depth(job), columns});
    }
    *job->shared_holds = name;
    return job->shared;
}

static void run_tile(const struct job *job, struct tile tile)
{
    const struct matmul *matmul = job->state;
    const struct batches *batches = &matmul->batches;

    for (int64_t end = tile.row + tile.rows; tile.row < end; tile.row += tile.rows) {
        int64_t batch = tile.row / batches->rows;
        struct product_call call = {
            .column = tile.column,
            .depth = matmul->product.desc.has_open_depth ? job_depth(job) : 0,
            .a = job->args[MATMUL_SOURCE] + batch_offset(batches, MATMUL_SOURCE, batch) +
                 tile.row % batches->rows * batches->left.row,
            .b = weights_of(job, batch),
            .a_zero = job->args[MATMUL_SOURCE_ZERO],
            .b_zero = job->args[MATMUL_WEIGHTS_ZERO],
            .scratch = job->scratch};

        tile.rows = rows_in_matrix(batches, tile.row, end);
        epilogue_multiply(&matmul->epilogue, &(struct epilogue_call){job->args, tile},
                          &matmul->product, &call);
    }
}

static void run(const struct job *job)
{
    const struct matmul *matmul = job->state;

    for (int64_t item = job->first; item < job->end;)
        run_tile(job, grid_take(&matmul->grid, &item, job->end));
}

/* Whether the region is several products over the same weights, as an open batch of open rows is.
 */
static bool repeats_weights(const struct job *job, const struct region *region)
{
    const struct memory_desc *weights = &job->desc->args[MATMUL_WEIGHTS].memory;
    int rows = weights->rank - 2;

    if (range_size(region->axes[rows]) == matrix_rows(primitive_destination(job->desc)))
        return false;
    for (int axis = 0; axis < rows; axis++)
        if (range_size(region->axes[axis]) > 1 && !weights->strides[axis])
            return true;
    return false;
}

/* Such products take turns on each block of the weights, while that is in cache. */
static void run_region(const struct job *job, const struct region *region)
{
    const struct matmul *matmul = job->state;
    struct region block = *region;
    struct range *columns = &block.axes[primitive_destination(job->desc)->rank - 1];
    int64_t end = columns->end;
    int64_t width = repeats_weights(job, region) ? matmul->product.block_columns : end;

    for (; columns->first < end; columns->first += width) {
        columns->end = min_of(columns->first + width, end);
        run_matrix_region(job, &block, run_tile);
    }
}

static const struct implementation gemm = {"gemm", prepare, run, run_region};
static const struct implementation *const implementations[] = {
    &ime_matmul, &dots_matmul, &gemm, &rounded_matmul, &scaled_matmul, NULL};

const struct primitive_class matmul_class = {MATMUL_SLOTS, validate_matmul, implementations};
const struct primitive_class inner_product_class = {MATMUL_SLOTS, validate_inner_product,
                                                    implementations};
