/* Attention, one head and a few queries at a time. Their scores never leave the cache, so scratch
 * grows only with the number of keys. Rows are normalised after the second product, where they are
 * short. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "cpu/elementary.h"
#include "primitives/gemm/product.h"
#include "primitives/matmul/batches.h"
#include "primitives/validate.h"

/* Fewer queries would not repay reading the keys and values again. */
enum { FEWEST_QUERIES = 4 * GEMM_MAX_ROWS, MOST_QUERIES = 16 * GEMM_MAX_ROWS };

/* All three stream kernels begin with these. */
enum { PORT_MATRIX, PORT_ROW_IN, PORT_ROW_OUT };

/* A product with the keys or the values, which several blocks of queries read in panels. */
struct side {
    struct product product;
    struct panel_packer packer;
    int64_t panels_at;         /* in the scratch */
    int64_t result_at, stride; /* likewise */
};

struct attention {
    struct batches batches;
    int64_t block_rows, items_per_matrix;
    int64_t products_at;                /* their scratch, in ours */
    struct side sides[ATTENTION_SLOTS]; /* by slot */
    struct chain inner, post;
    struct kernel score, exponentiate, finish;
};

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct arg *args = desc->args;
    const struct softmax_params *softmax = &desc->params.softmax;
    struct memory_desc result;

    RVG_TRY(
        validate_product(&args[ATTENTION_QUERY].memory, &args[ATTENTION_KEY].memory, inner_dims));
    RVG_TRY(validate_product(inner_dims, &args[ATTENTION_VALUE].memory, &result));
    REQUIRE(memory_same_dims(&result, primitive_destination(desc)),
            "the result does not have the last product's dims");
    REQUIRE(softmax->axes == 1U << (result.rank - 1) && !softmax->logarithm,
            "the softmax is not a plain one over the keys");
    return RVG_OK;
}

static int64_t choose_block_rows(const struct target *target, int64_t rows, int64_t keys)
{
    const struct core_facts *core = target_core(target);
    int64_t fitting = core->l1_bytes / 2 / F32_BYTES / keys;

    if (fitting < FEWEST_QUERIES)
        fitting = max_of(core->l2_bytes / 4 / F32_BYTES / keys, FEWEST_QUERIES);
    return min_of(rows, min_of(fitting, MOST_QUERIES) / GEMM_MAX_ROWS * GEMM_MAX_ROWS);
}

static rvg_status plan_side(struct plan *plan, struct attention *attention, int slot,
                            struct pack_strides left)
{
    const struct memory_desc *right = &plan->desc->args[slot].memory;
    struct side *side = &attention->sides[slot];
    struct product_desc product = {attention->block_rows, matrix_rows(right), matrix_columns(right),
                                   left, matrix_strides(right)};
    struct panels panels =
        panels_for(&plan->kernels.target, GEMM_F32, product.depth, product.columns);
    bool is_one_panel = product.b.column == F32_BYTES && product.columns <= panels.geometry.panel &&
                        product.columns * F32_BYTES == panels_row_bytes(&panels, 0) &&
                        product.b.row == product.columns * F32_BYTES;

    product.b_is_packed = attention->batches.rows > attention->block_rows && !is_one_panel;
    if (product.b_is_packed) {
        RVG_TRY(panel_packer_create(&plan->kernels, &panels, product.b, &side->packer));
        side->panels_at = plan_reserve(plan, panels_bytes(&panels));
    }
    side->stride = uncolliding_stride(&plan->kernels.target, product.columns);
    side->result_at = plan_reserve(plan, attention->block_rows * side->stride);
    return product_plan(&plan->kernels, &product, &side->product);
}

static struct expr begin_expression(struct plan *plan)
{
    struct expr e = {.arena = plan->kernels.arena};

    expr_port(&e, (struct port){RVG_F32});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST});
    expr_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST});
    return e;
}

static rvg_status create_kernel(struct plan *plan, const char *name, const struct expr *e, int slot,
                                struct kernel *kernel)
{
    const struct product_desc *product =
        &((const struct attention *)plan->state)->sides[slot].product.desc;

    return stream_create(
        &plan->kernels, &(struct stream_desc){name, e, ALONG_ROWS, product->rows, product->columns},
        kernel);
}

