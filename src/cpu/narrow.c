#include "cpu/narrow.h"

#include <math.h>

#include "base/dtype.h"
#include "cpu/elementary.h"

static const struct format {
    int mantissa_bits, bias;
    float limit; /* larger magnitudes become this: the greatest, or the one that means infinity */
    bool has_infinity;
} formats[RVG_DTYPE_COUNT] = {
    [RVG_F16] = {10, 15, 65536, true},
    [RVG_BF16] = {7, 127, INFINITY, true},
    [RVG_F8_E5M2] = {2, 15, 57344, true},
    [RVG_F8_E4M3] = {3, 7, 448, false},
};

static expr_id bits_of(struct expr *e, expr_id x)
{
    return expr_bitcast(e, TYPE_S32, x);
}

static expr_id float_of(struct expr *e, expr_id bits)
{
    return expr_bitcast(e, TYPE_F32, bits);
}

/* The bits below the sign. All of them set are a NaN. */
static int magnitude_mask(rvg_dtype dtype)
{
    return (1 << (rvg_dtype_bits(dtype) - 1)) - 1;
}

static int dropped_bits(rvg_dtype dtype)
{
    return MANTISSA_BITS - formats[dtype].mantissa_bits;
}

/* The exponent field goes to the top of f32's range, where infinity and NaN are, and a product
 * brings it down. A subnormal comes out as n, and is 2 n less the least normal. */
static expr_id decode(struct expr *e, rvg_dtype dtype, expr_id code)
{
    const struct format *format = &formats[dtype];
    expr_id signed_bits = expr_with(e, EXPR_SHIFT_LEFT, code, 32 - rvg_dtype_bits(dtype));

    if (format->bias == EXPONENT_BIAS)
        return float_of(e, signed_bits);

    int raised = 2 * (EXPONENT_BIAS - format->bias) - !format->has_infinity;
    expr_id magnitude = expr_with(e, EXPR_AND, code, magnitude_mask(dtype));
    expr_id bits = expr_with(e, EXPR_SHIFT_LEFT, magnitude, dropped_bits(dtype));
    expr_id n = float_of(e, expr_with(e, EXPR_ADD, bits, raised << MANTISSA_BITS));

    n = expr_with(e, EXPR_MUL, n, ldexp(1, EXPONENT_BIAS - format->bias - raised));
    n = expr_binary(e, EXPR_MIN_NUMBER, n,
                    expr_with(e, EXPR_SUB, expr_add(e, n, n), ldexp(1, 1 - format->bias)));
    if (!format->has_infinity)
        n = expr_select(e, expr_with(e, EXPR_EQUAL, magnitude, magnitude_mask(dtype)),
                        expr_float(e, NAN), n);
    return expr_binary(e, EXPR_COPY_SIGN, n, float_of(e, signed_bits));
}

static int least_normal_bits(rvg_dtype dtype)
{
    return (EXPONENT_BIAS + 1 - formats[dtype].bias) << MANTISSA_BITS;
}

/* The bits of the power of two at or below |x|, and at least the least normal. */
static expr_id binade_of(struct expr *e, rvg_dtype dtype, expr_id x)
{
    return expr_with(e, EXPR_MAX, expr_with(e, EXPR_AND, bits_of(e, x), 0xff << MANTISSA_BITS),
                     least_normal_bits(dtype));
}

expr_id narrow_float_spacing(struct expr *e, rvg_dtype dtype, expr_id x)
{
    return expr_with(e, EXPR_MUL, float_of(e, binade_of(e, dtype, x)),
                     ldexp(1, -formats[dtype].mantissa_bits));
}

/* For a type with the exponents of f32. */
static expr_id rounded_top_bits(struct expr *e, rvg_dtype dtype, expr_id x)
{
    int dropped = dropped_bits(dtype);
    expr_id odd = expr_with(e, EXPR_AND, expr_with(e, EXPR_SHIFT_RIGHT, bits_of(e, x), dropped), 1);
    expr_id raised =
        expr_with(e, EXPR_ADD, expr_add(e, bits_of(e, x), odd), (1 << (dropped - 1)) - 1);

    return expr_with(e, EXPR_SHIFT_RIGHT, raised, dropped);
}

/* A sum with a number whose last place is the type's spacing rounds, and counts the spacings. */
static expr_id rounded_code(struct expr *e, rvg_dtype dtype, expr_id x)
{
    expr_id size = expr_with(e, EXPR_MIN_NUMBER, expr_unary(e, EXPR_ABS, x), formats[dtype].limit);
    expr_id binade = binade_of(e, dtype, size);
    expr_id shifter = expr_with(e, EXPR_ADD, binade, dropped_bits(dtype) << MANTISSA_BITS);
    expr_id count = expr_sub(e, bits_of(e, expr_add(e, size, float_of(e, shifter))), shifter);
    expr_id field = expr_with(e, EXPR_SUB, binade, least_normal_bits(dtype));
    expr_id code = expr_add(e, count, expr_with(e, EXPR_SHIFT_RIGHT, field, dropped_bits(dtype)));
    expr_id sign = expr_with(e, EXPR_SHIFT_RIGHT, bits_of(e, x), 31);

    return expr_add(e, code, expr_with(e, EXPR_MUL, sign, magnitude_mask(dtype) + 1));
}

