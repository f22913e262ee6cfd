/* Attention, as the files of this folder share it.
 *
 * A *row* is one query of one head. The rows that share a head of keys are numbered query by query,
 * so that a query's rows are neighbours, and a few of them go through the keys together, a block of
 * keys at a time. Their softmax is online: what earlier blocks gave is scaled down whenever the
 * greatest score grows. So scratch holds the scores of one block, however many keys there are. */
#ifndef PRIMITIVES_ATTENTION_ATTENTION_H
#define PRIMITIVES_ATTENTION_ATTENTION_H

#include "base/util.h"
#include "cpu/thin_product.h"
#include "primitives/chain.h"
#include "primitives/implementation.h"

/* The axes of every argument but the lengths. The mask has the keys in place of channels. */
enum { BATCH, HEAD, TOKEN, CHANNEL, ATTENTION_RANK };

/* The keys that one item takes where there are too few rows to share among threads. */
enum { CHUNK_KEYS = 256 };

/* Slabs are multiples of so many keys, as tiles mostly are. */
enum { SLAB_GRAIN = 4 };

/* The ports of the stream kernels. */
enum { COPY_FROM, COPY_TO };
enum { ADJUST_SCORES, ADJUST_MASK };
enum { FOLD_SCORES, FOLD_GREATEST, FOLD_SUMS, FOLD_WEIGHTS };
enum { RESCALE_OLD, RESCALE_NEW, RESCALE_SUMS, RESCALE_FACTORS };
enum { SCALE_VALUES, SCALE_BY, SCALE_TOTAL };

/* In elements. */
struct strides {
    int64_t row, column;
};

/* The kernels for one number of rows, and the layout of their scratch. */
struct blocking {
    int64_t rows, block_keys;
    int64_t slab_keys; /* a block is multiplied in slabs, each of which stays in L1 */
    /* Vectors of scores run along the rows where those fill enough lanes, and else along keys. */
    bool rows_in_lanes;
    struct strides queries, scores; /* by row, and by channel or key */
    struct kernel pack_queries, multiply_keys, find_greatest, find_weights, multiply_values;
};

/* The keys or the values. */
struct cache {
    int64_t channels, strides[ATTENTION_RANK]; /* in bytes */
    bool is_dense;                             /* a head's tokens leave no gaps */
    /* If the products cannot read it as it lies, each slab is first converted into scratch. */
    bool is_staged;
    struct kernel stage;
};

struct attention {
    int64_t key_heads, group; /* each serves a group of heads of queries */
    int64_t operand_bytes;    /* of the products */
    struct cache keys, values;

    /* Up to `few_queries`, an item is one query and a chunk of keys, and a second phase merges the
     * chunks. With more, an item is a panel of rows and all their keys. */
    int64_t few_queries;
    struct blocking by_query, by_panel;

    bool adjusts; /* scores take a pass of their own, for the mask or the softcap */
    struct kernel adjust, rescale, add_scaled, finish;
    struct chain chain;

    /* Places in a thread's scratch. */
    int64_t queries_at, scores_at, weights_at, slab_at, partial_at, previous_at, factors_at;
};

/* What some keys give some rows: f32 arrays, which lie one after another. */
struct partial {
    float *greatest, *sums; /* of the scores, and of the weights */
    float *values;          /* weighted, but not yet divided by the sums */
};

static inline int64_t partial_bytes(const struct attention *attention, int64_t rows)
{
    return round_up(round_up(2 * rows, 4) + rows * attention->values.channels, 16) *
           (int64_t)sizeof(float);
}

static inline struct partial partial_at(void *memory, int64_t rows)
{
    float *floats = memory;

    return (struct partial){floats, floats + rows, floats + round_up(2 * rows, 4)};
}

/* A range of keys. */
struct span {
    int64_t first, end;
};

/* Some rows of one head of keys, in one entry of the batch. */
struct rows {
    const struct job *job;
    const struct attention *attention;
    const struct blocking *blocking;
    int64_t batch, key_head, first, count;
    int64_t length;   /* the keys that may be read */
    int64_t position; /* among those, of query 0 */
    struct span keys; /* that any of the rows sees */
};

/* The keys that a query sees; `end` is not below `first`. */
struct span attention_visible_keys(const struct rows *rows, int64_t query);

void attention_attend(const struct rows *rows, struct span keys, struct partial partial);

/* Merges partials that lie one after another. */
void attention_merge(const struct rows *rows, char *partials, int64_t count, struct partial total);

/* Divides by the sums, applies the post-ops, and stores. */
void attention_finish(const struct rows *rows, struct partial partial);

void attention_run(const struct job *job);
int64_t attention_count_items(const struct job *job);

#endif
