/* A pointwise convolution of an enlarged image computes each result several times. So it goes ahead
 * of a nearest Interpolate. Where that is one part of a Concat, as in a detector's neck, each part
 * meets its own slice of the weights, the results are added, and the Concat's copy is saved too. */
#include "base/tensor_desc.h"
#include "base/util.h"
#include "graph/expand/images.h"

/* Each part costs a pass over the result. So many enlarged channels repay that with the products
 * that they save. Fewer must do so with the copy, by being no fewer than the result's. */
enum { MOST_PARTS = 4, REPAYING_CHANNELS = 64 };

static bool is_pointwise(const struct op *op)
{
    const struct op_window *window = &op->facts.window;

    for (int i = 0; i < window->rank; i++)
        if (window->size[i] != 1 || window->stride[i] != 1 || window->pad_begin[i] ||
            window->pad_end[i])
            return false;
    return op_int(op, "groups") == 1;
}

/* In a narrower type, each part's sum would be rounded. */
static bool can_be_split(const struct op *op)
{
    return op->kind == OP_Convolution && op->inputs[0]->desc.dtype == RVG_F32 &&
           op->outputs[0]->desc.dtype == RVG_F32 && op->inputs[1]->data &&
           desc_most_elements(&op->outputs[0]->desc) > 0 && is_pointwise(op);
}

static int channel_axis(const struct op *op)
{
    return (uint8_t)op->facts.order[1];
}

static struct op *enlargement_of(const struct op *convolution, const struct tensor *part)
{
    struct op *op = sole_producer(part, OP_Interpolate);
    int axis = channel_axis(convolution);

    if (!op || !op_string_is(op, "mode", "nearest") || channel_axis(op) != axis ||
        desc_most_elements(&part->desc) / 2 < desc_most_elements(&op->inputs[0]->desc))
        return NULL;
    int64_t outputs = convolution->outputs[0]->desc.dims[axis];

    return part->desc.dims[axis] >= min_of(REPAYING_CHANNELS, outputs) ? op : NULL;
}

/* The op whose first `*count` inputs are the parts of a convolution's source. */
static const struct op *reader_of_parts(const struct op *convolution, size_t *count)
{
    const struct op *concat = sole_producer(convolution->inputs[0], OP_Concat);
    bool joins_channels = concat && concat->facts.axis == channel_axis(convolution);

    *count = joins_channels ? concat->input_count : 1;
    return joins_channels ? concat : convolution;
}

bool reads_enlarged_source(const struct op *op, rvg_ids partition)
{
    bool is_enlarged = false;
    size_t count;

    if (!can_be_split(op))
        return false;
    const struct op *reader = reader_of_parts(op, &count);

    for (size_t i = 0; count <= MOST_PARTS && i < count; i++) {
        const struct op *enlargement = enlargement_of(op, reader->inputs[i]);

        if (desc_most_elements(&reader->inputs[i]->desc) <= 0 ||
            (enlargement && !is_among(partition, enlargement)))
            return false;
        is_enlarged = is_enlarged || enlargement;
    }
    return is_enlarged && is_among(partition, reader);
}

/* An op like `op`, but with other first inputs. */
static struct tensor *repeat_op(struct expansion *e, const struct op *op, struct tensor *source,
                                struct tensor *weights, size_t input_count)
{
    rvg_id inputs[3];

    for (size_t slot = 0; slot < input_count; slot++)
        inputs[slot] = (slot == 0 ? source : slot == 1 && weights ? weights : op->inputs[slot])->id;
    return term_of(e, (rvg_op_desc){op_kind_name(op), op->name, inputs, input_count, op->attrs,
                                    op->attr_count});
}

/* The part that begins at channel 0 takes the bias. */
static struct tensor *convolve_part(struct expansion *e, struct tensor *part, int64_t first)
{
    const struct op *op = e->op, *enlargement = enlargement_of(op, part);
    struct stretch channels = {first, part->desc.dims[channel_axis(op)], 1};
    struct tensor *weights =
        term_slice(e, op->inputs[1], (uint8_t)op->facts.weights_order[1], channels);
    struct tensor *result = repeat_op(e, op, enlargement ? enlargement->inputs[0] : part, weights,
                                      first ? 2 : op->input_count);

    return enlargement ? repeat_op(e, enlargement, result, NULL, enlargement->input_count) : result;
}

/* The enlarged parts come first, so that they are the others' residual. */
void expand_reader_of_enlarged(struct expansion *e)
{
    size_t count;
    const struct op *reader = reader_of_parts(e->op, &count);
    struct tensor *sum = NULL;

    for (int round = 0; round < 2; round++) {
        int64_t first = 0;

        for (size_t i = 0; i < count; i++) {
            struct tensor *part = reader->inputs[i];

            if (round == (enlargement_of(e->op, part) ? 0 : 1)) {
                struct tensor *result = convolve_part(e, part, first);

                sum = sum ? ADD(result, sum) : result;
            }
            first += part->desc.dims[channel_axis(e->op)];
        }
    }
    e->results[0] = sum;
}
