#include "graph/expand/images.h"

#include <inttypes.h>

#include "base/util.h"
#include "graph/edit.h"

enum { MAX_EXPANDED_PARTS = 4096 };

bool expansion_allows(struct expansion *e, int64_t count, const char *what)
{
    if (e->status == RVG_OK && count > MAX_EXPANDED_PARTS)
        e->status = RVG_FAIL(RVG_UNSUPPORTED, "it has %" PRId64 " %s, and the limit is %d", count,
                             what, MAX_EXPANDED_PARTS);
    return e->status == RVG_OK;
}

struct tensor *term_permute(struct expansion *e, struct tensor *x, const int8_t *order)
{
    int64_t axes[RVG_MAX_RANK];
    bool moves = false;

    for (int axis = 0; axis < x->desc.rank; axis++) {
        axes[axis] = (uint8_t)order[axis];
        moves |= axes[axis] != axis;
    }
    if (!moves)
        return x;
    return term_of(e, (rvg_op_desc){"StaticTranspose", RVG_INPUTS(x->id),
                                    RVG_ATTRS(RVG_INT_ARRAY("order", axes, x->desc.rank))});
}

struct tensor *term_unpermute(struct expansion *e, struct tensor *x, const int8_t *order)
{
    int8_t inverse[RVG_MAX_RANK] = {0};

    for (int axis = 0; axis < x->desc.rank; axis++)
        inverse[(uint8_t)order[axis]] = (int8_t)axis;
    return term_permute(e, x, inverse);
}

struct tensor *term_move_axis(struct expansion *e, struct tensor *x, int from, int to)
{
    int8_t order[RVG_MAX_RANK];

    for (int axis = 0, other = 0; axis < RVG_MAX_RANK; axis++) {
        other += other == from;
        order[axis] = (int8_t)(axis == to ? from : other++);
    }
    return term_permute(e, x, order);
}

struct tensor *term_part_axis(struct expansion *e, struct tensor *x, int axis, int64_t outer)
{
    rvg_tensor_desc shape = {x->desc.dtype, x->desc.rank + 1};

    if (e->status != RVG_OK)
        return x;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == axis ? outer : x->desc.dims[i - (i > axis)];
    shape.dims[axis + 1] /= outer;
    return term_reshape(e, x, &shape);
}

struct tensor *term_join_axes(struct expansion *e, struct tensor *x, int first)
{
    rvg_tensor_desc shape = {x->desc.dtype, x->desc.rank - 1};

    if (e->status != RVG_OK)
        return x;
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = x->desc.dims[i + (i > first)];
    shape.dims[first] = dim_multiply(e->op->dims, shape.dims[first], x->desc.dims[first + 1]);
    return term_reshape(e, x, &shape);
}

struct tensor *term_image(struct expansion *e, struct tensor *x)
{
    return term_permute(e, x, e->op->facts.order);
}

struct tensor *term_unimage(struct expansion *e, struct tensor *image)
{
    return term_unpermute(e, image, e->op->facts.order);
}

rvg_tensor_desc image_result(const struct op *op)
{
    const rvg_tensor_desc *result = &op->outputs[0]->desc;
    rvg_tensor_desc image = {result->dtype, result->rank};

    for (int axis = 0; axis < result->rank; axis++)
        image.dims[axis] = result->dims[(uint8_t)op->facts.order[axis]];
    return image;
}

struct tensor *term_slice(struct expansion *e, struct tensor *x, int axis, struct stretch stretch)
{
    int64_t starts[RVG_MAX_RANK] = {0}, steps[RVG_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    rvg_tensor_desc shape = x->desc;

    if (stretch.first == 0 && stretch.count == shape.dims[axis])
        return x;
    starts[axis] = stretch.first;
    shape.dims[axis] = stretch.count;
    steps[axis] = stretch.count > 1 ? stretch.step : 1;
    return term_of(e, (rvg_op_desc){"Slice", RVG_INPUTS(x->id),
                                    RVG_ATTRS(RVG_INT_ARRAY("starts", starts, shape.rank),
                                              RVG_INT_ARRAY("sizes", shape.dims, shape.rank),
                                              RVG_INT_ARRAY("steps", steps, shape.rank))});
}

struct tensor *term_broadcast(struct expansion *e, struct tensor *x, const rvg_tensor_desc *shape)
{
    return term_of(e, (rvg_op_desc){"Broadcast", RVG_INPUTS(x->id),
                                    RVG_ATTRS(RVG_INT_ARRAY("shape", shape->dims, shape->rank))});
}

struct tensor *term_concat(struct expansion *e, int axis, int64_t count, part_function *part,
                           void *context)
{
    rvg_id *ids = NULL;

    if (e->status == RVG_OK)
        e->status = NEW(&e->graph->arena, ids, count);
    if (!ids)
        return e->op->inputs[0];
    for (int64_t i = 0; i < count; i++)
        ids[i] = part(e, context, i)->id;
    if (count == 1)
        return e->graph->tensors.items[ids[0]];
    return term_of(e,
                   (rvg_op_desc){"Concat", .inputs = ids, count, RVG_ATTRS(RVG_INT("axis", axis))});
}

static struct tensor *listed_part(struct expansion *e, void *parts, int64_t index)
{
    (void)e;
    return ((struct tensor **)parts)[index];
}

struct tensor *term_padded(struct expansion *e, struct tensor *x, int axis, struct stretch stretch,
                           double fill)
{
    int64_t before = min_of(max_of(-stretch.first, 0), stretch.count);
    int64_t within =
        max_of(min_of(stretch.count - before, x->desc.dims[axis] - stretch.first - before), 0);
    int64_t lengths[] = {before, within, stretch.count - before - within}, count = 0;
    struct tensor *parts[COUNT_OF(lengths)] = {x};
    rvg_tensor_desc shape = x->desc;

    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        shape.dims[axis] = lengths[i];
        if (lengths[i])
            parts[count++] =
                i == 1 ? term_slice(e, x, axis, (struct stretch){stretch.first + before, within, 1})
                       : term_broadcast(e, term_number(e, fill), &shape);
    }
    return term_concat(e, axis, max_of(count, 1), listed_part, parts);
}

struct tensor *term_table(struct expansion *e, rvg_tensor_desc desc, void **elements)
{
    struct tensor *table = NULL;
    rvg_data *data = NULL;

    if (e->status == RVG_OK)
        e->status = rvg_data_create(&e->graph->arena.allocator, NULL, rvg_desc_bytes(&desc), &data);
    if (e->status == RVG_OK)
        e->status = graph_add_constant(e->graph, NULL, &desc, data, &table);
    *elements = e->status == RVG_OK ? rvg_data_bytes(data) : NULL;
    rvg_data_release(data);
    return e->status == RVG_OK ? table : e->op->inputs[0];
}
