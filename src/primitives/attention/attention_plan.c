/* Checks an attention, and makes its kernels. */
#include <float.h>
#include <math.h>

#include "base/dtype.h"
#include "cpu/elementary.h"
#include "cpu/function.h"
#include "cpu/gemm.h"
#include "primitives/attention/attention.h"
#include "primitives/validate.h"

enum { PANEL_BLOCK_KEYS = 64, ROW_GRAIN = 8 /* keeps vectors aligned */ };

/* What the kernels of one attention are made with. */
struct planner {
    struct plan *plan;
    struct attention *attention;
    rvg_dtype operands; /* the type that the products read */
    float scale;        /* what is left to apply when scores become weights */
};

static const struct memory_desc *slot_of(const struct planner *p, int slot)
{
    return &p->plan->desc->args[slot].memory;
}

static struct expr new_expr(const struct planner *p)
{
    return expr_make(p->plan->kernels.arena);
}

/* Adds a port, and gives its element. */
static expr_id load_port(struct expr *e, struct port port)
{
    return expr_load(e, expr_port(e, port), 0);
}

static enum port_columns columns_of(const struct memory_desc *memory)
{
    return memory_is_contiguous(memory, CHANNEL) ? COLUMNS_CONTIGUOUS : COLUMNS_STRIDED;
}

/* From rows of a slot to scratch, in the operands' type. */
static rvg_status create_copy(const struct planner *p, int slot, enum port_columns to,
                              struct kernel *kernel)
{
    const struct memory_desc *memory = slot_of(p, slot);
    struct expr e = new_expr(p);
    expr_id element = load_port(&e, (struct port){memory->dtype, columns_of(memory)});

    expr_store(&e, expr_port(&e, (struct port){p->operands, to}), 0, element);
    return stream_create_for(&p->plan->kernels, "attention_copy", &e, ALONG_ROWS, 0,
                             memory->dims[CHANNEL], kernel);
}

static rvg_status plan_cache(const struct planner *p, int slot, struct cache *cache)
{
    const struct memory_desc *memory = slot_of(p, slot);
    bool is_contiguous = memory_is_contiguous(memory, CHANNEL);

    cache->channels = memory->dims[CHANNEL];
    for (int axis = 0; axis < ATTENTION_RANK; axis++)
        cache->strides[axis] = memory->strides[axis] * dtype_bytes(memory->dtype);
    cache->is_dense = is_contiguous && memory->strides[TOKEN] == cache->channels;
    cache->is_staged = !is_contiguous || memory->dtype != p->operands;
    return cache->is_staged ? create_copy(p, slot, COLUMNS_CONTIGUOUS, &cache->stage) : RVG_OK;
}

/* In the usual mode, -inf hides a score even if that is NaN or +inf, as those of padding may be. */
static expr_id masked(const struct planner *p, struct expr *e, expr_id score)
{
    const struct memory_desc *mask = slot_of(p, ATTENTION_MASK);
    expr_id element = load_port(e, (struct port){mask->dtype, columns_of(mask)});
    expr_id hidden = expr_float(e, -INFINITY);

    if (mask->dtype == RVG_BOOLEAN)
        return expr_select(e, expr_convert(e, TYPE_MASK, element), score, hidden);
    if (p->plan->desc->params.attention.mode != ATTENTION_INF_AS_ZERO)
        return expr_add(e, score, element);
    return expr_select(e, expr_binary(e, EXPR_EQUAL, element, hidden), element,
                       expr_add(e, score, element));
}

