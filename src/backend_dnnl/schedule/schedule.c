/* A loop grows backwards from its last step. Each earlier step that feeds it joins if the loop then
 * saves more. One that does not join runs before the loop, and may be the last step of another. */
#include "backend_dnnl/schedule/schedule.h"

#include <math.h>
#include <string.h>

#include "backend_dnnl/lower/steps.h"
#include "backend_dnnl/schedule/nests.h"
#include "base/util.h"

/* How far back from its last step a loop looks. */
enum { REACH = 4 * MAX_LOOP_STEPS };

/* Steps by their index in the executable, the last first. */
struct members {
    int count;
    size_t steps[MAX_LOOP_STEPS];
};

struct scheduler {
    struct lowering *l;
    struct step *steps;
    const int64_t *tile; /* that the partition's rule asks for, or null */

    /* Of the members that were examined last. */
    struct loop_body body;
    struct body_step body_steps[MAX_LOOP_STEPS];
    struct link links[MAX_LOOP_STEPS][MAX_ARGS];
    const struct plan *plans[MAX_LOOP_STEPS];
    struct loop_bounds bounds;
    struct cost_model model;
};

static bool writes(const struct step *step, unsigned arg)
{
    return step->primitive->plan.desc->args[arg].flags & ARG_WRITTEN;
}

static bool same_buffer(struct location a, struct location b)
{
    return a.space == b.space && a.index == b.index;
}

/* Whether `other` reads a buffer that `writer` writes, or with `written`, writes one too. */
static bool shares_buffer(const struct step *writer, const struct step *other, bool written)
{
    for (unsigned i = 0; i < step_arg_count(writer); i++)
        for (unsigned j = 0; writes(writer, i) && j < step_arg_count(other); j++)
            if (writes(other, j) == written && same_buffer(writer->args[i], other->args[j]))
                return true;
    return false;
}

static bool is_member(const struct members *members, size_t step)
{
    for (int i = 0; i < members->count; i++)
        if (members->steps[i] == step)
            return true;
    return false;
}

/* The body */

/* Links all arguments that lie in one buffer. */
static void add_tensor(struct scheduler *s, const struct members *members, struct location at)
{
    int tensor = s->body.tensor_count;
    size_t uses = 0;

    for (int i = 0; i < members->count; i++) {
        const struct step *step = &s->steps[members->steps[members->count - 1 - i]];

        for (unsigned arg = 0; arg < step_arg_count(step); arg++)
            if (same_buffer(step->args[arg], at)) {
                rvg_dtype dtype = step->primitive->plan.desc->args[arg].memory.dtype;

                s->links[i][arg] =
                    (struct link){tensor, step->args[arg].offset / max_of(dtype_bytes(dtype), 1)};
                uses++;
            }
    }
    if (at.space != SPACE_SCRATCH || uses < s->l->scratch.items[at.index]->uses)
        s->body.kept_whole |= 1U << tensor;
    s->body.tensor_count++;
}

/* No tile can be placed for an argument whose offset follows the extents. */
static bool links_open_offset(const struct scheduler *s, const struct members *members)
{
    for (int i = 0; i < members->count; i++) {
        const struct step *step = &s->steps[members->steps[members->count - 1 - i]];

        for (unsigned arg = 0; arg < step_arg_count(step); arg++)
            if (s->links[i][arg].tensor != NO_TENSOR && dim_is_open(step->args[arg].offset))
                return true;
    }
    return false;
}

static bool is_read_later(const struct scheduler *s, const struct members *members, int writer,
                          struct location at)
{
    for (int i = 0; i < writer; i++) {
        const struct step *step = &s->steps[members->steps[i]];

        for (unsigned arg = 0; arg < step_arg_count(step); arg++)
            if (!writes(step, arg) && same_buffer(step->args[arg], at))
                return true;
    }
    return false;
}

/* False if there are too many tensors. */
static bool build_body(struct scheduler *s, const struct members *members)
{
    s->body = (struct loop_body){members->count, .steps = s->body_steps};
    for (int i = 0; i < members->count; i++) {
        const struct plan *plan = &s->steps[members->steps[members->count - 1 - i]].primitive->plan;

        s->body_steps[i] = (struct body_step){plan->desc, .links = s->links[i]};
        s->plans[i] = plan;
        for (int axis = 0; axis < primitive_destination(plan->desc)->rank; axis++)
            s->body_steps[i].alignment[axis] = region_alignment(plan, axis);
        for (unsigned arg = 0; arg < plan->desc->arg_count; arg++)
            s->links[i][arg] = (struct link){NO_TENSOR};
    }
    for (int i = 0; i < members->count; i++) {
        int writer = members->count - 1 - i;
        const struct step *step = &s->steps[members->steps[writer]];

        for (unsigned arg = 0; arg < step_arg_count(step); arg++) {
            if (!writes(step, arg) || s->links[i][arg].tensor != NO_TENSOR ||
                !is_read_later(s, members, writer, step->args[arg]))
                continue;
            if (s->body.tensor_count == MAX_LOOP_TENSORS)
                return false;
            add_tensor(s, members, step->args[arg]);
        }
    }
    return true;
}

