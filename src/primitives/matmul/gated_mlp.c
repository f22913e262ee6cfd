/* The gated MLP. The first phase makes the hidden matrix block by block, so that neither of its two
 * products leaves the cache; the second multiplies it down. */
#include "primitives/gemm/epilogue.h"
#include "primitives/gemm/grid.h"
#include "primitives/matmul/batches.h"
#include "primitives/validate.h"

enum { PHASE_HIDDEN, PHASE_DOWN, PHASE_COUNT };
enum { PORT_HIDDEN, PORT_UP };

struct mlp {
    struct batches batches;
    struct grid grids[PHASE_COUNT];
    struct product products[MLP_SLOTS]; /* by the slot of their weights */
    int64_t hidden_stride;
    struct chain gating;
    struct kernel gate;
    struct epilogue epilogue;
};

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct arg *args = desc->args;
    struct memory_desc result;

    RVG_TRY(validate_product(&args[MLP_SOURCE].memory, &args[MLP_GATE].memory, inner_dims));
    REQUIRE(memory_is_present(&args[MLP_UP].memory) &&
                memory_same_dims(&args[MLP_UP].memory, &args[MLP_GATE].memory),
            "the two first weights differ in their dims");
    RVG_TRY(validate_product(inner_dims, &args[MLP_DOWN].memory, &result));
    REQUIRE(memory_same_dims(&result, primitive_destination(desc)),
            "the result does not have the last product's dims");
    return RVG_OK;
}

static rvg_status plan_product(struct plan *plan, struct mlp *mlp, int slot,
                               struct pack_strides left, struct gemm_finish finish)
{
    const struct arg *weights = &plan->desc->args[slot];
    struct product_desc product = {.rows = mlp->batches.rows,
                                   .depth = matrix_rows(&weights->memory),
                                   .columns = matrix_columns(&weights->memory),
                                   .a = left,
                                   .b = matrix_strides(&weights->memory),
                                   .b_is_packed = weights->flags & ARG_CONSTANT,
                                   .finish = finish};

    if (product.b_is_packed)
        RVG_TRY(batches_pack(plan, &mlp->batches, slot, GEMM_F32));
    return product_plan(&plan->kernels, &product, &mlp->products[slot]);
}

/* The gate's product waits in the hidden matrix, and is overwritten there. */
static rvg_status plan_gating(struct plan *plan, struct mlp *mlp, const struct memory_desc *dims)
{
    const struct attributes *attributes = &plan->desc->attributes;
    struct expr e = {.arena = plan->kernels.arena};

    expr_port(&e, (struct port){RVG_F32});
    expr_port(&e, (struct port){RVG_F32});
    RVG_TRY(chain_open(&mlp->gating,
                       &(struct chain_desc){plan->desc, &attributes->inner, attributes->inner_value,
                                            dims, view_row_major(dims->rank)},
                       &e));
    expr_id results[] = {expr_load(&e, PORT_HIDDEN, 0), expr_load(&e, PORT_UP, 0)};

    expr_store(&e, PORT_HIDDEN, 0, chain_append(&mlp->gating, &e, results, NULL));
    return stream_create(
        &plan->kernels,
        &(struct stream_desc){"gating", &e, ALONG_ROWS, 0, mlp->products[MLP_UP].block_columns},
        &mlp->gate);
}

static rvg_status plan_kernels(struct plan *plan, struct mlp *mlp, const struct memory_desc *hidden)
{
    struct epilogue_desc epilogue = {chain_of_post_ops(plan->desc, view_row_major(hidden->rank)),
                                     NO_ARG, mlp->batches.rows};

    RVG_TRY(plan_product(plan, mlp, MLP_GATE, mlp->batches.left, (struct gemm_finish){0}));
    RVG_TRY(plan_product(plan, mlp, MLP_UP, mlp->batches.left, (struct gemm_finish){0}));
    RVG_TRY(plan_gating(plan, mlp, hidden));
    RVG_TRY(epilogue_plan(&plan->kernels, &epilogue, &mlp->epilogue));
    return plan_product(plan, mlp, MLP_DOWN, (struct pack_strides){mlp->hidden_stride, F32_BYTES},
                        mlp->epilogue.finish);
}

