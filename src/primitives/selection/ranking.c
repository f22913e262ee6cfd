#include "primitives/selection/ranking.h"

#include <math.h>

#include "base/dtype.h"
#include "cpu/stream.h"

enum { FROM, TO }; /* the ports of each kernel */
enum { SHORTEST_BLOCK = 16, LONGEST_BLOCK = 256, INFINITY_KEY = 0x7f800000 };

/* Sorting */

enum { INSERTION_SORTED = 10 };

/* Moves the entries that beat a random one before it, and returns its new place. The loop has no
 * branch that depends on the data. */
static int64_t partition(int64_t *entries, int64_t count)
{
    uint64_t random = (uint64_t)entries[0] * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    int64_t *last = entries + count - 1, *chosen = entries + (random * count >> 32);
    int64_t pivot = *chosen, *worse = entries, *next = entries;

    *chosen = *last;
    do {
        int64_t entry = *next;

        *next = *worse;
        *worse = entry;
        worse += entry > pivot;
    } while (++next < last);
    *last = *worse;
    *worse = pivot;
    return worse - entries;
}

/* A quicksort that skips the parts which nobody asked for. Only the shorter part takes a call. */
void entries_sort(int64_t *entries, int64_t count, int64_t first, int64_t end)
{
    while (first < count && end > 0 && count > INSERTION_SORTED) {
        int64_t better = partition(entries, count), skipped = better + 1;

        if (better < count / 2) {
            entries_sort(entries, better, first, end);
            entries += skipped;
            count -= skipped;
            first -= skipped;
            end -= skipped;
        } else {
            entries_sort(entries + skipped, count - skipped, first - skipped, end - skipped);
            count = better;
        }
    }
    if (first >= count || end <= 0)
        return;
    for (int64_t *next = entries + 1; next < entries + count; next++) {
        int64_t entry = *next, *place = next;

        for (; place > entries && place[-1] < entry; place--)
            *place = place[-1];
        *place = entry;
    }
}

/* Collecting */

enum { AT_ONCE = 4 };

/* Drops all but the wanted entries. What comes later must beat the worst of those. */
static void trim(struct shortlist *list)
{
    entries_sort(list->entries, list->count, list->wanted - 1, list->wanted);
    list->count = list->wanted;
    list->threshold = entry_key(list->entries[list->wanted - 1]);
}

/* Gives the first key above the threshold. Most are not, so a few share one branch. */
static const int32_t *next_above(const int32_t *key, int64_t threshold)
{
    while (((threshold - key[0]) | (threshold - key[1]) | (threshold - key[2]) |
            (threshold - key[3])) >= 0)
        key += AT_ONCE;
    while (*key <= threshold)
        key++;
    return key;
}

/* `index` is that of the first key. There is room after them for those that end the search. */
static void offer(struct shortlist *list, int32_t *keys, int64_t count, int64_t index)
{
    const int32_t *key = keys, *end = keys + count;

    for (int i = 0; i < AT_ONCE; i++)
        keys[count + i] = INT32_MAX;
    for (; (key = *key > list->threshold ? key : next_above(key, list->threshold)) < end; key++) {
        list->entries[list->count++] = entry_of(*key, index + (key - keys));
        if (list->count == 4 * list->wanted)
            trim(list);
    }
}

/* Each row of `from` has one result, or each element if there is only one row. */
static void call(const struct kernel *kernel, struct port_binding from, void *to, int64_t rows,
                 int64_t columns)
{
    struct short_stream_args args;

    args.rows = rows;
    args.columns = columns;
    args.taps = 0;
    args.ports[FROM] = from;
    args.ports[TO] = (struct port_binding){{to}, sizeof(float)};
    kernel_call(kernel, &args);
}

int32_t ranking_key(const struct ranking *ranking, float number)
{
    int32_t key;

    call(&ranking->maxima_to_keys, (struct port_binding){{&number}}, &key, 1, 1);
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): the kernel has written it */
    return key;
}

/* Of the whole blocks. A NaN counts as the infinity next to it, which spares a second fold. */
static void find_block_keys(const struct ranking *ranking, const char *row, int64_t blocks,
                            void *keys)
{
    for (int64_t i = 0; i < blocks; i++)
        ((float *)keys)[i] = -INFINITY;
    call(&ranking->to_maxima, (struct port_binding){{row}, ranking->block * ranking->element_bytes},
         keys, blocks, ranking->block);
    call(&ranking->maxima_to_keys, (struct port_binding){{keys}}, keys, 1, blocks);
}

/* The wanted elements are at least as good as the worst of so many best blocks, which it returns. A
 * maximum of minus infinity proves nothing, since a block of NaNs may have it. */
static int64_t raise_threshold(struct shortlist *list, int32_t *block_keys, int64_t blocks)
{
    struct shortlist best = {list->wanted, -INFINITY_KEY, list->entries};

    offer(&best, block_keys, blocks, 0);
    if (best.count < best.wanted)
        return blocks;
    trim(&best);
    list->threshold = (int32_t)max_of(list->threshold, best.threshold - 1);
    return entry_index(best.entries[best.wanted - 1]);
}