/* A rule that fixes the tile takes every step that it can. */
static rvg_status examine(struct scheduler *s, const struct members *members,
                          struct nest_choice *choice)
{
    *choice = (struct nest_choice){APART_LOOP_IS_FULL};
    if (!build_body(s, members))
        return RVG_OK;
    choice->refusal = APART_NO_REGIONS;
    if (links_open_offset(s, members) || infer_bounds(&s->body, &s->bounds) != RVG_OK)
        return RVG_OK;
    if (s->tile) {
        *choice = nest_for_tile(&s->bounds, s->tile);
        choice->cycles_saved = members->count;
        return RVG_OK;
    }
    RVG_TRY(cost_model_open(&s->l->arena, &s->bounds, target_core(&s->l->request->target), s->plans,
                            &s->model));
    *choice = best_nest(&s->model);
    return RVG_OK;
}

/* Growing a loop */

static bool runs_regions(const struct step *step)
{
    return step->primitive && step->primitive->implementation->run_region;
}

/* Whether the members read what a step writes; or else, whether those that stay before them do. */
static bool feeds(const struct scheduler *s, const struct members *members, size_t step,
                  bool member)
{
    for (size_t later = step + 1; later <= members->steps[0]; later++)
        if (is_member(members, later) == member &&
            shares_buffer(&s->steps[step], &s->steps[later], false))
            return true;
    return false;
}

/* The parts of a concatenation gain nothing until the last of them has joined. */
static bool has_earlier_part(const struct scheduler *s, size_t first, size_t step)
{
    for (size_t earlier = first; earlier < step; earlier++)
        if (shares_buffer(&s->steps[step], &s->steps[earlier], true))
            return true;
    return false;
}

/* Whether the two steps together fit the first cache, which spares small graphs the search. */
static bool are_small(const struct scheduler *s, const struct step *a, const struct step *b)
{
    return !s->tile && a->primitive->moved_bytes + b->primitive->moved_bytes <=
                           target_core(&s->l->request->target)->l1_bytes;
}

static enum why_apart check_joining(const struct scheduler *s, const struct members *members,
                                    size_t step)
{
    const struct step *last = &s->steps[members->steps[0]];

    if (!runs_regions(&s->steps[step]) || !runs_regions(last))
        return APART_NO_REGIONS;
    if (members->count == 1 && are_small(s, &s->steps[step], last))
        return APART_IN_CACHE;
    if (feeds(s, members, step, false))
        return APART_NEEDED_EARLIER;
    return members->count == MAX_LOOP_STEPS ? APART_LOOP_IS_FULL : NOT_APART;
}

static enum why_apart why_no_gain(const struct scheduler *s, const struct step *step)
{
    return step->primitive->moved_bytes <= target_core(&s->l->request->target)->l2_bytes / 2
               ? APART_IN_CACHE
               : APART_COSTS_MORE;
}

struct loop_candidate {
    struct members members;
    struct nest_choice choice;
};

/* With `explains`, it notes in each step that it considers why that would stay apart. */
static rvg_status grow(struct scheduler *s, size_t first, size_t last, bool explains,
                       struct loop_candidate *best)
{
    struct members members = {1, {last}};

    *best = (struct loop_candidate){members};
    first = last - min_of(last - first, REACH);
    for (size_t index = last; index-- > first;) {
        struct step *step = &s->steps[index];

        if (!feeds(s, &members, index, true))
            continue;
        struct nest_choice choice = {check_joining(s, &members, index)};

        if (choice.refusal == NOT_APART) {
            members.steps[members.count++] = index;
            RVG_TRY(examine(s, &members, &choice));
            if (choice.refusal == NOT_APART && choice.cycles_saved > best->choice.cycles_saved)
                *best = (struct loop_candidate){members, choice};
            else if (!has_earlier_part(s, first, index))
                members.count--;
        }
        if (explains)
            step->why_apart = choice.refusal != NOT_APART ? choice.refusal : why_no_gain(s, step);
    }
    return RVG_OK;
}

/* Making it */

struct making {
    struct scheduler *s;
    const struct members *members;
    struct primitive *primitives[MAX_LOOP_STEPS];
};

static struct step *member_at(const struct making *m, int index)
{
    return &m->s->steps[m->members->steps[m->members->count - 1 - index]];
}

/* The step keeps the implementation that was chosen for whole tensors, and so its packed weights.
 */
