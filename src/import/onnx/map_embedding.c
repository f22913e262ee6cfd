/* ONNX Runtime's EmbedLayerNormalization, with which an optimised BERT or GPT-2 begins. */
#include "import/onnx/quantization.h"

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
enum { PARAMETERS = MASK - WORDS };

static struct value *position_rows(struct node *node, struct value *table, struct value *ids)
{
    int64_t length = onnx_input(node, IDS)->desc.dims[1];

    if (ids)
        return onnx_gather(node, table, ids, 0);
    onnx_narrow(node, length, 0, table->desc.dims[0]);
    return onnx_slice(node, table, 0, 0, length);
}

/* How many tokens of each sequence are not padding. It is 0 without a mask. */
static struct value *count_tokens(struct node *node)
{
    struct value *ids = onnx_input(node, IDS), *mask = onnx_optional(node, MASK);

    if (!mask)
        return onnx_broadcast(node, onnx_integer(node, ids, 0), INTS(ids->desc.dims[0]));
    onnx_require(node, mask->desc.rank == 2, "its mask must have rank 2");
    mask = onnx_cast(node, APPLY(node, "Equal", mask, onnx_integer(node, mask, 1)), RVG_F32);
    return onnx_reduce(node, "ReduceSum", mask, 1U << 1, false);
}

/* `inputs` are those before the mask, in floats. Output 2 is the sum that was normalised. */
static void give_embedding(struct node *node, struct value *const *inputs,
                           struct value *position_ids)
{
    rvg_dtype dtype = inputs[WORDS]->desc.dtype;

    onnx_attribute(node, "mask_index_type"); /* tells whether output 1 is used */
    onnx_require(node, inputs[IDS]->desc.rank == 2, "its ids must have rank 2");
    onnx_require(node, inputs[WORDS]->desc.rank == 2 && inputs[POSITIONS]->desc.rank == 2,
                 "its tables must have rank 2");
    if (!onnx_require(node, !inputs[SEGMENT_IDS] || inputs[SEGMENTS],
                      "it has segment ids, but no table for them"))
        return;
    onnx_round_once(node);

    struct value *sum = onnx_gather(node, inputs[WORDS], inputs[IDS], 0);

    sum = APPLY(node, "Add", sum, position_rows(node, inputs[POSITIONS], position_ids));
    if (inputs[SEGMENT_IDS])
        sum = APPLY(node, "Add", sum, onnx_gather(node, inputs[SEGMENTS], inputs[SEGMENT_IDS], 0));

    struct op_call norm = {"LayerNorm", OPERANDS(sum, inputs[GAMMA], inputs[BETA]),
                           RVG_ATTRS(RVG_FLOAT("epsilon", onnx_float(node, "epsilon", 1e-12F)),
                                     RVG_INT("keep_stats", false)),
                           dtype};

    onnx_give_as(node, onnx_apply(node, norm), dtype);
    onnx_give_as(node, onnx_wants(node, 1) ? count_tokens(node) : NULL, RVG_S32);
    onnx_give_as(node, sum, dtype);
}

static void read_inputs(struct node *node, struct value *inputs[MASK])
{
    onnx_accept_open(node);
    for (size_t i = 0; i < MASK; i++)
        inputs[i] =
            i == SEGMENT_IDS || i == SEGMENTS ? onnx_optional(node, i) : onnx_input(node, i);
}

void onnx_map_embed_layer_norm(struct node *node)
{
    struct value *inputs[MASK];

    read_inputs(node, inputs);
    give_embedding(node, inputs, onnx_optional(node, POSITION_IDS));
}

/* After the mask come the scales of the tables, of gamma and of beta, and then their zero points.
 */
void onnx_map_quantized_embed_layer_norm(struct node *node)
{
    enum { SCALES = MASK + 1, ZEROS = SCALES + PARAMETERS };
    struct value *inputs[MASK];

    read_inputs(node, inputs);
    for (size_t i = 0; i < PARAMETERS; i++)
        if (inputs[WORDS + i]) {
            struct grid grid = {onnx_input(node, SCALES + i), onnx_optional(node, ZEROS + i)};

            inputs[WORDS + i] = onnx_dequantize(node, inputs[WORDS + i], grid, RVG_F32);
        }
    give_embedding(node, inputs, NULL);
}
