/* Non-maximum suppression. In the first phase an item is one class of one image, which has a
 * stretch of the result to itself. The second phase closes the gaps between those.
 *
 * Candidates are taken in groups, best first. A kernel compares a group with the boxes that are
 * kept so far, and then with each of its own members that is kept. */
#include <math.h>
#include <string.h>

#include "base/dtype.h"
#include "primitives/bundles.h"
#include "primitives/copy/copy.h"
#include "primitives/selection/ranking.h"
#include "primitives/validate.h"

enum { SUPPRESS, COMPACT };                          /* the phases */
enum { LOW = 0, HIGH = 2, AREA = 4, FIELDS };        /* of a box; a corner has two */
enum { CANDIDATES, KEPT, THRESHOLD, EXCESS, PORTS }; /* of the kernel */
enum { RESULT = SUPPRESSION_SLOTS, COLUMNS = 3, GROUP = 64, USUAL_CANDIDATES = 4 };

struct suppression {
    struct ranking ranking;
    struct kernel compare;
    int64_t room; /* the rows of the result for each class */
    int64_t kept; /* a place in a thread's scratch */
};

struct group {
    float fields[FIELDS][GROUP];
    float excess[GROUP]; /* above 0 once a candidate is suppressed */
};

/* The work on one class. */
struct sieve {
    const struct job *job;
    const float *boxes;
    int64_t image, class, *rows, count, limit;
    float (*kept)[FIELDS];
    float threshold[2]; /* their sum lies halfway between the threshold and the next float */
};

static void load_box(const struct sieve *sieve, int64_t index, struct group *group, int member)
{
    const struct primitive_desc *desc = sieve->job->desc;
    const int64_t *strides = desc->args[SUPPRESSION_BOXES].memory.strides;
    const float *box = sieve->boxes + index * strides[1];
    float area = 1;

    for (int axis = 0; axis < 2; axis++) {
        float a = box[axis * strides[2]], b = box[(axis + 2) * strides[2]];
        float low = a < b ? a : b, high = a < b ? b : a;

        if (desc->params.suppression.has_centres) {
            low = a - b / 2;
            high = a + b / 2;
        }
        group->fields[LOW + axis][member] = low;
        group->fields[HIGH + axis][member] = high;
        area *= high - low;
    }
    group->fields[AREA][member] = fabsf(area); /* so that no union is negative */
    group->excess[member] = 0;
}

/* Compares the members from `first` to below `end` with the last `count` boxes that were kept. */
static void compare(const struct sieve *sieve, int64_t count, struct group *group, int first,
                    int end)
{
    const struct suppression *suppression = sieve->job->state;
    struct short_stream_args args;

    args.rows = count;
    args.columns = end - first;
    args.taps = 0;
    memset(args.ports, 0, PORTS * sizeof *args.ports);
    args.ports[CANDIDATES].base = &group->fields[0][first];
    args.ports[KEPT].base = sieve->kept + sieve->count - count;
    args.ports[KEPT].row_stride = sizeof *sieve->kept;
    args.ports[THRESHOLD].base = sieve->threshold;
    args.ports[EXCESS].base = &group->excess[first];
    if (count && first < end)
        kernel_call(&suppression->compare, &args);
}

static void sift_group(struct sieve *sieve, const int64_t *entries, int size)
{
    struct group group;

    for (int i = 0; i < size; i++)
        load_box(sieve, entry_index(entries[i]), &group, i);
    compare(sieve, sieve->count, &group, 0, size);
    for (int i = 0; i < size && sieve->count < sieve->limit; i++) {
        if (group.excess[i] > 0)
            continue;
        int64_t *row = sieve->rows + sieve->count * COLUMNS;

        row[0] = sieve->image;
        row[1] = sieve->class;
        row[2] = entry_index(entries[i]);
        for (int field = 0; field < FIELDS; field++)
            sieve->kept[sieve->count][field] = group.fields[field][i];
        sieve->count++;
        compare(sieve, 1, &group, i + 1, size);
    }
}

