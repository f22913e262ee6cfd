/* The driver of softmax, normalisation and reduction.
 *
 * A row is the elements of the source that differ only along the folded axes, wherever they lie in
 * memory. Each kind describes a few sweeps, which the driver runs over a block of rows while that
 * is in cache. A sweep over the elements may fold them into statistics of their row, such as a sum.
 * A sweep over the rows turns statistics into others, or into results. The driver decides which way
 * the vectors run, and shares very long rows among threads. */
#ifndef PRIMITIVES_REDUCE_H
#define PRIMITIVES_REDUCE_H

#include "cpu/expr.h"
#include "primitives/implementation.h"

enum { MAX_STATISTICS = 4, MAX_SWEEPS = 5, MAX_FOLDS = 2 };

enum sweep_kind { OVER_ELEMENTS, OVER_ROWS };

/* What becomes of the value that a sweep computes. */
enum sweep_output {
    NO_OUTPUT,
    NEW_ELEMENTS, /* later sweeps read it in place of the element */
    RESULT,       /* it goes through the post-ops */
};

struct sweep_fold {
    int statistic;
    enum expr_op op;
};

struct reduce;
struct sweep_builder;

struct sweep_desc {
    const char *name;
    enum sweep_kind kind;
    /* Adds the sweep to the builder's expression, and gives its value. Over the elements, `x` is
     * the source after the inner chain, or what an earlier sweep made of that. */
    expr_id (*build)(struct sweep_builder *b, expr_id x);
    enum sweep_output output;
    struct sweep_fold folds[MAX_FOLDS];
    uint64_t slots; /* bit i: it uses argument i */
};

/* The first sweep is over the elements. One over the rows stands just before or after the last over
 * the elements, and only after it may it use arguments. */
struct reduce_desc {
    uint32_t axes; /* that are folded */
    struct sweep_desc sweeps[MAX_SWEEPS];
    const struct post_ops *post; /* null for the descriptor's own */
    bool only_averages; /* every fold is a sum that is read as a mean, and no statistic is stored */
};

struct sweep_builder {
    const struct primitive_desc *desc;
    const struct reduce *reduce;
    struct expr *e;

    /* The driver's own. */
    const struct sweep_desc *sweep;
    const struct chain *chain;
    bool is_pipelined;                /* a statistic that is set is then not stored */
    expr_id computed[MAX_STATISTICS]; /* but kept here; 0 for one that is in memory */
    int64_t offsets[MAX_STATISTICS];  /* from a statistic's port to this sweep's row, in bytes */
};

/* How many elements a row has, and the reciprocal of that. */
expr_id sweep_count(struct sweep_builder *b);
expr_id sweep_share(struct sweep_builder *b);

expr_id sweep_slot(struct sweep_builder *b, int slot);
void sweep_set_slot(struct sweep_builder *b, int slot, expr_id value);
expr_id sweep_statistic(struct sweep_builder *b, int statistic);
void sweep_set_statistic(struct sweep_builder *b, int statistic, expr_id value);

/* Folds a value into the statistic of the sweep's folds[fold]. */
void sweep_fold(struct sweep_builder *b, int fold, expr_id value);

/* The parts of an implementation. */
rvg_status reduce_prepare(struct plan *plan, const struct reduce_desc *desc);
void reduce_run(const struct job *job);
void reduce_run_region(const struct job *job, const struct region *region);

/* For a kind's checks: the source is there, has the result's rank, and has these axes. */
rvg_status reduce_validate(const struct primitive_desc *desc, uint32_t axes);

/* The dims with size 1 along the axes. */
struct memory_desc reduce_row_dims(const struct memory_desc *source, uint32_t axes);

#endif
