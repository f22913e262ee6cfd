/* Rotary embeddings: ONNX's, ONNX Runtime's, and the one inside GroupQueryAttention. */
#include "import/onnx/attention.h"

struct angles onnx_angles_at(struct node *node, struct angles tables, struct value *positions)
{
    struct value *cosine = onnx_gather(node, tables.cosine, positions, 0);

    return (struct angles){cosine, onnx_gather(node, tables.sine, positions, 0)};
}

struct value *onnx_count_from(struct node *node, struct value *first, struct value *x)
{
    int64_t tokens = x->desc.dims[TOKEN];

    first = onnx_reshape(node, first, INTS(first->desc.rank ? first->desc.dims[0] : 1, 1));
    if (tokens == 1)
        return first;
    return APPLY(node, "Add", first, onnx_iota(node, first->desc.dtype, tokens));
}

/* Gives [batch, 1, token, pair], with a last axis of 1 where pairs are neighbours. */
static struct value *for_all_heads(struct node *node, struct value *angles, bool interleaved)
{
    int64_t *dims = angles->desc.dims;

    onnx_require(node, angles->desc.rank == 3, "the tables and positions do not give rank 3");
    return onnx_reshape(node, angles,
                        interleaved ? INTS(dims[0], 1, dims[1], dims[2], 1)
                                    : INTS(dims[0], 1, dims[1], dims[2]));
}

/* One step computes both halves. */
struct value *onnx_rotate(struct node *node, struct value *x, struct angles angles,
                          bool interleaved)
{
    struct value *cosine = for_all_heads(node, angles.cosine, interleaved);
    struct value *sine = for_all_heads(node, angles.sine, interleaved);
    int64_t *dims = x->desc.dims, count = angles.cosine->desc.dims[2];

    if (!onnx_require(node, count > 0 && count <= dims[CHANNEL] / 2,
                      "the tables do not fit the size of a head"))
        return x;

    struct value *pairs = onnx_slice(node, x, CHANNEL, 0, 2 * count);
    rvg_tensor_desc rotated = pairs->desc;
    int axis = CHANNEL + interleaved;
    int64_t half = interleaved ? 1 : count;

    if (interleaved)
        pairs = onnx_reshape(node, pairs, INTS(dims[BATCH], dims[HEAD], dims[TOKEN], count, 2));

    struct value *a = onnx_slice(node, pairs, axis, 0, half);
    struct value *b = onnx_slice(node, pairs, axis, half, half);
    struct value *a_cos = APPLY(node, "Multiply", a, cosine),
                 *a_sin = APPLY(node, "Multiply", a, sine);
    struct value *real = APPLY(node, "Subtract", a_cos, APPLY(node, "Multiply", b, sine));
    struct value *imaginary = APPLY(node, "Add", a_sin, APPLY(node, "Multiply", b, cosine));

    real = onnx_rounded(node, real);
    imaginary = onnx_rounded(node, imaginary);

    struct value *y = onnx_reshape(node, onnx_concat(node, real, imaginary, axis), DIMS(rotated));

    if (2 * count == dims[CHANNEL])
        return y;
    return onnx_concat(node, y, onnx_slice(node, x, CHANNEL, 2 * count, dims[CHANNEL] - 2 * count),
                       CHANNEL);
}

static void give_rotated(struct node *node, struct value *x, struct angles angles)
{
    int64_t width = onnx_int(node, "rotary_embedding_dim", 0);

    onnx_round_once(node);
    width = width ? width : x->desc.dims[CHANNEL];
    onnx_require(node, width % 2 == 0, "it rotates an odd number of channels");
    onnx_require(node, angles.cosine->desc.rank != 3 || angles.cosine->desc.dims[2] == width / 2,
                 "the tables must have one angle for each pair of channels that it rotates");
    x = onnx_rotate(node, x, angles, onnx_int(node, "interleaved", 0));
    onnx_give(node, onnx_merge_heads(node, x));
}

void onnx_map_rotary_embedding(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_split_heads(node, onnx_input(node, 0), onnx_int(node, "num_heads", 0));
    struct value *positions = onnx_optional(node, 3);
    struct angles tables = {onnx_input(node, 1), onnx_input(node, 2)};

    give_rotated(node, x, positions ? onnx_angles_at(node, tables, positions) : tables);
}

/* One position stands for the first of each sequence. The tables may give the size of a head. */
void onnx_map_microsoft_rotary_embedding(struct node *node)
{
    onnx_accept_open(node);
    struct value *x = onnx_input(node, 0), *positions = onnx_input(node, 1);
    struct angles tables = {onnx_input(node, 2), onnx_input(node, 3)};
    int64_t heads = onnx_int(node, "num_heads", 0), pairs = tables.cosine->desc.dims[1];

    onnx_attribute(node, "scale"); /* ONNX Runtime ignores it */
    onnx_supports(node, !onnx_int(node, "is_packed_batching", 0), "is_packed_batching");
    if (!onnx_require(node, tables.cosine->desc.rank == 2 && pairs > 0,
                      "the tables must have rank 2"))
        return;
    x = onnx_split_heads(node, x, heads ? heads : x->desc.dims[2] / pairs / 2);
    if (positions->desc.rank < 2)
        positions = onnx_count_from(node, positions, x);
    give_rotated(node, x, onnx_angles_at(node, tables, positions));
}
