#include "backend_dnnl/lower/conversion.h"

#include "backend_dnnl/lower/steps.h"

struct conversion {
    struct view from, to;
};

/* A broadcast axis is stored once. */
static struct memory_desc without_broadcasts(struct memory_desc memory,
                                             const struct memory_desc *layout)
{
    for (int axis = 0; axis < layout->rank; axis++)
        if (layout->strides[axis] == 0 && memory.dims[axis] > 1)
            memory_set_dim(&memory, axis, 1);
    memory_normalise(&memory);
    return memory;
}

struct memory_desc compact_like(const struct memory_desc *memory, rvg_dtype dtype)
{
    int order[RVG_MAX_RANK] = {0};
    struct memory_desc compact = without_broadcasts(*memory, memory);

    axes_by_stride(memory, order);
    compact = memory_dense(dtype, compact.rank, compact.dims, order);
    return map_broadcast(&compact, memory->rank, memory_shape(memory).dims);
}

/* A model's weights are too many for the portable kernels, which otherwise convert constants. */
static bool narrow_weights(const struct view *from, const struct view *to)
{
    struct memory_desc retyped = from->memory;

    retyped.dtype = RVG_F16;
    if (from->memory.dtype != RVG_F32 || !to->buffer->constant ||
        !memory_equal(&retyped, &to->memory))
        return false;
    const float *wide = (const float *)view_address(from);
    uint16_t *narrow = (uint16_t *)view_address(to);

    for (int64_t i = memory_elements(&to->memory); i-- > 0;)
        narrow[i] = f16_bits(wide[i]);
    return true;
}

rvg_status convert_view(struct lowering *l, struct view *view, const struct memory_desc *layout)
{
    struct conversion *made = view->buffer->conversion;

    if (!made || !view_equal(&made->from, view) || !memory_equal(&made->to.memory, layout)) {
        struct view from = {view->buffer, view->offset, without_broadcasts(view->memory, layout)};
        struct memory_desc stored = without_broadcasts(*layout, layout);

        RVG_TRY(NEW(&l->arena, made, 1));
        RVG_TRY(new_result(l, &stored, view_is_constant(view), &made->to));
        if (!narrow_weights(&from, &made->to))
            RVG_TRY(emit_copy(l, PRIMITIVE_REORDER, &from, &made->to));
        made->from = *view;
        made->to.memory = *layout;
        view->buffer->conversion = made;
    }
    *view = made->to;
    return RVG_OK;
}

rvg_status widen_to_bytes(struct lowering *l, struct view *view)
{
    rvg_dtype dtype = storage_type(view->memory.dtype);
    struct memory_desc layout = compact_like(&view->memory, dtype);

    return dtype == view->memory.dtype ? RVG_OK : convert_view(l, view, &layout);
}
