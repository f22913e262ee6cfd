/* Takes some rows through their keys, block by block. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "primitives/attention/attention.h"

enum { F32_BYTES = sizeof(float) };

struct span attention_visible_keys(const struct rows *rows, int64_t query)
{
    const struct attention_params *params = &rows->job->desc->params.attention;
    int64_t next = rows->position + query + 1;
    int64_t end = params->causality ? max_of(min_of(next, rows->length), 0) : rows->length;

    return (struct span){params->window ? min_of(max_of(next - params->window, 0), end) : 0, end};
}

/* Rows that are evenly spaced in every argument: the heads of one query, or where a group has only
 * one, its queries. */
struct run {
    int64_t index, count; /* among the rows */
    int64_t head, query;  /* of the first */
    int axis;
};

static struct run run_at(const struct rows *rows, int64_t index)
{
    int64_t group = rows->attention->group, row = rows->first + index, left = rows->count - index;

    if (group == 1)
        return (struct run){index, left, rows->key_head, row, TOKEN};
    return (struct run){index, min_of(group - row % group, left),
                        rows->key_head * group + row % group, row / group, HEAD};
}

#define FOR_EACH_RUN(each, rows)                                    \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): a declaration */ \
    for (struct run each = run_at(rows, 0); (each).count;           \
         (each) = run_at(rows, (each).index + (each).count))

/* Of the queries or the mask, from a column on. */
static struct port_binding bind_run(const struct rows *rows, const struct run *run, int slot,
                                    int64_t column)
{
    const struct memory_desc *memory = &rows->job->desc->args[slot].memory;
    const int64_t *strides = memory->strides;
    int64_t bytes = dtype_bytes(memory->dtype);
    int64_t offset = rows->batch * strides[BATCH] + run->head * strides[HEAD] +
                     run->query * strides[TOKEN] + column * strides[CHANNEL];

    return (struct port_binding){{rows->job->args[slot] + offset * bytes},
                                 strides[run->axis] * bytes,
                                 strides[CHANNEL] * bytes};
}

static struct port_binding bind_scratch(const struct rows *rows, int64_t at, struct strides strides,
                                        int64_t row, int64_t bytes)
{
    return (struct port_binding){{rows->job->scratch + at + row * strides.row * bytes},
                                 strides.row * bytes,
                                 strides.column * bytes};
}

static void call(const struct kernel *kernel, struct short_stream_args *stream, int64_t rows,
                 int64_t columns)
{
    stream->rows = rows;
    stream->columns = columns;
    stream->taps = 0;
    kernel_call(kernel, stream);
}

static void pack_queries(const struct rows *rows)
{
    const struct attention *a = rows->attention;
    struct short_stream_args stream;

    FOR_EACH_RUN(run, rows)
    {
        stream.ports[COPY_FROM] = bind_run(rows, &run, ATTENTION_QUERY, 0);
        stream.ports[COPY_TO] =
            bind_scratch(rows, a->queries_at, rows->blocking->queries, run.index, a->operand_bytes);
        call(&rows->blocking->pack_queries, &stream, run.count, a->keys.channels);
    }
}

/* Some tokens of the keys or of the values. */
struct slab {
    int slot;
    int64_t key_head, first, count;
};

/* The first of the slabs from `first` to `end`. They are about equally long, so that each has the
 * time to fetch the next. */
static struct slab slab_of(const struct rows *rows, int slot, int64_t first, int64_t end)
{
    int64_t most = rows->blocking->slab_keys, count = end - first;

    if (count > most)
        count = count >= 3 * most ? most : round_up(count / (count > 2 * most ? 3 : 2), SLAB_GRAIN);
    return (struct slab){slot, rows->key_head, first, count};
}

static const struct cache *cache_of(const struct rows *rows, struct slab slab)
{
    return slab.slot == ATTENTION_KEY ? &rows->attention->keys : &rows->attention->values;
}

