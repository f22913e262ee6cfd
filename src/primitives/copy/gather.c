/* Gather. The result is made in row-major order, a block at a time: straight in the destination
 * where that is a plain dense copy, and else in scratch, from which the post-ops read it. */
#include <string.h>

#include "base/dtype.h"
#include "base/util.h"
#include "cpu/pack.h"
#include "primitives/chain.h"
#include "primitives/copy/copy.h"
#include "primitives/implementation.h"
#include "primitives/nest.h"
#include "primitives/validate.h"

enum { BLOCK = 2048, SHORTEST_KERNEL_RUN = 4 };

struct gather {
    struct nest runs;     /* over the data and the indices, in bytes, with the gathered axis at 0 */
    struct nest_loop run; /* elements that one index fetches with one stride */
    int64_t axis_stride, bytes, elements;
    struct matrix_view view; /* of the result, as one row */
    bool direct;
    struct kernel copy, stream_epilogue;
    struct chain chain;
};

/* The axis of the data that an axis of the result comes from, or -1 for one of the indices. */
static int data_axis(const struct primitive_desc *desc, int axis)
{
    int first = desc->params.gather.axis, count = desc->args[GATHER_INDICES].memory.rank;

    if (axis < first)
        return axis;
    return axis < first + count ? -1 : axis - count + 1;
}

/* Its count is a dim, which may be open. */
static struct nest_loop loop_of(const struct primitive_desc *desc, int axis)
{
    int slot = data_axis(desc, axis) < 0 ? GATHER_INDICES : GATHER_DATA;
    int own = slot == GATHER_DATA ? data_axis(desc, axis) : axis - (int)desc->params.gather.axis;
    const struct memory_desc *memory = &desc->args[slot].memory;
    struct nest_loop loop = {memory_dim(memory, own)};

    loop.strides[slot] = memory->strides[own] * dtype_bytes(memory->dtype);
    return loop;
}

static rvg_status prepare_post_ops(struct plan *plan, struct gather *gather)
{
    struct expr e = {.arena = plan->kernels.arena};
    int block = expr_port(&e, (struct port){plan->desc->args[GATHER_DATA].memory.dtype});

    struct chain_desc chain = chain_of_post_ops(plan->desc, gather->view);

    RVG_TRY(chain_open(&gather->chain, &chain, &e));
    chain_append(&gather->chain, &e, expr_load(&e, block, 0));
    plan->thread_bytes = BLOCK * gather->bytes;
    return stream_create(&plan->kernels,
                         &(struct stream_desc){"gather_post_ops", &e, ALONG_ROWS, 1,
                                               min_of(gather->chain.columns.dims[0], BLOCK)},
                         &gather->stream_epilogue);
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *data = &desc->args[GATHER_DATA].memory;
    const struct memory_desc *result = primitive_destination(desc);
    struct memory_desc dense =
        memory_dense(data->dtype, result->rank, memory_shape(result).dims, NULL);
    int64_t axis = desc->params.gather.axis, bytes = dtype_bytes(data->dtype);
    struct gather *gather;

    if (memory_is_present(&desc->args[GATHER_SCALE].memory))
        return DECLINE("the data has a scale");
    RVG_TRY(NEW(plan->kernels.arena, gather, 1));
    *gather = (struct gather){.axis_stride = data->strides[axis] * bytes,
                              .view = view_row_major(result->rank),
                              .bytes = bytes,
                              .elements = memory_elements(result),
                              .direct = stores_unchanged(desc, data->dtype) &&
                                        memory_equal(result, &dense)};
    gather->view.column_axes = result->rank;
    for (int i = 0; i < result->rank; i++) {
        struct nest_loop loop = loop_of(desc, i);

        loop.count = dim_bound(loop.count);
        nest_add(&gather->runs, loop);
    }
    int last = gather->runs.depth - 1;

    if (last >= 0 && gather->runs.loops[last].strides[GATHER_INDICES])
        last = -1;
    gather->run = nest_remove(&gather->runs, last);
    plan->state = gather;
    plan->followed_axes = 1U << axis;
    plan->items[0] = divide_up(gather->elements, BLOCK);
    RVG_TRY(pack_create(
        &plan->kernels,
        &(struct pack_desc){
            bytes, {0, gather->run.strides[GATHER_DATA]}, {0, bytes}, 1, gather->run.count},
        &gather->copy));
    return gather->direct ? RVG_OK : prepare_post_ops(plan, gather);
}

