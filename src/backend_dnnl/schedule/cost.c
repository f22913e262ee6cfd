/* Only what a loop changes is counted: cache misses on the tensors between its steps and on what
 * every tile reads again, the work that overlapping regions repeat, and a price for each call. */
#include "backend_dnnl/schedule/cost.h"

#include <math.h>
#include <stdlib.h>

#include "base/dtype.h"
#include "base/util.h"
#include "primitives/primitive.h"
#include "primitives/tiling.h"

enum { FLOPS_PER_CYCLE = 16, L1_BYTES_PER_CYCLE = 16, MEMORY_BYTES_PER_CYCLE = 4 };

/* These are below what one core measures, since memory is dearer when all cores share it. A step
 * that is asked for a region finds that its tables and its weights have left L1. */
enum { CALL_CYCLES = 2000, WEIGHT_BYTES_PER_CYCLE = 32 };

/* A line that two tiles share is a miss that nothing fetches ahead. */
enum { LINE_BYTES = 64, SHARED_LINE_COST = 3 };

/* A box that moves with the loop, within an array. */
struct access {
    int rank;
    struct interval intervals[RVG_MAX_RANK];
    int64_t sizes[RVG_MAX_RANK];
    int contiguous; /* the axis with a stride of 1, or -1 */
    double element_bytes, bytes;
    double passes; /* over all of it, when the step runs by itself */
};

/* About exp(-caches), in arithmetic that every host rounds alike, so that all choose one tile. */
static double survival_after(double caches)
{
    return 1 / (1 + caches * (1 + caches / 2 * (1 + caches / 3)));
}

/* The share of the `resident` bytes that is gone after `streamed` others have passed through L2. It
 * evicts at random, and fetching those that are gone evicts more. L1 is left out: a tile that fits
 * there costs more in calls than it saves. */
static double miss_rate(const struct core_facts *core, double resident, double streamed)
{
    double cache = (double)core->l2_bytes, rate = 1;

    for (int i = 0; i < 6; i++) { /* Newton's method, for rate = 1 - survival */
        double survival = survival_after((streamed + rate * resident) / cache);

        rate -= (rate - 1 + survival) / (1 - survival * resident / cache);
    }
    return rate;
}

/* Scratch beyond the cache has a price of its own, so that a loop is preferred where it is no
 * faster but keeps a large tensor from existing. */
static double scratch_cycles(const struct core_facts *core, double bytes)
{
    return fmax(bytes - (double)core->l2_bytes, 0);
}

/* To or from memory, for each byte that one step writes and the next reads. Writing it may miss.
 * Since it is read soon after, it is seldom gone again by then, but if so it is both written back
 * and fetched. */
static double transfers(double rate)
{
    return rate + 2 * rate * rate;
}

/* Of writing a tensor in one step and reading it in the next, among other bytes. */
static double passing_cycles(const struct core_facts *core, double bytes, double other_bytes)
{
    return bytes * transfers(miss_rate(core, bytes, other_bytes)) / MEMORY_BYTES_PER_CYCLE;
}

static double bytes_of(const struct primitive_desc *desc)
{
    double bytes = 0;

    for (unsigned arg = 0; arg < desc->arg_count; arg++)
        bytes += (double)memory_distinct_bytes(&desc->args[arg].memory);
    return bytes;
}

/* A tensor that dwarfs all that the loop reads and writes, as long attention's scores do, grows
 * faster than the model's inputs. To be rid of it is worth a share of the loop's work. */
static double outgrowing_cycles(const struct cost_model *model, double bytes)
{
    enum { LEAST_CACHES = 8, LEAST_RATIO = 4, SHARE_OF_WORK = 4 };
    double accessed = 0, work = 0;

    FOR_EACH (const struct access, access, model->accesses)
        accessed += access->passes > 1 ? 0 : access->bytes;
    for (int step = 0; step < model->bounds->body->step_count; step++)
        work += model->work[step];
    return bytes > LEAST_RATIO * accessed && bytes > LEAST_CACHES * (double)model->core->l2_bytes
               ? work / SHARE_OF_WORK
               : 0;
}

/* A column, such as an image's border, takes a line of the cache for each element. */
static double line_bytes_of(const struct memory_desc *memory)
{
    enum { CACHE_LINE = 64 };
    int64_t bytes = dtype_bytes(memory->dtype), run = 1, gap = CACHE_LINE;
    int order[RVG_MAX_RANK] = {0};

    axes_by_stride(memory, order);
    for (int i = memory->rank; i-- > 0 && memory->strides[order[i]];) {
        gap = min_of(llabs(memory->strides[order[i]]) * bytes, CACHE_LINE);
        if (llabs(memory->strides[order[i]]) != run)
            break;
        run *= memory->dims[order[i]];
    }
    return (double)memory_distinct_bytes(memory) *
           fmax((double)gap / (double)max_of(run * bytes, 1), 1);
}