static rvg_status get_primitive(void *user, int index, const struct primitive_desc *desc,
                                struct primitive **primitive)
{
    struct making *m = user;
    const struct primitive *whole = member_at(m, index)->primitive;

    RVG_TRY(find_primitive(m->s->l, desc, !target_has_rvv(&whole->plan.kernels.target),
                           &m->primitives[index]));
    *primitive = m->primitives[index];
    if ((*primitive)->implementation != whole->implementation)
        return DECLINE("it would change its implementation");
    for (unsigned arg = 0; arg < desc->arg_count; arg++) {
        const struct packing *a = primitive_packing(whole, arg),
                             *b = primitive_packing(*primitive, arg);

        if (a != b && (!a || !b || memcmp(a, b, sizeof *a) != 0))
            return DECLINE("it would pack argument %u otherwise", arg);
    }
    return RVG_OK;
}

/* The members become neighbours, after the steps that lay between them. */
static void install(struct making *m, struct loop *loop)
{
    const struct members *members = m->members;
    struct step *steps = m->s->steps, moved[MAX_LOOP_STEPS];
    size_t last = members->steps[0], to = members->steps[members->count - 1];

    for (int i = 0; i < members->count; i++) {
        struct primitive *whole = member_at(m, i)->primitive;

        moved[i] = *member_at(m, i);
        moved[i].primitive = m->primitives[i];
        moved[i].why_apart = i < members->count - 1 ? NOT_APART : moved[i].why_apart;
        m->primitives[i] = whole;
        for (unsigned arg = 0; arg < step_arg_count(&moved[i]); arg++)
            if (is_tile_arg(&loop->body, i, arg))
                moved[i].args[arg] = (struct location){SPACE_NONE};
    }
    moved[0].loop = loop;
    for (size_t from = to; from < last; from++)
        if (!is_member(members, from))
            steps[to++] = steps[from];
    memcpy(&steps[to], moved, members->count * sizeof *moved);
}

static rvg_status make_loop(struct scheduler *s, const struct loop_candidate *candidate)
{
    struct making m = {s, &candidate->members};
    struct loop *loop;

    build_body(s, &candidate->members);
    RVG_TRY(infer_bounds(&s->body, &s->bounds));
    rvg_status status = loop_create(&s->l->executable->arena, &s->bounds, &candidate->choice.nest,
                                    &(struct primitive_source){get_primitive, &m}, &loop);

    if (status == RVG_OK)
        install(&m, loop);
    for (int i = 0; i < candidate->members.count; i++)
        shared_release(m.primitives[i]);
    return status;
}

/* Schedules the steps from `first` up to `end`. */
static rvg_status schedule_partition(struct scheduler *s, size_t first, size_t end)
{
    while (end-- > first + 1) {
        struct loop_candidate best, without_last;

        RVG_TRY(grow(s, first, end, true, &best));
        if (best.members.count == 1)
            continue;
        /* Without its last step, a loop may be free to cut another axis, and save more. */
        RVG_TRY(grow(s, first, best.members.steps[1], false, &without_last));
        if (without_last.choice.cycles_saved > best.choice.cycles_saved) {
            for (int i = 1; i < best.members.count; i++)
                s->steps[best.members.steps[i]].why_apart = APART_BETTER_LOOP;
            continue;
        }
        rvg_status status = make_loop(s, &best);

        if (status == RVG_UNSUPPORTED) {
            log_line(log_of(s->l), LOG_DECISIONS, "no loop: %s", rvg_last_error());
            s->steps[best.members.steps[1]].why_apart = APART_NO_REGIONS;
            continue;
        }
        RVG_TRY(status);
        end -= best.members.count - 1;
    }
    return RVG_OK;
}

/* A scan's steps keep their order, and tiles do not follow addresses that advance. */
static bool has_scan(const struct scheduler *s, size_t first, size_t end)
{
    while (first < end && !s->steps[first].scan.step_count)
        first++;
    return first < end;
}

rvg_status schedule_loops(struct lowering *l)
{
    const struct lowering_request *request = l->request;
    size_t count = l->executable->steps.count;
    struct scheduler *s;

    if (!request->partitions || count < 2)
        return RVG_OK;
    RVG_TRY(NEW(&l->arena, s, 1));
    s->l = l;
    s->steps = l->executable->steps.items;
    for (size_t first = 0, end; first < count; first = end) {
        size_t partition = s->steps[first].partition, own = partition - request->first_partition;

        for (end = first + 1; end < count && s->steps[end].partition == partition;)
            end++;
        if (partition == RVG_NO_PARTITION || request->partitions[own].count == 1 ||
            has_scan(s, first, end))
            continue;
        s->tile = request->tiles[own][0] ? request->tiles[own] : NULL;
        RVG_TRY(schedule_partition(s, first, end));
    }
    return RVG_OK;
}