/* Often the limit is reached early, so the candidates are sorted in stretches that grow. */
static void sift(struct sieve *sieve, const struct shortlist *list)
{
    for (int64_t done = 0, sorted = 0; done < list->count && sieve->count < sieve->limit;
         done += GROUP) {
        if (done == sorted) {
            sorted = 4 * (sorted + GROUP);
            entries_sort(list->entries + done, list->count - done, 0, sorted - done);
        }
        sift_group(sieve, list->entries + done, (int)min_of(GROUP, list->count - done));
    }
}

static int32_t least_key(const struct job *job)
{
    const struct suppression *suppression = job->state;
    const float *score = (const float *)job->args[SUPPRESSION_SCORE_THRESHOLD];

    if (!memory_is_present(&job->desc->args[SUPPRESSION_SCORE_THRESHOLD].memory))
        return NO_THRESHOLD;
    return ranking_key(&suppression->ranking, isnan(*score) ? INFINITY : *score);
}

static void suppress(const struct job *job)
{
    const struct suppression *suppression = job->state;
    int64_t classes = job_dim(job, SUPPRESSION_SCORES, 1);
    int64_t boxes = job_dim(job, SUPPRESSION_SCORES, 2);
    union {
        float value;
        int32_t bits;
    } overlap = {*(const float *)job->args[SUPPRESSION_OVERLAP_THRESHOLD]}, next = overlap;

    if (!(overlap.value >= 0 && overlap.value <= 1)) {
        *job->fault = "the threshold of overlap is not from 0 to 1";
        return;
    }
    next.bits++;
    for (int64_t item = job->first; item < job->end; item++) {
        struct shortlist list = {boxes + 1, least_key(job)};
        struct sieve sieve = {
            job,
            (const float *)job->args[SUPPRESSION_BOXES] +
                item / classes * job->desc->args[SUPPRESSION_BOXES].memory.strides[0],
            item / classes,
            item % classes,
            (int64_t *)job->args[RESULT] + item * suppression->room * COLUMNS,
            0,
            min_of(*(const int64_t *)job->args[SUPPRESSION_LIMIT], suppression->room),
            (float(*)[FIELDS])(job->scratch + suppression->kept),
            {overlap.value, (next.value - overlap.value) / 2}};
        struct short_stream_args scores;

        bind_bundle(job, 1, item, 1, &scores);
        ranking_collect(&suppression->ranking, job, scores.ports[0].base, boxes, &list);
        sift(&sieve, &list);
        ((int64_t *)job->shared)[item] = sieve.count;
    }
}

static void compact(const struct job *job)
{
    const struct suppression *suppression = job->state;
    const int64_t *counts = (const int64_t *)job->shared;
    int64_t(*rows)[COLUMNS] = (int64_t(*)[COLUMNS])job->args[RESULT];
    int64_t items = count_bundles(job->desc, 1, job->extents), total = 0;

    for (int64_t item = 0; item < items; total += counts[item++])
        memmove(rows + total, rows + item * suppression->room, counts[item] * sizeof *rows);
    *(int64_t *)job->args[SUPPRESSION_COUNT] = total;
}

static void run(const struct job *job)
{
    (job->phase == SUPPRESS ? suppress : compact)(job);
}

static int64_t count_items(const struct job *job)
{
    return job->phase == SUPPRESS ? count_bundles(job->desc, 1, job->extents) : 1;
}

/* Of a candidate's field and a kept box's. */
static expr_id combine(struct expr *e, enum expr_op op, int64_t field)
{
    expr_id candidate = expr_load(e, CANDIDATES, field * GROUP * (int64_t)sizeof(float));

    return expr_binary(e, op, candidate, expr_load(e, KEPT, field * (int64_t)sizeof(float)));
}

/* The rounded quotient intersection / union is above the threshold just if the exact one is above
 * the midpoint between that and the next float. Two fused products tell so without a division. */
