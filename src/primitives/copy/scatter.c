/* Scatter. The first phase copies the data, unless the result is the same memory, and the second
 * writes the updates. That is one item, so that updates to one place apply in order. */
#include "base/dtype.h"
#include "base/util.h"
#include "cpu/pack.h"
#include "cpu/stream.h"
#include "primitives/copy/copy.h"
#include "primitives/nest.h"
#include "primitives/validate.h"

enum { COPY, UPDATE }; /* the phases */
enum { FROM, TO };     /* the tensors of a nest */
enum { ITEM_BYTES = 1 << 14, MATRIX_RANK = 2 };

/* Moves boxes between two tensors' last axes. Strides are in bytes. */
struct mover {
    int rank;
    int64_t strides[NEST_TENSORS][RVG_MAX_RANK];
    struct pack_desc matrix; /* of the last two */
    bool reduces;            /* with a stream kernel; else a pack kernel copies */
    struct kernel kernel;
};

struct scatter {
    int64_t bytes;
    int destination;
    int index_axes; /* the first axes of the updates, along which the index changes */
    int cut_axis;   /* along which the copy is shared out */
    int64_t cut_step;
    struct mover copy, clear, update;
};

static bool appends(const struct primitive_desc *desc)
{
    return desc->params.scatter.mode <= SCATTER_CIRCULAR;
}

static void move_matrix(const struct mover *mover, const char *from, char *to, int64_t rows,
                        int64_t columns)
{
    const struct pack_desc *matrix = &mover->matrix;
    struct stream_args stream;

    if (mover->reduces) {
        stream.rows = rows;
        stream.columns = columns;
        stream.taps = 0;
        stream.ports[FROM] =
            (struct port_binding){{from}, matrix->source.row, matrix->source.column};
        stream.ports[TO] =
            (struct port_binding){{to}, matrix->destination.row, matrix->destination.column};
        kernel_call(&mover->kernel, &stream);
    } else if (mover->rank == 0) {
        pack_element(to, from, matrix->element_bytes);
    } else {
        pack_call(&mover->kernel, from, to, rows, columns);
    }
}

/* The first `rank` of `dims` are the box's. */
static void move_box(const struct mover *mover, const int64_t *dims, const char *from, char *to)
{
    int rank = mover->rank;
    int64_t rows = rank > 1 ? dims[rank - 2] : 1, columns = rank > 0 ? dims[rank - 1] : 1;

    if (rows == 0 || columns == 0)
        return;
    if (rank <= MATRIX_RANK) {
        move_matrix(mover, from, to, rows, columns);
        return;
    }
    struct nest outer = {0};
    struct nest_cursor cursor = {0};

    for (int axis = 0; axis < rank - MATRIX_RANK; axis++)
        nest_add(&outer, (struct nest_loop){
                             dims[axis], {mover->strides[FROM][axis], mover->strides[TO][axis]}});
    for (int64_t left = nest_positions(&outer); left > 0; left--, nest_step(&outer, &cursor))
        move_matrix(mover, from + cursor.offsets[FROM], to + cursor.offsets[TO], rows, columns);
}

static struct graph_dims extents_of(const struct job *job, int arg)
{
    struct graph_dims shape = {{0}};

    for (int axis = 0; axis < job->desc->args[arg].memory.rank; axis++)
        shape.dims[axis] = job_dim(job, arg, axis);
    return shape;
}

static bool is_in_place(const struct job *job)
{
    const struct scatter *scatter = job->state;
    const struct mover *copy = &scatter->copy;

    for (int axis = 0; axis < copy->rank; axis++)
        if (copy->strides[FROM][axis] != copy->strides[TO][axis] &&
            job_dim(job, SCATTER_DATA, axis) > 1)
            return false;
    return job->args[SCATTER_DATA] == job->args[scatter->destination];
}

/* That is a fault of the second phase. */
static bool would_shrink(const struct job *job)
{
    const struct scatter *scatter = job->state;
    int axis = (int)job->desc->params.scatter.axis;

    return job_dim(job, scatter->destination, axis) < job_dim(job, SCATTER_DATA, axis);
}

static void copy_data(const struct job *job)
{
    const struct scatter *scatter = job->state;
    const struct mover *copy = &scatter->copy;
    struct graph_dims box = extents_of(job, SCATTER_DATA);
    int axis = scatter->cut_axis;
    int64_t first = job->first * scatter->cut_step;

    box.dims[axis] = min_of(job->end * scatter->cut_step, box.dims[axis]) - first;
    if (box.dims[axis] > 0 && !is_in_place(job) && !would_shrink(job))
        move_box(copy, box.dims, job->args[SCATTER_DATA] + first * copy->strides[FROM][axis],
                 job->args[scatter->destination] + first * copy->strides[TO][axis]);
}