static const char *address_of(const struct rows *rows, struct slab slab)
{
    const int64_t *strides = cache_of(rows, slab)->strides;

    return rows->job->args[slab.slot] + rows->batch * strides[BATCH] +
           slab.key_head * strides[HEAD] + slab.first * strides[TOKEN];
}

/* The slab as a product's operand. */
static const char *operand_of(const struct rows *rows, struct slab slab)
{
    const struct cache *cache = cache_of(rows, slab);
    char *staged = rows->job->scratch + rows->attention->slab_at;
    struct short_stream_args stream;

    if (!cache->is_staged)
        return address_of(rows, slab);
    stream.ports[COPY_FROM] = (struct port_binding){
        {address_of(rows, slab)}, cache->strides[TOKEN], cache->strides[CHANNEL]};
    stream.ports[COPY_TO] =
        (struct port_binding){{staged}, cache->channels * rows->attention->operand_bytes};
    call(&cache->stage, &stream, slab.count, cache->channels);
    return staged;
}

/* For the first slab, which no product before it has fetched. */
static void fetch(const struct rows *rows, struct slab slab)
{
    const struct cache *cache = cache_of(rows, slab);
    const volatile char *bytes = address_of(rows, slab);

    for (int64_t at = 0; cache->is_dense && at < slab.count * cache->strides[TOKEN];
         at += FETCH_BYTES)
        (void)bytes[at];
}

static void multiply(const struct rows *rows, const struct kernel *kernel, struct thin_args args,
                     struct slab next)
{
    const struct cache *cache = cache_of(rows, next);

    if (next.count && cache->is_dense) {
        args.ahead = address_of(rows, next);
        args.ahead_end = args.ahead + next.count * cache->strides[TOKEN];
    }
    kernel_call(kernel, &args);
}

static float *scores_of(const struct rows *rows)
{
    return (float *)(rows->job->scratch + rows->attention->scores_at);
}

static void multiply_keys(const struct rows *rows, struct span block)
{
    for (int64_t first = block.first; first < block.end;) {
        struct slab slab = slab_of(rows, ATTENTION_KEY, first, block.end);
        float *scores = scores_of(rows) + (first - block.first) * rows->blocking->scores.column;

        first += slab.count;
        multiply(
            rows, &rows->blocking->multiply_keys,
            (struct thin_args){slab.count, rows->attention->keys.channels, operand_of(rows, slab),
                               rows->job->scratch + rows->attention->queries_at, (char *)scores},
            first < block.end ? slab_of(rows, ATTENTION_KEY, first, block.end)
                              : slab_of(rows, ATTENTION_VALUE, block.first, block.end));
    }
}

static void adjust_scores(const struct rows *rows, struct span block)
{
    struct short_stream_args stream;

    FOR_EACH_RUN(run, rows)
    {
        stream.ports[ADJUST_SCORES] = bind_scratch(rows, rows->attention->scores_at,
                                                   rows->blocking->scores, run.index, F32_BYTES);
        if (memory_is_present(&rows->job->desc->args[ATTENTION_MASK].memory))
            stream.ports[ADJUST_MASK] = bind_run(rows, &run, ATTENTION_MASK, block.first);
        call(&rows->attention->adjust, &stream, run.count, block.end - block.first);
    }
}

static void hide(float *scores, int64_t stride, int64_t first, int64_t end)
{
    for (int64_t key = first; key < end; key++)
        scores[key * stride] = -INFINITY;
}