static double step_by_step_cycles(const struct cost_model *model, int index)
{
    const struct loop_body *body = model->bounds->body;
    double written = 0, others = 0;

    FOR_EACH_USE (use, body, index) {
        double bytes = (double)memory_distinct_bytes(use.memory);

        written += use.desc->args[use.arg].flags & ARG_WRITTEN ? line_bytes_of(use.memory) : 0;
        others += bytes_of(use.desc) - bytes;
    }
    if (is_kept_whole(body, index))
        return passing_cycles(model->core, written, others) / 2;
    return passing_cycles(model->core, written, others) + scratch_cycles(model->core, written) +
           outgrowing_cycles(model, written);
}

/* A post-op's matrix that is broadcast over a batch, such as a mask, is read for each of it. */
static double passes_over(const struct primitive_desc *desc, unsigned arg)
{
    const struct memory_desc *memory = &desc->args[arg].memory;
    double passes = 1;

    if ((int)arg >= primitive_class_of(desc->kind)->slot_count)
        for (int axis = 0; axis < memory->rank - 2; axis++)
            passes *= memory->strides[axis] ? 1 : (double)memory->dims[axis];
    return passes;
}

static rvg_status add_access(struct arena *arena, struct cost_model *model, int step, unsigned arg)
{
    const struct memory_desc *memory = &model->bounds->body->steps[step].desc->args[arg].memory;
    struct access access = {.contiguous = -1,
                            .element_bytes = rvg_dtype_bits(memory->dtype) / 8.0,
                            .bytes = (double)memory_distinct_bytes(memory),
                            .passes = passes_over(model->bounds->body->steps[step].desc, arg)};

    for (int axis = 0; axis < memory->rank; axis++)
        if (memory->strides[axis]) {
            access.contiguous = memory->strides[axis] == 1 ? access.rank : access.contiguous;
            access.intervals[access.rank] = arg_interval(model->bounds, step, arg, axis);
            access.sizes[access.rank++] = memory->dims[axis];
        }
    return PUSH(arena, model->accesses, access);
}

/* A tile may read any of a gather's data, but does read only its share, as it would with no loop.
 */
static bool is_sampled(const struct primitive_desc *desc, unsigned arg)
{
    return desc->kind == PRIMITIVE_GATHER && arg == GATHER_DATA;
}

rvg_status cost_model_open(struct arena *arena, const struct loop_bounds *bounds,
                           const struct core_facts *core, const struct plan *const *plans,
                           struct cost_model *model)
{
    const struct loop_body *body = bounds->body;

    model->bounds = bounds;
    model->core = core;
    model->accesses.count = 0;
    model->step_by_step = model->workspace = 0;
    for (int step = 0; step < body->step_count; step++) {
        const struct primitive_desc *desc = body->steps[step].desc;

        model->workspace = fmax(model->workspace, (double)plans[step]->thread_bytes);
        model->calls[step] = CALL_CYCLES + plans[step]->region_cycles;
        model->work[step] =
            plans[step]->flops / FLOPS_PER_CYCLE + bytes_of(desc) / L1_BYTES_PER_CYCLE;
        for (unsigned arg = 0; arg < desc->arg_count; arg++)
            if (memory_distinct_bytes(&desc->args[arg].memory) > RVG_ALIGNMENT &&
                !is_sampled(desc, arg) &&
                (body->steps[step].links[arg].tensor == NO_TENSOR ||
                 (desc->args[arg].flags & ARG_WRITTEN && !is_tile_arg(body, step, arg))))
                RVG_TRY(add_access(arena, model, step, arg));
    }
    for (int tensor = 0; tensor < body->tensor_count; tensor++)
        model->step_by_step += step_by_step_cycles(model, tensor);
    return RVG_OK;
}

/* How a box is visited in the course of a loop. */
struct visits {
    double count;
    double volume;     /* of one visit */
    double new_volume; /* without what it shares with the visit before, along the row axis */
};

static double tiles_along(const struct loop_space *space, const struct loop_nest *nest, int axis)
{
    return (double)divide_up(space->axes[axis].extent, nest->tile[axis]);
}

static struct visits visits_of(const struct loop_space *space, const struct loop_nest *nest,
                               const struct interval *box, const int64_t *sizes, int rank)
{
    struct visits visits = {1, 1, 1};
    int row = row_axis_of(nest);
    bool moves = false;

    for (int i = nest->depth - 1; i >= 0; i--)
        if ((moves = moves || moves_with(box, rank, nest->axes[i])))
            visits.count *= tiles_along(space, nest, nest->axes[i]);
    for (int axis = 0; axis < rank; axis++) {
        double length = (double)(box[axis].high - box[axis].low + 1), hull = length, advance = 0;

        for (int j = 0; j < space->count; j++) {
            double step = (double)llabs(box[axis].steps[j]), extent = (double)space->axes[j].extent;

            length += step * (extent / tiles_along(space, nest, j) - 1);
            hull += step * (extent - 1);
            advance = j == row ? step * extent / tiles_along(space, nest, j) : advance;
        }
        double inside = fmin((double)sizes[axis] / hull, 1);
        double overlap = advance ? fmax(length - advance, 0) : 0;

        visits.volume *= length * inside;
        visits.new_volume *= (length - overlap + overlap / tiles_along(space, nest, row)) * inside;
    }
    return visits;
}

