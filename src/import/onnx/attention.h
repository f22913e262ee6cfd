/* What the mappings of attention operators share. */
#ifndef IMPORT_ONNX_ATTENTION_H
#define IMPORT_ONNX_ATTENTION_H

#include "import/onnx/mappings.h"

/* The axes of a tensor that is split into heads. */
enum { BATCH, HEAD, TOKEN, CHANNEL, SPLIT_RANK };

/* attention.c */

/* Gives [batch, head, token, channel], from that or from [batch, token, head * channel]. */
struct value *onnx_split_heads(struct node *node, struct value *x, int64_t heads);

/* Gives [batch, token, head * channel], unless the node's first input is split. */
struct value *onnx_merge_heads(struct node *node, struct value *x);

/* Says that the two have one size on an axis, which may relate named dimensions. */
void onnx_equate_axis(struct node *node, const struct value *a, const struct value *b, int axis);

/* The keys or values of `x` after those of an input, if the node has that. */
struct value *onnx_after_past(struct node *node, struct value *x, size_t past_input);

/* The number of tokens in that input, or null. */
const int64_t *onnx_past_length(struct node *node, size_t past_input);

/* The op Attention's operands and attributes. */
struct attention {
    struct value *query, *key, *value, *lengths, *mask; /* the last two may be null */
    float scale, softcap;
    const char *causal;           /* null if it is not */
    int64_t window, window_ahead; /* if not 0, how many keys a query sees each way, with its own */
    /* If not null, the queries come after this many keys, however many are new. */
    const int64_t *past;
    bool mask_is_finite;
};

enum scores_stage { AFTER_SCALE, AFTER_SOFTCAP, AFTER_MASK, AFTER_SOFTMAX, STAGE_COUNT };

float onnx_usual_scale(const struct value *query);

/* One op, or the formula in plain ops where that is faster. Only the formula can fill `stages`,
 * which may be null. */
struct value *onnx_attend(struct node *node, const struct attention *attention,
                          struct value *stages[STAGE_COUNT]);

/* map_rotary.c */

/* [batch or 1, token, pair]. */
struct angles {
    struct value *cosine, *sine;
};

struct angles onnx_angles_at(struct node *node, struct angles tables, struct value *positions);

/* [batch or 1, token] for the tokens of `x`, which count up from `first`, of [batch or 1]. */
struct value *onnx_count_from(struct node *node, struct value *first, struct value *x);

/* Rotates as many channels of each head as there are angles for, in a formula that rounds once. */
struct value *onnx_rotate(struct node *node, struct value *x, struct angles angles,
                          bool interleaved);

#endif