static rvg_status create_adjust(const struct planner *p)
{
    static const float no_params[MAX_POST_OP_PARAMS];
    const struct attention_params *params = &p->plan->desc->params.attention;
    struct expr e = new_expr(p);
    expr_id score = load_port(&e, (struct port){RVG_F32, COLUMNS_STRIDED});

    score = expr_with(&e, EXPR_MUL, score, params->scale / (params->softcap ? params->softcap : 1));
    if (params->softcap)
        score = expr_with(&e, EXPR_MUL,
                          function_apply(&e, function_named("tanh"), &score, no_params, RVG_F32),
                          params->softcap);
    if (memory_is_present(slot_of(p, ATTENTION_MASK)))
        score = masked(p, &e, score);
    expr_store(&e, ADJUST_SCORES, 0, score);
    return stream_create_for(&p->plan->kernels, "attention_adjust", &e, ALONG_ROWS, 0,
                             PANEL_BLOCK_KEYS, &p->attention->adjust);
}

static expr_id weight_of(const struct planner *p, struct expr *e, expr_id score, expr_id greatest)
{
    expr_id below = expr_sub(e, score, greatest);

    return expr_exp_of_negative(e, p->scale == 1 ? below : expr_with(e, EXPR_MUL, below, p->scale));
}

/* The two passes over a block's scores. The greatest drops NaN; the sum then keeps it. */
static rvg_status create_fold(const struct planner *p, struct blocking *blocking,
                              bool finds_weights)
{
    struct port by_row = blocking->rows_in_lanes ? (struct port){RVG_F32, .same_every_row = true}
                                                 : (struct port){RVG_F32, COLUMNS_BROADCAST};
    struct expr e = new_expr(p);
    expr_id score = load_port(&e, (struct port){RVG_F32});

    expr_port(&e, by_row);
    if (finds_weights) {
        expr_id weight = weight_of(p, &e, score, expr_load(&e, FOLD_GREATEST, 0));

        expr_fold_into(&e, EXPR_ADD, expr_port(&e, by_row), weight);
        expr_store(&e, expr_port(&e, (struct port){p->operands}), 0, weight);
    } else {
        expr_fold_into(&e, EXPR_MAX_NUMBER, FOLD_GREATEST, score);
    }
    return stream_create_for(
        &p->plan->kernels, finds_weights ? "attention_weights" : "attention_greatest", &e,
        ALONG_ROWS, 0, blocking->rows_in_lanes ? blocking->rows : PANEL_BLOCK_KEYS,
        finds_weights ? &blocking->find_weights : &blocking->find_greatest);
}

static rvg_status create_rescale(const struct planner *p)
{
    struct expr e = new_expr(p);
    expr_id old = load_port(&e, (struct port){RVG_F32});
    expr_id factor = weight_of(p, &e, old, load_port(&e, (struct port){RVG_F32}));

    expr_store(&e, RESCALE_SUMS, 0, expr_mul(&e, factor, load_port(&e, (struct port){RVG_F32})));
    expr_store(&e, expr_port(&e, (struct port){RVG_F32}), 0, factor);
    return stream_create_for(&p->plan->kernels, "attention_rescale", &e, ALONG_ROWS, 1,
                             p->attention->by_panel.rows, &p->attention->rescale);
}

static rvg_status create_add_scaled(const struct planner *p)
{
    struct expr e = new_expr(p);
    expr_id value = load_port(&e, (struct port){RVG_F32});
    expr_id factor = load_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST});

    expr_store(&e, SCALE_TOTAL, 0,
               expr_fma(&e, value, factor, load_port(&e, (struct port){RVG_F32})));
    return stream_create_for(&p->plan->kernels, "attention_merge", &e, ALONG_ROWS, 0,
                             p->attention->values.channels, &p->attention->add_scaled);
}

/* A sum is 0 for a row that sees no key, NaN for one with a score of NaN or +inf, and else at least
 * 1, which FLT_MIN does not change. */
static expr_id divided(const struct planner *p, struct expr *e, expr_id value, expr_id sum)
{
    uint32_t mode = p->plan->desc->params.attention.mode;
    expr_id divisor = mode == ATTENTION_PLAIN ? sum : expr_with(e, EXPR_ADD, sum, FLT_MIN);
    expr_id quotient = expr_mul(e, value, expr_binary(e, EXPR_DIV, expr_float(e, 1), divisor));

    if (mode != ATTENTION_NAN_AS_ZERO)
        return quotient;
    return expr_select(e, expr_binary(e, EXPR_EQUAL, sum, sum), quotient, expr_float(e, 0));
}

