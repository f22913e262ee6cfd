/* Index maps: what a view op does to addressing. Each takes how a tensor is laid out, one stride
 * for each axis, and gives how the op's result lies in the same memory. `dims` and `size`
 * are as graphs have them, and may be open. */
#ifndef BACKEND_DNNL_LOWER_INDEX_MAP_H
#define BACKEND_DNNL_LOWER_INDEX_MAP_H

#include "primitives/memory_desc.h"

/* An op's order of axes, as the maps take it. */
struct axis_order {
    int axes[RVG_MAX_RANK];
};
struct axis_order order_of(const int8_t axes[RVG_MAX_RANK]);

/* Axis i of the result is axis order[i] of `memory`. map_unpermute undoes that. */
struct memory_desc map_permute(const struct memory_desc *memory, const int *order);
struct memory_desc map_unpermute(const struct memory_desc *memory, const int *order);

/* Aligns the last axes, as NumPy does. */
struct memory_desc map_broadcast(const struct memory_desc *memory, int rank, const int64_t *dims);

/* Lays a vector along one axis. */
struct memory_desc map_along(const struct memory_desc *vector, int axis, int rank,
                             const int64_t *dims);

/* Takes `size` elements of one axis, and returns the offset of the first. */
int64_t map_slice(struct memory_desc *memory, int axis, int64_t start, int64_t size, int64_t step);

/* Splits and merges axes. False where axes to be merged are not evenly spaced: there is no map. */
bool map_reshape(const struct memory_desc *memory, int rank, const int64_t *dims,
                 struct memory_desc *result);

/* The axis with the smallest stride, of those that have one; else the last. */
int innermost_axis(const struct memory_desc *memory);

/* Whether no two elements share an address. It may deny that of an interleaved layout. */
bool is_one_to_one(const struct memory_desc *memory);

#endif
