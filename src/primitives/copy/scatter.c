#include "primitives/copy/scatter.h"

#include "base/dtype.h"
#include "base/util.h"
#include "cpu/stream.h"

enum { MATRIX_RANK = 2 };

static void move_matrix(const struct mover *mover, const char *from, char *to, int64_t rows,
                        int64_t columns)
{
    const struct pack_desc *matrix = &mover->matrix;
    struct short_stream_args stream;

    if (mover->reduces) {
        stream.rows = rows;
        stream.columns = columns;
        stream.taps = 0;
        stream.ports[FROM] =
            (struct port_binding){{from}, matrix->source.row, matrix->source.column};
        stream.ports[TO] =
            (struct port_binding){{to}, matrix->destination.row, matrix->destination.column};
        kernel_call(&mover->kernel, &stream);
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

/* How a tuple of indices is stored, and the axes of the result that it indexes. */
struct tuple_format {
    int depth;
    bool are_wide;
    int64_t spacing; /* of a tuple's indices, in bytes */
    const int64_t *sizes, *strides;
};

/* In bytes from the result's start; INT64_MIN if an index is out of range. */
static int64_t place_of(struct tuple_format format, const char *tuple)
{
    int64_t offset = 0;

    for (int i = 0; i < format.depth; i++, tuple += format.spacing) {
        int64_t index = format.are_wide ? *(const int64_t *)tuple : *(const int32_t *)tuple;

        index += index < 0 ? format.sizes[i] : 0;
        if ((uint64_t)index >= (uint64_t)format.sizes[i])
            return INT64_MIN;
        offset += index * format.strides[i];
    }
    return offset;
}

/* The updates along the innermost index axis. A lone element does not repay a kernel's call. */
static bool place_line(const struct scatter *scatter, struct tuple_format format,
                       const int64_t *box, int64_t count, char *const *at)
{
    const struct mover *update = &scatter->update;
    const int64_t *steps = scatter->steps[scatter->line_axis];
    const char *from = at[SCATTER_UPDATES], *tuple = at[SCATTER_INDICES];

    for (char *to = at[SCATTER_DATA]; count > 0; count--) {
        int64_t offset = place_of(format, tuple);

        if (offset == INT64_MIN)
            return false;
        if (scatter->adds_floats)
            *(float *)(to + offset) += *(const float *)from;
        else if (update->rank == 0 && !update->reduces)
            pack_element(to + offset, from, scatter->bytes);
        else
            move_box(update, box, from, to + offset);
        to += steps[SCATTER_DATA];
        from += steps[SCATTER_UPDATES];
        tuple += steps[SCATTER_INDICES];
    }
    return true;
}

static const char *place_updates(const struct job *job)
{
    const struct scatter *scatter = job->state;
    const struct memory_desc *indices = &job->desc->args[SCATTER_INDICES].memory;
    struct graph_dims data = extents_of(job, SCATTER_DATA),
                      updates = extents_of(job, SCATTER_UPDATES);
    bool by_tuples = job->desc->params.scatter.mode == SCATTER_TUPLES;
    int picked = (int)job->desc->params.scatter.axis, inner = scatter->line_axis;
    struct tuple_format format = {by_tuples ? (int)indices->dims[indices->rank - 1] : 1,
                                  indices->dtype == RVG_S64,
                                  indices->strides[indices->rank - 1] * dtype_bytes(indices->dtype),
                                  data.dims + picked, scatter->copy.strides[TO] + picked};
    int64_t lines = 1;

    for (int axis = 0; axis < indices->rank; axis++) {
        if (!by_tuples && axis != picked && updates.dims[axis] > data.dims[axis])
            return "the indices of a scatter are longer than its data";
        if (!by_tuples && !updates.dims[axis])
            return NULL; /* there may be no index to read for the empty slices */
        lines *= axis < inner ? updates.dims[axis] : 1;
    }
    for (int64_t line = 0; line < lines; line++) {
        char *at[] = {job->args[scatter->destination], job->args[SCATTER_UPDATES],
                      job->args[SCATTER_INDICES]};

        for (int64_t axis = inner - 1, rest = line; rest; rest /= updates.dims[axis--])
            for (int slot = 0; slot < SCATTER_SLOTS; slot++)
                at[slot] += rest % updates.dims[axis] * scatter->steps[axis][slot];
        if (!place_line(scatter, format, updates.dims + scatter->index_axes,
                        scatter->index_axes ? updates.dims[inner] : 1, at))
            return "an index of a scatter is out of range";
    }
    return NULL;
}

void scatter_run(const struct job *job)
{
    const char *fault = NULL;

    if (job->phase == COPY)
        copy_data(job);
    else
        fault = appends(job->desc) ? append(job) : place_updates(job);
    if (fault)
        *job->fault = fault;
}

int64_t scatter_count_items(const struct job *job)
{
    const struct scatter *scatter = job->state;

    if (job->phase == UPDATE)
        return 1;
    return is_in_place(job)
               ? 0
               : divide_up(job_dim(job, SCATTER_DATA, scatter->cut_axis), scatter->cut_step);
}
