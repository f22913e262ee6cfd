/* Pad, as a concatenation on each axis. The borders are views, of the fill or of the tensor itself.
 * Lowering places each concatenation inside the next, so the tensor is copied once at most. */
#include <string.h>

#include "base/util.h"
#include "graph/expand/images.h"

enum end { BEFORE, AFTER, ENDS };

/* A border is null where its width is 0. */
static struct tensor *between(struct expansion *e, struct tensor *x, int axis,
                              struct tensor *const borders[ENDS])
{
    rvg_id ids[ENDS + 1];
    size_t count = 0;

    if (borders[BEFORE])
        ids[count++] = borders[BEFORE]->id;
    ids[count++] = x->id;
    if (borders[AFTER])
        ids[count++] = borders[AFTER]->id;
    if (count == 1)
        return x;
    return term_of(e,
                   (rvg_op_desc){"Concat", .inputs = ids, count, RVG_ATTRS(RVG_INT("axis", axis))});
}

/* Repeats `fill`, or, if that is null, the first and the last elements. */
static struct tensor *pad_evenly(struct expansion *e, struct tensor *x, int axis,
                                 const int64_t widths[ENDS], struct tensor *fill)
{
    struct tensor *borders[ENDS] = {0};

    for (enum end end = BEFORE; end < ENDS; end++) {
        struct stretch edge = {end == AFTER ? dim_add(e->op->dims, x->desc.dims[axis], -1) : 0, 1,
                               1};
        rvg_tensor_desc shape = x->desc;

        shape.dims[axis] = widths[end];
        if (widths[end])
            borders[end] = term_broadcast(e, fill ? fill : term_slice(e, x, axis, edge), &shape);
    }
    return between(e, x, axis, borders);
}

/* Reflects or wraps. A border that is wider than the tensor takes several rounds, each of which
 * copies as many whole periods as there are by then. An open axis has one round, and its slices
 * check that it is long enough. */
static struct tensor *pad_periodically(struct expansion *e, struct tensor *x, int axis,
                                       int64_t widths[ENDS], bool reflects)
{
    rvg_dims *dims = e->op->dims;
    int64_t period = dim_add(dims, x->desc.dims[axis], -reflects);

    while ((widths[BEFORE] || widths[AFTER]) && e->status == RVG_OK) {
        int64_t length = x->desc.dims[axis];
        int64_t most = dim_is_open(length) ? period : (length - reflects) / period * period;
        struct tensor *borders[ENDS] = {0};

        for (enum end end = BEFORE; end < ENDS; end++) {
            int64_t width = dim_is_open(most) ? widths[end] : min_of(widths[end], most);
            struct stretch reflected = {end == AFTER ? dim_add(dims, length, -2) : width, width,
                                        -1};
            struct stretch wrapped = {end == AFTER ? dim_subtract(dims, length, most)
                                                   : dim_subtract(dims, most, width),
                                      width, 1};

            if (width)
                borders[end] = term_slice(e, x, axis, reflects ? reflected : wrapped);
            widths[end] -= width;
        }
        x = between(e, x, axis, borders);
    }
    return x;
}

static struct tensor *fill_of(struct expansion *e)
{
    const rvg_tensor_desc scalar = {e->op->inputs[0]->desc.dtype};
    void *zero;

    if (e->op->input_count > 1)
        return term_reshape(e, e->op->inputs[1], &scalar);
    struct tensor *fill = term_table(e, scalar, &zero);

    if (zero)
        memset(zero, 0, rvg_desc_bytes(&scalar));
    return fill;
}

/* From the last axis to the first, so that the corners are copied with whole rows. */
void expand_pad(struct expansion *e)
{
    const struct op *op = e->op;
    struct tensor *x = op->inputs[0];
    struct tensor *fill = op_string_is(op, "mode", "constant") ? fill_of(e) : NULL;

    for (int axis = x->desc.rank; axis-- > 0;) {
        int64_t widths[ENDS] = {op_list_item(op, "pads_begin", axis, 0),
                                op_list_item(op, "pads_end", axis, 0)};

        if (fill || op_string_is(op, "mode", "edge") || x->desc.dims[axis] == 1)
            x = pad_evenly(e, x, axis, widths, fill);
        else
            x = pad_periodically(e, x, axis, widths, op_string_is(op, "mode", "reflect"));
    }
    e->results[0] = x;
}
