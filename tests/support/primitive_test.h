/* Runs a primitive on this machine between guard pages, and compares it with an f64 reference.
 *
 *     struct trial *t = trial_begin(PRIMITIVE_LRN, _i);
 *     trial_slot(t, SOURCE, source, 0);
 *     t->desc.params.lrn = ...;
 *     trial_random_post_ops(t, destination);
 *     ck_assert(trial_run(t, NULL));
 *     trial_check(t, naive_lrn, 1e-5);
 *     trial_end(t);
 */
#ifndef SUPPORT_PRIMITIVE_TEST_H
#define SUPPORT_PRIMITIVE_TEST_H

#include "primitives/primitive.h"
#include "support/random.h"
#include "support/test.h"

struct trial {
    struct random random;
    struct primitive_desc desc;
    struct target target;       /* this machine's, unless the test changes it */
    bool in_place;              /* the run stores over an operand, if one has the same layout */
    bool checks_open;           /* trial_check always has a run with every dimension open */
    char *args[MAX_ARGS];       /* the address of each argument's element [0, 0, ...] */
    const char *implementation; /* the name of the one that ran */
};

/* An element's position. Unused axes are 0. */
struct position {
    int64_t at[RVG_MAX_RANK];
};

/* Steps in row-major order, and returns false after the last. */
bool position_next(struct position *position, const struct memory_desc *memory);

struct trial *trial_begin(enum primitive_kind kind, uint64_t seed);
void trial_end(struct trial *trial);

/* These make an argument. One that is read gets random values: floats in [-1, 1), integers in
 * [-100, 100]. The gaps between elements hold NaN. */
void trial_slot(struct trial *trial, int slot, struct memory_desc memory, uint64_t flags);
struct value trial_operand(struct trial *trial, struct memory_desc memory);
void trial_store(struct trial *trial, struct post_ops *chain, struct value value,
                 struct memory_desc memory);

void trial_drop_slot(struct trial *trial, int slot);

/* Appends an f32 post-op. Its params, and any third input, may be set afterwards. */
struct value trial_post_op(struct post_ops *chain, const char *function, struct value a,
                           struct value b);

#define NO_VALUE ((struct value){VALUE_NONE, 0})

/* Appends `count` well-conditioned post-ops, with operands in any broadcast and layout. */
struct value trial_random_chain(struct trial *trial, struct post_ops *chain, struct value start,
                                const struct memory_desc *dims, int count);

/* Gives the primitive a random chain, often short or empty, that ends in `destination`. */
void trial_random_post_ops(struct trial *trial, struct memory_desc destination);

/* The same dims, as if they were a slice of a tensor that is wider on some axes. */
struct memory_desc trial_widen(struct trial *trial, struct memory_desc dense);

/* An f32 tensor of at most about `elements`, with awkward dims, in any order, at times widened. */
struct memory_desc trial_random_memory(struct trial *trial, int rank, int64_t elements);

double trial_get(const struct trial *trial, int arg, struct position position);
void trial_set(struct trial *trial, int arg, struct position position, double value);

/* The reference's value of anything in a chain, given the primitive's results. */
double trial_evaluate(const struct trial *trial, const struct post_ops *chain, struct value value,
                      double result, struct position position);

/* Runs `only`, or the first implementation that accepts, and returns false if it is declined.
 * It runs on one thread and on several, and fails the test unless they agree in every bit, the
 * inputs are intact, and nothing but the destinations' elements was written. Random regions of the
 * result, computed as in a loop, must have those bits too. */
bool trial_run(struct trial *trial, const struct implementation *only);

/* As trial_run on one thread, for a run that should fail. */
rvg_status trial_status(struct trial *trial);

/* Makes the primitive and releases it: a scenario for fail_each_allocation. */
rvg_status trial_create_and_end(struct trial *trial, const rvg_allocator *allocator);

/* Compares every store with the post-ops applied to `reference`. The tolerance is relative to the
 * largest result or store; infinities and NaN must match. A chain alone has a null reference.
 * Some trials are then run with their dims as the extents of open ones, and compared again. */
void trial_check(const struct trial *trial,
                 double (*reference)(const struct trial *, struct position), double tolerance);

/* For the files of this harness. */

enum { GAP = 0xff };

/* The bytes that an argument spans. */
struct block {
    char *start;
    size_t bytes;
};

size_t bytes_spanned(const struct memory_desc *memory);
void *trial_element(const struct trial *trial, int arg, const struct position *position);

/* A parallel-for in which only the last task finds work. Its scratch ends at the guard page. */
void last_task_first(void *user, void (*task)(void *, size_t), void *argument, size_t count);

/* Puts the results of a run with open dimensions in the trial's destinations, and returns the
 * implementation's name. Null if no dimension was drawn to be open. */
const char *trial_run_open(const struct trial *trial);

/* The trial's arguments as the primitive takes them: packed, where it asks for that. */
void bind_args(const struct trial *trial, const struct primitive *primitive, char **args);
void free_packed_args(const struct primitive *primitive, char **args);

/* A kernel that reads scratch or a vector register before writing it then gives NaN. */
void spoil_scratch(const struct plan *plan, const struct job *job);

/* The trial's destinations hold what `whole` computed. */
void trial_check_regions(const struct trial *trial, const struct primitive *whole);

#endif