static double work_cycles(const struct cost_model *model, const struct loop_nest *nest,
                          const struct tile_buffer *buffers)
{
    const struct loop_bounds *bounds = model->bounds;
    double cycles = 0;

    for (int step = 0; step < bounds->body->step_count; step++) {
        const struct memory_desc *result = primitive_destination(bounds->body->steps[step].desc);
        struct visits v =
            visits_of(&bounds->space, nest, bounds->regions[step], result->dims, result->rank);
        double computed =
            v.count * (keeps_overlap(bounds, buffers, step) ? v.new_volume : v.volume);

        cycles += (v.count - 1) * model->calls[step] +
                  model->work[step] * fmax(computed / (double)memory_elements(result) - 1, 0);
    }
    return cycles;
}

/* The bytes of one tile. */
struct footprint {
    double tensors, scratch; /* between the steps: what is touched, and what is set aside */
    double resident;         /* read by one row of tiles after another */
    double weights;          /* of that, all but what post-ops broadcast, such as a mask */
    double streamed;
    double repeats; /* missed, over the whole loop, on coming back to what was streamed */
};

/* A tile that takes a piece of each contiguous run shares a cache line with the next piece, unless
 * the pieces are whole lines. */
static double extra_passes(const struct loop_space *space, const struct loop_nest *nest,
                           const struct access *access)
{
    int axis = access->contiguous;

    if (axis < 0)
        return 0;
    double run = (double)access->sizes[axis] * access->element_bytes;
    double piece = access->element_bytes *
                   visits_of(space, nest, &access->intervals[axis], &access->sizes[axis], 1).volume;

    return fmod(run, LINE_BYTES) == 0 && piece >= LINE_BYTES
               ? 0
               : fmax(LINE_BYTES / piece - LINE_BYTES / run, 0) * SHARED_LINE_COST;
}

static void add_accesses(const struct cost_model *model, const struct loop_nest *nest,
                         struct footprint *footprint)
{
    FOR_EACH (const struct access, access, model->accesses) {
        struct visits v =
            visits_of(&model->bounds->space, nest, access->intervals, access->sizes, access->rank);
        double moving = moves_with(access->intervals, access->rank, row_axis_of(nest))
                            ? v.new_volume * access->element_bytes
                            : 0;
        double again =
            v.count * v.new_volume * access->element_bytes - access->passes * access->bytes;

        footprint->streamed += moving;
        footprint->resident += v.volume * access->element_bytes - moving;
        footprint->weights += access->passes > 1 ? 0 : v.volume * access->element_bytes - moving;
        footprint->repeats +=
            fmax(again, 0) * miss_rate(model->core, access->bytes, access->bytes / 2);
        footprint->repeats += access->bytes * extra_passes(&model->bounds->space, nest, access);
    }
}

double cycles_saved(const struct cost_model *model, const struct loop_nest *nest, bool is_least)
{
    const struct loop_bounds *bounds = model->bounds;
    struct tile_buffer buffers[MAX_LOOP_TENSORS];
    struct footprint f = {0};
    double tiles = 1, rows = tiles_along(&bounds->space, nest, row_axis_of(nest));

    for (int i = 0; i < nest->depth; i++)
        tiles *= tiles_along(&bounds->space, nest, nest->axes[i]);
    for (int tensor = 0; tensor < bounds->body->tensor_count; tensor++) {
        buffers[tensor] = tile_buffer_of(bounds, nest, tensor);
        f.tensors += (double)buffers[tensor].touched_bytes;
        f.scratch += is_kept_whole(bounds->body, tensor) ? 0 : (double)buffers[tensor].bytes;
    }
    add_accesses(model, nest, &f);

    /* This keeps the scratch in proportion to the inputs, however large the tensors between. */
    if (f.tensors > fmax((double)model->core->l2_bytes, 2 * f.weights) && !is_least)
        return -INFINITY;
    double rate = miss_rate(model->core, f.tensors + f.resident + model->workspace,
                            f.streamed + f.resident / rows);
    /* What is resident is read by each thread, but through an L2 that several cores share. */
    double readings = (fmax(USUAL_THREADS / tiles, 1) - 1 / rows) / 2;
    double missed = tiles * (f.tensors * transfers(rate) + f.resident * rate * readings);

    return model->step_by_step - work_cycles(model, nest, buffers) -
           (tiles - tiles / rows) * f.weights / WEIGHT_BYTES_PER_CYCLE -
           (missed + f.repeats) / MEMORY_BYTES_PER_CYCLE -
           USUAL_THREADS * scratch_cycles(model->core, f.scratch);
}