static rvg_status plan_scoring(struct plan *plan, struct attention *attention,
                               const struct memory_desc *dims)
{
    const struct attributes *attributes = &plan->desc->attributes;
    struct expr e = begin_expression(plan);

    RVG_TRY(chain_open(&attention->inner,
                       &(struct chain_desc){plan->desc, &attributes->inner, attributes->inner_value,
                                            dims, view_row_major(dims->rank)},
                       &e));
    expr_id product = expr_load(&e, PORT_MATRIX, 0);
    expr_id score = chain_append(&attention->inner, &e, &product, NULL);

    if (score != product)
        expr_store(&e, PORT_MATRIX, 0, score);
    expr_fold_into(&e, EXPR_MAX_NUMBER, PORT_ROW_OUT, score);
    return create_kernel(plan, "score", &e, ATTENTION_KEY, &attention->score);
}

static rvg_status plan_exponentials(struct plan *plan, struct attention *attention)
{
    struct expr e = begin_expression(plan);
    expr_id weight = expr_exp_of_negative(
        &e, expr_sub(&e, expr_load(&e, PORT_MATRIX, 0), expr_load(&e, PORT_ROW_IN, 0)));

    expr_store(&e, PORT_MATRIX, 0, weight);
    expr_fold_into(&e, EXPR_ADD, PORT_ROW_OUT, weight);
    return create_kernel(plan, "exponentiate", &e, ATTENTION_KEY, &attention->exponentiate);
}

static rvg_status plan_finish(struct plan *plan, struct attention *attention, int rank)
{
    struct chain_desc post = chain_of_post_ops(plan->desc, view_row_major(rank));
    struct expr e = begin_expression(plan);

    RVG_TRY(chain_open(&attention->post, &post, &e));
    expr_id result = expr_mul(&e, expr_load(&e, PORT_MATRIX, 0), expr_load(&e, PORT_ROW_IN, 0));

    chain_append(&attention->post, &e, &result, NULL);
    return create_kernel(plan, "finish", &e, ATTENTION_VALUE, &attention->finish);
}

static rvg_status plan_products(struct plan *plan, struct attention *attention)
{
    const struct side *keys = &attention->sides[ATTENTION_KEY];
    const struct side *values = &attention->sides[ATTENTION_VALUE];

    RVG_TRY(plan_side(plan, attention, ATTENTION_KEY, attention->batches.left));
    RVG_TRY(plan_side(plan, attention, ATTENTION_VALUE,
                      (struct pack_strides){keys->stride, F32_BYTES}));
    attention->products_at =
        plan_reserve(plan, max_of(keys->product.scratch_bytes, values->product.scratch_bytes));
    plan->flops = 2 * (double)(attention->batches.count * attention->batches.rows) *
                  (double)keys->product.desc.columns *
                  (double)(keys->product.desc.depth + values->product.desc.columns);
    return RVG_OK;
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    struct attention *attention;
    struct memory_desc scores;

    RVG_TRY(require_f32_slots(desc, ATTENTION_SLOTS));
    RVG_TRY(validate(desc, &scores));
    if (memory_elements(&desc->args[ATTENTION_KEY].memory) == 0)
        return DECLINE("there are no keys");
    RVG_TRY(NEW(plan->kernels.arena, attention, 1));
    plan->state = attention;
    attention->batches = batches_of(desc, ATTENTION_SLOTS);
    attention->block_rows =
        choose_block_rows(&plan->kernels.target, attention->batches.rows, matrix_columns(&scores));
    attention->items_per_matrix = divide_up(attention->batches.rows, GEMM_MAX_ROWS);
    plan->items[0] = attention->batches.count * attention->items_per_matrix;
    RVG_TRY(plan_products(plan, attention));
    RVG_TRY(plan_scoring(plan, attention, &scores));
    RVG_TRY(plan_exponentials(plan, attention));
    return plan_finish(plan, attention, scores.rank);
}

/* Some queries of one matrix. */
struct block {
    const struct job *job;
    const struct attention *attention;
    const char *matrices[ATTENTION_SLOTS];
    int64_t row, rows; /* the row counts through all matrices */
    float greatest[MOST_QUERIES], factors[MOST_QUERIES];
};

static char *result_of(const struct block *block, int slot)
{
    return block->job->scratch + block->attention->sides[slot].result_at;
}

/* Grouped heads find their keys and values still packed. */
static void enter_matrix(struct block *block, int64_t matrix)
{
    for (int slot = 0; slot < ATTENTION_SLOTS; slot++) {
        const struct side *side = &block->attention->sides[slot];
        const struct product_desc *product = &side->product.desc;
        const char *source =
            block->job->args[slot] + batch_offset(&block->attention->batches, slot, matrix);

        if (product->b_is_packed && source != block->matrices[slot])
            panel_packer_run(&side->packer, source, block->job->scratch + side->panels_at,
                             (struct tile){0, 0, product->depth, product->columns});
        block->matrices[slot] = source;
    }
}

