#include "primitives/post_ops.h"

#include "cpu/function.h"

expr_id post_op_apply(struct expr *e, const struct post_op *op, const expr_id *values,
                      bool allows_f16)
{
    int arity = function_arity(op->function);
    expr_id inputs[MAX_POST_OP_INPUTS] = {0};

    if (e->status != RVG_OK)
        return 0;
    if (!arity)
        return expr_fail(e, RVG_FAIL(RVG_INVALID, "%d is not a function", op->function));
    if (expr_type_for(op->dtype) == TYPE_COUNT)
        return expr_fail(e, RVG_FAIL(RVG_INVALID, "%s gives no type", function_name(op->function)));
    for (int i = 0; i < MAX_POST_OP_INPUTS; i++) {
        struct value value = op->inputs[i];

        if ((value.kind != VALUE_NONE) != (i < arity))
            return expr_fail(
                e, RVG_FAIL(RVG_INVALID, "%s takes %d inputs", function_name(op->function), arity));
        inputs[i] = value.kind == VALUE_PARAM ? expr_float(e, op->params[value.index]) : values[i];
        if (i < arity && allows_f16 && op->dtype == RVG_F32 &&
            function_computes_in_f16(op->function) && expr_type_of(e, inputs[i]) == TYPE_F32)
            inputs[i] = expr_convert(e, TYPE_F16, inputs[i]);
    }
    return function_apply(e, op->function, inputs, op->params, op->dtype);
}

bool post_op_is(const struct post_op *op, const char *function)
{
    return op->function == function_named(function);
}

bool post_op_quantizes(const struct post_op *op)
{
    return post_op_is(op, "quantize") || post_op_is(op, "quantize_round_first");
}