/* Zeroes the part of the result that lies past the data. */
static void clear_growth(const struct job *job)
{
    static const int64_t zero;
    const struct scatter *scatter = job->state;
    struct graph_dims box = extents_of(job, scatter->destination);
    int64_t axis = job->desc->params.scatter.axis, kept = job_dim(job, SCATTER_DATA, (int)axis);

    box.dims[axis] -= kept;
    move_box(&scatter->clear, box.dims, (const char *)&zero,
             job->args[scatter->destination] + kept * scatter->clear.strides[TO][axis]);
}

/* One entry of the batch, in as many parts as it takes to wrap around. False if it does not fit. */
static bool append_rows(const struct job *job, int64_t position, const char *from, char *to)
{
    const struct scatter *scatter = job->state;
    const struct mover *update = &scatter->update;
    struct graph_dims box = extents_of(job, SCATTER_UPDATES);
    int axis = (int)job->desc->params.scatter.axis;
    int64_t left = box.dims[axis], room = job_dim(job, scatter->destination, axis);

    if (job->desc->params.scatter.mode == SCATTER_CIRCULAR && room > 0)
        position %= room;
    else if (position > room - left)
        return false;
    for (; position >= 0 && left > 0; left -= box.dims[axis], position = 0) {
        box.dims[axis] = min_of(left, room - position);
        move_box(update, box.dims + 1, from, to + position * update->strides[TO][axis - 1]);
        from += box.dims[axis] * update->strides[FROM][axis - 1];
    }
    return position >= 0;
}

static const char *append(const struct job *job)
{
    const struct scatter *scatter = job->state;
    const struct memory_desc *indices = &job->desc->args[SCATTER_INDICES].memory;
    int64_t from = job->desc->args[SCATTER_UPDATES].memory.strides[0] * scatter->bytes;

    if (would_shrink(job))
        return "the result of a scatter is shorter than its cache";
    clear_growth(job);
    for (int64_t i = 0; i < job_dim(job, SCATTER_UPDATES, 0); i++) {
        int64_t position = memory_is_present(indices)
                               ? dtype_read_index(indices->dtype, job->args[SCATTER_INDICES],
                                                  i * indices->strides[0])
                               : 0;

        if (!append_rows(job, position, job->args[SCATTER_UPDATES] + i * from,
                         job->args[scatter->destination] + i * scatter->copy.strides[TO][0]))
            return "a position of a scatter is negative, or leaves too little room in the cache";
    }
    return NULL;
}

/* The update at one position of the index axes. False if an index is out of range. */
static bool place_update(const struct job *job, const int64_t *at, const int64_t *box)
{
    const struct scatter *scatter = job->state;
    const struct memory_desc *indices = &job->desc->args[SCATTER_INDICES].memory;
    const int64_t *strides = scatter->copy.strides[TO];
    bool by_tuples = job->desc->params.scatter.mode == SCATTER_TUPLES;
    int first = (int)job->desc->params.scatter.axis;
    int end = by_tuples ? (int)indices->dims[indices->rank - 1] : first + 1;
    int64_t entry = 0, from = 0, to = 0;

    for (int axis = 0; axis < scatter->index_axes; axis++) {
        entry += at[axis] * indices->strides[axis];
        from += at[axis] * job->desc->args[SCATTER_UPDATES].memory.strides[axis] * scatter->bytes;
        to += by_tuples || axis == first ? 0 : at[axis] * strides[axis];
    }
    for (int axis = first; axis < end; axis++, entry += indices->strides[indices->rank - 1]) {
        int64_t index = dtype_read_index(indices->dtype, job->args[SCATTER_INDICES], entry);
        int64_t size = job_dim(job, SCATTER_DATA, axis);

        if (index < -size || index >= size)
            return false;
        to += (index < 0 ? index + size : index) * strides[axis];
    }
    move_box(&scatter->update, box, job->args[SCATTER_UPDATES] + from,
             job->args[scatter->destination] + to);
    return true;
}

