#include "backend_dnnl/quantize/requantization.h"

#include <math.h>

#include "backend_dnnl/memory/weights.h"
#include "base/dtype.h"
#include "cpu/elementary.h"
#include "cpu/function.h"

/* How the chain of an integer product begins. */
enum { SCALES, DEQUANTIZED };
enum { NONE = -1 };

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
    return post_op_is(op, "add") && op->inputs[0].kind != VALUE_PARAM &&
           op->inputs[1].kind != VALUE_PARAM;
}

/* The Quantize to bytes, with a literal scale and zero, that ends a line of additions and bounds.
 */
static int find_quantize(const struct post_ops *chain)
{
    for (int at = only_reader(chain, DEQUANTIZED); at != NONE; at = only_reader(chain, at)) {
        const struct post_op *op = &chain->ops[at];

        if (post_op_quantizes(op))
            return is_integer_byte(op->dtype) && op->inputs[1].kind == VALUE_PARAM &&
                           op->inputs[2].kind == VALUE_PARAM
                       ? at
                       : NONE;
        if (op->dtype != RVG_F32 ||
            !(is_addition(op) || post_op_is(op, "relu") || post_op_is(op, "clamp")))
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
    bool clamps = post_op_is(op, "clamp");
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

static void copy_stores(struct rewriting *r)
{
    const struct post_ops *old = r->old;

    r->chain.store_count = old->store_count;
    for (int i = 0; i < old->store_count; i++)
        r->chain.stores[i] = (struct store){renamed(r, old->stores[i].value), old->stores[i].arg};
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
    copy_stores(r);
}

void shorten_requantization(struct post_ops *chain)
{
    int quantize = chain->count < MAX_POST_OPS ? find_quantize(chain) : NONE;
    int literal = chain->ops[SCALES].inputs[0].kind != VALUE_PARAM;

    if (quantize == NONE || chain->ops[SCALES].inputs[literal].kind != VALUE_PARAM)
        return;

    const struct post_op *last = &chain->ops[quantize];
    float scale = last->params[0], zero = last->params[1];
    /* Added before rounding, an odd zero turns a tie the other way. That matters where it is exact.
     */
    bool shifts = post_op_is(last, "quantize") || fmodf(zero, 2) == 0 || !is_power_of_two(scale);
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

/* Precomputing */

/* A literal or a constant, as a function of the column. */
struct column_values {
    const float *first;
    int64_t stride;
};

static bool read_columns(const struct step_builder *builder, const struct post_op *op, int input,
                         int axis, struct column_values *values)
{
    struct value value = op->inputs[input];

    if (value.kind == VALUE_PARAM) {
        *values = (struct column_values){&op->params[value.index]};
        return true;
    }
    const struct view *view = value.kind == VALUE_ARG ? &builder->args[value.index].view : NULL;

    if (!view || !view_is_constant(view) || view->memory.dtype != RVG_F32)
        return false;
    *values = (struct column_values){(const float *)view_address(view), view->memory.strides[axis]};
    return memory_distinct_elements(&view->memory) ==
           (values->stride ? view->memory.dims[axis] : 1);
}

/* A new constant of x * y + shift, over the step's space. False unless all of it is finite. */
static bool make_factors(struct step_builder *builder, int axis, struct column_values x,
                         struct column_values y, float shift, struct view *view)
{
    const struct memory_desc *space = &builder->space;
    struct memory_desc vector = memory_dense(RVG_F32, 1, &space->dims[axis], NULL);
    bool is_finite = true;

    if (new_constant(builder->lowering, &vector, view) != RVG_OK)
        return false;
    float *factors = (float *)view_address(view);

    for (int64_t n = 0; n < vector.dims[0]; n++) {
        factors[n] = x.first[n * x.stride] * y.first[n * y.stride] + shift;
        is_finite &= isfinite(factors[n]);
    }
    view->memory = map_along(&vector, axis, space->rank, memory_shape(space).dims);
    return is_finite;
}

/* The post-ops that a shortened chain begins with. The bias and the clamp may be null. */
struct head {
    const struct post_op *scales, *bias, *scaled, *clamp, *quantize;
    int count;
};

/* multiply -> linear? -> multiplyadd -> clamp? -> quantize, which only rounds and saturates. */
static bool find_head(const struct post_ops *chain, struct head *head)
{
    const struct post_op *op = chain->ops;

    head->scales = op++;
    head->bias = post_op_is(op, "linear") ? op++ : NULL;
    head->scaled = op++;
    head->clamp = post_op_is(op, "clamp") ? op++ : NULL;
    head->quantize = op++;
    head->count = (int)(op - chain->ops);
    for (int i = (int)(head->scaled - chain->ops); i + 1 < head->count; i++)
        if (only_reader(chain, i) != i + 1)
            return false;
    return post_op_is(head->scaled, "multiplyadd") &&
           head->scaled->inputs[0].kind == VALUE_RESULT && post_op_quantizes(head->quantize) &&
           head->quantize->params[1] == 0 &&
           (!head->clamp || head->clamp->params[0] <= head->clamp->params[1]);
}

/* The view takes the place of an operand of `old`, unless a later post-op reads that too. */
static struct value replace_operand(struct step_builder *builder, const struct post_op *old,
                                    const struct view *view)
{
    const struct post_ops *chain = builder->chain;
    struct value operand = old->inputs[old->inputs[0].kind != VALUE_ARG];
    bool is_free = operand.kind == VALUE_ARG;

    for (const struct post_op *op = old + 1; op < chain->ops + chain->count; op++)
        for (int input = 0; input < MAX_POST_OP_INPUTS; input++)
            is_free &= !same_value(op->inputs[input], operand);
    if (!is_free)
        operand = (struct value){VALUE_ARG, builder->desc.arg_count++};
    builder->args[operand.index] = (struct step_arg){*view};
    return operand;
}

static float nearest_byte(float value, rvg_dtype dtype)
{
    float lowest = dtype == RVG_S8 ? INT8_MIN : 0;

    return rintf(fminf(fmaxf(value, lowest), lowest + UINT8_MAX));
}

/* Rounding keeps order, so bounds may as well come after it, where they are cheaper. */
static void replace_head(struct post_ops *chain, const struct head *head, struct value scale,
                         struct value bias)
{
    rvg_dtype dtype = head->quantize->dtype;
    struct rewriting r = {chain};
    struct value value =
        append(&r, (struct post_op){head->scaled->function, dtype, {RESULT_VALUE, scale, bias}});

    if (head->clamp)
        value = append(&r, (struct post_op){head->clamp->function,
                                            dtype,
                                            {value},
                                            {nearest_byte(head->clamp->params[0], dtype),
                                             nearest_byte(head->clamp->params[1], dtype)}});
    r.values[head->count - 1] = value;
    for (int i = head->count; i < chain->count; i++)
        r.values[i] = copy(&r, chain->ops[i]);
    copy_stores(&r);
    *chain = r.chain;
}

void precompute_factors(struct step_builder *builder, int axis)
{
    static const float zero;
    struct column_values scales[2], biases = {&zero}, factor = {&zero};
    struct view scale, bias;
    struct head head;

    if (!find_head(builder->chain, &head) || builder->space.open[axis] ||
        builder->desc.arg_count + 2 > MAX_ARGS ||
        !read_columns(builder, head.scales, 0, axis, &scales[0]) ||
        !read_columns(builder, head.scales, 1, axis, &scales[1]) ||
        (head.bias && !read_columns(builder, head.bias, 0, axis, &biases)))
        return;
    if (head.bias)
        factor.first = &head.bias->params[0];
    if (!make_factors(builder, axis, scales[0], scales[1], 0, &scale) ||
        !make_factors(builder, axis, biases, factor,
                      head.bias ? head.bias->params[1] : head.scaled->params[0], &bias))
        return;
    struct value scale_operand = replace_operand(builder, head.scales, &scale);

    replace_head(builder->chain, &head, scale_operand,
                 replace_operand(builder, head.bias ? head.bias : head.scaled, &bias));
}