static rvg_status create_comparison(struct plan *plan, struct kernel *kernel)
{
    static const struct port ports[PORTS] = {
        [CANDIDATES] = {RVG_F32, .same_every_row = true},
        [KEPT] = {RVG_F32, COLUMNS_BROADCAST},
        [THRESHOLD] = {RVG_F32, COLUMNS_BROADCAST, .same_every_row = true},
        [EXCESS] = {RVG_F32, .same_every_row = true}};
    struct expr e = {.arena = plan->kernels.arena};
    expr_id sides[2];

    for (int port = 0; port < PORTS; port++)
        expr_port(&e, ports[port]);
    for (int axis = 0; axis < 2; axis++) {
        expr_id low = combine(&e, EXPR_MAX_NUMBER, LOW + axis);
        expr_id side = expr_sub(&e, combine(&e, EXPR_MIN_NUMBER, HIGH + axis), low);

        sides[axis] = expr_with(&e, EXPR_MAX_NUMBER, side, 0);
    }
    expr_id excess = expr_mul(&e, sides[0], sides[1]);
    expr_id united = expr_sub(&e, combine(&e, EXPR_ADD, AREA), excess);

    for (int64_t part = 0; part < 2; part++)
        excess = expr_ternary(
            &e, EXPR_FNMA, expr_load(&e, THRESHOLD, part * (int64_t)sizeof(float)), united, excess);
    expr_fold_into(&e, EXPR_MAX_NUMBER, EXCESS, excess);
    return stream_create(&plan->kernels, &(struct stream_desc){"overlaps", &e, DOWN_ROWS, 0, GROUP},
                         kernel);
}

static rvg_status prepare(struct plan *plan)
{
    const struct arg *args = plan->desc->args;
    const struct memory_desc *result = &args[RESULT].memory;
    int64_t items = count_bundles(plan->desc, 1, NULL);
    bool is_plain = stores_unchanged(plan->desc, RVG_S64) && result->strides[1] == 1 &&
                    (result->strides[0] == COLUMNS || result->dims[0] == 1);
    struct suppression *suppression;

    for (int slot = SUPPRESSION_BOXES; slot <= SUPPRESSION_SCORE_THRESHOLD; slot++)
        is_plain &= !dtype_is_narrow_float(args[slot].memory.dtype);
    if (!is_plain)
        return DECLINE("it needs boxes and thresholds in f32, and a dense result");
    RVG_TRY(NEW(plan->kernels.arena, suppression, 1));
    suppression->room = result->dims[0] / items;
    suppression->kept = plan_reserve(plan, suppression->room * (int64_t)sizeof(float[FIELDS]));
    plan->state = suppression;
    plan->items[SUPPRESS] = items;
    plan->items[COMPACT] = 1;
    plan->shared_bytes = items * sizeof(int64_t);
    RVG_TRY(ranking_plan(plan, &suppression->ranking, (struct top_k_params){0}, USUAL_CANDIDATES,
                         args[SUPPRESSION_SCORES].memory.dims[2]));
    return create_comparison(plan, &suppression->compare);
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *scores = &desc->args[SUPPRESSION_SCORES].memory;
    const struct memory_desc *boxes = &desc->args[SUPPRESSION_BOXES].memory;
    const struct memory_desc *result = primitive_destination(desc);
    bool fits = result == &desc->args[RESULT].memory && result->rank == 2 &&
                result->dims[1] == COLUMNS && !memory_is_open(result) && scores->rank == 3 &&
                memory_elements(scores) > 0 && scores->dims[2] <= INT32_MAX && boxes->rank == 3 &&
                memory_dim(boxes, 2) == 4 && memory_dim(boxes, 0) == memory_dim(scores, 0) &&
                memory_dim(boxes, 1) == memory_dim(scores, 2) &&
                desc->args[SUPPRESSION_COUNT].flags & ARG_WRITTEN;

    (void)inner_dims;
    for (int slot = 0; slot < SUPPRESSION_SLOTS; slot++) {
        const struct memory_desc *memory = &desc->args[slot].memory;

        if (slot == SUPPRESSION_SCORE_THRESHOLD && !memory_is_present(memory))
            continue;
        fits &= slot < SUPPRESSION_LIMIT ? dtype_is_float(memory->dtype) : memory->dtype == RVG_S64;
        fits &= slot <= SUPPRESSION_BOXES || memory->rank == 0;
    }
    REQUIRE(fits, "its arguments do not fit together");
    return RVG_OK;
}

static const struct implementation by_groups = {"greedy", prepare, run, .count_items = count_items};

const struct primitive_class suppression_class = {
    SUPPRESSION_SLOTS, validate, (const struct implementation *const[]){&by_groups, NULL}};