static const char *place_updates(const struct job *job)
{
    const struct scatter *scatter = job->state;
    struct graph_dims updates = extents_of(job, SCATTER_UPDATES);
    struct nest positions = {scatter->index_axes};
    struct nest_cursor cursor = {0};

    for (int axis = 0; axis < scatter->index_axes; axis++) {
        positions.loops[axis].count = updates.dims[axis];
        if (job->desc->params.scatter.mode == SCATTER_ELEMENTS &&
            axis != (int)job->desc->params.scatter.axis &&
            updates.dims[axis] > job_dim(job, SCATTER_DATA, axis))
            return "the indices of a scatter are longer than its data";
    }
    for (int64_t left = nest_positions(&positions); left > 0;
         left--, nest_step(&positions, &cursor))
        if (!place_update(job, cursor.at, updates.dims + scatter->index_axes))
            return "an index of a scatter is out of range";
    return NULL;
}

static void run(const struct job *job)
{
    const char *fault = NULL;

    if (job->phase == COPY)
        copy_data(job);
    else
        fault = appends(job->desc) ? append(job) : place_updates(job);
    if (fault)
        *job->fault = fault;
}

static int64_t count_items(const struct job *job)
{
    const struct scatter *scatter = job->state;

    if (job->phase == UPDATE)
        return 1;
    return is_in_place(job)
               ? 0
               : divide_up(job_dim(job, SCATTER_DATA, scatter->cut_axis), scatter->cut_step);
}

static rvg_status create_reduction(struct plan *plan, struct mover *mover)
{
    static const enum expr_op ops[] = {[SCATTER_ADD] = EXPR_ADD,
                                       [SCATTER_MUL] = EXPR_MUL,
                                       [SCATTER_MAX] = EXPR_MAX,
                                       [SCATTER_MIN] = EXPR_MIN};
    const struct pack_desc *matrix = &mover->matrix;
    const int64_t strides[] = {matrix->source.column, matrix->destination.column};
    struct expr e = {.arena = plan->kernels.arena};
    expr_id elements[NEST_TENSORS];

    for (int side = FROM; side <= TO; side++) {
        bool is_contiguous = strides[side] == matrix->element_bytes || matrix->usual_columns == 1;

        expr_port(&e, (struct port){primitive_destination(plan->desc)->dtype,
                                    is_contiguous ? COLUMNS_CONTIGUOUS : COLUMNS_STRIDED});
        elements[side] = expr_load(&e, side, 0);
    }
    expr_store(
        &e, TO, 0,
        expr_binary(&e, ops[plan->desc->params.scatter.reduction], elements[TO], elements[FROM]));
    return stream_create(&plan->kernels,
                         &(struct stream_desc){"scatter_reduce", &e, ALONG_ROWS, matrix->usual_rows,
                                               matrix->usual_columns},
                         &mover->kernel);
}

/* The number for an axis that is counted from the end, if there is that axis. */
static int64_t from_end(const int64_t *numbers, int rank, int back, int64_t missing)
{
    return back <= rank ? numbers[rank - back] : missing;
}

/* Over the last `rank` axes of `from` and of the result. */
static rvg_status plan_mover(struct plan *plan, const struct memory_desc *from, int rank,
                             struct mover *mover)
{
    const struct memory_desc *tensors[] = {from, primitive_destination(plan->desc)};
    const int64_t *dims = from->dims + from->rank - rank;
    struct pack_desc *matrix = &mover->matrix;
    struct pack_strides *sides[] = {&matrix->source, &matrix->destination};

    mover->rank = rank;
    *matrix = (struct pack_desc){dtype_bytes(from->dtype), .usual_rows = from_end(dims, rank, 2, 1),
                                 from_end(dims, rank, 1, 1)};
    for (int side = FROM; side <= TO; side++) {
        int64_t *strides = mover->strides[side];

        for (int axis = 0; axis < rank; axis++)
            strides[axis] =
                tensors[side]->strides[tensors[side]->rank - rank + axis] * matrix->element_bytes;
        *sides[side] =
            (struct pack_strides){from_end(strides, rank, 2, 0), from_end(strides, rank, 1, 0)};
    }
    if (mover->reduces)
        return create_reduction(plan, mover);
    return rank > 0 ? pack_create(&plan->kernels, matrix, &mover->kernel) : RVG_OK;
}

/* Along its longest axis but the last, if that is enough to share. */
static void cut_copy(struct plan *plan, struct scatter *scatter)
{
    const struct memory_desc *data = &plan->desc->args[SCATTER_DATA].memory;
    int64_t items = max_of(memory_elements(data) * scatter->bytes / ITEM_BYTES, 1);

    for (int axis = 1; axis < data->rank; axis++)
        if (data->dims[axis] > data->dims[scatter->cut_axis] &&
            (axis < data->rank - 1 || data->dims[scatter->cut_axis] == 1))
            scatter->cut_axis = axis;
    int64_t length = max_of(data->dims[scatter->cut_axis], 1);

    scatter->cut_step = divide_up(length, items);
    plan->items[COPY] = divide_up(length, scatter->cut_step);
    plan->items[UPDATE] = 1;
}