static expr_id encode(struct expr *e, rvg_dtype dtype, expr_id x)
{
    expr_id code = formats[dtype].bias == EXPONENT_BIAS ? rounded_top_bits(e, dtype, x)
                                                        : rounded_code(e, dtype, x);

    return expr_select(e, expr_binary(e, EXPR_NOT_EQUAL, x, x),
                       expr_integer(e, TYPE_S32, magnitude_mask(dtype)), code);
}

static expr_id saturate(struct expr *e, rvg_dtype dtype, expr_id x)
{
    int count = 1 << rvg_dtype_bits(dtype);
    int least = dtype == RVG_S8 || dtype == RVG_S4 ? -count / 2 : 0;
    bool is_float = expr_type_of(e, x) == TYPE_F32;

    x = expr_with(e, is_float ? EXPR_MIN_NUMBER : EXPR_MIN, x, least + count - 1);
    x = expr_with(e, is_float ? EXPR_MAX_NUMBER : EXPR_MAX, x, least);
    if (!is_float)
        return x;
    return expr_sub(e, bits_of(e, expr_with(e, EXPR_ADD, x, INTEGER_SHIFTER)),
                    bits_of(e, expr_float(e, INTEGER_SHIFTER)));
}

struct expansion {
    const struct expr *e;
    struct expr *plain;
    bool keeps_f16;
    expr_id *copies;
};

static bool moves_bits(const struct expansion *x, rvg_dtype dtype)
{
    return dtype_is_narrow_float(dtype) && !(dtype == RVG_F16 && x->keeps_f16);
}

/* For a node that narrows its input to `dtype` by itself. */
static expr_id before_narrowing(const struct expansion *x, expr_id id, rvg_dtype dtype)
{
    const struct expr_node *value = &x->e->nodes.items[id];

    return value->op == EXPR_NARROW && value->immediate == dtype ? value->inputs[0] : id;
}

/* An element that is gathered and stored as it is keeps its bits. */
static expr_id expand_store(const struct expansion *x, struct expr_node store)
{
    rvg_dtype dtype = x->e->ports.items[store.port].dtype;
    expr_id id = before_narrowing(x, store.inputs[0], dtype), stored = x->copies[id];
    struct expr_node value = x->e->nodes.items[id];

    if (value.op == EXPR_LOAD_AT && x->e->ports.items[value.port].dtype == dtype &&
        dtype_is_narrow_float(dtype)) {
        value.type = TYPE_S32;
        value.inputs[0] = x->copies[value.inputs[0]];
        stored = expr_add_node(x->plain, value);
    } else if (moves_bits(x, dtype)) {
        stored = encode(x->plain, dtype, stored);
    }
    store.inputs[0] = stored;
    store.type = expr_type_of(x->plain, stored);
    return expr_add_node(x->plain, store);
}

static expr_id expand(const struct expansion *x, struct expr_node node)
{
    struct expr *e = x->plain;

    if (node.op == EXPR_STORE)
        return expand_store(x, node);
    if (node.op == EXPR_LOOK_UP) {
        node.inputs[0] = x->copies[before_narrowing(x, node.inputs[0], node.immediate)];
        return expr_add_node(e, node);
    }
    for (int i = 0; i < expr_input_count(node.op); i++)
        node.inputs[i] = x->copies[node.inputs[i]];
    if (node.type == TYPE_F16 && !x->keeps_f16)
        node.type = TYPE_F32;
    if (node.op == EXPR_CONVERT && node.type == expr_type_of(e, node.inputs[0]))
        return node.inputs[0];
    if (node.op == EXPR_NARROW) {
        rvg_dtype dtype = node.immediate;

        if (dtype == RVG_F16 && x->keeps_f16)
            return expr_convert(e, TYPE_F32, expr_convert(e, TYPE_F16, node.inputs[0]));
        return dtype_is_float(dtype) ? decode(e, dtype, encode(e, dtype, node.inputs[0]))
                                     : saturate(e, dtype, node.inputs[0]);
    }
    if (!expr_loads(&node) || !moves_bits(x, e->ports.items[node.port].dtype))
        return expr_add_node(e, node);
    node.type = TYPE_S32;
    return decode(e, e->ports.items[node.port].dtype, expr_add_node(e, node));
}

/* A load and its decoding wait for their first user, as a plain load does. */
static void copy_node(const struct expansion *x, expr_id id)
{
    const struct expr_node *node = &x->e->nodes.items[id];

    for (int i = 0; i < expr_input_count(node->op); i++)
        if (x->copies[node->inputs[i]] < 0)
            copy_node(x, node->inputs[i]);
    x->copies[id] = expand(x, *node);
}

static bool has_narrow_types(const struct expr *e)
{
    FOR_EACH (const struct expr_node, node, e->nodes)
        if (node->op == EXPR_NARROW || node->type == TYPE_F16 ||
            (expr_loads(node) && dtype_is_narrow_float(e->ports.items[node->port].dtype)))
            return true;
    return false;
}

rvg_status narrow_expand(const struct expr *e, bool keeps_f16, struct expr *plain)
{
    struct expansion x = {e, plain, keeps_f16};

    RVG_TRY(e->status);
    plain->ports = e->ports;
    if (!has_narrow_types(e)) {
        plain->nodes = e->nodes;
        return RVG_OK;
    }
    RVG_TRY(NEW(plain->arena, x.copies, e->nodes.count));
    for (expr_id id = 0; id < (expr_id)e->nodes.count; id++) {
        x.copies[id] = -1;
        if (e->nodes.items[id].op != EXPR_LOAD)
            copy_node(&x, id);
    }
    return plain->status;
}
