/* ONNX Runtime's GroupQueryAttention: a rotation, a TensorScatter into each cache, and Attention.
 */
#include <string.h>

#include "import/onnx/attention.h"

enum {
    QUERY,
    KEY,
    VALUE,
    PAST_KEY,
    PAST_VALUE,
    LAST_POSITIONS,
    TOTAL_LENGTH,
    COSINES,
    SINES,
    POSITIONS,
    SCORES_BIAS,
    HEAD_SINK,
};

/* Where the new tokens lie in their sequences. All layers of a decoder ask the same. */
struct token_places {
    struct token_query {
        struct value *last_positions, *positions, *total; /* the last two may be null */
        struct angles tables;                             /* null without a rotation */
        int64_t tokens;
    } query;
    struct value *lengths, *starts; /* for each entry of the batch: with and without the tokens */
    struct angles angles;
};

/* In a first prompt, all sequences count up from the first of the positions that are given. */
static struct value *given_positions(struct node *node, struct value *x, struct value *given,
                                     struct value *tokens)
{
    struct value *total = onnx_cast(node, onnx_input(node, TOTAL_LENGTH), tokens->desc.dtype);
    struct value *is_first = APPLY(node, "Equal", total, tokens);
    struct value *first = onnx_slice(node, onnx_slice(node, given, 0, 0, 1), 1, 0, 1);

    return APPLY(node, "Select", is_first, onnx_count_from(node, first, x), given);
}

/* A sequence that is shorter than the tokens is a first prompt, padded on the right. */
static void find_places(struct node *node, struct value *x, struct token_places *places)
{
    const struct token_query *query = &places->query;
    struct value *last = onnx_reshape(node, query->last_positions, INTS(x->desc.dims[BATCH]));
    struct value *tokens = onnx_cast(node, onnx_dim_value(node, query->tokens), last->desc.dtype);

    places->lengths = APPLY(node, "Add", last, onnx_integer(node, last, 1));
    places->starts = APPLY(node, "Subtract", places->lengths, tokens);
    places->starts = APPLY(node, "Maximum", places->starts, onnx_integer(node, last, 0));
    if (query->tables.cosine)
        places->angles =
            onnx_angles_at(node, query->tables,
                           query->positions ? given_positions(node, x, query->positions, tokens)
                                            : onnx_count_from(node, places->starts, x));
}

static struct token_places places_of(struct node *node, struct value *x)
{
    struct token_places places = {{onnx_input(node, LAST_POSITIONS), onnx_optional(node, POSITIONS),
                                   .tokens = x->desc.dims[TOKEN]}};
    struct token_places **known = &node->import->places;

    places.query.total = places.query.positions ? onnx_input(node, TOTAL_LENGTH) : NULL;
    if (onnx_int(node, "do_rotary", 0))
        places.query.tables = (struct angles){onnx_input(node, COSINES), onnx_input(node, SINES)};
    if (*known && memcmp(&(*known)->query, &places.query, sizeof places.query) == 0)
        return **known;
    find_places(node, x, &places);
    if ((*known = onnx_allocate(node, 1, sizeof places)))
        **known = places;
    return places;
}

/* Packed queries and keys are rotated together. */
static void read_projections(struct node *node, struct attention *a, struct token_places *places)
{
    int64_t heads = onnx_int(node, "num_heads", 0), key_heads = onnx_int(node, "kv_num_heads", 0);
    bool interleaved = onnx_int(node, "rotary_interleaved", 0),
         is_packed = !onnx_optional(node, KEY);

    onnx_require(node, heads > 0 && heads <= INT32_MAX && key_heads > 0 && key_heads <= heads,
                 "num_heads or kv_num_heads is out of range");
    if (node->status != RVG_OK)
        heads = key_heads = 0;
    a->query = onnx_split_heads(node, onnx_input(node, QUERY), heads + is_packed * 2 * key_heads);
    *places = places_of(node, a->query);
    if (is_packed) {
        a->value = onnx_slice(node, a->query, HEAD, heads + key_heads, key_heads);
        a->query = onnx_slice(node, a->query, HEAD, 0, heads + key_heads);
    } else {
        a->key = onnx_split_heads(node, onnx_input(node, KEY), key_heads);
        a->value = onnx_split_heads(node, onnx_input(node, VALUE), key_heads);
        onnx_equate_axis(node, a->query, a->key, TOKEN);
        onnx_equate_axis(node, a->query, a->value, TOKEN);
    }
    if (places->angles.cosine) {
        a->query = onnx_rotate(node, a->query, places->angles, interleaved);
        a->key = is_packed ? NULL : onnx_rotate(node, a->key, places->angles, interleaved);
    }
    if (is_packed) {
        a->key = onnx_slice(node, a->query, HEAD, heads, key_heads);
        a->query = onnx_slice(node, a->query, HEAD, 0, heads);
    }
}

