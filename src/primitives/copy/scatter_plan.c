/* Checks a scatter, and makes its kernels. */
#include "base/dtype.h"
#include "base/util.h"
#include "cpu/stream.h"
#include "primitives/copy/copy.h"
#include "primitives/copy/scatter.h"
#include "primitives/validate.h"

enum { ITEM_BYTES = 1 << 14 };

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

/* Elements that share an index, or have no other along the last axes, move together as a slice. */
static int index_axes_of(const struct primitive_desc *desc)
{
    const struct memory_desc *indices = &desc->args[SCATTER_INDICES].memory;
    int count = indices->rank;

    if (desc->params.scatter.mode != SCATTER_ELEMENTS)
        return appends(desc) ? 1 : count - 1;
    while (count - 1 > (int)desc->params.scatter.axis && indices->strides[count - 1] == 0)
        count--;
    return count;
}

static void find_steps(const struct primitive_desc *desc, struct scatter *scatter)
{
    for (int axis = 0; axis < scatter->index_axes; axis++) {
        for (int slot = 0; slot < SCATTER_SLOTS; slot++) {
            const struct memory_desc *memory =
                &desc->args[slot == SCATTER_DATA ? scatter->destination : slot].memory;

            scatter->steps[axis][slot] = memory->strides[axis] * dtype_bytes(memory->dtype);
        }
        if (memory_dim(&desc->args[SCATTER_UPDATES].memory, axis) != 1)
            scatter->line_axis = axis;
        if (desc->params.scatter.mode == SCATTER_TUPLES || axis == (int)desc->params.scatter.axis)
            scatter->steps[axis][SCATTER_DATA] = 0;
    }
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
    scatter->adds_floats = desc->params.scatter.reduction == SCATTER_ADD &&
                           data->dtype == RVG_F32 && updates->rank == scatter->index_axes;
    plan->state = scatter;
    find_steps(desc, scatter);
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

static const struct implementation by_boxes = {"scatter", prepare, scatter_run,
                                               .count_items = scatter_count_items};

const struct primitive_class scatter_class = {
    SCATTER_SLOTS, validate, (const struct implementation *const[]){&by_boxes, NULL}};
