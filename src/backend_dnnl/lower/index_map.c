#include "backend_dnnl/lower/index_map.h"

#include <stdlib.h>
#include <string.h>

static struct memory_desc all_broadcast(rvg_dtype dtype, int rank, const int64_t *dims)
{
    struct memory_desc memory = {.dtype = dtype, .rank = rank};

    for (int axis = 0; axis < rank; axis++)
        memory_set_dim(&memory, axis, dims[axis]);
    return memory;
}

struct memory_desc map_permute(const struct memory_desc *memory, const int *order)
{
    struct memory_desc result = *memory;

    for (int axis = 0; axis < memory->rank; axis++) {
        memory_set_dim(&result, axis, memory_dim(memory, order[axis]));
        result.strides[axis] = memory->strides[order[axis]];
    }
    return result;
}

struct memory_desc map_unpermute(const struct memory_desc *memory, const int *order)
{
    int inverse[RVG_MAX_RANK] = {0};

    for (int axis = 0; axis < memory->rank; axis++)
        inverse[order[axis]] = axis;
    return map_permute(memory, inverse);
}

struct memory_desc map_broadcast(const struct memory_desc *memory, int rank, const int64_t *dims)
{
    struct memory_desc result = all_broadcast(memory->dtype, rank, dims);

    for (int from = memory->rank - 1, to = rank - 1; from >= 0 && to >= 0; from--, to--)
        result.strides[to] = memory->strides[from];
    return result;
}

struct memory_desc map_along(const struct memory_desc *vector, int axis, int rank,
                             const int64_t *dims)
{
    struct memory_desc result = all_broadcast(vector->dtype, rank, dims);

    result.strides[axis] = vector->strides[0];
    return result;
}

int64_t map_slice(struct memory_desc *memory, int axis, int64_t start, int64_t size, int64_t step)
{
    int64_t offset = size ? start * memory->strides[axis] : 0;

    memory_set_dim(memory, axis, size);
    memory->strides[axis] *= memory->dims[axis] > 1 ? step : 0;
    return offset;
}

/* For each open axis, how many elements lie outside it. One whose bound is 1 has no spare room, and
 * so is only counted. */
struct open_axes {
    int64_t outside[RVG_MAX_RANK], count, count_of_units;
};

static struct open_axes open_axes_of(const struct memory_desc *memory)
{
    struct open_axes axes = {{0}};
    int64_t outside = 1;

    for (int axis = 0; axis < memory->rank; outside *= memory->dims[axis++])
        if (memory->open[axis] && memory->dims[axis] == 1)
            axes.count_of_units++;
        else if (memory->open[axis])
            axes.outside[axes.count++] = outside;
    return axes;
}

/* Whether the spare room after each open axis is at the same place in both. */
static bool keeps_open_axes(const struct memory_desc *a, const struct memory_desc *b)
{
    struct open_axes of_a = open_axes_of(a), of_b = open_axes_of(b);

    return memcmp(&of_a, &of_b, sizeof of_a) == 0;
}

/* Deals the elements out from the innermost axis on. `run` is how many more lie evenly spaced. */
bool map_reshape(const struct memory_desc *memory, int rank, const int64_t *dims,
                 struct memory_desc *result)
{
    struct memory_desc mapped = all_broadcast(memory->dtype, rank, dims);
    int64_t run = 1, stride = 0;
    int from = memory->rank - 1;

    if (memory_elements(memory) > 0 && !keeps_open_axes(memory, &mapped))
        return false;
    for (int to = rank - 1; to >= 0 && memory_elements(memory) > 0; to--) {
        int64_t size = dim_bound(dims[to]);

        for (; run % size != 0; from--) {
            if (from < 0)
                return false;
            if (run == 1)
                stride = memory->strides[from];
            else if (memory->dims[from] != 1 && memory->strides[from] != run * stride)
                return false;
            run *= memory->dims[from];
        }
        mapped.strides[to] = size == 1 ? 0 : stride;
        stride *= size;
        run /= size;
    }
    *result = mapped;
    return true;
}

int innermost_axis(const struct memory_desc *memory)
{
    int order[RVG_MAX_RANK] = {0};

    axes_by_stride(memory, order);
    return memory->rank ? order[memory->rank - 1] : 0;
}

bool is_one_to_one(const struct memory_desc *memory)
{
    int order[RVG_MAX_RANK] = {0};
    int64_t span = 1;

    axes_by_stride(memory, order);
    for (int i = memory->rank - 1; i >= 0 && memory_elements(memory) > 0; i--) {
        int64_t dim = memory->dims[order[i]], stride = llabs(memory->strides[order[i]]);

        if (dim > 1 && stride < span)
            return false;
        span += (dim - 1) * stride;
    }
    return true;
}

struct axis_order order_of(const int8_t axes[RVG_MAX_RANK])
{
    struct axis_order order;

    for (int i = 0; i < RVG_MAX_RANK; i++)
        order.axes[i] = (uint8_t)axes[i];
    return order;
}
