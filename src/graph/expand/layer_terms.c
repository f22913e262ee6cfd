#include "graph/expand/layer_terms.h"

#include <math.h>
#include <string.h>

#include "graph/expand/images.h"
#include "graph/recurrent.h"

struct tensor *term_layer_product(struct expansion *e, struct tensor *x, struct tensor *weights,
                                  struct tensor *bias)
{
    static const rvg_tensor_desc wide = {RVG_F32, RVG_UNKNOWN};

    return term_of(e,
                   (rvg_op_desc){"MatMul", RVG_INPUTS(x->id, weights->id, bias->id),
                                 RVG_ATTRS(RVG_INT("transpose_b", true)), .output_descs = &wide});
}

struct activation {
    const char *kind;
    float alpha, beta;
};

static struct activation activation_of(const struct op *op, const char *attribute)
{
    const rvg_attr *given = activation_params(op, attribute);

    return (struct activation){op_string(op, attribute),
                               given->count > 0 ? given->value.reals[0] : 1,
                               given->count > 1 ? given->value.reals[1] : 0};
}

static struct tensor *size_and_one(struct expansion *e, struct tensor *x)
{
    struct tensor *size = term_unary(e, "Abs", x);

    return ADD(size, term_number(e, 1));
}

static struct tensor *where_above(struct expansion *e, struct tensor *x, float threshold,
                                  struct tensor *value)
{
    struct tensor *passes = term_binary(e, "Greater", x, term_number(e, threshold));
    struct tensor *zero = term_number(e, 0);

    return SELECT(passes, value, zero);
}

/* The op that an activation is, or with `dy` its gradient, which takes its parameters too. */
static struct tensor *term_named(struct expansion *e, struct activation a, struct tensor *x,
                                 struct tensor *dy)
{
    char kind[32];

    snprintf(kind, sizeof kind, dy ? "%sBackward" : "%s", a.kind);
    const struct op_schema *schema = op_schema(op_kind_of(kind));
    const rvg_attr offered[] = {RVG_FLOAT("alpha", a.alpha), RVG_FLOAT("beta", a.beta)};
    const rvg_id inputs[] = {x->id, (dy ? dy : x)->id};
    size_t count = schema_attr(schema, "alpha") ? 1 + (schema_attr(schema, "beta") != NULL) : 0;

    return term_of(e, (rvg_op_desc){kind, NULL, inputs, dy ? 2 : 1, offered, count});
}

struct tensor *term_activation(struct expansion *e, const char *attribute, struct tensor *x)
{
    struct activation a = activation_of(e->op, attribute);

    if (!strcmp(a.kind, "SoftSign"))
        return term_binary(e, "Divide", x, size_and_one(e, x));
    if (!strcmp(a.kind, "ScaledTanh")) {
        x = term_unary(e, "Tanh", MULTIPLY(x, term_number(e, a.beta)));
        return MULTIPLY(x, term_number(e, a.alpha));
    }
    if (!strcmp(a.kind, "ThresholdedReLU"))
        return where_above(e, x, a.alpha, x);
    return term_named(e, a, x, NULL);
}

struct tensor *term_activation_gradient(struct expansion *e, const char *attribute,
                                        struct tensor *x, struct tensor *y, struct tensor *dy)
{
    struct activation a = activation_of(e->op, attribute);

    if (!strcmp(a.kind, "SoftSign"))
        return term_binary(e, "Divide", dy, term_unary(e, "Square", size_and_one(e, x)));
    if (!strcmp(a.kind, "ScaledTanh")) {
        y = term_unary(e, "Tanh", MULTIPLY(x, term_number(e, a.beta)));
        dy = term_binary(e, "TanhBackward", y, dy);
        return MULTIPLY(dy, term_number(e, (double)a.alpha * a.beta));
    }
    if (!strcmp(a.kind, "ThresholdedReLU"))
        return where_above(e, x, a.alpha, dy);
    if (!strcmp(a.kind, "Elu")) /* its result tells its slope only if alpha is positive */
        return term_of(
            e, (rvg_op_desc){"EluBackward", RVG_INPUTS(x->id, dy->id),
                             RVG_ATTRS(RVG_FLOAT("alpha", a.alpha), RVG_INT("use_dst", false))});
    bool reads_result = !strcmp(a.kind, "Tanh") || !strcmp(a.kind, "Sigmoid");

    return term_named(e, a, reads_result ? y : x, dy);
}

static struct tensor *clipped(struct expansion *e, struct tensor *x)
{
    float clip = op_float(e->op, "clip");

    if (clip == INFINITY)
        return x;
    return term_of(e, (rvg_op_desc){"Clamp", RVG_INPUTS(x->id),
                                    RVG_ATTRS(RVG_FLOAT("min", -clip), RVG_FLOAT("max", clip))});
}

struct tensor *term_clipped_activation(struct expansion *e, const char *attribute, struct tensor *x)
{
    return term_activation(e, attribute, clipped(e, x));
}

struct tensor *term_clipped_gradient(struct expansion *e, const char *attribute, struct tensor *x,
                                     struct tensor *y, struct tensor *dy)
{
    float clip = op_float(e->op, "clip");

    dy = term_activation_gradient(e, attribute, clipped(e, x), y, dy);
    if (clip == INFINITY)
        return dy;
    return term_of(e, (rvg_op_desc){"ClampBackward", RVG_INPUTS(x->id, dy->id),
                                    RVG_ATTRS(RVG_FLOAT("min", -clip), RVG_FLOAT("max", clip),
                                              RVG_INT("use_dst", false))});
}

/* Each length adds the one element of a list that holds 0. A length that is out of range asks for a
 * second element, so that the gather refuses it. */
static struct tensor *checked_lengths(struct expansion *e, struct tensor *lengths, int64_t steps)
{
    void *element;
    struct tensor *zero = term_table(e, (rvg_tensor_desc){RVG_S32, 1, {1}}, &element);
    struct tensor *most = term_cast(e, term_extent(e, steps), RVG_S32);
    struct tensor *is_negative = term_binary(e, "Less", lengths, zero);
    struct tensor *is_bad =
        term_binary(e, "Or", is_negative, term_binary(e, "Greater", lengths, most));

    if (element)
        *(int32_t *)element = 0;
    return ADD(lengths, term_binary(e, "Gather", zero, term_cast(e, is_bad, RVG_S32)));
}

struct tensor *term_live_steps(struct expansion *e)
{
    struct tensor *lengths = e->op->inputs[lengths_slot(e->op)];
    int64_t steps = e->op->inputs[LAYER_SOURCE]->desc.dims[0];
    rvg_tensor_desc shape = {.rank = 3, {1, lengths->desc.dims[0], 1}};

    lengths = term_reshape(e, checked_lengths(e, lengths, steps), &shape);
    shape.dims[0] = steps;
    lengths = term_broadcast(e, lengths, &shape);
    struct tensor *time = term_of(
        e, (rvg_op_desc){"GenIndex", RVG_INPUTS(lengths->id), RVG_ATTRS(RVG_INT("axis", 0))});

    return term_binary(e, "Less", time, lengths);
}
