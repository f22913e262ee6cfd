/* Top k. An item is a row. */
#include <stdlib.h>

#include "base/dtype.h"
#include "cpu/pack.h"
#include "primitives/copy/copy.h"
#include "primitives/outer_axes.h"
#include "primitives/selection/ranking.h"
#include "primitives/validate.h"

enum { VALUES = TOP_K_SLOTS, ARGS };

/* The key of 2^24. From there on, unequal integers may have equal keys. */
enum { INEXACT_KEY = 0x4b800000 };

/* Ranks integers by all their bits: a sort by the low word, and then a stable one by the high. */
static void rank_exactly(const struct job *job, const char *row, int64_t length,
                         const struct shortlist *list)
{
    rvg_dtype dtype = job->desc->args[TOP_K_SOURCE].memory.dtype;
    int64_t flip = job->desc->params.top_k.largest ? 0 : -1;
    int64_t *by_high = list->entries, *by_low = by_high + length;

    for (int64_t i = 0; i < length; i++)
        by_low[i] = entry_of((int32_t)(dtype_read_index(dtype, row, i) ^ flip ^ INT32_MIN), i);
    entries_sort(by_low, length, 0, length);
    for (int64_t i = 0; i < length; i++)
        by_high[i] =
            entry_of(entry_key(dtype_read_index(dtype, row, entry_index(by_low[i])) ^ flip), i);
    entries_sort(by_high, length, 0, list->wanted);
    for (int64_t i = 0; i < list->wanted; i++)
        by_high[i] = by_low[entry_index(by_high[i])];
}

static void select_row(const struct job *job, char *const *at, int64_t length, int64_t k)
{
    const struct ranking *ranking = job->state;
    const struct arg *args = job->desc->args;
    int last = args->memory.rank - 1;
    int64_t bytes = ranking->element_bytes;
    struct shortlist list = {k, NO_THRESHOLD};

    ranking_collect(ranking, job, at[TOP_K_SOURCE], length, &list);
    entries_sort(list.entries, list.count, 0, k);
    if (dtype_is_index(args->memory.dtype) && (entry_key(list.entries[0]) >= INEXACT_KEY ||
                                               entry_key(list.entries[k - 1]) <= -INEXACT_KEY))
        rank_exactly(job, at[TOP_K_SOURCE], length, &list);
    for (int64_t i = 0; i < k; i++) {
        int64_t index = entry_index(list.entries[i]);

        ((int64_t *)at[TOP_K_INDICES])[i * args[TOP_K_INDICES].memory.strides[last]] = index;
        pack_element(at[VALUES] + i * args[VALUES].memory.strides[last] * bytes,
                     at[TOP_K_SOURCE] + index * bytes, bytes);
    }
}

static void run(const struct job *job)
{
    int last = job->desc->args[TOP_K_SOURCE].memory.rank - 1;
    int64_t length = job_dim(job, TOP_K_SOURCE, last), k = job_dim(job, VALUES, last);
    char *at[ARGS];

    if (k > length) {
        *job->fault = "k is greater than the length of its axis";
        return;
    }
    for (int64_t row = job->first; k && row < job->end; row++) {
        outer_seek(job, 1, row, at, ARGS);
        select_row(job, at, length, k);
    }
}

static int64_t count_items(const struct job *job)
{
    return outer_positions(job->desc, 1, job->extents);
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *source = &desc->args[TOP_K_SOURCE].memory;
    int64_t length = source->dims[source->rank - 1];
    int64_t k = desc->args[VALUES].memory.dims[source->rank - 1];
    struct ranking *ranking;

    if (!stores_unchanged(desc, source->dtype))
        return DECLINE("it only copies");
    RVG_TRY(NEW(plan->kernels.arena, ranking, 1));
    plan->state = ranking;
    plan->items[0] = outer_positions(desc, 1, NULL);
    return ranking_plan(plan, ranking, desc->params.top_k.largest ? LARGEST_FIRST : SMALLEST_FIRST,
                        k, dtype_is_index(source->dtype) ? 2 * length : min_of(4 * k, length));
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *source = &desc->args[TOP_K_SOURCE].memory;
    const struct memory_desc *values = &desc->args[VALUES].memory;
    const struct arg *indices = &desc->args[TOP_K_INDICES];
    bool fits = values == primitive_destination(desc) && dtype_bytes(source->dtype) &&
                source->rank > 0 && source->rank == values->rank &&
                indices->memory.dtype == RVG_S64 && indices->flags & ARG_WRITTEN &&
                memory_same_dims(&indices->memory, values);

    (void)inner_dims;
    for (int axis = 0; fits && axis < source->rank - 1; axis++)
        fits = memory_dim(source, axis) == memory_dim(values, axis);
    REQUIRE(fits, "its arguments do not fit together");
    return RVG_OK;
}

static const struct implementation by_blocks = {"ranking", prepare, run,
                                                .count_items = count_items};

const struct primitive_class top_k_class = {
    TOP_K_SLOTS, validate, (const struct implementation *const[]){&by_blocks, NULL}};