static void multiply(const struct block *block, int slot, const char *left)
{
    const struct side *side = &block->attention->sides[slot];
    char *scratch = block->job->scratch;
    struct product_call call = {.rows = block->rows,
                                .columns = side->product.desc.columns,
                                .a = left,
                                .b = side->product.desc.b_is_packed ? scratch + side->panels_at
                                                                    : block->matrices[slot],
                                .output = {result_of(block, slot), .c_stride = side->stride},
                                .scratch = scratch + block->attention->products_at};

    product_run(&side->product, &call);
}

static struct tile bind_rows(const struct block *block, int slot, const float *row_in,
                             const float *row_out, struct stream_args *stream)
{
    const struct side *side = &block->attention->sides[slot];

    stream->rows = block->rows;
    stream->columns = side->product.desc.columns;
    stream->taps = 0;
    stream->ports[PORT_MATRIX] =
        (struct port_binding){{result_of(block, slot)}, side->stride, F32_BYTES};
    stream->ports[PORT_ROW_IN] = (struct port_binding){{row_in}, F32_BYTES};
    stream->ports[PORT_ROW_OUT] = (struct port_binding){{row_out}, F32_BYTES};
    return (struct tile){block->row, 0, stream->rows, stream->columns};
}

/* Turns each row's sum into its reciprocal. A masked row was shifted by a finite number, so its sum
 * is 0. */
static void invert_sums(struct block *block)
{
    const struct softmax_params *params = &block->job->desc->params.softmax;
    int64_t stride = block->attention->sides[ATTENTION_KEY].stride;

    for (int64_t row = 0; row < block->rows; row++) {
        float sum = block->factors[row];

        if (sum > 0) {
            block->factors[row] = 1 / sum;
        } else if (params->nan_row_is_zero || (params->masked_row_is_zero && sum == 0)) {
            memset(result_of(block, ATTENTION_KEY) + row * stride, 0, stride);
            block->factors[row] = 1;
        } else {
            block->factors[row] = NAN;
        }
    }
}

static void weigh_keys(struct block *block)
{
    const struct attention *attention = block->attention;
    struct stream_args stream;
    struct tile tile = bind_rows(block, ATTENTION_KEY, block->factors, block->greatest, &stream);

    for (int64_t row = 0; row < block->rows; row++) {
        block->greatest[row] = -FLT_MAX;
        block->factors[row] = 0;
    }
    chain_run(&attention->inner, &attention->score, block->job->args, tile, &stream);
    bind_rows(block, ATTENTION_KEY, block->greatest, block->factors, &stream);
    kernel_call(&attention->exponentiate, &stream);
    invert_sums(block);
}

static void attend(struct block *block)
{
    const struct attention *attention = block->attention;
    const struct batches *batches = &attention->batches;
    struct stream_args stream;
    struct tile tile = bind_rows(block, ATTENTION_VALUE, block->factors, block->greatest, &stream);

    multiply(block, ATTENTION_KEY,
             block->matrices[ATTENTION_QUERY] + block->row % batches->rows * batches->left.row);
    weigh_keys(block);
    multiply(block, ATTENTION_VALUE, result_of(block, ATTENTION_KEY));
    chain_run(&attention->post, &attention->finish, block->job->args, tile, &stream);
}

static void run(const struct job *job)
{
    const struct attention *attention = job->state;
    int64_t rows = attention->batches.rows, items = attention->items_per_matrix;
    struct block block = {job, attention};

    for (int64_t matrix = job->first / items; matrix * items < job->end; matrix++) {
        int64_t row = even_cut(rows, items, max_of(job->first - matrix * items, 0));
        int64_t end = even_cut(rows, items, min_of(job->end - matrix * items, items));

        enter_matrix(&block, matrix);
        for (; row < end; row += block.rows) {
            block.row = matrix * rows + row;
            block.rows = min_of(attention->block_rows, end - row);
            attend(&block);
        }
    }
}

static const struct implementation by_head = {"by_head", prepare, run};
static const struct implementation *const implementations[] = {&by_head, NULL};

const struct primitive_class attention_class = {ATTENTION_SLOTS, validate, 1, 1, implementations};