/* The chain's rows run as a group's do. */
static rvg_status create_finish(const struct planner *p)
{
    struct attention *attention = p->attention;
    struct matrix_view view = attention->group > 1
                                  ? (struct matrix_view){{BATCH, TOKEN, HEAD, CHANNEL}, 1}
                                  : view_row_major(ATTENTION_RANK);
    struct chain_desc chain = chain_of_post_ops(p->plan->desc, view);
    struct expr e = new_expr(p);
    expr_id value = load_port(&e, (struct port){RVG_F32});
    expr_id sum = load_port(&e, (struct port){RVG_F32, COLUMNS_BROADCAST});

    RVG_TRY(chain_open(&attention->chain, &chain, &e));
    chain_append(&attention->chain, &e, divided(p, &e, value, sum));
    return stream_create_for(&p->plan->kernels, "attention_finish", &e, ALONG_ROWS, 0,
                             attention->values.channels, &attention->finish);
}

static int64_t token_stride(const struct attention *attention, const struct cache *cache)
{
    return cache->is_staged ? cache->channels * attention->operand_bytes : cache->strides[TOKEN];
}

/* The keys are A in the first product, so that their number is that of its rows. */
static rvg_status create_products(const struct planner *p, struct blocking *blocking)
{
    const struct attention *attention = p->attention;
    int64_t bytes = attention->operand_bytes, f32 = sizeof(float);
    struct thin_desc keys = {"attention_keys",
                             blocking->rows_in_lanes ? THIN_OUTER : THIN_DOTS,
                             p->operands,
                             blocking->slab_keys,
                             blocking->rows,
                             attention->keys.channels,
                             {token_stride(attention, &attention->keys), bytes},
                             {blocking->queries.column * bytes, blocking->queries.row * bytes},
                             {blocking->scores.column * f32, blocking->scores.row * f32},
                             blocking->rows};
    struct thin_desc values = {"attention_values",
                               THIN_OUTER,
                               p->operands,
                               blocking->rows,
                               attention->values.channels,
                               .a = {blocking->scores.row * bytes, blocking->scores.column * bytes},
                               {token_stride(attention, &attention->values), bytes},
                               {attention->values.channels * f32, f32},
                               blocking->rows};

    RVG_TRY(thin_product_create(&p->plan->kernels, &keys, &blocking->multiply_keys));
    return thin_product_create(&p->plan->kernels, &values, &blocking->multiply_values);
}

static int64_t widest_channels(const struct attention *attention)
{
    return max_of(attention->keys.channels, attention->values.channels);
}

/* A quarter of L1 holds a query's slab, and another the one that is being fetched. A panel gains
 * more from longer ones, after each of which it stores its sums. */
static rvg_status plan_blocking(const struct planner *p, struct blocking *blocking)
{
    const struct attention *attention = p->attention;
    const struct target *target = &p->plan->kernels.target;
    int64_t lanes = gemm_geometry(target, GEMM_F32).vector, channels = attention->keys.channels;
    int64_t slab = target_core(target)->l1_bytes / (blocking == &attention->by_panel ? 2 : 4) /
                   (widest_channels(attention) * attention->operand_bytes);

    blocking->slab_keys = min_of(max_of(slab / SLAB_GRAIN, 1) * SLAB_GRAIN, blocking->block_keys);
    blocking->rows_in_lanes =
        blocking->rows > min_of(lanes * 5 / 8, MOST_DOTS_COLUMNS) || channels > MOST_DOTS_DEPTH;
    if (blocking->rows_in_lanes) {
        blocking->queries = blocking->scores =
            (struct strides){1, round_up(blocking->rows, ROW_GRAIN)};
    } else {
        blocking->queries = (struct strides){channels, 1};
        blocking->scores = (struct strides){blocking->block_keys, 1};
    }
    RVG_TRY(create_copy(p, ATTENTION_QUERY,
                        blocking->rows_in_lanes ? COLUMNS_STRIDED : COLUMNS_CONTIGUOUS,
                        &blocking->pack_queries));
    RVG_TRY(create_fold(p, blocking, false));
    RVG_TRY(create_fold(p, blocking, true));
    return create_products(p, blocking);
}

