/* ONNX's Attention. */
#include "import/onnx/attention.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, LENGTHS };

/* Before opset 24 a mask broadcasts over the keys, and from then on a short one hides the rest. */
static struct value *read_mask(struct node *node, struct value *mask, const struct value *key)
{
    if (!mask || !onnx_has_dims(node, mask))
        return NULL;
    rvg_tensor_desc rows = mask->desc;

    mask = onnx_is_integer(mask->desc.dtype) ? onnx_cast(node, mask, RVG_F32) : mask;
    if (node->opset >= 24 && rows.rank > 0)
        return mask;
    rows.rank += rows.rank == 0;
    rows.dims[rows.rank - 1] = key->desc.dims[TOKEN];
    return onnx_broadcast(node, mask, DIMS(rows));
}

static int64_t read_window(struct node *node, const char *attribute)
{
    int64_t size = onnx_int(node, attribute, -1);

    onnx_require(node, size >= -1, "%s is below -1", attribute);
    return size < INT32_MAX ? size + 1 : 0;
}

void onnx_map_attention(struct node *node)
{
    onnx_accept_open(node);
    int64_t key_heads = onnx_int(node, "kv_num_heads", 0);
    int64_t shown = onnx_int(node, "qk_matmul_output_mode", 0);
    struct attention a = {.lengths = onnx_optional(node, LENGTHS),
                          .softcap = onnx_float(node, "softcap", 0),
                          .past = onnx_past_length(node, PAST_KEY)};
    struct value *stages[STAGE_COUNT] = {0};

    a.query = onnx_split_heads(node, onnx_input(node, QUERY), onnx_int(node, "q_num_heads", 0));
    a.key =
        onnx_after_past(node, onnx_split_heads(node, onnx_input(node, KEY), key_heads), PAST_KEY);
    a.value = onnx_after_past(node, onnx_split_heads(node, onnx_input(node, VALUE), key_heads),
                              PAST_VALUE);
    a.mask = read_mask(node, onnx_optional(node, MASK), a.key);
    a.scale = onnx_float(node, "scale", onnx_usual_scale(a.query));
    if (onnx_int(node, "is_causal", 0))
        a.causal = a.past || a.lengths ? "bottom_right" : "top_left";
    a.window = read_window(node, "left_window_size");
    a.window_ahead = read_window(node, "right_window_size");
    onnx_round_once(node);
    onnx_attribute(node, "softmax_precision"); /* it is computed in f32 */
    onnx_require(node, !a.lengths || !a.past, "it has both a past and nonpad_kv_seqlen");
    onnx_require(node, shown >= 0 && shown < STAGE_COUNT, "qk_matmul_output_mode is out of range");
    onnx_give(node,
              onnx_merge_heads(node, onnx_attend(node, &a, onnx_wants(node, 3) ? stages : NULL)));
    onnx_give(node, a.key);
    onnx_give_as(node, a.value, a.value->desc.dtype);
    if (onnx_wants(node, 3) && node->status == RVG_OK)
        onnx_give(node, stages[shown]);
}
