/* Linear resampling, and the gradient of any. Along each axis in turn, every result is a weighted
 * sum of a few gathered inputs. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "graph/expand/images.h"

struct resampling {
    int64_t inputs, outputs; /* of the forward op */
    int neighbours;          /* 1 for the nearest, 2 for linear */
    bool aligns_corners, is_backward;
};

/* One term of the forward op: output += weight * input. */
struct link {
    int64_t input, output;
    float weight;
};

double resampled_position(int64_t inputs, int64_t outputs, bool aligns_corners, int64_t output)
{
    double at = aligns_corners
                    ? (double)output * (double)(inputs - 1) / (double)max_of(outputs - 1, 1)
                    : ((double)output + 0.5) * (double)inputs / (double)outputs - 0.5;

    return fmin(fmax(at, 0), (double)(inputs - 1));
}

static struct link link_at(const struct resampling *r, int64_t index)
{
    int64_t output = index / r->neighbours;
    double at = resampled_position(r->inputs, r->outputs, r->aligns_corners, output);

    if (r->neighbours == 1)
        return (struct link){(int64_t)floor(at + 0.5), output, 1};
    if (index % 2)
        return (struct link){(int64_t)ceil(at), output, (float)(at - floor(at))};
    return (struct link){(int64_t)floor(at), output, (float)(1 - (at - floor(at)))};
}

/* The tables of a weighted gather, whose first axis counts the taps. */
struct tap_tables {
    int64_t results, *counts;
    int32_t *indices;
    float *weights;
};

/* Returns the most taps that any result has. With no tables it only counts. */
static int64_t list_taps(const struct resampling *r, struct tap_tables tables)
{
    int64_t most = 1;

    for (int64_t i = 0; i < r->outputs * r->neighbours; i++) {
        struct link link = link_at(r, i);
        int64_t result = r->is_backward ? link.input : link.output;
        int64_t place = tables.counts[result]++ * tables.results + result;

        most = max_of(most, tables.counts[result]);
        if (tables.indices) {
            tables.indices[place] = (int32_t)(r->is_backward ? link.output : link.input);
            tables.weights[place] = link.weight;
        }
    }
    return most;
}

static struct tensor *resample_axis(struct expansion *e, struct tensor *x, int axis,
                                    const struct resampling *r)
{
    int64_t results = r->is_backward ? r->inputs : r->outputs, *counts = NULL;
    void *indices, *weights;

    if (e->status == RVG_OK)
        e->status = NEW(&e->graph->arena, counts, 2 * results);
    if (!counts)
        return x;
    int64_t taps = list_taps(r, (struct tap_tables){results, counts});
    struct tensor *index_table = term_table(e, RVG_DESC(RVG_S32, taps, results), &indices);
    struct tensor *weight_table = term_table(e, RVG_DESC(RVG_F32, taps, results), &weights);

    if (!weights)
        return x;
    /* The taps that a gradient lacks read zeros at index -1. A weight of 0 would not hide NaN. */
    memset(indices, -1, rvg_desc_bytes(&index_table->desc));
    memset(weights, 0, rvg_desc_bytes(&weight_table->desc));
    list_taps(r, (struct tap_tables){results, counts + results, indices, weights});
    if (r->is_backward)
        x = term_padded(e, x, axis, (struct stretch){0, r->outputs + 1, 1}, 0);
    return term_of(e, (rvg_op_desc){"WeightedGather",
                                    RVG_INPUTS(x->id, index_table->id, weight_table->id),
                                    RVG_ATTRS(RVG_INT("axis", axis))});
}

/* Along an inner axis a gather takes single elements, so it goes where the tensor is smallest. */
void resampling_order(const struct op *op, int *axes)
{
    const rvg_tensor_desc *source = &op->inputs[op->kind == OP_InterpolateBackward]->desc;
    int first = 0, end = source->rank - FIRST_SPATIAL;

    for (int i = FIRST_SPATIAL; i < source->rank; i++) {
        int axis = (uint8_t)op->facts.order[i];
        bool shrinks = dim_bound(op->outputs[0]->desc.dims[axis]) < dim_bound(source->dims[axis]);

        axes[shrinks ? first++ : --end] = axis;
    }
}

static bool has_usable_sizes(struct expansion *e, const int64_t *inputs, const int64_t *outputs)
{
    for (int i = FIRST_SPATIAL; i < e->op->inputs[0]->desc.rank && e->status == RVG_OK; i++) {
        int axis = (uint8_t)e->op->facts.order[i];

        if (!inputs[axis] || !outputs[axis] ||
            max_of(dim_bound(inputs[axis]), dim_bound(outputs[axis])) > INT32_MAX)
            e->status = RVG_FAIL(RVG_UNSUPPORTED, "axis %d is empty, or longer than 2^31", axis);
    }
    return e->status == RVG_OK;
}

void expand_resampling(struct expansion *e)
{
    const struct op *op = e->op;
    bool is_backward = op->kind == OP_InterpolateBackward,
         is_nearest = op_string_is(op, "mode", "nearest");
    const int64_t *inputs = op->inputs[0]->desc.dims;
    const int64_t *outputs = (is_backward ? op->inputs[1] : op->outputs[0])->desc.dims;

    e->results[0] = op->inputs[0];
    if (!has_usable_sizes(e, inputs, outputs))
        return;
    if (is_nearest && !is_backward) {
        e->results[0] = term_nearest(e);
        return;
    }
    struct tensor *x = term_input(e, is_backward);
    int axes[RVG_MAX_RANK] = {0};

    resampling_order(op, axes);
    for (int i = 0; i < op->inputs[0]->desc.rank - FIRST_SPATIAL; i++) {
        int axis = axes[i];
        struct resampling r = {inputs[axis], outputs[axis], is_nearest ? 1 : 2,
                               op_string_is(op, "coordinate_transformation_mode", "align_corners"),
                               is_backward};

        if (r.inputs != r.outputs)
            x = resample_axis(e, x, axis, &r);
    }
    e->results[0] = x;
}