/* Only blocks at the ends of a panel's keys have any that some of its queries do not see. */
static void hide_scores(const struct rows *rows, struct span block)
{
    struct strides strides = rows->blocking->scores;
    int64_t group = rows->attention->group, query = rows->first / group;
    int64_t keys = block.end - block.first;

    if (attention_visible_keys(rows, query).end >= block.end &&
        attention_visible_keys(rows, (rows->first + rows->count - 1) / group).first <= block.first)
        return;
    for (int64_t row = 0; row < rows->count; query++) {
        struct span seen = attention_visible_keys(rows, query);

        for (; row < min_of((query + 1) * group - rows->first, rows->count); row++) {
            float *scores = scores_of(rows) + row * strides.row;

            hide(scores, strides.column, 0, min_of(seen.first - block.first, keys));
            hide(scores, strides.column, max_of(seen.end - block.first, 0), keys);
        }
    }
}

static void fold_scores(const struct rows *rows, const struct kernel *kernel, int64_t keys,
                        struct partial partial)
{
    const struct attention *a = rows->attention;
    bool in_lanes = rows->blocking->rows_in_lanes;
    int64_t stride = in_lanes ? rows->blocking->scores.column : rows->blocking->scores.row;
    struct short_stream_args stream;

    stream.ports[FOLD_SCORES] = (struct port_binding){{scores_of(rows)}, stride * F32_BYTES};
    stream.ports[FOLD_GREATEST] = (struct port_binding){{partial.greatest}, F32_BYTES};
    stream.ports[FOLD_SUMS] = (struct port_binding){{partial.sums}, F32_BYTES};
    stream.ports[FOLD_WEIGHTS] =
        (struct port_binding){{rows->job->scratch + a->weights_at}, stride * a->operand_bytes};
    call(kernel, &stream, in_lanes ? keys : rows->count, in_lanes ? rows->count : keys);
}

static float *factors_of(const struct rows *rows)
{
    return (float *)(rows->job->scratch + rows->attention->factors_at);
}

/* Finds the factors that take weights from one greatest score to another, and scales the sums. */
static void rescale(const struct rows *rows, const float *from, const float *to, const float *sums)
{
    struct short_stream_args stream;

    stream.ports[RESCALE_OLD] = (struct port_binding){{from}};
    stream.ports[RESCALE_NEW] = (struct port_binding){{to}};
    stream.ports[RESCALE_SUMS] = (struct port_binding){{sums}};
    stream.ports[RESCALE_FACTORS] = (struct port_binding){{factors_of(rows)}};
    call(&rows->attention->rescale, &stream, 1, rows->count);
}

static void find_weights(const struct rows *rows, int64_t keys, bool is_first,
                         struct partial partial)
{
    float *previous = (float *)(rows->job->scratch + rows->attention->previous_at);

    if (!is_first)
        memcpy(previous, partial.greatest, rows->count * F32_BYTES);
    fold_scores(rows, &rows->blocking->find_greatest, keys, partial);
    if (!is_first)
        rescale(rows, previous, partial.greatest, partial.sums);
    fold_scores(rows, &rows->blocking->find_weights, keys, partial);
}

/* What this thread is likely to read after a block: more keys of this head, or those of the next.
 */
static struct slab slab_after(const struct rows *rows, struct span block)
{
    struct slab slab = slab_of(rows, ATTENTION_KEY, block.end, rows->keys.end);

    if (slab.count || rows->blocking != &rows->attention->by_query ||
        rows->key_head + 1 == rows->attention->key_heads)
        return slab;
    slab = slab_of(rows, ATTENTION_KEY, rows->keys.first, rows->keys.end);
    slab.key_head++;
    return slab;
}

/* The factors apply once, with the block's first slab. */
static void multiply_values(const struct rows *rows, struct span block, bool is_first,
                            struct partial partial)
{
    const struct attention *a = rows->attention;
    float *factors = factors_of(rows);

    for (int64_t first = block.first; first < block.end; is_first = false) {
        struct slab slab = slab_of(rows, ATTENTION_VALUE, first, block.end);
        int64_t weights = (first - block.first) * rows->blocking->scores.column * a->operand_bytes;

        first += slab.count;
        multiply(rows, &rows->blocking->multiply_values,
                 (struct thin_args){
                     rows->count, slab.count, rows->job->scratch + a->weights_at + weights,
                     operand_of(rows, slab), (char *)partial.values, is_first ? NULL : factors},
                 first < block.end ? slab_of(rows, ATTENTION_VALUE, first, block.end)
                                   : slab_after(rows, block));
        for (int64_t row = 0; first < block.end && row < rows->count; row++)
            factors[row] = 1;
    }
}