static void reserve_scratch(const struct planner *p)
{
    struct attention *a = p->attention;
    const struct blocking *query = &a->by_query, *panel = &a->by_panel;
    int64_t rows = round_up(max_of(query->rows, panel->rows), ROW_GRAIN), f32 = sizeof(float);
    int64_t scores = max_of(round_up(query->rows, ROW_GRAIN) * query->block_keys,
                            round_up(panel->rows, ROW_GRAIN) * panel->block_keys);
    bool stages = a->keys.is_staged || a->values.is_staged;

    a->queries_at = plan_reserve(p->plan, rows * a->keys.channels * a->operand_bytes);
    a->scores_at = plan_reserve(p->plan, scores * f32);
    a->weights_at =
        p->operands == RVG_F32 ? a->scores_at : plan_reserve(p->plan, scores * a->operand_bytes);
    a->slab_at = plan_reserve(p->plan, stages * max_of(query->slab_keys, panel->slab_keys) *
                                           widest_channels(a) * a->operand_bytes);
    a->partial_at = plan_reserve(p->plan, partial_bytes(a, rows));
    a->previous_at = plan_reserve(p->plan, rows * f32);
    a->factors_at = plan_reserve(p->plan, rows * f32);
}

static void count_work(const struct planner *p)
{
    const struct attention *a = p->attention;
    const struct memory_desc *query = slot_of(p, ATTENTION_QUERY);
    int64_t keys = slot_of(p, ATTENTION_KEY)->dims[TOKEN], queries = query->dims[TOKEN];
    int64_t heads = query->dims[BATCH] * a->key_heads;
    int64_t few = heads * min_of(queries, a->few_queries);
    int64_t chunks = max_of(divide_up(keys, CHUNK_KEYS), 1);
    struct plan *plan = p->plan;

    plan->items[0] = max_of(few * chunks, heads * divide_up(queries * a->group, a->by_panel.rows));
    plan->items[1] = chunks > 1 ? few : 0;
    plan->shared_bytes = plan->items[1] * chunks * partial_bytes(a, a->group);
    plan->flops = 2 * (double)(heads * a->group * queries) * (double)keys *
                  (double)(a->keys.channels + a->values.channels);
}

static bool multiplies_halves(const struct plan *plan)
{
    for (int slot = ATTENTION_QUERY; slot <= ATTENTION_VALUE; slot++)
        if (plan->desc->args[slot].memory.dtype != RVG_F16)
            return false;
    return plan->kernels.target.extensions & EXTENSION_ZVFH;
}

/* A query alone costs about as much as three rows of a panel, and more rows than that twice as much
 * as they would there. */
static void choose_blockings(const struct plan *plan, struct attention *attention)
{
    int64_t panel = gemm_geometry(&plan->kernels.target, GEMM_F32).panel;

    attention->by_query = (struct blocking){attention->group, CHUNK_KEYS};
    attention->by_panel = (struct blocking){panel, PANEL_BLOCK_KEYS};
    attention->few_queries = max_of(panel / 2 / max_of(attention->group, 3), 1);
}