/* Of a cache that is a port of the model; null if that has not been declared. */
static const Onnx__TensorShapeProto__Dimension *declared_length(const Onnx__ValueInfoProto *port)
{
    const Onnx__TypeProto *type = port ? port->type : NULL;
    const Onnx__TensorShapeProto *shape =
        type && type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE ? type->tensor_type->shape
                                                                        : NULL;

    return shape && shape->n_dim == SPLIT_RANK ? shape->dim[TOKEN] : NULL;
}

static const Onnx__TensorShapeProto__Dimension *present_length(const struct onnx_model *model,
                                                               const struct scheduled_node *node)
{
    for (size_t i = 0; i < model->graph.output_count && node->proto->n_output > 1; i++)
        if (model->graph.outputs[i] == node->outputs[1])
            return declared_length(model->proto->graph->output[i]);
    return NULL;
}

static bool is_number(const Onnx__TensorShapeProto__Dimension *dim)
{
    return dim && dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
}

static const char *name_of(const Onnx__TensorShapeProto__Dimension *dim)
{
    return dim && dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM
               ? dim->dim_param
               : "";
}

void onnx_find_total_length(const struct onnx_model *model, const struct scheduled_node *node)
{
    struct symbol *total = node->input_count > TOTAL_LENGTH ? node->inputs[TOTAL_LENGTH] : NULL;
    const Onnx__TensorShapeProto__Dimension *present = present_length(model, node);

    if (!total || !total->input || !node->inputs[PAST_KEY] || is_number(present))
        return;
    const char *past = name_of(declared_length(node->inputs[PAST_KEY]->input));

    total->decides_shapes |= !*past || strcmp(past, name_of(present)) != 0;
}

/* The present is as long as the past or the total, whichever is more. If the total is known only
 * at run time, it is as long as it is declared, or else as the past: the cache has a capacity. */
static int64_t least_present(struct node *node)
{
    const Onnx__TensorShapeProto__Dimension *declared =
        present_length(node->import->model, node->source);
    struct value *total = onnx_input(node, TOTAL_LENGTH);

    if (!total->data && !total->sizes)
        return is_number(declared) && declared->dim_value <= INT32_MAX ? declared->dim_value : 0;
    struct ints sizes = onnx_sizes(node, total);

    return onnx_require(node, sizes.count == 1, "total_sequence_length must be one number")
               ? sizes.items[0]
               : 0;
}

static struct value *appended(struct node *node, struct value *x, size_t past_input,
                              struct value *starts)
{
    struct value *past = onnx_optional(node, past_input);

    if (!past || !onnx_has_dims(node, past))
        return x;
    rvg_tensor_desc present = past->desc;

    onnx_equate_axis(node, past, x, BATCH);
    onnx_equate_axis(node, past, x, HEAD);
    onnx_equate_axis(node, past, x, CHANNEL);
    present.dims[TOKEN] = onnx_derive(node, RVG_DIM_MAX, present.dims[TOKEN], least_present(node));
    return onnx_add_op(node, (struct op_call){"TensorScatter", OPERANDS(past, x, starts),
                                              RVG_ATTRS(INTS_ATTR("shape", DIMS(present)))});
}

/* Exporters write these out even when they ask for nothing. */
static void refuse_extensions(struct node *node)
{
    static const char *const zeros[] = {"qk_output", "sliding_window_cache"};
    static const char *const quantizations[] = {"NONE", "PER_TENSOR", "PER_CHANNEL", NULL};

    for (size_t i = 0; i < LENGTH(zeros); i++)
        onnx_supports(node, !onnx_int(node, zeros[i], 0), zeros[i]);
    onnx_supports(node, onnx_int(node, "smooth_softmax", 0) != 1, "smooth_softmax");
    onnx_supports(node, !onnx_optional(node, HEAD_SINK), "head_sink");
    onnx_supports(node,
                  !onnx_choice(node, "k_quant_type", quantizations) &&
                      !onnx_choice(node, "v_quant_type", quantizations),
                  "a quantised cache");
    onnx_attribute(node, "qk_norm_epsilon"); /* for inputs that it does not take */
}

void onnx_map_group_query_attention(struct node *node)
{
    onnx_accept_open(node);
    int64_t window = onnx_int(node, "local_window_size", -1);
    struct attention a = {.mask = onnx_optional(node, SCORES_BIAS),
                          .scale = onnx_float(node, "scale", 0),
                          .softcap = onnx_float(node, "softcap", 0),
                          .causal = onnx_int(node, "causal", 1) ? "right_padded" : NULL,
                          .window = window < 0 || window > INT32_MAX ? 0 : window};
    struct token_places places;

    refuse_extensions(node);
    onnx_supports(node, window != 0, "a local_window_size of 0");
    onnx_require(node, a.causal || window < 0, "a local window must be causal");
    onnx_round_once(node);
    read_projections(node, &a, &places);
    a.key = appended(node, a.key, PAST_KEY, places.starts);
    a.value = appended(node, a.value, PAST_VALUE, places.starts);
    a.lengths = places.lengths;
    a.scale = a.scale ? a.scale : onnx_usual_scale(a.query);
    onnx_give(node, onnx_merge_heads(node, onnx_attend(node, &a, NULL)));
    onnx_give(node, a.key);
    onnx_give(node, a.value);
}
