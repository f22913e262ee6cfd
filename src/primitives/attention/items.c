/* Cuts an attention into items, by the extents and lengths of this execution. */
#include "base/dtype.h"
#include "primitives/attention/attention.h"

enum { ATTEND, MERGE }; /* the phases */

/* Each head of keys, in each entry of the batch, has `tiles` of rows, and each tile `chunks`. */
struct grid {
    bool is_by_query;
    int64_t queries, heads, tiles, chunks;
};

/* Negative if it is out of range. */
static int64_t length_of(const struct job *job, int64_t batch)
{
    const struct memory_desc *lengths = &job->desc->args[ATTENTION_LENGTHS].memory;
    int64_t keys = job_dim(job, ATTENTION_KEY, TOKEN);

    if (!memory_is_present(lengths))
        return keys;
    int64_t length =
        dtype_read_index(lengths->dtype, job->args[ATTENTION_LENGTHS], batch * lengths->strides[0]);

    return length <= keys ? length : -1;
}

static struct grid grid_of(const struct job *job)
{
    const struct attention *a = job->state;
    int64_t batch = job_dim(job, ATTENTION_QUERY, BATCH),
            queries = job_dim(job, ATTENTION_QUERY, TOKEN);
    int64_t window = job->desc->params.attention.window, longest = 1;

    if (queries > a->few_queries)
        return (struct grid){false, queries, batch * a->key_heads,
                             divide_up(queries * a->group, a->by_panel.rows), 1};
    for (int64_t i = 0; i < batch; i++)
        longest = max_of(longest, length_of(job, i));
    return (struct grid){true, queries, batch * a->key_heads, queries,
                         divide_up(window ? min_of(window, longest) : longest, CHUNK_KEYS)};
}

static int64_t items_of(const struct grid *grid, int phase)
{
    return grid->heads * grid->tiles * (phase == ATTEND ? grid->chunks : grid->chunks > 1);
}

int64_t attention_count_items(const struct job *job)
{
    struct grid grid = grid_of(job);

    return items_of(&grid, job->phase);
}

/* Causal panels cost more the later they are, so they are taken from both ends in turn. */
static int64_t panel_at(const struct grid *grid, int64_t turn)
{
    return turn % 2 ? turn / 2 : grid->tiles - 1 - turn / 2;
}

/* False if the length is out of range. */
static bool find_rows(const struct job *job, const struct grid *grid, int64_t tile,
                      struct rows *rows)
{
    const struct attention *a = job->state;
    const struct blocking *blocking = grid->is_by_query ? &a->by_query : &a->by_panel;
    uint32_t causality = job->desc->params.attention.causality;
    int64_t head = tile / grid->tiles, turn = tile % grid->tiles;

    *rows = (struct rows){job, a, blocking, head / a->key_heads, head % a->key_heads};
    rows->first = (grid->is_by_query ? turn : panel_at(grid, turn)) * blocking->rows;
    rows->count = min_of(blocking->rows, grid->queries * a->group - rows->first);
    rows->length = length_of(job, rows->batch);
    if (rows->length < 0)
        return false;
    if (causality != CAUSAL_TOP_LEFT)
        rows->position = rows->length - grid->queries;
    if (causality == CAUSAL_RIGHT_PADDED)
        rows->position = max_of(rows->position, 0);
    if (memory_is_present(&job->desc->args[ATTENTION_MASK].memory))
        rows->length = min_of(rows->length, job_dim(job, ATTENTION_MASK, CHANNEL));
    rows->keys.first = attention_visible_keys(rows, rows->first / a->group).first;
    rows->keys.end = attention_visible_keys(rows, (rows->first + rows->count - 1) / a->group).end;
    return true;
}

/* Rows whose keys make one chunk are finished at once. */
static void run_item(const struct rows *rows, const struct grid *grid, int64_t tile, int64_t chunk)
{
    const struct job *job = rows->job;
    struct span keys = rows->keys;
    struct partial total = partial_at(job->scratch + rows->attention->partial_at, rows->count);
    int64_t chunks = grid->is_by_query ? divide_up(keys.end - keys.first, CHUNK_KEYS) : 1;
    int64_t bytes = partial_bytes(rows->attention, rows->count);

    if (chunks <= 1) {
        if (job->phase == ATTEND && chunk == 0) {
            attention_attend(rows, keys, total);
            attention_finish(rows, total);
        }
    } else if (job->phase == MERGE) {
        attention_merge(rows, job->shared + tile * grid->chunks * bytes, chunks, total);
        attention_finish(rows, total);
    } else if (chunk < chunks) {
        keys.first += chunk * CHUNK_KEYS;
        keys.end = min_of(keys.end, keys.first + CHUNK_KEYS);
        attention_attend(
            rows, keys,
            partial_at(job->shared + (tile * grid->chunks + chunk) * bytes, rows->count));
    }
}

void attention_run(const struct job *job)
{
    struct grid grid = grid_of(job);
    int64_t per_tile = job->phase == ATTEND ? grid.chunks : 1;
    int64_t end = min_of(job->end, items_of(&grid, job->phase));
    struct rows rows;

    for (int64_t item = job->first; item < end; item++) {
        if (!find_rows(job, &grid, item / per_tile, &rows)) {
            *job->fault = "a length of an attention is negative, or more than its keys";
            return;
        }
        run_item(&rows, &grid, item / per_tile, item % per_tile);
    }
}
