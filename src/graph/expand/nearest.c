/* Resampling by the nearest element. With whole factors it is a view; any other is a gather. */
#include <string.h>

#include "base/util.h"
#include "graph/expand/images.h"

/* A gather pays for each index. With fewer bytes than this behind one, it is cheaper to gather the
 * pixels of each input row once, and then to copy whole rows. */
enum { FEWEST_PIXEL_BYTES = 256 };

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

/* Resamples the axes from `first` to `last` with one gather, in which they count as one axis. */
static struct tensor *gather(struct expansion *e, struct tensor *x, const struct picks *picks,
                             int first, int last)
{
    rvg_tensor_desc merged = x->desc, table = {RVG_S64, last - first + 1};
    void *elements;

    for (int axis = first; axis <= last; axis++) {
        table.dims[axis - first] = picks[axis].outputs;
        merged.dims[first] *= axis > first ? picks[axis].inputs : 1;
    }
    merged.rank -= last - first;
    memmove(&merged.dims[first + 1], &merged.dims[last + 1],
            (merged.rank - first - 1) * sizeof *merged.dims);
    struct tensor *indices = term_table(e, table, &elements);

    for (int64_t i = 0, count = elements ? rvg_desc_elements(&table) : 0; i < count; i++) {
        int64_t index = 0, rest = i, stride = 1;

        for (int axis = last; axis >= first; axis--) {
            index += pick(&picks[axis], rest % picks[axis].outputs) * stride;
            rest /= picks[axis].outputs;
            stride *= picks[axis].inputs;
        }
        ((int64_t *)elements)[i] = index;
    }
    x = term_reshape(e, x, &merged);
    return term_of(e, (rvg_op_desc){"Gather", RVG_INPUTS(x->id, indices->id),
                                    RVG_ATTRS(RVG_INT("axis", first))});
}

/* With the channels last, so that an index fetches a whole pixel. Bit i of `changed` is set if
 * axis i of x is resampled. */
static struct tensor *gather_pixels(struct expansion *e, struct tensor *x,
                                    const struct picks *given, unsigned changed)
{
    const int8_t *image = e->op->facts.order;
    int rank = x->desc.rank, first = rank, last = 0;
    int8_t order[RVG_MAX_RANK] = {0};
    struct picks picks[RVG_MAX_RANK];

    for (int axis = 0; axis < rank; axis++) {
        order[axis] = image[axis == 0 ? 0 : axis == rank - 1 ? 1 : axis + 1];
        picks[axis] = given[order[axis]];
        if (changed >> order[axis] & 1) {
            first = min_of(first, axis);
            last = axis;
        }
    }
    x = term_permute(e, x, order);
    bool has_small_pixels =
        x->desc.dims[rank - 1] * rvg_dtype_bits(x->desc.dtype) / 8 < FEWEST_PIXEL_BYTES;

    if (first < last && has_small_pixels && picks[first].outputs > picks[first].inputs) {
        x = gather(e, x, picks, last, last);
        last--;
    }
    return term_unpermute(e, gather(e, x, picks, first, last), order);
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
        if (!is_regular(&picks[axis], &regular[axis])) {
            is_view = false;
            changed |= 1U << axis;
        }
        changed |= (unsigned)(inputs != outputs || regular[axis].repeats > 1) << axis;
        listed = listed ? listed + outputs : NULL;
    }
    return is_view ? repeat(e, x, regular) : gather_pixels(e, x, picks, changed);
}
