/* Resampling by the nearest element. With whole factors it is a view; any other is a gather on
 * each axis. */
#include "graph/expand/images.h"

/* Which input each result along one axis is. */
struct picks {
    int64_t inputs, outputs;
    const int64_t *listed; /* null takes the nearest */
    bool aligns_corners;
};

static int64_t pick(const struct picks *picks, int64_t output)
{
    if (picks->listed)
        return picks->listed[output];
    return (
        int64_t)(resampled_position(picks->inputs, picks->outputs, picks->aligns_corners, output) +
                 0.5);
}

/* The picks as a slice whose every element comes `repeats` times. */
struct regular_picks {
    struct stretch slice;
    int64_t repeats;
};

static bool is_regular(const struct picks *picks, struct regular_picks *regular)
{
    int64_t first = pick(picks, 0), repeats = 1;

    while (repeats < picks->outputs && pick(picks, repeats) == first)
        repeats++;
    int64_t step = repeats < picks->outputs ? pick(picks, repeats) - first : 1;

    for (int64_t i = 0; i < picks->outputs; i++)
        if (pick(picks, i) != first + i / repeats * step)
            return false;
    *regular = (struct regular_picks){{first, picks->outputs / repeats, step}, repeats};
    return picks->outputs % repeats == 0 && step > 0;
}

/* `axes` has an entry for each axis of x. Each one that repeats gets a new axis to broadcast. */
static struct tensor *repeat(struct expansion *e, struct tensor *x,
                             const struct regular_picks *axes)
{
    rvg_tensor_desc narrow = {0}, wide = {0};
    int rank = x->desc.rank;

    for (int axis = 0; axis < rank; axis++) {
        x = term_slice(e, x, axis, axes[axis].slice);
        narrow.dims[narrow.rank++] = wide.dims[wide.rank++] = axes[axis].slice.count;
        if (axes[axis].repeats > 1) {
            narrow.dims[narrow.rank++] = 1;
            wide.dims[wide.rank++] = axes[axis].repeats;
        }
    }
    return wide.rank > rank ? term_broadcast(e, term_reshape(e, x, &narrow), &wide) : x;
}

static struct tensor *gather(struct expansion *e, struct tensor *x, const struct picks *picks,
                             int axis)
{
    void *elements;
    struct tensor *indices = term_table(e, RVG_DESC(RVG_S32, picks->outputs), &elements);

    for (int64_t i = 0; elements && i < picks->outputs; i++)
        ((int32_t *)elements)[i] = (int32_t)pick(picks, i);
    return term_of(e, (rvg_op_desc){"Gather", RVG_INPUTS(x->id, indices->id),
                                    RVG_ATTRS(RVG_INT("axis", axis))});
}

/* Bit i of `changed` is set if axis i of x is resampled. */
static struct tensor *gather_axes(struct expansion *e, struct tensor *x, const struct picks *picks,
                                  unsigned changed)
{
    int axes[RVG_MAX_RANK] = {0};

    resampling_order(e->op, axes);
    for (int i = 0; i < e->op->inputs[0]->desc.rank - FIRST_SPATIAL; i++)
        if (changed >> axes[i] & 1)
            x = gather(e, x, &picks[axes[i]], axes[i]);
    return x;
}

struct tensor *term_nearest(struct expansion *e)
{
    const struct op *op = e->op;
    const rvg_attr *indices = op_attr(op, "indices");
    const int64_t *listed = indices->count ? indices->value.integers : NULL;
    struct tensor *x = op->inputs[0];
    struct picks picks[RVG_MAX_RANK];
    struct regular_picks regular[RVG_MAX_RANK] = {0};
    unsigned changed = 0;
    bool is_view = true;

    for (int i = 0; i < x->desc.rank; i++) {
        int axis = (uint8_t)op->facts.order[i];
        int64_t inputs = x->desc.dims[axis], outputs = op->outputs[0]->desc.dims[axis];

        picks[axis] =
            (struct picks){inputs, outputs, listed,
                           op_string_is(op, "coordinate_transformation_mode", "align_corners")};
        regular[axis] = (struct regular_picks){{0, inputs, 1}, 1};
        if (i < FIRST_SPATIAL)
            continue;
        if (dim_is_open(inputs)) { /* all scales are whole, so every axis is regular */
            regular[axis].repeats = (int64_t)op_attr(op, "scales")->value.reals[i - FIRST_SPATIAL];
        } else if (!is_regular(&picks[axis], &regular[axis])) {
            is_view = false;
            changed |= 1U << axis;
        }
        changed |= (unsigned)(inputs != outputs || regular[axis].repeats > 1) << axis;
        listed = listed ? listed + outputs : NULL;
    }
    return is_view ? repeat(e, x, regular) : gather_axes(e, x, picks, changed);
}
