/* An eager caller pays for this key at every op, and it is never stored. So it has values as they
 * lie in memory, which is quicker than the encodings of files. */
#include <string.h>

#include "base/data.h"
#include "base/tensor_desc.h"
#include "graph/op_table.h"
#include "graph/primitive/primitive.h"

#define PUT_WORDS(key, ...) \
    put_bytes(key, (uint32_t[]){__VA_ARGS__}, sizeof((uint32_t[]){__VA_ARGS__}))

static void put_string(struct encoder *key, const char *text)
{
    put_bytes(key, text, strlen(text) + 1);
}

static rvg_status check_list(const void *items, size_t count, const char *what)
{
    if (count > ANY_COUNT)
        return RVG_FAIL(RVG_UNSUPPORTED, "%zu %s are past the limit of %d", count, what, ANY_COUNT);
    return count && !items ? RVG_FAIL(RVG_INVALID, "the list of %s is null", what) : RVG_OK;
}

static rvg_status put_tensor(struct encoder *key, const rvg_operand *operand)
{
    const rvg_tensor_desc *desc = &operand->desc;

    if (desc->rank > RVG_MAX_RANK) /* the rest is checked only after a miss */
        return desc_validate(desc);
    size_t shape_bytes = desc->rank > 0 ? desc->rank * sizeof *desc->dims : 0;

    PUT_WORDS(key, desc->dtype, desc->rank, desc->layout,
              (operand->data != NULL) | (operand->scale != NULL) << 1 |
                  (operand->zero_point != NULL) << 2);
    put_bytes(key, desc->dims, shape_bytes);
    if (desc->layout == RVG_LAYOUT_STRIDED)
        put_bytes(key, desc->strides, shape_bytes);
    if (operand->data) {
        rvg_digest digest = data_digest(operand->data);

        put_bytes(key, &digest, sizeof digest);
    }
    return RVG_OK;
}

static rvg_status put_parameter(struct encoder *key, const rvg_operand *parameter)
{
    if (parameter && (parameter->scale || parameter->zero_point))
        return RVG_FAIL(RVG_INVALID, "it has a scale or a zero point of its own");
    return parameter ? put_tensor(key, parameter) : RVG_OK;
}

static rvg_status put_operand(struct encoder *key, const rvg_operand *operand)
{
    RVG_TRY(put_tensor(key, operand));
    RVG_TRY_AT(put_parameter(key, operand->scale), "scale");
    RVG_TRY_AT(put_parameter(key, operand->zero_point), "zero point");
    return RVG_OK;
}

static rvg_status put_attr(struct encoder *key, const rvg_attr *attr)
{
    bool is_list = attr->type == RVG_ATTR_INTS || attr->type == RVG_ATTR_FLOATS;

    if (!attr->name || (attr->type == RVG_ATTR_STRING && !attr->value.string))
        return RVG_FAIL(RVG_INVALID, "an attribute's name or string is null");
    if (is_list && (attr->count > UINT32_MAX || (attr->count && !attr->value.integers)))
        return RVG_FAIL(RVG_INVALID, "the list '%s' is null or too long", attr->name);
    put_string(key, attr->name);
    PUT_WORDS(key, attr->type, is_list ? attr->count : 1);
    switch (attr->type) {
    case RVG_ATTR_INT: put_bytes(key, &attr->value.integer, sizeof attr->value.integer); break;
    case RVG_ATTR_FLOAT: put_bytes(key, &attr->value.real, sizeof attr->value.real); break;
    case RVG_ATTR_STRING: put_string(key, attr->value.string); break;
    default: put_bytes(key, attr->value.integers, attr_list_bytes(attr));
    }
    return RVG_OK;
}

static rvg_status put_op(struct encoder *key, const rvg_post_op *op)
{
    if (!op->kind)
        return RVG_FAIL(RVG_INVALID, "the kind is null");
    RVG_TRY(check_list(op->inputs, op->input_count, "inputs"));
    RVG_TRY(check_list(op->attrs, op->attr_count, "attributes"));
    if (op->position > op->input_count)
        return RVG_FAIL(RVG_INVALID, "position %zu is past its %zu other inputs", op->position,
                        op->input_count);
    put_string(key, op->kind);
    PUT_WORDS(key, op->input_count, op->attr_count, op->position, op->intermediate != NULL);
    if (op->intermediate)
        RVG_TRY_AT(put_operand(key, op->intermediate), "intermediate");
    for (size_t i = 0; i < op->input_count; i++)
        RVG_TRY_AT(put_operand(key, &op->inputs[i]), "input %zu", i);
    for (size_t i = 0; i < op->attr_count; i++)
        RVG_TRY(put_attr(key, &op->attrs[i]));
    return RVG_OK;
}

static rvg_status check_modes(const rvg_primitive_desc *p)
{
    if ((unsigned)p->fpmath > RVG_FPMATH_ANY)
        return RVG_FAIL(RVG_INVALID, "%d is not an fpmath mode", (int)p->fpmath);
    if ((unsigned)p->accumulation > RVG_ACCUMULATE_F16)
        return RVG_FAIL(RVG_INVALID, "%d is not an accumulation mode", (int)p->accumulation);
    if ((unsigned)p->rounding > RVG_ROUND_STOCHASTIC)
        return RVG_FAIL(RVG_INVALID, "%d is not a rounding mode", (int)p->rounding);
    return RVG_OK;
}

rvg_status primitive_key_append(struct encoder *key, const rvg_primitive_desc *primitive)
{
    /* A graph's key begins with a number, and none is encoded with a last byte of 0. */
    static const unsigned char mark[] = {0x80, 0};
    const rvg_primitive_desc *p = primitive;

    RVG_TRY(check_modes(p));
    if (p->post_op_count > RVG_MAX_POST_OPS)
        return RVG_FAIL(RVG_UNSUPPORTED, "%zu post-ops are past the limit of %d", p->post_op_count,
                        RVG_MAX_POST_OPS);
    RVG_TRY(check_list(p->post_ops, p->post_op_count, "post-ops"));
    RVG_TRY(check_list(p->outputs, p->output_count, "outputs"));
    put_bytes(key, mark, sizeof mark);
    PUT_WORDS(key, p->output_count, p->post_op_count, p->fpmath, p->fpmath_spares_integer_weights,
              p->accumulation, p->rounding);
    RVG_TRY(
        put_op(key, &(rvg_post_op){p->kind, p->inputs, p->input_count, p->attrs, p->attr_count}));
    for (size_t i = 0; i < p->post_op_count; i++)
        RVG_TRY_AT(put_op(key, &p->post_ops[i]), "post-op %zu", i);
    for (size_t i = 0; i < p->output_count; i++)
        RVG_TRY_AT(put_operand(key, &p->outputs[i]), "output %zu", i);
    return key->status;
}
