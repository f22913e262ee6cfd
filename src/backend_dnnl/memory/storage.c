#include "backend_dnnl/memory/storage.h"

#include "backend_dnnl/memory/offsets.h"
#include "base/util.h"

struct storage {
    struct live_range *ranges;
    size_t count;
    struct live_range **range_of; /* by scratch buffer */
};

static struct buffer *buffer_at(const struct lowering *l, struct location at)
{
    switch (at.space) {
    case SPACE_INPUT: return l->inputs.items[at.index];
    case SPACE_OUTPUT: return l->outputs.items[at.index];
    case SPACE_SCRATCH: return l->scratch.items[at.index];
    default: return NULL;
    }
}

static bool is_read_once(const struct lowering *l, const struct step *step,
                         const struct buffer *buffer)
{
    int readers = 0;

    for (unsigned i = 0; i < step->primitive->plan.desc->arg_count; i++)
        readers += buffer_at(l, step->args[i]) == buffer;
    return readers == 1;
}

static bool is_operand(const struct post_ops *post, unsigned arg)
{
    for (int i = 0; i < post->count * MAX_POST_OP_INPUTS; i++)
        if (same_value(post->ops[i / MAX_POST_OP_INPUTS].inputs[i % MAX_POST_OP_INPUTS],
                       (struct value){VALUE_ARG, arg}))
            return true;
    return false;
}

/* Whether a step may store over an argument, as post_ops.h allows: it is an operand in the
 * destination's layout, this step is its last use, and this step is the destination's first. */
static bool is_overwritable(const struct lowering *l, size_t index, unsigned arg)
{
    const struct step *step = &l->executable->steps.items[index];
    const struct primitive_desc *desc = step->primitive->plan.desc;
    const struct post_ops *post = &desc->attributes.post;
    struct location written = step->args[post->stores[0].arg];
    const struct buffer *destination = buffer_at(l, written),
                        *operand = buffer_at(l, step->args[arg]);

    return post->store_count + desc->attributes.inner.store_count == 1 &&
           destination->first_step == index && operand && is_operand(post, arg) &&
           operand->space == (destination->space == SPACE_OUTPUT ? SPACE_INPUT : SPACE_SCRATCH) &&
           operand->last_step == index && operand->bytes == destination->bytes &&
           step->args[arg].offset == written.offset &&
           memory_equal(&desc->args[arg].memory, primitive_destination(desc)) &&
           is_read_once(l, step, operand);
}

/* An output is offered every input that it could overwrite. A scratch buffer takes the first. */
static rvg_status share_in_place(struct lowering *l, struct storage *storage, size_t index)
{
    const struct step *step = &l->executable->steps.items[index];
    const struct buffer *destination =
        buffer_at(l, step->args[step->primitive->plan.desc->attributes.post.stores[0].arg]);

    if (!destination) /* an extent */
        return RVG_OK;
    if (destination->space == SPACE_OUTPUT && (destination->is_state || dims_of(l)->open.count))
        return RVG_OK; /* equal layouts at the bounds may differ at other extents */
    for (unsigned arg = 0; arg < step_arg_count(step); arg++) {
        if (!is_overwritable(l, index, arg))
            continue;
        const struct buffer *operand = buffer_at(l, step->args[arg]);

        if (destination->space != SPACE_OUTPUT) {
            storage->range_of[destination->index] = storage->range_of[operand->index];
            storage->range_of[destination->index]->last_step = destination->last_step;
            break;
        }
        RVG_TRY(PUSH(&l->executable->arena, l->executable->in_place,
                     (rvg_in_place_pair){operand->index, destination->index}));
    }
    return RVG_OK;
}

static void note_use(struct buffer *buffer, size_t first, size_t last)
{
    if (!buffer)
        return;
    if (!buffer->is_live || first < buffer->first_step)
        buffer->first_step = first;
    buffer->last_step = max_of(buffer->last_step, last);
    buffer->is_live = true;
}

/* What lasts from turn to turn, or is used outside the scan, is alive for all of it. */
static void keep_alive_in_scan(const struct lowering *l, size_t first, size_t end)
{
    const struct step *steps = l->executable->steps.items;

    for (const struct step *step = &steps[first]; step < &steps[end]; step++)
        for (unsigned i = 0; i < step_arg_count(step); i++) {
            struct buffer *buffer = buffer_at(l, step->args[i]);

            if (buffer && (step->args[i].advance.bytes || buffer->first_step < first ||
                           buffer->last_step >= end))
                note_use(buffer, first, end - 1);
        }
}

/* The steps of a loop take turns, so all that they use is alive from the first of them to the last.
 */
static void find_first_and_last_uses(const struct lowering *l)
{
    const struct step *steps = l->executable->steps.items;

    for (size_t first = 0, end; first < l->executable->steps.count; first = end) {
        end = first + step_span(&steps[first]);
        for (const struct step *step = &steps[first]; step < &steps[end]; step++)
            for (unsigned i = 0; i < step_arg_count(step); i++)
                note_use(buffer_at(l, step->args[i]), first, end - 1);
    }
    for (size_t first = 0; first < l->executable->steps.count; first++)
        keep_alive_in_scan(l, first, first + steps[first].scan.step_count);
}

static rvg_status list_live_ranges(struct lowering *l, struct storage *storage)
{
    for (size_t index = 0, scan_end = 0; index < l->executable->steps.count; index++) {
        const struct step *step = &l->executable->steps.items[index];

        scan_end = max_of(scan_end, index + step->scan.step_count);
        if (step->primitive && index >= scan_end && !step->primitive->plan.desc->attributes.in_loop)
            RVG_TRY(share_in_place(l, storage, index));
        for (unsigned i = 0; i < step_arg_count(step); i++) {
            const struct buffer *buffer = buffer_at(l, step->args[i]);

            if (step->args[i].space != SPACE_SCRATCH || storage->range_of[buffer->index])
                continue;
            storage->ranges[storage->count] =
                (struct live_range){buffer->first_step, buffer->last_step, buffer->bytes};
            storage->range_of[buffer->index] = &storage->ranges[storage->count++];
        }
    }
    return RVG_OK;
}

rvg_status plan_storage(struct lowering *l)
{
    struct storage storage = {0};
    struct memory_plan plan;

    RVG_TRY(NEW(&l->arena, storage.ranges, l->scratch.count));
    RVG_TRY(NEW(&l->arena, storage.range_of, l->scratch.count));
    find_first_and_last_uses(l);
    RVG_TRY(list_live_ranges(l, &storage));
    RVG_TRY(plan_memory(&l->arena, storage.ranges, storage.count, &plan));
    FOR_EACH (struct step, step, l->executable->steps)
        for (struct location *at = step->args; at && at < step->args + step_arg_count(step); at++)
            if (at->space == SPACE_SCRATCH)
                *at = (struct location){
                    SPACE_SCRATCH, 0,
                    dim_add(dims_of(l), storage.range_of[at->index]->offset, at->offset),
                    at->advance};
    l->executable->tensor_bytes = plan.bytes;
    l->executable->live_bytes = plan.live_bytes;
    return RVG_OK;
}