/* The greatest is finite, so that scores which are all -inf give weights of 0. */
static void clear_statistics(const struct rows *rows, struct partial partial)
{
    for (int64_t row = 0; row < rows->count; row++) {
        partial.greatest[row] = -FLT_MAX;
        partial.sums[row] = 0;
    }
}

static void clear_values(const struct rows *rows, struct partial partial)
{
    memset(partial.values, 0, rows->count * rows->attention->values.channels * F32_BYTES);
}

void attention_attend(const struct rows *rows, struct span keys, struct partial partial)
{
    clear_statistics(rows, partial);
    if (keys.first == keys.end) {
        clear_values(rows, partial);
        return;
    }
    fetch(rows, slab_of(rows, ATTENTION_KEY, keys.first, keys.end));
    pack_queries(rows);
    for (struct span block = {keys.first}; block.first < keys.end; block.first = block.end) {
        block.end = min_of(block.first + rows->blocking->block_keys, keys.end);
        multiply_keys(rows, block);
        if (rows->attention->adjusts)
            adjust_scores(rows, block);
        hide_scores(rows, block);
        find_weights(rows, block.end - block.first, block.first == keys.first, partial);
        multiply_values(rows, block, block.first == keys.first, partial);
    }
}

void attention_merge(const struct rows *rows, char *partials, int64_t count, struct partial total)
{
    int64_t bytes = partial_bytes(rows->attention, rows->count);
    int64_t channels = rows->attention->values.channels;
    struct short_stream_args stream;

    clear_statistics(rows, total);
    clear_values(rows, total);
    for (int64_t i = 0; i < count; i++) {
        const float *greatest = partial_at(partials + i * bytes, rows->count).greatest;

        for (int64_t row = 0; row < rows->count; row++)
            total.greatest[row] = fmaxf(total.greatest[row], greatest[row]);
    }
    stream.ports[SCALE_BY] = (struct port_binding){{factors_of(rows)}, F32_BYTES};
    stream.ports[SCALE_TOTAL] = (struct port_binding){{total.values}, channels * F32_BYTES};
    for (int64_t i = 0; i < count; i++) {
        struct partial part = partial_at(partials + i * bytes, rows->count);

        rescale(rows, part.greatest, total.greatest, part.sums);
        for (int64_t row = 0; row < rows->count; row++)
            total.sums[row] += part.sums[row];
        stream.ports[SCALE_VALUES] = (struct port_binding){{part.values}, channels * F32_BYTES};
        call(&rows->attention->add_scaled, &stream, rows->count, channels);
    }
}

void attention_finish(const struct rows *rows, struct partial partial)
{
    const struct attention *a = rows->attention;
    const int64_t *dims = primitive_destination(rows->job->desc)->dims;
    int64_t channels = a->values.channels;
    struct short_stream_args stream;

    stream.taps = 0;
    FOR_EACH_RUN(run, rows)
    {
        int64_t row = rows->batch * dims[HEAD] * dims[TOKEN] +
                      (run.axis == HEAD ? run.query * dims[HEAD] + run.head
                                        : run.head * dims[TOKEN] + run.query);

        stream.ports[SCALE_VALUES] =
            (struct port_binding){{partial.values + run.index * channels}, channels * F32_BYTES};
        stream.ports[SCALE_BY] = (struct port_binding){{partial.sums + run.index}, F32_BYTES};
        chain_run_short(&a->chain, &a->finish, rows->job->args,
                        &(struct tile){row, 0, run.count, channels}, &stream);
    }
}