static void plan_work(struct plan *plan, struct mlp *mlp)
{
    const struct product *up = &mlp->products[MLP_UP], *down = &mlp->products[MLP_DOWN];
    int64_t rows = mlp->batches.count * mlp->batches.rows;
    int64_t up_bytes = up->scratch_bytes + up->drain_rows * up->block_columns * F32_BYTES;

    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        const struct product *product = phase == PHASE_HIDDEN ? up : down;

        mlp->grids[phase] = (struct grid){mlp->batches.count, mlp->batches.rows, 1,
                                          product->desc.columns, product->panels.geometry.panel};
        plan->items[phase] = grid_items(&mlp->grids[phase]);
    }
    plan->shared_bytes = rows * mlp->hidden_stride;
    plan->thread_bytes = max_of(max_of(mlp->products[MLP_GATE].scratch_bytes, up_bytes),
                                epilogue_scratch_bytes(&mlp->epilogue, down));
    plan->flops = 2 * (double)rows * (double)up->desc.columns *
                  (double)(2 * up->desc.depth + down->desc.columns);
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    struct memory_desc hidden;
    struct mlp *mlp;

    RVG_TRY(require_f32_slots(desc, MLP_SLOTS));
    RVG_TRY(validate(desc, &hidden));
    if (memory_elements(&desc->args[MLP_GATE].memory) == 0)
        return DECLINE("a product is empty");
    RVG_TRY(NEW(plan->kernels.arena, mlp, 1));
    plan->state = mlp;
    mlp->batches = batches_of(desc, MLP_SLOTS);
    mlp->hidden_stride = uncolliding_stride(&plan->kernels.target, matrix_columns(&hidden));
    RVG_TRY(plan_kernels(plan, mlp, &hidden));
    plan_work(plan, mlp);
    return RVG_OK;
}

static char *hidden_at(const struct job *job, int64_t row, int64_t column)
{
    const struct mlp *mlp = job->state;

    return job->shared + row * mlp->hidden_stride + column * F32_BYTES;
}

static const char *matrix_at(const struct job *job, int slot, int64_t row)
{
    const struct batches *batches = &((const struct mlp *)job->state)->batches;

    return job->args[slot] + batch_offset(batches, slot, row / batches->rows);
}

struct gating {
    const struct job *job;
    struct tile block;
    const struct product_output *up;
};

static void apply_gate(void *context, struct tile part)
{
    const struct gating *gating = context;
    const struct mlp *mlp = gating->job->state;
    struct stream_args stream;

    part.row += gating->block.row;
    part.column += gating->block.column;
    stream.taps = 0;
    stream.ports[PORT_HIDDEN] = (struct port_binding){
        {hidden_at(gating->job, part.row, part.column)}, mlp->hidden_stride, F32_BYTES};
    stream.ports[PORT_UP] = (struct port_binding){{gating->up->c}, gating->up->c_stride, F32_BYTES};
    chain_run(&mlp->gating, &mlp->gate, gating->job->args, part, &stream);
}

static void make_hidden_block(const struct job *job, struct tile block)
{
    const struct mlp *mlp = job->state;
    const struct product *up = &mlp->products[MLP_UP];
    struct product_call call = {
        .rows = block.rows,
        .column = block.column,
        .columns = block.columns,
        .a = matrix_at(job, MLP_SOURCE, block.row) +
             block.row % mlp->batches.rows * mlp->batches.left.row,
        .b = matrix_at(job, MLP_GATE, block.row),
        .output = {hidden_at(job, block.row, block.column), .c_stride = mlp->hidden_stride},
        .scratch = job->scratch};
    struct gating gating = {job, block, &call.output};

    product_run(&mlp->products[MLP_GATE], &call);
    call.b = matrix_at(job, MLP_UP, block.row);
    call.output = (struct product_output){job->scratch + up->scratch_bytes,
                                          .c_stride = up->block_columns * F32_BYTES};
    call.drain = apply_gate;
    call.context = &gating;
    product_run(up, &call);
}

static void make_hidden(const struct job *job, struct tile tile)
{
    int64_t width = ((const struct mlp *)job->state)->products[MLP_UP].block_columns;

    for (int64_t done = 0; done < tile.columns; done += width)
        make_hidden_block(job, (struct tile){tile.row, tile.column + done, tile.rows,
                                             min_of(width, tile.columns - done)});
}

static void multiply_down(const struct job *job, struct tile tile)
{
    const struct mlp *mlp = job->state;
    struct product_call call = {.column = tile.column,
                                .a = hidden_at(job, tile.row, 0),
                                .b = matrix_at(job, MLP_DOWN, tile.row),
                                .scratch = job->scratch};

    epilogue_multiply(&mlp->epilogue, &(struct epilogue_call){job->args, tile},
                      &mlp->products[MLP_DOWN], &call);
}

static void run(const struct job *job)
{
    const struct grid *grid = &((const struct mlp *)job->state)->grids[job->phase];

    for (int64_t item = job->first; item < job->end;)
        (job->phase == PHASE_HIDDEN ? make_hidden
                                    : multiply_down)(job, grid_take(grid, &item, job->end));
}

static const struct implementation gemm = {"gemm", prepare, run};
static const struct implementation *const implementations[] = {&gemm, NULL};

const struct primitive_class gated_mlp_class = {MLP_SLOTS, validate, 2, 1, implementations};
