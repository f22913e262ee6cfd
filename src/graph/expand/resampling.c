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

/* Lists each result's terms in a row of `width`, and returns the most that any has. With no tables
 * it only counts. */
static int64_t list_terms(const struct resampling *r, int64_t *counts, int64_t width,
                          int32_t *indices, float *weights)
{
    int64_t most = 1;

    for (int64_t i = 0; i < r->outputs * r->neighbours; i++) {
        struct link link = link_at(r, i);
        int64_t result = r->is_backward ? link.input : link.output;
        int64_t place = result * width + counts[result]++;

        most = max_of(most, counts[result]);
        for (int64_t rest = place; indices && rest < (result + 1) * width; rest++)
            indices[rest] = (int32_t)(r->is_backward ? link.output : link.input);
        if (indices)
            weights[place] = link.weight;
    }
    return most;
}

static struct tensor *resample_axis(struct expansion *e, struct tensor *x, int axis,
                                    const struct resampling *r)
{
    rvg_tensor_desc shape = x->desc;
    int64_t results = r->is_backward ? r->inputs : r->outputs, *counts = NULL;
    void *indices, *weights;

    if (e->status == RVG_OK)
        e->status = NEW(&e->graph->arena, counts, 2 * results);
    if (!counts)
        return x;
    int64_t width = list_terms(r, counts, 0, NULL, NULL);
    struct tensor *index_table = term_table(e, RVG_DESC(RVG_S32, results, width), &indices);
    struct tensor *weight_table = term_table(
        e, (rvg_tensor_desc){RVG_F32, shape.rank - axis + 1, {results, width, 1, 1, 1, 1}},
        &weights);

    if (!weights)
        return x;
    memset(indices, 0, rvg_desc_bytes(&index_table->desc));
    memset(weights, 0, rvg_desc_bytes(&weight_table->desc));
    list_terms(r, counts + results, width, indices, weights);
    x = term_of(e, (rvg_op_desc){"Gather", RVG_INPUTS(x->id, index_table->id),
                                 RVG_ATTRS(RVG_INT("axis", axis))});
    if (r->is_backward) { /* short rows are filled with weights of 0, which would not hide NaN */
        struct tensor *zero = term_number(e, 0);

        x = SELECT(term_binary(e, "Greater", weight_table, zero), x, zero);
    }
    x = term_reduce(e, "ReduceSum", MULTIPLY(x, weight_table), 2U << axis);
    shape.dims[axis] = results;
    return term_reshape(e, x, &shape);
}

static bool has_usable_sizes(struct expansion *e, const int64_t *inputs, const int64_t *outputs)
{
    for (int i = FIRST_SPATIAL; i < e->op->inputs[0]->desc.rank && e->status == RVG_OK; i++) {
        int axis = (uint8_t)e->op->facts.order[i];

        if (!inputs[axis] || !outputs[axis] || max_of(inputs[axis], outputs[axis]) > INT32_MAX)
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

    for (int i = op->inputs[0]->desc.rank - 1; i >= FIRST_SPATIAL; i--) {
        int axis = (uint8_t)op->facts.order[i];
        struct resampling r = {inputs[axis], outputs[axis], is_nearest ? 1 : 2,
                               op_string_is(op, "coordinate_transformation_mode", "align_corners"),
                               is_backward};

        if (r.inputs != r.outputs)
            x = resample_axis(e, x, axis, &r);
    }
    e->results[0] = x;
}