static rvg_status prepare(struct plan *plan)
{
    const struct attention_params *params = &plan->desc->params.attention;
    struct planner p = {plan, .operands = multiplies_halves(plan) ? RVG_F16 : RVG_F32};
    struct attention *a;

    RVG_TRY(NEW(plan->kernels.arena, a, 1));
    plan->state = p.attention = a;
    a->key_heads = slot_of(&p, ATTENTION_KEY)->dims[HEAD];
    a->group = slot_of(&p, ATTENTION_QUERY)->dims[HEAD] / a->key_heads;
    a->operand_bytes = dtype_bytes(p.operands);
    a->adjusts =
        memory_is_present(slot_of(&p, ATTENTION_MASK)) || params->softcap || !(params->scale > 0);
    p.scale = a->adjusts ? 1 : params->scale;
    choose_blockings(plan, a);
    RVG_TRY(plan_cache(&p, ATTENTION_KEY, &a->keys));
    RVG_TRY(plan_cache(&p, ATTENTION_VALUE, &a->values));
    RVG_TRY(plan_blocking(&p, &a->by_query));
    if (slot_of(&p, ATTENTION_QUERY)->dims[TOKEN] > a->few_queries)
        RVG_TRY(plan_blocking(&p, &a->by_panel));
    if (a->adjusts)
        RVG_TRY(create_adjust(&p));
    RVG_TRY(create_rescale(&p));
    RVG_TRY(create_add_scaled(&p));
    reserve_scratch(&p);
    count_work(&p);
    return create_finish(&p);
}

static bool same_axis(const struct memory_desc *a, const struct memory_desc *b, int axis)
{
    return memory_dim(a, axis) == memory_dim(b, axis);
}

/* Whether it has a row for each of the query's. */
static bool has_rows_of(const struct memory_desc *memory, const struct memory_desc *query)
{
    return memory->rank == ATTENTION_RANK && same_axis(memory, query, BATCH) &&
           same_axis(memory, query, HEAD) && same_axis(memory, query, TOKEN);
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *query = &desc->args[ATTENTION_QUERY].memory,
                             *key = &desc->args[ATTENTION_KEY].memory,
                             *value = &desc->args[ATTENTION_VALUE].memory,
                             *lengths = &desc->args[ATTENTION_LENGTHS].memory,
                             *mask = &desc->args[ATTENTION_MASK].memory,
                             *result = primitive_destination(desc);

    (void)inner_dims;
    for (int slot = ATTENTION_QUERY; slot <= ATTENTION_VALUE; slot++) {
        const struct memory_desc *memory = &desc->args[slot].memory;

        REQUIRE(memory->rank == ATTENTION_RANK && dtype_is_float(memory->dtype) &&
                    memory->dims[HEAD] > 0 && memory->dims[CHANNEL] > 0 && !memory->open[HEAD] &&
                    !memory->open[CHANNEL] && same_axis(memory, query, BATCH),
                "argument %d is not a batch of heads of floats", slot);
    }
    REQUIRE(query->dims[HEAD] % key->dims[HEAD] == 0 && same_axis(key, query, CHANNEL) &&
                same_axis(key, value, HEAD) && same_axis(key, value, TOKEN) &&
                has_rows_of(result, query) && same_axis(result, value, CHANNEL),
            "the queries, keys, values and result do not fit together");
    REQUIRE(!memory_is_present(lengths) || (dtype_is_index(lengths->dtype) && lengths->rank == 1 &&
                                            same_axis(lengths, query, BATCH)),
            "the lengths are not one s32 or s64 for each entry of the batch");
    REQUIRE(!memory_is_present(mask) ||
                ((dtype_is_float(mask->dtype) || mask->dtype == RVG_BOOLEAN) &&
                 has_rows_of(mask, query)),
            "the mask does not fit the queries");
    REQUIRE(desc->params.attention.causality <= CAUSAL_RIGHT_PADDED &&
                desc->params.attention.mode <= ATTENTION_NAN_AS_ZERO,
            "the causality or the mode is unknown");
    return RVG_OK;
}

static const struct implementation online = {"online", prepare, attention_run,
                                             .count_items = attention_count_items};

const struct primitive_class attention_class = {
    ATTENTION_SLOTS, validate, (const struct implementation *const[]){&online, NULL}};
