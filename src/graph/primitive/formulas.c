#include "graph/primitive/formulas.h"

#include <string.h>

#include "base/dtype.h"
#include "base/util.h"
#include "graph/op_table.h"
#include "graph/primitive/operands.h"

#define ADD_OP(result, ...) rvg_graph_add_op(graph, &(rvg_op_desc){__VA_ARGS__}, result)

/* `attrs` are in the order of the formula's schema. */
typedef rvg_status formula_function(rvg_graph *graph, const rvg_id *inputs, const rvg_attr *attrs,
                                    rvg_id *result);

static rvg_status linear(rvg_graph *graph, float alpha, float beta, rvg_id *x)
{
    return ADD_OP(x, "Linear", RVG_INPUTS(*x),
                  RVG_ATTRS(RVG_FLOAT("alpha", alpha), RVG_FLOAT("beta", beta)));
}

/* Reads the bits of one kind of byte as the other, by taking the value modulo 256. */
static rvg_status reinterpret(rvg_graph *graph, rvg_dtype dtype, rvg_id *x)
{
    if (!is_integer_byte(dtype_of(graph, *x)))
        return RVG_FAIL(RVG_UNSUPPORTED, "an output of %s cannot be read as %s",
                        rvg_dtype_name(dtype_of(graph, *x)), rvg_dtype_name(dtype));
    RVG_TRY(as_float(graph, x));
    rvg_id wraps = *x;

    RVG_TRY(linear(graph, 1.0F / 256, dtype == RVG_S8 ? 0.5F : 0, &wraps));
    RVG_TRY(ADD_OP(&wraps, "Floor", RVG_INPUTS(wraps)));
    RVG_TRY(linear(graph, 256, 0, &wraps));
    return ADD_OP(x, "Subtract", RVG_INPUTS(*x, wraps));
}

static rvg_status sum(rvg_graph *graph, const rvg_id *inputs, const rvg_attr *attrs, rvg_id *result)
{
    enum { SCALE, ZERO_POINT, TYPE };
    rvg_dtype dtype = dtype_named(attrs[TYPE].value.string);
    rvg_attr scales = RVG_FLOAT_ARRAY("scales", &attrs[SCALE].value.real, 1);
    rvg_id old = inputs[1];

    if (dtype && dtype != dtype_of(graph, old))
        RVG_TRY(reinterpret(graph, dtype, &old));
    if (attrs[SCALE].value.real != 1 || attrs[ZERO_POINT].value.integer)
        RVG_TRY(ADD_OP(&old, "Dequantize", RVG_INPUTS(old),
                       RVG_ATTRS(scales, RVG_INTS("zps", attrs[ZERO_POINT].value.integer))));
    RVG_TRY(as_float(graph, &old));
    return ADD_OP(result, "Add", RVG_INPUTS(inputs[0], old));
}

static rvg_status not_equal(rvg_graph *graph, const rvg_id *inputs, const rvg_attr *attrs,
                            rvg_id *result)
{
    (void)attrs;
    RVG_TRY(ADD_OP(result, "Equal", RVG_INPUTS(inputs[0], inputs[1])));
    return ADD_OP(result, "Not", RVG_INPUTS(*result));
}

enum { ALPHA, BETA };

static rvg_status scaled_pow(rvg_graph *graph, const rvg_id *inputs, const rvg_attr *attrs,
                             rvg_id *result)
{
    RVG_TRY(ADD_OP(result, "Pow", RVG_INPUTS(inputs[0]), RVG_ATTRS(attrs[BETA])));
    return attrs[ALPHA].value.real == 1 ? RVG_OK
                                        : linear(graph, attrs[ALPHA].value.real, 0, result);
}

static rvg_status scaled_hard_swish(rvg_graph *graph, const rvg_id *inputs, const rvg_attr *attrs,
                                    rvg_id *result)
{
    RVG_TRY(
        ADD_OP(result, "HardSigmoid", RVG_INPUTS(inputs[0]), RVG_ATTRS(attrs[ALPHA], attrs[BETA])));
    return ADD_OP(result, "Multiply", RVG_INPUTS(inputs[0], *result));
}

static const struct attr_schema no_attrs[] = {{{0}}};
static const struct attr_schema alpha_and_beta[] = {{{"alpha", RVG_ATTR_FLOAT}, .required = true},
                                                    {{"beta", RVG_ATTR_FLOAT}, .required = true},
                                                    {{0}}};
static const struct attr_schema sum_attrs[] = {
    {{"scale", RVG_ATTR_FLOAT, 1, {.real = 1}}},
    {{"zero_point", RVG_ATTR_INT, 1}},
    {{"type", RVG_ATTR_STRING, 1, {.string = "same"}},
     .choices = (const char *const[]){"same", "s8", "u8", NULL}},
    {{0}}};

static const struct formula {
    const char *kind;
    size_t input_count;
    const struct attr_schema *attrs;
    formula_function *add;
} formulas[] = {
    {"Sum", 2, sum_attrs, sum},
    {"NotEqual", 2, no_attrs, not_equal},
    {"ScaledPow", 1, alpha_and_beta, scaled_pow},
    {"ScaledHardSwish", 1, alpha_and_beta, scaled_hard_swish},
};

static const struct formula *formula_named(const char *kind)
{
    for (size_t i = 0; i < COUNT_OF(formulas); i++)
        if (strcmp(formulas[i].kind, kind) == 0)
            return &formulas[i];
    return NULL;
}

bool has_formula(const char *kind)
{
    return formula_named(kind);
}

rvg_status add_formula(rvg_graph *graph, const rvg_op_desc *op, rvg_id *result)
{
    const struct formula *formula = formula_named(op->kind);
    const struct op_schema schema = {.attrs = formula->attrs};
    rvg_attr attrs[MAX_OP_ATTRS];

    if (op->input_count != formula->input_count || op->output_count > 1)
        return RVG_FAIL(RVG_INVALID, "%s: it takes %zu inputs and gives one output", op->kind,
                        formula->input_count);
    RVG_TRY_AT(attrs_resolve(&schema, op->attrs, op->attr_count, attrs), "%s", op->kind);
    RVG_TRY_AT(formula->add(graph, op->inputs, attrs, result), "%s", op->kind);
    return RVG_OK;
}
