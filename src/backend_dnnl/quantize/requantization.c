#include "backend_dnnl/quantize/requantization.h"

#include <math.h>

#include "base/dtype.h"
#include "cpu/function.h"

/* How the chain of an integer product begins. */
enum { SCALES, DEQUANTIZED };
enum { NONE = -1 };

static bool is_function(const struct post_op *op, const char *name)
{
    return op->function == function_named(name);
}

static bool is_post_op(struct value value, int index)
{
    return value.kind == VALUE_POST_OP && value.index == index;
}

/* The post-op that alone reads this one, once. */
static int only_reader(const struct post_ops *chain, int index)
{
    int reader = NONE, reads = 0;

    for (int i = 0; i < chain->store_count; i++)
        reads += is_post_op(chain->stores[i].value, index);
    for (int i = index + 1; i < chain->count; i++)
        for (int input = 0; input < MAX_POST_OP_INPUTS; input++)
            if (is_post_op(chain->ops[i].inputs[input], index)) {
                reader = i;
                reads++;
            }
    return reads == 1 ? reader : NONE;
}

static bool is_addition(const struct post_op *op)
{
    return is_function(op, "add") && op->inputs[0].kind != VALUE_PARAM &&
           op->inputs[1].kind != VALUE_PARAM;
}

/* The Quantize to bytes, with a literal scale and zero, that ends a line of additions and bounds.
 */
static int find_quantize(const struct post_ops *chain)
{
    for (int at = only_reader(chain, DEQUANTIZED); at != NONE; at = only_reader(chain, at)) {
        const struct post_op *op = &chain->ops[at];

        if (is_function(op, "quantize") || is_function(op, "quantize_round_first"))
            return (op->dtype == RVG_S8 || op->dtype == RVG_U8) &&
                           op->inputs[1].kind == VALUE_PARAM && op->inputs[2].kind == VALUE_PARAM
                       ? at
                       : NONE;
        if (op->dtype != RVG_F32 ||
            !(is_addition(op) || is_function(op, "relu") || is_function(op, "clamp")))
            return NONE;
    }
    return NONE;
}

struct rewriting {
    const struct post_ops *old;
    struct post_ops chain;
    struct value values[MAX_POST_OPS]; /* what each old post-op has become */
    double factor, shift;              /* from a real value to a quantised one */
    double lowest;                     /* of the quantised values */
};

static struct value renamed(const struct rewriting *r, struct value value)
{
    return value.kind == VALUE_POST_OP ? r->values[value.index] : value;
}

static struct value append(struct rewriting *r, struct post_op op)
{
    r->chain.ops[r->chain.count] = op;
    return (struct value){VALUE_POST_OP, r->chain.count++};
}

static struct value multiply_add(struct rewriting *r, struct value x, struct value y,
                                 struct value z, double literal)
{
    return append(
        r, (struct post_op){function_named("multiplyadd"), RVG_F32, {x, y, z}, {(float)literal}});
}

/* The first addend, which is usually a bias, joins the shift. */
static struct value rewrite_addition(struct rewriting *r, const struct post_op *op, int sum)
{
    struct value addend = renamed(r, op->inputs[is_post_op(op->inputs[0], sum)]);

    if (sum != DEQUANTIZED)
        return multiply_add(r, addend, (struct value){VALUE_PARAM}, r->values[sum], r->factor);
    addend = append(
        r, (struct post_op){
               function_named("linear"), RVG_F32, {addend}, {(float)r->factor, (float)r->shift}});
    return multiply_add(r, RESULT_VALUE, r->values[SCALES], addend, 0);
}

/* Bounds that saturation would apply anyway are left out, unless something is added afterwards. */
static struct value rewrite_bounds(struct rewriting *r, const struct post_op *op, bool is_last)
{
    bool clamps = is_function(op, "clamp");
    double high = (clamps ? op->params[1] : INFINITY) * r->factor + r->shift;
    double low = fmin((clamps ? op->params[0] : 0) * r->factor + r->shift, high);
    struct value input = renamed(r, op->inputs[0]);

    if (is_last && low <= r->lowest && high >= r->lowest + UINT8_MAX)
        return input;
    return append(
        r, (struct post_op){function_named("clamp"), RVG_F32, {input}, {(float)low, (float)high}});
}

static struct value copy(struct rewriting *r, struct post_op op)
{
    for (int input = 0; input < MAX_POST_OP_INPUTS; input++)
        op.inputs[input] = renamed(r, op.inputs[input]);
    return append(r, op);
}

static void rewrite(struct rewriting *r, int quantize)
{
    const struct post_ops *old = r->old;
    int sum = DEQUANTIZED, next = only_reader(old, sum);

    r->values[SCALES] = copy(r, old->ops[SCALES]);
    if (!is_addition(&old->ops[next]))
        r->values[DEQUANTIZED] =
            multiply_add(r, RESULT_VALUE, r->values[SCALES], (struct value){VALUE_PARAM}, r->shift);
    for (int i = DEQUANTIZED + 1; i < old->count; i++) {
        if (i != next || i == quantize) {
            r->values[i] = copy(r, old->ops[i]);
            continue;
        }
        next = only_reader(old, i);
        r->values[i] = is_addition(&old->ops[i])
                           ? rewrite_addition(r, &old->ops[i], sum)
                           : rewrite_bounds(r, &old->ops[i], next == quantize);
        sum = i;
    }
    r->chain.store_count = old->store_count;
    for (int i = 0; i < old->store_count; i++)
        r->chain.stores[i] = (struct store){renamed(r, old->stores[i].value), old->stores[i].arg};
}

void shorten_requantization(struct post_ops *chain)
{
    int quantize = chain->count < MAX_POST_OPS ? find_quantize(chain) : NONE;
    int literal = chain->ops[SCALES].inputs[0].kind != VALUE_PARAM;

    if (quantize == NONE || chain->ops[SCALES].inputs[literal].kind != VALUE_PARAM)
        return;

    const struct post_op *last = &chain->ops[quantize];
    float scale = last->params[0], zero = last->params[1];
    /* An odd zero would turn a tie the other way if it were added before rounding. */
    bool shifts = is_function(last, "quantize") || fmodf(zero, 2) == 0;
    struct rewriting r = {chain, .factor = 1.0 / scale, .shift = shifts ? zero : 0};
    float product = (float)(chain->ops[SCALES].params[literal] * r.factor);

    if (!(scale > 0) || !isnormal((float)r.factor) || !isnormal(product))
        return;
    r.lowest = (last->dtype == RVG_S8 ? INT8_MIN : 0) - (zero - r.shift);
    rewrite(&r, quantize);
    r.chain.ops[SCALES].params[literal] = product;
    r.chain.ops[r.values[quantize].index].params[0] = 1;
    r.chain.ops[r.values[quantize].index].params[1] = zero - (float)r.shift;
    *chain = r.chain;
}