static int index_axes_of(const struct primitive_desc *desc)
{
    int rank = desc->args[SCATTER_INDICES].memory.rank;

    return appends(desc) ? 1 : rank - (desc->params.scatter.mode == SCATTER_TUPLES);
}

static rvg_status prepare(struct plan *plan)
{
    const struct primitive_desc *desc = plan->desc;
    const struct memory_desc *data = &desc->args[SCATTER_DATA].memory;
    const struct memory_desc *updates = &desc->args[SCATTER_UPDATES].memory;
    struct memory_desc zeros = {data->dtype, data->rank};
    struct scatter *scatter;

    if (!stores_unchanged(desc, data->dtype) || updates->dtype != data->dtype)
        return DECLINE("it only copies");
    RVG_TRY(NEW(plan->kernels.arena, scatter, 1));
    *scatter = (struct scatter){dtype_bytes(data->dtype), desc->attributes.post.stores[0].arg,
                                index_axes_of(desc)};
    scatter->update.reduces = desc->params.scatter.reduction != SCATTER_REPLACE;
    plan->state = scatter;
    cut_copy(plan, scatter);
    memcpy(zeros.dims, primitive_destination(desc)->dims, sizeof zeros.dims);
    if (appends(desc))
        RVG_TRY(plan_mover(plan, &zeros, data->rank, &scatter->clear));
    RVG_TRY(plan_mover(plan, data, data->rank, &scatter->copy));
    return plan_mover(plan, updates, updates->rank - scatter->index_axes, &scatter->update);
}

/* Whether `count` axes of `a` from `first` on are those of `b` from `other` on. */
static bool same_axes(const struct memory_desc *a, int first, const struct memory_desc *b,
                      int other, int count)
{
    for (int i = 0; i < count; i++)
        if (memory_dim(a, first + i) != memory_dim(b, other + i))
            return false;
    return true;
}

static bool same_but_for(const struct memory_desc *a, const struct memory_desc *b, int axis)
{
    return a->rank == b->rank && same_axes(a, 0, b, 0, axis) &&
           same_axes(a, axis + 1, b, axis + 1, a->rank - axis - 1);
}

static bool tuples_fit(const struct memory_desc *data, const struct memory_desc *updates,
                       const struct memory_desc *indices)
{
    int last = indices->rank - 1;

    if (last < 0 || indices->open[last] || indices->dims[last] > data->rank)
        return false;
    int depth = (int)indices->dims[last], rest = data->rank - depth;

    return updates->rank == last + rest && same_axes(updates, 0, indices, 0, last) &&
           same_axes(updates, last, data, depth, rest);
}

static rvg_status validate(const struct primitive_desc *desc, struct memory_desc *inner_dims)
{
    const struct memory_desc *data = &desc->args[SCATTER_DATA].memory,
                             *updates = &desc->args[SCATTER_UPDATES].memory,
                             *indices = &desc->args[SCATTER_INDICES].memory,
                             *result = primitive_destination(desc);
    struct scatter_params params = desc->params.scatter;
    bool fits;

    (void)inner_dims;
    REQUIRE(dtype_bytes(data->dtype) && params.mode <= SCATTER_TUPLES &&
                params.reduction <= SCATTER_MIN && params.axis < (uint32_t)data->rank,
            "the data's type or a param is out of range");
    REQUIRE(dtype_is_index(indices->dtype) || (appends(desc) && !memory_is_present(indices)),
            "the indices are not s32 or s64");
    if (appends(desc))
        fits = params.axis > 0 && same_but_for(updates, data, (int)params.axis) &&
               same_but_for(result, data, (int)params.axis) &&
               (!memory_is_present(indices) ||
                (indices->rank == 1 && same_axes(indices, 0, data, 0, 1)));
    else
        fits = memory_same_dims(result, data) &&
               (params.mode == SCATTER_TUPLES
                    ? params.axis == 0 && tuples_fit(data, updates, indices)
                    : updates->rank == data->rank && memory_same_dims(updates, indices));
    REQUIRE(fits, "the data, updates, indices and result do not fit together");
    return RVG_OK;
}

static const struct implementation by_boxes = {"scatter", prepare, run, .count_items = count_items};

const struct primitive_class scatter_class = {
    SCATTER_SLOTS, validate, (const struct implementation *const[]){&by_boxes, NULL}};