void ranking_collect(const struct ranking *ranking, const struct job *job, const char *row,
                     int64_t length, struct shortlist *list)
{
    int32_t *block_keys = (int32_t *)(job->scratch + ranking->block_keys);
    int32_t *keys = (int32_t *)(job->scratch + ranking->keys);
    int64_t step = ranking->block, blocks = length / step;
    bool skips_most = blocks >= 2 * list->wanted;

    list->entries = (int64_t *)(job->scratch + ranking->entries);
    list->count = 0;
    if (skips_most || (blocks && list->threshold != NO_THRESHOLD)) {
        find_block_keys(ranking, row, blocks, block_keys);
    } else {
        step = LONGEST_BLOCK;
        blocks = 0;
    }
    int64_t worst = skips_most ? raise_threshold(list, block_keys, blocks) : blocks;

    for (int64_t block = 0;; block++) {
        int64_t bar = min_of(list->threshold, INFINITY_KEY - 1); /* that key may hide a NaN */

        while (block < blocks && block_keys[block] <= bar)
            block++;
        int64_t first = block * step, count = min_of(step, length - first);

        if (count <= 0)
            return;
        call(&ranking->to_keys, (struct port_binding){{row + first * ranking->element_bytes}}, keys,
             1, count);
        offer(list, keys, count, first);
        if (block == worst && block < blocks) /* later elements that only equal it lose the tie */
            list->threshold = (int32_t)max_of(list->threshold, block_keys[block]);
    }
}

/* Planning */

/* Port 0's elements as f32, of which the greatest is the best. */
static expr_id merit_of(struct expr *e, struct top_k_params order, int64_t offset)
{
    expr_id value = expr_convert(e, TYPE_F32, expr_load(e, FROM, offset));

    return order.smallest ? expr_with(e, EXPR_MUL, value, -1) : value;
}

/* A float's bits are in the order of its magnitude. Both zeros get the key 0, and all NaNs the one
 * next to an infinity's. */
expr_id ranking_key_of(struct expr *e, struct top_k_params order, int64_t offset)
{
    expr_id merit = merit_of(e, order, offset), zero = expr_float(e, 0);
    expr_id bits = expr_bitcast(e, TYPE_S32, expr_unary(e, EXPR_ABS, merit));
    expr_id above = expr_with(e, EXPR_MIN, bits, INFINITY_KEY + 1);
    expr_id below = expr_sub(e, expr_integer(e, TYPE_S32, 0), above);

    return order.nan_is_best ? expr_select(e, expr_binary(e, EXPR_LESS, merit, zero), below, above)
                             : expr_select(e, expr_binary(e, EXPR_LESS, zero, merit), above, below);
}

static rvg_status create_kernel(struct plan *plan, struct ranking *ranking,
                                struct top_k_params order, struct kernel *kernel)
{
    bool folds = kernel == &ranking->to_maxima, reads_maxima = kernel == &ranking->maxima_to_keys;
    struct expr e = {.arena = plan->kernels.arena};

    order.smallest &= !reads_maxima;
    expr_port(&e, (struct port){reads_maxima ? RVG_F32 : plan->desc->args[0].memory.dtype});
    expr_port(&e, folds ? (struct port){RVG_F32, COLUMNS_BROADCAST} : (struct port){RVG_S32});
    expr_id merit = merit_of(&e, order, 0);

    if (order.nan_is_best)
        merit = expr_with(&e, EXPR_MIN_NUMBER, merit, INFINITY);
    if (folds)
        expr_fold_into(&e, EXPR_MAX_NUMBER, TO, merit);
    else
        expr_store(&e, TO, 0, ranking_key_of(&e, order, 0));
    return stream_create(&plan->kernels,
                         &(struct stream_desc){folds ? "block_maxima" : "keys", &e, ALONG_ROWS,
                                               !folds, ranking->block, folds},
                         kernel);
}

rvg_status ranking_plan(struct plan *plan, struct ranking *ranking, struct top_k_params order,
                        int64_t usual, int64_t entries)
{
    const struct memory_desc *source = &plan->desc->args[0].memory;
    int64_t length = source->dims[source->rank - 1], block = SHORTEST_BLOCK;

    if (!memory_is_contiguous(source, source->rank - 1))
        return DECLINE("its rows are not contiguous");
    /* Each block costs about as much as reading a dozen more elements of each wanted one. */
    while (block < LONGEST_BLOCK && block * block * usual < 8 * length)
        block *= 2;
    ranking->element_bytes = dtype_bytes(source->dtype);
    ranking->block = block;
    ranking->entries = plan_reserve(plan, entries * (int64_t)sizeof(int64_t));
    ranking->block_keys = plan_reserve(plan, (length / block + AT_ONCE) * (int64_t)sizeof(int32_t));
    ranking->keys = plan_reserve(plan, (LONGEST_BLOCK + AT_ONCE) * sizeof(int32_t));
    RVG_TRY(create_kernel(plan, ranking, order, &ranking->to_keys));
    RVG_TRY(create_kernel(plan, ranking, order, &ranking->to_maxima));
    return create_kernel(plan, ranking, order, &ranking->maxima_to_keys);
}