static void copy_run(const struct gather *gather, char *to, const char *from, int64_t count)
{
    if (count >= SHORTEST_KERNEL_RUN)
        pack_call(&gather->copy, from, to, 1, count);
    else
        for (int64_t i = 0; i < count; i++)
            pack_element(to + i * gather->bytes, from + i * gather->run.strides[GATHER_DATA],
                         gather->bytes);
}

/* False at an index that is out of range. */
static bool fetch(const struct job *job, int64_t first, int64_t count, char *to)
{
    const struct gather *gather = job->state;
    bool wide = job->desc->args[GATHER_INDICES].memory.dtype == RVG_S64;
    int64_t size = job_dim(job, GATHER_DATA, (int)job->desc->params.gather.axis);
    struct nest_cursor cursor = nest_seek(&gather->runs, first / gather->run.count);

    for (int64_t skip = first % gather->run.count; count; skip = 0) {
        int64_t length = min_of(gather->run.count - skip, count), index;

        if (!gather_index(job, cursor.offsets[GATHER_INDICES], wide, size, &index))
            return false;
        copy_run(gather, to,
                 job->args[GATHER_DATA] + cursor.offsets[GATHER_DATA] +
                     index * gather->axis_stride + skip * gather->run.strides[GATHER_DATA],
                 length);
        to += length * gather->bytes;
        count -= length;
        nest_step(&gather->runs, &cursor);
    }
    return true;
}

static void run_tile(const struct job *job, struct tile tile)
{
    const struct gather *gather = job->state;
    char *destination = job->args[job->desc->attributes.post.stores[0].arg];
    struct stream_args stream;

    stream.taps = 0;
    stream.ports[0] = (struct port_binding){.base = job->scratch, 0, gather->bytes};
    for (int64_t first = tile.column, end = first + tile.columns; first < end; first += BLOCK) {
        int64_t count = min_of(BLOCK, end - first);

        if (!fetch(job, first, count,
                   gather->direct ? destination + first * gather->bytes : job->scratch))
            return;
        if (!gather->direct)
            chain_run(&gather->chain, &gather->stream_epilogue, job->args,
                      (struct tile){0, first, 1, count}, &stream);
    }
}

static void run(const struct job *job)
{
    const struct gather *gather = job->state;
    int64_t first = job->first * BLOCK;

    run_tile(job, (struct tile){0, first, 1, min_of(job->end * BLOCK, gather->elements) - first});
}

static void run_region(const struct job *job, const struct region *region)
{
    const struct gather *gather = job->state;

    region_run_tiles(job, region, primitive_destination(job->desc), &gather->view, run_tile);
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *data = &desc->args[GATHER_DATA].memory;
    const struct memory_desc *indices = &desc->args[GATHER_INDICES].memory;
    const struct memory_desc *result = primitive_destination(desc);

    (void)inner_dims;
    REQUIRE(memory_is_present(data), "there is no data");
    REQUIRE(indices->dtype == RVG_S32 || indices->dtype == RVG_S64,
            "the indices are not s32 or s64");
    REQUIRE(desc->params.gather.axis >= 0 && desc->params.gather.axis < data->rank,
            "the axis is out of range");
    REQUIRE(result->rank == data->rank - 1 + indices->rank, "the result has the wrong rank");
    for (int axis = 0; axis < result->rank; axis++)
        REQUIRE(memory_dim(result, axis) == loop_of(desc, axis).count,
                "the result has the wrong size on axis %d", axis);
    if (!memory_is_present(&desc->args[GATHER_SCALE].memory))
        return RVG_OK;
    REQUIRE(data->rank == 2 && desc->params.gather.axis == 0, "a scale goes with rows of a matrix");
    return validate_scaled_weights(desc, gather_scaled_slots(desc));
}

static const struct implementation by_runs = {"gather", prepare, run, run_region};

const struct primitive_class gather_class = {
    GATHER_SLOTS, validate, (const struct implementation *const[]){&by_runs, &scaled_gather, NULL}};
